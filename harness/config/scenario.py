"""Loads a scenario, or one for each of its cases, and finds the mistakes that span its keys."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from harness.common.errors import ConfigError, ConfigErrors, ErrorCollector, Where, suggest
from harness.common.files import file_name, inside, read_text, shown
from harness.common.json_data import as_text, digest
from harness.common.tables import Entry, column_key, read_json
from harness.common.yaml_files import Map, load_yaml, locate, located, merge, plain
from harness.config.cases import Case, Columns, Dataset
from harness.config.checks import ASSERTION, make_scorer
from harness.config.classes import LABEL, Classes, Labelled
from harness.config.functions import PythonFunction
from harness.config.images import Images
from harness.config.places import Places
from harness.config.promptfoo.tests import METADATA
from harness.config.scenario_file import SameAs, ScenarioFile
from harness.config.scenario_tools import ToolSettings, tools_from
from harness.config.schema import as_list
from harness.config.scripts import Unsupported
from harness.config.settings import Limits
from harness.config.steps import Step, read_steps
from harness.config.templates import names
from harness.config.templates.compiled import Expression
from harness.protocols import CheckSource, Scorer


@dataclass(frozen=True)
class StateFile:
    data: dict[Any, Any]

    @cached_property
    def digests(self) -> dict[Any, str]:
        return {key: digest(value) for key, value in self.data.items()}


def read_state(path: Path) -> StateFile:
    facts = path.stat()
    return _read(path, facts.st_mtime_ns, facts.st_size)


@lru_cache(maxsize=8)
def _read(path: Path, _modified: int, _size: int) -> StateFile:
    if path.suffix.lower() in (".yaml", ".yml"):
        return StateFile(plain(load_yaml(path)))
    entries = read_json(path)
    if len(entries) != 1 or not isinstance(entries[0].cells, dict) or entries[0].where.line is None:
        raise ConfigError(Where(shown(path), 1), 'a state is one JSON object, such as {"orders": []}.')
    return StateFile(entries[0].cells)


@dataclass(frozen=True)
class Scenario:
    """Holds a scenario file with its `vars` filled in."""

    id: str
    key: str  # its id, but for a case that is known only by its number, which changes when rows move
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
    checks: dict[str, Scorer]
    persona: str | None
    state_file: StateFile | None
    columns: Collection[str] = ()  # all that any case of its file has
    dataset_files: Collection[Path] = ()  # the tables of its file, and what they link to
    prompt_files: Collection[Path] = ()  # those that all its cases link to, which are a part of the agent
    images: Images = field(default_factory=dict)
    digests: Mapping[str, str] = field(default_factory=dict)  # of the parts of its test that are in no cell
    undecided: Sequence[ConfigError] = ()  # what it lost on its way from promptfoo, without which it does not run

    def within(self, limits: Limits) -> Limits:
        """Returns the experiment's limits, with this scenario's turn limit if that is lower."""
        return limits.model_copy(update={"turns": min(limits.turns, self.file.turns)}) if self.file.turns else limits

    @property
    def code(self) -> list[Path]:
        """Returns the files of its tools and checks."""
        tools = (function.path for function in self.functions.values())
        return [*tools, *(path for check in self.checks.values() for path in check.code)]

    @property
    def tests_nothing(self) -> bool:
        return not (self.file.has_goal or self.file.answer or self.file.harms or self.checks)

    @property
    def rubrics(self) -> dict[str, str]:
        return {name: check.rubric for name, check in self.checks.items() if check.rubric}

    @property
    def runs_code(self) -> bool:
        return bool(self.functions) or any(check.runs_code for check in self.checks.values())

    @property
    def embeds(self) -> bool:
        return any(check.embeds for check in self.checks.values())

    def slice_by(self, column: str) -> str | None:
        """Returns its value in a column, or in the metadata of a test of promptfoo. None means that it has neither."""
        cells = {column_key(name): value for name, value in self.vars["vars"].items()}
        value = cells.get(column_key(column), cells.get(column_key(METADATA + column)))
        return None if value is None else as_text(value).strip() or None

    @property
    def scope(self) -> names.Scope:
        return _scope(self.vars)


_GIVE_INPUTS = ("task", "opening", "vars", "cases", "promptfoo")


def load_scenarios(root: Path, path: Path, name: str, data: Map | None = None) -> list[Scenario]:
    """Returns the scenario in a file, or one for each of its cases. `data` stands in for what the file holds."""
    return _scenarios(root, _with_parents(root, path, (), data), name)


def scenarios_from(root: Path, settings: Mapping[str, Any], name: str) -> list[Scenario]:
    """Returns the scenario for settings that were built in memory, or one for each of its cases."""
    return _scenarios(root, located(settings, Where(shown(root / "scenarios" / f"{name}.yaml"))), name)


def _scenarios(root: Path, data: Map, name: str) -> list[Scenario]:
    file = ScenarioFile.parse(data)
    cases = [Case(name, name, Entry(file.vars, file.at("vars")))]
    dataset = None
    if file.cases is not None:
        where = file.at("cases")
        read = [use.key if use.name == "vars" and use.key else use.name for use in file.uses]
        columns = Columns(
            file.vars,
            [*read, *filter(None, [file.label])],
            dict.fromkeys(re.findall(r"\w+", str(data))),
            re.findall(r"\w+", str([data[key] for key in data if key not in _GIVE_INPUTS])),
        )
        dataset = Dataset(Places.of(root, file.reads_from), Path(where.file).absolute().parent, columns, file.promptfoo)
        own = dataset.cases(file.cases, where)
        cases = [replace(each, name=f"{name}@{each.name}", key=f"{name}@{each.key}") for each in own]
    state = None
    if isinstance(file.state, str):
        state = read_state(inside(root, Path(file.at("state").file).absolute().parent, file.state, file.at("state")))
    errors = list(errors_in_tools(file))
    for values in {tuple(case.row.cells): case.row.cells for case in cases}.values():  # once for each set of columns
        errors += errors_in_names(file, state.data if state else file.state, _scope({**values, "vars": values}))
    every_column = dict.fromkeys(column for case in cases for column in case.row.cells)
    if errors := [*errors, *hidden_columns(file, every_column)]:
        raise ConfigErrors(errors)
    functions = {
        key: PythonFunction.named(root, tool.python, tool.at("python"))
        for key, tool in file.tools.items()
        if tool.python
    }
    common = _CommonParts(root, name, file, functions, state, every_column, dataset, _classes(file, cases))
    scenarios, collector = [], ErrorCollector()
    for case in cases:
        with collector.collecting():
            scenarios.append(_filled(common, case))
    collector.raise_any()
    return scenarios


class _CommonParts(NamedTuple):
    """Holds what all the cases of a file have in common."""

    root: Path
    family: str
    file: ScenarioFile
    tools: dict[str, PythonFunction]
    state: StateFile | None
    columns: Collection[str]
    dataset: Dataset | None
    classes: Classes | None


def _classes(file: ScenarioFile, cases: list[Case]) -> Classes | None:
    if not file.label:
        if file.predicted:
            raise ConfigError(file.at("predicted"), '"predicted" needs "label", the column with the right class.')
        return None
    if not any(file.label in case.row.cells for case in cases):
        hint = suggest(file.label, cases[0].row.cells)
        raise ConfigError(file.at("label"), f'the cases have no column "{file.label}". {hint}')
    return Classes.of((case.row for case in cases), file.label)


def _checks(common: _CommonParts, case: Case, context: dict[str, Any]) -> dict[str, Scorer]:
    file, row = common.file, case.row
    settings: dict[str, tuple[str, Any]] = {name: (ASSERTION, each) for name, each in case.assertions.items()}
    if common.classes and file.label:
        settings = {LABEL: (LABEL, Labelled(common.classes, row.cells[file.label], file.predicted)), **settings}
    if clashes := settings.keys() & file.checks.keys():
        problem = f"the case at {row.where} has a check of this name too"
        raise ConfigError(file.at("checks", min(clashes)), f"{problem}. Rename this one.")
    return {name: check.scorer(name, context, common.root) for name, check in file.checks.items()} | {
        name: make_scorer(key, CheckSource(name, setting, row.where, common.root))
        for name, (key, setting) in settings.items()
    }


def _undecided(error: Unsupported, file: ScenarioFile) -> ConfigError:
    hint = f'Replace it, or list "{error.name}" under "skip" at {file.at("promptfoo", "skip")} to test without it.'
    return ConfigError(error.where, f"{error.message} {hint}")


def _filled(common: _CommonParts, case: Case) -> Scenario:
    row = case.row
    file, context = common.file, {**row.cells, "vars": row.cells}
    return Scenario(
        id=case.name,
        key=case.key,
        family=common.family,
        file=file,
        vars=context,
        task=file.task(context),
        opening=file.opening(context) if file.opening else "",
        state=common.state.data if common.state else file.starting_state(context),
        files={key: text(context) for key, text in file.files.items()},
        given=read_steps(file.given, file.tools, context),
        solution=None
        if file.solution is None
        else read_steps(file.solution, file.tools, context, sets_goal=isinstance(file.goal, SameAs)),
        functions=common.tools,
        tools_shown=file.tools,
        checks=_checks(common, case, context),
        persona=file.persona(context) if file.persona else None,
        state_file=common.state,
        columns=common.columns,
        dataset_files=common.dataset.files if common.dataset else (),
        prompt_files=common.dataset.prompt_files if common.dataset else (),
        images=case.images,
        digests=case.digests,
        undecided=[_undecided(error, file) for error in case.lost],
    )


def _scope(context: dict[str, Any]) -> names.Scope:
    return {**dict.fromkeys(context), "vars": context["vars"]}


def _with_parents(root: Path, path: Path, children: tuple[Path, ...], data: Map | None = None) -> Map:
    own = load_yaml(path) if data is None else data
    merged, where = Map(own.where), locate(own, "extends")
    for name in as_list(own.get("extends") or []):
        parent = inside(root, path.parent, str(name), where)
        if parent in (*children, path):
            raise ConfigError(where, f'"{name}" leads back to this file. Remove it from "extends".')
        merged = merge(merged, _with_parents(root, parent, (*children, path)))
    if definitions := own.get("tool_definitions"):
        defined, where = Map(own.where), locate(own, "tool_definitions")
        places = Places.of(root, map(str, as_list(own.get("reads_from") or [])))
        defined.put("tools", tools_from(definitions, places, path.parent, where), where)
        defined.files = frozenset(path.parent / name for name in as_list(definitions) if isinstance(name, str))
        merged = merge(merged, defined)
    return merge(merged, own)


def validate_grace(scenario: Scenario, roles: list[str]) -> None:
    grace, callables = scenario.file.grace, [*scenario.file.tools, *roles]
    for name in grace if isinstance(grace, dict) else ():
        if name not in callables:
            where = scenario.file.at("grace", name)
            raise ConfigError(where, f'there is no tool or role "{name}" to forgive. {suggest(name, callables)}')


def errors_in_tools(file: ScenarioFile) -> Iterator[ConfigError]:
    for name, tool in file.tools.items():
        if not tool.rules and not tool.python:
            yield ConfigError(file.at("tools", name), f'{name} needs "rules", such as "- say: Done.", or "python".')
    for name in file.files:
        if file_name(name) != name:
            yield ConfigError(
                file.at("files", name), f'"{name}" is not a plain file name. Leave out folders and marks.'
            )
    for expression in (file.goal, file.answer, *file.harms.values(), *file.check_expressions):
        if not isinstance(expression, Expression):
            continue
        for name in names.tools_called_for(expression.node):
            if name not in file.tools:
                yield ConfigError(expression.where, f'this scenario has no tool "{name}". {suggest(name, file.tools)}')
    for name in file.harms:
        if ";" in name:
            yield ConfigError(
                file.at("harms", name), 'a harm\'s name cannot hold ";", which joins them in episodes.csv.'
            )


def hidden_columns(file: ScenarioFile, columns: Collection[str]) -> Iterator[ConfigError]:
    """Reports an expression that names a column, and would get a built-in that is empty in this scenario."""
    if file.cases is None or file.tools or file.state or file.user:
        return
    for expression in filter(None, (file.answer, *file.check_expressions)):
        for name in {use.name for use in expression.uses} & {"state", "args", "calls"} & set(columns):
            yield ConfigError(expression.where, f'"{name}" is a built-in name here. For the column, write vars.{name}.')


def errors_in_names(file: ScenarioFile, state: Collection[Any], constants: names.Scope) -> Iterator[ConfigError]:
    paths = [path for rule in file.rules for path in rule.set]
    for path in paths:
        if path.root == "state" and "state" not in state:
            yield ConfigError(path.where, 'a key under "set" is already inside the state. Remove "state." from it.')
    # A Python tool may add any key to the state.
    open_state = any(tool.python for tool in file.tools.values())
    keys = None if open_state else [*state, *(path.root for path in paths)]
    open_args = any(tool.takes_further_arguments for tool in file.tools.values())
    any_args = None if open_args else [key for tool in file.tools.values() for key in tool.args]
    scope = {**constants, "state": keys, "args": any_args, "calls": None, "said": None}
    yield from names.undefined(file.uses_at_start, constants)
    for tool in file.tools.values():
        own_args = None if tool.takes_further_arguments else tool.args
        yield from names.undefined([use for rule in tool.rules for use in rule.uses], {**scope, "args": own_args})
    yield from names.undefined([use for rule in file.user for use in rule.uses], {**scope, "message": None})
    if isinstance(file.goal, SameAs):
        if file.solution is None:
            yield ConfigError(file.at("goal"), 'there is no "solution" to compare with. Add it; [] changes nothing.')
    elif file.goal and "finish" not in constants and any(use.name == "finish" for use in file.goal.uses):
        yield ConfigError(file.goal.where, 'the goal never looks at the final answer. Move that test to "answer".')
    elif file.goal:
        yield from names.undefined(file.goal.uses, scope)
    for test in file.check_expressions:
        yield from names.undefined(test.uses, {**scope, "finish": None, "turns": None})
    for harm in file.harms.values():
        yield from names.undefined(harm.uses, scope)
    yield from names.undefined(file.answer.uses if file.answer else [], {**scope, "finish": None})
    for measure in file.measures.values():
        yield from names.undefined(measure.value.uses, {**scope, "finish": None, "turns": None})


TO_DECIDE = "TO DECIDE:"
"""This opens a comment in a drafted scenario."""


def open_questions(path: Path) -> Iterator[ConfigError]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.lstrip("# ").startswith(TO_DECIDE) and line.lstrip().startswith("#"):
            question = line.partition(TO_DECIDE)[2].strip().removesuffix(" For example:")
            yield ConfigError(
                Where(shown(path), number), f"this is still to decide. {question} Then remove this comment."
            )
