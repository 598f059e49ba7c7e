"""Refuses a mock that would leave a tool's real code in place, before the app is started."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from harness.agents.command.mocks.app_source import AppSource, Function
from harness.agents.command.settings import Command, FunctionMock
from harness.agents.isolation import harness_mocks
from harness.common.errors import ConfigError, suggest
from harness.common.files import shown

_LOOK_UP_BY_NAME = {"getattr", "globals", "locals", "vars", "eval", "getmembers", "__dict__"}


def require_functions(command: Command, entry_points: Iterable[Path]) -> None:
    """Raises ConfigError if `mock` names a function that does not exist, or one that its tool does not use."""
    mocks = {tool: mock for tool, mock in command.settings.mock.items() if isinstance(mock, FunctionMock)}
    for tool, mock in mocks.items():
        where, path = command.settings.at("mock", tool), command.folder / mock.file
        if not path.is_file():
            raise ConfigError(where, f'there is no file {shown(path)}. The path of a mock starts at "cwd".')
        with suppress(SyntaxError, ValueError):  # the app's Python may be newer, and reports a real error itself
            if mock.name not in (names := dict(harness_mocks.definitions(ast.parse(path.read_bytes())))):
                raise ConfigError(where, f'{mock.file} defines no function "{mock.name}". {suggest(mock.name, names)}')
    if not mocks:
        return
    source = AppSource(command.folder, entry_points)
    links = _links_in(source.trees)
    for tool, mock in mocks.items():
        if command.runs_itself(tool):
            continue
        own, path = source.function_of(tool), (command.folder / mock.file).resolve()
        is_known = mock.name != tool and path in map(Path.resolve, source.files)  # a program may call a tool by name
        if not own and is_known and _is_unused(mock.name, source.trees):
            raise ConfigError(
                command.settings.at("mock", tool),
                f"nothing in the app uses {mock.file}:{mock.name}, so the real code of {tool} would run. Mock the "
                "function that the tool calls, or remove this line to have the proxy answer it.",
            )
        # A table or a branch under the tool's name may only format or approve the call.
        if not own or not (own.node.name == tool or own.is_decorated_as_tool):
            continue
        if own.name == mock.name and (command.folder / own.file).resolve() == path:
            continue
        if _reached_from(own, links).isdisjoint({mock.name.rpartition(".")[2], *_LOOK_UP_BY_NAME}):
            raise ConfigError(
                command.settings.at("mock", tool),
                f"the app's tool {tool} is {own}, which does not seem to use {mock.file}:{mock.name}. So its real "
                f"code would run. Mock {own}, or a function that it calls. If this mock is right, list {tool} "
                'under "real_tools" too.',
            )


def _names_in(*nodes: ast.AST) -> Iterator[str]:
    for node in (each for tree in nodes for each in ast.walk(tree)):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name):
                yield name


def _is_unused(name: str, trees: list[ast.Module]) -> bool:
    """A library may call a method, or a function with a decorator, although the app never names it."""
    functions = [node for tree in trees for own, node in harness_mocks.definitions(tree) if own == name]
    if "." in name or any(each.decorator_list for each in functions):
        return False
    imported = (node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.alias))
    return {name, *_LOOK_UP_BY_NAME}.isdisjoint([*_names_in(*trees), *imported])


def _links_in(trees: Iterable[ast.Module]) -> dict[str, set[str]]:
    """Returns the names that each name may lead to. It errs towards too many, so that a right mock is not refused."""
    links: dict[str, set[str]] = defaultdict(set)
    nodes = [node for tree in trees for node in ast.walk(tree)]
    parameters: dict[str, list[str]] = defaultdict(list)
    for node in nodes:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                links[node.name].update(_names_in(*node.body, getattr(node, "args", ast.Pass())))
                parameters[node.name] += [each.arg for each in ast.walk(node) if isinstance(each, ast.arg)]
                if isinstance(node, ast.ClassDef):  # an instance may be called, or have any method called by a library
                    links[node.name].update(name.rpartition(".")[2] for name, _ in harness_mocks.definitions(node))
            case (
                ast.Assign(targets=[*_, target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                for name in set(_names_in(target)) - {"self"}:
                    links[name].update(_names_in(value))
            case ast.alias(name=name, asname=str(other)):
                links[other].add(name)
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        for keyword in call.keywords:
            links[keyword.arg or ""].update(_names_in(keyword.value))
        passed = {name for each in call.args if isinstance(each, ast.Name | ast.Attribute) for name in _names_in(each)}
        if isinstance(call.func, ast.Attribute):  # as in HANDLERS.append(pay)
            for holder in set(_names_in(call.func.value)) - {"self"}:
                links[holder] |= passed
        for parameter in {each for name in _names_in(call.func) for each in parameters.get(name, ())} - {"self"}:
            links[parameter] |= passed
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)):
        for decorator in set(_names_in(*function.decorator_list)):  # which may put it into a registry
            for holder in {decorator, *links.get(decorator, ())}:
                links[holder].add(function.name)
    return links


def _reached_from(function: Function, links: dict[str, set[str]]) -> set[str]:
    reached, waiting = set[str](), set(_names_in(*function.node.body, function.node.args))
    while waiting:
        reached |= waiting
        waiting = {other for name in waiting for other in links.get(name, ())} - reached
    return reached
