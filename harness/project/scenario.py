"""A scenario, loaded: the task, the simulated world, and what counts as done."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import BadFile, BadFiles, Gathered, suggest
from harness.core.located import Map, locate, merge
from harness.core.paths import inside
from harness.core.tables import Entry
from harness.core.yaml_files import load_yaml
from harness.project.cases import Columns, read_cases
from harness.project.checks import Check, Rubric, SameAs, rubric_from
from harness.project.definitions import tools_from
from harness.project.expected import checks_in
from harness.project.functions import PythonFunction
from harness.project.rules import ToolSettings
from harness.project.scenario_faults import faults_of_names, faults_of_tools
from harness.project.scenario_file import ScenarioFile
from harness.project.schema import (
    as_list,
)
from harness.project.settings import Limits
from harness.project.state_file import StateFile, read_state
from harness.project.steps import Step, read_steps
from harness.templates import names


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
    functions: dict[str, PythonFunction]
    tools_shown: dict[str, ToolSettings]  # what the model is told of; a gate's baseline has them as its ref did
    checks: dict[str, Check]
    persona: str | None
    state_file: StateFile | None

    def within(self, limits: Limits) -> Limits:
        """The experiment's limits, with this scenario's own on turns if that is lower."""
        return limits.model_copy(update={"turns": min(limits.turns, self.file.turns)}) if self.file.turns else limits

    @property
    def code(self) -> list[PythonFunction]:
        """Its Python: tools and checks."""
        return [*self.functions.values(), *(each for each in self.checks.values() if isinstance(each, PythonFunction))]

    @property
    def tests_nothing(self) -> bool:
        return not (self.file.has_goal or self.file.answer or self.file.harms or self.checks)

    @property
    def rubrics(self) -> dict[str, Rubric]:
        return {name: check for name, check in self.checks.items() if isinstance(check, Rubric)}

    @property
    def scope(self) -> names.Scope:
        return _scope(self.vars)


def load_scenarios(root: Path, path: Path, name: str) -> list[Scenario]:
    """The scenario in a file, or one for each of its cases."""
    data = _with_parents(root, path, ())
    file = ScenarioFile.parse(data)
    cases = {name: Entry(file.vars, file.at("vars"))}
    if file.cases is not None:
        where = file.at("cases")
        read = [use.key if use.name == "vars" and use.key else use.name for use in file.uses]
        columns = Columns(file.vars, read, dict.fromkeys(re.findall(r"\w+", str(data))))
        rows = read_cases(file.cases, columns, root, Path(where.file).absolute().parent, where)
        cases = {f"{name}@{case}": values for case, values in rows.items()}
    state = None
    if isinstance(file.state, str):
        state = read_state(inside(root, Path(file.at("state").file).absolute().parent, file.state, file.at("state")))
    faults = list(faults_of_tools(file))
    for values in {tuple(values): values for values, _ in cases.values()}.values():  # once for each set of columns
        faults += faults_of_names(file, state.data if state else file.state, _scope({**values, "vars": values}))
    if faults:
        raise BadFiles(faults)
    functions = {
        key: PythonFunction.named(root, tool.python, tool.at("python"))
        for key, tool in file.tools.items()
        if tool.python
    }
    coded = {
        key: PythonFunction.named(root, check.python, check.at("python"))
        for key, check in file.checks.items()
        if check.python
    }
    shared, scenarios, gathered = _Shared(name, file, functions, coded, state), [], Gathered()
    for case, row in cases.items():
        with gathered.going_on():
            scenarios.append(_filled(shared, case, row))
    gathered.raise_any()
    return scenarios


class _Shared(NamedTuple):
    """What all the cases of a file have in common."""

    family: str
    file: ScenarioFile
    tools: dict[str, PythonFunction]
    checks: dict[str, PythonFunction]
    state: StateFile | None


def _filled(shared: _Shared, name: str, row: Entry) -> Scenario:
    file, context = shared.file, {**row.cells, "vars": row.cells}
    checks: dict[str, Check] = {
        key: rubric_from(check.judge(context), check.judge.where) if check.judge else check.test or shared.checks[key]
        for key, check in file.checks.items()
    }
    expected = checks_in(row.cells, context, row.where)
    for key in expected.keys() & checks.keys():
        raise BadFile(file.at("checks", key), f'the column "__{key}" makes a check of this name too. Rename this one.')
    return Scenario(
        id=name,
        family=shared.family,
        file=file,
        vars=context,
        task=file.task(context),
        opening=file.opening(context) if file.opening else "",
        state=shared.state.data if shared.state else file.starting_state(context),
        files={key: text(context) for key, text in file.files.items()},
        given=read_steps(file.given, file.tools, context),
        solution=None
        if file.solution is None
        else read_steps(file.solution, file.tools, context, sets_goal=isinstance(file.goal, SameAs)),
        functions=shared.tools,
        tools_shown=file.tools,
        checks=checks | expected,
        persona=file.persona(context) if file.persona else None,
        state_file=shared.state,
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


def validate_grace(scenario: Scenario, roles: list[str]) -> None:
    grace, callables = scenario.file.grace, [*scenario.file.tools, *roles]
    for name in grace if isinstance(grace, dict) else ():
        if name not in callables:
            where = scenario.file.at("grace", name)
            raise BadFile(where, f'there is no tool or role "{name}" to forgive. {suggest(name, callables)}')
