"""The model as one episode sees it."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from harness.core.errors import Outage
from harness.core.trace import Execution, Reply, Request
from harness.models import responses
from harness.models.endpoint import Endpoint
from harness.models.recorder import Recorder
from harness.models.wire import CHAT, EMBEDDINGS, EXECUTIONS, RESPONSES, Response
from harness.project.settings import ModelSettings


class Source:
    """A model's settings, and its endpoint if the run may record."""

    def __init__(self, settings: ModelSettings, endpoint: Endpoint | None) -> None:
        self.settings = settings
        self.parameters = settings.parameters()
        self.endpoint = endpoint

    async def post(self, path: str, body: bytes) -> tuple[Response, Any]:
        assert self.endpoint
        return await self.endpoint.post(path, body)


class Session:
    def __init__(self, recorder: Recorder, model: Source, embedder: Source | None) -> None:
        self.name = model.settings.name
        self._recorder = recorder
        self._model = model
        self._embedder = embedder

    async def ask(self, request: Request) -> Reply:
        path, body = CHAT, {**request.options, **self._model.parameters, "messages": request.messages}
        if self._model.settings.api == "responses":
            path, body = RESPONSES, responses.request_from(body)
        reply: Reply = await self._recorder.exchange(path, msgspec.json.encode(body), self._model.post)
        return reply

    async def embed(self, texts: list[str]) -> list[list[float]] | None:
        if not self._embedder:
            return None
        body = msgspec.json.encode({**self._embedder.parameters, "input": texts})
        vectors: list[list[float]] = await self._recorder.exchange(EMBEDDINGS, body, self._embedder.post)
        if len(vectors) != len(texts):
            raise Outage(f"The endpoint gave {len(vectors)} embeddings for {len(texts)} texts.")
        return vectors

    async def executed(self, job: dict[str, Any], run: Callable[[], Awaitable[Execution]]) -> Execution:
        async def send(path: str, body: bytes) -> tuple[Response, Execution]:
            execution = await run()
            return Response(200, msgspec.json.encode(execution).decode()), execution

        execution: Execution = await self._recorder.exchange(EXECUTIONS, msgspec.json.encode(job), send)
        return execution
