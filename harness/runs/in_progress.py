"""Shows a recording as it goes: the run appends each episode to a hidden file in its folder, and `view` reads that."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from harness.common.redaction import redacted
from harness.runs.folder import Results, decoded
from harness.runs.metadata import RunMetadata
from harness.runs.rows import row_of
from harness.types import Record, Trace

_PATTERN = ".running.*.part"
_CLOCK_SLACK = 60  # seconds


class _Head(Record, frozen=True):
    about: RunMetadata
    size: int | None


class Running(NamedTuple):
    results: Results
    size: int | None  # the most episodes that it may have


@contextmanager
def published(run: Path, about: RunMetadata, size: int | None) -> Iterator[Callable[[Trace], None]]:
    """Yields a function that adds an episode. The run does not depend on this file, so no failure to write stops it."""
    path, made = (
        run / _PATTERN.replace("*", str(os.getpid())),
        [each for each in (run, *run.parents) if not each.exists()],
    )
    file: BinaryIO | None = None
    with suppress(OSError):
        run.mkdir(parents=True, exist_ok=True)
        for left in set(run.glob(_PATTERN)) - {running_file(run)}:
            left.unlink()
        file = path.open("wb", buffering=0)
    _append(file, _Head(redacted(about), size))
    try:
        yield partial(_append, file)
    finally:
        with suppress(OSError):
            if file:
                file.close()
                path.unlink()
            for each in made:
                each.rmdir()


def _append(file: BinaryIO | None, record: Record) -> None:
    with suppress(OSError):
        if file:
            file.write(msgspec.json.encode(record) + b"\n")


def running_file(run: Path) -> Path | None:
    """Returns the file of a run that is going on. One that a killed process left behind does not count."""
    for path in run.glob(_PATTERN):
        import psutil

        with suppress(psutil.Error, OSError, ValueError):
            started = psutil.Process(int(path.name.split(".")[2])).create_time()  # an id may have been used again
            if started <= path.stat().st_mtime + _CLOCK_SLACK and not path.is_symlink():
                return path
    return None


def read(run: Path) -> Running | None:
    try:
        head, *lines, _ = (path.read_bytes() if (path := running_file(run)) else b"").split(b"\n")
        about, size = msgspec.structs.astuple(msgspec.json.decode(head, type=_Head))
        rows = [(row_of(decoded(line), about), line) for line in lines]
    except (OSError, ValueError, msgspec.DecodeError):  # it has just ended, or just begun
        return None
    order = {name: at for at, name in enumerate(about.fingerprints)}
    rows.sort(key=lambda each: (each[0].variant != about.baseline, order.get(each[0].scenario, 0), each[0].trial))
    about = msgspec.structs.replace(about, sequential=True)  # a look at a run that goes on is no test
    return Running(Results(about, [row for row, _ in rows], lambda: (line for _, line in rows)), size)
