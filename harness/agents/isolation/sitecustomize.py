"""Leads a Python's imports from the working tree to a checkout, and reports any other way to the head's code.

Python runs a module of this name as it starts. That may be the app's own Python, so this needs no package.
"""

from __future__ import annotations

import filecmp
import json
import os
import re
import sys
import threading
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

VARIABLE = "HARNESS_CHECKOUT"
_DEPTHS = ("", "*/", "*/*/", "*/*/*/")  # at which the source of an installed module is looked for


def is_same_folder(one: str, other: str) -> bool:
    """Says whether these are two spellings of one folder. Only the file system knows whether it ignores case."""
    if one == other:
        return True
    try:
        return os.path.normpath(one).lower() == os.path.normpath(other).lower() and Path(one).samefile(other)
    except OSError:
        return False


def _is_under(path: str, folder: str) -> bool:
    start, rest = path[: len(folder)], path[len(folder) :]
    return rest[:1] in ("", os.sep) and is_same_folder(start, folder)


def _path_of(url: str) -> str:
    """Returns the path in a file URL. `url2pathname` would load half of the standard library into the app."""
    parts = urlsplit(url)
    server = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
    return server + re.sub(r"^/(?=[A-Za-z]:)", "", unquote(parts.path))


class Guard:
    def __init__(self, head: str, base: str, spared: list[str], leaks: str) -> None:
        """`spared` are the paths in the working tree that hold no code of the agent."""
        self._head, self._base, self._leaks = head, base, leaks
        prefixes = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]
        self._spared = [*spared, base, *(prefix for prefix in prefixes if not _is_under(head, prefix))]
        self._inside = threading.local()
        self._installed = self._installed_copies()

    def install(self) -> None:
        sys.path[:] = map(self._counterpart, sys.path)
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._watch)

    def _is_in_head(self, path: str) -> bool:
        real = os.path.realpath(path)
        return _is_under(real, self._head) and not any(_is_under(real, each) for each in self._spared)

    def _counterpart(self, path: str) -> str:
        return self._base + os.path.realpath(path)[len(self._head) :] if self._is_in_head(path) else path

    def _installed_copies(self) -> dict[Path, str]:
        """Returns the files that `pip install .` copied out of the working tree, each with its name in the package."""
        copies = {}
        for origin in (path for entry in sys.path for path in Path(entry).glob("*.dist-info/direct_url.json")):
            facts, record = json.loads(origin.read_text("utf-8")), origin.with_name("RECORD")
            is_copy = facts["url"].startswith("file:") and not facts.get("dir_info", {}).get("editable")
            if is_copy and _is_under(os.path.realpath(_path_of(facts["url"])), self._head) and record.exists():
                names = [line.rsplit(",", 2)[0] for line in record.read_text("utf-8").splitlines()]
                copies.update({origin.parent.parent / name: name for name in names if not name.startswith("harness/")})
        return copies

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.origin and spec.has_location:
            is_copy = Path(spec.origin) in self._installed
            in_base = self._source_of_copy(spec.origin) if is_copy else self._counterpart(spec.origin)
            if in_base != spec.origin and not Path(in_base).exists():
                raise ModuleNotFoundError(f"No module named {name!r} in the baseline", name=name)
            return spec if in_base == spec.origin else spec_from_file_location(name, in_base)
        if spec and any(map(self._is_in_head, spec.submodule_search_locations or ())):
            spec.submodule_search_locations = list(map(self._counterpart, spec.submodule_search_locations or ()))
        return spec

    def _source_of_copy(self, copy: str) -> str:
        name = self._installed[Path(copy)]
        found = [path for depth in _DEPTHS for path in Path(self._base).glob(depth + name)]
        if len(found) != 1:
            self._report(f"it imports {copy}, which was installed from the working tree. Install that as editable")
        in_head = self._head + str(found[0])[len(self._base) :]
        self._inside.is_busy = True
        is_current = Path(in_head).exists() and filecmp.cmp(in_head, copy, shallow=False)
        self._inside.is_busy = False
        if not is_current:
            self._report(f"the installed {copy} is not the working tree's. Install it again, or as editable")
        return str(found[0])

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int) or getattr(self._inside, "is_busy", False):
            return
        path, only_writes = os.fsdecode(arguments[0]), arguments[2] & os.O_WRONLY
        if only_writes or not self._is_in_head(path) or not Path(path).is_file():
            return
        self._inside.is_busy = True
        try:
            in_base = self._counterpart(path)
            is_same = Path(in_base).is_file() and filecmp.cmp(path, in_base, shallow=False)
        finally:
            self._inside.is_busy = False
        if not is_same:
            self._report(
                f"it reads {os.path.realpath(path)} from the working tree. Name that file from the code's own folder"
            )

    def _report(self, problem: str) -> None:
        """Raises the problem, and writes it to a file too, since the app may catch the error."""
        with Path(self._leaks).open("a", encoding="utf-8") as file:
            file.write(f"{problem}\n")
        raise PermissionError(problem)


def _run_the_one_that_this_hides() -> None:
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if Path(entry) != Path(__file__).parent])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    if "HARNESS_MOCKS" in os.environ:
        import_module("harness_mocks").install()
    if VARIABLE in os.environ:
        Guard(**json.loads(os.environ[VARIABLE])).install()
    _run_the_one_that_this_hides()
