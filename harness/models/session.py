"""Answers an episode's requests from its cassette first, and then from the endpoint if the run may record."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.cassettes.exchange import AGENT, EXECUTIONS, START_UP, Store
from harness.cassettes.recorder import Recorder
from harness.common.errors import Outage
from harness.common.json_data import digest
from harness.common.redaction import SECRETS
from harness.config.experiment import Experiment
from harness.config.settings import ModelSettings
from harness.models.budget import Budget
from harness.models.endpoint import Endpoint
from harness.models.shared_answers import SharedAnswers
from harness.providers import azure
from harness.providers.api import ModelRequest, RawRequest, api_of
from harness.providers.bodies import Response, is_stream
from harness.providers.routes import EMBEDDING_PATHS, EMBEDDINGS, Answer, AppAnswer, Content, Route, SideReply
from harness.types import JUDGE, EpisodeId, Execution, Message, Reply, Request, Usage


@dataclass(frozen=True)
class Live:
    """Gives permission to ask the model for what no cassette holds."""

    base_url: str | None = None
    fresh: bool = False


class _ModelClient:
    """Holds a model's settings, and its endpoint for each API that it is asked through."""

    def __init__(self, settings: ModelSettings, connect: Callable[..., Endpoint], live: Live | None) -> None:
        self.settings, self.parameters, self.api = settings, settings.parameters(), api_of(settings)
        self.address = settings.address
        self.shared = SharedAnswers() if live else None
        self._connect, self._has_address = connect, bool(settings.name or (live and live.base_url))
        self._has_base_url = bool(settings.base_url or (live and live.base_url))
        self.endpoints: dict[str, Endpoint] = {settings.api: connect(settings)} if live else {}

    async def post(self, route: Route[Content], request: dict[str, Any], *, opening: bool = False) -> Answer[Content]:
        return await self.endpoints[self.settings.api].post(route, request, opening=opening)

    async def forward(self, request: RawRequest, *, opening: bool) -> AppAnswer:
        changes, for_azure = {"api": request.api.name}, request.provider == "azure"
        if for_azure and not self._has_base_url and (endpoint := azure.own_endpoint()):
            changes["base_url"] = endpoint
        elif request.provider not in ("", request.api.name) and not self._has_address:
            own = "Set AZURE_OPENAI_ENDPOINT, or give" if for_azure else "Give"
            raise Outage(
                f"The app asks its model at the address of {request.provider}, which the harness does not know. "
                f'{own} an address that speaks the same API with --base-url, or list a model under "models".'
            )
        if (name := f"{request.api.name} on Azure" if for_azure else request.api.name) not in self.endpoints:
            self.endpoints[name] = self._connect(self.settings.model_copy(update=changes), for_azure=for_azure)
        # Azure needs no model beside the deployment, but a price list and any other server do.
        body = {"model": request.deployment, **request.body} if request.deployment else request.body
        return await self.endpoints[name].post(request.route, body, opening=opening, app=request)


class Session:
    def __init__(
        self,
        recorder: Recorder,
        model: _ModelClient,
        embedder: _ModelClient | None,
        auxiliary: Mapping[str, _ModelClient],
    ) -> None:
        self._auxiliary = auxiliary
        self.name, self.parameters, self.settings = model.settings.name, model.parameters, model.settings
        self.recorder = recorder
        self._model = model
        self._embedder = embedder
        self._has_asked = False
        self.side_usage: list[Usage] = []

    async def ask(self, request: Request) -> Reply:
        model = self._model
        body = model.api.write_request(ModelRequest(request.messages, request.options | model.parameters))
        opening, self._has_asked = not self._has_asked, True
        send = partial(model.post, model.api.route, body, opening=opening)
        return await self.recorder.exchange(model.api.route, body, send, address=model.address, opening=opening)

    async def forward(self, request: RawRequest, masks: Sequence[re.Pattern[str]]) -> AppAnswer:
        model, channel = self._model, START_UP if request.is_of_start_up else AGENT
        opening = request.is_of_start_up or not self._has_asked
        self._has_asked |= not request.is_of_start_up
        if request.deployment and request.is_turn and self.name:
            request = request._replace(deployment=self.name)
        body, address = request.steady_body, digest([model.address, request.deployment]) if request.deployment else ""
        shared = model.shared if request.is_of_start_up or request.path in EMBEDDING_PATHS else None
        key = digest([request.path, body, address]) if shared else ""

        async def send() -> AppAnswer:
            response, content = await model.forward(request, opening=opening)
            if isinstance(content, Reply) and is_stream(response) and SECRETS.found_in(repr(content)):
                # A stream may split a secret over its events, where the redaction would not find it.
                response = response._replace(body=request.api.write_stream(request.api.whole(response)))
            return Answer(response, content)

        async def send_once(shared: SharedAnswers) -> AppAnswer:
            answer, is_new = await shared.answer(key, request, send)
            self.recorder.shared += not is_new
            return answer

        ask = partial(send_once, shared) if shared else send
        answer = await self.recorder.forward(request.route, body, ask, masks, address or model.address, channel)
        if shared:
            shared.keep(key, answer)
        if isinstance(answer.content, SideReply) and not request.is_of_start_up:
            self._note_usage(answer.content, request.body)
        return answer

    def _note_usage(self, reply: SideReply, request: dict[str, Any]) -> None:
        self.side_usage += [replace(usage, model=request.get("model") or usage.model) for usage in reply.usages]

    async def ask_auxiliary(self, channel: str, messages: list[Message]) -> Reply:
        model = self._auxiliary[channel]
        body = model.api.write_request(ModelRequest(messages, model.parameters))
        send = partial(model.post, model.api.route, body)
        return await self.recorder.exchange(model.api.route, body, send, channel, address=model.address)

    def forget(self, replies: int) -> None:
        self.recorder.forget(replies)

    async def embed(self, texts: list[str], *, for_check: bool = False) -> list[list[float]] | None:
        if not self._embedder:
            return None
        body = {**self._embedder.parameters, "input": texts}
        send = partial(self._embedder.post, EMBEDDINGS, body)
        channel = JUDGE if for_check else AGENT
        reply = await self.recorder.exchange(EMBEDDINGS, body, send, channel, address=self._embedder.address)
        if not for_check:
            self._note_usage(reply, body)
        if len(vectors := reply.vectors) != len(texts):
            raise Outage(f"The endpoint gave {len(vectors)} embeddings for {len(texts)} texts.")
        return vectors

    async def executed(self, job: dict[str, Any], run: Callable[[], Awaitable[Execution]]) -> Execution:
        async def send() -> Answer[Execution]:
            execution = await run()
            return Answer(Response(200, msgspec.json.encode(execution).decode()), execution)

        return await self.recorder.exchange(EXECUTIONS, job, send)


class Sessions:
    """Opens a session for each episode of an experiment. They share one endpoint for each model."""

    def __init__(self, experiment: Experiment, live: Live | None, budget: Budget | None = None) -> None:
        runs_code = bool(live) and any(scenario.runs_code for scenario in experiment.scenarios)

        def served(settings: ModelSettings, base_url: str | None) -> _ModelClient:
            connect = partial(
                Endpoint, base_url=base_url, budget=budget, prices=experiment.stated_prices, beside_code=runs_code
            )
            return _ModelClient(settings, connect, live)

        self.live = live
        base_url, embedder = live.base_url if live else None, experiment.learning.embedder
        self._models = {key: served(settings, base_url) for key, settings in experiment.models.items()}
        self._embedder = served(embedder, embedder.base_url or base_url) if embedder else None

        self._auxiliary = {
            channel: served(each, each.base_url or base_url) for channel, each in experiment.auxiliary.items()
        }
        commands = (
            () if experiment.names_its_models else (each for each in experiment.variants if each.agent.writes_requests)
        )
        self._choosing = {variant.id: served(ModelSettings(name=""), base_url) for variant in commands}

    def open(self, episode: EpisodeId, store: Store, *, replays: bool = True) -> Session:
        recorder = Recorder(store, episode, record=bool(self.live), replays=replays)
        return Session(
            recorder,
            self._choosing.get(episode.variant) or self._models[episode.model],
            self._embedder,
            self._auxiliary,
        )

    async def close(self) -> None:
        for model in (*self._models.values(), *self._choosing.values(), *self._auxiliary.values(), self._embedder):
            for endpoint in model.endpoints.values() if model else ():
                await endpoint.close()
