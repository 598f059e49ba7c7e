"""A scenario, loaded: the task, the simulated world, and what counts as done."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.core.errors import BadFile, BadFiles, suggest
from harness.core.located import Map, locate, merge
from harness.core.paths import inside
from harness.core.yaml_files import load_yaml
from harness.project.cases import Columns, read_cases
from harness.project.definitions import tools_from
from harness.project.functions import PythonFunction
from harness.project.rules import ToolSettings
from harness.project.scenario_faults import faults_of_names, faults_of_tools
from harness.project.scenario_file import ScenarioFile
from harness.project.schema import (
    as_list,
)
from harness.project.settings import Limits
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
    cases = {name: file.vars}
    if file.cases is not None:
        where = file.at("cases")
        read = [use.key if use.name == "vars" and use.key else use.name for use in file.uses]
        columns = Columns(file.vars, read, dict.fromkeys(re.findall(r"\w+", str(data))))
        rows = read_cases(file.cases, columns, root, Path(where.file).absolute().parent, where)
        cases = {f"{name}@{case}": values for case, values in rows.items()}
    faults = list(faults_of_tools(file))
    for values in {tuple(values): values for values in cases.values()}.values():  # once for each set of columns
        faults += faults_of_names(file, _scope({**values, "vars": values}))
    if faults:
        raise BadFiles(faults)
    functions = {
        key: PythonFunction.named(root, tool.python, tool.at("python"))
        for key, tool in file.tools.items()
        if tool.python
    }
    return [_filled(file, case, name, values, functions) for case, values in cases.items()]


def _filled(
    file: ScenarioFile, name: str, family: str, values: dict[str, Any], functions: dict[str, PythonFunction]
) -> Scenario:
    context = {**values, "vars": values}
    return Scenario(
        id=name,
        family=family,
        file=file,
        vars=context,
        task=file.task(context),
        opening=file.opening(context) if file.opening else "",
        state=file.starting_state(context),
        files={key: text(context) for key, text in file.files.items()},
        given=read_steps(file.given, file.tools, context),
        solution=None if file.solution is None else read_steps(file.solution, file.tools, context),
        functions=functions,
        tools_shown=file.tools,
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
