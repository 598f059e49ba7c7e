"""Tests each rule of the gate on each variant."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from harness.common.errors import ConfigError, suggest
from harness.config.experiment import Experiment
from harness.config.project import select
from harness.config.settings import TOLERANCE, Bound, GateSettings
from harness.runs.rows import measures_of
from harness.scorers.metrics import BUILT_IN, CHECK, HARM, PERCENTILES, SCORE, SUCCESS, metric_named
from harness.scorers.row import Better, Metric, Row
from harness.stats import methods
from harness.stats.arms import Arm, paired
from harness.stats.comparison import Decision, Difference, difference_of
from harness.stats.sequential import Look, Recheck

_NEED_A_GOAL = ("goal_met", "overran", "lost")


@dataclass(frozen=True)
class Sides:
    """Holds one variant before and after the change, on what both share. With no `before`, only bounds apply to it."""

    name: str
    before: Arm | None
    after: Arm
    unchanged: bool = False
    looks: Mapping[str, Look] = field(default_factory=dict)  # in a sequential gate, the last for each metric
    suspects: Sequence[Recheck] = ()
    whole: Arm | None = None  # the candidate with its new scenarios and checks too, if it has any
    units: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the scenarios of each that is rechecked


@dataclass(frozen=True)
class RuleResult:
    """Holds the result of one rule on one variant."""

    variant: str
    rule: Literal["drop", "growth", "critical", "bound", "broken"]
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
    recheck: Recheck | None = None

    def as_json(self) -> dict[str, Any]:
        head = {"variant": self.variant, "rule": self.rule, "metric": self.metric.name, "verdict": self.decision}
        if self.bound:
            return head | {"min": self.bound.min, "max": self.bound.max, "mean": self.mean}
        if self.recheck:
            rates = {"baseline": self.recheck.before, "candidate": self.recheck.after}
            return head | {"scenario": self.scenario, **rates, "p_worse": self.recheck.p}
        if self.look:  # a p-value or an interval is not valid after stopping early
            change = -self.look.difference if self.metric.better == "lower" else self.look.difference
            return head | {"tolerance": self.tolerance, "difference": change, "variance": self.look.variance}
        tested = self.difference.as_json() if self.difference else {}
        return head | {"scenario": self.scenario, "tolerance": self.tolerance, "p_worse_holm": self.p} | tested


def apply_rules(
    variants: Sequence[Sides],
    settings: GateSettings,
    critical: Sequence[str],
    measures: Mapping[str, Better | None],
    main_metric: str = SUCCESS.name,
    fixed_trials: int | None = None,
) -> list[RuleResult]:
    """`fixed_trials` are those that a rule of fixed size may use, in a gate that went on to more."""
    rows = [row for sides in variants for arm in (sides.before, sides.after) if arm for row in arm.scored]
    rules = tested_rules(settings, rows, measures, main_metric)
    tested = [result for sides in variants for result in _tests(sides, rules, critical, fixed_trials)]
    adjusted = iter(methods.holm([result.difference.p_worse for result in tested if result.difference]))
    rule_results = [
        RuleResult(sides.name, "broken", SUCCESS, each.decision, scenario=each.unit, recheck=each)
        for sides in variants
        for each in sides.suspects
        if each.decision
    ]
    rule_results += [_decided(result, next(adjusted)) if result.difference else result for result in tested]
    for name, bound in settings.bounds.items():
        metric = metric_named(
            name, [row for sides in variants for row in (sides.whole or sides.after).scored], measures
        )
        rule_results += [_bound(sides, metric, bound) for sides in variants]
    return rule_results


def overall(rule_results: Sequence[RuleResult]) -> Decision:
    decisions = {result.decision for result in rule_results}
    return (
        "regressed" if "regressed" in decisions else "inconclusive" if "inconclusive" in decisions else "no_regression"
    )


class Rule(NamedTuple):
    metric: Metric
    tolerance: float | None  # None is the default for the metric: a tenth of the baseline's mean, for a number


def tested_rules(
    settings: GateSettings, rows: Sequence[Row], measures: Mapping[str, Better | None], main_metric: str
) -> list[Rule]:
    """Returns the stated rules, and the default ones on success and on the main metric."""
    stated = {SUCCESS.name: TOLERANCE, **settings.drop, **settings.growth}
    rules = [Rule(metric_named(name, rows, measures), tolerance) for name, tolerance in stated.items()]
    if main_metric not in stated and (metric := metric_named(main_metric, rows, measures)).better:
        rules.append(Rule(metric, None))
    return rules


def _tests(
    sides: Sides, rules: Sequence[Rule], critical: Sequence[str], fixed_trials: int | None
) -> Iterator[RuleResult]:
    if sides.unchanged or not sides.before:
        return
    first = Arm(sides.name, [row for row in sides.after.rows if not fixed_trials or int(row.trial) <= fixed_trials])
    for metric, tolerance in rules:
        look = sides.looks.get(metric.name)
        pairs = paired(sides.before, sides.after if look else first, metric)
        difference = difference_of(metric, pairs) if pairs else None
        tolerance = tolerance or (difference and difference.default_tolerance()) or TOLERANCE
        rule: Literal["growth", "drop"] = "growth" if metric.kind == "count" else "drop"
        yield RuleResult(sides.name, rule, metric, "inconclusive", tolerance, difference, look=look)
    for pair in () if sides.looks else paired(sides.before, sides.after, SUCCESS):
        if pair.scenario in critical and not any(
            each.unit == pair.scenario and each.decision in ("regressed", "inconclusive") for each in sides.suspects
        ):
            difference, tolerance = difference_of(SUCCESS, [pair]), rules[0].tolerance or TOLERANCE
            yield RuleResult(
                sides.name, "critical", SUCCESS, "no_regression", tolerance, difference, scenario=pair.scenario
            )


def _decided(result: RuleResult, p: float) -> RuleResult:
    assert result.difference
    if result.look:
        return replace(result, decision=result.look.decision or "inconclusive")
    if result.rule != "critical":
        return replace(result, p=p, decision=result.difference.decide(result.tolerance, p))
    # Corrected, a complete break of five trials could not fail a gate that has three tests.
    p = result.difference.p_worse if result.difference.broken() else p
    # One scenario alone seldom has the episodes to rule a drop out, so it can only fail the gate.
    regressed = result.difference.decide(result.tolerance, p) == "regressed"
    return replace(result, p=p, decision="regressed" if regressed else "no_regression")


def _bound(sides: Sides, metric: Metric, bound: Bound) -> RuleResult:
    """Checks a bound on the observed figure, with no statistical test: one duplicate order breaks "max: 0"."""
    arm = sides.whole or sides.after
    level = arm.level(metric)
    mean = arm.quantile(metric, metric.quantile) if metric.quantile else level.mean if level else None
    if mean is None:
        return RuleResult(sides.name, "bound", metric, "inconclusive", bound=bound)

    def outside(value: float) -> bool:
        return (bound.min is not None and value < bound.min - 1e-9) or (
            bound.max is not None and value > bound.max + 1e-9
        )

    if not outside(mean):
        return RuleResult(sides.name, "bound", metric, "no_regression", bound=bound, mean=mean)
    culprits = [row for row in arm.scored if (value := metric.read(row)) is not None and outside(value)]
    return RuleResult(sides.name, "bound", metric, "regressed", bound=bound, mean=mean, culprits=culprits)


def is_a_rate_of_every_episode(metric: str, experiment: Experiment) -> bool:
    """Returns whether the metric is a rate or score of every episode. Those with no value would dilute a drop."""
    scenarios = experiment.scenarios
    if metric.startswith(CHECK):
        return all(metric.removeprefix(CHECK) in scenario.checks for scenario in scenarios)
    if metric.startswith(SCORE):
        return all(metric in measures_of([scenario]) for scenario in scenarios)
    if metric == "accuracy" and metric not in measures_of(experiment.every_scenario):
        return all(scenario.file.label for scenario in scenarios)
    if metric in _NEED_A_GOAL:
        return all(scenario.file.has_goal for scenario in scenarios)
    if metric == "user_quit" or metric in measures_of(experiment.every_scenario):
        return False
    return metric.startswith(HARM) or (metric in BUILT_IN and BUILT_IN[metric].kind == "rate")


def critical_ids(experiment: Experiment) -> list[str]:
    gate = experiment.settings.gate
    return [scenario.id for scenario in select(experiment.every_scenario, gate.critical, gate.at("critical"))]


def validate_gate(experiment: Experiment) -> None:
    """Checks the rules before a gate spends anything. A mistyped harm would otherwise never show at all."""
    scenarios, gate = experiment.every_scenario, experiment.settings.gate
    measures = measures_of(scenarios)
    better = {name: metric.better for name, metric in BUILT_IN.items()} | measures
    better |= {HARM + name: "lower" for scenario in scenarios for name in scenario.file.harms}
    for rule in ("drop", "growth", "bounds"):
        for name, value in getattr(gate, rule).items():
            where = gate.at(rule, name)
            is_declared = (name in BUILT_IN and name not in measures) or name.startswith((HARM, SCORE))
            if name in PERCENTILES and name not in measures:
                if rule != "bounds":
                    raise ConfigError(where, 'a percentile goes under "bounds". For "growth", use "latency".')
            elif name not in better:
                raise ConfigError(where, f'there is no metric "{name}". {suggest(name, [*better, *PERCENTILES])}')
            kind = metric_named(name, [], measures).kind if is_declared else None
            if rule == "drop" and not better[name]:
                hint = 'Put it under "bounds".' if name in BUILT_IN else 'Give the measure "better: higher" or "lower".'
                raise ConfigError(where, f'nothing says which way "{name}" is better. {hint}')
            if rule == "growth" and kind != "count":
                raise ConfigError(where, f'"growth" is for calls, tokens, cost and latency. Put "{name}" under "drop".')
            if rule == "drop" and kind in ("rate", "score") and value >= 1:
                raise ConfigError(where, f"a {kind} cannot change by {value:g}. For points, write {value:g}%.")
            if rule == "bounds" and value.min is None and value.max is None:
                raise ConfigError(where, 'give "min" or "max", such as {max: 0}.')
            if rule == "bounds" and kind == "rate" and max(value.min or 0, value.max or 0) > 1:
                raise ConfigError(
                    where, "this is a share of episodes, from 0 to 1. For a percentage, write a % after it."
                )
