"""Reads outcomes from a run folder or a table, and compares two sets of them."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace as replace_fields

from harness.common.errors import ConfigError, HarnessError, Where, suggest
from harness.common.files import shown
from harness.common.phrases import listed
from harness.common.tables import as_number, column_key, read_rows
from harness.runs import folder
from harness.runs.folder import Results
from harness.runs.judging import judge_notes
from harness.runs.matching import aligned, comparable_scenarios
from harness.scorers.metrics import BUILT_IN, CHECK, HARM, SUCCESS, metric_named, metrics_of
from harness.scorers.row import FIELDS, Better, Row
from harness.scorers.stopping import STOPS
from harness.stats.arms import Arm
from harness.stats.comparison import Comparison, compare_arms
from harness.types import Notice

_KEYS = ("variant", "scenario", "trial")
_TEXT = ("experiment", "model", "family", *_KEYS)
_NOT_FIGURES = ("end_reason", "fault_kinds", "cause")
_MADE_FROM = {
    "tokens": ("prompt_tokens", "completion_tokens"),
    **dict.fromkeys(("on_time", "early", "late", "never"), ("stop",)),
    **dict.fromkeys(("overran", "lost"), ("stop", "goal_met")),
}


def read_table(path: Path, metric: str) -> tuple[list[Row], list[Notice]]:
    """Returns rows and notes. A column with an unreadable cell is left out whole, since the rest would be biased."""
    lines, places, unreadable = [], dict[tuple[Any, ...], Where](), dict[str, ConfigError]()
    for given, where in read_rows(path):
        cells = _read_cells({column_key(name): value for name, value in given.items()}, where, unreadable)
        if (key := (cells.get("experiment"), cells.get("model"), *map(cells.get, _KEYS))) in places:
            what = ", ".join(f"{name} {cells[name]}" for name in _KEYS)
            raise ConfigError(
                where, f"this is a duplicate of {places[key]} ({what}). Remove one, or number the trials."
            )
        places[key] = where
        lines.append(cells)
    if not lines:
        raise ConfigError(
            Where(shown(path)), f"this table is empty. It needs rows of variant, scenario, trial and {metric}."
        )
    has_own_column = any(metric in cells for cells in lines)
    for name in (metric, *(() if has_own_column else _MADE_FROM.get(metric, ()))):
        if name in unreadable:
            raise unreadable[name]
    shown_otherwise = [name for name in unreadable if name in BUILT_IN or name == "stop"]
    notes = [
        Notice("column_left_out", f'The column "{name}" is left out. {unreadable[name]}') for name in shown_otherwise
    ]
    return [_row(cells, unreadable) for cells in lines], notes


def _row(cells: dict[str, Any], unreadable: Collection[str]) -> Row:
    kept = {
        name: value
        for name, value in cells.items()
        if value is not None and (name not in unreadable or (name, value) == ("stop", "error"))
    }
    others = {name: value for name, value in kept.items() if name not in FIELDS or name in _NOT_FIGURES}
    return Row(**{name: value for name, value in kept.items() if name not in others}, others=others)


def _read_cells(cells: dict[str, Any], where: Where, unreadable: dict[str, ConfigError]) -> dict[str, Any]:
    row = {}
    for name in _KEYS:
        if name not in cells:
            raise ConfigError(where, f'there is no column "{name}". The columns are: {", ".join(cells)}.')
        if cells[name] in (None, ""):
            raise ConfigError(where, f'"{name}" is empty. Fill it in, or remove the row.')
    for name, value in cells.items():
        try:
            row[name] = _cell(name, value, where)
        except ConfigError as error:
            unreadable.setdefault(name, error)
    return row


def _cell(name: str, value: Any, where: Where) -> Any:
    text = ";".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    text = text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text
    if name == "stop":
        if (label := column_key(text)) and label not in STOPS:
            raise ConfigError(where, f'"stop" is "{text[:40]}". Give one of {", ".join(STOPS)}.')
        return label or None
    try:
        number = None if name in _TEXT and name != "trial" else as_number(value, name, where)
    except ConfigError:
        if name not in ("trial", "harms"):
            raise
        return text if name == "trial" else _harm_names(text)
    if name == "harms":  # a count, yes or no, or a word for none
        return ("unnamed",) if number else ()
    if number is not None and number < 0 and name in BUILT_IN:
        raise ConfigError(where, f'"{name}" is {text}, and cannot be below 0. Leave an unknown value empty.')
    return text if number is None and name in _TEXT else number


def _harm_names(text: str) -> tuple[str, ...]:
    """Reads names that are joined by semicolons, or a list as a script printed it."""
    names = re.split(r"[;,]", text[1:-1]) if text.startswith("[") else text.split(";")
    return tuple(name for part in names if (name := part.strip(" '\"")) not in ("", "-"))


@dataclass(frozen=True)
class Outcomes:
    name: str
    rows: Sequence[Row]
    results: Results | None = None
    notes: Sequence[Notice] = ()


@dataclass(frozen=True)
class ComparisonResult:
    comparison: Comparison
    tolerance: float
    notes: list[Notice]

    def as_json(self) -> dict[str, Any]:
        return self.comparison.as_json(self.tolerance) | {
            "tolerance": self.tolerance,
            "notes": list(map(str, self.notes)),
        }


def read_outcomes(path: Path, metric: str) -> Outcomes:
    if folder.is_run(path):
        results = folder.load(path)
        return Outcomes(shown(path), results.rows, results)
    table = path / folder.EPISODES if path.is_dir() else path
    if not table.exists():
        raise HarnessError(f"There is no run or table at {shown(path)}. Name a run folder, or a CSV or JSONL file.")
    rows, notes = read_table(table, column_key(metric))
    return Outcomes(shown(path), rows, notes=notes)


def _arm(outcomes: Outcomes, name: str, flag: str) -> list[Row]:
    """Returns the rows of a variant, of a model, or of both as MODEL:VARIANT."""
    spellings: tuple[Callable[[Row], Any], ...] = (
        lambda row: row.variant,
        lambda row: row.model,
        lambda row: f"{row.model}:{row.variant}",
    )
    for spelling in spellings:
        if rows := [row for row in outcomes.rows if spelling(row) == name]:
            return rows
    known = dict.fromkeys(filter(None, (spelling(row) for spelling in spellings[:2] for row in outcomes.rows)))
    raise HarnessError(f'{flag}: {outcomes.name} has no variant or model "{name}". {suggest(name, known)}')


def _choices(outcomes: Outcomes) -> list[str]:
    variants, models = (list(dict.fromkeys(row.cell(key) for row in outcomes.rows)) for key in ("variant", "model"))
    return models if len(variants) == 1 < len(models) else variants


def _names(first: Outcomes, second: Outcomes, baseline: str | None, candidate: str | None) -> tuple[str, str]:
    stated = first.results.about.baseline if first.results else None
    baseline = baseline or (candidate if first is not second and candidate in _choices(first) else None)
    baseline = baseline or next(
        (name for name in (stated, *_choices(first)) if name in _choices(first) and name != candidate),
        _choices(first)[0],
    )
    others = [name for name in _choices(second) if first is not second or name != baseline]
    candidate = candidate or (baseline if baseline in others else others[0] if len(others) == 1 else None)
    if not candidate:
        raise HarnessError(f"Say what to set against {baseline} with --candidate. {suggest('', others)}")
    if first is second and baseline == candidate:
        raise HarnessError("The baseline and the candidate are the same. Name two, or give a second run.")
    return baseline, candidate


def _stratified(sides: list[list[Row]]) -> tuple[list[list[Row]], list[Notice]]:
    """A side that spans several models, variants or experiments is paired within each."""
    spanned = [
        key
        for key in ("experiment", "model", "variant")
        if any(len({row.cell(key) for row in rows}) > 1 for rows in sides)
    ]

    def within(row: Row) -> Row:
        scenario = f"{row.scenario} ({', '.join(str(row.cell(key)) for key in spanned)})"
        return msgspec.structs.replace(row, scenario=scenario, family=row.family or row.scenario)

    if not spanned:
        return sides, []
    return [list(map(within, rows)) for rows in sides], [
        Notice("paired_within", f"Episodes are paired within each {' and '.join(spanned)}.")
    ]


def compare(
    first: Outcomes,
    second: Outcomes,
    baseline: str | None,
    candidate: str | None,
    name: str,
    better: Better | None,
    tolerance: float | None,
) -> ComparisonResult:
    if first is not second and first.results and second.results:
        earlier = aligned(first.results, second.results.about.tests)
        first = first if earlier is first.results else Outcomes(first.name, earlier.rows, earlier)
    chosen = baseline or candidate
    baseline, candidate = _names(first, second, baseline, candidate)
    sides, notes = [_arm(first, baseline, "--baseline"), _arm(second, candidate, "--candidate")], list[Notice]()
    if first is not second and first.results and second.results:
        same, notes = comparable_scenarios(first.results, second.results)
        sides = [[row for row in rows if row.scenario in same] for rows in sides]
    if not chosen and (others := {*_choices(first), *_choices(second)} - {baseline, candidate}):
        notes.append(
            Notice("variants_left_out", f"These were not compared: {listed(others)}. Choose one with --baseline.")
        )
    notes += dict.fromkeys([*first.notes, *second.notes])
    sides, more = _stratified(sides)
    labels = [
        f"{label} in {side.name}" if first is not second else label
        for label, side in ((baseline, first), (candidate, second))
    ]
    a, b = Arm(labels[0], sides[0]), Arm(labels[1], sides[1])

    rows = [*a.scored, *b.scored]
    measures = {
        key: way for side in (first, second) if side.results for key, way in side.results.about.measures.items()
    }
    name = name if name in measures or name.startswith(HARM) else column_key(name)
    metric = metric_named(name, rows, measures)
    metric = replace(metric, better=better or metric.better, guessed=metric.guessed and not better)
    if tolerance is not None and not 0 < tolerance < (1 if metric.kind in ("rate", "score") else math.inf):
        raise HarnessError("--tolerance must be above 0. For a rate it is a share: 0.1 is 10 points.")
    found = compare_arms(
        [(a, b)], [metric, *(other for other in metrics_of(rows, measures) if other.name != metric.name)]
    )
    if not found:
        if name in BUILT_IN and rows and not metric.values(rows):
            raise HarnessError(f'No episode has a value for "{name}". Add that column, or choose another --metric.')
        errors = f" {a.errors + b.errors:,} episodes ended in an error." if a.errors + b.errors else ""
        raise HarnessError(
            " ".join([f"{a.name} and {b.name} have no scored scenario in common.{errors}", *map(str, notes)])
        )
    if any(side.results and side.results.about.stopped_early for side in (first, second)):
        notes.append(
            Notice(
                "stopped_early",
                "This run stopped once it was decided, so these intervals and p-values overstate the evidence.",
            )
        )
    if first.results and (name == SUCCESS.name or name.startswith(CHECK)):
        metadata = first.results.about
        notes += judge_notes(metadata if first is second else replace_fields(metadata, labelled=()), found[:1])
    return ComparisonResult(
        found[0], tolerance or found[0].main.default_tolerance(), [*notes, *more, *notes_on(found[0])]
    )


def notes_on(comparison: Comparison) -> list[Notice]:
    """Returns notes on what the comparison left out, or had to adjust for."""
    main, notes = comparison.main, []
    compared = {pair.scenario for pair in main.pairs}
    for arm in (comparison.a, comparison.b):
        if arm.errors:
            notes.append(
                Notice("errors", f"{arm.errors:,} episodes of {arm.name} ended in an error, and are left out.")
            )
        if blank := len(arm.scored) - len(main.metric.values(arm.scored)):
            notes.append(
                Notice(
                    "unscored",
                    f"{blank:,} episodes of {arm.name} have no value for {main.metric.name}, and are left out.",
                )
            )
        if alone := set(arm.values(main.metric)) - compared:
            notes.append(
                Notice("scenarios_left_out", f"Scenarios that only {arm.name} has were not compared: {listed(alone)}.")
            )
    if comparison.a.copies or comparison.b.copies:
        notes.append(
            Notice(
                "trials_are_copies",
                "At temperature 0, or with a fixed seed, trials are copies. One trial of each scenario is counted.",
            )
        )
    elif len({len(side) for pair in main.pairs for side in (pair.a, pair.b)}) > 1:
        notes.append(
            Notice("unequal_trials", "The numbers of trials are unequal. Every scenario still weighs the same.")
        )
    if not main.metric.better:
        notes.append(
            Notice(
                "direction_unknown",
                f"Nothing says which way {main.metric.name} is better, so the verdict takes higher. "
                "Set it with --better.",
            )
        )
    if main.metric.guessed:
        notes.append(
            Notice(
                "direction_guessed",
                f"From its name, {main.metric.name} is taken for a cost, so lower is better. If not, give --better.",
            )
        )
    return notes
