"""Ranks each variant's causes of failure."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, field

from harness.runs.analysis import Analysis, ArmKey
from harness.scorers.causes import Cause, causes_of, hint_for, sentence_for
from harness.scorers.metrics import SUCCESS
from harness.scorers.transcript import Transcript
from harness.stats.arms import Arm
from harness.stats.classification import Confusion, classification_of
from harness.types import Trace


class Example(Struct, frozen=True):
    scenario: str
    trial: int
    turn: int | None  # as `harness show` counts them
    reply: str


class Ranked(Struct):
    cause: str
    count: int
    sentence: str
    scenarios: list[str]
    hint: str = field(name="mend")
    example: Example


class Failing(Struct, frozen=True):
    variant: str
    model: str
    name: str
    episodes: int  # those with a score
    failed: int
    errors: int
    causes: list[Ranked]
    confusions: list[Confusion]  # of a labelled dataset, the commonest


def why(analysis: Analysis, traces: Iterable[Trace]) -> list[Failing]:
    """Returns each variant's causes, the largest first. An episode counts under each that it has.

    The traces must be in the order of the rows.
    """
    found: dict[ArmKey, dict[str, Ranked]] = {key: {} for key in analysis.arms}
    listed: set[tuple[str, ...]] = set()
    for row, trace in zip(analysis.rows, traces, strict=True):
        own = found[row.model, row.variant]
        for cause in causes_of(trace) if row.cause else ():
            ranked = own[cause.name] = own.get(cause.name) or _first(cause, trace)
            ranked.count += 1
            if (place := (row.model, row.variant, cause.name, row.scenario)) not in listed:
                listed.add(place)
                ranked.scenarios.append(row.scenario)
    return [
        Failing(
            variant=variant,
            model=model,
            name=arm.name,
            episodes=len(SUCCESS.values(arm.scored)),
            failed=sum(bool(row.cause) for row in arm.rows),
            errors=arm.errors,
            causes=sorted(found[model, variant].values(), key=lambda ranked: (-ranked.count, ranked.cause)),
            confusions=classes.commonest_confusions(5) if (classes := classification_of(arm.scored)) else [],
        )
        for (model, variant), arm in analysis.arms.items()
    ]


def _first(cause: Cause, trace: Trace) -> Ranked:
    number, reply = None, ""
    if cause.turn is not None:
        turn, number, _ = Transcript(trace).all_turns[cause.turn]
        reply = turn.reply.message.as_written()
    example = Example(trace.episode.scenario, trace.episode.trial, number, reply)
    return Ranked(cause.name, 0, sentence_for(cause.name), [], hint_for(cause, trace), example)


class Grown(NamedTuple):
    cause: str
    before: int
    now: int
    growth: float  # in its share of the episodes


def causes_that_grew(a: Arm, b: Arm) -> list[Grown]:
    """Returns the causes whose share of episodes grew from A to B. Each shared scenario weighs the same."""
    shared = a.by_scenario.keys() & b.by_scenario.keys()
    counts, growth = (Counter[str](), Counter[str]()), defaultdict[str, float](float)
    for own, arm, sign in zip(counts, (a, b), (-1, 1), strict=True):
        for rows in (rows for name, rows in arm.by_scenario.items() if name in shared):
            for cause in (cause for row in rows for cause in row.causes):
                own[cause] += 1
                growth[cause] += sign / len(rows) / len(shared)
    found = [Grown(name, counts[0][name], counts[1][name], share) for name, share in growth.items() if share > 1e-9]
    return sorted(found, key=lambda each: -each.growth)
