"""The two sides of `harness compare`, from run folders or from any table of outcomes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace as replace_fields

from harness.core.errors import HarnessError, suggest
from harness.core.paths import shown
from harness.core.phrases import listed
from harness.core.row import Better, Row
from harness.core.tables import column_key
from harness.results import folder
from harness.results.folder import Results
from harness.results.judging import judge_notes
from harness.results.matching import comparable_scenarios
from harness.results.outcome_table import read_table
from harness.scoring.metrics import BUILT_IN, CHECK, HARM, SUCCESS, metric_named, metrics_of
from harness.stats.arms import Arm
from harness.stats.comparison import Comparison, compare_arms


@dataclass(frozen=True)
class Outcomes:
    name: str
    rows: Sequence[Row]
    results: Results | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Compared:
    comparison: Comparison
    tolerance: float
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        return self.comparison.as_json(self.tolerance) | {"tolerance": self.tolerance, "notes": self.notes}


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
    """The rows of a variant, of a model, or of both as MODEL:VARIANT."""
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


def _stratified(sides: list[list[Row]]) -> tuple[list[list[Row]], list[str]]:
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
    return [list(map(within, rows)) for rows in sides], [f"Episodes are paired within each {' and '.join(spanned)}."]


def compare(
    first: Outcomes,
    second: Outcomes,
    baseline: str | None,
    candidate: str | None,
    name: str,
    better: Better | None,
    tolerance: float | None,
) -> Compared:
    chosen = baseline or candidate
    baseline, candidate = _names(first, second, baseline, candidate)
    sides, notes = [_arm(first, baseline, "--baseline"), _arm(second, candidate, "--candidate")], list[str]()
    if first is not second and first.results and second.results:
        same, notes = comparable_scenarios(first.results, second.results)
        sides = [[row for row in rows if row.scenario in same] for rows in sides]
    if not chosen and (others := {*_choices(first), *_choices(second)} - {baseline, candidate}):
        notes.append(f"These were not compared: {listed(others)}. Choose one with --baseline.")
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
    if tolerance is not None and not 0 < tolerance < (1 if metric.kind == "rate" else math.inf):
        raise HarnessError("--tolerance must be above 0. For a rate it is a share: 0.1 is 10 points.")
    found = compare_arms(
        [(a, b)], [metric, *(other for other in metrics_of(rows, measures) if other.name != metric.name)]
    )
    if not found:
        if name in BUILT_IN and rows and not metric.values(rows):
            raise HarnessError(f'No episode has a value for "{name}". Add that column, or choose another --metric.')
        errors = f" {a.errors + b.errors:,} episodes ended in an error." if a.errors + b.errors else ""
        raise HarnessError(" ".join([f"{a.name} and {b.name} have no scored scenario in common.{errors}", *notes]))
    if any(side.results and side.results.about.stopped_early for side in (first, second)):
        notes.append("This run stopped once it was decided, so these intervals and p-values overstate the evidence.")
    if first.results and (name == SUCCESS.name or name.startswith(CHECK)):
        about = first.results.about
        notes += judge_notes(about if first is second else replace_fields(about, labelled=()), found[:1])
    return Compared(found[0], tolerance or found[0].main.default_tolerance(), [*notes, *more, *notes_on(found[0])])


def notes_on(comparison: Comparison) -> list[str]:
    """What the comparison left out, or had to allow for."""
    main, notes = comparison.main, []
    compared = {pair.scenario for pair in main.pairs}
    for arm in (comparison.a, comparison.b):
        if arm.errors:
            notes.append(f"{arm.errors:,} episodes of {arm.name} ended in an error, and are left out.")
        if blank := len(arm.scored) - len(main.metric.values(arm.scored)):
            notes.append(f"{blank:,} episodes of {arm.name} have no value for {main.metric.name}, and are left out.")
        if alone := set(arm.values(main.metric)) - compared:
            notes.append(f"Scenarios that only {arm.name} has were not compared: {listed(alone)}.")
    if comparison.a.copies or comparison.b.copies:
        notes.append(
            "At temperature 0, or with a fixed seed, trials are copies. One trial of each scenario is counted."
        )
    elif len({len(side) for pair in main.pairs for side in (pair.a, pair.b)}) > 1:
        notes.append("The numbers of trials are unequal. Every scenario still weighs the same.")
    if not main.metric.better:
        notes.append(
            f"Nothing says which way {main.metric.name} is better, so the verdict takes higher. Set it with --better."
        )
    if main.metric.guessed:
        notes.append(
            f"From its name, {main.metric.name} is taken for a cost, so lower is better. If not, give --better."
        )
    return notes
