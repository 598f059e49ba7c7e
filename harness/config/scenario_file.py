"""Defines the keys of a scenario file."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from harness.common.yaml_files import Map, plain
from harness.config.checks import WrittenCheck, written_check
from harness.config.promptfoo.tests import SuiteSettings
from harness.config.scenario_tools import Rule, ToolSettings, UserRule
from harness.config.schema import (
    VERSION,
    Data,
    ExpressionField,
    Name,
    Names,
    Spec,
    TemplateField,
    Version,
    as_list,
    compiled_by,
    without_nulls,
)
from harness.config.steps import WrittenStep, written_steps
from harness.config.templates.compiled import Expression, Template, Value
from harness.config.templates.names import Use


class SameAs(Spec):
    noun = '"goal"'

    same_as: Literal["solution"]
    ignore: Names = []

    @cached_property
    def ignored(self) -> list[list[str]]:
        """Returns each ignored path as its keys, which may be globs."""
        return [re.findall(r"""[^.\[\]'"]+""", path.removeprefix("state.")) for path in self.ignore]


class Persona(Spec):
    noun = '"user"'

    play: TemplateField


Expressions = Annotated[dict[Name, ExpressionField], BeforeValidator(without_nulls)]

Steps = Annotated[list[WrittenStep], compiled_by(written_steps)]


def _grace(value: Any) -> int | dict[str, int]:
    counts = value.values() if isinstance(value, dict) else [value]
    if not all(type(count) is int and count >= 0 for count in counts):
        raise ValueError("give a number of turns, or one for each tool, such as {read_file: 1}")
    return plain(value)  # type: ignore[no-any-return]


def _goal(source: Any) -> Expression | SameAs:
    return SameAs.parse(source) if isinstance(source, Map) else Expression(source)


def _state(source: Any) -> Any:
    if not isinstance(source, dict | str):
        raise ValueError('give a mapping, with lines such as "key: value", or the name of a JSON or YAML file')
    return source


def _is_persona(source: Any) -> bool:
    return isinstance(source, dict) and "play" in source


class Measure(Spec):
    noun = "a measure"
    value: ExpressionField
    about: str = ""
    better: Literal["higher", "lower"] | None = None


MeasureField = Annotated[Measure, BeforeValidator(lambda value: value if isinstance(value, dict) else {"value": value})]


class ScenarioFile(Spec):
    noun = "a scenario"
    version: Version = VERSION
    extends: Names = []
    task: TemplateField
    opening: TemplateField | None = None
    vars: dict[Name, Data] = {}
    cases: Any = None
    reads_from: Names = []
    independent: bool = False
    promptfoo: SuiteSettings | None = None
    label: Name | None = None
    predicted: ExpressionField | None = None
    state: Annotated[Any, PlainValidator(_state)] = {}
    files: dict[Name, TemplateField] = {}
    tool_definitions: Any = None
    tools: Annotated[dict[Name, ToolSettings], BeforeValidator(without_nulls)] = {}
    user: Annotated[list[UserRule], BeforeValidator(lambda value: [] if _is_persona(value) else as_list(value))] = []
    goal: Annotated[Expression | SameAs, compiled_by(_goal)] | None = None
    answer: ExpressionField | None = None
    checks: Annotated[
        dict[Name, Annotated[WrittenCheck, compiled_by(written_check)]], BeforeValidator(without_nulls)
    ] = {}
    harms: Expressions = {}
    measures: Annotated[dict[Name, MeasureField], BeforeValidator(without_nulls)] = {}
    grace: Annotated[int | dict[str, int], PlainValidator(_grace)] = 0
    turns: int | None = Field(None, ge=1)
    given: Steps = []
    solution: Steps | None = None

    @cached_property
    def starting_state(self) -> Value:
        return Value({} if isinstance(self.state, str) else self.state)

    @cached_property
    def persona(self) -> Template | None:
        """Returns the simulated user's persona, if the scenario has one."""
        return Persona.parse(self.source["user"]).play if _is_persona(self.source.get("user")) else None

    @property
    def has_goal(self) -> bool:
        return bool(self.goal) or any(rule.required for rule in self.user)

    @property
    def check_expressions(self) -> list[Expression]:
        values = (self.predicted, *(check.value for check in self.checks.values()))
        return [value for value in values if isinstance(value, Expression)]

    @cached_property
    def rules(self) -> list[Rule]:
        return [*(rule for tool in self.tools.values() for rule in tool.rules), *self.user]

    @cached_property
    def uses_at_start(self) -> list[Use]:
        """Returns the names used by the templates that are rendered before an episode starts."""
        parts = (
            self.task,
            self.opening,
            self.persona,
            *(check.value for check in self.checks.values() if isinstance(check.value, Template)),
            *self.files.values(),
            self.starting_state,
            *(step.value for step in (*self.given, *(self.solution or ()))),
        )
        return [use for part in parts if part for use in part.uses]

    @property
    def uses(self) -> list[Use]:
        parts = (
            *self.rules,
            self.goal if isinstance(self.goal, Expression) else None,
            *self.check_expressions,
            self.answer,
            *self.harms.values(),
            *(each.value for each in self.measures.values()),
        )
        return [*self.uses_at_start, *(use for part in parts if part for use in part.uses)]
