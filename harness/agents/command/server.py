"""Serves the model APIs to one process of an app. It takes only that process's key and the known routes."""

import asyncio
import json
import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from harness.agents.command.environment import VIA
from harness.agents.command.stand_ins import StandIns
from harness.agents.isolation import with_head_paths
from harness.common.loopback import serving
from harness.common.redaction import MARK, SECRETS, credentials_in
from harness.config.checkout import Checkout
from harness.providers.api import RawRequest, known_apis, known_routes
from harness.providers.azure import deployment_in
from harness.providers.bodies import APIError, Body, Response, is_stream, object_in

if TYPE_CHECKING:
    from aiohttp import web

_PASSED_ON = ("anthropic-version", "anthropic-beta", "openai-beta")
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_NO_RETRY = {"x-should-retry": "false"}  # the harness has done any retrying, and an SDK's own would hide an error
_SECONDS_IN_SILENCE = 0.3

OnHiddenTurn = Callable[[], Awaitable[None]]
Answerer = Callable[[RawRequest, OnHiddenTurn], Awaitable[Response]]


class _Delivery:
    """Gets the answer to one request to the app, although that may take several of the model's turns.

    A client's timeout is meant for one turn. So after each hidden turn the client gets an empty line, which restarts
    most clocks. If it gives up all the same and asks again, it is given the answer that is already on its way.
    """

    def __init__(self, request: RawRequest, answer: Answerer, connection: "web.BaseRequest") -> None:
        self.request, self.has_hidden_turns = request, False
        self.was_overtaken = False  # the app got another answer as it waited, and so may have had cause to cancel
        self.move_to(connection)
        self.answer = asyncio.ensure_future(answer(request, self._keep_alive))

    def move_to(self, connection: "web.BaseRequest") -> None:
        self._connection, self._since = connection, time.monotonic()
        self._begun: web.StreamResponse | None = None

    @property
    def is_abandoned(self) -> bool:
        return self._connection.transport is None or self._connection.transport.is_closing()

    async def _keep_alive(self) -> None:
        from aiohttp import web

        self.has_hidden_turns = True
        if time.monotonic() - self._since < _SECONDS_IN_SILENCE:
            return
        with suppress(ConnectionError):
            if self._begun is None:
                self._begun = web.StreamResponse(headers={"Content-Type": _content_type(self.request.is_streamed)})
                await self._begun.prepare(self._connection)
            await self._begun.write(b"\n")

    async def send(self, response: Response, connection: "web.BaseRequest") -> "web.StreamResponse | None":
        """Returns None if the answer cannot reach the app on this connection."""
        if connection is not self._connection or self.is_abandoned:
            return None
        if self._begun is None:
            return _whole(response)
        if response.status != 200 and connection.transport:  # the status has gone out, so only a retry can learn it
            connection.transport.abort()
            return None
        await self._begun.write(response.body.encode())
        return self._begun


def _content_type(is_streamed: bool) -> str:
    return "text/event-stream; charset=utf-8" if is_streamed else "application/json; charset=utf-8"


def _whole(response: Response) -> "web.Response":
    from aiohttp import web

    headers = {"Content-Type": _content_type(is_stream(response)), **_NO_RETRY}
    return web.Response(status=response.status, body=response.body.encode(), headers=headers)


class ProxyServer:
    def __init__(self, answer: Answerer, checkout: Checkout | None, stand_ins: StandIns) -> None:
        self.key, self.address = f"harness-{secrets.token_hex(16)}", ""
        self.refusals: list[str] = []
        self._answer, self._checkout, self._stand_ins = answer, checkout, stand_ins
        self._undelivered: list[_Delivery] = []

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with serving(self._handle) as self.address:
            self._stand_ins.hide(self.key, MARK)
            self._stand_ins.hide(self.address, "PROXY")
            try:
                yield
            finally:
                self.forget()

    def forget(self) -> None:
        """Drops all that is left of an episode."""
        for delivery in self._undelivered:
            delivery.answer.cancel()
        self._undelivered, self.refusals = [], []

    @property
    def outlasted_the_app(self) -> bool:
        """Says whether the app gave up waiting for an answer, which in a replay would come at once."""
        return any(
            each.is_abandoned and (each.has_hidden_turns or not each.was_overtaken) for each in self._undelivered
        )

    async def _handle(self, connection: "web.BaseRequest") -> "web.StreamResponse":
        if not isinstance(request := await self._read(connection), RawRequest):
            return _whole(request)
        delivery = next((each for each in self._undelivered if each.is_abandoned and each.request == request), None)
        if delivery:
            delivery.move_to(connection)
        else:
            self._undelivered.append(delivery := _Delivery(request, self._answer, connection))
        response = self._with_actual_session(await asyncio.shield(delivery.answer), request)
        if (sent := await delivery.send(response, connection)) is None:
            return _whole(response)
        self._undelivered = [each for each in self._undelivered if each is not delivery]
        for other in self._undelivered:
            other.was_overtaken |= not other.is_abandoned
        return sent

    def _with_actual_session(self, response: Response, request: RawRequest) -> Response:
        if self._stand_ins.has_met_session and is_stream(response):  # which may split the id over its events
            api = request.api
            response = api.as_asked_for(api.write_response(api.whole(response), streamed=True), request.body)
        return response._replace(body=self._stand_ins.actual(response.body))

    async def _read(self, connection: "web.BaseRequest") -> RawRequest | Response:
        """Returns the request, or else the response that refuses it."""
        via = re.match(rf"{VIA}(\w+)(?:/{self.key})?", connection.path)
        if connection.method != "POST" or not _routed(connection.path, {}):
            known = ", ".join(api.to_wire(path, {"model": "MODEL"})[0] for path, (api, _) in known_routes().items())
            asked = f"{connection.path[via.end() :]} of {via[1]}" if via else connection.path
            return self._refuse(404, f"The harness does not serve {connection.method} {asked}. It serves POST {known}.")
        given = [connection.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
        given += [connection.query.get("key", ""), *connection.path.split("/")]
        if not any(secrets.compare_digest(key.encode(errors="replace"), self.key.encode()) for key in given):
            return self._refuse(
                401, "A request came without this episode's key. Have the app read OPENAI_API_KEY or ANTHROPIC_API_KEY."
            )
        text = self._stand_ins.steady((await connection.read()).decode(errors="replace"))
        if self._checkout:  # an app may name its own folder, which for a baseline is a temporary one
            text = with_head_paths(text, self._checkout)
        try:
            routed = _routed(connection.path, object_in(Response(400, text)))
        except APIError:
            return self._refuse(400, f"The body of a request to {connection.path} is no JSON object.")
        assert routed
        path, body = routed
        if body.get("background"):
            return self._refuse(400, 'The harness does not serve "background": true. Have the app wait for the reply.')
        SECRETS.learn_credentials(credentials_in(body))
        headers = {name: connection.headers[name] for name in _PASSED_ON if name in connection.headers}
        query = {name: value for name, value in connection.query.items() if name != "key"}
        deployment = deployment_in(connection.path)
        self.refusals.clear()  # the app has got past them
        return RawRequest(path, body, headers, query, "azure" if deployment else via[1] if via else "", deployment)

    def _refuse(self, status: int, message: str) -> Response:
        if (message := self._stand_ins.steady(message)) not in self.refusals:
            self.refusals.append(message)
        return refusal(status, message)


def _routed(path: str, body: Body) -> tuple[str, Body] | None:
    """Returns the known route that the path leads to, and the body as that route takes it."""
    path, body = next(filter(None, (api.from_wire(path, body) for api in known_apis().values())), (path, body))
    known = (each for each in known_routes() if path.rstrip("/").endswith(each))
    return None if "/threads/" in path else next(((each, body) for each in known), None)


def refusal(status: int, message: str) -> Response:
    """Returns an error in a shape that the SDKs of OpenAI, Anthropic and Google all read."""
    error = {"type": "invalid_request_error", "message": message}
    return Response(status, json.dumps({"type": "error", "error": error}))
