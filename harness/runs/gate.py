"""Runs both sides of a gate, and sets each variant against its earlier self."""

import hashlib
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from harness.errors import CouldNotRun, HarnessError
from harness.models.stale import request_lines
from harness.runs import baseline, folder, git
from harness.runs.execute import Finished, Watcher, execute, ledger_for
from harness.runs.folder import Results
from harness.runs.lint import check_gate
from harness.runs.options import Options
from harness.runs.player import Shelf
from harness.runs.rows import measures_of
from harness.scoring.analysis import ArmKey
from harness.scoring.arms import Arm, levels_in
from harness.scoring.gate import Check, Sides, run_checks
from harness.scoring.verdict import judge
from harness.spec.experiment import Experiment
from harness.spec.project import Project, select
from harness.spec.source import shown
from harness.words import listed


@dataclass
class Gate:
    against: str
    before: Results
    after: Finished
    error: HarnessError | None
    diff: list[str]
    notes: list[str]
    ran_before: bool  # the baseline was played now, and not read from a run folder
    sides: list[Sides] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)


async def run_gate(
    project: Project, experiment: Experiment, against: str, options: Options, out: Path, watcher: Watcher
) -> Gate:
    if options.until_decided:
        raise HarnessError("A gate's tests need a size that is fixed beforehand. Leave out --until-decided.")
    check_gate(experiment)
    command = options.recording_command("gate", experiment.name, "--against", against)
    if Path(against, folder.SUMMARY).exists():
        gate = await _against_run(project, experiment, against, options, out, watcher, command)
    else:
        with tempfile.TemporaryDirectory(prefix="harness-ref-") as then:
            try:
                gate = await _against_ref(project, experiment, against, Path(then), options, out, watcher, command)
            except HarnessError as error:
                raise error.reworded(f"{shown(Path(then))}/", f"{against}:") from None
    if not gate.error:
        settings = experiment.settings.gate
        critical = [
            scenario.id for scenario in select(experiment.every_scenario, settings.critical, settings.at("critical"))
        ]
        gate.sides = _sides(gate)
        gate.checks = run_checks(gate.sides, settings, critical, measures_of(experiment.every_scenario))
    return gate


async def _against_ref(
    project: Project,
    today: Experiment,
    ref: str,
    then: Path,
    options: Options,
    out: Path,
    watcher: Watcher,
    command: str,
) -> Gate:
    git.extract(project.root, ref, today.name, then)
    old, notes = baseline.experiment_at(then, ref, today, options.model)
    ledger, own = ledger_for(today, options), out / folder.BASELINE
    if options.record:
        watcher.say("The working tree:")
    after = await execute(today, Shelf(project.root, [project.root, then]), options, ledger, watcher, command)
    if options.record:
        watcher.say(f"The baseline, {ref}:")
    before = await execute(old, Shelf(own, [own, then, project.root]), options, ledger, watcher, command)
    error = after.error or (before.error and before.error.reworded(f"{shown(then)}/", f"{ref}:"))
    if error and not after.error:
        error.args = (f"The baseline, {ref}, could not be run on today's scenarios.\n{error}",)

    notes += baseline.not_compared(then, ref, old, today)
    diff = baseline.diff_of(then, old, today) + _model_diff(before.results, after.results)
    return Gate(ref, before.results, after, error, diff, notes, ran_before=True)


async def _against_run(
    project: Project, today: Experiment, against: str, options: Options, out: Path, watcher: Watcher, command: str
) -> Gate:
    if Path(against).resolve() == out.resolve():
        raise HarnessError("--out would overwrite the run that --against names. Choose another folder.")
    before = folder.load(Path(against))
    if before.about.evidence:
        raise HarnessError(
            f"{against} stopped once it was decided, which biases it as a baseline. Name a run of fixed size."
        )
    after = await execute(today, Shelf(project.root), options, ledger_for(today, options), watcher, command)
    error = after.error
    if not error and (errors := before.analysis.errors):
        error = CouldNotRun(f"{errors:,} episodes of {against} ended in an error, so it is no baseline. Run it again.")
    samples = [next(iter(results.traces()), None) for results in (before, after.results)]
    lines = [
        request_lines({"messages": trace.request(trace.turns[0])}) if trace and trace.turns else [] for trace in samples
    ]
    comparable = all(samples) and len({trace.episode.scenario for trace in samples if trace}) == 1 and all(lines)
    diff = baseline.unified(lines[0], lines[1], "the first request") * comparable + _model_diff(before, after.results)
    kept = {variant for _, variant in after.results.analysis.arms}
    notes = [
        f"{name} is only in {against}, and was not compared."
        for name in dict.fromkeys(variant for _, variant in before.analysis.arms)
        if name not in kept
    ]
    return Gate(against, before, after, error, diff, notes, ran_before=False)


def _model_diff(before: Results, after: Results) -> list[str]:
    old, new = (
        [f"{key}: {line}" for key, facts in side.about.models.items() for line in request_lines(facts.parameters)]
        for side in (before, after)
    )
    return baseline.unified(old, new, "model settings")


def counterparts(before: Results, after: Results) -> dict[ArmKey, ArmKey]:
    """For each arm of `after`, the arm of `before` that it succeeds. A lone model succeeds a lone model."""
    lone = len(before.about.models) == len(after.about.models) == 1

    def identity(key: ArmKey) -> object:
        return "" if lone else key[0], frozenset(levels_in(key[1]).items()) or key[1]

    earlier = {identity(key): key for key in before.analysis.arms}
    return {key: earlier[identity(key)] for key in after.analysis.arms if identity(key) in earlier}


def comparable_scenarios(before: Results, after: Results) -> tuple[set[str], list[str]]:
    """The scenarios that both runs have in the same form, and a note on the rest."""
    old, new = ({row["scenario"] for row in side.rows} for side in (before, after))
    prints = before.about.fingerprints, after.about.fingerprints
    changed = {
        name for name in old & new if all(name in side for side in prints) and prints[0][name] != prints[1][name]
    }
    groups = (("changed between the two runs", changed), ("on one side only", old ^ new))
    return (old & new) - changed, [
        f"Scenarios {why} were not compared: {listed(names)}." for why, names in groups if names
    ]


def _sides(gate: Gate) -> list[Sides]:
    before, after = gate.before, gate.after.results
    earlier, (scenarios, notes) = counterparts(before, after), comparable_scenarios(before, after)
    if not earlier or not scenarios:
        what = "scenario is the same" if earlier else "variant is"
        raise HarnessError(
            " ".join([f"No {what} on both sides, so there is nothing to compare with {gate.against}.", *notes])
        )
    gate.notes += notes
    old, new = _digests(before), _digests(after)
    sides = []
    for key, arm in after.analysis.arms.items():
        if key not in earlier:
            gate.notes.append(f"{arm.id} is not in {gate.against}, and was not compared.")
            sides.append(Sides(arm.id, None, arm))
            continue
        then = Arm(gate.against, before.analysis.arms[earlier[key]].only(scenarios).rows)
        same = all(
            old[earlier[key]].get(place) == digest for place, digest in new[key].items() if place[0] in scenarios
        )
        sides.append(Sides(arm.id, then, arm, unchanged=same))
    return sides


def _digests(results: Results) -> dict[ArmKey, dict[tuple[str, int], bytes]]:
    """For each episode, a hash of its requests and its verdict."""
    digests: dict[ArmKey, dict[tuple[str, int], bytes]] = {}
    for trace in results.traces():
        episode, sent = trace.episode, (trace.messages, trace.options, [turn.request for turn in trace.turns])
        facts = results.about.models[episode.model].parameters, sent, judge(trace), trace.measures
        digest = hashlib.sha256(msgspec.json.encode(facts, order="sorted")).digest()
        digests.setdefault((episode.model, episode.variant), {})[episode.scenario, episode.trial] = digest
    return digests
