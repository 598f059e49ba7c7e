"""Runs a gate, and compares each variant with its baseline."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Literal

from harness.cassettes.folder_store import FolderStore
from harness.common.errors import CouldNotRun, HarnessError
from harness.common.phrases import counted, listed
from harness.common.platforms import command_line
from harness.config.agent_files import Part, masks_of, outside_git
from harness.gate import doubts
from harness.gate.baselines import Exclusion
from harness.gate.changes import in_terms_of_ref, is_opaque, since_run
from harness.gate.design import design_for, lanes_for, rules_for
from harness.gate.refs import prove, refuse_leaks
from harness.gate.result import Gate
from harness.gate.rules import RuleResult, Sides, apply_rules, critical_ids, overall
from harness.gate.sameness import Sameness
from harness.gate.sampler import Lane, Side, UntilGateDecides
from harness.gate.setup import Setup
from harness.gate.trials import Trials, is_same, trial_of
from harness.runner import FinishedEpisode, RunConfig, plan_of
from harness.runs.analysis import ArmKey
from harness.runs.estimate import Estimate, estimate_for
from harness.runs.execute import ExperimentRun, RunResult, collect_results, end_recording, stores_for
from harness.runs.older_runs import comparable_metadata, comparable_trace
from harness.runs.rows import measures_of
from harness.scorers.metrics import CHECK, SUCCESS
from harness.scorers.row import Row
from harness.stats.arms import Arm
from harness.stats.sequential import trials_to_pass
from harness.types import Notice


class GateRun:
    def __init__(self, setup: Setup, *, until_decided: bool, accepts_test_changes: bool) -> None:
        self._setup, self._head, self._baseline = setup, setup.head, setup.baseline
        self._rules = rules_for(self._head, self._baseline)
        self._design, self._why_fixed = design_for(self._head, self._baseline, self._rules, until_decided=until_decided)
        self._accepts_test_changes = accepts_test_changes
        ref, policy = self._baseline.ref, setup.policy(accepts_test_changes=accepts_test_changes)
        self._stores = ref.stores(policy) if ref else (FolderStore(self._head, policy=policy),)
        self._trials: dict[ArmKey, Trials] = defaultdict(dict)  # the candidate's
        self._is_opaque = is_opaque(self._head)
        self._sameness = Sameness(
            setup.base, setup.changes, is_opaque=self._is_opaque, reads_outside_git=bool(outside_git(self._head))
        )

    async def estimate(self, *, fresh: bool, runs_commands: bool = True) -> Estimate:
        """Estimates what recording would take. A sequential gate is taken to meet a harmless edit."""

        async def of(side: int, trials: int) -> Estimate:
            store, not_run = self._stores[side], self._baseline.not_run
            experiment = replace(store.experiment, repeat=trials)
            episodes = ((planned, planned.episode) for planned in plan_of(experiment))
            plan = (planned for planned, it in episodes if ((it.model, it.variant), it.scenario) not in not_run)
            return await estimate_for(
                experiment, *stores_for(store, fresh=fresh), plan=plan, runs_commands=runs_commands
            )

        design, drift = self._design, self._setup.drift
        trials = old_trials = design.first_trials
        has_changed = bool(drift and drift.agent)
        if design.sequential and (has_changed or fresh):
            stored = [list(each.values()) for own in self._baseline.trials.values() for each in own.values()]
            rates, known = [fmean(bool(trial.row.success) for trial in each) for each in stored], design.baseline_trials
            if self._baseline.ref:
                successes = (await of(1, known)).successes
                rates = [fmean(successes.get(scenario.id) or [0.5]) for scenario in self._head.scenarios]
            if rates:
                known = known or min(map(len, stored))
                trials = max(trials, trials_to_pass(rates, known, design.sequential[0][1]))
            old_trials = max(trials, known)
        estimate = await of(0, trials)
        if trials > design.first_trials:
            estimate.remark = " That is a guess for a harmless edit. It stops once it can decide, often much sooner."
        if self._baseline.ref and has_changed:  # otherwise the head's recordings serve the baseline too
            estimate.include(await of(1, old_trials))
        return estimate

    async def run(self, config: RunConfig) -> Gate:
        ref, recorded = self._baseline.ref, None
        if self._setup.is_black_box and (ref or not config.live):
            raise HarnessError(
                "The agent is a black box, which can change unseen. So its gate asks it afresh, and compares that with "
                f"a stored baseline:  {command_line('harness', 'gate', self._head.name, '--record')}"
            )
        if ref and (ref.changes.agent or ref.changes.shares_files or self._is_opaque):
            recorded = await prove(ref, config.jobs)
        if config.live:
            config.progress.say(str(await self.estimate(fresh=config.live.fresh, runs_commands=False)))
        may_differ = ref and (ref.changes.agent or ref.changes.shares_files)
        lanes = list(lanes_for(self._head, self._baseline, self._design, recorded if may_differ else None))
        runs = [ExperimentRun(store, config) for store in self._stores]
        sampler = UntilGateDecides(
            self._head.name,
            lanes,
            self._design,
            self._is_same,
            has_regressed=lambda: overall(self._judged(list(map(self._sides, lanes)))) == "regressed",
            on_look=lambda lane: config.progress.say(_progress(lane)) if config.live else None,
        )

        def collect(run: ExperimentRun, finished: FinishedEpisode) -> Row:
            row = run.collector.add(finished, is_kept=finished.number not in sampler.further)
            return self._see(run, finished, is_old=run is not runs[0]) or row

        await collect_results(sampler, config, *runs, collect=collect)
        if ref:
            refuse_leaks(ref.checkout)
        is_sequential = any(lane.looks for lane in lanes) or (bool(self._design.sequential) and not sampler.met_copies)
        results = [run.finished(sequential=is_sequential) for run in runs]
        gate = self._unjudged(results, config)
        if any(result.error for result in results):
            return gate
        for store in self._stores if config.live else ():
            end_recording(store)
        return self._with_verdict(gate, lanes, recorded)

    def _see(self, run: ExperimentRun, finished: FinishedEpisode, *, is_old: bool) -> Row | None:
        """Notes an episode, and returns its row as it is compared, if it is."""
        trace, episode, baseline = finished.trace, finished.trace.episode, self._baseline
        agent, about = run.runner.prepared_for(episode).variant.agent, run.collector.about
        if trace.ending.kind == "error":
            self._sameness.see_stale(trace)
            return None
        arm = (episode.model, episode.variant)
        if is_old:
            arm = next(new for new, old in baseline.arms.items() if old == arm)
        elif episode.scenario in baseline.shared.get(arm, ()):
            self._sameness.see(finished, agent)
        if not (scoring := baseline.shared.get(arm, {}).get(episode.scenario)):
            return None
        if baseline.results:
            trace, about = (
                comparable_trace(trace, baseline.results.about),
                comparable_metadata(about, baseline.results.about),
            )
        trial = trial_of(trace, about, agent, scoring)
        (baseline.trials if is_old else self._trials)[arm].setdefault(episode.scenario, {})[episode.trial] = trial
        return trial.row

    def _is_same(self, lane: Lane) -> bool:
        before, after = self._baseline.trials[lane.new], self._trials[lane.new]
        return all(
            number in before[name] and is_same(before[name][number], trial)
            for name in lane.known
            for number, trial in after[name].items()
        )

    def _sides(self, lane: Lane) -> Sides:
        def arm(name: str, side: Side) -> Arm:
            return Arm(name, [row for scenario in lane.known for row in side.rows[scenario]])

        before = arm(self._baseline.name, lane.before) if lane.known else None
        whole = Arm(lane.name, [row for scenario in lane.scenarios for row in lane.after.rows[scenario]])
        return Sides(
            lane.name, before, arm(lane.name, lane.after), lane.unchanged, lane.looks, lane.suspects, whole, lane.units
        )

    def _judged(self, sides: list[Sides]) -> list[RuleResult]:
        rules, is_mixed = self._rules, any(each.looks for each in sides)
        critical, measures = critical_ids(self._head), measures_of(self._head.every_scenario)
        fixed_trials = self._design.first_trials if is_mixed else None
        return apply_rules(sides, rules.settings, critical, measures, rules.main_metric, fixed_trials)

    def _unjudged(self, results: list[RunResult], config: RunConfig) -> Gate:
        setup, baseline, after = self._setup, self._baseline, results[0]
        before = results[1].results if baseline.ref else baseline.results
        changes = setup.changes or since_run(baseline.results or after.results, after.results)
        error, notes = after.error or self._error_of_ref(results[-1], config), list(setup.notes)
        failed = [row for result in results for row in result.results.rows if row.stop == "error"]
        leaves_agent = not setup.is_black_box and self._sameness.is_proven(has_errors=bool(error))
        if error and leaves_agent and not changes.tests_differ and all(row.end_reason == "stale" for row in failed):
            text = "The base's agent has episodes with no recording, so any standing gap is unknown. To record them:"
            error, notes = None, [*notes, Notice("not_replayed", text, config.command)]
        trusted = self._stores[0].policy.trusted_masks or frozenset()
        if error and not self._accepts_test_changes and (masks := masks_of(self._head) - trusted):
            text = f"A new mask could hide an edit, so it counts only with --accept-test-changes: {listed(masks)}."
            notes.append(Notice("new_masks", text))
        kind: Literal["stored", "ref", "run"] = "ref" if baseline.ref else "run" if baseline.results else "stored"
        return Gate(
            baseline.name,
            kind,
            before,
            after,
            error,
            changes,
            base=setup.base.base.name if setup.base else "",
            left_out=list(baseline.left_out),
            notes=notes,
            replaced=setup.replaced,
            leaves_agent=leaves_agent,
            on_inconclusive=self._rules.settings.inconclusive,
            accepts_test_changes=self._accepts_test_changes,
        )

    def _error_of_ref(self, before: RunResult, config: RunConfig) -> HarnessError | None:
        if not (before.error and (ref := self._baseline.ref)):
            return None
        problem = f"The baseline, {ref.checkout.name}, could not be run on the current scenarios."
        failed = [row for row in before.results.rows if row.stop == "error"]
        if all(row.end_reason == "stale" for row in failed):  # a diff would be against the head's recordings
            example = f"{failed[0].variant} on {failed[0].scenario}, trial {failed[0].trial}"
            missing = f"It has no recording of {counted(len(failed), 'episode')}, such as {example}."
            return CouldNotRun(f"{problem} {missing}\nRecord them:  {config.command}")
        return CouldNotRun(f"{problem}\n{in_terms_of_ref(str(before.error), ref.checkout, self._head.root)}")

    def _with_verdict(self, gate: Gate, lanes: list[Lane], recorded: Counter[tuple[str, str, str]] | None) -> Gate:
        arms, changes, baseline = gate.after.results.analysis.arms, gate.changes, self._baseline
        sides = [replace(self._sides(lane), whole=arms[lane.new]) for lane in lanes if lane.new in arms]
        rule_results, compared = self._judged(sides), [lane for lane in lanes if lane.known]
        if any(not lane.unchanged for lane in compared) and not changes.agent:
            if changes.shares_files:
                changes = replace(changes, agent=[Part("unknown", "a file that it shares with the tools")])
            elif self._is_opaque and not self._setup.base and gate.kind == "stored":
                changes = replace(changes, agent=[Part("unknown", "its requests or its answers")])
        pairs = {lane.new: (baseline.trials[lane.new], self._trials[lane.new]) for lane in compared}
        untested = [*changes.untested, *(doubts.lacking_results(baseline) if changes.agent else ())]
        untested += doubts.linked_prompts_of(baseline.ref) if baseline.ref else ()
        incomparable = list(doubts.other_models(pairs, self._setup))
        if not compared and (changes.agent or self._is_opaque):
            text = f"No scenario can be compared with {baseline.name}, so nothing is known about the agent."
            incomparable.append(Notice("nothing_compared", text))
        notes, gaps = [*gate.notes, *self._notes(lanes)], []
        if compared and all(lane.unchanged for lane in compared):
            untested += doubts.unrun_code(self._head, changes)
        if gate.leaves_agent:
            gaps = [
                result
                for result in rule_results
                if result.decision != "no_regression" and not (result.bound and changes.tests_differ)
            ]
            notes, incomparable = [*notes, *incomparable], []
        if changes.agent or not gate.leaves_agent:  # recordings do not show what an override hides
            untested += doubts.untested_changes(pairs, self._head, self._setup, recorded)
        return replace(
            gate,
            changes=replace(changes, untested=untested),
            left_out=[*gate.left_out, *self._not_compared(lanes, arms)],
            notes=notes,
            sides=sides,
            rule_results=[result for result in rule_results if not any(result is gap for gap in gaps)],
            gaps=gaps,
            incomparable=incomparable,
        )

    def _notes(self, lanes: list[Lane]) -> Iterator[Notice]:
        has_no_looks = self._design.sequential and not any(lane.looks or lane.unchanged for lane in lanes)
        if reason := self._why_fixed or ("trials are copies" if has_no_looks and self._baseline.ref else ""):
            yield Notice("fixed_size", f"This gate had a fixed size, since {reason}.")
        if new := self._rules.new:
            yield Notice("new_rules", f"The baseline has no {listed(new)}, so the rule on that was not applied.")

    def _not_compared(self, lanes: list[Lane], arms: dict[ArmKey, Arm]) -> Iterator[Exclusion]:
        def won(arm: Arm) -> str:
            return f"{sum(SUCCESS.values(arm.scored)):,} of {len(arm.scored):,}"

        baseline = self._baseline
        for lane, arm in ((lane, arms[lane.new]) for lane in lanes if lane.new in arms):
            new = [name for name in lane.scenarios if name not in lane.known]
            if not lane.old:
                why = f"{lane.name} is not in {baseline.name}, and was not compared. Its success is {won(arm)}."
                yield Exclusion(lane.name, why)
            elif new and not baseline.results:
                why = f"These are not in {baseline.name}, and were not compared: {listed(new)}."
                yield Exclusion("new scenarios", f"{why} The success of {lane.name} on them is {won(arm.only(new))}.")
            checks = {
                name
                for scenario in self._head.scenarios
                if (scoring := baseline.shared.get(lane.new, {}).get(scenario.id))
                for name in scenario.checks.keys() - set(scoring.checks)
            }
            for name in sorted(checks):
                scores = [value for row in arm.scored if (value := row.others.get(CHECK + name)) is not None]
                passes = f"{lane.name} passes it in {sum(scores):,} of {len(scores):,}."
                why = f'The check "{name}" is new, and was not compared. {passes}'
                yield Exclusion("new checks", why)


def _progress(lane: Lane) -> str:
    a, m, b, n, _ = lane.strata(SUCCESS)
    return (
        f"{lane.name}: success {(b / n).mean():.0%} in {counted(int(n.sum()), 'episode')}, "
        f"against {(a / m).mean():.0%} in {m.sum():,.0f}; {'decided' if lane.is_decided else 'going on'}."
    )
