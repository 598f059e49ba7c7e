"""Simulates how often the product's own statistics are wrong, and fails if a limit in docs/statistics.md is missed.

python benchmarks/error_rates.py [--replicates 4000] [--only PATTERN]
"""

import argparse
import math
import re
import sys
from itertools import product

import numpy as np

from harness.scoring import stats
from harness.scoring.arms import Arm, Pair
from harness.scoring.comparison import difference_of
from harness.scoring.factors import effects_of
from harness.scoring.gate import Sides, overall, run_checks
from harness.scoring.metrics import BUILT_IN, SUCCESS
from harness.scoring.sequential import Evidence
from harness.spec.settings import GateSettings

SIZES = [(3, 1), (3, 10), (6, 5), (12, 1), (12, 5), (12, 10), (30, 1), (30, 5), (100, 1), (100, 5)]
FEW = [(6, 5), (12, 5), (30, 2)]
CALLS = BUILT_IN["model_calls"]
MEAN_RATE = 0.35 + 0.45 / 2
dice = np.random.default_rng(0)


def difficulties(count):
    """A fifth of scenarios never pass, 35% always do, and the rest are uniform."""
    kind = dice.random(count)
    return np.where(kind < 0.2, 0, np.where(kind < 0.55, 1, dice.random(count)))


def dropped(rates, drop):
    return rates * (1 - min(1, drop / max(rates.mean(), 1e-9)))


def trials_of(count, trials, uneven):
    """Uneven: each episode is missing with chance 0.3, and one side has half the trials."""
    if not uneven:
        return np.full(count, trials), np.full(count, trials)
    return (np.maximum(1, dice.binomial(most, 0.7, count)) for most in (trials, max(1, trials // 2)))


def strata(a, b, trials, uneven=False, cluster=None):
    a_trials, b_trials = trials_of(len(a), trials, uneven)
    counts = dice.binomial(a_trials, a), a_trials, dice.binomial(b_trials, b), b_trials
    return stats.Strata(*(part.astype(float) for part in counts), np.arange(len(a)) if cluster is None else cluster)


def covers(interval, truth):
    return interval[0] - 1e-9 <= truth <= interval[1] + 1e-9


def one_rate(count, trials, cases=1):
    rates = np.repeat(difficulties(count), cases)
    observed = dice.binomial(trials, rates).mean() / trials
    return covers(stats.rate_interval(observed, stats.effective_scenarios([cases] * count)), MEAN_RATE)


def suite_alarm(count, trials, uneven=False):
    rates = difficulties(count)
    return stats.suite_rates(strata(rates, rates, trials, uneven)).p <= 0.05


def suite_coverage(count, trials, uneven=False):
    rates = difficulties(count)
    lower = dropped(rates, dice.choice([0, 0.1, 0.3]))
    return covers(stats.suite_rates(strata(rates, lower, trials, uneven)).interval, (lower - rates).mean())


def beyond(count, trials, share=1.0, cases=1, uneven=False):
    """B's rate is A's on half of the scenarios, and drawn anew on the rest: equal overall, and unequal in each."""
    a = difficulties(count)
    b = np.where(dice.random(count) < 0.5, a, difficulties(count)) * share
    cluster = np.repeat(np.arange(count), cases)
    return stats.beyond_rates(strata(a[cluster], b[cluster], trials, uneven, cluster))


def beyond_alarm(count, trials, **options):
    return beyond(count, trials, **options).p <= 0.05


def beyond_coverage(count, trials, **options):
    return covers(beyond(count, trials, 0.7, **options).interval, -0.3 * MEAN_RATE)


def gate(count, trials, drop, uneven=False):
    while (rates := difficulties(count)).mean() < drop:
        pass
    sampled = strata(rates, dropped(rates, drop), trials, uneven)
    pairs = [
        Pair(str(at), str(at), [1] * int(a) + [0] * int(m - a), [1] * int(b) + [0] * int(n - b))
        for at, (a, m, b, n, _) in enumerate(zip(*sampled, strict=True))
    ]
    return difference_of(SUCCESS, pairs).decide(0.1)


def arm(rates, trials):
    wins = dice.random((len(rates), trials)) < rates[:, None]
    return Arm("", [{"scenario": str(at), "success": int(won)} for at, row in enumerate(wins.tolist()) for won in row])


def factorial_alarm(count, trials, levels):
    rates = difficulties(count)
    ids = [",".join(f"f{at}={level}" for at, level in enumerate(cell)) for cell in product(*map(range, levels))]
    return any(
        effect.difference.clear for effect in effects_of({name: arm(rates, trials) for name in ids}, ids[0], SUCCESS)
    )


def whole_gate_alarm(count, trials, variants=3, critical=2):
    rates = difficulties(count)
    sides = [Sides(str(at), arm(rates, trials), arm(rates, trials)) for at in range(variants)]
    return overall(run_checks(sides, GateSettings(), list(map(str, range(critical))), {})) == "regressed"


def peeking_alarm(count, trials):
    evidence, rates = Evidence("a", "b"), np.tile(difficulties(count), trials)
    for a, b in (dice.random((2, len(rates))) < rates).T.tolist():
        if a != b and (evidence := evidence.after(a, b)).decided:
            return True
    return False


def counts(count, trials, ratio, floor, scale):
    """Counts with a long tail. With a floor of 0 and a small scale, many scenarios have none at all."""
    means = scale * dice.lognormal(0, 0.7, count)
    a, b = (
        floor + dice.poisson(side[:, None] * dice.gamma(2, 0.5, (count, trials)))
        for side in (means, (means + floor) * ratio - floor)
    )
    return difference_of(
        CALLS, [Pair(str(at), str(at), x, y) for at, (x, y) in enumerate(zip(a.tolist(), b.tolist(), strict=True))]
    )


def checks():
    """Each check's name, whether its limit is a ceiling, the limit, one replicate, and the sizes to try."""
    yield "One-rate coverage", False, 94, one_rate, SIZES
    yield "Suite false alarms", True, 5.5, suite_alarm, SIZES
    yield "Suite coverage", False, 94, suite_coverage, SIZES
    yield "Beyond false alarms", True, 6, beyond_alarm, SIZES
    yield "Beyond coverage", False, 93, beyond_coverage, SIZES
    yield "Gate says regressed when nothing changed", True, 1.2, lambda *size: gate(*size, 0) == "regressed", SIZES
    yield "Gate passes a drop equal to the tolerance", True, 9, lambda *size: gate(*size, 0.1) == "no_regression", SIZES
    for size in (12, 10), (30, 5):
        yield "Gate catches a 20-point drop", False, 95, lambda *size: gate(*size, 0.2) == "regressed", [size]
    yield "Gate passes an unchanged prompt", False, 90, lambda *size: gate(*size, 0) == "no_regression", [(30, 5)]
    yield "Any false alarm after Holm, 2 × 2 × 2", True, 5, lambda *size: factorial_alarm(*size, (2, 2, 2)), FEW
    yield "Any false alarm after Holm, 3 × 4", True, 5, lambda *size: factorial_alarm(*size, (3, 4)), FEW
    yield "Gate of 9 tests says regressed when nothing changed", True, 1.2, whole_gate_alarm, FEW
    yield (
        "Gate with every scenario critical says regressed when nothing changed",
        True,
        1.2,
        lambda count, trials: whole_gate_alarm(count, trials, 1, count),
        [(12, 5), (30, 5), (12, 10)],
    )
    yield "False alarms when peeking after every pair", True, 5, peeking_alarm, [(12, 10), (100, 10)]
    yield "Unequal trials: suite false alarms", True, 5.5, lambda *size: suite_alarm(*size, True), SIZES
    yield "Unequal trials: suite coverage", False, 94, lambda *size: suite_coverage(*size, True), SIZES
    yield "Unequal trials: beyond false alarms", True, 6, lambda *size: beyond_alarm(*size, uneven=True), SIZES
    yield (
        "Unequal trials: gate says regressed when nothing changed",
        True,
        1.2,
        lambda *size: gate(*size, 0, True) == "regressed",
        FEW,
    )
    yield (
        "Unequal trials: gate passes a drop equal to the tolerance",
        True,
        9,
        lambda *size: gate(*size, 0.1, True) == "no_regression",
        FEW,
    )
    yield "Eight cases a scenario: one-rate coverage", False, 94, lambda *size: one_rate(*size, 8), FEW
    yield "Eight cases a scenario: beyond false alarms", True, 6, lambda *size: beyond_alarm(*size, cases=8), FEW
    yield "Counts: false alarms", True, 6, lambda *size: counts(*size, 1, 1, 3).suite.p <= 0.05, [(1, 10), *FEW]
    yield "Counts with many zeros: false alarms", True, 6, lambda *size: counts(*size, 1, 0, 0.3).suite.p <= 0.05, FEW
    yield (
        "Counts: gate says regressed when nothing changed",
        True,
        1.5,
        lambda *size: counts(*size, 1, 1, 3).decide(0.1) == "regressed",
        FEW,
    )
    yield (
        "Counts: gate passes growth equal to the ceiling",
        True,
        9,
        lambda *size: counts(*size, 1.2, 1, 3).decide(0.2) == "no_regression",
        FEW,
    )
    yield (
        "Counts: gate catches 50% growth",
        False,
        90,
        lambda *size: counts(*size, 1.5, 1, 3).decide(0.1) == "regressed",
        [(30, 5)],
    )


def main():
    global dice
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=4000)
    parser.add_argument("--only", default="", help="a regular expression over the checks' names")
    options, missed = parser.parse_args(), False
    print("| Check | Limit | Worst | At scenarios × trials |\n| --- | --- | --- | --- |")
    for name, ceiling, limit, replicate, sizes in checks():
        if re.search(options.only, name):
            dice = np.random.default_rng(0)
            shares = {
                size: 100 * math.fsum(replicate(*size) for _ in range(options.replicates)) / options.replicates
                for size in sizes
            }
            worst = (max if ceiling else min)(shares, key=shares.get)
            miss = shares[worst] > limit if ceiling else shares[worst] < limit
            missed |= miss
            print(
                f"| {name} | {'≤' if ceiling else '≥'} {limit}% | {shares[worst]:.1f}%{' MISSED' * miss} | "
                f"{worst[0]} × {worst[1]} |",
                flush=True,
            )
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
