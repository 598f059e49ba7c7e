"""Live calls to an OpenAI-compatible endpoint: what is tried again, what stops the run, and what it may cost."""

import asyncio
import random
import re
from contextlib import suppress
from itertools import count
from typing import Any

from harness.core.errors import CapReached, Cutoff, Outage
from harness.models.budget import Budget, Spend
from harness.models.prices import cost, list_price
from harness.models.throttle import Throttle
from harness.models.transport import NO_CONNECTION, TIMED_OUT, Transport
from harness.models.wire import READERS, Failure, Response
from harness.project.settings import ModelSettings

FIRST_WAIT = 0.2
LONGEST_RETRY_AFTER = 300.0
_LOST_CALLS_MEAN_DOWN = 3
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|model\b.{0,80}(not found|does not exist)|(invalid|unknown|not a valid) model", re.IGNORECASE
)
_BAD_KEY = re.compile(
    r"api[ _]key.{0,20}(invalid|not valid|expired)|(invalid|incorrect).{0,10}api[ _]key", re.IGNORECASE
)


class Endpoint:
    """One client for all the episodes of a model. Once a failure shows that no call can work, all fail at once."""

    def __init__(self, settings: ModelSettings, base_url: str | None, budget: Budget | None = None) -> None:
        self.settings = settings
        self._transport = Transport(settings, base_url)
        self._budget = budget
        self._throttle = Throttle()
        self._answered = self._completion_tokens = self._lost_in_a_row = 0
        self._down: str | None = None
        self._went_down = asyncio.Event()
        if self._transport.lacks_key:
            self._down = f"Recording needs a key: set {settings.api_key_env}, or give a server with --base-url."

    async def post(self, path: str, body: bytes) -> tuple[Response, Any]:
        """The response and what was read from it, which is a Cutoff where the server refuses this conversation."""
        if self._down:
            raise Outage(self._down)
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
        for attempt in count(1):
            asked_wait = 0.0
            async with self._throttle as era:
                if self._down:
                    break
                try:
                    response, asked_wait = await self._transport.send(path, body)
                    return self._accept(path, response)
                except Failure as failure:
                    if failure.status == 429:
                        self._throttle.limited(era)
                    wait = self._wait_after(failure, attempt, asked_wait)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._went_down.wait(), wait)
        raise Outage(self._down)

    def _accept(self, path: str, response: Response) -> tuple[Response, Any]:
        try:
            read = READERS[path](response)
        except Cutoff as cutoff:
            hide = self._transport.secrets.hide_in_error
            response, read = Response(response.status, hide(response.body)), Cutoff(cutoff.reason, hide(cutoff.detail))
        self._answered += 1
        self._lost_in_a_row = 0
        self._throttle.succeeded()
        return response, read

    def _wait_after(self, failure: Failure, attempt: int, asked_wait: float) -> float:
        """Raises Outage if the call is not worth another attempt."""
        status, mend = failure.status, self._mend_for_hopeless(failure)
        if status == 429:
            attempts, longest = 12, 15.0
        elif status in (NO_CONNECTION, 200, 409) or status >= 500:
            attempts, longest = (8 if self._answered else 5), 3.0  # an endpoint that has worked earns more patience
        else:
            attempts, longest = (4 if status == TIMED_OUT else 1), 1.0
        if not mend and attempt < attempts and asked_wait <= LONGEST_RETRY_AFTER:
            return max(asked_wait, min(longest, FIRST_WAIT * 2 ** (attempt - 1)) * random.uniform(0.75, 1.25))

        said = {NO_CONNECTION: "cannot be reached", TIMED_OUT: "is too slow"}.get(status, f"answered {status}")
        message = f"The endpoint at {self._transport.address} {said}: {failure.message.rstrip('.')}."
        message = self._transport.secrets.hide_in_error(message)
        self._lost_in_a_row += 1
        if asked_wait > LONGEST_RETRY_AFTER:
            mend = f"It asks for a wait of {asked_wait:,.0f} s. Run again after that."
        elif status == TIMED_OUT:
            message += ' Lower -j, or raise the model\'s "deadline".'
        elif "tool_use_failed" in failure.code:
            message += " The server refused the model's own malformed call, so the rates leave a fault out."
        elif status == NO_CONNECTION:
            message += " Check that the server is up, and the base URL."
        if mend or self._lost_in_a_row >= _LOST_CALLS_MEAN_DOWN or (status == NO_CONNECTION and not self._answered):
            self._down = self._down or f"{message} {mend}".rstrip()
            self._went_down.set()
        raise Outage(self._down or message)

    def _mend_for_hopeless(self, failure: Failure) -> str:
        status, said = failure.status, f"{failure.code} {failure.message}"
        if status in (401, 403) or (status == 400 and _BAD_KEY.search(said)):
            return f"Check the key in {self.settings.api_key_env}."
        if status == 402 or "insufficient_quota" in failure.code:
            return "Add credit, or use another key."
        if status == 404 or (status in (200, 400) and _UNKNOWN_MODEL.search(said)):
            return f'Check the model\'s name ("{self.settings.name}") and the base URL.'
        return ""

    async def close(self) -> None:
        await self._transport.close()
