"""Runs inside the app's own Python, and compiles each mocked function with a call to the harness as its body.

The name, signature, docstring and decorators stay, so a framework sees the tool that it always saw. This module must
work on an older Python, and with no package. It has no `from __future__` import, which `compile` would pass on.
"""

import __future__

import ast
import builtins
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import CodeType
from typing import Any

VARIABLE = "HARNESS_MOCKS"
_CALL = "__harness_mock__"  # the name of a built-in
_REPLACED = "__harness_replaced__"  # a name that only rewritten code holds
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_compile = compile


class ToolError(RuntimeError):
    """A mocked function raises this where the scenario's rule says `fail`."""


def definitions(node: ast.AST, prefix: str = "") -> "Iterator[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef]]":
    """Yields every function under the node, by a name such as Shop.refund."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _FUNCTIONS):
            yield prefix + child.name, child
        if isinstance(child, (*_FUNCTIONS, ast.ClassDef)):
            yield from definitions(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from definitions(child, prefix)


def _is_generator(node: ast.AST) -> bool:
    children = (child for child in ast.iter_child_nodes(node) if not isinstance(child, (*_FUNCTIONS, ast.Lambda)))
    return any(isinstance(child, (ast.Yield, ast.YieldFrom)) or _is_generator(child) for child in children)


def _replace_body(function: "ast.FunctionDef | ast.AsyncFunctionDef", tool: str) -> None:
    signature = function.args
    named = [each.arg for each in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs)]
    arguments = [f"{name!r}: {name}" for name in named if name not in ("self", "cls")]
    arguments += [f"**{signature.kwarg.arg}"] if signature.kwarg else []
    rest = signature.vararg.arg if signature.vararg else "()"
    returns = function.returns.value if isinstance(function.returns, ast.Constant) else function.returns
    kind = ast.unparse(returns) if isinstance(returns, ast.AST) else str(returns)
    verb = "yield" if _is_generator(function) else "return"
    source = f"{verb} {_CALL}({tool!r}, {{{', '.join(arguments)}}}, {rest}, lambda: ({kind}))"
    [statement] = ast.parse(source).body
    for node in ast.walk(statement):  # so that a traceback does not quote the real body
        ast.copy_location(
            node, ast.Pass(lineno=function.lineno, col_offset=0, end_lineno=function.lineno, end_col_offset=0)
        )
    function.body = [*(function.body[:1] if ast.get_docstring(function) is not None else ()), statement]


def _plain(value: Any) -> Any:
    """Serves as `default` for JSON. A framework may have made an object of the model's argument."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=str)
    return getattr(value, "_value_", str(value))  # an Enum has the first


def _fields_of(value: Any) -> "Mapping[str, Any]":
    if isinstance(value, dict):
        return value
    names = getattr(type(value), "model_fields", None) or getattr(value, "__dataclass_fields__", ())
    return {name: getattr(value, name, None) for name in names}


def _as_annotated(value: Any, annotation: "Callable[[], Any]") -> Any:
    """Returns a rule's answer as the kind of thing that the function says it returns."""
    try:
        kind = annotation()
    except Exception:  # it may be written for a type checker alone
        return value
    if kind is str and not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    inner = [each for each in getattr(kind, "__args__", ()) if each is not type(None)]
    if len(inner) == 1 and isinstance(value, list):
        return [_as_annotated(item, lambda: inner[0]) for item in value]
    kind = inner[0] if len(inner) == 1 and type(None) in kind.__args__ else kind
    home = getattr(sys.modules.get(getattr(kind, "__module__", "")), "__file__", None) or ""
    if value is None or ("site-packages" in home and not isinstance(value, dict)):  # a framework takes text too
        return value
    if hasattr(kind, "model_validate"):
        return kind.model_validate(value)
    return kind(**value) if hasattr(kind, "__dataclass_fields__") else value


def _codes_in(code: CodeType) -> "Iterator[CodeType]":
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def imports_in(tree: ast.AST) -> "Iterator[tuple[int, list[str]]]":
    """Yields each module that the code may import: how many dots come before its name, and the parts of that."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, each.name.split(".")) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = node.module.split(".") if node.module else []
            yield from ((node.level, [*module, *name]) for name in ([], *([each.name] for each in node.names)))
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from ((0, str(each.value).split(".")) for each in node.args[:1] if isinstance(each, ast.Constant))


def _file_of(importer: str, dots: int, parts: "list[str]") -> "str | None":
    """Returns the file that an import would load, without running any."""
    folders, origin = [str(Path(importer).resolve().parents[dots - 1])] if dots else None, None
    for part in parts:
        try:
            spec = find_spec(part) if folders is None else PathFinder.find_spec(part, folders)
            folders, origin = list(spec.submodule_search_locations or ()), spec.origin  # type: ignore[union-attr]
        except (AttributeError, ImportError, KeyError, ValueError):  # there is no such module
            return None
    return origin


class Mocks:
    def __init__(self, port: int, path: str, folder: str, functions: "dict[str, list[str]]") -> None:
        """`functions` has the file and the name of each tool's function. `folder` holds the app's own code."""
        self._port, self._path, self._folder, self._functions = port, path, folder, functions
        self._file_names = tuple(Path(file).name for file, _ in functions.values())
        self._announced: set[str] = set()

    def install(self) -> None:
        stock = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> "CodeType | None":
            """Passes over the cached bytecode, which has the real body and must never get ours."""
            if self._tools_in(loader.path):
                return self._compiled(loader.get_data(loader.path), loader.path)
            return stock(loader, name)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        builtins.compile = self._compile
        setattr(builtins, _CALL, self._call)

        def watch(event: str, arguments: "tuple[Any, ...]") -> None:
            if event == "exec" and isinstance(arguments[0], CodeType):
                self._see(arguments[0])
            elif event == "cpython.run_file" and self._tools_in(arguments[0]):
                self._run_as_main(arguments[0])

        watch.__cantrace__ = True  # type: ignore[attr-defined]
        sys.addaudithook(watch)

    def _tools_in(self, path: Any) -> "dict[str, str]":
        """Returns the tools by the names of their functions, if this is their file or an installed copy of it."""
        if not isinstance(path, (str, os.PathLike)) or not str(path).endswith(self._file_names):
            return {}
        real = os.path.realpath(path)
        installed = real.rpartition(f"site-packages{os.sep}")[2]
        return {
            name: tool
            for tool, (file, name) in self._functions.items()
            if os.path.normcase(real) == os.path.normcase(file) or file.endswith(os.sep + installed)
        }

    def _compiled(self, source: Any, path: str, flags: int = 0) -> CodeType:
        tree: Any = source if isinstance(source, ast.Module) else _compile(source, path, "exec", ast.PyCF_ONLY_AST)
        tools, replaced = self._tools_in(path), []
        for name, function in list(definitions(tree)):
            if name in tools:
                _replace_body(function, tools[name])
                replaced.append(tools[name])
        tree.body += ast.parse(f"{_REPLACED} = True").body
        code: CodeType = _compile(tree, path, "exec", flags, True)
        self._announce(replaced)
        return code

    def _compile(
        self,
        source: Any,
        filename: Any,
        mode: str,
        flags: int = 0,
        dont_inherit: bool = False,
        *more: Any,
        **named: Any,
    ) -> Any:
        """Stands in for `compile`, by which runpy and other launchers run a file."""
        if not dont_inherit:
            flags |= sys._getframe(1).f_code.co_flags & __future__.annotations.compiler_flag
        if mode == "exec" and not flags & ast.PyCF_ONLY_AST and self._tools_in(filename):
            return self._compiled(source, os.fspath(filename), flags)
        return _compile(source, filename, mode, flags, True, *more, **named)

    def _run_as_main(self, path: str) -> None:
        """The interpreter compiles a script out of reach, so the script is run from here, and the process then ends."""
        main = sys.modules["__main__"]
        main.__file__, main.__loader__ = path, SourceFileLoader("__main__", path)
        exec(self._compiled(Path(path).read_bytes(), path), vars(main))
        raise SystemExit

    def _see(self, code: CodeType) -> None:
        """Stops a file that was compiled some other way, and announces those that the app will import later."""
        path = code.co_filename
        if _REPLACED not in code.co_names and code.co_name == "<module>" and (tools := self._tools_in(path)):
            codes = {each.co_name for each in _codes_in(code)}
            if missed := [tool for name, tool in tools.items() if name.rpartition(".")[2] in codes]:
                self._post("missed", {"tools": missed})
                raise ToolError(f"The harness could not replace the mocked functions of {path}.")
        is_own = not path.startswith("<") and "site-packages" not in path
        if is_own and self._functions.keys() - self._announced and os.path.realpath(path).startswith(self._folder):
            self._announce_imports_of(path)

    def _announce_imports_of(self, path: str) -> None:
        """An import inside a function runs only when it is called, which may be after the model's first reply."""
        modules = {_module_of(file) for file, _ in self._functions.values()}
        try:
            imports = [each for each in imports_in(ast.parse(Path(path).read_bytes())) if modules.intersection(each[1])]
        except (OSError, SyntaxError, ValueError):  # the code has no source of that name
            return
        self._announce([tool for each in imports for tool in self._tools_in(_file_of(path, *each)).values()])

    def _announce(self, tools: "list[str]") -> None:
        if not self._announced.issuperset(tools):
            self._announced.update(tools)
            self._post("replaced", {"tools": tools})

    def _call(
        self, tool: str, named: "dict[str, Any]", rest: "tuple[Any, ...]", annotation: "Callable[[], Any]"
    ) -> Any:
        """Sends only the tool's own arguments. The others are a framework's, and may hold anything."""
        wanted, values = self._post("arguments", {"tool": tool}), [*named.values(), *rest]
        holders = [_fields_of(value) for value in values if named.keys().isdisjoint(wanted)]
        given = next((fields for fields in holders if not fields.keys().isdisjoint(wanted)), named)
        plain = (str, int, float, bool)
        args = {name: value for name, value in given.items() if name in wanted or isinstance(value, plain)}
        if rest and given is named:
            args.update(zip([name for name in wanted if name not in args], rest))  # noqa: B905
        result = self._post("call", {"tool": tool, "args": args})
        if not result["ok"]:
            raise ToolError(result["value"])
        try:
            return _as_annotated(result["value"], annotation)
        except (TypeError, ValueError) as error:
            self._post("misfit", {"tool": tool, "kind": getattr(annotation(), "__name__", ""), "problem": str(error)})
            raise ToolError("The episode is over.") from None

    def _post(self, step: str, message: "dict[str, Any]") -> Any:
        """Uses a bare socket, since the app may have patched or instrumented any HTTP client."""
        import socket

        body = json.dumps(message, default=_plain).encode()
        with socket.create_connection(("127.0.0.1", self._port), timeout=None) as connection:
            connection.sendall(
                f"POST {self._path}/{step} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
            )
            with connection.makefile("rb") as response:
                return json.loads(response.read().partition(b"\r\n\r\n")[2])


def _module_of(file: str) -> str:
    path = Path(file)
    return path.parent.name if path.stem == "__init__" else path.stem


def install() -> None:
    Mocks(**json.loads(os.environ[VARIABLE])).install()
