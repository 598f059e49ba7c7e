"""Someone's own table of outcomes, as rows like those of a run."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from harness.core.errors import BadFile, Where
from harness.core.paths import shown
from harness.core.row import COLUMNS, Row
from harness.core.tables import as_number, column_key, read_rows
from harness.scoring.metrics import BUILT_IN
from harness.scoring.verdict import STOPS

_KEYS = ("variant", "scenario", "trial")
_TEXT = ("experiment", "model", "family", *_KEYS)
_NOT_FIGURES = ("end_reason", "fault_kinds", "cause")
_MADE_FROM = {
    "tokens": ("prompt_tokens", "completion_tokens"),
    **dict.fromkeys(("on_time", "early", "late", "never"), ("stop",)),
    **dict.fromkeys(("overran", "lost"), ("stop", "goal_met")),
}


def read_table(path: Path, metric: str) -> tuple[list[Row], list[str]]:
    """Also gives notes. A column with a cell that cannot be read is left out whole, since the rest would be biased."""
    lines, places, unreadable = [], dict[tuple[Any, ...], Where](), dict[str, BadFile]()
    for given, where in read_rows(path):
        cells = _read_cells({column_key(name): value for name, value in given.items()}, where, unreadable)
        if (key := (cells.get("experiment"), cells.get("model"), *map(cells.get, _KEYS))) in places:
            what = ", ".join(f"{name} {cells[name]}" for name in _KEYS)
            raise BadFile(where, f"this is a duplicate of {places[key]} ({what}). Remove one, or number the trials.")
        places[key] = where
        lines.append(cells)
    if not lines:
        raise BadFile(
            Where(shown(path)), f"this table is empty. It needs rows of variant, scenario, trial and {metric}."
        )
    has_own_column = any(metric in cells for cells in lines)
    for name in (metric, *(() if has_own_column else _MADE_FROM.get(metric, ()))):
        if name in unreadable:
            raise unreadable[name]
    shown_otherwise = [name for name in unreadable if name in BUILT_IN or name == "stop"]
    notes = [f'The column "{name}" is left out. {unreadable[name]}' for name in shown_otherwise]
    return [_row(cells, unreadable) for cells in lines], notes


def _row(cells: dict[str, Any], unreadable: Collection[str]) -> Row:
    kept = {
        name: value
        for name, value in cells.items()
        if value is not None and (name not in unreadable or (name, value) == ("stop", "error"))
    }
    others = {name: value for name, value in kept.items() if name not in COLUMNS or name in _NOT_FIGURES}
    return Row(**{name: value for name, value in kept.items() if name not in others}, others=others)


def _read_cells(cells: dict[str, Any], where: Where, unreadable: dict[str, BadFile]) -> dict[str, Any]:
    row = {}
    for name in _KEYS:
        if name not in cells:
            raise BadFile(where, f'there is no column "{name}". The columns are: {", ".join(cells)}.')
        if cells[name] in (None, ""):
            raise BadFile(where, f'"{name}" is empty. Fill it in, or remove the row.')
    for name, value in cells.items():
        try:
            row[name] = _cell(name, value, where)
        except BadFile as error:
            unreadable.setdefault(name, error)
    return row


def _cell(name: str, value: Any, where: Where) -> Any:
    text = ";".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    text = text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text
    if name == "stop":
        if (label := column_key(text)) and label not in STOPS:
            raise BadFile(where, f'"stop" is "{text[:40]}". Give one of {", ".join(STOPS)}.')
        return label or None
    try:
        number = None if name in _TEXT and name != "trial" else as_number(value, name, where)
    except BadFile:
        if name not in ("trial", "harms"):
            raise
        return text if name == "trial" else _harm_names(text)
    if name == "harms":  # a count, yes or no, or a word for none
        return ("unnamed",) if number else ()
    if number is not None and number < 0 and name in BUILT_IN:
        raise BadFile(where, f'"{name}" is {text}, and cannot be below 0. Leave an unknown value empty.')
    return text if number is None and name in _TEXT else number


def _harm_names(text: str) -> tuple[str, ...]:
    """From names joined by semicolons, or from a list as a script printed it."""
    names = re.split(r"[;,]", text[1:-1]) if text.startswith("[") else text.split(";")
    return tuple(name for part in names if (name := part.strip(" '\"")) not in ("", "-"))
