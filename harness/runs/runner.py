"""Plays the episodes of an experiment, many at once."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.agent.cast import Cast
from harness.agent.conversation import Conversation
from harness.agent.loop import play
from harness.errors import HarnessError
from harness.models import cassette
from harness.models.endpoint import Endpoint
from harness.models.recorder import Recorder
from harness.spec.experiment import Experiment
from harness.trace import Episode, Trace

MAX_EPISODES = 1_000_000


@dataclass(frozen=True)
class Recording:
    """Permission to ask the model for what no cassette holds."""

    base_url: str | None = None
    fresh: bool = False


@dataclass(frozen=True)
class Played:
    number: int  # its place in the experiment, whenever it finished
    trace: Trace
    live: int
    replayed: int
    unplayed: int


def prepare(experiment: Experiment) -> list[Cast]:
    """Renders every variant for every scenario, so that a mistake shows before any model call."""
    casts = [Cast(variant, scenario) for variant, scenario in experiment.pairs]
    for cast in casts:
        for speaker in cast.speakers.values():
            chat = Conversation(speaker)
            chat.hear(cast.first_message)
            chat.request()
        for step in cast.scenario.given:
            cast.start.write(step)
    return casts


class Runner:
    def __init__(self, root: Path, experiment: Experiment, recording: Recording | None) -> None:
        self.root = root
        self.experiment = experiment
        self.size = len(experiment.models) * len(experiment.pairs) * experiment.repeat
        if self.size > MAX_EPISODES:
            raise HarnessError(f'That is {self.size:,} episodes, and a run holds {MAX_EPISODES:,}. Lower "repeat".')
        self._casts = prepare(experiment)
        self._fresh = bool(recording and recording.fresh)
        self._parameters = {key: model.parameters() for key, model in experiment.models.items()}
        self._endpoints: dict[str, Endpoint] = {}
        if recording:
            self._endpoints = {key: Endpoint(model, recording.base_url) for key, model in experiment.models.items()}
        if recording and not recording.fresh:
            for episode, _ in self._episodes():
                cassette.verify(cassette.cassette_path(root, episode))

    def _episodes(self) -> Iterator[tuple[Episode, Cast]]:
        for model in self.experiment.models:
            for cast in self._casts:
                for trial in range(1, self.experiment.repeat + 1):
                    yield Episode(self.experiment.name, model, cast.variant.id, cast.scenario.id, trial), cast

    async def run(self, jobs: int, collect: Callable[[Played], None]) -> None:
        waiting = enumerate(self._episodes())

        async def work() -> None:
            for number, (episode, cast) in waiting:
                collect(await self._play(number, episode, cast))
                await asyncio.sleep(0)  # a replay never waits, and Ctrl-C needs a gap

        workers = [asyncio.create_task(work()) for _ in range(min(jobs, self.size))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            for endpoint in self._endpoints.values():
                await endpoint.close()

    async def _play(self, number: int, episode: Episode, cast: Cast) -> Played:
        path, model = cassette.cassette_path(self.root, episode), episode.model
        recorder = Recorder(path, self._parameters[model], self._endpoints.get(model), fresh=self._fresh)
        trace = None
        try:
            trace = await play(episode, cast, recorder, self.experiment.settings.limits)
        finally:
            recorder.save(whole=trace is not None and trace.ending.kind != "error")
        return Played(number, trace, recorder.live, recorder.replayed, recorder.unplayed)
