"""Counts the confirmations that were tried on a split, since each further one gives luck another chance."""

from collections.abc import Collection
from pathlib import Path

import msgspec

from harness.common.errors import ConfigError, Where
from harness.common.files import read_text, shown, write_text
from harness.common.json_data import digest, pretty_json
from harness.types import Record

_FORMAT = 1


class _Attempt(Record, frozen=True):
    key: str  # a digest of both prompts, the model and the tests
    held_out: list[str]  # a digest of each scenario


class _File(Record, frozen=True, omit_defaults=False):
    format: int
    confirmations: list[_Attempt]


class Attempts:
    def __init__(self, path: Path, held_out: Collection[str]) -> None:
        self._path, self._held_out = path, sorted(map(digest, held_out))
        self._all: list[_Attempt] = []
        if path.exists():
            try:
                stored = msgspec.json.decode(read_text(path, None), type=_File)
            except msgspec.DecodeError:
                problem = "this is damaged. It counts the confirmations so far. Restore it, or delete it to start at 0."
                raise ConfigError(Where(shown(path)), problem) from None
            if stored.format > _FORMAT:
                raise ConfigError(Where(shown(path)), "a later release wrote this. Upgrade prompt-harness.")
            self._all = stored.confirmations

    @property
    def on_this_split(self) -> list[str]:
        """Returns their keys. A split stays the same one while it shares most of its held-out scenarios."""
        own = set(self._held_out)
        return [
            each.key
            for each in self._all
            if 2 * len(own.intersection(each.held_out)) > min(len(own), len(each.held_out))
        ]

    def number_for(self, key: str, *, has_new_episodes: bool) -> int:
        """Notes a confirmation that has run, and returns its number on this split. A mere replay keeps its number."""
        if has_new_episodes or key not in self.on_this_split:
            self._all.append(_Attempt(key, self._held_out))
            write_text(self._path, pretty_json(_File(_FORMAT, self._all)))
        return max(number for number, each in enumerate(self.on_this_split, 1) if each == key)
