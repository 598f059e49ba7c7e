"""The calls of an episode that has not ended yet. Each is appended as it is paid for, so a killed run loses none."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from harness.core.errors import CouldNotRun
from harness.models.cassette import Interaction

_LINE = msgspec.json.Decoder(Interaction)
ENDING = ".part"


def journal_path(cassette: Path) -> Path:
    return cassette.with_name(f".{cassette.name}{ENDING}")


def read(path: Path) -> list[Interaction]:
    """The whole lines. The last may have been cut short."""
    interactions = []
    with suppress(OSError, msgspec.DecodeError, UnicodeError), path.open("rb") as lines:
        for line in lines:
            interactions.append(_LINE.decode(line))
    return interactions


def write(path: Path, interactions: list[Interaction], *, append: bool) -> None:
    data = b"".join(msgspec.json.encode(interaction) + b"\n" for interaction in interactions)
    try:
        if not (append or os.path.isdir(path.parent)):  # noqa: PTH112
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab" if append else "wb") as file:
            file.write(data)
    except OSError as error:
        raise CouldNotRun(f"Could not write {path}: {error.strerror}.") from error
