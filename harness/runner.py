"""Runs many episodes. Every command that runs any goes through `evaluate`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, product
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from harness import extras
from harness.cassettes.exchange import Store
from harness.cassettes.recorder import Origin, app_result_of
from harness.common.concurrency import each
from harness.common.errors import HalfReplayed, HarnessError, ServiceLost
from harness.common.redaction import redacted
from harness.config.agent_files import learn_secrets_of
from harness.config.experiment import Experiment
from harness.episode import run_episode
from harness.models.budget import Ledger
from harness.models.session import Live, Sessions
from harness.prompting.conversation import prepare
from harness.prompting.roles import PreparedEpisode
from harness.protocols import Model
from harness.scorers.row import Row
from harness.types import EpisodeId, Record, Trace

MAX_EPISODES = 1_000_000


class PlannedEpisode(NamedTuple):
    number: int  # its place in the results, whenever it finishes
    episode: EpisodeId
    baseline: bool = False  # it is for the second of two runners, which has the earlier agent


class FinishedEpisode(Record, frozen=True):
    """A trace, and how many of its calls were live, were replayed, or are on its cassette and went unused."""

    number: int
    trace: Trace
    live: int = 0
    replayed: int = 0
    unused: int = 0
    origin: Origin | None = None  # None if the agent made a live call


class Sampler(Protocol):
    """Chooses the episodes to run, and says when there have been enough."""

    size: int | None
    """The most episodes that it may ask for, if that is known."""

    def next(self, rows: Mapping[int, Row]) -> Iterable[PlannedEpisode] | None:
        """Returns the episodes to run next, or None to stop. `rows` holds those that have finished, by number."""


class FixedPlan:
    def __init__(self, plan: Iterable[PlannedEpisode], size: int | None = None) -> None:
        self.size, self._batches = size, iter([plan])

    def next(self, rows: Mapping[int, Row]) -> Iterable[PlannedEpisode] | None:
        return next(self._batches, None)


class ProgressReporter:
    """Is told how a run is going. This one does nothing with it."""

    def say(self, text: str) -> None: ...

    def start(self, episodes: int | None) -> None: ...

    def advance(self) -> None: ...


@dataclass(frozen=True)
class RunConfig:
    """What all the episodes of one command share. The default is a silent replay."""

    live: Live | None = None
    ledger: Ledger | None = None
    jobs: int = 1
    cluster: str | None = None
    workers: int | None = None
    progress: ProgressReporter = field(default_factory=ProgressReporter)
    command: str = ""  # what a message gives as the way to record


Collect = Callable[[FinishedEpisode], object]


class Runner:
    """An experiment that is ready to run against its cassettes."""

    def __init__(
        self, experiment: Experiment, store: Store, config: RunConfig, extensions_store: Store | None = None
    ) -> None:
        learn_secrets_of(experiment)
        self.experiment, self.store, self.size = experiment, store, size_of(experiment)
        self.prepared = {(variant.id, each.id): prepare(variant, each) for variant, each in experiment.pairs}
        self.sessions = Sessions(experiment, config.live, config.ledger)
        self.extensions = extras.extensions_for(experiment, self.sessions, extensions_store or store, config.jobs)
        self.wrap_model: Callable[[EpisodeId, Model], Model] = lambda episode, model: model

    def prepared_for(self, episode: EpisodeId) -> PreparedEpisode:
        return self.prepared[episode.variant, episode.scenario]

    async def run(self, plan: Iterable[PlannedEpisode], jobs: int, collect: Collect) -> None:
        """Runs the episodes in this process, so many at a time."""

        async def run_and_collect(planned: PlannedEpisode) -> None:
            first = await self._attempt(planned)
            if (reason := first.trace.ending.reason) not in (ServiceLost.reason, HalfReplayed.reason):
                collect(first)
                return
            second = await self._attempt(planned, replays=reason != HalfReplayed.reason)
            collect(replace(second, live=first.live + second.live, replayed=max(0, second.replayed - first.live)))

        await each(plan, min(jobs, self.size), run_and_collect)

    async def _attempt(self, planned: PlannedEpisode, *, replays: bool = True) -> FinishedEpisode:
        episode, limits = planned.episode, self.experiment.settings.limits
        session = self.sessions.open(episode, self.store, replays=replays)
        model, recorder = self.wrap_model(episode, session), session.recorder
        prepared = self.prepared_for(episode)
        trace = redacted(await run_episode(episode, prepared, model, limits, self.extensions))
        if trace.ending.kind != "error" or recorder.ends_in_forwarded_error:
            agent = prepared.variant.agent
            recorder.finish(app_result_of(trace) if agent.is_users_own else None, agent.masks)
        counts = recorder.live, recorder.replayed + recorder.shared, recorder.unused
        return FinishedEpisode(planned.number, trace, *counts, recorder.origin)


async def evaluate(
    sampler: Sampler,
    runners: Sequence[Runner],
    config: RunConfig,
    collect: Callable[[Runner, FinishedEpisode], Row | None],
) -> None:
    """Runs what the sampler asks for, until it has had enough. The sampler sees the rows that `collect` returns."""
    rows: dict[int, Row] = {}

    def finished(runner: Runner, episode: FinishedEpisode) -> None:
        if row := collect(runner, episode):
            rows[episode.number] = row
        config.progress.advance()

    async with AsyncExitStack() as stack:
        for runner in runners:
            stack.push_async_callback(runner.sessions.close)
            for variant in runner.experiment.variants:
                await stack.enter_async_context(variant.agent.started())
            for effect in {variant.agent.live_effects for variant in runner.experiment.variants if config.live} - {""}:
                config.progress.say(effect)
        run = await stack.enter_async_context(extras.executor_for(config)) or Runner.run
        while (batch := sampler.next(rows)) is not None:
            for is_baseline, group in groupby(batch, lambda planned: planned.baseline):
                runner = runners[is_baseline]
                plan: Iterable[PlannedEpisode] = group
                for extension in runner.extensions:
                    plan = list(plan)  # without extensions, a plan of any size is never held in memory
                    await extension.before_batch([planned.episode for planned in plan])
                await run(runner, plan, config.jobs, partial(finished, runner))


async def evaluate_plan(plan: Iterable[PlannedEpisode], runner: Runner, config: RunConfig) -> list[FinishedEpisode]:
    """Runs a few episodes, and returns them in the order in which they finished."""
    finished: list[FinishedEpisode] = []
    await evaluate(FixedPlan(plan), [runner], config, lambda _, episode: finished.append(episode))
    return finished


def size_of(experiment: Experiment) -> int:
    size = len(experiment.models) * len(experiment.pairs) * experiment.repeat
    if size > MAX_EPISODES:
        raise HarnessError(f'That is {size:,} episodes, and a run holds {MAX_EPISODES:,}. Lower "repeat".')
    return size


def plan_of(experiment: Experiment) -> Iterator[PlannedEpisode]:
    combinations = product(experiment.models, experiment.pairs, range(1, experiment.repeat + 1))
    for number, (model, (variant, scenario), trial) in enumerate(combinations):
        yield PlannedEpisode(number, EpisodeId(experiment.name, model, variant.id, scenario.id, trial))
