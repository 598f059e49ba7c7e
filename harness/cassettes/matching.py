"""Finds the recorded exchange for a request, or says how the request differs from its recording."""

import asyncio
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from harness.cassettes import staleness
from harness.cassettes.exchange import AGENT, EXECUTIONS, Exchange, Policy, Recording, opening_of
from harness.cassettes.older_formats import matches_version_1
from harness.cassettes.placeholders import filled_in
from harness.cassettes.staleness import NO_RECORDING
from harness.common.errors import Stale
from harness.common.redaction import without_credentials

_SECONDS_FOR_EARLIER = 1.0
_DATE = re.compile(r"\b\d{4}-\d\d-\d\d")
MASKED = "<masked>"


class Track(NamedTuple):
    """Holds a recording that has matched a channel's requests so far, and the exchanges that it has left there."""

    recording: Recording
    rest: list[Exchange]


def days_now() -> tuple[str, ...]:
    return tuple(dict.fromkeys(datetime.now(zone).date().isoformat() for zone in (None, UTC)))


def masked(data: Any, patterns: Sequence[re.Pattern[str]]) -> Any:
    if isinstance(data, str):
        for pattern in patterns:
            data = pattern.sub(MASKED, data)
        return data
    if isinstance(data, dict) and patterns:
        return {key: masked(value, patterns) for key, value in data.items()}
    return [masked(item, patterns) for item in data] if isinstance(data, list) and patterns else data


def steady(text: str, masks: Sequence[re.Pattern[str]]) -> str:
    """Returns an app's text without what varies from run to run: its masks, and any date."""
    return str(masked(text, [*masks, _DATE]))


class Matcher:
    """Matches the requests of one channel. It reads a recording only once all the newer ones have failed."""

    def __init__(self, channel: str, recordings: list[Recording], policy: Policy) -> None:
        """The channels of an episode share the list, so that all prefer the recording that serves the agent."""
        self.used: list[Recording] = []
        self.is_off = False  # the episode has left its recordings, whose later replies were to another conversation
        self._channel, self._recordings, self._policy = channel, recordings, policy
        self._served: list[Exchange] = []

    def _own(self, recording: Recording) -> list[Exchange]:
        return [exchange for exchange in recording.exchanges if exchange.channel == self._channel]

    def _rest(self, recording: Recording) -> list[Exchange] | None:
        """Returns the exchanges that may come next, or None unless the recording holds those that were served."""
        own = self._own(recording)
        return own[len(self._served) :] if own and own[: len(self._served)] == self._served else None

    def tracks(self, recordings: Iterable[Recording] | None = None) -> Iterator[Track]:
        """Yields the recordings that match so far, the best first."""
        for recording in () if self.is_off else self._recordings if recordings is None else recordings:
            if (rest := self._rest(recording)) is not None:
                yield Track(recording, rest)

    @property
    def unused(self) -> int:
        return next((len(track.rest) for track in self.tracks()), 0)

    def _fits(self, recorded: Exchange, path: str, address: str) -> bool:
        is_unknown = recorded.address is None and not self._policy.needs_address
        return recorded.path == path and (is_unknown or recorded.address == address or path == EXECUTIONS.path)

    def _serve(self, recording: Recording, exchange: Exchange) -> None:
        self._served.append(exchange)
        if not any(recording is each for each in self.used):
            self.used.append(recording)
        if self._channel == AGENT and self._recordings[0] is not recording:
            self._recordings.sort(key=lambda each: each is not recording)

    def _stale(self, diffs: Iterable[tuple[str, ...]], problem: str = "a request differs from its recording") -> Stale:
        nearest = min(diffs, key=len, default=None)
        if nearest is None:
            return Stale("the recording ends too soon" if self._served else NO_RECORDING)
        return Stale(problem, nearest) if nearest else Stale("it was not recorded from the base_url in harness.yaml")


class OrderedMatcher(Matcher):
    """Matches the requests of a conversation, which must come in their recorded order."""

    _first: dict[str, Any] | None = None

    def match(self, path: str, request: dict[str, Any], address: str) -> Exchange | None:
        """Returns the next exchange of the first recording that has this request there."""
        self._first = self._first or request
        for recording, rest in self.tracks(self._likely(self._first)):
            if rest and self._fits(rest[0], path, address):
                found = filled_in(rest[0], request)
                if _same(found.request, request, recording.version == 1 and not self._policy.exact_schemas):
                    self._serve(recording, rest[0])
                    return found
        return None

    def _likely(self, first: dict[str, Any]) -> Iterator[Recording]:
        """Yields the recordings, without those that are known to open with another request."""
        yield from self._recordings[:1]
        opening = opening_of(first) if self._channel == AGENT and len(self._recordings) > 1 else ""
        yield from (each for each in self._recordings[1:] if not opening or each.opening in ("", opening))

    def stale(self, request: dict[str, Any]) -> Stale:
        following = islice((filled_in(track.rest[0], request) for track in self.tracks() if track.rest), 1)
        return self._stale(staleness.diff(each.request, _as_json(request)) for each in following)


class JudgeMatcher(OrderedMatcher):
    """Matches the judge's requests in any order, so that a change of one rubric leaves the others recorded."""

    def _rest(self, recording: Recording) -> list[Exchange] | None:
        return self._own(recording) or None

    def match(self, path: str, request: dict[str, Any], address: str) -> Exchange | None:
        for recording, rest in self.tracks():
            for recorded in (each for each in rest if self._fits(each, path, address)):
                if without_credentials((found := filled_in(recorded, request)).request) == request:
                    self._serve(recording, recorded)
                    return found
        return None

    def stale(self, request: dict[str, Any]) -> Stale:
        diffs = [staleness.diff(each.request, request) for track in islice(self.tracks(), 1) for each in track.rest]
        problem = "the judge has not been asked this"
        return self._stale(diffs, problem) if diffs else Stale(problem)


def _same(recorded: dict[str, Any], request: dict[str, Any], as_version_1: bool) -> bool:
    if recorded == request or recorded == (request := _as_json(request)):
        return True
    if without_credentials(recorded) == request:  # earlier releases stored them
        return True
    return as_version_1 and matches_version_1(recorded, request)


def _as_json(request: dict[str, Any]) -> Any:
    """Returns the request with its keys as text and its tuples as lists, as a recording has them."""
    return msgspec.json.decode(msgspec.json.encode(request))


class AppMatcher(Matcher):
    """Matches an app's own requests, which may come in any order, and may hold the day's date or masked text."""

    def __init__(
        self, channel: str, recordings: list[Recording], policy: Policy, masks: Sequence[re.Pattern[str]]
    ) -> None:
        super().__init__(channel, recordings, policy)
        self._masks = masks
        self._advanced = asyncio.Event()

    def _rest(self, recording: Recording) -> list[Exchange] | None:
        rest = self._own(recording)
        try:
            for exchange in self._served:
                rest.remove(exchange)
        except ValueError:
            return None
        return rest if rest or self._served else None

    async def match(self, path: str, request: dict[str, Any], address: str) -> Exchange | None:
        """Side-by-side requests get a moment to fall into their recorded order, on which results may hang."""
        while (found := self._find(path, request, address)) and found[1]:
            try:
                await asyncio.wait_for(self._advanced.wait(), _SECONDS_FOR_EARLIER)
            except TimeoutError:
                found = self._find(path, request, address)
                break
        if not found:
            return None
        track, place = found
        self._serve(track.recording, track.rest[place])
        self._advanced.set()
        self._advanced = asyncio.Event()
        return self._filled_in(track.rest[place], request)

    def _find(self, path: str, request: dict[str, Any], address: str) -> tuple[Track, int] | None:
        for track in self.tracks():
            for place, recorded in enumerate(track.rest):
                if self._fits(recorded, path, address) and (
                    recorded.request == request or operator.eq(*self._alike(recorded, request))
                ):
                    return track, place
        return None

    def _mask(self, recorded: Exchange) -> Callable[[Any], Any]:
        days, trusted = re.compile("|".join(map(re.escape, (*recorded.days, *days_now())))), self._policy.trusted_masks
        own = recorded.masks if self._policy.trusts_recorded_masks else ()
        masks = [each for each in self._masks if trusted is None or each.pattern in (*trusted, *own)]
        return partial(masked, patterns=[*masks, days])

    def _filled_in(self, recorded: Exchange, request: dict[str, Any]) -> Exchange:
        return filled_in(recorded, request, self._mask(recorded)) if recorded.secrets else recorded

    def _alike(self, recorded: Exchange, request: dict[str, Any]) -> tuple[Any, Any]:
        mask = self._mask(recorded)
        return mask(without_credentials(self._filled_in(recorded, request).request)), mask(request)

    def stale(self, request: dict[str, Any]) -> Stale:
        following = [each for track in islice(self.tracks(), 1) for each in track.rest[:8]]
        return self._stale(staleness.diff(*self._alike(each, request)) for each in following)
