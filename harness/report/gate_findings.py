"""Puts the result of one rule of a gate in words."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from msgspec import Struct

from harness.config.settings import Bound
from harness.gate.result import Gate, GateVerdict
from harness.gate.rules import RuleResult, Sides
from harness.report import figures
from harness.report.episode_text import episode_lines
from harness.scorers.row import Row
from harness.stats.arms import Pair
from harness.stats.comparison import ALARM, Comparison, Difference
from harness.stats.planning import CRITICAL_TRIALS
from harness.stats.sequential import Recheck


class Finding(Struct, frozen=True):
    variant: str
    rule: str
    verdict: GateVerdict | Literal["not_judged"]
    text: str
    episode: str = ""  # one that shows the failure

    @property
    def is_left_out(self) -> bool:
        """Returns whether this is about something that was not compared, and not about a rule."""
        return (self.rule, self.verdict) == ("all", "not_judged")


def finding_for(result: RuleResult, gate: Gate) -> Finding:
    [sides] = [sides for sides in gate.sides if sides.name == result.variant]
    if result.bound:
        rule, text, culprits = _bounded(result, result.bound, sides, gate.against)
    else:
        rule, text, culprits = _broken(result.recheck, sides) if result.recheck else _tested(result, sides)
    if result.decision == "regressed" and culprits:
        assert sides.whole
        place = culprits[0].scenario, culprits[0].trial
        row = next(row for row in sides.whole.rows if (row.scenario, row.trial) == place)
        lines = episode_lines(gate.after.results.trace_of(row))
        return Finding(result.variant, rule, result.decision, text, "\n".join(line for line, _ in lines))
    if result.rule == "critical" and result.difference and result.difference.reaches(result.tolerance):
        text += f" That is too little evidence to fail the gate, which takes at least {CRITICAL_TRIALS} trials."
        return Finding(result.variant, rule, "not_judged", text)
    return Finding(result.variant, rule, result.decision, text)


def _broken(unit: Recheck, sides: Sides) -> tuple[str, str, Sequence[Row]]:
    a, m, b, n = unit.counts
    counts = f"its success went from {a:,} of {m:,} to {b:,} of {n:,}"
    if unit.decision == "regressed":
        text = f"{unit.unit} is broken: {counts} (one-sided {figures.p_value(unit.p)})."
    elif unit.decision == "no_regression":
        text = f"{unit.unit} fell: {counts}. Among so many scenarios, one such fall is likely to be chance."
    else:
        text = f"{unit.unit} may be broken: {counts}, which is still too few episodes to be sure."
    failed = [row for row in sides.after.only(sides.units[unit.unit]).rows if not row.success]
    return f"{unit.unit} does not break", text, failed


def _bounded(result: RuleResult, bound: Bound, sides: Sides, against: str) -> tuple[str, str, Sequence[Row]]:
    metric, ends = result.metric, (("at least", bound.min), ("at most", bound.max))
    limits = " and ".join(f"{word} {figures.amount(metric, end)}" for word, end in ends if end is not None)
    text = f"{metric.label} is {figures.amount(metric, result.mean)}."
    if result.culprits:
        text += f" Episodes outside the bound: {len(result.culprits):,}."
        if sides.unchanged:
            text += f" It is the same in {against}, but a bound is absolute."
    return f"{metric.label} {limits}", text, result.culprits


def _tested(result: RuleResult, sides: Sides) -> tuple[str, str, Sequence[Row]]:
    """Returns the rule, what was measured, and the episodes of the scenario that worsened most, the worst first."""
    metric, difference = result.metric, result.difference
    where = f" in {result.scenario}" if result.scenario else ""
    moves = "grows" if metric.better == "lower" else "drops"
    rule = f"{metric.label} {moves} by less than {figures.tolerance(metric, result.tolerance)}{where}"
    if not (difference and sides.before):
        return rule, f"{metric.label} is unknown, so it cannot be tested.", ()
    levels = Comparison(sides.before, sides.after, []).levels(difference)
    before, after = (figures.amount(metric, level.mean) for level in levels)
    text = f"{metric.label}{where} went from {before} to {after}: {figures.estimate(difference)}"
    if result.look:
        text += f", in {len(sides.after.scored):,} episodes against {len(sides.before.scored):,}."
        if len({len(rows) for rows in sides.after.by_scenario.values()}) > 1:
            text += " Each scenario weighs the same."
    else:
        text += f" (95% interval {figures.interval(metric, difference.suite)}; one-sided {figures.p_value(result.p)})."
    if result.decision == "inconclusive":
        text += f" {_why_undecided(result, difference)}"
    rows = sides.after.by_scenario[_worst_pair(difference).scenario]
    return rule, text, sorted(rows, key=lambda row: -difference.loss(metric.read(row) or 0))


def _worst_pair(difference: Difference) -> Pair:
    return max(difference.pairs, key=lambda pair: difference.loss(fmean(pair.b) - fmean(pair.a)))


def _why_undecided(result: RuleResult, difference: Difference) -> str:
    metric, pairs, loss = result.metric, difference.pairs, difference.loss(difference.estimate)
    if result.look:
        if not result.look.decision:
            return "The gate stopped at another rule before this one was decided."
        if result.look.variance > result.tolerance**2 / 12:
            return "The baseline has too few trials to decide that."
        return "That is too close to the tolerance to decide."
    if metric.kind == "count" and loss < result.tolerance <= difference.loss(difference.total_ratio):
        total, scenario = figures.change(metric, difference.total_ratio), _worst_pair(difference).scenario
        return f"That is a typical scenario. The total is {total}, which is past the ceiling: look at {scenario}."
    if result.p <= ALARM:
        return "Some change is clear, but perhaps within the tolerance."
    unclear = f"That neither shows a regression, which takes p ≤ {ALARM}, nor rules one out."
    if metric.better == "higher" and not any(any(pair.a) for pair in pairs):
        return f"{unclear} The baseline is at 0%, so no drop can show: add scenarios that it passes."
    return unclear
