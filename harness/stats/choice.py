"""Names the best pair of model and prompt, and the cheapest that is not clearly worse."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.scorers.row import Metric
from harness.stats.arms import Arm
from harness.stats.comparison import Comparison, compare_arms


@dataclass(frozen=True)
class Choice:
    metric: Metric
    best: Arm
    rivals: list[Comparison]  # the best against each arm that is not clearly worse
    cheapest: Arm | None  # among the best and its rivals; None unless all their costs are known

    def as_json(self) -> dict[str, Any]:
        return {
            "metric": self.metric.name,
            "best": self.best.id,
            "not_clearly_worse": [each.b.id for each in self.rivals],
            "cheapest": self.cheapest and self.cheapest.id,
        }


def choice_among(arms: Sequence[Arm], metric: Metric, cost: Metric) -> Choice | None:
    """Returns None unless two or more arms have the metric on the same scenarios."""
    values = {arm.id: arm.values(metric) for arm in arms}
    shared = set.intersection(*(set(own) for own in values.values() if own)) if any(values.values()) else set()
    arms = [arm.only(shared) for arm in arms if values[arm.id]]
    if len(arms) < 2 or not shared or not metric.better:
        return None
    means = {arm.id: level.mean for arm in arms if (level := arm.level(metric))}
    costs = {arm.id: level.mean for arm in arms if (level := arm.level(cost)) and level.episodes == len(arm.scored)}
    sign = -1 if metric.better == "higher" else 1
    best = min(arms, key=lambda arm: (round(sign * means[arm.id], 9), costs.get(arm.id, float("inf"))))
    comparisons = compare_arms([(best, arm) for arm in arms if arm is not best], [metric])
    rivals = [each for each in comparisons if not each.main.clear]
    candidates = [best, *(each.b for each in rivals)]
    is_priced = all(arm.id in costs for arm in candidates)
    return Choice(
        metric,
        best,
        rivals,
        min(candidates, key=lambda arm: (costs[arm.id], sign * means[arm.id])) if is_priced else None,
    )
