"""The APIs that the harness speaks, by the name that a model's `api` gives."""

from typing import Any

from harness.wire import anthropic, chat, responses
from harness.wire.bodies import object_in
from harness.wire.dialect import Dialect, Response
from harness.wire.failures import failure_of

DIALECTS: dict[str, Dialect] = {"chat": chat, "responses": responses, "messages": anthropic}


def dialect_at(url: str) -> Dialect | None:
    path = url.partition("?")[0]
    return next((dialect for dialect in DIALECTS.values() if path.endswith(dialect.PATH)), None)


SIDE_PATHS = ("/messages/count_tokens", "/responses/input_tokens", "/responses/compact")
"""Requests that are no turns, and that an app cannot get past without an answer."""


def read_side_reply(response: Response) -> dict[str, Any]:
    data = object_in(response)
    if data.get("error") or response.status != 200:
        raise failure_of(response.status, data.get("error") or data)
    return data
