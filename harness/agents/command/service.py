"""A service as the agent. Its processes are kept, and each serves one episode at a time."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import nullcontext
from copy import copy
from typing import Any, Self

from harness.agents.command import answers, http_chat
from harness.agents.command.app import AppAgent, require_known
from harness.agents.command.http_chat import HttpChat, HttpRequest, HttpResponse, Unreachable
from harness.agents.command.mocks.server import mcp_tools
from harness.agents.command.process import any_done
from harness.agents.command.proxy import Proxy
from harness.agents.command.server import OnHiddenTurn
from harness.agents.command.service_pool import Habits, Pool, current_pool
from harness.agents.command.service_process import ServiceProcess, has_own_port
from harness.agents.command.settings import CommandSettings, HttpSettings
from harness.agents.command.surroundings import ADDRESSES, Failure
from harness.agents.rounds import in_rounds
from harness.common.errors import CommandFailed, ConfigError, Cutoff, ServiceLost, Stale
from harness.common.json_data import as_text, digest
from harness.common.redaction import with_texts
from harness.config.templates.names import mentions
from harness.episode import EpisodeContext
from harness.prompting.roles import PreparedEpisode
from harness.protocols import AgentSource
from harness.providers.api import RawRequest
from harness.providers.bodies import Response
from harness.types import SYSTEM_ROLES, Finish, Message

_SECONDS_TO_GIVE_UP = 2.0  # for a service to respond, once the proxy has told it that the episode is over
_SECONDS_TO_FALL_SILENT = 0.1
_SECONDS_TO_DIE = 0.2
_POLL_SECONDS = 0.05
_SHORTEST_KNOWN_TASK = 12  # characters; a shorter one may stand in a request by chance
_TOO_LATE = (
    "The service made a call after its episode had been scored, so that score may be wrong. Under "
    '"http", set "late" to the seconds that it may go on for after a response.'
)


class ServiceAgent(AppAgent):
    ways_to_remember = http_chat.WAYS_TO_REMEMBER

    def __init__(self, settings: CommandSettings, source: AgentSource, http: HttpSettings) -> None:
        super().__init__(settings, source)
        self._http, self.needs_one_process = http, not has_own_port(self)
        self.habits, self.sets_cookies = Habits(http.late), False
        self._has_started: set[str] = set()  # the kinds of process that have
        self._failed_starts: dict[str, CommandFailed] = {}
        if mentions(settings.uses, "task", "history", "session"):
            raise ConfigError(
                settings.at("command"),
                'a service starts once, so it gets the task, the history and the session in its "body" under "http".',
            )
        if mentions(http.url.uses, "port") != has_own_port(self):
            raise ConfigError(http.at("url"), 'use {{ port }} both here and in "command" or "env", or in neither.')

    @classmethod
    def configured(cls, source: AgentSource) -> Self | None:
        settings = CommandSettings.of(source.setting)
        return cls(settings, source, settings.http) if settings and settings.command and settings.http else None

    def validate(self, prepared: PreparedEpisode) -> None:
        require_known(self.settings.uses, prepared, ("port", *ADDRESSES))
        http_chat.validate(self._http, prepared, ("port", *ADDRESSES))

    @property
    def remembers(self) -> bool:
        return self.sets_cookies or mentions(self._http.uses, *http_chat.SEES)

    async def run(self, context: EpisodeContext) -> Finish:
        pool = current_pool()
        async with pool.fixed_port if self.needs_one_process else nullcontext():
            service = await self._taken_from(pool, context)
            episode = _Episode(self, self._http, service, context)
            try:
                return await episode.run()
            except ServiceLost:
                self.habits.note_lost(context.episode)
                raise
            finally:
                service.served += 1
                if episode.leaves_it_idle:
                    pool.idle.append(service)
                else:
                    await service.stop()

    def _kind_for(self, context: EpisodeContext) -> str:
        names = context.prepared.start.context | dict.fromkeys(ADDRESSES, "") | {"port": 0}
        words = [word(names) for word in (*self.settings.command, *self.settings.env.values())]
        return digest([id(self), context.episode.model, words, mcp_tools(self.command, context.prepared)])

    async def _taken_from(self, pool: Pool, context: EpisodeContext) -> ServiceProcess:
        kind = self._kind_for(context)
        if error := self._failed_starts.get(kind):
            raise error
        own = [each for each in pool.idle if each.kind == kind]
        if late := [each for each in own if each.has_called_too_late]:
            await pool.stop(late)
            raise CommandFailed(_TOO_LATE)
        alive = [each for each in own if not each.process.exited.done()]
        if alive and not self.habits.needs_new_process(context.episode):
            pool.idle.remove(alive[0])
            return alive[0]
        in_the_way = [each for each in pool.idle if self.needs_one_process and not each.port]
        await pool.stop(in_the_way or own[:1] or pool.idle[:1])
        self.require_mocks()
        service = ServiceProcess(self, self._http, context, kind)
        try:
            await service.start(context)
        except BaseException as error:
            if isinstance(error, CommandFailed) and kind not in self._has_started:  # so no other episode waits for it
                self._failed_starts[kind] = error
            await service.stop()
            raise
        self._has_started.add(kind)
        return service

    async def stop(self) -> None:
        self._failed_starts.clear()
        await current_pool().stop([each for each in current_pool().idle if each.agent is self])


class _Episode:
    """Runs one episode on one process."""

    def __init__(
        self, agent: ServiceAgent, http: HttpSettings, service: ServiceProcess, context: EpisodeContext
    ) -> None:
        self.leaves_it_idle = True
        self._agent, self._http, self._service, self._context = agent, http, service, context
        self._around, self._tasks = service.around, list[str]()

    async def run(self) -> Finish:
        if self._service.served:
            await self._service.repeat_start_up(self._context)
        self._service.process.forget_errors()
        async with HttpChat.opened(self._http, is_local=True) as self._chat:
            with self._around.serving(self._context) as self._proxy:
                self._around.answer = self._answer_if_its_own
                try:
                    finish = await in_rounds(self._context, self._answer)
                except (Cutoff, Stale):
                    self._refuse_cached_results()
                    raise
                finally:
                    self._service.earlier_tasks += self._tasks[:1]
                self._refuse_cached_results()
                if self._agent.habits.suspected.pop(self._context.episode, None):
                    raise CommandFailed(_TOO_LATE)
                return finish

    async def _answer_if_its_own(self, request: RawRequest, on_hidden_turn: OnHiddenTurn) -> Response:
        """A request that quotes an earlier episode's task, and none of this one's messages, may be that episode's.

        The episode is then run again on a new process, which shows whether it makes such a request itself.
        """
        habits, episode = self._agent.habits, self._context.episode
        earlier = [habits.suspected[episode]] if episode in habits.suspected else self._service.earlier_tasks
        if request.is_turn and earlier and (quoted := self._quoted_in(request, earlier)):
            if habits.suspected.pop(episode, None):
                habits.quoted_anyway.add(quoted)
            else:
                habits.suspected[episode] = quoted
                self._proxy.end(ServiceLost("The service made a call that seems to belong to an earlier episode."))
        return await self._proxy.answer(request, on_hidden_turn)

    def _quoted_in(self, request: RawRequest, tasks: Iterable[str]) -> str | None:
        messages = request.api.read_request(request.body).messages
        if any(task in each.text for task in self._tasks for each in messages):
            return None
        told = "\n".join(each.text for each in messages if each.role not in SYSTEM_ROLES)
        known = (each for each in tasks if len(each) >= _SHORTEST_KNOWN_TASK)
        return next((each for each in known if each in told and each not in self._agent.habits.quoted_anyway), None)

    def _refuse_cached_results(self) -> None:
        if self._agent.habits.may_have_cached(self._service, self._context.episode, self._proxy.mocked):
            raise ServiceLost("The service seems to have kept the result of a tool from an earlier episode.")

    async def _answer(self, task: str, history: list[Message]) -> Any:
        around, proxy, chat, service = self._around, self._proxy, self._chat, self._service
        self._tasks.append(task)
        if history and not chat.remembers:
            raise self._agent.forgetting(self._context.prepared)
        names = self._context.prepared.start.context | around.names | service.names
        request = chat.request(names | {"session": around.stand_ins.session}, task, history)
        now, before, self.leaves_it_idle = proxy.begin_round(), proxy.turn, False
        response = await self._response_to(request, proxy)
        self._agent.sets_cookies |= chat.has_cookies
        spoken = copy(now)  # a late call is no part of the answer
        if isinstance(response, Failure):
            if service.served and not proxy.ended.done():
                raise ServiceLost(f"The service ({service.program}) {response.problem}.")
            failure = response
        else:
            self.leaves_it_idle = await self._has_gone_quiet(proxy)
            if 400 <= response.status < 500 and proxy.turn is before and not (proxy.ended.done() or proxy.setbacks):
                raise chat.refused(response)
            failure = Failure("" if response.is_ok else f"answered {response.status}: {response.excerpt.rstrip('.')}")
        failure = failure._replace(problem=around.stand_ins.steady(failure.problem), errors=service.process.errors())
        around.raise_any_error(proxy, failure, "service", service.program)
        assert isinstance(response, HttpResponse)
        answer = chat.answer_in(response, has_spoken=bool(spoken.last_reply))
        answer = with_texts(proxy.guard.aliases.undone(answer), around.stand_ins.steady)
        if choice := self._agent.settings.answer:
            return answers.chosen(choice, as_text(answer), task, spoken)
        return answer

    async def _response_to(self, request: HttpRequest, proxy: Proxy) -> HttpResponse | Failure:
        exited, deadline = self._service.process.exited, self._agent.deadline(self._context)
        sending = asyncio.ensure_future(self._chat.send(request))
        try:
            if await any_done([sending, exited, proxy.ended], deadline, lambda: proxy.is_waiting):
                await asyncio.wait([sending], timeout=_SECONDS_TO_GIVE_UP)
            if sending.done():
                return sending.result()
            problem = f'did not answer within its deadline of {deadline:g} s. If it is only slow, raise "deadline"'
            failure = Failure(problem, "deadline")
        except Unreachable as error:
            failure = Failure(str(error))
            await asyncio.wait([exited], timeout=_SECONDS_TO_DIE)
        finally:
            sending.cancel()
        return Failure(f"exited with status {exited.result()}") if exited.done() else failure

    async def _has_gone_quiet(self, proxy: Proxy) -> bool:
        """Waits for the calls that it makes after its response, which belong to this episode."""
        habits, deadline = self._agent.habits, self._agent.deadline(self._context)
        wait = habits.wait_for_late_calls(self._service, self._context.episode)
        wait = _SECONDS_TO_FALL_SILENT if proxy.ended.done() else wait
        seen, since, spent = proxy.activity, time.monotonic(), 0.0
        while proxy.is_waiting or time.monotonic() - since < wait:
            await asyncio.sleep(_POLL_SECONDS)
            spent += 0 if proxy.is_waiting else _POLL_SECONDS
            if proxy.activity != seen:
                if proxy.ended.done():  # nothing shows when it will stop trying
                    return False
                if spent > deadline:
                    raise CommandFailed(
                        f"The service was still making calls {deadline:g} s after its response. Turn its background "
                        'work off under "env", since no recording can match that.'
                    )
                habits.note_delay(time.monotonic() - since)
            if proxy.activity != seen or proxy.is_waiting:
                seen, since = proxy.activity, time.monotonic()
        return True
