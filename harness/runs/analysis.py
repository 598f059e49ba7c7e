"""Computes all that the terminal, summary.json and the report show from a run's rows."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

from msgspec import Struct

from harness.runs import judging
from harness.runs.metadata import RunMetadata
from harness.scorers.metrics import BUILT_IN, LATENCY, SUCCESS, metric_named, metrics_of
from harness.scorers.row import Metric, Row
from harness.stats import methods
from harness.stats.arms import Arm, Mean, arms_of
from harness.stats.choice import Choice, choice_among
from harness.stats.classification import Classification, classification_of
from harness.stats.comparison import Comparison, compare_arms
from harness.stats.factors import Effect, effects_of
from harness.stats.slices import Slice, slices_of

_MOST_K = 100


class Replies(Struct, frozen=True):
    """Holds shares of replies, in which every scenario weighs the same."""

    count: int
    strict: Mean  # read with no repair
    after_repair: Mean
    correction_calls: int
    faults: dict[str, int]


class Latency(Struct, frozen=True):
    """Holds the seconds that an episode's model calls took."""

    median: float
    p95: float


class ArmSummary(Struct, frozen=True):
    variant: str
    model: str
    name: str
    episodes: int
    errors: int
    success: float | None
    success_interval: methods.Interval | None
    pass_hat_k: dict[str, float]
    stops: dict[str, int]  # "never" is split into "overran", "lost" and "unended" as well
    replies: Replies | None
    metrics: dict[str, Mean]
    among_successes: dict[str, float]
    unscored: int = 0  # episodes that are no error and have no success either, as in a log
    latency: Latency | None = None
    classification: Classification | None = None


def summarise(model: str, variant: str, arm: Arm, metrics: Sequence[Metric]) -> ArmSummary:
    success = arm.level(SUCCESS)
    stops = Counter(row.stop or "unknown" for row in arm.rows)
    stops.update(row.ending for row in arm.rows if row.stop == "never")
    succeeded = [row for row in arm.scored if row.success == 1]
    costs = [BUILT_IN[name] for name in ("model_calls", "tool_calls", "tokens", "cost")]
    median, p95 = arm.quantile(LATENCY, 0.5), arm.quantile(LATENCY, 0.95)
    return ArmSummary(
        variant=variant,
        model=model,
        name=arm.name,
        episodes=len(arm.rows),
        errors=arm.errors,
        success=success.mean if success else None,
        success_interval=success.interval if success else None,
        pass_hat_k=pass_hat_k(arm),
        stops=dict(stops),
        replies=_replies(arm),
        metrics={metric.name: level for metric in metrics if (level := arm.level(metric))},
        among_successes={metric.name: fmean(values) for metric in costs if (values := metric.values(succeeded))},
        unscored=len(arm.scored) - len(SUCCESS.values(arm.scored)),
        latency=None if median is None or p95 is None else Latency(round(median, 3), round(p95, 3)),
        classification=classification_of(arm.scored),
    )


def pass_hat_k(arm: Arm) -> dict[str, float]:
    """Returns pass^k for every k that all scenarios have enough trials for."""
    values = list(arm.values(SUCCESS).values())
    if not values or any(value not in (0, 1) for trials in values for value in trials):
        return {}
    successes, trials = [round(sum(each)) for each in values], [len(each) for each in values]
    return {str(k): methods.pass_hat_k(successes, trials, k) for k in range(1, min(*trials, _MOST_K) + 1)}


def _replies(arm: Arm) -> Replies | None:
    def total(rows: Sequence[Row], *columns: str) -> int:
        return sum(row.cell(column) or 0 for row in rows for column in columns)

    talking = {name: rows for name, rows in arm.by_scenario.items() if total(rows, "model_calls")}
    if not talking or any(row.cell("parse_failures") is None for row in arm.scored):
        return None
    count = total(arm.scored, "model_calls")

    def share_without(*columns: str) -> Mean:
        share = fmean(1 - total(rows, *columns) / total(rows, "model_calls") for rows in talking.values())
        return Mean(
            share, arm.interval(share, talking), count - total(arm.scored, *columns), len(arm.scored), len(talking) == 1
        )

    faults = Counter(kind for row in arm.scored for kind in row.fault_kinds)
    strict, lenient = share_without("parse_failures", "repaired_replies"), share_without("parse_failures")
    return Replies(count, strict, lenient, total(arm.scored, "correction_calls"), dict(faults.most_common()))


FORMAT = 1
ArmKey = tuple[str, str]
"""An arm is identified by its model and its variant."""


class Analysis:
    def __init__(self, metadata: RunMetadata, rows: Sequence[Row], sides: list[tuple[Arm, Arm]] | None = None) -> None:
        """`sides` says what to compare, where the rows are those of two runs."""
        self._sides = sides
        self.about = metadata
        self.rows = rows
        places = {arm.name: place for place, arm in enumerate(arm for pair in sides or () for arm in pair)}
        arms = arms_of(rows, metadata.baseline).items()
        self.arms = dict(sorted(arms, key=lambda item: places.get(item[1].name, len(places))))  # a pair stays together
        self.errors = sum(arm.errors for arm in self.arms.values())

    @cached_property
    def metrics(self) -> list[Metric]:
        """Returns the metrics, the main one first."""
        rows, metadata = [row for arm in self.arms.values() for row in arm.scored], self.about
        found = metrics_of(rows, metadata.measures)
        main = metric_named(metadata.main_metric, rows, metadata.measures)
        return [main, *(each for each in found if each.name != main.name)] if main.values(rows) else found

    @cached_property
    def summaries(self) -> list[ArmSummary]:
        return [summarise(*key, arm, self.metrics) for key, arm in self.arms.items()]

    @property
    def same_scenarios(self) -> bool:
        """Returns whether all arms ran the same scenarios, so that their own figures are comparable."""
        return len({frozenset(row.scenario for row in arm.rows) for arm in self.arms.values()}) <= 1

    @cached_property
    def baseline(self) -> str:
        variants = [variant for _, variant in self.arms]
        return self.about.baseline if self.about.baseline in variants or not variants else variants[0]

    @cached_property
    def sides(self) -> list[tuple[Arm, Arm]]:
        """Pairs each variant with the baseline on the same model, and each model's baseline with the first model's."""
        if self._sides is not None:
            return self._sides
        baselines = {model: arm for (model, variant), arm in self.arms.items() if variant == self.baseline}
        within = [(baselines.get(model, arm), arm) for (model, _), arm in self.arms.items()]
        across = [(next(iter(baselines.values())), arm) for arm in baselines.values()]
        return [(a, b) for a, b in (*within, *across) if a is not b]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return compare_arms(self.sides, self.metrics)

    @cached_property
    def slices(self) -> list[Slice]:
        sides = [] if self.about.stopped_early else self.sides
        return slices_of(self.about.slices, self.arms.values(), sides, self.metrics[0]) if self.metrics else []

    @cached_property
    def choice(self) -> Choice | None:
        """Returns the best arm and the cheapest good one, in a run of several models."""
        if len({model for model, _ in self.arms}) < 2 or self._sides or self.about.stopped_early or not self.metrics:
            return None
        return choice_among(list(self.arms.values()), self.metrics[0], BUILT_IN["cost"])

    def effects(self, metric: Metric) -> dict[str, list[Effect]]:
        """Returns the effects of the factors, by model."""
        found = {}
        for model in dict.fromkeys(model for model, _ in self.arms if self._sides is None):
            arms = {variant: arm for (owner, variant), arm in self.arms.items() if owner == model}
            if effects := effects_of(arms, self.baseline, metric):
                found[model] = effects
        return found

    def crosstab(self, arm: Arm) -> dict[str, dict[str, int]]:
        """Counts the episodes with each pair of values of the experiment's two `crosstab` measures."""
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
        if self.slices:
            summary["slices"] = [each.as_json() for each in self.slices]
        if self.choice:
            summary["choice"] = self.choice.as_json()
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
