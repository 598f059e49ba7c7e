"""Tests that stop as soon as the evidence allows: one for an A/B, and one for a gate."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.core.trace import Record
from harness.stats import methods
from harness.stats.comparison import Decision


class Evidence(Record, frozen=True):
    """The pairs in which only one side succeeded, taken in an order that was fixed beforehand."""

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
    """Wald's two tests on a rate for which higher is better. `tests` is how many the gate makes."""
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
    """The candidate's trials after which a gate passes, if every scenario's rate stays exactly as it is."""
    known, clusters = np.array(rates), np.arange(len(rates))

    def decides(trials: int) -> bool:
        m, n = np.full(len(rates), float(max(trials, baseline_trials))), np.full(len(rates), float(trials))
        return bool(look(methods.Strata(known * m, m, known * n, n, clusters), tolerance).decision)

    return next(filter(decides, itertools.count(1)))
