"""A scenario's `cases`: rows of `vars`, written inline or in a file."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harness.core.errors import BadFile, Where
from harness.core.located import locate, plain
from harness.core.paths import inside
from harness.core.tables import Cell, Entry, as_number, column_key, read_rows
from harness.project.schema import as_name


def read_cases(
    source: Any, defaults: dict[str, Any], used: Iterable[str], root: Path, folder: Path, where: Where
) -> dict[str, dict[str, Any]]:
    """The vars of each case, by its `id` or else its number. Headers are matched to the names that are `used`."""
    if isinstance(source, str):
        rows = read_rows(inside(root, folder, source, where))
    elif isinstance(source, list) and all(isinstance(row, dict) for row in source):
        rows = [Entry(plain(row), locate(source, index)) for index, row in enumerate(source)]
    else:
        raise BadFile(where, '"cases" is the name of a CSV or JSONL file, or a list such as "- {id: a, city: Oslo}".')
    if not rows:
        raise BadFile(where, "there are no cases. Add a header and a row, or remove this line.")
    spelling = {column_key(name): name for name in (*used, *defaults)}
    cases: dict[str, dict[str, Any]] = {}
    places: dict[str, Where] = {}
    for number, (cells, at) in enumerate(rows, 1):
        named = {spelling.get(column_key(key), column_key(key)): value for key, value in cells.items()}
        values = defaults | {key: _typed(value, defaults.get(key), key, at) for key, value in named.items()}
        name = unicodedata.normalize("NFC", str(as_name(named["id"] if named.get("id", "") != "" else number)))
        if name.casefold() in places:  # some file systems ignore case, and the id names a cassette
            raise BadFile(at, f'the id "{name}" is already used at {places[name.casefold()]}. Rename one.')
        cases[name], places[name.casefold()] = values, at
    return cases


def _typed(value: Any, default: Any, name: str, where: Where) -> Any:
    """A CSV cell is text, unless its default under `vars` is a number or a boolean."""
    if not isinstance(value, Cell):
        return value
    if not value and default is not None:
        return default
    if not isinstance(default, int | float):
        return str(value)
    number = as_number(value, name, where)
    return default if number is None else bool(number) if isinstance(default, bool) else number
