"""Runs an experiment from start to end, into results."""

import hashlib
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from harness.core.errors import BadFile, CouldNotRun, HarnessError
from harness.core.files import locked, read_text
from harness.core.located import plain
from harness.core.paths import file_name
from harness.models.budget import Ledger
from harness.models.prices import list_price
from harness.project.experiment import Experiment
from harness.project.functions import file_of
from harness.project.scenario import Scenario
from harness.project.tips import pool_text
from harness.runs.estimate import Estimate
from harness.runs.failures import Failures
from harness.runs.folder import Results, Spool
from harness.runs.notices import Notices
from harness.runs.options import Options
from harness.runs.player import Played, Shelf
from harness.runs.rows import column_for_measure, cost_of, measures_of, row_of
from harness.runs.runner import Job, Play, Runner
from harness.scoring.about import About, ModelFacts, WarmUpCost
from harness.scoring.metrics import Row
from harness.scoring.sequential import Evidence


class Watcher:
    """Is told how a run is going. This one does nothing with it."""

    def say(self, text: str) -> None: ...

    def start(self, episodes: int) -> None: ...

    def advance(self) -> None: ...


@dataclass(frozen=True)
class Finished:
    results: Results
    files: dict[str, str]  # more for the run folder
    error: HarnessError | None  # why some episodes could not be scored


def ledger_for(experiment: Experiment, options: Options) -> Ledger | None:
    given = {"calls": options.max_calls, "tokens": options.max_tokens, "dollars": options.max_dollars}
    cap = {
        unit: most
        for unit, flag in given.items()
        if (most := getattr(experiment.settings.cap, unit) if flag is None else flag) is not None
    }
    for key, model in experiment.models.items() if options.record and "dollars" in cap else ():
        if not (model.price or list_price(model.name)):
            raise HarnessError(
                f'A cap in dollars needs the price of "{key}". Give the model a "price", or cap calls or tokens.'
            )
    return Ledger(cap) if cap else None


async def estimate_for(experiment: Experiment, shelf: Shelf, *, fresh: bool) -> Estimate:
    """Replays what exists, which also finds a damaged cassette before any money is spent."""
    runner, estimate = Runner(experiment, shelf, None), Estimate(experiment)

    def recorded() -> Iterable[Job]:
        for job in runner.jobs():
            if not fresh and any(path.exists() for path in shelf.paths(job.episode)):
                yield job
            else:
                estimate.add(job.episode.model, runner.cast_of(job.episode))

    def count(played: Played) -> None:
        if played.trace.ending.reason == "file":
            raise HarnessError(played.trace.ending.detail)
        if played.trace.ending.reason == "stale":
            estimate.add(
                played.trace.episode.model, runner.cast_of(played.trace.episode), played.replayed, played.unplayed
            )

    if not fresh:
        await runner.warm_up(1)
    await runner.play(recorded(), 1, count)
    return estimate


async def execute(
    experiment: Experiment, shelf: Shelf, options: Options, ledger: Ledger | None, watcher: Watcher, command: str
) -> Finished:
    """`command` is what a message gives as the way to record."""
    runner = Runner(experiment, shelf, options.recording, ledger)
    about, spool, notices = _about(experiment), Spool(), Notices()
    failures, missing = Failures(experiment.name, runner.changed_file), Estimate(experiment)
    rows: dict[int, Row] = {}
    calls = {"live_calls": 0, "replayed_calls": 0}

    def collect(played: Played) -> None:
        trace = played.trace
        rows[played.number] = row_of(trace, about)
        spool.add(played.number, trace)
        notices.add(trace)
        failures.add(played)
        if trace.ending.reason == "stale":
            missing.add(trace.episode.model, runner.cast_of(trace.episode), played.replayed, played.unplayed)
        calls["live_calls"] += played.live
        calls["replayed_calls"] += played.replayed
        watcher.advance()

    evidence = _no_evidence(experiment) if options.until_decided else None
    with ExitStack() as locks:
        if options.record:
            watcher.say(str(await estimate_for(experiment, shelf, fresh=options.fresh)))
            for model in experiment.models:
                _lock(locks, shelf.root / file_name(experiment.name) / file_name(model))
        watcher.start(runner.size)
        async with _playing(runner, options, ledger) as play:
            if evidence:
                evidence = await _until_decided(
                    runner, evidence, lambda jobs: play(jobs, options.jobs, collect), rows, options.jobs
                )
            else:
                await play(runner.jobs(), options.jobs, collect)

    about = replace(
        about,
        models={
            key: replace(facts, answered_as=tuple(sorted(notices.answered_as[key])))
            for key, facts in about.models.items()
        },
        replied=notices.replied,
        live_calls=calls["live_calls"] + sum(warmed.live for warmed in runner.pools.values()),
        replayed_calls=calls["replayed_calls"] + sum(warmed.replayed for warmed in runner.pools.values()),
        warm_ups=_warm_up_costs(runner, about),
        evidence=evidence,
        warnings=tuple(notices.warnings()),
    )
    pools = {
        f"tips/{file_name(model)}/{file_name(variant)}.{trial}.yaml": pool_text([tip for tip, _ in warmed.pool(0).tips])
        for (model, variant, trial), warmed in runner.pools.items()
        if warmed.tips
    }
    results = Results(about, [rows[number] for number in sorted(rows)], spool.lines)
    return Finished(results, pools, failures.as_error(missing, command))


def _lock(locks: ExitStack, folder: Path) -> None:
    if not locks.enter_context(locked(folder, wait=False)):
        raise CouldNotRun(f"Another run is recording into {folder}. Wait for it to end, and run this again.")


@asynccontextmanager
async def _playing(runner: Runner, options: Options, ledger: Ledger | None) -> AsyncIterator[Play]:
    try:
        await runner.warm_up(options.jobs)
        if options.cluster or options.workers:
            from harness.runs.cluster import on_cluster

            async with on_cluster(runner, options, ledger) as play:
                yield play
        else:
            yield runner.play
    finally:
        await runner.player.close()


def _no_evidence(experiment: Experiment) -> Evidence:
    ids = sorted((variant.id for variant in experiment.variants), key=lambda name: name != experiment.baseline)
    if len(ids) != 2 or len(experiment.models) != 1:
        raise HarnessError("--until-decided weighs two variants on one model. Choose them with --variant and --model.")
    return Evidence(ids[0], ids[1])


async def _until_decided(
    runner: Runner, evidence: Evidence, play: Callable[[list[Job]], Awaitable[None]], rows: dict[int, Row], at_once: int
) -> Evidence:
    """Pairs are weighed in a shuffled order that is fixed beforehand, since quick episodes differ from slow ones."""
    [model] = runner.experiment.models.values()
    rounds: dict[int, dict[str, dict[str, Job]]] = {}
    for job in runner.jobs():
        if job.episode.trial == 1 or not model.trials_are_copies:
            rounds.setdefault(job.episode.trial, {}).setdefault(job.episode.scenario, {})[job.episode.variant] = job
    order = (
        (pair[evidence.baseline], pair[evidence.candidate])
        for trial, pairs in rounds.items()
        for pair in random.Random(trial).sample(list(pairs.values()), len(pairs))
        if len(pair) == 2
    )
    # A replay goes a pair at a time, so that it asks for no episode past the one that decided.
    while batch := list(islice(order, max(1, at_once // 2) if runner.player.recording else 1)):
        await play([job for pair in batch for job in pair])
        for a, b in ([rows[job.number] for job in pair] for pair in batch):
            if "error" in (a["stop"], b["stop"]):
                return evidence
            if (evidence := evidence.after(a["success"], b["success"])).decided:
                return evidence
    return evidence


def _about(experiment: Experiment) -> About:
    scenarios, settings = experiment.scenarios, experiment.settings
    return About(
        experiment=experiment.name,
        origin="recorded",
        models={
            key: ModelFacts(
                model.parameters(),
                (model.price.input, model.price.output) if model.price else None,
                model.trials_are_copies,
            )
            for key, model in experiment.models.items()
        },
        question=settings.question,
        baseline=experiment.baseline,
        families={scenario.id: scenario.family for scenario in scenarios if scenario.id != scenario.family},
        fingerprints=_fingerprints(scenarios),
        measures=measures_of(scenarios),
        cannot_stop=tuple(settings.cannot_stop),
        crosstab=tuple(map(column_for_measure, settings.crosstab)),
    )


def _fingerprints(scenarios: list[Scenario]) -> dict[str, str]:
    @cache  # the cases of a scenario share its tools
    def code(path: Path) -> str:
        with suppress(BadFile):  # a callable may have no file
            return read_text(path)
        return ""

    def parts(scenario: Scenario) -> tuple[object, ...]:
        return (
            plain(scenario.file.source),
            scenario.vars,
            *(code(file_of(each)) for each in scenario.functions.values()),
        )

    return {scenario.id: hashlib.sha256(repr(parts(scenario)).encode()).hexdigest()[:12] for scenario in scenarios}


def _warm_up_costs(runner: Runner, about: About) -> tuple[WarmUpCost, ...]:
    costs = []
    for model, variant in dict.fromkeys(key[:2] for key in runner.pools):
        pools = [warmed for key, warmed in runner.pools.items() if key[:2] == (model, variant)]
        replies = [reply for warmed in pools for reply in warmed.replies]
        counts = [count for reply in replies for count in (reply.prompt_tokens, reply.completion_tokens)]
        tokens = None if None in counts else sum(count or 0 for count in counts)
        tips = sum(len(warmed.tips) for warmed in pools)
        costs.append(WarmUpCost(model, variant, tips, len(replies), tokens, cost_of(replies, about.models[model])))
    return tuple(costs)
