"""A user's function in JavaScript or Python, written inline or kept in a file, as promptfoo has them.

Loading one runs none of it. JavaScript runs in QuickJS, which has no files, network or packages.
"""

import asyncio
import inspect
import json
import math
import re
import sys
import textwrap
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from harness.common.errors import ConfigError, NoSandbox, Where
from harness.common.files import read_text, shown
from harness.common.json_data import storable
from harness.config.functions import PythonFunction, python_error
from harness.config.places import FILE_URL, Places

JAVASCRIPT = (".js", ".cjs", ".mjs")
SECONDS = 5
MEMORY = 128 * 2**20
_MOST_JOBS = 100_000
_REFERENCE = re.compile(r"(?P<file>[^\n]+?(?P<ending>\.(?:[cm]?[jt]s|py|rb)))(?::(?P<name>[\w.$]+))?")
_REQUIRE = re.compile(r"""\brequire\(\s*['"`]([^'"`]+)['"`]\s*\)""")
_NEEDS_NODE = re.compile(r"""^\s*import\s[^(]*['"]|\bimport\(|\bfetch\(|\bprocess\.env\b|\bBuffer\.from\b""", re.M)
_EXPORTED = re.compile(r"^export\s+(?=(?:async\s+)?(?:function\*?|const|let|var|class)\s+([\w$]+))", re.M)
_HOST = Path(__file__).with_name("scripts.js")


class Unsupported(ConfigError):
    """Something that promptfoo can do and the harness cannot. `name` is how a project may choose to skip it."""

    def __init__(self, where: Where, message: str, name: str) -> None:
        super().__init__(where, message)
        self.name, self.args = name, (where, message, name)


class Threw(Exception):
    """The function raised on the values that it was given, as on an answer that is not JSON."""


class Script(Protocol):
    @property
    def files(self) -> Sequence[Path]: ...

    def check(self) -> None:
        """Raises ConfigError if it cannot be loaded. This may run the top level of its file."""

    def __call__(self, *arguments: Any) -> Any:
        """Raises Threw, or ConfigError if the function is wrong whatever it is given."""


def names_a_script(text: object) -> bool:
    return isinstance(text, str) and bool(_REFERENCE.fullmatch(text.strip()))


def script_in(reference: str, places: Places, folder: Path, where: Where, python_name: str) -> Script:
    """Returns the function that `checks.js` or `checks.py:name` refers to. `python_name` is the default there."""
    found = _REFERENCE.fullmatch(reference.strip().removeprefix(FILE_URL))
    if not found or found["ending"] not in (*JAVASCRIPT, ".py"):
        raise Unsupported(where, f'"{reference}" is neither JavaScript nor Python, so it cannot be run.', reference)
    path = places.file(folder, found["file"], where)
    if found["ending"] == ".py":
        return _Python(PythonFunction(path, found["name"] or python_name, where))
    return _JavaScript(_modules_from(path, places, path.stat().st_mtime_ns), found["name"] or "", (), "", where)


def inline_javascript(code: str, parameters: Sequence[str], where: Where) -> Script:
    """One line is an expression, or declarations and then one. Several lines are the body of a function."""
    if found := _REQUIRE.search(code) or _NEEDS_NODE.search(code):
        raise Unsupported(where, f'this needs Node, for "{found[0].strip()}". QuickJS does not have that.', "node")
    return _JavaScript((), "", tuple(parameters), code.rstrip(), where)


def inline_python(code: str, where: Where) -> Script:
    body = code if "\n" in code.strip() or code.lstrip().startswith("return ") else f"return {code.strip()}"
    return _InlinePython(f"def check(output, context):\n{textwrap.indent(textwrap.dedent(body), '    ')}", where)


def regex_finds(pattern: str, text: str, where: Where) -> bool:
    """Tests a regular expression as JavaScript does, where \\b, \\d and \\w know only ASCII."""
    try:
        return bool(_JavaScript((), "", ("pattern", "text"), "RegExp(pattern).test(text)", where)(pattern, text))
    except Threw as error:
        raise ConfigError(where, f"this is no regular expression of JavaScript ({error}). Correct it.") from None


_Module = tuple[Path, str, dict[str, str]]
"""Holds a file, its code as CommonJS, and the path of each file that it requires."""


@lru_cache(maxsize=64)
def _modules_from(first: Path, places: Places, _modified: int) -> tuple[_Module, ...]:
    modules: dict[Path, _Module] = {}
    waiting = [first]
    while waiting:
        if (path := waiting.pop()) in modules:
            continue
        text, required = read_text(path), dict[str, str]()
        if path.suffix == ".json":
            modules[path] = path, f"module.exports = {text}", required
            continue
        for found in (*_NEEDS_NODE.finditer(text), *_REQUIRE.finditer(text)):
            where = Where(shown(path), text.count("\n", 0, found.end()) + 1)
            if found.re is _NEEDS_NODE or not found[1].startswith("."):
                problem = f'this needs Node, for "{found[0].strip()}". QuickJS does not have that.'
                raise Unsupported(where, problem, "node")
            names = [found[1] + ending for ending in ("", ".js", ".cjs", ".json", "/index.js")]
            name = next((name for name in names if (path.parent / name).is_file()), found[1])
            waiting.append(places.file(path.parent, name, where))
            required[found[1]] = str(waiting[-1])
        modules[path] = path, _as_commonjs(text), required
    return tuple(modules.values())


def _as_commonjs(text: str) -> str:
    exports = "".join(f"\nexports.{name} = {name};" for name in _EXPORTED.findall(text))
    text = re.sub(r"(?m)^export\s+default\s+", "exports.default = ", _EXPORTED.sub("", text))
    return re.sub(r"(?m)^export\s*(\{[^}]*\})", r"Object.assign(exports, \1)", text) + exports


@lru_cache(maxsize=1)
def _host_source() -> str:
    if not find_spec("quickjs"):
        raise NoSandbox("JavaScript needs QuickJS, which takes a C compiler here:  pip install quickjs-ng")
    return _HOST.read_text("utf-8")


@dataclass(frozen=True, eq=False)
class _JavaScript:
    modules: tuple[_Module, ...]
    name: str
    parameters: tuple[str, ...]
    code: str
    where: Where

    @property
    def files(self) -> list[Path]:
        return [path for path, *_ in self.modules]

    def check(self) -> None:
        _check_once(self._job(), self.where)

    def __call__(self, *arguments: Any) -> Any:
        return _run(self._job(), json.dumps(arguments), self.where)

    def _job(self) -> str:
        modules = [(str(path), code, required) for path, code, required in self.modules]
        return json.dumps({"modules": modules, "name": self.name, "parameters": self.parameters, "code": self.code})


_CHECKED: set[int] = set()


def _check_once(job: str, where: Where) -> None:
    if hash(job) not in _CHECKED:
        _run(job, None, where)
        _CHECKED.add(hash(job))


def _run(job: str, arguments: str | None, where: Where) -> Any:
    """Each call has an engine of its own, so that no episode can change the next one's result."""
    source = _host_source()
    import quickjs

    engine = quickjs.Context()
    engine.set_memory_limit(MEMORY)
    engine.set_time_limit(SECONDS)
    try:
        outcome = engine.eval(source)(job, arguments)
        for _ in range(_MOST_JOBS):
            if not engine.execute_pending_job():
                break
        result = json.loads(outcome())
    except (quickjs.JSException, MemoryError) as error:
        limits = f"{SECONDS} s or {MEMORY // 2**20} MB"
        problem = str(error).partition("\n")[0]
        raise ConfigError(where, f"this JavaScript needs more than {limits} ({problem}). Simplify it.") from None
    if "wrong" in result:
        raise ConfigError(where, f"this JavaScript cannot be run: {result['wrong']}. Correct it.")
    if "threw" in result:
        raise Threw(storable(result["threw"]))
    return storable(result.get("value"))


@dataclass(frozen=True)
class _Python:
    function: PythonFunction

    @property
    def files(self) -> list[Path]:
        return [self.function.path]

    def check(self) -> None:
        _ = self.function.loaded

    def __call__(self, *arguments: Any) -> Any:
        return _called(self.function.loaded, arguments, lambda error: python_error(self.function.path, error))


@dataclass(frozen=True)
class _InlinePython:
    source: str
    where: Where
    files: Sequence[Path] = ()

    def check(self) -> None:
        _compiled(self.source, self.where)

    def __call__(self, *arguments: Any) -> Any:
        def wrong(error: BaseException) -> ConfigError:
            return ConfigError(self.where, f"this raised {type(error).__name__}: {error}")

        return _called(_compiled(self.source, self.where), arguments, wrong)


def _compiled(source: str, where: Where) -> Any:
    scope: dict[str, Any] = {"json": json, "math": math}
    try:
        exec(compile(source, str(where), "exec"), scope)  # which only defines the function
    except SyntaxError as error:
        raise ConfigError(where, f"this is not valid Python: {error.msg}. Correct it.") from None
    return scope["check"]


def _called(function: Callable[..., Any], arguments: Sequence[Any], wrong: Callable[..., ConfigError]) -> Any:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError as error:
        raise wrong(error) from None
    try:
        with redirect_stdout(sys.stderr):  # the command's own output may be JSON
            result = function(*deepcopy(arguments))
            if inspect.iscoroutine(result):
                with ThreadPoolExecutor(1) as thread:  # this thread's event loop is busy with the episode
                    return thread.submit(asyncio.run, result).result()
            return result
    except (ImportError, NameError, OSError, SystemExit) as error:  # no answer of a model causes these
        raise wrong(error) from error
    except Exception as error:
        raise Threw(f"{type(error).__name__}: {error}") from error
