"""A scenario's `cases`: rows of `vars`, written inline or in a file."""

import unicodedata
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import BadFile, Where
from harness.core.json_data import load_json
from harness.core.located import locate, plain
from harness.core.paths import inside
from harness.core.tables import Cell, Entry, as_number, column_key, read_rows
from harness.project.schema import as_name


class Columns(NamedTuple):
    """What a scenario tells of the columns that its table may have."""

    defaults: dict[str, Any]
    read: Collection[str]  # the names that its templates and expressions read
    words: Collection[str]  # every word in it, for how a header is spelt


def read_cases(source: Any, columns: Columns, root: Path, folder: Path, where: Where) -> dict[str, Entry]:
    """The vars of each case, by its `id` or else its number."""
    defaults = columns.defaults
    if isinstance(source, str):
        rows = read_rows(inside(root, folder, source, where), [*defaults, *columns.read])
    elif isinstance(source, list) and all(isinstance(row, dict) for row in source):
        rows = [Entry(plain(row), locate(source, index)) for index, row in enumerate(source)]
    else:
        raise BadFile(where, '"cases" is the name of a CSV or JSONL file, or a list such as "- {id: a, city: Oslo}".')
    if not rows:
        raise BadFile(where, "there are no cases. Add a header and a row, or remove this line.")
    spelling = {column_key(name): name for name in (*columns.words, *columns.read, *defaults)}
    cases: dict[str, Entry] = {}
    places: dict[str, Where] = {}
    for number, (cells, at) in enumerate(rows, 1):
        named = {spelling.get(column_key(key), column_key(key)): value for key, value in cells.items()}
        values = defaults | {key: _typed(value, defaults.get(key), key, at) for key, value in named.items()}
        name = unicodedata.normalize("NFC", str(as_name(named["id"] if named.get("id", "") != "" else number)))
        if name.casefold() in places:  # some file systems ignore case, and the id names a cassette
            raise BadFile(at, f'the id "{name}" is already used at {places[name.casefold()]}. Rename one.')
        cases[name], places[name.casefold()] = Entry(values, at), at
    return cases


def _typed(value: Any, default: Any, name: str, where: Where) -> Any:
    """A CSV cell is text, unless its default under `vars` is a number, a boolean, a list or a mapping."""
    if not isinstance(value, Cell):
        return value
    if not value and default is not None:
        return default
    if isinstance(default, list | dict):
        return _structured(value, type(default), name, where)
    if not isinstance(default, int | float):
        return str(value)
    number = as_number(value, name, where)
    return default if number is None else bool(number) if isinstance(default, bool) else number


def _structured(text: str, kind: type, name: str, where: Where) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(data := load_json(str(text)), kind):
            return data
    wanted = 'a list, such as ["a", "b"]' if kind is list else 'a mapping, such as {"a": 1}'
    raise BadFile(where, f'"{name}" is {text[:40]}, and its default under "vars" asks for JSON. Write {wanted}.')
