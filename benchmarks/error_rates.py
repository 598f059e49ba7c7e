"""Simulates how often the product's own statistics are wrong, and fails if a limit in docs/statistics.md is missed.

python benchmarks/error_rates.py [--replicates 4000] [--only PATTERN]
"""

import argparse
import asyncio
import math
import re
import sys
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from harness.config.settings import GateSettings
from harness.gate.rules import Sides, apply_rules, overall
from harness.gate.sampler import Design, Lane, Side, UntilGateDecides
from harness.scorers.metrics import BUILT_IN, SUCCESS
from harness.scorers.row import Row
from harness.stats import confirmation, coverage, methods
from harness.stats.arms import Arm, Pair
from harness.stats.comparison import difference_of
from harness.stats.correction import Agreement, corrected
from harness.stats.factors import effects_of
from harness.stats.sequential import Evidence, search, stored_trials

SIZES = [(3, 1), (3, 10), (6, 5), (12, 1), (12, 5), (12, 10), (30, 1), (30, 5), (100, 1), (100, 5)]
FEW = [(6, 5), (12, 5), (30, 2)]
CALLS = BUILT_IN["model_calls"]
MEAN_RATE = 0.35 + 0.45 / 2
AIRLINE = np.repeat([0, 0.25, 0.5, 0.75, 1], [14, 12, 10, 4, 10])
STORED = [(12, 20), (12, 5), (12, 1), (50, 20), (50, 5), (50, 1)]  # scenarios, and the baseline's trials
DEFAULTS = [(count, stored_trials(count)) for count in (12, 30, 50, 80)]  # what `harness baseline` stores
OUTCOMES = Row(scenario="", success=0), Row(scenario="", success=1)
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
    return methods.Strata(*(part.astype(float) for part in counts), np.arange(len(a)) if cluster is None else cluster)


def covers(interval, truth):
    return interval[0] - 1e-9 <= truth <= interval[1] + 1e-9


def one_rate(count, trials, cases=1):
    rates = np.repeat(difficulties(count), cases)
    observed = dice.binomial(trials, rates).mean() / trials
    return covers(methods.rate_interval(observed, methods.effective_scenarios([cases] * count)), MEAN_RATE)


def suite_alarm(count, trials, uneven=False):
    rates = difficulties(count)
    return methods.suite_rates(strata(rates, rates, trials, uneven)).p <= 0.05


def suite_coverage(count, trials, uneven=False):
    rates = difficulties(count)
    lower = dropped(rates, dice.choice([0, 0.1, 0.3]))
    return covers(methods.suite_rates(strata(rates, lower, trials, uneven)).interval, (lower - rates).mean())


def beyond(count, trials, share=1.0, cases=1, uneven=False):
    """B's rate is A's on half of the scenarios, and drawn anew on the rest: equal overall, and unequal in each."""
    a = difficulties(count)
    b = np.where(dice.random(count) < 0.5, a, difficulties(count)) * share
    cluster = np.repeat(np.arange(count), cases)
    return methods.beyond_rates(strata(a[cluster], b[cluster], trials, uneven, cluster))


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
    return Arm("", [Row(scenario=str(at), success=int(won)) for at, row in enumerate(wins.tolist()) for won in row])


def factorial_alarm(count, trials, levels):
    rates = difficulties(count)
    ids = [",".join(f"f{at}={level}" for at, level in enumerate(cell)) for cell in product(*map(range, levels))]
    return any(
        effect.difference.clear for effect in effects_of({name: arm(rates, trials) for name in ids}, ids[0], SUCCESS)
    )


def whole_gate_alarm(count, trials, variants=3, critical=2):
    rates = difficulties(count)
    sides = [Sides(str(at), arm(rates, trials), arm(rates, trials)) for at in range(variants)]
    return overall(apply_rules(sides, GateSettings(), list(map(str, range(critical))), {})) == "regressed"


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


def gate_says(verdict, count, trials, drop=0, uneven=False):
    return gate(count, trials, drop, uneven) == verdict


def count_alarm(count, trials, floor=1, scale=3):
    return counts(count, trials, 1, floor, scale).suite.p <= 0.05


def count_gate_says(verdict, count, trials, ratio=1, ceiling=0.1):
    return counts(count, trials, ratio, 1, 3).decide(ceiling) == verdict


def lopsided(count, trials, drop):
    """Twenty stored trials against a few new ones."""
    while (rates := difficulties(count)).mean() < drop:
        pass
    stored, new = np.full(count, 20.0), np.full(count, float(trials))
    totals = dice.binomial(20, rates), dice.binomial(trials, dropped(rates, drop))
    return methods.suite_rates(methods.Strata(totals[0], stored, totals[1], new, np.arange(count)))


def lopsided_coverage(count, trials):
    drop = dice.choice([0, 0.1, 0.3])
    return covers(lopsided(count, trials, drop).interval, -drop)


def sample(lane, design, before, after):
    """Runs the product's own sampler on these rates. Gives its verdict, and the episodes it asked for."""
    chances = {True: before.tolist(), False: after.tolist()}
    sampler, rows, asked = UntilGateDecides("", [lane], design), {}, []
    while batch := sampler.next(rows):
        asked += batch
        for planned, luck in zip(batch, dice.random(len(batch)).tolist(), strict=True):
            rows[planned.number] = OUTCOMES[luck < chances[planned.baseline][int(planned.episode.scenario)]]
    decisions = {lane.looks["success"].decision, *(unit.decision for unit in lane.suspects)}
    return next(each for each in ("regressed", "inconclusive", "no_regression") if each in decisions), asked


def lane_of(count, trials, before=None):
    names = [str(at) for at in range(count)]
    return Lane(
        "", ("", ""), ("", ""), names, dict.fromkeys(names, trials), {name: [name] for name in names}, Side(before)
    )


def sequential_gate(count, stored, drop):
    """Against a git ref, on synthetic scenarios or on 50 like tau-bench's. Gives its verdict and its cost."""
    while (rates := AIRLINE if count == len(AIRLINE) else difficulties(count)).mean() < drop:
        pass
    verdict, asked = sample(lane_of(count, stored), Design([(SUCCESS, 0.1)], 1, stored), rates, dropped(rates, drop))
    return verdict, sum(not planned.baseline or planned.episode.trial > stored for planned in asked)


SUITES = {
    "synthetic": difficulties,
    "like tau-bench": lambda count: dice.choice(AIRLINE, count),
    "mostly passing": lambda count: np.where(dice.random(count) < 0.8, 1, 0.5 + dice.random(count) / 2),
}


def stored_gate(count, trials, suite, drop=0, breaks_one=False):
    """Against stored results, which cannot grow."""
    while (before := SUITES[suite](count).astype(float)).mean() < drop:
        pass
    after = dropped(before, drop)
    if breaks_one:
        at = dice.integers(count)
        before[at], after[at] = 1, 0
    wins = (dice.random((count, trials)) < before[:, None]).tolist()
    stored = {str(at): [OUTCOMES[won] for won in own] for at, own in enumerate(wins)}
    return sample(lane_of(count, trials, stored), Design([(SUCCESS, 0.1)]), before, after)


def stored_says(verdict, count, trials, **options):
    return stored_gate(count, trials, **options)[0] == verdict


def stored_cost(count, trials, suite):
    return len(stored_gate(count, trials, suite)[1]) / 100


def sequential_says(verdict, count, stored, drop=0):
    return sequential_gate(count, stored, drop)[0] == verdict


def sequential_cost(count, stored):
    return sequential_gate(count, stored, 0)[1] / 100


def corrected_coverage(count, trials, errs_on_failures=(0.1, 0.1), errs_on_successes=(0.1, 0.1), drop=0.2, labels=50):
    """Each pair holds how often the judge is wrong on the baseline, and on the candidate."""
    base = difficulties(count)
    rates, judged, agreements = (base, dropped(base, drop)), [], []
    for rate, kind, harsh in zip(rates, errs_on_failures, errs_on_successes, strict=True):
        truth = dice.random((count, trials)) < rate[:, None]
        word = truth ^ (dice.random(truth.shape) < np.where(truth, harsh, kind))
        drawn = dice.choice(truth.size, min(labels, truth.size), replace=False)
        judged.append(word.sum(axis=1).astype(float))
        agreements.append(Agreement.of(list(zip(word.flat[drawn].tolist(), truth.flat[drawn].tolist(), strict=True))))
    sizes = np.full(count, float(trials))
    seen = methods.Strata(judged[0], sizes, judged[1], sizes, np.arange(count))
    value, half = corrected(seen.differences.mean(), methods.suite_spread(seen)[1], *agreements)
    return abs(value - (rates[1] - rates[0]).mean()) <= half


def blamed(hunks, good, good_if_reverted):
    """Whether the search names the one harmful hunk, whether it names another, and its episodes."""
    guilty = dice.integers(hunks)

    async def play(duel, start, count):
        return [
            tuple(dice.random() < (good_if_reverted if guilty in side else good) for side in duel.sides)
            for _ in range(count)
        ]

    found = asyncio.run(search(hunks, play))
    return found.hunk == guilty, found.hunk is not None, found.episodes


def blames_in_vain(hunks, _):
    return blamed(hunks, 0.5, 0.5)[1]


def blames_rightly(hunks, _):
    right, _, episodes = blamed(hunks, 0.2, 0.9)
    return right and episodes <= 160


class Ablated(NamedTuple):
    found: float  # the share of the lines that matter
    names_a_wrong_line: bool
    episodes: int


def ablated(lines, scenarios, left, mattering=10, from_each=0.0):
    """Each scenario needs one of the lines that matter, and without it has only `left` of its success."""
    matter = dice.choice(lines, mattering, replace=False).tolist()
    needs = {str(at): matter[at % mattering] if matter else None for at in dice.permutation(scenarios)}
    rates = dict(zip(needs, dice.uniform(0.85, 1, scenarios), strict=True))

    def passes(probe):
        has_its_line = needs[probe.scenario] is None or needs[probe.scenario] in probe.kept
        rate = rates[probe.scenario] * (1 if has_its_line else left) * (1 - from_each) ** (lines - len(probe.kept))
        return dice.random() < rate

    def drive(steps):
        outcomes, episodes = None, 0
        try:
            while True:
                outcomes = list(map(passes, steps.send(outcomes)))
                episodes += len(outcomes)
        except StopIteration as end:
            return end.value, episodes

    used, _ = drive(coverage.reliable(lines, list(needs)))
    (needed, _), episodes = drive(coverage.needed_parts(lines, used))
    return Ablated(len(needed.keys() & set(matter)) / max(1, mattering), bool(needed.keys() - set(matter)), episodes)


def ablation_gives(figure, scale, lines, scenarios, **options):
    return getattr(ablated(lines, scenarios, **options), figure) * scale


def confirms(count, trials, gain=0.0, attempts=1, candidates=16, spread=0.0):
    """Searches among candidates on one half, and confirms the winner on `count` other scenarios.

    With `spread`, a candidate is better on some scenarios and worse on others, and equal on the whole.
    """
    rates = difficulties(2 * count)
    rates_with_gain = rates + (1 - rates) * gain / (1 - MEAN_RATE)
    for attempt in range(1, attempts + 1):
        room = spread * np.minimum(rates_with_gain, 1 - rates_with_gain)
        prompts = rates_with_gain + room * dice.choice((-1, 1), (candidates, 2 * count))
        winner = prompts[dice.binomial(1, prompts[:, :count]).sum(axis=1).argmax(), count:]
        sides = (dice.binomial(1, each, (trials, count)).T.tolist() for each in (rates[count:], winner))
        pairs = [Pair(str(at), str(at), a, b) for at, (a, b) in enumerate(zip(*sides, strict=True))]
        if confirmation.is_confirmed(difference_of(SUCCESS, pairs), attempt):
            return True
    return False


class Claim(NamedTuple):
    """How often `happens`, in percent, at each size of scenarios × trials. The tests try the `hardest` alone."""

    name: str
    sign: str
    limit: float
    happens: Callable[[int, int], bool]
    hardest: tuple[int, int]
    sizes: list[tuple[int, int]] = SIZES
    unit: str = "%"

    def excess(self, share):
        return share - self.limit if self.sign == "≤" else self.limit - share


regresses, passes = partial(gate_says, "regressed"), partial(gate_says, "no_regression")
counts_regress, counts_pass = partial(count_gate_says, "regressed"), partial(count_gate_says, "no_regression")
IDLE = "says regressed when nothing changed"

CLAIMS = [
    Claim("One-rate coverage", "≥", 94, one_rate, (30, 1)),
    Claim("Suite false alarms", "≤", 5.5, suite_alarm, (100, 5)),
    Claim("Suite coverage", "≥", 94, suite_coverage, (100, 5)),
    Claim("Beyond false alarms", "≤", 6, beyond_alarm, (100, 1)),
    Claim("Beyond coverage", "≥", 93, beyond_coverage, (100, 1)),
    Claim(f"Gate {IDLE}", "≤", 1.2, regresses, (100, 1)),
    Claim("Gate passes a drop equal to the tolerance", "≤", 9, partial(passes, drop=0.1), (100, 1)),
    Claim("Gate catches a 20-point drop", "≥", 95, partial(regresses, drop=0.2), (12, 10), [(12, 10), (30, 5)]),
    Claim("Gate passes an unchanged prompt", "≥", 90, passes, (30, 5), [(30, 5)]),
    Claim("Any false alarm after Holm, 2 × 2 × 2", "≤", 5, partial(factorial_alarm, levels=(2, 2, 2)), (12, 5), FEW),
    Claim("Any false alarm after Holm, 3 × 4", "≤", 5, partial(factorial_alarm, levels=(3, 4)), (12, 5), FEW),
    Claim(f"Gate of 9 tests {IDLE}", "≤", 1.2, whole_gate_alarm, (12, 5), FEW),
    Claim(
        f"Gate with every scenario critical {IDLE}",
        "≤",
        1.2,
        lambda count, trials: whole_gate_alarm(count, trials, 1, count),
        (30, 5),
        [(12, 5), (30, 5), (12, 10)],
    ),
    Claim("False alarms when peeking after every pair", "≤", 5, peeking_alarm, (100, 10), [(12, 10), (100, 10)]),
    Claim("Unequal trials: suite false alarms", "≤", 5.5, partial(suite_alarm, uneven=True), (100, 5)),
    Claim("Unequal trials: suite coverage", "≥", 94, partial(suite_coverage, uneven=True), (12, 10)),
    Claim("Unequal trials: beyond false alarms", "≤", 6, partial(beyond_alarm, uneven=True), (100, 1)),
    Claim(f"Unequal trials: gate {IDLE}", "≤", 1.2, partial(regresses, uneven=True), (30, 2), FEW),
    Claim(
        "Unequal trials: gate passes a drop equal to the tolerance",
        "≤",
        9,
        partial(passes, drop=0.1, uneven=True),
        (12, 5),
        FEW,
    ),
    Claim("Eight cases a scenario: one-rate coverage", "≥", 94, partial(one_rate, cases=8), (30, 2), FEW),
    Claim("Eight cases a scenario: beyond false alarms", "≤", 6, partial(beyond_alarm, cases=8), (30, 2), FEW),
    Claim("Counts: false alarms", "≤", 6, count_alarm, (12, 5), [(1, 10), *FEW]),
    Claim("Counts with many zeros: false alarms", "≤", 6, partial(count_alarm, floor=0, scale=0.3), (12, 5), FEW),
    Claim(f"Counts: gate {IDLE}", "≤", 1.5, counts_regress, (12, 5), FEW),
    Claim(
        "Counts: gate passes growth equal to the ceiling",
        "≤",
        9,
        partial(counts_pass, ratio=1.2, ceiling=0.2),
        (30, 2),
        FEW,
    ),
    Claim("Counts: gate catches 50% growth", "≥", 90, partial(counts_regress, ratio=1.5), (30, 5), [(30, 5)]),
    Claim(
        "20 stored trials: suite coverage", "≥", 93, lopsided_coverage, (12, 2), [(12, 1), (12, 2), (30, 2), (12, 5)]
    ),
    Claim(f"Sequential gate {IDLE}", "≤", 1, partial(sequential_says, "regressed"), (12, 5), STORED),
    Claim(
        "Sequential gate passes a drop equal to the tolerance",
        "≤",
        9,
        partial(sequential_says, "no_regression", drop=0.1),
        (12, 20),
        STORED,
    ),
    Claim(
        "Sequential gate passes a harmless edit", "≥", 90, partial(sequential_says, "no_regression"), (12, 20), STORED
    ),
    Claim(
        "Sequential gate catches a 20-point drop",
        "≥",
        95,
        partial(sequential_says, "regressed", drop=0.2),
        (12, 20),
        STORED,
    ),
    Claim("A judge that errs: corrected coverage", "≥", 94, corrected_coverage, (30, 10), [(12, 5), (30, 10)]),
    Claim(
        "A judge that flatters one side: corrected coverage",
        "≥",
        94,
        partial(corrected_coverage, errs_on_failures=(0.05, 0.5), drop=0),
        (30, 10),
        [(12, 5), (30, 10)],
    ),
    Claim("Blame names a hunk where none matters", "≤", 5, blames_in_vain, (8, 1), [(1, 1), (8, 1), (32, 1)]),
    Claim("Blame finds a plainly harmful hunk within 160 episodes", "≥", 95, blames_rightly, (8, 1), [(8, 1)]),
    Claim("Episodes paid for a harmless edit, synthetic", "≤", 80, sequential_cost, (12, 20), [(12, 20)], ""),
    Claim("Episodes paid for a harmless edit, like tau-bench", "≤", 110, sequential_cost, (50, 20), [(50, 20)], ""),
]
for suite in SUITES:
    CLAIMS += [
        Claim(
            f"Stored baseline, {suite}: {name}",
            sign,
            limit,
            partial(stored_says, verdict, suite=suite, **edit),
            size,
            DEFAULTS,
        )
        for name, sign, limit, verdict, edit, size in (
            (IDLE, "≤", 1, "regressed", {}, (30, 14)),
            ("passes a harmless edit", "≥", 90, "no_regression", {}, (12, 20)),
            ("passes a drop equal to the tolerance", "≤", 9, "no_regression", {"drop": 0.1}, (12, 20)),
            ("catches a 20-point drop", "≥", 95, "regressed", {"drop": 0.2}, (12, 20)),
            ("catches one broken scenario", "≥", 99, "regressed", {"breaks_one": True}, (30, 14)),
        )
    ]
    cost = partial(stored_cost, suite=suite)
    CLAIMS += [Claim(f"Stored baseline, {suite}: episodes for a harmless edit", "≤", 160, cost, (12, 20), DEFAULTS, "")]

for figure, scale, words, sign, limit, unit in (
    ("found", 1, "finds the lines that matter", "≥", 90, "%"),
    ("episodes", 0.01, "episodes", "≤", 550, ""),
):
    happens = partial(ablation_gives, figure, scale, left=0.1)
    CLAIMS += [Claim(f"Ablate: {words}", sign, limit, happens, (40, 30), [(40, 30)], unit)]
for words, sizes, options in (
    ("success falls to a tenth", [(40, 30), (200, 30)], {"left": 0.1}),
    ("it falls to three tenths", [(40, 30)], {"left": 0.3}),
    ("it falls by half", [(40, 30)], {"left": 0.5}),
    ("every line also adds 1%", [(40, 30)], {"left": 0.1, "from_each": 0.01}),
    ("no line matters", [(40, 30)], {"left": 1, "mattering": 0}),
):
    happens = partial(ablation_gives, "names_a_wrong_line", 1, **options)
    CLAIMS += [Claim(f"Ablate names a wrong line: {words}", "≤", 5, happens, (40, 30), sizes)]

HELD_OUT = [(12, 5), (30, 5), (60, 5), (120, 1)]
for words, options in (
    ("equal prompts", {}),
    ("prompts that are equal on the whole, but not in each scenario", {"spread": 1}),
):
    CLAIMS += [Claim(f"Optimize confirms {words}", "≤", 5, partial(confirms, **options), (60, 5), HELD_OUT)]
# Each confirmation keeps its own level, so three of them are bound only by 0.05 + 0.05 / 2 + 0.05 / 3.
thrice = partial(confirms, attempts=3)
CLAIMS += [Claim("Optimize confirms equal prompts in any of three searches", "≤", 9.2, thrice, (120, 1), HELD_OUT)]
for count, limit in ((12, 3), (30, 60), (60, 85)):
    happens = partial(confirms, gain=0.15)
    CLAIMS += [
        Claim(f"Optimize confirms a gain of 15 points on {count}", "≥", limit, happens, (count, 5), [(count, 5)])
    ]


def shares_of(claim, sizes, replicates):
    global dice
    dice = np.random.default_rng(0)
    return {size: 100 * math.fsum(claim.happens(*size) for _ in range(replicates)) / replicates for size in sizes}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=4000)
    parser.add_argument("--only", default="", help="a regular expression over the names of the claims")
    options, missed = parser.parse_args(), False
    print("| Claim | Limit | Worst | At scenarios × trials |\n| --- | --- | --- | --- |")
    for claim in CLAIMS:
        if not re.search(options.only, claim.name):
            continue
        shares = shares_of(claim, claim.sizes, options.replicates)
        (count, trials), worst = max(shares.items(), key=lambda entry: claim.excess(entry[1]))
        mark = " MISSED" if claim.excess(worst) > 0 else ""
        missed = missed or bool(mark)
        figures = f"{claim.sign} {claim.limit}{claim.unit} | {worst:.1f}{claim.unit}{mark}"
        print(f"| {claim.name} | {figures} | {count} × {trials} |", flush=True)
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
