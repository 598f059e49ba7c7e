"""Matches the variants, scenarios and episodes of two runs."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from harness.common.json_data import digest
from harness.common.phrases import listed
from harness.config.fingerprint import SuiteFingerprint
from harness.runs.analysis import ArmKey
from harness.runs.folder import Results
from harness.runs.metadata import RunMetadata
from harness.runs.older_runs import scenario_prints
from harness.stats.arms import levels_in
from harness.types import Notice

T = TypeVar("T")


def counterparts(before: Collection[ArmKey], after: Collection[ArmKey]) -> dict[ArmKey, ArmKey]:
    """Maps each arm of `after` to the arm of `before` that it succeeds.

    Where no model, or no variant, has kept its name, the first of each side stand for each other.
    """

    def paired(part: int, identity: Callable[[str], object]) -> dict[str, str]:
        old, new = ([key[part] for key in side] for side in (before, after))
        known = {identity(name): name for name in old}
        return {name: known[identity(name)] for name in new if identity(name) in known} or {new[0]: old[0]}

    models, variants = paired(0, str), paired(1, lambda name: frozenset(levels_in(name).items()) or name)
    found = {key: (models.get(key[0], ""), variants.get(key[1], "")) for key in after}
    return {key: earlier for key, earlier in found.items() if earlier in before}


def changed_scenarios(before: RunMetadata, after: RunMetadata) -> set[str]:
    """Returns the scenarios that the two runs ran or scored differently."""
    old, new = scenario_prints(before, after)
    return {name for name in old.keys() & new.keys() if old[name] != new[name]}


def comparable_scenarios(before: Results, after: Results) -> tuple[set[str], list[Notice]]:
    """Returns the scenarios that both runs have in the same form, and notes on the rest."""
    old, new = ({row.scenario for row in side.rows} for side in (before, after))
    changed = changed_scenarios(before.about, after.about) & old & new
    groups = (("changed between the two runs", changed), ("on one side only", old ^ new))
    return (old & new) - changed, [
        Notice("scenarios_left_out", f"Scenarios {why} were not compared: {listed(names)}.")
        for why, names in groups
        if names
    ]


def renumbered(before: SuiteFingerprint, after: SuiteFingerprint) -> dict[str, str]:
    """Returns the new id of each numbered case whose row has moved. One that has lost its number gets another name."""
    moved: dict[str, str] = {}
    for family in before.cases.keys() & after.cases.keys():
        old, new = (
            {name: values for name, values in side.cases[family].items() if _is_numbered(name, values)}
            for side in (before, after)
        )
        rows: dict[str, list[str]] = defaultdict(list)
        for name, values in new.items():
            rows[digest(values, "sorted")].append(name)
        found = {name: same.pop(0) for name, values in old.items() if (same := rows.get(digest(values, "sorted")))}
        taken = set(found.values())
        moved |= {name: found.get(name, f"{name} (removed)") for name in old if name in found or name in taken}
    return {old_id: new_id for old_id, new_id in moved.items() if old_id != new_id}


def _is_numbered(scenario: str, values: Mapping[str, str]) -> bool:
    return scenario.rpartition("@")[2].isdecimal() and values.get("id", digest("")) == digest("")


def aligned(before: Results, current: SuiteFingerprint | None) -> Results:
    """Returns the earlier run with each numbered case under the number that it has now."""
    about = before.about
    if not (about.tests and current and (moved := renumbered(about.tests, current))):
        return before

    def renamed(by_id: Mapping[str, T]) -> dict[str, T]:
        return {moved.get(name, name): value for name, value in by_id.items()}

    def lines() -> Iterator[bytes]:
        for trace in before.traces():
            episode = replace(trace.episode, scenario=moved.get(trace.episode.scenario, trace.episode.scenario))
            yield msgspec.json.encode(replace(trace, episode=episode))

    tests = replace(about.tests, cases={family: renamed(cases) for family, cases in about.tests.cases.items()})
    slices = {column: renamed(values) for column, values in about.slices.items()}
    about = replace(
        about, tests=tests, slices=slices, families=renamed(about.families), fingerprints=renamed(about.fingerprints)
    )
    rows = [replace(row, scenario=moved.get(row.scenario, row.scenario)) for row in before.rows]
    return dataclasses.replace(before, about=about, rows=rows, lines=lines)
