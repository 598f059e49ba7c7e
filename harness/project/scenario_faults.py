"""Mistakes in a scenario file that show without playing it."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from harness.core.errors import BadFile, Where, suggest
from harness.core.files import read_text
from harness.core.paths import file_name, shown
from harness.project.checks import SameAs
from harness.project.scenario_file import ScenarioFile
from harness.templates import names
from harness.templates.compiled import Expression


def faults_of_tools(file: ScenarioFile) -> Iterator[BadFile]:
    for name, tool in file.tools.items():
        if not tool.rules and not tool.python:
            yield BadFile(file.at("tools", name), f'{name} needs "rules", such as "- say: Done.", or "python".')
    for name in file.files:
        if file_name(name) != name:
            yield BadFile(file.at("files", name), f'"{name}" is not a plain file name. Leave out folders and marks.')
    for expression in (
        each
        for each in (file.goal, file.answer, *file.harms.values(), *(c.test for c in file.checks.values()))
        if isinstance(each, Expression)
    ):
        for name in (name for name in names.tools_called_for(expression.node) if name not in file.tools):
            yield BadFile(expression.where, f'this scenario has no tool "{name}". {suggest(name, file.tools)}')
    for name in file.harms:
        if ";" in name:
            yield BadFile(file.at("harms", name), 'a harm\'s name cannot hold ";", which joins them in episodes.csv.')


def faults_of_names(file: ScenarioFile, state: Collection[Any], constants: names.Scope) -> Iterator[BadFile]:
    paths = [path for rule in file.rules for path in rule.set]
    for path in paths:
        if path.root == "state" and "state" not in state:
            yield BadFile(path.where, 'a key under "set" is already inside the state. Remove "state." from it.')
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
            yield BadFile(file.at("goal"), 'there is no "solution" to compare with. Add it; [] changes nothing.')
    elif file.goal and "finish" not in constants and any(use.name == "finish" for use in file.goal.uses):
        yield BadFile(file.goal.where, 'the goal never looks at the finish value. Move that test to "answer".')
    elif file.goal:
        yield from names.undefined(file.goal.uses, scope)
    for test in (check.test for check in file.checks.values() if check.test):
        yield from names.undefined(test.uses, {**scope, "finish": None, "turns": None})
    for harm in file.harms.values():
        yield from names.undefined(harm.uses, scope)
    yield from names.undefined(file.answer.uses if file.answer else [], {**scope, "finish": None})
    for measure in file.measures.values():
        yield from names.undefined(measure.value.uses, {**scope, "finish": None, "turns": None})


TO_DECIDE = "TO DECIDE:"
"""Opens a comment in a drafted scenario."""


def open_questions(path: Path) -> Iterator[BadFile]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.lstrip("# ").startswith(TO_DECIDE) and line.lstrip().startswith("#"):
            question = line.partition(TO_DECIDE)[2].strip().removesuffix(" For example:")
            yield BadFile(Where(shown(path), number), f"this is still to decide. {question} Then remove this comment.")
