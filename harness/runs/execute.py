"""Runs an experiment from start to end, into results."""

from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.cassettes.exchange import Store
from harness.cassettes.folder_store import FolderStore
from harness.common.errors import HarnessError
from harness.runner import FinishedEpisode, RunConfig, Runner, Sampler, evaluate
from harness.runs.collector import ResultCollector
from harness.runs.estimate import Estimate, estimate_for
from harness.runs.folder import Results
from harness.runs.in_progress import published
from harness.runs.samplers import UntilDecided
from harness.runs.since_last import SinceLast
from harness.scorers.row import Row


@dataclass(frozen=True)
class RunResult:
    results: Results
    files: dict[str, str]  # more for the run folder
    error: HarnessError | None  # why some episodes could not be scored
    since_last: SinceLast | None = None
    repeats_last: bool = False  # every episode is as it was in the run before


def stores_for(store: FolderStore, *, fresh: bool) -> tuple[Store, Store]:
    """Returns the store for the experiment's episodes, and that for its warm-up."""
    if not fresh:
        return store, store
    narrowed = len(store.experiment.scenarios) < len(store.experiment.every_scenario)
    anew = store.anew()
    return anew, store if narrowed else anew  # new tips would make the recordings of the other scenarios stale


def end_recording(store: FolderStore) -> None:
    """Notes that a command has recorded all that it set out to, so that --fresh starts from nothing again."""
    for model in store.experiment.models:
        store.folder.end_fresh_run(model)


class ExperimentRun:
    """A runner on the project's cassettes, whose episodes are collected into results."""

    def __init__(self, store: FolderStore, config: RunConfig) -> None:
        self.experiment, self.store, self._config = store.experiment, store, config
        self._stores = stores_for(store, fresh=bool(config.live and config.live.fresh))
        self.runner = Runner(self.experiment, self._stores[0], config, self._stores[1])
        self.collector = ResultCollector(self.runner)

    async def estimate(self) -> Estimate:
        return await estimate_for(self.experiment, *self._stores, runs_commands=False)

    def finished(self, **facts: Any) -> RunResult:
        """`facts` are further fields of its metadata."""
        ledger, files = self._config.ledger, dict[str, str]()
        results = self.collector.results(ledger.warnings() if ledger else [], **facts)
        for extension in self.runner.extensions:
            results, more = extension.add_to(results)
            files |= more
        return RunResult(results, files, self.collector.failures.as_error(self._config.command))


Collector = Callable[[ExperimentRun, FinishedEpisode], Row]


async def collect_results(
    sampler: Sampler,
    config: RunConfig,
    *sides: ExperimentRun,
    collect: Collector = lambda side, episode: side.collector.add(episode),
) -> None:
    """Evaluates one run, or a gate's two, which record into one file."""
    by_runner, folder = {side.runner: side for side in sides}, sides[0].store.folder
    models = [model for side in sides for model in side.experiment.models]
    if config.live and config.live.fresh and any(map(folder.fresh_run, models)):
        config.progress.say("Going on with the --fresh run that was cut short.")
    with folder.recording(models) if config.live else nullcontext():
        config.progress.start(sampler.size)
        await evaluate(sampler, list(by_runner), config, lambda runner, episode: collect(by_runner[runner], episode))


async def execute(store: FolderStore, sampler: Sampler, config: RunConfig, out: Path, saving: ExitStack) -> RunResult:
    """A recording shows how far it is in the run folder `out`, until the caller has saved it and closes `saving`."""
    run, publish = ExperimentRun(store, config), None
    if config.live:
        config.progress.say(str(await run.estimate()))
        publish = saving.enter_context(published(out, run.collector.about, sampler.size))

    def collect(side: ExperimentRun, episode: FinishedEpisode) -> Row:
        if publish:
            publish(episode.trace)
        return side.collector.add(episode)

    await collect_results(sampler, config, run, collect=collect)
    finished = run.finished(evidence=sampler.evidence if isinstance(sampler, UntilDecided) else None)
    if config.live and not finished.error:
        end_recording(store)
    return finished
