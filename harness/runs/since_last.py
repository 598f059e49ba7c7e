"""Finds what changed between a run and the one before it. That is a description, and no test."""

import csv
import io
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import msgspec

from harness.common.errors import HarnessError
from harness.common.files import read_text
from harness.runs import folder
from harness.runs.folder import Results
from harness.runs.history import facts_of_run
from harness.runs.matching import aligned, changed_scenarios
from harness.runs.metadata import RunMetadata
from harness.scorers.metrics import SUCCESS
from harness.scorers.row import Row
from harness.stats.arms import Arm, arms_of
from harness.types import Record


class Earlier(Record, frozen=True, array_like=True):
    """Holds the successes that one variant had in a scenario where it now has another rate."""

    model: str
    variant: str
    scenario: str
    successes: int
    trials: int


class Moved(NamedTuple):
    """Holds one variant's success on the scenarios that both runs have unchanged."""

    name: str
    before: float
    now: float
    better: int  # scenarios
    worse: int


class SinceLast(NamedTuple):
    variants: list[Moved]
    scenarios: list[Earlier]
    agent: list[str]  # the names of its parts that differ
    not_compared: int  # scenarios that are edited, or in which some variant has a result in one run only


def earlier_successes(before: Arm, now: Arm) -> list[Earlier]:
    old, new = before.values(SUCCESS), now.values(SUCCESS)
    moved = [name for name in new if name in old and fmean(old[name]) != fmean(new[name])]
    return [
        Earlier(now.rows[0].model, now.rows[0].variant, name, round(sum(old[name])), len(old[name])) for name in moved
    ]


def since(earlier: Path, results: Results) -> SinceLast | None:
    """Returns None if the earlier run cannot be read. It is only a convenience, which must not stop this one."""
    with suppress(HarnessError, KeyError, ValueError, TypeError, csv.Error):
        facts, rows = facts_of_run(earlier), list(_outcomes_in(earlier))
        about = msgspec.convert(facts["run"], RunMetadata)
        if len(rows) == facts["episodes"] and about.experiment == results.about.experiment:
            return _compared(aligned(Results(about, rows, lambda: iter(())), results.about.tests), results)
    return None


def _outcomes_in(run: Path) -> Iterable[Row]:
    """Reads episodes.csv, which is far quicker than the traces."""
    for cells in csv.DictReader(io.StringIO(read_text(run / folder.EPISODES, None)), restval=""):
        model, variant, scenario = (cells[name].removeprefix("'") for name in ("model", "variant", "scenario"))
        success = float(cells["success"]) if cells["success"] else None
        yield Row(model=model, variant=variant, scenario=scenario, stop=cells["stop"], success=success)


def _compared(before: Results, results: Results) -> SinceLast:
    old_arms, arms = arms_of(before.rows), results.analysis.arms
    names = {row.scenario for row in results.rows}
    same = names & {row.scenario for row in before.rows} - changed_scenarios(before.about, results.about)
    variants, scenarios = [], []
    for key in (key for key in arms if key in old_arms):
        old, new = old_arms[key].values(SUCCESS), arms[key].values(SUCCESS)
        if shared := same & old.keys() & new.keys():
            rates = [(fmean(old[name]), fmean(new[name])) for name in shared]
            counts = sum(now > was for was, now in rates), sum(now < was for was, now in rates)
            variants.append(
                Moved(arms[key].name, fmean(was for was, _ in rates), fmean(now for _, now in rates), *counts)
            )
            scenarios += earlier_successes(old_arms[key].only(shared), arms[key])
    was, now = before.about.agent, results.about.agent
    parts = [name for name in now if was.get(name, now[name]) != now[name]]
    one_sided = {name for _, _, name in _scored(before) ^ _scored(results)}
    return SinceLast(variants, scenarios, parts, len(names - same | one_sided))


def _scored(results: Results) -> set[tuple[str, str, str]]:
    return {(row.model, row.variant, row.scenario) for row in results.rows if row.stop != "error"}
