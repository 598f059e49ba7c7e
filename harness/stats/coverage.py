"""Searches for the parts of a prompt that some scenario needs, by building the prompt up from nothing.

The search asks for episodes and is sent their outcomes, so that the runner and a simulation can both drive it. It never
asks for more at once than it is sure to need.
"""

import itertools
from collections.abc import Generator, Sequence
from typing import NamedTuple, TypeVar

from harness.stats.sequential import is_proven

T = TypeVar("T")
SCREENING_TRIALS, _PASSES_NEEDED = 5, 4
_LEAD, _MOST_TO_HOLD, _MOST_PAIRS, _MOST_MISSES = 2, 8, 20, 2


class Probe(NamedTuple):
    """Stands for a fresh episode of a scenario, with only these parts of the prompt."""

    kept: frozenset[int]
    scenario: str


Search = Generator[list[Probe], list[bool], T]


class Coverage(NamedTuple):
    needed: dict[int, str]  # for each part that is needed, the scenario that needs it
    undecided: list[str]  # scenarios that fail with the needed parts alone, though no further part was confirmed


def reliable(parts: int, scenarios: Sequence[str]) -> Search[list[str]]:
    """Returns the scenarios that the whole prompt passes nearly always."""
    whole, passes, done = frozenset(range(parts)), dict.fromkeys(scenarios, 0), 0
    for step in (2, 2, SCREENING_TRIALS - 4):
        unsure = [
            name for name, won in passes.items() if done - (SCREENING_TRIALS - _PASSES_NEEDED) <= won < _PASSES_NEEDED
        ]
        probes = [Probe(whole, name) for name in unsure for _ in range(step)]
        for probe, passed in zip(probes, (yield probes), strict=True):
            passes[probe.scenario] += passed
        done += step
    return [name for name, won in passes.items() if won >= _PASSES_NEEDED]


def needed_parts(parts: int, scenarios: Sequence[str]) -> Search[Coverage]:
    found = Coverage({}, [])
    for scenario in scenarios:
        misses = 0
        while not (yield from _passes(Probe(frozenset(found.needed), scenario))):
            others = [part for part in range(parts) if part not in found.needed]
            if misses == _MOST_MISSES or not others:
                found.undecided.append(scenario)
                break
            without, suspect = yield from _suspect(Probe(frozenset(found.needed), scenario), others)
            if (yield from _helps(without, suspect)):
                found.needed[suspect] = scenario
            else:
                misses += 1
    return found


def likely_episodes(parts: int, scenarios: int) -> int:
    """Assumes that a quarter of the parts are needed, and that no scenario needs more than one."""
    for_each_needed = 2.5 * parts.bit_length() + 22
    return round((SCREENING_TRIALS + 2.5) * scenarios + min(parts / 4, scenarios) * for_each_needed)


def _with(probe: Probe, parts: Sequence[int]) -> Probe:
    return Probe(probe.kept.union(parts), probe.scenario)


def _passes(probe: Probe) -> Search[bool]:
    lead = done = 0
    while abs(lead) < _LEAD and done < _MOST_TO_HOLD:
        outcomes = yield [probe] * min(_LEAD - abs(lead), _MOST_TO_HOLD - done)
        lead, done = lead + sum(1 if passed else -1 for passed in outcomes), done + len(outcomes)
    return lead > 0


def _suspect(failing: Probe, others: list[int]) -> Search[tuple[Probe, int]]:
    """Bisects for the shortest run of the other parts that passes. Returns that run without its last part, and it."""
    too_few, enough = 0, len(others)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if (yield from _passes(_with(failing, others[:middle]))):
            enough = middle
        else:
            too_few = middle
    return _with(failing, others[:too_few]), others[too_few]


def _helps(without: Probe, suspect: int) -> Search[bool]:
    wins = losses = done = 0
    while not is_proven(wins, losses) and done < _MOST_PAIRS:
        lacking = next(more for more in itertools.count(1) if is_proven(wins + more, losses))
        pairs = min(lacking, _MOST_PAIRS - done)
        outcomes = yield [_with(without, [suspect]), without] * pairs
        wins += sum(first > second for first, second in zip(outcomes[::2], outcomes[1::2], strict=True))
        losses += sum(first < second for first, second in zip(outcomes[::2], outcomes[1::2], strict=True))
        done += pairs
    return is_proven(wins, losses)
