"""Asks the model that writes scenarios and prompts. Its replies are recorded, so a command can be resumed for free."""

from collections import Counter
from dataclasses import replace

from harness.cassettes.exchange import Store
from harness.common.errors import CouldNotRun, Cutoff
from harness.common.json_data import digest
from harness.config.experiment import Experiment
from harness.config.project import ProjectFolder
from harness.config.settings import ModelSettings
from harness.models.session import Sessions
from harness.runner import RunConfig
from harness.types import EpisodeId, Message, Reply

WRITER = "writer"


def with_writer(project: ProjectFolder, experiment: Experiment, name: str) -> Experiment:
    """Adds the writer to the experiment's models. A bare name is asked where the first model is, with no limit."""
    first = next(iter(experiment.models.values()))
    address = first.model_dump(include={"api", "base_url", "api_key_env", "deadline"})
    writer = project.settings.models.get(name) or ModelSettings(name=name, **address)
    return replace(experiment, auxiliary=experiment.auxiliary | {WRITER: writer})


class Writer:
    def __init__(self, experiment: Experiment, store: Store, config: RunConfig) -> None:
        self.settings = experiment.auxiliary[WRITER]
        self.live_calls = 0
        self._experiment, self._store, self._config = experiment, store, config
        self._asked = Counter[str]()

    @property
    def calls(self) -> int:
        return self._asked.total()

    async def ask(self, messages: list[Message]) -> Reply:
        experiment = self._experiment
        self._asked[key := digest(messages)] += 1
        episode = EpisodeId(experiment.name, next(iter(experiment.models)), WRITER, key, self._asked[key])
        sessions = Sessions(experiment, self._config.live, self._config.ledger)
        session = sessions.open(episode, self._store)
        try:
            reply = await session.ask_auxiliary(WRITER, messages)
        except Cutoff as cutoff:
            raise CouldNotRun(f"The writer gave no reply: {cutoff.detail}") from None
        finally:
            await sessions.close()
        session.recorder.finish()
        self.live_calls += session.recorder.live
        return reply
