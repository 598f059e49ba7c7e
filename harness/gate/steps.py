"""Runs both sides of a gate, and sets each variant against its earlier self."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from harness.cassettes.folder_store import FolderStore
from harness.cassettes.staleness import request_lines
from harness.core.errors import CouldNotRun, HarnessError
from harness.core.paths import shown
from harness.core.phrases import counted
from harness.gate import baseline, git
from harness.gate.rules import Ruling, Sides, apply_rules, overall, validate_gate
from harness.project.earlier import LeftOut, experiment_at
from harness.project.experiment import Experiment, Selection, load_experiment
from harness.project.layout import CASSETTES, ProjectFolder, select
from harness.results import folder
from harness.results.about import About
from harness.results.folder import Results
from harness.results.matching import comparable_scenarios, counterparts, digests_of
from harness.results.rows import measures_of
from harness.run.execute import Finished
from harness.run.plan import plan_of
from harness.run.player import Played, Player
from harness.scoring.metrics import SUCCESS
from harness.stats.arms import Arm

GateVerdict = Literal["regressed", "no_regression", "inconclusive", "error"]
_EXIT_STATUS = {"no_regression": 0, "pass": 0, "regressed": 1, "fail": 1, "exit_4": 4}
_BASELINES = "_baseline"  # under cassettes/


@dataclass
class Gate:
    against: str
    before: Results
    after: Finished
    error: HarnessError | None
    diff: list[str]
    left_out: list[LeftOut]
    ran_before: bool  # the baseline was played now, and not read from a run folder
    notes: list[str] = field(default_factory=list)
    sides: list[Sides] = field(default_factory=list)
    rulings: list[Ruling] = field(default_factory=list)
    on_inconclusive: str = "exit_4"

    @property
    def played(self) -> list[About]:
        """The sides that this gate played."""
        return [self.after.results.about, self.before.about] if self.ran_before else [self.after.results.about]

    @property
    def verdict(self) -> GateVerdict:
        return "error" if self.error else overall(self.rulings)

    @property
    def exit_status(self) -> int:
        if self.error:
            return self.error.exit_status
        return _EXIT_STATUS[self.on_inconclusive if self.verdict == "inconclusive" else self.verdict]


class PlaySide(Protocol):
    async def __call__(self, experiment: Experiment, store: FolderStore, heading: str = "") -> Finished: ...


async def run_gate(experiment: Experiment, against: str, play: PlaySide, command: str) -> Gate:
    """`command` is what a message gives as the way to record."""
    validate_gate(experiment)
    if Path(against, folder.SUMMARY).exists():
        gate = await _against_run(experiment, against, play)
    else:
        with tempfile.TemporaryDirectory(prefix="harness-ref-") as then:
            try:
                gate = await _against_ref(experiment, against, Path(then), play, command)
            except HarnessError as error:
                raise error.reworded(f"{shown(Path(then))}/", f"{against}:") from None
    if not gate.error:
        settings = experiment.settings.gate
        critical = [
            scenario.id for scenario in select(experiment.every_scenario, settings.critical, settings.at("critical"))
        ]
        gate.sides = _sides(gate)
        gate.on_inconclusive = settings.inconclusive
        gate.rulings = apply_rules(gate.sides, settings, critical, measures_of(experiment.every_scenario))
    return gate


async def _against_ref(today: Experiment, ref: str, then: Path, play: PlaySide, command: str) -> Gate:
    commit = git.commit_of(today.root, ref)
    git.extract(today.root, commit, today.name, then)
    old, left_out = experiment_at(then, ref, today)
    if any(variant.agent for variant in old.variants):
        await _validate_own_agent(then, ref, today.name, today.selection.model)
    # What the ref lacks is kept apart, for as long as the ref's own cassettes stay the same.
    now, stored = today.root / CASSETTES, then / CASSETTES
    added = now / _BASELINES / git.recordings_id(today.root, commit, today.name)
    after = await play(today, FolderStore(now, [now, stored]), "The working tree:")
    before = await play(old, FolderStore(added, [added, stored, now]), f"The baseline, {ref}:")

    error = after.error or _baseline_error(before, ref, then, command)
    left_out += baseline.files_left_out(then, ref, old, today)
    diff = baseline.diff_of(then, old, today) + _model_diff(before.results, after.results)
    gate = Gate(ref, before.results, after, error, diff, left_out, ran_before=True)
    if before.results.about.live_calls:
        gate.notes.append(
            f"The baseline's new recordings are in {shown(added)}. Commit them, so that CI can replay it."
        )
    elif any(added.rglob("*.json")):
        gate.notes.append(f"The baseline's recordings in {shown(added)} go before those in {ref}.")
    return gate


async def _validate_own_agent(then: Path, ref: str, name: str, model: str | None) -> None:
    """The ref's function imports and reads today's other files. If that changes what it sends, it is no baseline."""
    experiment = load_experiment(ProjectFolder.find(then), name, Selection(model=model))
    replayed: list[Played] = []
    await Player(experiment).play(plan_of(experiment), FolderStore(then / CASSETTES), 1, replayed.append)
    if diff := next((played.trace.ending.diff for played in replayed if played.trace.ending.diff), None):
        raise CouldNotRun(
            "\n".join(
                [
                    f"The agent of {ref} no longer sends what {ref} recorded, so it is no baseline:",
                    *(f"  {line}" for line in diff),
                    "Most likely it imports or reads a file that has changed. Move that text into a template, or run "
                    f"the experiment in a checkout of {ref} and give its run folder to --against.",
                ]
            )
        )


def _baseline_error(before: Finished, ref: str, then: Path, command: str) -> HarnessError | None:
    if not before.error:
        return None
    head = f"The baseline, {ref}, could not be run on today's scenarios."
    failed = [row for row in before.results.rows if row.stop == "error"]
    if all(row.end_reason == "stale" for row in failed):  # a diff would be against today's recordings
        example = f"{failed[0].variant} on {failed[0].scenario}, trial {failed[0].trial}"
        missing = f"It has no recording of {counted(len(failed), 'episode')}, such as {example}."
        return CouldNotRun(f"{head} {missing}\nRecord them:  {command}")
    error = before.error.reworded(f"{shown(then)}/", f"{ref}:")
    error.args = (f"{head}\n{error}",)
    return error


async def _against_run(today: Experiment, against: str, play: PlaySide) -> Gate:
    before = folder.load(Path(against))
    if before.about.evidence:
        raise HarnessError(
            f"{against} stopped once it was decided, which biases it as a baseline. Name a run of fixed size."
        )
    after = await play(today, FolderStore(today.root / CASSETTES))
    error = after.error
    if not error and (errors := before.analysis.errors):
        error = CouldNotRun(f"{errors:,} episodes of {against} ended in an error, so it is no baseline. Run it again.")
    samples = [next(iter(results.traces()), None) for results in (before, after.results)]
    lines = [
        request_lines({"messages": trace.request(trace.turns[0])}) if trace and trace.turns else [] for trace in samples
    ]
    comparable = all(samples) and len({trace.episode.scenario for trace in samples if trace}) == 1 and all(lines)
    diff = baseline.unified(lines[0], lines[1], "the first request") if comparable else []
    diff += _model_diff(before, after.results)
    kept = counterparts(before, after.results).values()
    left_out = [LeftOut.gone(arm.id, against) for key, arm in before.analysis.arms.items() if key not in kept]
    return Gate(against, before, after, error, diff, left_out, ran_before=False)


def _model_diff(before: Results, after: Results) -> list[str]:
    old, new = (
        [f"{key}: {line}" for key, facts in side.about.models.items() for line in request_lines(facts.parameters)]
        for side in (before, after)
    )
    return baseline.unified(old, new, "model settings")


def _sides(gate: Gate) -> list[Sides]:
    before, after = gate.before, gate.after.results
    earlier, (scenarios, notes) = counterparts(before, after), comparable_scenarios(before, after)
    if not earlier or not scenarios:
        what = "scenario is the same" if earlier else "variant is"
        raise HarnessError(
            " ".join([f"No {what} on both sides, so there is nothing to compare with {gate.against}.", *notes])
        )
    gate.left_out += [LeftOut("some scenarios", note) for note in notes]
    old, new = digests_of(before), digests_of(after, as_released=not before.about.release)
    sides = []
    for key, arm in after.analysis.arms.items():
        if key not in earlier:
            won = f"Its success is {sum(SUCCESS.values(arm.scored)):,} of {len(arm.scored):,}."
            gate.left_out.append(LeftOut(arm.id, f"{arm.id} is not in {gate.against}, and was not compared. {won}"))
            sides.append(Sides(arm.id, None, arm))
            continue
        then = Arm(gate.against, before.analysis.arms[earlier[key]].only(scenarios).rows)
        same = all(
            old[earlier[key]].get(place) == digest for place, digest in new[key].items() if place[0] in scenarios
        )
        sides.append(Sides(arm.id, then, arm, unchanged=same))
    return sides
