"""Leads a Python's imports from the working tree to a checkout, and reports any other way to today's code.

Python runs a module of this name as it starts. That may be the app's own Python, so this needs no package.
"""

from __future__ import annotations

import filecmp
import json
import os
import sys
import threading
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

VARIABLE = "HARNESS_CHECKOUT"
_DEPTHS = ("", "*/", "*/*/", "*/*/*/")  # at which the source of an installed module is looked for


def _is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


class Guard:
    def __init__(self, today: str, then: str, spared: list[str], leaks: str) -> None:
        """`spared` are the paths in the working tree that hold no code of the agent."""
        self._today, self._then, self._leaks = today, then, leaks
        prefixes = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]
        self._spared = [*spared, then, *(prefix for prefix in prefixes if not _is_under(today, prefix))]
        self._inside = threading.local()
        self._installed = self._installed_copies()

    def install(self) -> None:
        sys.path[:] = map(self._counterpart, sys.path)
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._watch)

    def _is_todays(self, path: str) -> bool:
        real = os.path.realpath(path)
        return _is_under(real, self._today) and not any(_is_under(real, each) for each in self._spared)

    def _counterpart(self, path: str) -> str:
        return self._then + os.path.realpath(path)[len(self._today) :] if self._is_todays(path) else path

    def _installed_copies(self) -> dict[str, str]:
        """The files that `pip install .` copied out of the working tree, each with its name in the package."""
        copies = {}
        for origin in (path for entry in sys.path for path in Path(entry).glob("*.dist-info/direct_url.json")):
            facts, record = json.loads(origin.read_text("utf-8")), origin.with_name("RECORD")
            source = os.path.realpath(unquote(urlsplit(facts["url"]).path))
            is_copy = facts["url"].startswith("file:") and not facts.get("dir_info", {}).get("editable")
            if is_copy and _is_under(source, self._today) and record.exists():
                names = [line.rsplit(",", 2)[0] for line in record.read_text("utf-8").splitlines()]
                copies.update(
                    {str(origin.parent.parent / name): name for name in names if not name.startswith("harness/")}
                )
        return copies

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.origin and spec.has_location:
            earlier = (
                self._source_of_copy(spec.origin) if spec.origin in self._installed else self._counterpart(spec.origin)
            )
            if earlier != spec.origin and not Path(earlier).exists():
                raise ModuleNotFoundError(f"No module named {name!r} in the baseline", name=name)
            return spec if earlier == spec.origin else spec_from_file_location(name, earlier)
        if spec and any(map(self._is_todays, spec.submodule_search_locations or ())):
            spec.submodule_search_locations = list(map(self._counterpart, spec.submodule_search_locations or ()))
        return spec

    def _source_of_copy(self, copy: str) -> str:
        name = self._installed[copy]
        found = [path for depth in _DEPTHS for path in Path(self._then).glob(depth + name)]
        if len(found) != 1:
            self._report(f"it imports {copy}, which was installed from the working tree. Install that as editable")
        todays = self._today + str(found[0])[len(self._then) :]
        self._inside.is_busy = True
        is_current = Path(todays).exists() and filecmp.cmp(todays, copy, shallow=False)
        self._inside.is_busy = False
        if not is_current:
            self._report(f"the installed {copy} is not the working tree's. Install it again, or as editable")
        return str(found[0])

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int) or getattr(self._inside, "is_busy", False):
            return
        path, only_writes = os.fsdecode(arguments[0]), arguments[2] & os.O_WRONLY
        if only_writes or not self._is_todays(path) or not Path(path).is_file():
            return
        self._inside.is_busy = True
        try:
            earlier = self._counterpart(path)
            is_same = Path(earlier).is_file() and filecmp.cmp(path, earlier, shallow=False)
        finally:
            self._inside.is_busy = False
        if not is_same:
            self._report(
                f"it reads {os.path.realpath(path)} from the working tree. Name that file from the code's own folder"
            )

    def _report(self, problem: str) -> None:
        """In a file too, since the app may catch the error."""
        with Path(self._leaks).open("a", encoding="utf-8") as file:
            file.write(f"{problem}\n")
        raise PermissionError(problem)


def _run_the_one_that_this_hides() -> None:
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if Path(entry) != Path(__file__).parent])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize" and VARIABLE in os.environ:
    Guard(**json.loads(os.environ[VARIABLE])).install()
    _run_the_one_that_this_hides()
