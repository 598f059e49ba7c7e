"""The model as one episode sees it: its cassette first, and then the endpoint if the run may record."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import msgspec

from harness.cassettes.exchange import EXECUTIONS
from harness.cassettes.recorder import Recorder
from harness.cassettes.store import Store
from harness.core.errors import Outage
from harness.core.trace import Episode, Execution, Reply, Request
from harness.models.budget import Budget
from harness.models.endpoint import Endpoint
from harness.project.experiment import Experiment
from harness.project.settings import ModelSettings
from harness.wire import embeddings
from harness.wire.dialect import Prompted, Response
from harness.wire.dialects import DIALECTS


class Model(Protocol):
    name: str
    parameters: dict[str, Any]
    """Those that the experiment sets, in the place of any that the agent chose."""

    async def ask(self, request: Request) -> Reply: ...

    async def embed(self, texts: list[str]) -> list[list[float]] | None:
        """None if no embedding model is configured."""

    async def executed(self, job: dict[str, Any], run: Callable[[], Awaitable[Execution]]) -> Execution:
        """The recorded result of a job, or else what `run` gives."""


@dataclass(frozen=True)
class Live:
    """Permission to ask the model for what no cassette holds."""

    base_url: str | None = None
    fresh: bool = False


class _Served:
    """A model's settings, and its endpoint if the run may record."""

    def __init__(self, settings: ModelSettings, endpoint: Endpoint | None) -> None:
        self.parameters = settings.parameters()
        self.dialect = DIALECTS[settings.api]
        self.name = settings.name
        self.endpoint = endpoint

    async def post(self, path: str, request: dict[str, Any], *, opening: bool = False) -> tuple[Response, Any]:
        assert self.endpoint
        return await self.endpoint.post(path, request, opening=opening)


class Session:
    def __init__(self, recorder: Recorder, model: _Served, embedder: _Served | None) -> None:
        self.name, self.parameters = model.name, model.parameters
        self.recorder = recorder
        self._model = model
        self._embedder = embedder
        self._has_asked = False

    async def ask(self, request: Request) -> Reply:
        model = self._model
        body = model.dialect.write_request(Prompted(request.messages, request.options | model.parameters))
        opening, self._has_asked = not self._has_asked, True
        send = partial(model.post, opening=opening)
        reply: Reply = await self.recorder.exchange(model.dialect.PATH, body, send, opening=opening)
        return reply

    async def embed(self, texts: list[str]) -> list[list[float]] | None:
        if not self._embedder:
            return None
        body = {**self._embedder.parameters, "input": texts}
        vectors: list[list[float]] = await self.recorder.exchange(embeddings.PATH, body, self._embedder.post)
        if len(vectors) != len(texts):
            raise Outage(f"The endpoint gave {len(vectors)} embeddings for {len(texts)} texts.")
        return vectors

    async def executed(self, job: dict[str, Any], run: Callable[[], Awaitable[Execution]]) -> Execution:
        async def send(path: str, request: dict[str, Any]) -> tuple[Response, Execution]:
            execution = await run()
            return Response(200, msgspec.json.encode(execution).decode()), execution

        execution: Execution = await self.recorder.exchange(EXECUTIONS, job, send)
        return execution


class Sessions:
    """Opens a session for each episode of an experiment. They share one endpoint for each model."""

    def __init__(self, experiment: Experiment, live: Live | None, budget: Budget | None = None) -> None:
        def served(settings: ModelSettings, base_url: str | None) -> _Served:
            return _Served(settings, Endpoint(settings, base_url, budget) if live else None)

        self.live = live
        base_url, embedder = live.base_url if live else None, experiment.learning.embedder
        self._models = {key: served(settings, base_url) for key, settings in experiment.models.items()}
        self._embedder = served(embedder, embedder.base_url or base_url) if embedder else None

    def open(self, episode: Episode, store: Store) -> Session:
        recorder = Recorder(store, episode, record=bool(self.live))
        return Session(recorder, self._models[episode.model], self._embedder)

    async def close(self) -> None:
        for model in (*self._models.values(), self._embedder):
            if model and model.endpoint:
                await model.endpoint.close()
