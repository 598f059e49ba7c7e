"""Splits a run by a column of its cases, and compares the variants within each slice."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.scorers.row import Metric
from harness.stats.arms import Arm, Mean
from harness.stats.comparison import Comparison, compare_arms

SliceKey = tuple[str, str]
"""A slice is a column and one of its values."""


@dataclass(frozen=True)
class Slice:
    column: str
    value: str
    cases: int
    levels: dict[str, Mean]  # by the id of the arm
    comparisons: list[Comparison]

    @property
    def name(self) -> str:
        return name_of((self.column, self.value))

    def as_json(self) -> dict[str, Any]:
        differences = [
            {"baseline": each.a.id, "candidate": each.b.id, **each.main.as_json()} for each in self.comparisons
        ]
        head = {"column": self.column, "value": self.value, "cases": self.cases}
        return head | {"variants": self.levels, "comparisons": differences}


def name_of(key: SliceKey) -> str:
    return "=".join(key)


def members_of(columns: Mapping[str, Mapping[str, str]]) -> dict[SliceKey, list[str]]:
    """Returns the scenarios of each slice, given each scenario's value in each column."""
    members: dict[SliceKey, list[str]] = defaultdict(list)
    for column, values in columns.items():
        for scenario, value in sorted(values.items(), key=lambda item: item[1]):
            members[column, value].append(scenario)
    return dict(members)


def slices_of(
    columns: Mapping[str, Mapping[str, str]], arms: Iterable[Arm], sides: Sequence[tuple[Arm, Arm]], metric: Metric
) -> list[Slice]:
    """Holm's correction runs over the differences in all the slices."""
    members, every = members_of(columns), list(arms)
    pairs = {key: [(a.only(cases), b.only(cases)) for a, b in sides] for key, cases in members.items()}
    comparisons = compare_arms([pair for own in pairs.values() for pair in own], [metric])
    by_candidate = {id(each.b): each for each in comparisons}
    found = [
        Slice(
            *key,
            len(cases),
            {arm.id: level for arm in every if (level := arm.only(cases).level(metric))},
            [by_candidate[id(b)] for _, b in pairs[key] if id(b) in by_candidate],
        )
        for key, cases in members.items()
    ]
    return [each for each in found if each.levels]
