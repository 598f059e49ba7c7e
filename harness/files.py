"""Writing files so that a crash leaves the old one or the new one, and a name stays inside its folder."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from harness.errors import CouldNotRun

_LONGEST_NAME = 220  # bytes, leaving room for the ending of a temporary file
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^\.|[. ]$')


def file_name(name: str) -> str:
    """One path segment that is legal on every system. Different names give different segments."""
    safe = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)
    if len(encoded := safe.encode()) <= _LONGEST_NAME:
        return safe
    return f"{encoded[: _LONGEST_NAME - 30].decode(errors='ignore')}%{sha256(encoded).hexdigest()[:16]}{safe[-5:]}"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError):
            raise CouldNotRun(f"Could not write {path}: {error.strerror}.") from error
        raise


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


@contextmanager
def locked(folder: Path, *, wait: bool) -> Iterator[bool]:
    """Makes the folder, and says whether this process alone now holds it. The lock dies with the process."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CouldNotRun(f"Could not make the folder {folder}: {error.strerror}.") from error
    if sys.platform == "win32":
        yield True
        return
    import fcntl

    descriptor, held = os.open(folder, os.O_RDONLY), True
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:  # some network file systems have no locks
            held = not isinstance(error, BlockingIOError)
        yield held
    finally:
        os.close(descriptor)
