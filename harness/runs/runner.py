"""Plays the episodes of an experiment, many at once."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple

from harness.agent.cast import Cast
from harness.agent.conversation import Conversation
from harness.core.concurrency import each
from harness.core.errors import HarnessError
from harness.core.trace import Episode, Trace
from harness.models import stale
from harness.models.budget import Budget
from harness.project.experiment import Experiment
from harness.project.tips import Pool
from harness.runs.player import Played, Player, Recording, Shelf, prepare
from harness.runs.warm_up import Key, Warmed, key_of, warm_up, warm_up_episodes

MAX_EPISODES = 1_000_000


class Job(NamedTuple):
    number: int
    episode: Episode


Play = Callable[[Iterable[Job], int, Callable[[Played], None]], Awaitable[None]]
"""Plays jobs, so many at once, and hands each to a collector."""


class Runner:
    def __init__(
        self, experiment: Experiment, shelf: Shelf, recording: Recording | None, budget: Budget | None = None
    ) -> None:
        self.experiment = experiment
        self.size = len(experiment.models) * len(experiment.pairs) * experiment.repeat
        if self.size > MAX_EPISODES:
            raise HarnessError(f'That is {self.size:,} episodes, and a run holds {MAX_EPISODES:,}. Lower "repeat".')
        self._casts = {(variant.id, scenario.id): prepare(variant, scenario) for variant, scenario in experiment.pairs}
        self.player = Player(experiment, shelf, recording, budget)
        self.pools: dict[Key, Warmed] = {}

    def jobs(self) -> Iterator[Job]:
        experiment, number = self.experiment, 0
        for model in experiment.models:
            for variant, scenario in self._casts:
                for trial in range(1, experiment.repeat + 1):
                    yield Job(number, Episode(experiment.name, model, variant, scenario, trial))
                    number += 1

    def episodes(self) -> Iterator[Episode]:
        """Every episode that has a cassette, those of the warm-up too."""
        yield from (episode for episode, *_ in warm_up_episodes(self.experiment))
        yield from (job.episode for job in self.jobs())

    def cast_of(self, episode: Episode) -> Cast:
        return self._casts[episode.variant, episode.scenario]

    def changed_file(self, episode: Episode, diff: tuple[str, ...]) -> str | None:
        """The template that a stale request's changed lines come from, if they all do."""
        cast = self.cast_of(episode)
        if not (template := cast.start.template):
            return None
        rendered = stale.request_lines({"messages": Conversation(cast.start, [], cast.first_input).request([])})
        added = [line[2:].strip(".") for line in diff if line.startswith("+")]
        from_template = added and all(any(line in known for known in rendered) for line in added)
        return (
            template.where.file
            if from_template and not any(line and line in cast.first_message for line in added)
            else None
        )

    async def warm_up(self, at_once: int) -> None:
        self.pools = await warm_up(self.player, at_once)

    async def play(self, jobs: Iterable[Job], at_once: int, collect: Callable[[Played], None]) -> None:
        async def play_one(job: Job) -> None:
            cast, warmed = self.cast_of(job.episode), self.pools.get(key_of(job.episode))
            if warmed and warmed.failure:
                collect(Played(job.number, Trace(job.episode, cast.first_message, warmed.failure), 0, 0, 0))
            else:
                collect(await self.player.play(job.number, job.episode, cast, self._pool(warmed)))

        await each(jobs, min(at_once, self.size), play_one)

    def _pool(self, warmed: Warmed | None) -> Pool | None:
        tips = self.experiment.learning.settings
        return warmed.pool(tips.threshold) if warmed and tips else None
