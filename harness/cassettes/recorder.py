"""Replays an episode's recordings as far as they match, and then records if that is allowed."""

import re
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from typing import Any

from harness.cassettes.exchange import AGENT, EXECUTIONS, START_UP, AppResult, Exchange, Store
from harness.cassettes.matching import AppMatcher, JudgeMatcher, OrderedMatcher, days_now, steady
from harness.cassettes.placeholders import require_whole, with_placeholders
from harness.common.errors import Cutoff, Outage, Stale
from harness.common.json_data import as_text
from harness.common.redaction import without_credentials
from harness.providers.bodies import APIError
from harness.providers.errors import ContextTooSmall
from harness.providers.routes import Answer, Content, Route
from harness.types import CRASHES, JUDGE, EpisodeId, Record, Trace

Send = Callable[[], Awaitable[Answer[Content]]]


class Origin(Record, frozen=True):
    """Describes the recording that an episode was replayed from."""

    source: str
    made: str
    app: AppResult | None


def _answer_in(exchange: Exchange, route: Route[Content], *, opening: bool) -> Answer[Content]:
    try:
        return Answer(exchange.response, exchange.read(route, opening=opening))
    except APIError as error:
        outage = Outage(f"The endpoint answered {error.status}: {error.message.rstrip('.')}.")
        return Answer(exchange.response, outage)


def _unless_error(content: Content | Cutoff | Outage) -> Content:
    if isinstance(content, Cutoff | Outage):
        raise content
    return content


def app_result_of(trace: Trace) -> AppResult:
    answers = tuple(as_text(turn.finish.value) for turn in trace.turns if turn.finish)
    calls = tuple(as_text([call.name, call.args]) for call in trace.calls)
    return AppResult(answers, trace.ending.kind == "cutoff" and trace.ending.reason in CRASHES, calls)


def same_result(recorded: AppResult, now: AppResult, masks: Sequence[re.Pattern[str]]) -> bool:
    old, new = ([steady(text, masks) for text in (*(each.answers or ()), *each.calls)] for each in (recorded, now))
    return recorded.crashed == now.crashed and recorded.answers is not None and old == new


class Recorder:
    def __init__(self, store: Store, episode: EpisodeId, *, record: bool, replays: bool = True) -> None:
        self.sent = self.replayed = 0
        self.shared = 0  # of those that were sent, the ones that another episode had already paid for
        self._store, self._episode, self._record = store, episode, record
        self._recordings = store.load(episode, unfinished=record) if replays and store.policy.replays else []
        self._channels = {AGENT: OrderedMatcher(AGENT, self._recordings, store.policy)}
        self._exchanges: list[Exchange] = []
        self._stored: list[Exchange] = []  # the start of the episode's exchanges, as the store has them
        self._has_written = False
        self._of_app: dict[str, AppMatcher] = {}
        self.ends_in_forwarded_error = False

    @property
    def live(self) -> int:
        return self.sent - self.shared

    @property
    def unused(self) -> int:
        """Returns how many of the agent's recorded calls the episode did not reach."""
        return self._channels[AGENT].unused

    @property
    def origin(self) -> Origin | None:
        """Says which recording has all the agent's calls, if one has."""
        agent = self._of_app.get(AGENT) or self._channels[AGENT]
        if agent.is_off or not agent.used:
            return None
        recording = self._recordings[0]
        return Origin(recording.source, recording.made, recording.app)

    async def exchange(
        self,
        route: Route[Content],
        request: dict[str, Any],
        send: Send[Content],
        channel: str = AGENT,
        *,
        address: str = "",
        opening: bool = False,
    ) -> Content:
        """Returns what the response to one of the harness's requests holds. Raises Cutoff if it is a refusal."""
        if channel not in self._channels:
            kind = JudgeMatcher if channel == JUDGE else OrderedMatcher
            self._channels[channel] = kind(channel, self._recordings, self._store.policy)
        own, stored = self._channels[channel], without_credentials(request)
        if recorded := own.match(route.path, stored, address):
            require_whole(recorded)
            try:
                content = recorded.read(route, opening=opening)
            except ContextTooSmall as error:  # which an earlier release recorded as the agent's doing
                own.is_off = True
                if not self._record:
                    raise Stale(f"the recording holds an error caused by the settings ({error.message})") from None
            except APIError:
                own.used[-1].verify()
                raise
            else:
                self._note_replayed(recorded._replace(request=stored))
                return _unless_error(content)
        for track in islice(own.tracks(), 1):  # so that damage further on does not pass for a change
            track.recording.verify()
        if not self._record:
            raise own.stale(stored)
        answer = await send()
        own.is_off = channel != JUDGE
        self._keep(Exchange(route.path, stored, answer.response, channel, address=address))
        return _unless_error(answer.content)

    async def forward(
        self,
        route: Route[Content],
        request: dict[str, Any],
        send: Send[Content],
        masks: Sequence[re.Pattern[str]],
        address: str,
        channel: str,
    ) -> Answer[Content]:
        """Returns the answer to an app's own request. Errors are recorded and returned too, since the app sees them."""
        own = self._of_app.setdefault(channel, AppMatcher(channel, self._recordings, self._store.policy, masks))
        if recorded := await own.match(route.path, request, address):
            require_whole(recorded)
            answer = _answer_in(recorded, route, opening=all(each.channel == START_UP for each in self._exchanges))
            recording = self._recordings[0]
            # An error that ended the episode is asked again, since its cause may have been fixed.
            is_retried = self._record and isinstance(answer.content, Outage)
            if not is_retried or (recording.finished and recording.exchanges[-1].response.status == 200 and own.unused):
                self._note_replayed(recorded._replace(request=without_credentials(recorded.request)))
                return answer
        if not self._record:
            raise own.stale(request)
        own.is_off = True
        answer = await send()
        patterns = tuple(mask.pattern for mask in masks)
        self._keep(Exchange(route.path, request, answer.response, channel, days_now(), address=address, masks=patterns))
        self.ends_in_forwarded_error = isinstance(answer.content, Outage)
        return answer

    def _note_replayed(self, exchange: Exchange) -> None:
        self._exchanges.append(exchange)
        if exchange.path != EXECUTIONS.path:
            self.replayed += 1

    def _keep(self, exchange: Exchange) -> None:
        self._exchanges.append(exchange)
        if exchange.path != EXECUTIONS.path:
            self.sent += 1
        self._write()

    def _write(self) -> None:
        del self._stored[len(self._exchanges) :]
        self._stored += map(with_placeholders, self._exchanges[len(self._stored) :])
        self._store.append(self._episode, self._stored, restart=not self._has_written)
        self._has_written = True

    def forget(self, count: int) -> None:
        """Takes the last exchanges back, so that the next recording asks again."""
        del self._exchanges[-count:]
        if self._has_written:
            self._write()

    def finish(self, app: AppResult | None = None, masks: Sequence[re.Pattern[str]] = ()) -> None:
        """Stores an episode that has ended, unless a finished recording already has all of it."""
        matchers = {**self._channels, **self._of_app}.values()
        used = [recording for matcher in matchers for recording in matcher.used]
        self._store.note_used(self._episode, used)
        if not self._record:
            return
        recorded = self.origin.app if self.origin else None
        if app and self._store.policy.is_baseline:
            app, recorded = AppResult(None, app.crashed), None
        answers_differ = app and recorded and not same_result(recorded, app, masks)
        if self._has_written or answers_differ or not all(recording.finished for recording in used):
            if not self._has_written or len(self._stored) < len(self._exchanges):
                self._write()
            self._store.finish(self._episode, app)
