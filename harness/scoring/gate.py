"""Whether a change may pass: each rule of the gate, tested on each variant."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from harness.project.settings import Bound, GateSettings
from harness.scoring import stats
from harness.scoring.arms import Arm, paired
from harness.scoring.comparison import TOLERANCE, Decision, Difference, difference_of
from harness.scoring.metrics import SUCCESS, Better, Metric, Row, metric_named


@dataclass(frozen=True)
class Sides:
    """One variant before and after the change. With no `before` it is new, and only bounds apply to it."""

    name: str
    before: Arm | None
    after: Arm
    unchanged: bool = False


@dataclass(frozen=True)
class Check:
    variant: str
    rule: Literal["drop", "growth", "critical", "bound"]
    metric: Metric
    decision: Decision
    tolerance: float = 0.0
    difference: Difference | None = None  # None where the metric is unknown, and for a bound
    p: float = 1.0  # one-sided, after Holm's correction, but for a critical scenario that broke completely
    scenario: str | None = None
    bound: Bound | None = None
    mean: float | None = None
    culprits: Sequence[Row] = ()

    def as_json(self) -> dict[str, Any]:
        head = {"variant": self.variant, "rule": self.rule, "metric": self.metric.name, "verdict": self.decision}
        if self.bound:
            return head | {"min": self.bound.min, "max": self.bound.max, "mean": self.mean}
        tested = self.difference.as_json() if self.difference else {}
        return head | {"scenario": self.scenario, "tolerance": self.tolerance, "p_worse_holm": self.p} | tested


def run_checks(
    variants: Sequence[Sides], settings: GateSettings, critical: Sequence[str], measures: Mapping[str, Better | None]
) -> list[Check]:
    rows = [row for sides in variants for arm in (sides.before, sides.after) if arm for row in arm.scored]
    rules = _rules(settings, rows, measures)
    tested = [check for sides in variants for check in _tests(sides, rules, critical)]
    adjusted = iter(stats.holm([check.difference.p_worse for check in tested if check.difference]))
    checks = [_decided(check, next(adjusted)) if check.difference else check for check in tested]
    for name, bound in settings.bounds.items():
        metric = metric_named(name, rows, measures)
        checks += [_bound(sides, metric, bound) for sides in variants]
    return checks


def overall(checks: Sequence[Check]) -> Decision:
    decisions = {check.decision for check in checks}
    return (
        "regressed" if "regressed" in decisions else "inconclusive" if "inconclusive" in decisions else "no_regression"
    )


def _rules(
    settings: GateSettings, rows: Sequence[Row], measures: Mapping[str, Better | None]
) -> list[tuple[Metric, float]]:
    tolerances = {SUCCESS.name: TOLERANCE, **settings.drop, **settings.growth}
    return [(metric_named(name, rows, measures), tolerance) for name, tolerance in tolerances.items()]


def _tests(sides: Sides, rules: Sequence[tuple[Metric, float]], critical: Sequence[str]) -> Iterator[Check]:
    if sides.unchanged or not sides.before:
        return
    for metric, tolerance in rules:
        pairs = paired(sides.before, sides.after, metric)
        difference = difference_of(metric, pairs) if pairs else None
        yield Check(
            sides.name, "growth" if metric.kind == "count" else "drop", metric, "inconclusive", tolerance, difference
        )
    for pair in paired(sides.before, sides.after, SUCCESS):
        if pair.scenario in critical:
            difference = difference_of(SUCCESS, [pair])
            yield Check(
                sides.name, "critical", SUCCESS, "no_regression", rules[0][1], difference, scenario=pair.scenario
            )


def _decided(check: Check, p: float) -> Check:
    assert check.difference
    if check.rule != "critical":
        return replace(check, p=p, decision=check.difference.decide(check.tolerance, p))
    # Corrected, a complete break of five trials could not fail a gate that has three tests.
    p = check.difference.p_worse if check.difference.broken() else p
    # One scenario alone seldom has the episodes to rule a drop out, so it can only fail the gate.
    regressed = check.difference.decide(check.tolerance, p) == "regressed"
    return replace(check, p=p, decision="regressed" if regressed else "no_regression")


def _bound(sides: Sides, metric: Metric, bound: Bound) -> Check:
    """A bound is on the observed mean, with no test: one second order is enough to break "max: 0"."""
    level = sides.after.level(metric)
    if not level:
        return Check(sides.name, "bound", metric, "inconclusive", bound=bound)

    def outside(value: float) -> bool:
        return (bound.min is not None and value < bound.min - 1e-9) or (
            bound.max is not None and value > bound.max + 1e-9
        )

    if not outside(level.mean):
        return Check(sides.name, "bound", metric, "no_regression", bound=bound, mean=level.mean)
    culprits = [row for row in sides.after.scored if (value := metric.read(row)) is not None and outside(value)]
    return Check(sides.name, "bound", metric, "regressed", bound=bound, mean=level.mean, culprits=culprits)
