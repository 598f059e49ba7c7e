"""A scenario's `state` from a file. It is read once, and shared, since no episode changes it in place."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from harness.core.errors import BadFile, Where
from harness.core.json_data import digest
from harness.core.located import plain
from harness.core.paths import shown
from harness.core.tables import read_json
from harness.core.yaml_files import load_yaml


@dataclass(frozen=True)
class StateFile:
    data: dict[Any, Any]

    @cached_property
    def digests(self) -> dict[Any, str]:
        return {key: digest(value) for key, value in self.data.items()}


def read_state(path: Path) -> StateFile:
    facts = path.stat()
    return _read(path, facts.st_mtime_ns, facts.st_size)


@lru_cache(maxsize=8)
def _read(path: Path, _modified: int, _size: int) -> StateFile:
    if path.suffix.lower() in (".yaml", ".yml"):
        return StateFile(plain(load_yaml(path)))
    entries = read_json(path)
    if len(entries) != 1 or not isinstance(entries[0].cells, dict) or entries[0].where.line is None:
        raise BadFile(Where(shown(path), 1), 'a state is one JSON object, such as {"orders": []}.')
    return StateFile(entries[0].cells)
