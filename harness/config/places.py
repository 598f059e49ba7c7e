"""Finds the files that a project names. They lie inside it, or in a folder that is listed under `reads_from`."""

import os
from collections.abc import Iterable
from glob import escape, glob
from pathlib import Path
from typing import NamedTuple

from harness.common.errors import ConfigError, Where
from harness.common.files import inside

FILE_URL = "file://"


class Places(NamedTuple):
    root: Path
    others: tuple[Path, ...] = ()

    @classmethod
    def of(cls, root: Path, reads_from: Iterable[str] = ()) -> "Places":
        return cls(root, tuple(Path(os.path.normpath(root / name)) for name in reads_from))

    def holds(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(each.resolve()) for each in (self.root, *self.others))

    def file(self, folder: Path, name: str, where: Where) -> Path:
        return inside(self.root, folder, name, where, self.others, ', or list its folder under "reads_from"')

    def linked(self, folder: Path, link: str, where: Where) -> Path:
        """Returns the file of a file:// link. A dataset may be a stranger's, so it cannot reach a hidden file."""
        path = self.file(folder, link.removeprefix(FILE_URL), where)
        parts = Path(os.path.relpath(path.resolve(), folder.resolve())).parts
        if any(part.startswith(".") and part != ".." for part in parts) or path.suffix in (".env", ".pem", ".key"):
            raise ConfigError(where, f'"{link}" is a hidden file or a key, which may hold a secret. Link to another.')
        return path


def is_link(value: object) -> bool:
    return isinstance(value, str) and value.startswith(FILE_URL)


def files_matching(folder: Path, pattern: str) -> list[str]:
    """Returns the names, from the folder, that match a pattern with * or **."""
    return sorted(glob(escape(pattern).replace("[*]", "*"), root_dir=folder, recursive=True))  # noqa: PTH207
