"""Names of files: as a message shows them, as a user gives them, and as every system accepts them."""

import os
import re
import unicodedata
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from harness.core.errors import BadFile, Where

_LONGEST_NAME = 220  # bytes, leaving room for the ending of a temporary file
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^\.|[. ]$')


@lru_cache(maxsize=1024)
def file_name(name: str) -> str:
    """One path segment that is legal on every system. Different names give different segments."""
    safe = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)
    if len(encoded := safe.encode()) <= _LONGEST_NAME:
        return safe
    return f"{encoded[: _LONGEST_NAME - 30].decode(errors='ignore')}%{sha256(encoded).hexdigest()[:16]}{safe[-5:]}"


def shown(path: Path) -> str:
    """A path as a message gives it: from the current folder, so that a terminal can open it."""
    try:
        shared = Path(os.path.commonpath([os.path.abspath(path), Path.cwd()]))  # noqa: PTH100
    except ValueError:  # another drive
        return str(path)
    return str(path) if shared == shared.parent else Path(os.path.relpath(path)).as_posix()


def inside(root: Path, folder: Path, name: str, where: Where) -> Path:
    """The file that `name` refers to from `folder`. It must exist, within the project."""
    path = Path(os.path.normpath(folder / name))
    if not path.resolve().is_relative_to(root.resolve()):
        raise BadFile(where, f'"{name}" is outside the project. Move the file into it.')
    if not path.is_file():
        near = (
            [other.name for other in path.parent.iterdir() if other.stem == path.name] if path.parent.is_dir() else []
        )
        mend = f'Did you mean "{near[0]}"?' if near else f'Create it, or correct the name "{name}".'
        raise BadFile(where, f"there is no file {shown(path)}. {mend}")
    return path


def normalised(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS spells accents differently in file names
