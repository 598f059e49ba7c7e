"""Which one of several hunks did the harm. docs/statistics.md gives the method."""

import itertools
import math
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from harness.stats import methods

_LEAD = 3
_MOST_TO_HALVE = 20  # pairs
_MOST_TO_CONFIRM = 40


class Duel(NamedTuple):
    """The hunks that are reverted on each of two sides."""

    sides: tuple[tuple[int, ...], tuple[int, ...]]


Play = Callable[[Duel, int, int], Awaitable[list[tuple[bool, bool]]]]
"""Takes a duel, the pairs that it has had and how many more it needs. Gives for each pair which sides were good."""


class Found(NamedTuple):
    hunk: int | None
    episodes: int
    wins: int  # pairs of the last duel in which only the revert was good
    losses: int


def likely_and_most_episodes(hunks: int) -> tuple[int, int]:
    halvings = math.ceil(math.log2(hunks))
    return 2 * (5 * halvings + 11), 2 * (_MOST_TO_HALVE * halvings + _MOST_TO_CONFIRM)


async def search(hunks: int, play: Play) -> Found:
    """It never asks for more pairs at once than it is sure to need."""
    suspects, pairs = tuple(range(hunks)), 0
    while len(suspects) > 1:
        halves, lead, played = (suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]), 0, 0
        while abs(lead) < _LEAD and played < _MOST_TO_HALVE:
            outcomes = await play(Duel(halves), played, min(_LEAD - abs(lead), _MOST_TO_HALVE - played))
            lead += sum(int(first) - int(second) for first, second in outcomes)
            played += len(outcomes)
        suspects, pairs = halves[0 if lead >= 0 else 1], pairs + played
    wins = losses = played = 0
    while not _is_proven(wins, losses) and played < _MOST_TO_CONFIRM:
        needed = next(more for more in itertools.count(1) if _is_proven(wins + more, losses))
        outcomes = await play(Duel((suspects, ())), played, min(needed, _MOST_TO_CONFIRM - played))
        wins += sum(reverted and not kept for reverted, kept in outcomes)
        losses += sum(kept and not reverted for reverted, kept in outcomes)
        played += len(outcomes)
    return Found(suspects[0] if _is_proven(wins, losses) else None, 2 * (pairs + played), int(wins), int(losses))


def _is_proven(wins: int, losses: int) -> bool:
    return wins > losses and methods.e_value(wins, losses) >= methods.DECISIVE
