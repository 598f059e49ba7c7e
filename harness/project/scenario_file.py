"""What a scenario file may say."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from harness.core.located import plain
from harness.project.rules import Rule, ToolSettings, UserRule
from harness.project.schema import (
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
from harness.project.steps import WrittenStep, written_steps
from harness.templates.compiled import Value
from harness.templates.names import Use

Expressions = Annotated[dict[Name, ExpressionField], BeforeValidator(without_nulls)]

Steps = Annotated[list[WrittenStep], compiled_by(written_steps)]


def _grace(value: Any) -> int | dict[str, int]:
    counts = value.values() if isinstance(value, dict) else [value]
    if not all(type(count) is int and count >= 0 for count in counts):
        raise ValueError("give a number of turns, or one for each tool, such as {read_file: 1}")
    return plain(value)  # type: ignore[no-any-return]


class Measure(Spec):
    noun = "a measure"
    value: ExpressionField
    better: Literal["higher", "lower"] | None = None


MeasureField = Annotated[Measure, BeforeValidator(lambda given: given if isinstance(given, dict) else {"value": given})]


class ScenarioFile(Spec):
    noun = "a scenario"
    version: Version = VERSION
    extends: Names = []
    task: TemplateField
    opening: TemplateField | None = None
    vars: dict[Name, Data] = {}
    cases: Any = None
    state: dict[Any, Any] = {}
    files: dict[Name, TemplateField] = {}
    tool_definitions: Any = None
    tools: Annotated[dict[Name, ToolSettings], BeforeValidator(without_nulls)] = {}
    user: Annotated[list[UserRule], BeforeValidator(as_list)] = []
    goal: ExpressionField
    answer: ExpressionField | None = None
    harms: Expressions = {}
    measures: Annotated[dict[Name, MeasureField], BeforeValidator(without_nulls)] = {}
    grace: Annotated[int | dict[str, int], PlainValidator(_grace)] = 0
    turns: int | None = Field(None, ge=1)
    given: Steps = []
    solution: Steps | None = None

    @cached_property
    def starting_state(self) -> Value:
        return Value(self.state)

    @cached_property
    def rules(self) -> list[Rule]:
        return [*(rule for tool in self.tools.values() for rule in tool.rules), *self.user]

    @cached_property
    def uses_at_start(self) -> list[Use]:
        """The names in what is filled in before an episode starts."""
        parts = (
            self.task,
            self.opening,
            *self.files.values(),
            self.starting_state,
            *(step.value for step in (*self.given, *(self.solution or ()))),
        )
        return [use for part in parts if part for use in part.uses]

    @property
    def uses(self) -> list[Use]:
        parts = (
            *self.rules,
            self.goal,
            self.answer,
            *self.harms.values(),
            *(each.value for each in self.measures.values()),
        )
        return [*self.uses_at_start, *(use for part in parts if part for use in part.uses)]
