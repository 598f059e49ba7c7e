"""Puts what `optimize` found in words. It is stored as optimize.json, from which the terminal and the page are made."""

import math
from collections.abc import Sequence

from harness.common.phrases import counted
from harness.gate.changes import unified_diff
from harness.gate.rules import RuleResult
from harness.improve.optimize.held_out import OPTIMIZED, ORIGINAL, Verdict
from harness.improve.optimize.run import OptimizeResult
from harness.report import figures
from harness.report.sentences import Answer
from harness.report.table import Table
from harness.report.terminal import Terminal
from harness.scorers.metrics import BUILT_IN, SUCCESS
from harness.stats import confirmation
from harness.types import Notice, Record

FORMAT = 1
_NONE_CONFIRMED = "No better prompt was confirmed."
_MOST_OBJECTIONS = 3
_REJECTIONS = {
    "no_text": "gave no whole text in a fenced block",
    "too_long": "grew too long",
    "lost_variable": "lost a template variable",
    "template_code": "changed the template's code",
    "does_not_render": "did not render",
    "copies_a_case": "copied a case",
}


class Figures(Record, frozen=True, omit_defaults=False):
    """Holds one prompt's means on the held-out scenarios. Tokens and dollars are for one episode."""

    mean: float | None
    success: float | None
    tokens: float | None
    cost: float | None


class HeldOut(Record, frozen=True, omit_defaults=False):
    metric: str
    scenarios: int
    trials: int
    original: Figures | None = None  # this and the rest are None if there was no winner to run
    optimized: Figures | None = None
    difference: float | None = None
    interval: tuple[float, float] | None = None  # on scenarios like these
    p_suite: float | None = None
    p_beyond: float | None = None
    p_needed: float | None = None


class Step(Record, frozen=True, omit_defaults=False):
    text: str
    command: str


class OptimizeSummary(Record, frozen=True, omit_defaults=False):
    format: int
    confirmed: bool
    prompt: str | None
    held_out: HeldOut
    episodes: int
    budget: int
    live_calls: int
    writer_calls: int
    candidates: int
    rejected: dict[str, int]
    files: list[str]
    headline: str
    evidence: str
    rows: list[list[str]]
    diff: list[str]
    steps: list[Step]

    @property
    def answer(self) -> Answer:
        return Answer("good" if self.confirmed else "plain", self.headline, self.evidence)

    @property
    def table(self) -> Table:
        return Table("On the held-out scenarios", ["", ORIGINAL, OPTIMIZED], self.rows)

    @property
    def effort(self) -> str:
        reasons = [f"{count:,} {_REJECTIONS[reason]}" for reason, count in self.rejected.items()]
        rejected = f" Rejected before they ran: {'; '.join(reasons)}." if reasons else ""
        episodes = f"{self.episodes:,} of {counted(self.budget, 'episode')} ({counted(self.live_calls, 'call')} live)"
        return f"It ran {counted(self.candidates, 'candidate')}, and used {episodes}.{rejected}"


def summary_of(found: OptimizeResult, files: Sequence[str], steps: Sequence[Notice]) -> OptimizeSummary:
    """`files` are the paths to which a confirmed prompt was written."""
    verdict, held_out, changed = found.verdict, _held_out(found), found.winner.files if found.winner else []
    return OptimizeSummary(
        format=FORMAT,
        confirmed=bool(verdict and verdict.is_confirmed),
        prompt=files[0] if files else None,
        held_out=held_out,
        episodes=found.episodes,
        budget=found.plan.budget,
        live_calls=found.live_calls,
        writer_calls=found.writer_calls,
        candidates=found.searched.candidates,
        rejected=dict(found.searched.rejected),
        files=list(files),
        headline=_headline(found, held_out),
        evidence=_evidence(found, held_out),
        rows=_rows(found, verdict) if verdict else [],
        diff=unified_diff({file.replaces or file.name: (file.before, file.text) for file in changed}, whole=True),
        steps=[Step(each.text, each.command) for each in steps],
    )


def _held_out(found: OptimizeResult) -> HeldOut:
    sizes = found.metric.name, len(found.plan.held_out), found.plan.trials
    if not (found.verdict and (difference := found.verdict.difference)):
        return HeldOut(*sizes)
    metrics = found.metric, SUCCESS, BUILT_IN["tokens"], BUILT_IN["cost"]
    before, after = (
        Figures(*(level.mean if (level := arm.level(each)) else None for each in metrics)) for arm in found.verdict.arms
    )
    interval = difference.beyond.interval if all(map(math.isfinite, difference.beyond.interval)) else None
    needed = confirmation.level_for(found.verdict.attempt)
    return HeldOut(*sizes, before, after, difference.estimate, interval, *confirmation.p_values(difference), needed)


def _headline(found: OptimizeResult, held_out: HeldOut) -> str:
    verdict, metric = found.verdict, found.metric
    if not verdict:
        if found.searched.original_is_perfect:
            ranked = counted(len(found.plan.ranking), "scenario")
            return f"{_NONE_CONFIRMED} The original was right on all {ranked} by which the search ranks prompts."
        if not found.searched.candidates:
            return f"{_NONE_CONFIRMED} The writer gave no new text that could be run. Try a more capable --writer."
        return f"{_NONE_CONFIRMED} No candidate beat the original in the search."
    if not (held_out.original and held_out.optimized):
        return f"{_NONE_CONFIRMED} The held-out scenarios gave no {metric.label} to compare."
    after, before = (figures.amount(metric, each.mean) for each in (held_out.optimized, held_out.original))
    rates = f"{metric.label} {after} against {before} on {counted(held_out.scenarios, 'held-out scenario')}"
    if verdict.is_confirmed:
        return f"A better prompt was confirmed: {rates}."
    if not verdict.is_a_gain:
        return f"{_NONE_CONFIRMED} The search's winner was not clearly better: {rates}."
    objections = [_objection(each) for each in verdict.objections[:_MOST_OBJECTIONS]]
    return f"{_NONE_CONFIRMED} The search's winner had {rates}, but {', and '.join(objections)}."


def _objection(result: RuleResult) -> str:
    is_sure = result.decision == "regressed"
    if result.recheck:
        before, trials, after, later = result.recheck.counts
        passes = f"{after} of {later} passed, against {before} of {trials}"
        return f"it {'broke' if is_sure else 'may have broken'} {result.scenario} ({passes})"
    rule = f'the gate\'s rule "{result.rule}" on {result.scenario or result.metric.label}'
    return f"it breaks {rule}" if is_sure else f"it was not shown to keep {rule}"


def _evidence(found: OptimizeResult, held_out: HeldOut) -> str:
    if not (found.verdict and (difference := found.verdict.difference)):
        return ""
    suite, beyond = ("p < 0.001" if p < 0.001 else f"p = {p:.3g}" for p in confirmation.p_values(difference))
    lost = len(difference.broken())
    flipped = f" Passed by the original and always failed by the winner: {counted(lost, 'scenario')}." if lost else ""
    attempt = (
        f", since this is confirmation {found.verdict.attempt} on these scenarios" if found.verdict.attempt > 1 else ""
    )
    return (
        f"The difference is {figures.estimate(difference)} "
        f"(95% interval for scenarios like these: {figures.interval(found.metric, difference.beyond)}). "
        f"One-sided, {suite} on these scenarios and {beyond} on ones like them. "
        f"Both must be {held_out.p_needed:.3g} or less{attempt}.{flipped}"
    )


def _rows(found: OptimizeResult, verdict: Verdict) -> list[list[str]]:
    metrics = {each.name: each for each in (found.metric, SUCCESS, BUILT_IN["tokens"], BUILT_IN["cost"])}
    return [
        [
            f"{metric.label}, for an episode" if metric.kind == "count" else metric.label,
            *(figures.amount(metric, level.mean if (level := arm.level(metric)) else None) for arm in verdict.arms),
        ]
        for metric in metrics.values()
    ]


def print_optimized(terminal: Terminal, summary: OptimizeSummary) -> None:
    if summary.diff:
        terminal.diff(summary.diff)
        terminal.table(summary.table)
        terminal.line()
    terminal.wrapped(summary.headline, "bold green" if summary.confirmed else "bold")
    terminal.wrapped(summary.evidence)
    terminal.wrapped(summary.effort, "dim")
