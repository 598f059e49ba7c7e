"""The routes that the proxy knows."""

from typing import NamedTuple

from harness.wire import embeddings
from harness.wire.dialects import SIDE_PATHS
from harness.wire.relays.for_anthropic import AnthropicRelay
from harness.wire.relays.for_chat import ChatRelay
from harness.wire.relays.for_responses import ResponsesRelay
from harness.wire.relays.relay import Body, Relay

_CHAT, _RESPONSES, _ANTHROPIC = ChatRelay(), ResponsesRelay(), AnthropicRelay()
ROUTES: dict[str, Relay] = {
    **{relay.dialect.PATH: relay for relay in (_CHAT, _RESPONSES, _ANTHROPIC)},
    **{path: _ANTHROPIC if path.startswith(_ANTHROPIC.dialect.PATH) else _RESPONSES for path in SIDE_PATHS},
    embeddings.PATH: _CHAT,
}
VARY_BY_RUN = ("metadata", "user", "safety_identifier", "prompt_cache_key")


class Forwarded(NamedTuple):
    """A request of the user's app, on its way to the model."""

    path: str
    body: Body
    headers: dict[str, str]
    query: dict[str, str]

    @property
    def relay(self) -> Relay:
        return ROUTES[self.path]

    @property
    def steady_body(self) -> Body:
        return {key: value for key, value in self.body.items() if key not in VARY_BY_RUN}


def route_of(path: str) -> str | None:
    return next((known for known in ROUTES if path.rstrip("/").endswith(known) and "/threads/" not in path), None)
