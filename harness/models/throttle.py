"""How many calls may be in flight: halved when the endpoint limits the rate, and raised slowly while it does not."""

import asyncio
import math
from collections import deque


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
