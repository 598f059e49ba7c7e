"""Finds the reasons why good results would not vouch for a change."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.common.phrases import listed
from harness.config.agent_files import linked_prompts
from harness.config.experiment import Experiment
from harness.config.settings import TOLERANCE
from harness.gate import trials
from harness.gate.app_code import unmocked_tools
from harness.gate.baselines import Baseline
from harness.gate.changes import Changes
from harness.gate.refs import Ref
from harness.gate.setup import Setup
from harness.gate.trials import Trials
from harness.runs.analysis import ArmKey
from harness.runs.rows import measures_of
from harness.scorers.row import Row
from harness.types import CRASHES, Notice

Pairs = Mapping[ArmKey, tuple[Trials, Trials]]
"""Holds the baseline's trials and the candidate's, for each variant that is compared."""


def lacking_results(baseline: Baseline) -> list[Notice]:
    return [Notice("results_lacking", f"The agent changed. {text}") for text in baseline.lacking]


def other_models(pairs: Pairs, setup: Setup) -> Iterator[Notice]:
    if setup.changes and setup.changes.touch("address"):  # the change is then meant to reach another
        return
    for asked, old, new in sorted({found for pair in pairs.values() for found in trials.other_models(*pair)}):
        yield Notice(
            "other_model",
            f"Another model answers for {asked}: {old} in {setup.baseline.name}, and {new} here. "
            "So a difference may be the model's.",
        )


def untested_changes(
    pairs: Pairs, head: Experiment, setup: Setup, recorded: Counter[tuple[str, str, str]] | None
) -> list[Notice]:
    texts = [*_overridden(pairs), *_hidden(pairs), *_emptied_measures(pairs, head)]
    if recorded is not None:
        texts += _unproven_crashes(pairs, head, setup.baseline, recorded)
    return [Notice("untested_change", text) for text in dict.fromkeys(texts)]


def unrun_code(head: Experiment, changes: Changes) -> Iterator[Notice]:
    """Is for a gate in which no request and no answer changed."""
    if changes.code and (tools := unmocked_tools(head)):
        yield Notice(
            "code_not_run",
            f"The code in {listed(changes.code)} changed, and no request or answer did. The proxy answers "
            f"{listed(tools)} itself, so the app's code between those calls never ran. To test it, put the tools "
            'under "mock" in variants.yaml.',
        )


def _overridden(pairs: Pairs) -> Iterator[str]:
    for name, *values in (found for pair in pairs.values() for found in trials.changed_parameters(*pair)):
        old, new = (listed(each) or "the experiment's" for each in values)
        yield (
            f"The agent's own {name} went from {old} to {new}, but both sides ran with the one in harness.yaml. "
            "Change it there too, or leave it out there."
        )


def _hidden(pairs: Pairs) -> Iterator[str]:
    """An edit is tested if any variant lets the model see it."""
    for what in sorted(set.intersection(*(trials.hidden_edits(*pair) for pair in pairs.values())) if pairs else ()):
        yield (
            f"The app's own {what} changed, but variants.yaml replaces it, so the change was not tested. "
            "Add a variant that leaves it as it is."
        )


def _rows(side: Trials) -> list[Row]:
    return [trial.row for own in side.values() for trial in own.values()]


def _emptied_measures(pairs: Pairs, head: Experiment) -> Iterator[str]:
    """A rule sees only the episodes that have its measure, so a change could pass by making it empty."""
    gated = {*head.settings.gate.drop, *head.settings.gate.bounds, head.settings.main_metric}
    sides = [[row for pair in pairs.values() for row in _rows(pair[side])] for side in (0, 1)]
    for name in sorted(gated & measures_of(head.every_scenario).keys()) if pairs else ():
        before, after = (sum(row.others.get(name, 0) is None for row in rows) for rows in sides)
        if after / len(sides[1]) > before / len(sides[0]) + TOLERANCE:
            yield (
                f'The measure "{name}" cannot be computed in {after:,} of {len(sides[1]):,} episodes, against '
                f"{before:,} of {len(sides[0]):,} before, so its rule does not cover them."
            )


def _unproven_crashes(
    pairs: Pairs, head: Experiment, baseline: Baseline, recorded: Counter[tuple[str, str, str]]
) -> Iterator[str]:
    """Anything beats an agent that crashes, and only its recording can show that it always did."""
    keys = {scenario.id: scenario.key for scenario in head.scenarios}
    crashed = {
        row.scenario
        for arm, (before, _) in pairs.items()
        for row in _rows(before)
        if row.end_reason in CRASHES and not recorded[*baseline.arms[arm], keys[row.scenario]]
    }
    if crashed:
        yield (
            f"The agent of {baseline.name} crashes in {listed(crashed)}, which {baseline.name} never recorded. "
            "Today's packages may be the cause."
        )


def linked_prompts_of(ref: Ref) -> Iterator[Notice]:
    """A ref's agent runs on the current cases, and so on the current text of a file that they link to."""
    linked = {Path(os.path.relpath(path, ref.head.root)).as_posix() for path in linked_prompts(ref.head)}
    if changed := linked & {part.name for part in ref.changes.agent}:
        text = f"The cases link to {listed(changed)}, so both sides ran its new text. A stored baseline can test that."
        yield Notice("linked_prompt", text)
