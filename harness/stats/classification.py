"""Gives accuracy, precision, recall and F1 on a labelled dataset, from its confusion matrix. Every episode counts."""

from collections import Counter
from collections.abc import Collection, Iterable
from statistics import fmean

from msgspec import Struct

from harness.scorers.row import Row


class ClassFigures(Struct, frozen=True):
    precision: float | None  # None if no episode answered this class
    recall: float
    f1: float
    support: int  # the episodes that have this label


class Confusion(Struct, frozen=True):
    label: str
    predicted: str
    count: int
    is_no_class: bool


class Classification(Struct, frozen=True):
    accuracy: float
    macro_f1: float
    classes: dict[str, ClassFigures]
    confusion: dict[str, dict[str, int]]  # by the label and then by the answer; the last column is for all others

    def commonest_confusions(self, most: int) -> list[Confusion]:
        wrong = [
            Confusion(label, answer, count, is_no_class=place == len(row))
            for label, row in self.confusion.items()
            for place, (answer, count) in enumerate(row.items(), 1)
            if count and label != answer
        ]
        return sorted(wrong, key=lambda each: -each.count)[:most]


def name_of_other(classes: Collection[str | None]) -> str:
    """Returns the name of the column for answers that are no class. A class may be called "other" itself."""
    return "(other)" if any(str(name).casefold() == "other" for name in classes) else "other"


def classification_of(rows: Iterable[Row]) -> Classification | None:
    counts = Counter((row.label, row.predicted or "") for row in rows if row.label is not None)
    if not counts:
        return None
    labelled, answered = Counter[str](), Counter[str]()
    for (label, answer), count in counts.items():
        labelled[label] += count
        answered[answer] += count
    classes = {
        name: ClassFigures(
            precision=counts[name, name] / answered[name] if answered[name] else None,
            recall=counts[name, name] / labelled[name],
            f1=2 * counts[name, name] / (labelled[name] + answered[name]),
            support=labelled[name],
        )
        for name in sorted(labelled)
    }
    columns = sorted({*labelled, *answered} - {""})
    other = name_of_other(columns)
    return Classification(
        accuracy=sum(counts[name, name] for name in classes) / counts.total(),
        macro_f1=fmean(each.f1 for each in classes.values()),
        classes=classes,
        confusion={label: {name or other: counts[label, name] for name in (*columns, "")} for label in classes},
    )
