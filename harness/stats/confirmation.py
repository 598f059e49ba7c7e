"""Decides whether a prompt that was searched for is better. docs/statistics.md gives the method."""

import itertools

import numpy as np

from harness.stats import methods
from harness.stats.comparison import SIGNIFICANT, Difference

TRIALS = 5
ENOUGH_HELD_OUT = 30
"""With fewer unrelated scenarios, even a large gain is seldom confirmed."""


def level_for(attempt: int) -> float:
    """Returns the p that the first, the second or a later confirmation on one split must reach."""
    return SIGNIFICANT / attempt


def p_values(difference: Difference) -> tuple[float, float]:
    """Returns the one-sided p for a gain on these scenarios, and that for a gain on ones like them."""
    suite, beyond = difference.suite, difference.beyond
    if difference.metric.better == "lower":
        return suite.p_lower, beyond.p_lower
    return suite.p_higher, beyond.p_higher


def is_confirmed(difference: Difference, attempt: int = 1) -> bool:
    return max(p_values(difference)) <= level_for(attempt)


def fewest_held_out() -> int:
    """Returns how many unrelated scenarios it takes to confirm even a prompt that turns every failure into a pass."""

    def p_at_best(count: int) -> float:
        ones = np.ones(count)
        best = methods.Strata(0 * ones, ones, ones, ones, np.arange(count))
        return max(methods.suite_rates(best).p_higher, methods.beyond_rates(best).p_higher)

    return next(count for count in itertools.count(1) if p_at_best(count) <= SIGNIFICANT)
