"""Decides which API errors are worth another attempt, and how many calls may be in flight."""

import asyncio
import math
import random
import re
from collections import deque
from typing import NamedTuple

from tenacity import RetryCallState

from harness.config.settings import ModelSettings
from harness.models.transport import NO_CONNECTION, TIMED_OUT
from harness.providers.bodies import APIError
from harness.providers.errors import ContextTooSmall

FIRST_WAIT = 0.2
_LONGEST_RETRY_AFTER = 300.0
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|model\b.{0,80}(not found|does not exist)|(invalid|unknown|not a valid) model", re.IGNORECASE
)
_BAD_KEY = re.compile(
    r"api[ _]key.{0,20}(invalid|not valid|expired)|(invalid|incorrect).{0,10}api[ _]key", re.IGNORECASE
)


_NO_JSON_MODE = re.compile(
    r"response_format\.type|json_object.{0,60}(?:not supported|unsupported|unavailable)|not support.{0,60}json_object",
    re.IGNORECASE,
)
_BAD_PARAMETER = re.compile(
    r"unsupported[ _](?:parameter|value)|unrecognized request argument|reasoning_effort", re.IGNORECASE
)


class Patience(NamedTuple):
    attempts: int
    longest_wait: float


class RetryPolicy:
    """Provides tenacity's `stop` and `wait` for one endpoint."""

    def __init__(self, settings: ModelSettings, key_variable: str) -> None:
        self._key_variable = key_variable
        self._settings = settings
        self.has_answered = False

    def gives_up(self, state: RetryCallState) -> bool:
        error = _error_in(state)
        return bool(self.hint_if_hopeless(error)) or state.attempt_number >= self._patience(error).attempts

    def wait(self, state: RetryCallState) -> float:
        error = _error_in(state)
        backoff = min(self._patience(error).longest_wait, FIRST_WAIT * 2.0 ** (state.attempt_number - 1))
        return max(error.retry_after, backoff * random.uniform(0.75, 1.25))

    def _patience(self, error: APIError) -> Patience:
        if error.status == 429:
            return Patience(12, 15.0)
        if error.status in (NO_CONNECTION, 200, 409) or error.status >= 500:
            return Patience(8 if self.has_answered else 5, 3.0)
        return Patience(4 if error.status == TIMED_OUT else 1, 1.0)

    def hint_if_hopeless(self, error: APIError) -> str:
        """Returns a hint if the error shows that no call can work, and else an empty string."""
        status, said = error.status, f"{error.code} {error.message}"
        if error.retry_after > _LONGEST_RETRY_AFTER:
            return f"It asks for a wait of {error.retry_after:,.0f} s. Run again after that."
        if isinstance(error, ContextTooSmall):
            return (
                'The request cannot fit. Lower "max_tokens", shorten the prompt, or give the server a larger context.'
            )
        if status == 400 and _NO_JSON_MODE.search(said):
            return 'This server has no JSON mode. In the prompt, set "constrain" to schema or none.'
        if status == 400 and _BAD_PARAMETER.search(said):
            return "Change that setting of the model in harness.yaml."
        if status in (401, 403) or (status == 400 and _BAD_KEY.search(said)):
            return f"Check the key in {self._key_variable}."
        if status == 402 or "insufficient_quota" in error.code:
            return "Add credit, or use another key."
        if status == 404 or (status in (200, 400) and _UNKNOWN_MODEL.search(said)):
            name = f' ("{self._settings.name}")' if self._settings.name else ""
            return f"Check the model's name{name} and the base URL."
        return ""


def _error_in(state: RetryCallState) -> APIError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, APIError)
    return error


class Throttle:
    def __init__(self) -> None:
        self.era = 0  # calls that were sent before a halving must not cause another
        self._limit = math.inf
        self._flying = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> int:
        while self._flying + 1 > self._limit:
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn
        self._flying += 1
        return self.era

    async def __aexit__(self, *_: object) -> None:
        self._flying -= 1
        room = self._limit - self._flying
        while self._waiting and room >= 1:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                room -= 1

    def succeeded(self) -> None:
        self._limit += 1 / self._limit

    def limited(self, era: int) -> None:
        if era == self.era:
            self.era += 1
            self._limit = max(1.0, min(self._limit, self._flying) / 2)
