"""Implements the tests that stop once the evidence allows: for an A/B run, a gate, and blame's search."""

import itertools
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

import numpy as np

from harness.stats import methods
from harness.stats.comparison import Decision
from harness.types import Record


class Evidence(Record, frozen=True):
    """Counts the pairs in which only one side succeeded, taken in an order that was fixed beforehand."""

    baseline: str
    candidate: str
    pairs: int = 0
    wins: int = 0
    losses: int = 0

    @property
    def e_value(self) -> float:
        return methods.e_value(self.wins, self.losses)

    @property
    def decided(self) -> bool:
        return self.e_value >= methods.DECISIVE

    def after(self, baseline: bool, candidate: bool) -> "Evidence":
        won, lost = candidate > baseline, candidate < baseline
        return Evidence(self.baseline, self.candidate, self.pairs + 1, self.wins + won, self.losses + lost)


_TEN_TO_ONE = 2.3  # about ln(10)
_ROUNDING = 1e-9


class Look(NamedTuple):
    decision: Decision | None  # None means that more episodes are needed
    difference: float
    variance: float


def look(strata: methods.Strata, tolerance: float, tests: int = 1) -> Look:
    """Applies Wald's two tests to a rate for which higher is better. `tests` is how many the gate makes."""
    a, m, b, n, _ = strata
    rate, inverse = (a / m + b / n) / 2, 1 / m + 1 / n
    spread = rate * (1 - rate) / (1 - inverse / 4)
    padding = 0.6 * tolerance * max(0.0, 1 - 4 * float(spread.mean())) ** 2 * float((1 / n).sum())
    difference, variance = float(strata.differences.mean()), (float((spread * inverse).sum()) + padding) / len(a) ** 2
    alarm = _TEN_TO_ONE if tests == 1 else math.log(100 * tests) / 2
    decision: Decision | None = None
    if difference >= -tolerance / 2 + _TEN_TO_ONE * variance / tolerance - _ROUNDING:
        decision = "no_regression"
    elif difference <= -tolerance - alarm * variance / tolerance + _ROUNDING:
        decision = "regressed"
    elif variance <= tolerance**2 / 12:
        decision = "inconclusive"
    return Look(decision, difference, variance)


def trials_to_pass(rates: Sequence[float], baseline_trials: int, tolerance: float) -> int:
    """Returns the candidate's trials after which a gate passes, if every scenario's rate stays as it is."""
    known, clusters = np.array(rates), np.arange(len(rates))

    def decides(trials: int) -> bool:
        m, n = np.full(len(rates), float(max(trials, baseline_trials))), np.full(len(rates), float(trials))
        return bool(look(methods.Strata(known * m, m, known * n, n, clusters), tolerance).decision)

    return next(filter(decides, itertools.count(1)))


CRITICAL_STORED = 8


def stored_trials(scenarios: int, *, is_case: bool = False, is_critical: bool = False) -> int:
    """Returns how many trials of a scenario a stored baseline gets, given how many scenarios there are."""
    trials = max(5, min(20, math.ceil(400 / scenarios)))
    if is_case and scenarios > 200:
        trials = 3 if scenarios <= 1000 else 1
    return max(trials, CRITICAL_STORED) if is_critical else trials


BREAK = 0.5
"""A unit whose success has fallen by this much is run again, until it has recovered or is shown to be broken."""
RECHECK_TRIALS = 20
_FALSE_BREAKS = 0.005
_FALSE_DOUBTS = 0.25  # among many units with few stored trials, one has often scored 50 points too high by chance


class Recheck(NamedTuple):
    """Holds one unit's successes and episodes on each side. Its rates weigh every case the same."""

    unit: str
    before: float
    after: float
    counts: tuple[int, int, int, int]
    p: float
    decision: Decision | None  # None means that more trials are needed


def recheck(unit: str, strata: methods.Strata, units: int) -> Recheck | None:
    """Tests whether one unit of so many has broken. Returns None if it has not fallen far enough to be a suspect."""
    a, m, b, n, _ = strata
    if -float(strata.differences.mean()) < BREAK - _ROUNDING:
        return None
    counts = int(a.sum()), int(m.sum()), int(b.sum()), int(n.sum())
    p = methods.fisher_lower(*counts)
    decision: Decision | None = None
    if p <= _FALSE_BREAKS / units:
        decision = "regressed"
    elif n.min() >= RECHECK_TRIALS:
        decision = "inconclusive" if p <= _FALSE_DOUBTS / units or not b.any() else "no_regression"
    return Recheck(unit, float((a / m).mean()), float((b / n).mean()), counts, p, decision)


_LEAD = 3
_MOST_TO_HALVE = 20  # pairs
_MOST_TO_CONFIRM = 40


class Duel(NamedTuple):
    """Holds the hunks that are reverted on each of two sides."""

    sides: tuple[tuple[int, ...], tuple[int, ...]]


RunPairs = Callable[[Duel, int, int], Awaitable[list[tuple[bool, bool]]]]
"""Takes a duel, the pairs that it has had and how many more it needs. Gives for each pair which side did better."""


class Found(NamedTuple):
    hunk: int | None
    episodes: int
    wins: int  # pairs of the last duel in which only the revert was good
    losses: int


def likely_and_most_episodes(hunks: int) -> tuple[int, int]:
    halvings = math.ceil(math.log2(hunks))
    return 2 * (5 * halvings + 11), 2 * (_MOST_TO_HALVE * halvings + _MOST_TO_CONFIRM)


async def search(hunks: int, run_pairs: RunPairs) -> Found:
    """Bisects for the hunk that caused a regression. It never asks for more pairs than it is sure to need."""
    suspects, pairs = tuple(range(hunks)), 0
    while len(suspects) > 1:
        halves, lead, done = (suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]), 0, 0
        while abs(lead) < _LEAD and done < _MOST_TO_HALVE:
            outcomes = await run_pairs(Duel(halves), done, min(_LEAD - abs(lead), _MOST_TO_HALVE - done))
            lead += sum(int(first) - int(second) for first, second in outcomes)
            done += len(outcomes)
        suspects, pairs = halves[0 if lead >= 0 else 1], pairs + done
    wins = losses = done = 0
    while not is_proven(wins, losses) and done < _MOST_TO_CONFIRM:
        needed = next(more for more in itertools.count(1) if is_proven(wins + more, losses))
        outcomes = await run_pairs(Duel((suspects, ())), done, min(needed, _MOST_TO_CONFIRM - done))
        wins += sum(reverted and not kept for reverted, kept in outcomes)
        losses += sum(kept and not reverted for reverted, kept in outcomes)
        done += len(outcomes)
    return Found(suspects[0] if is_proven(wins, losses) else None, 2 * (pairs + done), int(wins), int(losses))


def is_proven(wins: int, losses: int) -> bool:
    return wins > losses and methods.e_value(wins, losses) >= methods.DECISIVE
