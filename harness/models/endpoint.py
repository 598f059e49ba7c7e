"""Makes live calls to an endpoint: it retries them, charges them to the cap, and decides what stops the run."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Generic, NamedTuple

from tenacity import AsyncRetrying, retry_if_exception_type

from harness.common.concurrency import SideLoop
from harness.common.errors import Cutoff, Outage, RequestTooLong
from harness.common.redaction import credentials_in
from harness.config.settings import ModelSettings, Price
from harness.models.budget import Budget, Meter
from harness.models.prices import provider_of
from harness.models.retries import RetryPolicy, Throttle
from harness.models.transport import NO_CONNECTION, TIMED_OUT, TOO_LARGE, Transport
from harness.providers.api import RawRequest, api_of
from harness.providers.bodies import APIError, Response
from harness.providers.compat import Compatibility
from harness.providers.errors import ContextTooSmall
from harness.providers.routes import EMBEDDING_PATHS, Answer, Content, Route

_LOST_CALLS_MEAN_DOWN = 3


class _Call(NamedTuple, Generic[Content]):
    route: Route[Content]
    request: dict[str, Any]
    opening: bool
    app: RawRequest | None = None  # an app's own request goes as it is, and the app is shown an error


class Endpoint:
    """Serves all the episodes of a model. Once an error shows that no call can work, all fail at once."""

    def __init__(
        self,
        settings: ModelSettings,
        base_url: str | None,
        budget: Budget | None,
        prices: Mapping[str, Price],
        *,
        for_azure: bool = False,
        beside_code: bool = False,
    ) -> None:
        """With `beside_code`, calls are made in another thread, or the user's slow code would count as latency."""
        self._side = SideLoop() if beside_code else None
        self.settings, self._api = settings, api_of(settings)
        self._transport = Transport(settings, base_url, for_azure=for_azure)
        self._provider = provider_of(settings, base_url)
        self._compat = Compatibility(self._api, f"{self._transport.address} {self._provider}", settings.parameters())
        own_price = {settings.name: settings.price} if settings.price else {}
        others = {name: price for name, price in prices.items() if name != settings.name}
        self._meter = Meter(budget, self._provider, others | own_price) if budget else None
        self._gives_usage_on_request = True
        self._throttle = Throttle()
        self._policy = RetryPolicy(settings, self._transport.key_variable)
        self._answered = self._lost_in_a_row = 0
        self._down: str | None = None
        self._went_down = asyncio.Event()
        if self._transport.lacks_key:
            self._down = f"Recording needs a key: set {self._transport.key_variable}, or give a server with --base-url."

    async def post(
        self, route: Route[Content], request: dict[str, Any], *, opening: bool, app: RawRequest | None = None
    ) -> Answer[Content]:
        """Sends a request, and retries it if need be. Raises Outage if it gets no answer that the caller can use."""
        if self._down:
            raise Outage(self._down)
        self._transport.credentials.add(value.removeprefix("Bearer ") for _, value in credentials_in(request))
        send = partial(self._persist, _Call(route, request, opening, app))
        return await (
            self._meter.charged(request, send, writes_text=route.path not in EMBEDDING_PATHS) if self._meter else send()
        )

    async def _persist(self, call: _Call[Content]) -> Answer[Content]:
        try:
            return await self._attempt(call)  # most calls need no second attempt, and tenacity takes CPU
        except APIError as error:
            return await self._retry(error, call)

    async def _retry(self, first: APIError, call: _Call[Content]) -> Answer[Content]:
        policy = self._policy
        attempts = AsyncRetrying(
            retry=retry_if_exception_type(APIError),
            stop=policy.gives_up,
            wait=policy.wait,
            sleep=self._pause,
            reraise=True,
        )
        try:
            async for attempt in attempts:
                with attempt:
                    if attempt.retry_state.attempt_number == 1:
                        raise first
                    answered = await self._attempt(call)
        except APIError as error:
            if call.app and error.response and _is_for_the_app(error):
                outage = _kind_of(error)(f"{self._described(error)} {policy.hint_if_hopeless(error)}".rstrip())
                return Answer(error.response, outage)
            raise self._outage(error) from None
        return answered

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._went_down.wait(), seconds)

    async def _attempt(self, call: _Call[Content]) -> Answer[Content]:
        """A request that the server turns down is sent again at once, if its complaint shows how to change it."""
        if call.app:
            return await self._send_for_app(call)
        request = call.request
        body = self._compat.adapted(request)
        while True:
            try:
                return await self._send(call, body)
            except APIError as error:
                if error.status not in (400, 422):
                    raise
                self._compat.learn_from_error(error.message)
                request = self._api.corrected(request, error.message)
                refused, body = body, self._compat.adapted(request)
                if body == refused:
                    raise

    async def _send_for_app(self, call: _Call[Content]) -> Answer[Content]:
        """Sends the request as it is, but for asking a stream for its usage where the server allows that."""
        asking = self._api.asking_for_usage(call.request) if call.route.path == self._api.path else call.request
        if self._gives_usage_on_request and asking != call.request:
            try:
                return await self._send(call, asking)
            except APIError as error:
                said = error.response.body if error.response else ""
                if error.status not in (400, 422) or not re.search("stream_options|include_usage", said):
                    raise
                self._gives_usage_on_request = False
        return await self._send(call, call.request)

    async def _send(self, call: _Call[Content], body: dict[str, Any]) -> Answer[Content]:
        async with self._throttle as era:
            if self._down:
                raise Outage(self._down)
            sending = self._transport.send(call.route.path, body, call.app)
            response, retry_after = await (self._side.run(sending) if self._side else sending)
            response = Response(response.status, response.body, self._provider, response.seconds)
            try:
                return self._accept(call, response)
            except APIError as error:
                error.retry_after = retry_after
                error.response = response._replace(body=self._transport.credentials.hide_in_error(response.body))
                if error.status == 429:
                    self._throttle.limited(era)
                raise

    def _described(self, error: APIError) -> str:
        status = error.status
        said = {NO_CONNECTION: "cannot be reached", TIMED_OUT: "is too slow", TOO_LARGE: "sent too much"}.get(
            status, f"answered {status}"
        )
        message = f"The endpoint at {self._transport.address} {said}: {error.message.rstrip('.')}."
        return self._transport.credentials.hide_in_error(message)

    def _outage(self, error: APIError) -> Outage:
        status, hint, message = error.status, self._policy.hint_if_hopeless(error), self._described(error)
        if status == TIMED_OUT:
            message += ' Lower -j, or raise the model\'s "deadline".'
        elif status == NO_CONNECTION:
            message += " Check that the server is up, and the base URL."
        self._lost_in_a_row += 1
        if hint or self._lost_in_a_row >= _LOST_CALLS_MEAN_DOWN or (status == NO_CONNECTION and not self._answered):
            self._down = self._down or f"{message} {hint}".rstrip()
            self._went_down.set()
        return _kind_of(error)(self._down or message)

    def _accept(self, call: _Call[Content], response: Response) -> Answer[Content]:
        hide = self._transport.credentials.hide_in_error
        if response.status != 200:
            response = response._replace(body=hide(response.body))
        content = call.route.read(response, opening=call.opening)
        if isinstance(content, Cutoff):
            response, content = (
                response._replace(body=hide(response.body)),
                Cutoff(content.reason, hide(content.detail)),
            )
        self._compat.learn_from_reply(response.body)
        self._answered += 1
        self._policy.has_answered = True
        self._lost_in_a_row = 0
        self._throttle.succeeded()
        return Answer(response, content)

    async def close(self) -> None:
        if side := self._side:
            self._side = None
            await side.run(self._transport.close())
            side.close()
        else:
            await self._transport.close()


def _is_for_the_app(error: APIError) -> bool:
    """An app may have a way around a request that is turned down, but none around a bad key or an outage."""
    return error.status in (200, 400, 404, 413, 422, 429) and "insufficient_quota" not in error.code


def _kind_of(error: APIError) -> type[Outage]:
    return RequestTooLong if isinstance(error, ContextTooSmall) else Outage
