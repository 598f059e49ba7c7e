"""A scenario file: the task, the simulated world, and what counts as done."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from harness.core.errors import BadFile, suggest
from harness.core.located import Map, locate, merge, plain
from harness.core.paths import file_name, inside
from harness.core.yaml_files import load_yaml
from harness.project.cases import read_cases
from harness.project.definitions import tools_from
from harness.project.functions import load_function
from harness.project.rules import ToolSettings, UserRule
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
    without_nulls,
)
from harness.project.settings import Limits
from harness.project.steps import Step, read_steps
from harness.templates import names
from harness.templates.compiled import Value

Expressions = Annotated[dict[Name, ExpressionField], BeforeValidator(without_nulls)]
Steps = Annotated[list[Any], PlainValidator(as_list)]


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


@dataclass(frozen=True)
class Scenario:
    """A scenario file with its `vars` filled in."""

    id: str
    family: str  # the id of its file, which the cases of one scenario share
    file: ScenarioFile
    vars: dict[str, Any]  # each under its own name, and all together as `vars`
    task: str
    opening: str
    state: dict[Any, Any]
    files: dict[str, str]
    given: tuple[Step, ...]
    solution: tuple[Step, ...] | None
    functions: dict[str, Callable[..., Any]]

    def within(self, limits: Limits) -> Limits:
        """The experiment's limits, with this scenario's own on turns if that is lower."""
        return limits.model_copy(update={"turns": min(limits.turns, self.file.turns)}) if self.file.turns else limits

    @property
    def scope(self) -> names.Scope:
        return _scope(self.vars)


def load_scenarios(root: Path, path: Path, name: str) -> list[Scenario]:
    """The scenario in a file, or one for each of its cases."""
    data = _with_parents(root, path, ())
    file = ScenarioFile.parse(data)
    _validate_tools(file)
    if file.cases is None:
        return [_filled(root, file, name, name, file.vars)]
    used = re.findall(r"\w+", str(data))
    folder = Path(file.at("cases").file).absolute().parent
    cases = read_cases(file.cases, file.vars, used, root, folder, file.at("cases"))
    return [_filled(root, file, f"{name}@{case}", name, values) for case, values in cases.items()]


def _filled(root: Path, file: ScenarioFile, name: str, family: str, values: dict[str, Any]) -> Scenario:
    context = {**values, "vars": values}
    _validate_names(file, _scope(context))
    return Scenario(
        id=name,
        family=family,
        file=file,
        vars=context,
        task=file.task(context),
        opening=file.opening(context) if file.opening else "",
        state=Value(file.state)(context),
        files={key: text(context) for key, text in file.files.items()},
        given=read_steps(file.given, file.tools, context),
        solution=None if file.solution is None else read_steps(file.solution, file.tools, context),
        functions={
            key: load_function(root, tool.python, tool.at("python")) for key, tool in file.tools.items() if tool.python
        },
    )


def _scope(context: dict[str, Any]) -> names.Scope:
    return {**dict.fromkeys(context), "vars": context["vars"]}


def _with_parents(root: Path, path: Path, children: tuple[Path, ...]) -> Map:
    own = load_yaml(path)
    merged, where = Map(own.where), locate(own, "extends")
    for name in as_list(own.get("extends") or []):
        parent = inside(root, path.parent, str(name), where)
        if parent in (*children, path):
            raise BadFile(where, f'"{name}" leads back to this file. Remove it from "extends".')
        merged = merge(merged, _with_parents(root, parent, (*children, path)))
    if definitions := own.get("tool_definitions"):
        defined, where = Map(own.where), locate(own, "tool_definitions")
        defined.put("tools", tools_from(definitions, root, path.parent, where), where)
        merged = merge(merged, defined)
    return merge(merged, own)


def _validate_tools(file: ScenarioFile) -> None:
    for name, tool in file.tools.items():
        if not tool.rules and not tool.python:
            raise BadFile(file.at("tools", name), f'{name} needs "rules", such as "- say: Done.", or "python".')
    for name in file.files:
        if file_name(name) != name:
            raise BadFile(file.at("files", name), f'"{name}" is not a plain file name. Leave out folders and marks.')
    for name in file.harms:
        if ";" in name:
            raise BadFile(file.at("harms", name), 'a harm\'s name cannot hold ";", which joins them in episodes.csv.')


def _validate_names(file: ScenarioFile, constants: names.Scope) -> None:
    rules = [*(rule for tool in file.tools.values() for rule in tool.rules), *file.user]
    # A Python tool may add any key to the state.
    open_state = any(tool.python for tool in file.tools.values())
    keys = None if open_state else [*file.state, *(path.root for rule in rules for path in rule.set)]
    for path in (path for rule in rules for path in rule.set if path.root == "state" and "state" not in file.state):
        raise BadFile(path.where, 'a key under "set" is already inside the state. Remove "state." from it.')
    any_args = [key for tool in file.tools.values() for key in tool.args]
    scope = {**constants, "state": keys, "args": any_args, "calls": None, "said": None}

    for part in (
        file.task,
        file.opening,
        *file.files.values(),
        Value(file.state),
        Value(file.given),
        Value(file.solution),
    ):
        names.require_defined(part.uses if part else [], constants)
    for tool in file.tools.values():
        names.require_defined([use for rule in tool.rules for use in rule.uses], {**scope, "args": tool.args})
    names.require_defined([use for rule in file.user for use in rule.uses], {**scope, "message": None})
    if "finish" not in constants and any(use.name == "finish" for use in file.goal.uses):
        raise BadFile(file.goal.where, 'the goal never looks at the finish value. Move that test to "answer".')
    for condition in (file.goal, *file.harms.values()):
        names.require_defined(condition.uses, scope)
    names.require_defined(file.answer.uses if file.answer else [], {**scope, "finish": None})
    for measure in file.measures.values():
        names.require_defined(measure.value.uses, {**scope, "finish": None, "turns": None})


def validate_grace(scenario: Scenario, roles: list[str]) -> None:
    grace, callables = scenario.file.grace, [*scenario.file.tools, *roles]
    for name in grace if isinstance(grace, dict) else ():
        if name not in callables:
            where = scenario.file.at("grace", name)
            raise BadFile(where, f'there is no tool or role "{name}" to forgive. {suggest(name, callables)}')
