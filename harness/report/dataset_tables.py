"""Builds the tables of a dataset: its classes, its confusion matrices and its slices."""

import math
from functools import partial

from harness.common.phrases import counted
from harness.report import figures
from harness.report.sentences import Tone, tone_of
from harness.report.table import Table, Words, linked
from harness.report.tables import id_of
from harness.runs.analysis import Analysis
from harness.stats.classification import Confusion
from harness.stats.slices import Slice

NO_CLASS = "(no class)"
_MOST_CLASSES_IN_A_MATRIX = 25


def accuracy(analysis: Analysis) -> Table:
    rows = [
        [summary.name, figures.percent(found.accuracy), f"{found.macro_f1:.2f}"]
        for summary in analysis.summaries
        if (found := summary.classification)
    ]
    return Table("Accuracy", ["variant", "accuracy", "macro F1"], rows)


def classes(analysis: Analysis, most: int | None = None) -> Table:
    """With `most`, only so many rows are kept: those with the lowest F1."""
    found = [
        (summary, name, own)
        for summary in analysis.summaries
        for name, own in (summary.classification.classes.items() if summary.classification else ())
    ]
    kept = sorted(sorted(found, key=lambda each: each[2].f1)[:most], key=lambda each: each[1])
    rows = [
        [
            name,
            Words(summary.name),
            "never answered" if own.precision is None else figures.percent(own.precision),
            figures.percent(own.recall),
            f"{own.f1:.2f}",
            linked(own.support, variant=id_of(analysis, summary), label=name),
        ]
        for summary, name, own in kept
    ]
    title = "Each class" if len(kept) == len(found) else "The weakest classes"
    return Table(title, ["class", "variant", "precision", "recall", "F1", "episodes"], rows)


def confusion_matrices(analysis: Analysis) -> list[Table]:
    """With many classes, a list of the commonest confusions takes the place of a matrix."""
    tables = []
    for summary in analysis.summaries:
        if not (found := summary.classification):
            continue
        answers = list(next(iter(found.confusion.values())))
        cell = partial(_confused, id_of(analysis, summary), answers[-1])
        if len(found.classes) > _MOST_CLASSES_IN_A_MATRIX:
            rows = [
                [each.label, Words(each.predicted), cell(each.label, each.predicted, each.count)]
                for each in found.commonest_confusions(20)
            ]
            title, note = f"The commonest confusions of {summary.name}", "summary.json has the whole matrix."
            tables.append(Table(title, ["label", "answer", "episodes"], rows, note=note))
            continue
        rows = [[label, *(cell(label, *each) for each in cells.items())] for label, cells in found.confusion.items()]
        note = f'A row is a label, and a column is an answer. "{answers[-1]}" is any answer that is no class.'
        tables.append(Table(f"Confusion matrix of {summary.name}", ["label", *answers], rows, note=note))
    return tables


def _confused(variant: str, other: str, label: str, answer: str, count: int) -> str:
    return linked(count, variant=variant, label=label, predicted=NO_CLASS if answer == other else answer)


def confusion_words(confusion: Confusion) -> str:
    answer = "with no class" if confusion.is_no_class else f"as {confusion.predicted}"
    return f"{confusion.label} answered {answer} ({confusion.count:,})"


def slices(analysis: Analysis, most: int | None = None) -> Table:
    """With `most`, only so many slices are kept: those with a clear difference, and then the worst."""
    if not analysis.slices:
        return Table("", [], [])
    metric, arms = analysis.metrics[0], list(analysis.arms.values())

    def interest(part: Slice) -> tuple[bool, float]:
        means = [level.mean * (-1 if metric.better == "lower" else 1) for level in part.levels.values()]
        return not any(each.main.clear for each in part.comparisons), min(means, default=math.inf)

    def cell(part: Slice, arm: str) -> str:
        text = figures.with_interval(metric, part.levels.get(arm))
        clear = (each.main for each in part.comparisons if each.b.id == arm and each.main.clear)
        return linked(", ".join([text, *(each.direction for each in clear)]), variant=arm, slice=part.name)

    def tone(part: Slice) -> Tone:
        tones = {tone_of(each.main) for each in part.comparisons}
        return "bad" if "bad" in tones else "good" if "good" in tones else "plain"

    names = {part.name for part in sorted(analysis.slices, key=interest)[:most]}
    kept = [part for part in analysis.slices if part.name in names]
    rows = [[part.name, linked(part.cases, slice=part.name), *(cell(part, arm.id) for arm in arms)] for part in kept]
    notes = (
        [f"... and {counted(len(analysis.slices) - len(kept), 'more slice')}."]
        if len(kept) < len(analysis.slices)
        else []
    )
    if baselines := {each.a.name for part in kept for each in part.comparisons}:
        against = next(iter(baselines)) if len(baselines) == 1 else "the baseline on its model, or on the first model"
        notes.append(f"A variant that clearly differs from {against} is marked, allowing for the number of slices.")
    header = ["slice", "cases", *(arm.name for arm in arms)]
    return Table(f"{metric.label.capitalize()} in each slice", header, rows, list(map(tone, kept)), " ".join(notes))
