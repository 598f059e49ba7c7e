"""An exchange is a request with its response, a recording holds those of one episode, and a store keeps recordings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec

from harness.common.errors import ConfigError, Cutoff, Where
from harness.common.files import shown
from harness.common.json_data import digest
from harness.providers.api import known_routes
from harness.providers.bodies import APIError, Response
from harness.providers.errors import ContextTooSmall
from harness.providers.routes import Content, Route
from harness.types import EpisodeId, Execution, Record, Reply

AGENT = "agent"
"""This is the channel of the agent's own requests. Each channel of a cassette is matched alone."""
START_UP = "start-up"
"""This channel holds what a service asked as it started. Each of its episodes has a copy, and so replays alone."""

MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
"""Reading a damaged interaction can raise any of these."""

RULES = 2
"""The rules say how a reply to a simulated user or to an app is acted on. A recording replays under its own rules.

Under rules 1 only the exact stop token ended a conversation, the words beside it were dropped, and a message that was
cut off went to the agent. An app was given a reply with an unreadable call in its text.
"""


def _read_execution(response: Response) -> Execution:
    try:
        return msgspec.json.decode(response.body, type=Execution)
    except msgspec.DecodeError:
        raise APIError(response.status, "the body holds no result") from None


EXECUTIONS = Route("/executions", _read_execution)
"""No endpoint has this path. It marks the results of generated Python, and the responses of a black box."""


@cache
def stored_routes() -> dict[str, Route[object]]:
    """Returns every route that a cassette may hold, by path."""
    return {**{path: route for path, (_, route) in known_routes().items()}, EXECUTIONS.path: EXECUTIONS}


class Exchange(NamedTuple):
    path: str
    request: dict[str, Any]
    response: Response
    channel: str = AGENT
    days: tuple[str, ...] = ()  # for an app's own request, the dates on which it was made: local, and in UTC
    secrets: tuple[str, ...] = ()  # the labels of the placeholders that it holds
    under_old_rules: bool = False  # see RULES
    address: str | None = None  # a digest of the base_url in harness.yaml, which earlier releases did not store
    masks: tuple[str, ...] = ()  # for an app's own request, the patterns that were masked when it was made

    def read(self, route: Route[Content], *, opening: bool = False) -> Content | Cutoff:
        content = route.read(self.response, opening=opening)
        if self.under_old_rules and isinstance(content, Reply):
            return msgspec.structs.replace(content, under_old_rules=True)
        return content


class AppResult(Record, frozen=True):
    """Says what the user's own agent made of an episode's replies."""

    answers: tuple[str, ...] | None = None  # None for a gate's baseline, whose answers are not the project's
    crashed: bool = False
    calls: tuple[str, ...] = ()  # of tools, which its own code may choose


class Recording(NamedTuple):
    """Holds the exchanges of one run of an episode. An unfinished one serves only to resume it."""

    source: str  # its file
    exchanges: Sequence[Exchange]  # which may be read from that file only when they are first used
    finished: bool = True
    version: int = 3  # of the release whose requests it holds
    opening: str = ""  # see `opening_of`; empty if its first request can match others than its equal
    app: AppResult | None = None
    made: str = ""  # when, in a form that sorts; earlier releases did not store it
    number: int = 0  # within its file

    def verify(self) -> None:
        """Reads every reply, so that damage shows before any money is spent."""
        for number, exchange in enumerate(self.exchanges, 1):
            try:
                with suppress(ContextTooSmall):
                    exchange.read(stored_routes()[exchange.path])
            except APIError:
                if exchange.days:  # an app is shown an error too, so that is on its cassette
                    continue
                raise damaged(self.source, f"call {number} of an episode holds no reply") from None


def opening_of(request: dict[str, Any]) -> str:
    """Returns a digest of an episode's first request, with which most recordings can be passed over unread."""
    as_json = msgspec.json.decode(
        msgspec.json.encode(request.get("messages", request.get("input", request.get("contents"))))
    )
    return digest(as_json, order="sorted")


def damaged(source: str, problem: str, line: int | None = None) -> ConfigError:
    hint = "Restore it from version control, or delete it and run again with --record."
    return ConfigError(Where(shown(Path(source)), line), f"this cassette is damaged: {problem}. {hint}")


class Policy(Record, frozen=True):
    """Says how a gate narrows what matches, so that no recording of the old agent can stand for the new one."""

    trusted_masks: frozenset[str] | None = None  # those of the old agent
    trusts_recorded_masks: bool = False  # any other counts too, for requests that were made under it
    needs_address: bool = False  # a recording that does not say where it was made matches nothing
    exact_schemas: bool = False  # a recording of version 1 serves no schema that differs in what that version left out
    replays: bool = True  # false for an agent that can change unseen
    is_baseline: bool = False  # the agent is that of a git ref, and not the project's


class Store(Protocol):
    policy: Policy

    def load(self, episode: EpisodeId, *, unfinished: bool) -> list[Recording]:
        """Returns the episode's recordings, the newest first. Any that are unfinished come last."""

    def append(self, episode: EpisodeId, exchanges: list[Exchange], *, restart: bool) -> None:
        """Keeps an episode's exchanges so far. A run that is killed after this loses nothing.

        Without `restart`, the list is that of the last call, grown or cut short.
        """

    def finish(self, episode: EpisodeId, app: AppResult | None) -> None:
        """Marks what was appended as a whole episode."""

    def note_used(self, episode: EpisodeId, recordings: Sequence[Recording]) -> None:
        """Is told which recordings served an episode that reached its end."""


class PendingWrite(NamedTuple):
    """Holds all that was written for one episode."""

    episode: EpisodeId
    exchanges: list[Exchange]
    finished: bool = False
    app: AppResult | None = None

    def repeat_on(self, store: Store) -> None:
        store.append(self.episode, self.exchanges, restart=True)
        if self.finished:
            store.finish(self.episode, self.app)


class MemoryStore:
    """Serves recordings that were loaded elsewhere, and holds what is written until another store takes it."""

    def __init__(
        self, recordings: Mapping[EpisodeId, list[Recording]] | None = None, policy: Policy | None = None
    ) -> None:
        self._recordings, self.policy = recordings or {}, policy or Policy()
        self.written: dict[EpisodeId, PendingWrite] = {}

    def load(self, episode: EpisodeId, *, unfinished: bool) -> list[Recording]:
        return [recording for recording in self._recordings.get(episode, ()) if recording.finished or unfinished]

    def append(self, episode: EpisodeId, exchanges: list[Exchange], *, restart: bool) -> None:
        self.written[episode] = PendingWrite(episode, list(exchanges))

    def finish(self, episode: EpisodeId, app: AppResult | None) -> None:
        self.written[episode] = self.written[episode]._replace(finished=True, app=app)

    def note_used(self, episode: EpisodeId, recordings: Sequence[Recording]) -> None:
        pass
