"""Finds the hunk that caused a regression, by running the agent with parts of the change reverted."""

import dataclasses
import difflib
import itertools
import math
import os
import shutil
from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack, nullcontext, suppress
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from harness.cassettes.exchange import MemoryStore, Policy
from harness.cassettes.folder import CassetteFolder
from harness.cassettes.folder_store import FolderStore
from harness.common.errors import ConfigError, CouldNotRun, HarnessError
from harness.common.files import read_text
from harness.common.json_data import digest
from harness.common.phrases import counted
from harness.common.redaction import MARK, redacted
from harness.config.checkout import Checkout
from harness.config.project import find_settings
from harness.gate.old_agent import experiment_at
from harness.gate.refs import Ref, refuse_leaks
from harness.gate.rules import tested_rules
from harness.runner import PlannedEpisode, RunConfig, Runner, evaluate_plan, plan_of
from harness.runs.collector import metadata_of
from harness.runs.estimate import Estimate
from harness.runs.rows import measures_of, row_of
from harness.scorers.row import Metric, Row
from harness.stats.sequential import Duel, likely_and_most_episodes, search
from harness.types import EpisodeId, Record


class Hunk(Record, frozen=True):
    file: str  # from the project's root
    line: int  # in the working tree's file
    removed: str
    added: str


class _Edit(NamedTuple):
    path: str  # from the top of the repository
    start: int
    end: int  # among the working tree's lines
    old: list[str]


class Patch:
    def __init__(self, against: Ref) -> None:
        top, base_top, root = Path(against.checkout.head_top), Path(against.checkout.top), against.head.root.resolve()
        self._top, self._changed = top, against.changed_files()
        suspects = [name for name in self._changed if top / name in _files_of_agent(against)]
        # A new file can only matter through an edit that names it, and reverting it alone would break that.
        suspects = [name for name in suspects if (base_top / name).exists()] or suspects
        self._existed = {name for name in suspects if (base_top / name).exists()}
        self._head_lines = {name: _lines(top / name) for name in suspects}
        self._edits, self.hunks = list[_Edit](), list[Hunk]()
        self._private = against.changes.private
        for name, current in self._head_lines.items():
            old = _lines(base_top / name)
            for kind, *span, start, end in difflib.SequenceMatcher(None, old, current, autojunk=False).get_opcodes():
                if kind != "equal":
                    self._edits.append(edit := _Edit(name, start, end, old[span[0] : span[1]]))
                    file = Path(os.path.relpath(top / name, root)).as_posix()
                    removed, added = ("".join(lines).rstrip("\n") for lines in (edit.old, current[start:end]))
                    self.hunks.append(Hunk(file, start + 1, removed, added))

    def as_shown(self, index: int) -> Hunk:
        hunk = self.hunks[index]
        return Hunk(hunk.file, hunk.line, MARK, MARK) if hunk.file in self._private else redacted(hunk)

    def write(self, checkout: Checkout, reverted: Collection[int]) -> None:
        """Makes a checkout of the ref hold the working tree's files, with these hunks reverted."""
        for name in self._changed:
            source, target = self._top / name, Path(checkout.top, name)
            edits = [edit for at, edit in enumerate(self._edits) if at in reverted and edit.path == name]
            target.parent.mkdir(parents=True, exist_ok=True)
            if not target.is_dir():
                target.unlink(missing_ok=True)
            if source.is_file() and (not edits or name in self._existed):
                shutil.copy(source, target)
            if edits and name in self._existed:
                lines = list(self._head_lines[name])
                for edit in reversed(edits):
                    lines[edit.start : edit.end] = edit.old
                target.write_bytes("".join(lines).encode())


def _files_of_agent(against: Ref) -> set[Path]:
    root, parts = against.head.root.resolve(), against.changes.agent
    found = {Path(os.path.normpath(root / part.name)) for part in parts if part.kind == "file"}
    if any(part.kind == "tools" for part in parts):
        found |= {path for path in (root / "scenarios").rglob("*") if path.suffix in (".yaml", ".yml", ".json")}
    if any(part.kind in ("model", "address", "tips") for part in parts):
        found.add(find_settings(root))
    return found


def _lines(path: Path) -> list[str]:
    """Returns the file's lines, or none if it is missing or is not text."""
    with suppress(ConfigError):
        return [f"{line}\n" for line in read_text(path).removesuffix("\n").split("\n")]
    return []


_NOT_CAUSED_BY_THE_REVERT = ("endpoint", "too_long", "cap", "stale", "sandbox", "aside", "system")


class Blame(Record, frozen=True, omit_defaults=False):
    hunk: Hunk | None
    episodes: int
    hunks: int
    wins: int = 0
    losses: int = 0
    live_calls: int = 0


class _Side(NamedTuple):
    runner: Runner
    folder: CassetteFolder


class BlameSearch:
    def __init__(self, against: Ref, folder: Path, config: RunConfig) -> None:
        """Keeps its recordings under `folder`, so that the search can be resumed."""
        self._against, self._patch = against, Patch(against)
        self._config = dataclasses.replace(config, cluster=None, workers=None)  # its checkouts are edited in place
        if not self._patch.hunks:
            raise HarnessError(
                f"No text of the agent differs from {against.checkout.name}, so there is nothing to blame."
            )
        self._folder = folder / digest(self._patch.hunks)
        self._metrics: list[Metric] = []  # the rates and scores that the gate has rules on
        self._affected: list[EpisodeId] = []
        self._checkouts: list[Checkout] = []
        self._duel: tuple[Duel, list[_Side | None]] | None = None
        self._live_calls = 0

    async def estimate(self) -> tuple[Estimate, int]:
        """Returns the estimate for one plainly harmful hunk, and the most episodes that the search can take."""
        self._affected = await self._find_affected()
        head, (likely, most) = self._against.head, likely_and_most_episodes(len(self._patch.hunks))
        estimate, runner = Estimate(head), Runner(head, MemoryStore(), RunConfig())
        for episode in islice(itertools.cycle(self._affected), likely):
            estimate.add(episode.model, runner.prepared_for(episode))
        return estimate, most

    async def run(self) -> Blame:
        estimate, most = await self.estimate()
        hunks, live = self._patch.hunks, self._config.live
        self._config.progress.say(
            f"{counted(len(hunks), 'hunk')}. {estimate} It ends by {most} episodes at the latest."
        )
        if live and live.fresh:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._config.progress.start(None)
        with ExitStack() as stack:
            self._checkouts = [stack.enter_context(self._against.another_checkout()) for _ in range(2)]
            found = await search(len(hunks), self._run_episodes)
        return Blame(
            None if found.hunk is None else self._patch.as_shown(found.hunk),
            found.episodes,
            len(hunks),
            found.wins,
            found.losses,
            self._live_calls,
        )

    def _goodness(self, row: Row) -> float:
        """Returns 0 if the episode is bad by any rate, and else the product of its scores."""
        values = ((metric.read(row), metric.better) for metric in self._metrics)
        return math.prod(
            value if better == "higher" else 1 - value
            for value, better in values
            if value is not None and 0 <= value <= 1
        )

    async def _find_affected(self) -> list[EpisodeId]:
        """Returns the scenarios that got worse in the gate's recordings, worst first, or all if none is recorded."""
        against, sides = self._against, list[dict[EpisodeId, list[Row]]]()
        for store in against.stores(Policy()):
            experiment = store.experiment
            about, replay = metadata_of(experiment), RunConfig(jobs=self._config.jobs)
            recorded = (planned for planned in plan_of(experiment) if store.load(planned.episode, unfinished=False))
            finished = await evaluate_plan(recorded, Runner(experiment, store, replay), replay)
            sides.append(defaultdict(list))
            for trace in (each.trace for each in finished if each.trace.ending.kind != "error"):
                sides[-1][replace(trace.episode, trial=1)].append(row_of(trace, about))
        rows = [row for side in sides for trials in side.values() for row in trials]  # which show what is a rate
        rules = tested_rules(
            against.head.settings.gate,
            rows,
            measures_of(against.head.every_scenario),
            against.head.settings.main_metric,
        )
        self._metrics = [metric for metric, _ in rules if metric.kind in ("rate", "score")]
        at_head, at_base = (
            {episode: list(map(self._goodness, trials)) for episode, trials in side.items()} for side in sides
        )
        drops = {episode: fmean(at_base.get(episode) or [1]) - fmean(good) for episode, good in at_head.items()}
        every = [planned.episode for planned in plan_of(against.head) if planned.episode.trial == 1]
        worse = [episode for episode in every if drops.get(episode, 0) > 0]
        worst = max(drops.values(), default=0)
        return sorted((each for each in worse if drops[each] >= worst / 2), key=lambda each: -drops[each]) or every

    def _begin(self, duel: Duel) -> list[_Side | None]:
        """Returns a runner for each side, or None where the revert leaves files that cannot be loaded."""
        if not self._duel or self._duel[0] != duel:
            head, runners = self._against.head, list[_Side | None]()
            for side, (checkout, reverted) in enumerate(zip(self._checkouts, duel.sides, strict=True)):
                self._patch.write(checkout, reverted)
                try:
                    experiment = experiment_at(checkout, checkout.counterpart(head.root), head).experiment
                    store = FolderStore(experiment, CassetteFolder(self._folder / f"{digest(duel)}-{side}", head.name))
                    runners.append(_Side(Runner(experiment, store, self._config), store.folder))
                except ConfigError:
                    runners.append(None)
            self._duel = duel, runners
        return self._duel[1]

    async def _run_episodes(self, duel: Duel, start: int, count: int) -> list[tuple[bool, bool]]:
        affected = self._affected
        plan = [
            PlannedEpisode(at, replace(affected[at % len(affected)], trial=at // len(affected) + 1))
            for at in range(start, start + count)
        ]
        sides = []
        for side, runner in enumerate(self._begin(duel)):
            sides.append(await self._run_side(runner, plan) if runner else [0.0] * count)
            refuse_leaks(self._checkouts[side])
        return [(first > second, second > first) for first, second in zip(sides[0], sides[1], strict=True)]

    async def _run_side(self, side: _Side, plan: list[PlannedEpisode]) -> list[float]:
        runner = side.runner
        about, pairs = metadata_of(runner.experiment), runner.prepared
        known = [planned for planned in plan if (planned.episode.variant, planned.episode.scenario) in pairs]
        with side.folder.recording(runner.experiment.models) if self._config.live else nullcontext():
            finished = await evaluate_plan(known, runner, self._config)
        good = {}
        for each in finished:
            ending = each.trace.ending
            self._live_calls += each.live
            if ending.kind == "error" and ending.reason in _NOT_CAUSED_BY_THE_REVERT:
                problem = (
                    "The search needs episodes that are not recorded." if ending.reason == "stale" else ending.detail
                )
                raise CouldNotRun(f"{problem}\nTo go on:  {self._config.command}")
            good[each.number] = 0.0 if ending.kind == "error" else self._goodness(row_of(each.trace, about))
        return [good.get(planned.number, 0.0) for planned in plan]
