"""Whether a change may pass: each rule of the gate, tested on each variant."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from harness.core.errors import BadFile, suggest
from harness.core.row import Better, Metric, Row
from harness.project.experiment import Experiment
from harness.project.settings import TOLERANCE, Bound, GateSettings
from harness.results.rows import measures_of
from harness.scoring.metrics import BUILT_IN, HARM, SUCCESS, metric_named
from harness.stats import methods
from harness.stats.arms import Arm, paired
from harness.stats.comparison import Decision, Difference, difference_of
from harness.stats.sequential import Look


@dataclass(frozen=True)
class Sides:
    """One variant before and after the change. With no `before` it is new, and only bounds apply to it."""

    name: str
    before: Arm | None
    after: Arm
    unchanged: bool = False
    looks: Mapping[str, Look] = field(default_factory=dict)  # in a sequential gate, the last for each metric


@dataclass(frozen=True)
class Ruling:
    """One rule, applied to one variant."""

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
    look: Look | None = None  # what decided it, in a sequential gate

    def as_json(self) -> dict[str, Any]:
        head = {"variant": self.variant, "rule": self.rule, "metric": self.metric.name, "verdict": self.decision}
        if self.bound:
            return head | {"min": self.bound.min, "max": self.bound.max, "mean": self.mean}
        if self.look:  # a p-value or an interval is not valid after stopping early
            change = -self.look.difference if self.metric.better == "lower" else self.look.difference
            return head | {"tolerance": self.tolerance, "difference": change, "variance": self.look.variance}
        tested = self.difference.as_json() if self.difference else {}
        return head | {"scenario": self.scenario, "tolerance": self.tolerance, "p_worse_holm": self.p} | tested


def apply_rules(
    variants: Sequence[Sides], settings: GateSettings, critical: Sequence[str], measures: Mapping[str, Better | None]
) -> list[Ruling]:
    rows = [row for sides in variants for arm in (sides.before, sides.after) if arm for row in arm.scored]
    rules = tested_rules(settings, rows, measures)
    tested = [ruling for sides in variants for ruling in _tests(sides, rules, critical)]
    adjusted = iter(methods.holm([ruling.difference.p_worse for ruling in tested if ruling.difference]))
    rulings = [_decided(ruling, next(adjusted)) if ruling.difference else ruling for ruling in tested]
    for name, bound in settings.bounds.items():
        metric = metric_named(name, rows, measures)
        rulings += [_bound(sides, metric, bound) for sides in variants]
    return rulings


def overall(rulings: Sequence[Ruling]) -> Decision:
    decisions = {ruling.decision for ruling in rulings}
    return (
        "regressed" if "regressed" in decisions else "inconclusive" if "inconclusive" in decisions else "no_regression"
    )


def tested_rules(
    settings: GateSettings, rows: Sequence[Row], measures: Mapping[str, Better | None]
) -> list[tuple[Metric, float]]:
    tolerances = {SUCCESS.name: TOLERANCE, **settings.drop, **settings.growth}
    return [(metric_named(name, rows, measures), tolerance) for name, tolerance in tolerances.items()]


def _tests(sides: Sides, rules: Sequence[tuple[Metric, float]], critical: Sequence[str]) -> Iterator[Ruling]:
    if sides.unchanged or not sides.before:
        return
    for metric, tolerance in rules:
        pairs = paired(sides.before, sides.after, metric)
        difference = difference_of(metric, pairs) if pairs else None
        rule: Literal["growth", "drop"] = "growth" if metric.kind == "count" else "drop"
        yield Ruling(sides.name, rule, metric, "inconclusive", tolerance, difference, look=sides.looks.get(metric.name))
    for pair in paired(sides.before, sides.after, SUCCESS):
        if pair.scenario in critical:
            difference = difference_of(SUCCESS, [pair])
            yield Ruling(
                sides.name, "critical", SUCCESS, "no_regression", rules[0][1], difference, scenario=pair.scenario
            )


def _decided(ruling: Ruling, p: float) -> Ruling:
    assert ruling.difference
    if ruling.look:
        return replace(ruling, decision=ruling.look.decision or "inconclusive")
    if ruling.rule != "critical":
        return replace(ruling, p=p, decision=ruling.difference.decide(ruling.tolerance, p))
    # Corrected, a complete break of five trials could not fail a gate that has three tests.
    p = ruling.difference.p_worse if ruling.difference.broken() else p
    # One scenario alone seldom has the episodes to rule a drop out, so it can only fail the gate.
    regressed = ruling.difference.decide(ruling.tolerance, p) == "regressed"
    return replace(ruling, p=p, decision="regressed" if regressed else "no_regression")


def _bound(sides: Sides, metric: Metric, bound: Bound) -> Ruling:
    """A bound is on the observed mean, with no test: one second order is enough to break "max: 0"."""
    level = sides.after.level(metric)
    if not level:
        return Ruling(sides.name, "bound", metric, "inconclusive", bound=bound)

    def outside(value: float) -> bool:
        return (bound.min is not None and value < bound.min - 1e-9) or (
            bound.max is not None and value > bound.max + 1e-9
        )

    if not outside(level.mean):
        return Ruling(sides.name, "bound", metric, "no_regression", bound=bound, mean=level.mean)
    culprits = [row for row in sides.after.scored if (value := metric.read(row)) is not None and outside(value)]
    return Ruling(sides.name, "bound", metric, "regressed", bound=bound, mean=level.mean, culprits=culprits)


def validate_gate(experiment: Experiment) -> None:
    """A mistyped metric must show before a gate has spent anything. A mistyped harm would never show at all."""
    scenarios, gate = experiment.every_scenario, experiment.settings.gate
    better = {name: metric.better for name, metric in BUILT_IN.items()} | measures_of(scenarios)
    better |= {HARM + name: "lower" for scenario in scenarios for name in scenario.file.harms}
    for rule in ("drop", "growth", "bounds"):
        for name, value in getattr(gate, rule).items():
            where = gate.at(rule, name)
            kind = metric_named(name, [], {}).kind if name in BUILT_IN or name.startswith(HARM) else None
            if name not in better:
                raise BadFile(where, f'there is no metric "{name}". {suggest(name, better)}')
            if rule == "drop" and not better[name]:
                mend = 'Put it under "bounds".' if name in BUILT_IN else 'Give the measure "better: higher" or "lower".'
                raise BadFile(where, f'nothing says which way "{name}" is better. {mend}')
            if rule == "growth" and kind != "count":
                raise BadFile(where, f'"growth" is for calls, tokens and cost. Put "{name}" under "drop".')
            if rule == "drop" and kind == "rate" and value >= 1:
                raise BadFile(where, f"a rate cannot change by {value:g}. For points, write {value:g}%.")
            if rule == "bounds" and value.min is None and value.max is None:
                raise BadFile(where, 'give "min" or "max", such as {max: 0}.')
            if rule == "bounds" and kind == "rate" and max(value.min or 0, value.max or 0) > 1:
                raise BadFile(where, "this is a share of episodes, from 0 to 1. For a percentage, write a % after it.")
