"""Chooses the episodes of a gate, until it can decide. docs/statistics.md gives the method."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from harness.runner import PlannedEpisode
from harness.runs.analysis import ArmKey
from harness.scorers.metrics import SUCCESS
from harness.scorers.row import Metric, Row
from harness.stats.methods import Array, Strata
from harness.stats.sequential import Look, Recheck, look, recheck
from harness.types import EpisodeId

BATCH = 10
_ROOM_FOR_TRIALS = 1 << 24


class Side:
    """Holds the episodes of the baseline or of the candidate, by scenario and in the order of their trials."""

    def __init__(self, stored: Mapping[str, Sequence[Row]] | None = None) -> None:
        self.rows: dict[str, list[Row]] = defaultdict(list, {name: list(rows) for name, rows in (stored or {}).items()})
        self.further: dict[str, list[Row]] = defaultdict(list)  # run because it failed, and so in no mean
        self._sums: dict[tuple[str, str], tuple[float, int]] = {}

    def trials(self, scenario: str) -> int:
        return len(self.rows[scenario]) + len(self.further[scenario])

    def good(self, metric: Metric, scenarios: Sequence[str]) -> tuple[Array, Array]:
        """Returns the good episodes of each scenario, and its trials. A score counts as a share of a good episode."""
        for name in scenarios:
            good, counted = self._sums.get((metric.name, name), (0, 0))
            if new := self.rows[name][counted:]:
                total = sum(metric.values(new))
                good += total if metric.better == "higher" else len(new) - total
                self._sums[metric.name, name] = good, counted + len(new)
        goods, trials = np.array([self._sums[metric.name, name] for name in scenarios], dtype=float).T
        return goods, trials

    def successes(self, scenarios: Sequence[str]) -> tuple[Array, Array]:
        """Returns the same for success, with the further trials."""
        wins, trials = self.good(SUCCESS, scenarios)
        further = [self.further[name] for name in scenarios]
        return wins + [sum(bool(row.success) for row in rows) for rows in further], trials + list(map(len, further))


@dataclass(eq=False)
class Lane:
    """Tracks one variant on one model against its baseline. With no `old` the variant is new."""

    name: str
    old: ArmKey | None
    new: ArmKey
    scenarios: list[str]  # all that the candidate runs
    known: dict[str, int]  # those that are compared, each with the trials that must match for it to be unchanged
    units: dict[str, list[str]] = field(default_factory=dict)  # the groups of those that are rechecked, by name
    before: Side = field(default_factory=Side)
    after: Side = field(default_factory=Side)
    unchanged: bool = False
    looks: dict[str, Look] = field(default_factory=dict)  # the latest for each metric
    suspects: list[Recheck] = field(default_factory=list)

    @property
    def is_decided(self) -> bool:
        decisions = [each.decision for each in self.looks.values()]
        return "regressed" in decisions or all(decisions)

    def strata(self, metric: Metric) -> Strata:
        names = list(self.known)
        return Strata(*self.before.good(metric, names), *self.after.good(metric, names), np.arange(len(names)))


class Design(NamedTuple):
    """Says how a gate samples."""

    sequential: Sequence[tuple[Metric, float]] = ()  # the rules that are tested as it goes, with their tolerances
    first_trials: int = 1  # of every scenario, before any test
    baseline_trials: int = 0  # the fewest that a baseline from a git ref gets; 0 for stored results, which cannot grow
    trials_if_copies: int = 1  # how many are run if the first shows that trials are copies


class _Wanted(NamedTuple):
    lane: Lane
    scenario: str
    trial: int
    baseline: bool


class UntilGateDecides:
    """Samples episodes until the gate can decide. Its choices follow from the settings and the outcomes alone."""

    size: int | None = None

    def __init__(
        self,
        experiment: str,
        lanes: list[Lane],
        design: Design,
        is_same: Callable[[Lane], bool] = lambda lane: False,
        has_regressed: Callable[[], bool] = lambda: False,
        on_look: Callable[[Lane], None] = lambda lane: None,
    ) -> None:
        """`has_regressed` applies the rules that are not tested as it goes."""
        self.lanes, self.further = lanes, set[int]()  # the numbers of the episodes that recheck a unit
        self._experiment, self._design = experiment, design
        self._is_same, self._has_regressed, self._on_look = is_same, has_regressed, on_look
        self.met_copies = self._is_rechecking = False
        self._places = {(lane, name): at for at, (lane, name) in enumerate(_pairs(lanes))}
        self._batches = filter(None, self._plan())
        self._asked: list[tuple[_Wanted, PlannedEpisode]] = []

    def next(self, rows: Mapping[int, Row]) -> Iterable[PlannedEpisode] | None:
        if any(rows[planned.number].stop == "error" for _, planned in self._asked):
            return None
        for wanted, planned in self._asked:
            row, side = rows[planned.number], wanted.lane.before if wanted.baseline else wanted.lane.after
            self.met_copies = self.met_copies or row.trials_are_copies
            (side.further if self._is_rechecking else side.rows)[wanted.scenario].append(row)
        self._asked = [(wanted, self._planned(wanted)) for wanted in next(self._batches, [])]
        if self._is_rechecking:
            self.further.update(planned.number for _, planned in self._asked)
        return sorted((planned for _, planned in self._asked), key=lambda planned: planned.baseline) or None

    def _planned(self, wanted: _Wanted) -> PlannedEpisode:
        lane, scenario, trial, baseline = wanted
        place = baseline * len(self._places) + self._places[lane, scenario]
        arm = lane.old if baseline and lane.old else lane.new
        return PlannedEpisode(
            place * _ROOM_FOR_TRIALS + trial, EpisodeId(self._experiment, *arm, scenario, trial), baseline
        )

    def _up_to(self, lane: Lane, trials: Mapping[str, int], sides: Sequence[bool] = (False, True)) -> list[_Wanted]:
        """Returns the episodes that bring each scenario to so many trials, on the sides that can be run."""
        return [
            _Wanted(lane, name, trial, baseline)
            for baseline in sides
            for name, last in trials.items()
            if not baseline or (self._design.baseline_trials and name in lane.known)
            for trial in range((lane.before if baseline else lane.after).trials(name) + 1, last + 1)
        ]

    def _every_scenario(self, trials: int) -> list[_Wanted]:
        def of(lane: Lane, name: str) -> int:
            is_stored = name in lane.known and not self._design.baseline_trials
            return min(trials, lane.known[name]) if is_stored and self._design.sequential else trials

        return [each for lane in self.lanes for each in self._up_to(lane, {n: of(lane, n) for n in lane.scenarios})]

    def _plan(self) -> Iterator[list[_Wanted]]:
        design, compared = self._design, [lane for lane in self.lanes if lane.known]
        yield self._every_scenario(design.first_trials)
        if self.met_copies:
            yield self._every_scenario(design.trials_if_copies)
        yield [wanted for lane in compared if self._is_same(lane) for wanted in self._up_to(lane, lane.known)]
        for lane in compared:
            lane.unchanged = self._is_same(lane)
        changed = [lane for lane in compared if not lane.unchanged]
        for lane in changed if design.sequential and not self.met_copies else ():
            yield self._up_to(lane, dict.fromkeys(lane.known, design.baseline_trials), [True])
            queue = self._queue(lane)
            while not self._look(lane, len(changed) * len(design.sequential)):
                yield list(islice(queue, BATCH))
        has_regressed = any(each.decision == "regressed" for lane in changed for each in lane.looks.values())
        may_run, self._is_rechecking = not (has_regressed or self._has_regressed()), True
        wanted = self._recheck(changed, is_first=True)
        while wanted and may_run:
            yield wanted
            wanted = self._recheck(changed, is_first=False)

    def _queue(self, lane: Lane) -> Iterator[_Wanted]:
        sides = [(lane.after, False), (lane.before, True)] if self._design.baseline_trials else [(lane.after, False)]
        done = {(name, baseline): side.trials(name) for side, baseline in sides for name in lane.known}
        for trial in itertools.count(1):
            yield from (_Wanted(lane, name, trial, side) for (name, side), last in done.items() if trial > last)

    def _look(self, lane: Lane, tests: int) -> bool:
        for metric, tolerance in self._design.sequential:
            if metric.name not in lane.looks or not lane.looks[metric.name].decision:
                seen = look(strata := lane.strata(metric), tolerance, tests)
                is_spent = not self._design.baseline_trials and strata.b_trials.sum() >= 2 * strata.a_trials.sum()
                lane.looks[metric.name] = seen._replace(decision=seen.decision or "inconclusive") if is_spent else seen
        self._on_look(lane)
        return lane.is_decided

    def _recheck(self, lanes: list[Lane], *, is_first: bool) -> list[_Wanted]:
        """Returns one more trial of each unit that has fallen far, unless one is already shown to be broken."""
        units, wanted = sum(len(lane.units) for lane in lanes), []
        for lane in lanes:
            # Only a unit with new trials can have changed since the last round.
            again = {name for each in lane.suspects for name in lane.units[each.unit]}
            chosen = {name: cases for name, cases in lane.units.items() if is_first or not again.isdisjoint(cases)}
            found = (recheck(name, _unit_strata(lane, cases), units) for name, cases in chosen.items())
            lane.suspects = [each for each in found if each]
            cases = [name for each in lane.suspects if not each.decision for name in lane.units[each.unit]]
            wanted += self._up_to(lane, {name: lane.after.trials(name) + 1 for name in cases})
        return [] if any(each.decision == "regressed" for lane in lanes for each in lane.suspects) else wanted


def _pairs(lanes: list[Lane]) -> Iterator[tuple[Lane, str]]:
    return ((lane, name) for lane in lanes for name in lane.scenarios)


def _unit_strata(lane: Lane, cases: list[str]) -> Strata:
    return Strata(*lane.before.successes(cases), *lane.after.successes(cases), np.arange(len(cases)))
