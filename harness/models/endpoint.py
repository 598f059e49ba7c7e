"""Live calls to an OpenAI-compatible endpoint: their attempts, what stops the run, and what it may cost."""

import asyncio
from contextlib import suppress
from typing import Any

import msgspec
from tenacity import AsyncRetrying, retry_if_exception_type

from harness.cassettes.exchange import READERS
from harness.core.errors import CapReached, Cutoff, Outage
from harness.models.budget import Budget, Spend
from harness.models.prices import cost, list_price
from harness.models.retries import RetryPolicy
from harness.models.throttle import Throttle
from harness.models.transport import NO_CONNECTION, TIMED_OUT, Transport
from harness.project.settings import ModelSettings
from harness.wire.dialect import Response
from harness.wire.failures import Failure

_LOST_CALLS_MEAN_DOWN = 3


class Endpoint:
    """One client for all the episodes of a model. Once a failure shows that no call can work, all fail at once."""

    def __init__(self, settings: ModelSettings, base_url: str | None, budget: Budget | None = None) -> None:
        self.settings = settings
        self._transport = Transport(settings, base_url)
        self._budget = budget
        self._throttle = Throttle()
        self._policy = RetryPolicy(settings)
        self._answered = self._completion_tokens = self._lost_in_a_row = 0
        self._down: str | None = None
        self._went_down = asyncio.Event()
        if self._transport.lacks_key:
            self._down = f"Recording needs a key: set {settings.api_key_env}, or give a server with --base-url."

    async def post(self, path: str, request: dict[str, Any]) -> tuple[Response, Any]:
        """The response and what was read from it, which is a Cutoff where the server refuses this conversation."""
        if self._down:
            raise Outage(self._down)
        body = msgspec.json.encode(request)
        if not self._budget:
            return await self._persist(path, body)
        estimate = self._spend(len(body) // 4, self._completion_tokens // max(1, self._answered))
        if cap := self._budget.reserve(estimate):
            raise CapReached(f"The run reached its cap of {cap}. What it recorded is kept: run it again to go on.")
        spent = Spend()
        try:
            response, read = await self._persist(path, body)
            counts: Any = getattr(read, "prompt_tokens", None), getattr(read, "completion_tokens", None)
            spent = estimate if None in counts else self._spend(*counts)
            self._completion_tokens += counts[1] or 0
            return response, read
        finally:
            self._budget.settle(spent.plus(estimate, -1))

    def _spend(self, prompt_tokens: int, completion_tokens: int) -> Spend:
        dollars = cost(self.settings.price or list_price(self.settings.name), prompt_tokens, completion_tokens)
        return Spend(1, prompt_tokens + completion_tokens, dollars or 0)

    async def _persist(self, path: str, body: bytes) -> tuple[Response, Any]:
        try:
            return await self._attempt(path, body)  # most calls need no second attempt, and tenacity takes CPU
        except Failure as failure:
            return await self._retry(failure, path, body)

    async def _retry(self, first: Failure, path: str, body: bytes) -> tuple[Response, Any]:
        policy = self._policy
        attempts = AsyncRetrying(
            retry=retry_if_exception_type(Failure),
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
                    answered = await self._attempt(path, body)
        except Failure as failure:
            raise self._outage(failure) from None
        return answered

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._went_down.wait(), seconds)

    async def _attempt(self, path: str, body: bytes) -> tuple[Response, Any]:
        async with self._throttle as era:
            if self._down:
                raise Outage(self._down)
            response, retry_after = await self._transport.send(path, body)
            try:
                return self._accept(path, response)
            except Failure as failure:
                failure.retry_after = retry_after
                if failure.status == 429:
                    self._throttle.limited(era)
                raise

    def _outage(self, failure: Failure) -> Outage:
        status, mend = failure.status, self._policy.mend_for_hopeless(failure)
        said = {NO_CONNECTION: "cannot be reached", TIMED_OUT: "is too slow"}.get(status, f"answered {status}")
        message = f"The endpoint at {self._transport.address} {said}: {failure.message.rstrip('.')}."
        message = self._transport.secrets.hide_in_error(message)
        if status == TIMED_OUT:
            message += ' Lower -j, or raise the model\'s "deadline".'
        elif "tool_use_failed" in failure.code:
            message += " The server refused the model's own malformed call, so the rates leave a fault out."
        elif status == NO_CONNECTION:
            message += " Check that the server is up, and the base URL."
        self._lost_in_a_row += 1
        if mend or self._lost_in_a_row >= _LOST_CALLS_MEAN_DOWN or (status == NO_CONNECTION and not self._answered):
            self._down = self._down or f"{message} {mend}".rstrip()
            self._went_down.set()
        return Outage(self._down or message)

    def _accept(self, path: str, response: Response) -> tuple[Response, Any]:
        try:
            read = READERS[path](response)
        except Cutoff as cutoff:
            hide = self._transport.secrets.hide_in_error
            response, read = Response(response.status, hide(response.body)), Cutoff(cutoff.reason, hide(cutoff.detail))
        self._answered += 1
        self._policy.has_answered = True
        self._lost_in_a_row = 0
        self._throttle.succeeded()
        return response, read

    async def close(self) -> None:
        await self._transport.close()
