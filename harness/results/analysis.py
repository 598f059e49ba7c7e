"""All that is computed from a run's rows. The terminal, summary.json and the report show this and nothing else."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from harness.core.row import Metric, Row
from harness.results import judging
from harness.results.about import About
from harness.results.summary import ArmSummary, summarise
from harness.scoring.metrics import metric_named, metrics_of
from harness.stats.arms import Arm, arms_of
from harness.stats.comparison import Comparison, compare_arms
from harness.stats.factors import Effect, effects_of

FORMAT = 1
ArmKey = tuple[str, str]
"""A model and a variant."""


class Analysis:
    def __init__(self, about: About, rows: Sequence[Row], sides: list[tuple[Arm, Arm]] | None = None) -> None:
        """`sides` says what to compare, where the rows are those of two runs."""
        self._sides = sides
        self.about = about
        self.rows = rows
        places = {arm.name: place for place, arm in enumerate(arm for pair in sides or () for arm in pair)}
        arms = arms_of(rows, about.baseline).items()
        self.arms = dict(sorted(arms, key=lambda item: places.get(item[1].name, len(places))))  # a pair stays together
        self.errors = sum(arm.errors for arm in self.arms.values())

    @cached_property
    def metrics(self) -> list[Metric]:
        """The main one first."""
        rows, about = [row for arm in self.arms.values() for row in arm.scored], self.about
        found = metrics_of(rows, about.measures)
        main = metric_named(about.main_metric, rows, about.measures)
        return [main, *(each for each in found if each.name != main.name)] if main.values(rows) else found

    @cached_property
    def summaries(self) -> list[ArmSummary]:
        return [summarise(*key, arm, self.metrics) for key, arm in self.arms.items()]

    @property
    def same_scenarios(self) -> bool:
        """Whether the arms' own figures can be set side by side."""
        return len({frozenset(row.scenario for row in arm.rows) for arm in self.arms.values()}) <= 1

    @cached_property
    def baseline(self) -> str:
        variants = [variant for _, variant in self.arms]
        return self.about.baseline if self.about.baseline in variants or not variants else variants[0]

    @cached_property
    def sides(self) -> list[tuple[Arm, Arm]]:
        """Each variant against the baseline on the same model, and each model's baseline against the first's."""
        if self._sides is not None:
            return self._sides
        baselines = {model: arm for (model, variant), arm in self.arms.items() if variant == self.baseline}
        within = [(baselines.get(model, arm), arm) for (model, _), arm in self.arms.items()]
        across = [(next(iter(baselines.values())), arm) for arm in baselines.values()]
        return [(a, b) for a, b in (*within, *across) if a is not b]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return compare_arms(self.sides, self.metrics)

    def effects(self, metric: Metric) -> dict[str, list[Effect]]:
        """By model."""
        found = {}
        for model in dict.fromkeys(model for model, _ in self.arms if self._sides is None):
            arms = {variant: arm for (owner, variant), arm in self.arms.items() if owner == model}
            if effects := effects_of(arms, self.baseline, metric):
                found[model] = effects
        return found

    def crosstab(self, arm: Arm) -> dict[str, dict[str, int]]:
        """How many episodes had each pair of values of the experiment's two `crosstab` measures."""
        down, across = self.about.crosstab
        counts = Counter((_shown(row.cell(down)), _shown(row.cell(across))) for row in arm.scored)
        columns = sorted({_shown(row.cell(across)) for other in self.arms.values() for row in other.scored})
        return {left: {top: counts[left, top] for top in columns} for left in sorted({left for left, _ in counts})}

    def as_json(self) -> dict[str, Any]:
        summary = {
            "format": FORMAT,
            "episodes": len(self.rows),
            "errors": self.errors,
            "live_calls": self.about.live_calls,
            "replayed_calls": self.about.replayed_calls,
            "variants": self.summaries,
            "run": self.about,
        }
        if evidence := self.about.evidence:  # a p-value is not valid after stopping early
            ahead = evidence.candidate if evidence.wins > evidence.losses else evidence.baseline
            return summary | {"decision": {"e_value": evidence.e_value, "better": ahead if evidence.decided else None}}
        if self.about.sequential:
            return summary
        summary["comparisons"] = [comparison.as_json() for comparison in self.comparisons]
        summary["effects"] = [
            {"model": model, "term": effect.term, **effect.difference.as_json()}
            for metric in self.metrics
            for model, effects in self.effects(metric).items()
            for effect in effects
        ]
        if self.about.judged:
            summary["judge"] = judging.as_json(self.about, self.arms.values(), self.comparisons)
        if self.about.crosstab:
            summary["crosstabs"] = {arm.id: self.crosstab(arm) for arm in self.arms.values()}
        return summary


def _shown(value: Any) -> str:
    return "none" if value is None else str(value)
