"""Lets the episodes of a recording share the answer to a request that they all make, so that it is paid for once."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable

from harness.providers.api import RawRequest
from harness.providers.bodies import Response
from harness.providers.routes import Answer, AppAnswer

_MOST_CHARACTERS = 200_000_000


class SharedAnswers:
    def __init__(self) -> None:
        self._responses: OrderedDict[str, Response] = OrderedDict()  # the least recently used comes first
        self._asking: dict[str, asyncio.Event] = {}
        self._size = 0

    def keep(self, key: str, answer: AppAnswer) -> None:
        if isinstance(answer.content, Exception) or key in self._responses:
            return
        self._responses[key] = answer.response
        self._size += len(answer.response.body)
        while self._size > _MOST_CHARACTERS:
            self._size -= len(self._responses.popitem(last=False)[1].body)

    async def answer(
        self, key: str, request: RawRequest, send: Callable[[], Awaitable[AppAnswer]]
    ) -> tuple[AppAnswer, bool]:
        """Returns the answer that is kept or on its way, or else what `send` gives, and whether it was sent."""
        while asking := self._asking.get(key):
            await asking.wait()
        if response := self._responses.get(key):
            self._responses.move_to_end(key)
            return Answer(response, request.route.read(response)), False
        self._asking[key] = asyncio.Event()
        try:
            self.keep(key, answer := await send())
            return answer, True
        finally:
            self._asking.pop(key).set()
