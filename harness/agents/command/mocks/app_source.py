"""Finds, in an app's Python source, the function behind each of its tools. Where it is in doubt, it finds none."""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from harness.agents.isolation.harness_mocks import definitions, imports_in
from harness.config.agent_files import is_source, source_under

_MOST_FILES = 2_000
_BODIES = ("_run", "forward", "execute", "run", "call", "__call__")  # of a tool that is a class
_NAME_KEYS = ("name", "name_override", "name_or_callable", "tool_name")
_JSON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


class Function(NamedTuple):
    file: str  # from the app's folder
    name: str  # with those of the classes and functions around it
    node: ast.FunctionDef | ast.AsyncFunctionDef

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"

    @property
    def is_decorated_as_tool(self) -> bool:
        decorators = (each.func if isinstance(each, ast.Call) else each for each in self.node.decorator_list)
        return any(re.search("(?i)tool|kernel_function", ast.unparse(each)) for each in decorators)

    @property
    def calls(self) -> list[str]:
        nodes = (node for statement in self.node.body for node in ast.walk(statement))
        return [_last_name(node.func) for node in nodes if isinstance(node, ast.Call)]

    def definition(self, tool: str) -> dict[str, Any]:
        """Returns a definition for a tool that no request describes."""
        arguments = [each for each in self.node.args.args if each.arg not in ("self", "cls")]
        kinds = {
            each.arg: _JSON_TYPES.get(ast.unparse(each.annotation) if each.annotation else "") for each in arguments
        }
        schema = {
            "type": "object",
            "properties": {name: {"type": kind} if kind else {} for name, kind in kinds.items()},
            "required": list(kinds)[: len(kinds) - len(self.node.args.defaults)],
        }
        about = (ast.get_docstring(self.node) or "").partition("\n\n")[0]
        return {"name": tool, "description": about, "parameters": schema}


class AppSource:
    def __init__(self, folder: Path, entry_points: Iterable[Path]) -> None:
        files = list(islice((path for path in source_under(folder) if path.suffix == ".py"), _MOST_FILES))
        self._trees = _imported_from([path for path in entry_points if is_source(path.name)], files)
        self._functions: dict[str, list[Function]] = defaultdict(list)
        self._stated: dict[str, set[Function | None]] = defaultdict(set)  # None for a body that is no one function
        self._passed: set[Function] = set()  # those that are used as a value, as in a list of tools
        self._called: set[str] = set()
        self._given_data: set[str] = set()  # the names called as in refund(**args) or refund(args["order"])
        self._looks_up_by_name = False
        by_file = {Path(os.path.relpath(path, folder)).as_posix(): tree for path, tree in self._trees.items()}
        for file, tree in by_file.items():
            for name, node in definitions(tree):
                self._functions[node.name].append(Function(file, name, node))
        for file, tree in by_file.items():
            for part in ast.walk(tree):
                self._read(part, file)

    @property
    def files(self) -> list[Path]:
        return list(self._trees)

    @property
    def trees(self) -> list[ast.Module]:
        return list(self._trees.values())

    @property
    def is_python(self) -> bool:
        return bool(self._trees)

    def function_of(self, tool: str) -> Function | None:
        """The same name is not enough: the app must also register the function, or call it with a model's arguments."""
        named = self._functions.get(tool, [])
        decorated = [each for each in named if each.is_decorated_as_tool]
        passed = [each for each in named if each in self._passed]
        dispatched = named if self._looks_up_by_name or tool in self._given_data else []
        candidates = decorated or self._stated.get(tool) or passed or dispatched
        return next(iter(candidates)) if len(candidates) == 1 else None

    def has_function(self, tool: str) -> bool:
        return bool(self._functions.get(tool) or self._stated.get(tool))

    def only_hands_off(self, tool: str, description: str) -> bool:
        """Returns whether a framework made the tool, or its function does nothing but name the next agent."""
        if function := self.function_of(tool):
            return set(function.calls) <= {"Command", "ToolMessage", "Result"}
        return not self.has_function(tool) and (self.is_python or bool(re.match(r"(?i)hand.?off to", description)))

    def tools_named_in(self, prompt: str) -> list[str]:
        """Returns the tools that a prompt describes in its text. The app's own code never calls those by name."""
        registered = {*self._stated}
        for name, functions in self._functions.items():
            if any(
                each.is_decorated_as_tool or (each in self._passed and name not in self._called) for each in functions
            ):
                registered.add(name)
        written = r"(?<!\w)NAME\s?[(\[:]|^\W*NAME\b|[`'\"]NAME[`'\"]|[\[,:] ?NAME[,\]]"
        found = (
            name for name in registered if re.search(written.replace("NAME", re.escape(name)), prompt, re.MULTILINE)
        )
        return sorted(found)

    def _resolved(self, node: ast.AST, file: str) -> Function | None:
        """Returns the app's function that a name such as `refund` or `shop.refund` stands for."""
        named = self._functions.get(_last_name(node), [])
        if isinstance(node, ast.Attribute):
            owner = _last_name(node.value)
            nearest = [each for each in named if Path(each.file).stem == owner or each.name.startswith(f"{owner}.")]
            nearest = nearest or [each for each in named if "." in each.name]
        else:
            named = [each for each in named if not _is_method(each)]
            nearest = [each for each in named if each.file == file] or named
        return nearest[0] if len(nearest) == 1 else None

    def _read(self, node: ast.AST, file: str) -> None:
        match node:
            case ast.Call(func=callee, args=args, keywords=keywords):
                self._called.add(_last_name(callee))
                if any(not each.arg for each in keywords) or re.search(
                    r"(?i)(?:arg|input|param)\w*(?:\[|\.get\()", ast.unparse(node)
                ):
                    self._given_data.add(_last_name(callee))
                is_computed = _last_name(callee) == "getattr" and len(args) > 1 and not _text(args[1])
                self._looks_up_by_name |= is_computed or _last_name(callee) == "globals"
                passed = self._pass([*args, *(each.value for each in keywords)], file)
                if len(passed) == 1 and (tool := _name_given(node)):
                    self._stated[tool].add(passed[0])
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                self._pass(items, file)
            case ast.Dict(keys=keys, values=values):
                for key, value in zip(keys, values, strict=True):
                    if (tool := _text(key)) and (isinstance(value, ast.Lambda) or self._resolved(value, file)):
                        self._stated[tool].add(self._resolved(value, file) or self._only_call(value, file))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                [function] = [each for each in self._functions[node.name] if each.node is node]
                for decorator in node.decorator_list if function.is_decorated_as_tool else ():
                    if isinstance(decorator, ast.Call) and (tool := _name_given(decorator)):
                        self._stated[tool].add(function)
            case ast.ClassDef():
                self._read_class(node)
            case ast.If(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]), body=body):
                if re.search(r"(?i)name|tool|action|func|fn", ast.unparse(left)) and (tool := _text(right)):
                    self._read_branch(tool, body, file)
            case ast.match_case(pattern=ast.MatchValue(value=value), body=body) if tool := _text(value):
                self._read_branch(tool, body, file)

    def _pass(self, nodes: list[ast.expr], file: str) -> list[Function]:
        functions = [function for node in nodes if (function := self._resolved(node, file))]
        self._passed.update(functions)
        return functions

    def _read_class(self, node: ast.ClassDef) -> None:
        methods = {each.node.name: each for own in self._functions.values() for each in own if each.node in node.body}
        for statement in node.body:
            match statement:
                case (
                    ast.Assign(targets=[ast.Name(id="name")], value=value)
                    | ast.AnnAssign(target=ast.Name(id="name"), value=value)
                ):
                    body = next((methods[name] for name in _BODIES if name in methods), None)
                    if (tool := _text(value)) and body:
                        self._stated[tool].add(None if "_arun" in methods else body)

    def _read_branch(self, tool: str, body: list[ast.stmt], file: str) -> None:
        """A branch of a dispatch counts only if all that it does is call one function."""
        if any(isinstance(node, ast.Call) for statement in body for node in ast.walk(statement)):
            self._stated[tool].add(self._only_call(ast.Module(body, []), file))

    def _only_call(self, node: ast.AST, file: str) -> Function | None:
        harmless = ("str", "int", "float", "dumps", "loads", "get", "append")
        callees = [each.func for each in ast.walk(node) if isinstance(each, ast.Call)]
        others = [each for each in callees if _last_name(each) not in harmless or "requests" in ast.unparse(each)]
        return self._resolved(others[0], file) if len(others) == 1 else None


def _is_method(function: Function) -> bool:
    return any(each.arg in ("self", "cls") for each in function.node.args.args[:1])


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _text(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _name_given(call: ast.Call) -> str | None:
    """Returns the name in a call such as Tool(name="refund", func=pay), or @tool("refund")."""
    if not re.search("(?i)tool|function|register", ast.unparse(call.func)):
        return None
    return next(
        filter(None, map(_text, [*(each.value for each in call.keywords if each.arg in _NAME_KEYS), *call.args[:1]])),
        None,
    )


def _imported_from(entry_points: list[Path], files: list[Path]) -> dict[Path, ast.Module]:
    """Returns the source of the entry points, and of the files that they import. With none, that of all the files."""
    by_module: dict[str, list[tuple[Path, tuple[str, ...]]]] = defaultdict(list)
    for path in files:
        module = (path.parent if path.stem == "__init__" else path.with_suffix("")).parts
        by_module[module[-1]].append((path, module))
    trees: dict[Path, ast.Module] = {}
    waiting = [path for path in entry_points or files if path.suffix == ".py"]
    while waiting:
        if (path := waiting.pop()) not in trees:
            with suppress(OSError, SyntaxError, ValueError):
                trees[path] = ast.parse(path.read_bytes())
                names = {tuple(parts[:end]) for _, parts in imports_in(trees[path]) for end in range(1, len(parts) + 1)}
                waiting += [file for name in names for file, own in by_module[name[-1]] if own[-len(name) :] == name]
    return trees
