"""Reads rows from a CSV, JSON, JSON Lines or xlsx file, as people and spreadsheets really save them."""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from harness.common.errors import ConfigError, Where
from harness.common.files import read_blocks, read_bytes, read_text, shown

MAX_TABLE_BYTES = 500_000_000
WORKBOOKS = (".xlsx", ".xlsm")
_DELIMITERS = ",;\t|"
_ONE_COLUMN = "\x1f"  # a delimiter that no text holds
_YES_NO = {**dict.fromkeys(("true", "yes", "y"), True), **dict.fromkeys(("false", "no", "n"), False)}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[,.' \u00a0\u202f])\d{3}(?:(?P=mark)\d{3})*(?:[.,]\d+)?")
_ONE_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


class Entry(NamedTuple):
    """Holds a row of a table, or an item of a JSON file."""

    cells: Any
    where: Where


class Cell(str):
    """Holds text from a CSV file. Its delimiter tells what a comma in a number means."""

    decimal_comma = False


class _EuropeanCell(Cell):
    decimal_comma = True


def column_key(name: object) -> str:
    """Normalises a header, so that those that differ only in case or spacing are the same."""
    return re.sub(r"[\s-]+", "_", str(name).strip()).casefold()


def read_rows(path: Path, expected: Collection[str] = (), sheet: str = "") -> list[Entry]:
    """Returns the rows, each as a mapping from the header.

    `expected` names columns that the table is likely to have. `sheet` chooses one of a workbook other than its first.
    """
    if path.suffix.lower() in WORKBOOKS:
        return list(_with_header(_sheet_records(path, sheet), Cell, ""))
    text = read_text(path, MAX_TABLE_BYTES)
    if text.startswith("```"):  # pasted from a chat
        text = text[text.find("\n") :].rstrip().removesuffix("```")
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or text.lstrip().startswith(("{", "[{"))
    rows = list(_json_rows([text], shown(path)) if is_json else _csv_rows(text, shown(path), expected))
    for cells, where in rows:
        if not isinstance(cells, dict):
            raise ConfigError(where, 'a row must be a JSON object, such as {"name": "value"}.')
    return rows


def read_json(path: Path) -> list[Entry]:
    """Returns the items of a JSON list, or the values that follow one another in the file."""
    return list(_json_rows([read_text(path, MAX_TABLE_BYTES)], shown(path)))


def stream_json(path: Path) -> Iterator[Entry]:
    """Yields what `read_json` returns, with only a few lines of a JSON Lines file in memory at a time."""
    return _json_rows(read_blocks(path), shown(path))


def _json_rows(blocks: Iterable[str], file: str) -> Iterator[Entry]:
    values = _json_values(iter(blocks), file)
    first = list(islice(values, 2))
    if len(first) == 1 and isinstance(first[0].cells, list):
        yield from (Entry(item, Where(f"{file}, item {number}")) for number, item in enumerate(first[0].cells, 1))
    else:
        yield from chain(first, values)


def _json_values(blocks: Iterator[str], file: str) -> Iterator[Entry]:
    """Yields the JSON values in the blocks.

    Blocks end where lines do and no token spans lines, so an incomplete value fails at the very end of the text.
    """
    decoder, gap = json.JSONDecoder(object_pairs_hook=_unique), re.compile(r"[\s\ufeff]*")
    text, at, line, is_first = "", 0, 1, True
    while True:
        start = gap.match(text, at).end()  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if error.pos == len(text) and (more := _at_least(len(text) - start, blocks, Where(file, line))):
                text, at = text[start:] + more, 0
                continue
            if start == len(text):
                return
            spans_lines = is_first and "\n" in text[start : error.pos].strip()
            problem = f"this is not valid JSON ({error.msg.removesuffix(' at')}). Fix the line, or remove it."
            raise ConfigError(Where(file, line + spans_lines * text.count("\n", start, error.pos)), problem) from None
        except ValueError as error:
            raise ConfigError(Where(file, line), f"{error}. Fix it.") from None
        except RecursionError:
            raise ConfigError(Where(file, line), "this JSON nests too deeply. Flatten it.") from None
        yield Entry(value, Where(file, line))
        line, is_first = line + text.count("\n", start, at), False


def _at_least(size: int, blocks: Iterator[str], where: Where) -> str:
    """Returns further text. Doubling what is held keeps the time to read a long value linear."""
    if size > MAX_TABLE_BYTES:
        raise ConfigError(where, f"this value is larger than {MAX_TABLE_BYTES // 1_000_000} MB. Save it as JSON Lines.")
    taken = []
    while size >= 0 and (block := next(blocks, "")):
        taken.append(block)
        size -= len(block)
    return "".join(taken)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'the key "{key}" is here twice')
    return found


def _csv_rows(text: str, file: str, expected: Collection[str]) -> Iterator[Entry]:
    stated = re.match(r"sep=(.)\n", text)
    text = "\n" + text[stated.end() :] if stated else text
    delimiter = stated[1] if stated else _delimiter(text[:100_000], expected)
    hint = f'Put quotes around a value that holds "{delimiter}".'
    return _with_header(list(_records(text, delimiter, file)), _EuropeanCell if delimiter == ";" else Cell, hint)


def _sheet_records(path: Path, sheet: str) -> list[tuple[list[str], Where]]:
    from openpyxl import load_workbook

    data, file = read_bytes(path, MAX_TABLE_BYTES), shown(path)
    try:
        books = [load_workbook(io.BytesIO(data), read_only=True, data_only=computed) for computed in (True, False)]
        sheets = [book[sheet] if sheet in book.sheetnames else book.worksheets[int(sheet or 1) - 1] for book in books]
        rows = list(zip(*(each.iter_rows() for each in sheets), strict=True))
    except Exception as error:  # a damaged archive can raise anything
        raise ConfigError(Where(file), f"this workbook cannot be read ({error}). Save it as CSV.") from None
    records = [
        ([_as_shown(cell, written, Where(file, at)) for cell, written in zip(*row, strict=True)], Where(file, at))
        for at, row in enumerate(rows, 1)
    ]
    return [(cells, where) for cells, where in records if any(cells)]


def _as_shown(cell: Any, written: Any, where: Where) -> str:
    """Returns the cell's text, as a spreadsheet would save it in a CSV file."""
    value, form = cell.value, cell.number_format or ""
    if cell.data_type == "e" or (value is None and written.data_type == "f" and cell.data_type == "n"):
        raise ConfigError(where, f"the cell {written.coordinate} has no value. Fix its formula, and save the workbook.")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and form.endswith("%"):
        return f"{value * 100:.15g}%"
    if isinstance(value, int) and set(form) == {"0"}:
        return str(value).zfill(len(form))
    return "" if value is None else str(value).removesuffix(" 00:00:00" if isinstance(value, datetime) else "").strip()


def _with_header(records: list[tuple[list[str], Where]], cell: type[Cell], hint: str) -> Iterator[Entry]:
    """`hint` says what to do about a row that is too long."""
    if not records:
        return
    # A title above the header fills one cell, where the header fills several.
    start = next((index for index, (cells, _) in enumerate(records[:10]) if sum(map(bool, cells)) > 1), 0)
    header, header_at = records[start]
    header = [name.strip() for name in header]
    keys = [column_key(name) for name in header if name]
    if twice := next((key for key in keys if keys.count(key) > 1), None):
        raise ConfigError(header_at, f'the column "{twice}" is here twice. Rename one.')
    for cells, where in records[start + 1 :]:
        if any(cells[len(header) :]):
            raise ConfigError(where, f"this row has {len(cells)} cells, and the header has {len(header)}. {hint}")
        padded = [*cells, *[""] * len(header)]
        yield Entry({name: cell(value) for name, value in zip(header, padded, strict=False) if name}, where)


def _records(text: str, delimiter: str, file: str, *, strict: bool = True) -> Iterator[tuple[list[str], Where]]:
    csv.field_size_limit(MAX_TABLE_BYTES)
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                written = "".join(lines[line - 1 : reader.line_num])
                yield [_trimmed(cell, written) for cell in cells], Where(file, line)
            line = reader.line_num + 1
    except csv.Error:
        raise ConfigError(
            Where(file, line), 'a quote is out of place. Close it, and write "" for one inside.'
        ) from None


def _trimmed(cell: str, record: str) -> str:
    """Strips the spaces around a cell, unless they are inside its quotes."""
    bare = cell.strip()
    return cell if bare and bare != cell and '"' + cell.replace('"', '""') + '"' in record else bare


def _delimiter(sample: str, expected: Collection[str]) -> str:
    """Guesses the delimiter.

    A first line with no delimiter is the header of one column, or else a title above a table that is regular.
    """
    best = max(_DELIMITERS, key=lambda mark: _fit(sample, mark))
    rows = [cells for cells, _ in _records(sample, best, "", strict=False)]
    start = next((index for index, cells in enumerate(rows[:10]) if len(cells) > 1), None)
    if start == 0:
        return best
    known = set(map(column_key, expected))
    if start is None:
        return _ONE_COLUMN
    if not known.isdisjoint(map(column_key, rows[start])):
        return best
    is_regular = len(rows) > start + 1 and all(len(cells) > 1 for cells in rows[start:])
    return best if is_regular and column_key(rows[0][0]) not in known else _ONE_COLUMN


def _fit(sample: str, delimiter: str) -> tuple[bool, int, int]:
    """Scores a delimiter.

    The parts are whether it splits the first line as it does most, how many rows it splits like the header, and into
    how many cells.
    """
    widths = [len(cells) for cells, _ in _records(sample, delimiter, "", strict=False)]
    width = next((width for width in widths[:10] if width > 1), 1)
    alike = widths.count(width) if width > 1 else 0
    return widths[:1] == [width] and alike > len(widths) / 2, alike, width


def as_number(value: Any, name: str, where: Where) -> int | float | None:
    """Returns a cell as a number. True and yes are 1, and an empty cell is None."""
    if value is None or isinstance(value, int | float):
        return value if value is None or math.isfinite(value) else None
    text = str(value).strip().replace("\N{MINUS SIGN}", "-")
    if text.casefold() in ("", "na", "n/a", "nan", "null", "none"):
        return None
    if text.casefold() in _YES_NO:
        return _YES_NO[text.casefold()]
    if _ONE_MARK.fullmatch(text):
        if ("," in text) != getattr(value, "decimal_comma", False):
            raise ConfigError(where, f'"{name}" is {text}, which can be read in two ways. Write it with no grouping.')
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped["mark"], "")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ConfigError(where, f'"{name}" is "{text[:40]}". Give a number, or true or false.')
    return int(number) if re.fullmatch(r"[-+]?\d+", text) else number
