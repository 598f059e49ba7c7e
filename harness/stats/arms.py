"""Groups the episodes of each side of a comparison, and pairs two sides by scenario."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from harness.scorers.row import Metric, Row
from harness.stats import methods
from harness.types import Record

THE_BASELINE = "the baseline"


class Mean(Record, frozen=True):
    """Holds one arm's mean, in which every scenario weighs the same. Only a rate and a score have an interval."""

    mean: float
    interval: methods.Interval | None
    total: float
    episodes: int
    is_of_one_scenario: bool = False  # then its interval, which is for other scenarios, says nothing


@dataclass(frozen=True)
class Arm:
    name: str
    rows: Sequence[Row]
    full_name: str = ""

    @property
    def id(self) -> str:
        """Returns its name on the command line. `name` may be shorter."""
        return self.full_name or self.name

    @property
    def errors(self) -> int:
        return sum(row.stop == "error" for row in self.rows)

    @cached_property
    def scored(self) -> list[Row]:
        return [row for row in self.rows if row.stop != "error"]

    @cached_property
    def copies(self) -> bool:
        return any(row.trials_are_copies for row in self.rows)

    @cached_property
    def by_scenario(self) -> dict[str, list[Row]]:
        grouped = defaultdict(list)
        for row in self.scored:
            grouped[row.scenario].append(row)
        return dict(grouped)

    def family(self, scenario: str) -> str:
        return self.by_scenario[scenario][0].family or scenario

    def values(self, metric: Metric) -> dict[str, list[float]]:
        """Returns the known values in each scenario that has any."""
        return {name: values for name, rows in self.by_scenario.items() if (values := metric.values(rows))}

    def samples(self, metric: Metric) -> dict[str, list[float]]:
        """Returns the values that a test may count as independent."""
        return {name: values[:1] if self.copies else values for name, values in self.values(metric).items()}

    def only(self, scenarios: Iterable[str]) -> "Arm":
        wanted = set(scenarios)
        return replace(self, rows=[row for row in self.rows if row.scenario in wanted])

    def level(self, metric: Metric) -> Mean | None:
        return self.level_of(metric, self.values(metric))

    def level_of(self, metric: Metric, values: dict[str, list[float]]) -> Mean | None:
        if not values:
            return None
        mean = fmean(map(fmean, values.values()))
        interval = self.interval(mean, values) if metric.kind in ("rate", "score") else None
        return Mean(mean, interval, sum(map(sum, values.values())), sum(map(len, values.values())), len(values) == 1)

    def quantile(self, metric: Metric, share: float) -> float | None:
        """Returns a quantile of the episodes, or None unless the metric is known for every one that asked a model."""
        values = metric.values(self.scored)
        is_whole = values and len(values) >= sum(row.cell("model_calls") != 0 for row in self.scored)
        return float(np.quantile(values, share)) if is_whole else None

    def interval(self, rate: float, scenarios: Iterable[str]) -> methods.Interval:
        sizes = Counter(map(self.family, scenarios))
        return methods.rate_interval(rate, methods.effective_scenarios(list(sizes.values())))


@dataclass(frozen=True)
class Pair:
    """Holds one scenario's values on both sides."""

    scenario: str
    family: str
    a: list[float]
    b: list[float]


def paired(a: Arm, b: Arm, metric: Metric) -> list[Pair]:
    left, right = a.samples(metric), b.samples(metric)
    return [Pair(name, a.family(name), values, right[name]) for name, values in left.items() if name in right]


def strata_of(pairs: Sequence[Pair]) -> methods.Strata:
    columns = np.array([(sum(pair.a), len(pair.a), sum(pair.b), len(pair.b)) for pair in pairs], dtype=float).T
    _, clusters = np.unique([pair.family for pair in pairs], return_inverse=True)
    return methods.Strata(columns[0], columns[1], columns[2], columns[3], clusters)


def levels_in(variant: str) -> dict[str, str]:
    parts = [part.partition("=") for part in variant.split(",")]
    return {factor: level for factor, _, level in parts} if all(equals for _, equals, _ in parts) else {}


def short_name(variant: str, baseline: str) -> str:
    """Returns the levels in which a variant of several factors differs from the baseline."""
    levels, base = levels_in(variant), levels_in(baseline)
    if len(levels) < 2 or levels.keys() != base.keys():
        return variant
    return ",".join(f"{factor}={level}" for factor, level in levels.items() if level != base[factor]) or THE_BASELINE


def arms_of(rows: Iterable[Row], baseline: str = "") -> dict[tuple[str, str], Arm]:
    """Returns the arms by model and variant. An arm's name holds the model only if there are several."""
    grouped: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        grouped[row.model, row.variant].append(row)
    models, variants = ({key[side] for key in grouped} for side in (0, 1))

    def name(model: str, variant: str) -> str:
        return variant if len(models) == 1 else model if len(variants) == 1 else f"{model}:{variant}"

    baseline = baseline if baseline in variants else ""
    return {
        (model, variant): Arm(name(model, short_name(variant, baseline)), members, name(model, variant))
        for (model, variant), members in grouped.items()
    }
