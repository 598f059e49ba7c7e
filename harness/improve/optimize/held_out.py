"""Runs the one winner and the original afresh on the held-out scenarios, and holds the winner to the gate's rules."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harness.config.experiment import Experiment
from harness.gate.rules import RuleResult, Sides, apply_rules, critical_ids
from harness.improve.optimize.editor import EditedAgent
from harness.improve.optimize.episodes import Episodes, Wanted
from harness.improve.optimize.plan import Plan
from harness.runs.collector import ResultCollector, metadata_of
from harness.runs.folder import Results
from harness.runs.rows import measures_of, row_of
from harness.scorers.row import Metric, Row
from harness.stats import confirmation
from harness.stats.arms import Arm, paired
from harness.stats.comparison import Difference, difference_of
from harness.stats.methods import Strata
from harness.stats.sequential import Recheck, recheck

ORIGINAL, OPTIMIZED = "original", "optimized"
_Rows = dict[str, list[Row]]  # of one side, by scenario


class Verdict(NamedTuple):
    results: Results  # of the held-out scenarios alone
    arms: tuple[Arm, Arm]
    difference: Difference | None  # None if the metric is unknown on a side
    attempt: int  # its number among the confirmations on this split
    is_a_gain: bool
    objections: list[RuleResult]  # the gate's rules that it does not keep; they are applied only to a gain

    @property
    def is_confirmed(self) -> bool:
        return self.is_a_gain and not self.objections


class Confirmation:
    def __init__(
        self, experiment: Experiment, plan: Plan, agents: Mapping[str, EditedAgent], episodes: Episodes, budget: int
    ) -> None:
        self._experiment, self._plan, self._agents, self._episodes = experiment, plan, agents, episodes
        self._budget, self._about = budget, metadata_of(experiment)
        self._scenarios = {each.id: each for each in (*plan.held_out, *plan.guards)}
        self._trials = Counter[tuple[str, str]]()

    def run(self, metric: Metric, number: Callable[[], int], searched: Sequence[Mapping[str, Row]]) -> Verdict:
        """`number` counts this attempt. `searched` has the search's episodes of the original, and of the winner."""
        plan = self._plan
        # The sides take turns, so that an endpoint that changes meanwhile does so for both.
        wanted = [self._next(name, each.id) for each in plan.held_out * plan.trials for name in self._agents]
        collector = ResultCollector(self._episodes.runner_for(self._agents, wanted))
        rows = [collector.add(each) for each in self._episodes.run(self._agents, wanted)]
        attempt = number()
        before, after = (Arm(name, [row for row in rows if row.variant == name]) for name in (ORIGINAL, OPTIMIZED))
        pairs = [replace(pair, family=plan.groups[pair.scenario]) for pair in paired(before, after, metric)]
        difference = difference_of(metric, pairs) if pairs else None
        is_a_gain = difference is not None and confirmation.is_confirmed(difference, attempt)
        objections = self._objections(before, after, searched) if is_a_gain else []
        return Verdict(collector.results([]), (before, after), difference, attempt, is_a_gain, objections)

    def _next(self, agent: str, scenario: str) -> Wanted:
        self._trials[agent, scenario] += 1
        return Wanted(agent, self._scenarios[scenario], self._trials[agent, scenario])

    def _add(self, sides: Mapping[str, _Rows], pairs: Sequence[tuple[str, str]]) -> None:
        for finished in self._episodes.run(self._agents, [self._next(*pair) for pair in pairs]):
            episode = finished.trace.episode
            sides[episode.variant].setdefault(episode.scenario, []).append(row_of(finished.trace, self._about))

    def _objections(self, before: Arm, after: Arm, searched: Sequence[Mapping[str, Row]]) -> list[RuleResult]:
        """The search's own episodes flatter the winner, so they decide a rule only where no held-out one can."""
        guards, sides = [each.id for each in self._plan.guards], dict[str, _Rows]()
        for arm, known in zip((before, after), searched, strict=True):
            sides[arm.name] = {name: list(rows) for name, rows in arm.by_scenario.items()}
            sides[arm.name] |= {name: [row] for name, row in known.items()}
        self._add(sides, [(side, name) for name in guards for side in sides if name not in sides[side]])
        whole = [Arm(name, [row for rows in own.values() for row in rows]) for name, own in sides.items()]
        on_held_out = self._rules_on(Sides(OPTIMIZED, before, after))
        decided = [each for each in on_held_out if each.difference or each.mean is not None]
        known_rules = {(each.rule, each.metric.name) for each in decided}
        results = decided + [
            each
            for each in self._rules_on(Sides(OPTIMIZED, whole[0], whole[1]))
            if each.decision == "regressed" or (each.rule, each.metric.name) not in known_rules
        ]
        may_be_open = self._experiment.settings.gate.inconclusive == "pass"
        failed = [each for each in results if each.decision == "regressed"]
        failed += [each for each in results if each.decision == "inconclusive" and not may_be_open]
        if not failed:
            broken = self._rules_on(Sides(OPTIMIZED, None, after, suspects=self._suspects(sides)))
            failed = [each for each in broken if each.rule == "broken" and each.decision != "no_regression"]
        return list({(each.rule, each.metric.name, each.scenario): each for each in failed}.values())

    def _rules_on(self, sides: Sides) -> list[RuleResult]:
        experiment = self._experiment
        settings, measures = experiment.settings, measures_of(experiment.every_scenario)
        return apply_rules([sides], settings.gate, critical_ids(experiment), measures, settings.main_metric)

    def _suspects(self, sides: Mapping[str, _Rows]) -> list[Recheck]:
        """Runs what has fallen far until it is decided, as a gate does. What the budget leaves open is inconclusive."""
        units = self._plan.units
        while True:
            found = (recheck(name, _strata(sides, cases), len(units)) for name, cases in units.items())
            suspects = [each for each in found if each]
            if broken := [each for each in suspects if each.decision == "regressed"]:
                return broken
            cases = dict.fromkeys(case for each in suspects if not each.decision for case in units[each.unit])
            if not cases or self._episodes.count + 2 * len(cases) > self._budget:
                return [each._replace(decision=each.decision or "inconclusive") for each in suspects]
            self._add(sides, [(side, case) for case in cases for side in sides])


def _strata(sides: Mapping[str, _Rows], cases: Sequence[str]) -> Strata:
    def successes(side: str) -> list[np.ndarray]:
        rows = [sides[side][case] for case in cases]
        wins = [sum(bool(row.success) for row in own) for own in rows]
        return [np.array(wins, dtype=float), np.array(list(map(len, rows)), dtype=float)]

    (a, a_trials), (b, b_trials) = successes(ORIGINAL), successes(OPTIMIZED)
    return Strata(a, a_trials, b, b_trials, np.arange(len(cases)))
