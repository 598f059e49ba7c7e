"""One arm in figures. A figure that the episodes cannot tell is None."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

from harness.core.row import Metric, Row
from harness.scoring.metrics import BUILT_IN, SUCCESS
from harness.stats import methods
from harness.stats.arms import Arm, Mean

_MOST_K = 100


class Replies(Struct, frozen=True):
    """Shares of replies, in which every scenario weighs the same."""

    count: int
    strict: Mean  # read with no repair
    after_repair: Mean
    correction_calls: int
    faults: dict[str, int]


class ArmSummary(Struct, frozen=True):
    variant: str
    model: str
    name: str
    episodes: int
    errors: int
    success: float | None
    success_interval: methods.Interval | None
    pass_hat_k: dict[str, float]
    stops: dict[str, int]  # "never" is split into "overran" and "lost" as well
    replies: Replies | None
    metrics: dict[str, Mean]
    among_successes: dict[str, float]
    unscored: int = 0  # episodes that are no error and have no success either, as in a log


def summarise(model: str, variant: str, arm: Arm, metrics: Sequence[Metric]) -> ArmSummary:
    success = arm.level(SUCCESS)
    stops = Counter(row.stop or "unknown" for row in arm.rows)
    stops.update("overran" if row.goal_met else "lost" for row in arm.rows if row.stop == "never")
    succeeded = [row for row in arm.scored if row.success == 1]
    costs = [BUILT_IN[name] for name in ("model_calls", "tool_calls", "tokens", "cost")]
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
    )


def pass_hat_k(arm: Arm) -> dict[str, float]:
    """For every k that all scenarios have enough trials for."""
    values = list(arm.values(SUCCESS).values())
    if not values or any(value not in (0, 1) for trials in values for value in trials):
        return {}
    successes, trials = [round(sum(each)) for each in values], [len(each) for each in values]
    return {str(k): methods.pass_hat_k(successes, trials, k) for k in range(1, min(*trials, _MOST_K) + 1)}


def _replies(arm: Arm) -> Replies | None:
    def total(rows: Sequence[Row], *columns: str) -> int:
        return sum(row.cell(column) or 0 for row in rows for column in columns)

    talking = {name: rows for name, rows in arm.by_scenario.items() if total(rows, "model_calls")}
    if not talking or any(row.parse_failures is None for row in arm.scored):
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
