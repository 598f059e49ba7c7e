"""Plays one episode of an experiment against its cassette."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.agent.cast import Cast
from harness.agent.conversation import Conversation
from harness.agent.episode import play
from harness.core.trace import Episode, Record, Trace
from harness.models.budget import Budget
from harness.models.cassette import cassette_path
from harness.models.endpoint import Endpoint
from harness.models.recorder import Recorder
from harness.models.session import Session, Source
from harness.project.experiment import Experiment
from harness.project.prompt import Variant
from harness.project.scenario import Scenario
from harness.project.settings import ModelSettings
from harness.project.tips import Pool


@dataclass(frozen=True)
class Recording:
    """Permission to ask the model for what no cassette holds."""

    base_url: str | None = None
    fresh: bool = False


@dataclass(frozen=True)
class Shelf:
    """The folder that a run writes its cassettes to, and those that it reads, if they are not that one alone."""

    root: Path
    sources: Sequence[Path] = ()

    def paths(self, episode: Episode) -> list[Path]:
        return [cassette_path(root, episode) for root in self.sources or (self.root,)]


class Played(Record, frozen=True):
    number: int  # its place in the experiment, whenever it finished
    trace: Trace
    live: int
    replayed: int
    unplayed: int


def prepare(variant: Variant, scenario: Scenario) -> Cast:
    """Renders the variant for the scenario, so that a mistake shows before any model call."""
    cast = Cast(variant, scenario)
    for speaker in cast.speakers.values():
        # Only a real call can tell what another role's `input` holds.
        if speaker is cast.start or not (speaker.template and "input" in speaker.template.mentions):
            chat = Conversation(speaker, [], cast.first_input)
            chat.hear(cast.first_message)
            chat.request([])
    for step in scenario.given:
        cast.start.write(step)
    return cast


class Player:
    def __init__(
        self, experiment: Experiment, shelf: Shelf, recording: Recording | None, budget: Budget | None
    ) -> None:
        def source(settings: ModelSettings, base_url: str | None) -> Source:
            return Source(settings, Endpoint(settings, base_url, budget) if recording else None)

        self.experiment, self.shelf, self.recording = experiment, shelf, recording
        base_url, embedder = recording.base_url if recording else None, experiment.learning.embedder
        self._models = {key: source(settings, base_url) for key, settings in experiment.models.items()}
        self._embedder = source(embedder, embedder.base_url or base_url) if embedder else None

    def open(self, episode: Episode, *, keep: bool = False) -> tuple[Recorder, Session]:
        """`keep` spares its recording from --fresh."""
        sources, recording = self.shelf.paths(episode), self.recording
        own = cassette_path(self.shelf.root, episode) if self.shelf.sources else sources[0]
        recorder = Recorder(
            own, sources, record=bool(recording), fresh=bool(recording and recording.fresh and not keep)
        )
        return recorder, Session(recorder, self._models[episode.model], self._embedder)

    async def play(self, number: int, episode: Episode, cast: Cast, pool: Pool | None) -> Played:
        recorder, session = self.open(episode)
        trace = await play(episode, cast, session, self.experiment.settings.limits, pool)
        if trace.ending.kind != "error":
            recorder.finish()
        return Played(number, trace, recorder.live, recorder.replayed, recorder.unplayed)

    async def close(self) -> None:
        for source in (*self._models.values(), self._embedder):
            if source and source.endpoint:
                await source.endpoint.close()
