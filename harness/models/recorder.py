"""The model as one episode sees it: its cassette as far as that matches, then the endpoint if there is one."""

import difflib
import json
from pathlib import Path
from typing import Any

import msgspec

from harness.errors import Stale
from harness.models import cassette
from harness.models.endpoint import Endpoint
from harness.models.wire import Failure, Response, read_response
from harness.trace import Reply, Request

_DIFF_LINES = 12


class Recorder:
    def __init__(self, path: Path, parameters: dict[str, Any], endpoint: Endpoint | None, *, fresh: bool) -> None:
        self.path = path
        self.replayed = 0
        self.live = 0
        self._parameters = parameters
        self._endpoint = endpoint
        self._interactions = [] if fresh else cassette.load(path)
        self._replaces = fresh and path.exists()

    @property
    def unplayed(self) -> int:
        """How many recorded calls the episode did not reach."""
        return len(self._interactions) - self.replayed - self.live

    async def ask(self, request: Request) -> Reply:
        body = msgspec.json.encode({**self._parameters, **request.options, "messages": request.messages})
        response = self._replay(body.decode())
        if response is None:
            assert self._endpoint
            response = await self._endpoint.post(body)
            self._interactions[self.replayed + self.live :] = [cassette.Interaction(body.decode(), response)]
            self.live += 1
        try:
            return read_response(response)
        except Failure:
            raise cassette.damaged(self.path, f"interaction {self.replayed} holds no reply") from None

    def _replay(self, body: str) -> Response | None:
        if not self.unplayed:
            if self._endpoint:
                return None
            raise Stale("goes on past the end of its recording" if self._interactions else "has no recording")
        recorded = self._interactions[self.replayed]
        if recorded.request != body and (before := self._parsed(recorded.request)) != (now := json.loads(body)):
            if self._endpoint:
                return None
            raise Stale("sends a request that differs from its recording", _diff(before, now))
        self.replayed += 1
        return recorded.response

    def _parsed(self, request: str) -> Any:
        cassette.verify(self.path)
        return json.loads(request)

    def save(self, *, whole: bool) -> None:
        """Keeps what was paid for. An unfinished episode does not replace a recording that `fresh` set aside."""
        if self.live and (whole or not self._replaces):
            cassette.save(self.path, self._interactions)


def _diff(before: dict[str, Any], now: dict[str, Any]) -> tuple[str, ...]:
    changes = list(difflib.unified_diff(_lines(before), _lines(now), n=0, lineterm=""))[2:]
    lines = [f"{line[0]} {line[1:]}" for line in changes if not line.startswith("@@")]
    if len(lines) > _DIFF_LINES:
        return (*lines[:_DIFF_LINES], f"  ... and {len(lines) - _DIFF_LINES} more lines")
    return tuple(lines)


def _lines(request: dict[str, Any]) -> list[str]:
    lines = []
    for key, value in sorted(request.items()):
        if key != "messages":
            items = value if isinstance(value, list) else [value]
            lines += [f"{key}: {json.dumps(item, ensure_ascii=False)}" for item in items]
    for message in request["messages"]:
        rest = {key: value for key, value in message.items() if key not in ("role", "content")}
        lines += [f"[{message.get('role')}]", *str(message.get("content") or "").split("\n")]
        lines += [json.dumps(rest, ensure_ascii=False)] if rest else []
    return lines
