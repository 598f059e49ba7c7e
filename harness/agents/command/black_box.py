"""A service that is already running as the agent. Only its answers are seen, and its real tools run."""

import asyncio
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec

from harness.agents.command import answers, http_chat
from harness.agents.command.app import AppAgent
from harness.agents.command.http_chat import HttpChat, HttpRequest, HttpResponse, Unreachable
from harness.agents.command.proxy import Round
from harness.agents.command.settings import CommandSettings, HttpSettings
from harness.agents.command.stand_ins import StandIns
from harness.agents.rounds import in_rounds
from harness.common.errors import ConfigError, HalfReplayed, Outage
from harness.common.json_data import as_text
from harness.common.redaction import with_texts
from harness.episode import EpisodeContext
from harness.prompting.roles import PreparedEpisode
from harness.protocols import AgentSource
from harness.types import Execution, Finish, Message, Reply, Request, from_assistant, from_user

_ITS_KEYS = {"http", "deadline", "mask", "answer", "source"}


class BlackBoxAgent(AppAgent):
    ways_to_remember = http_chat.WAYS_TO_REMEMBER

    def __init__(self, settings: CommandSettings, source: AgentSource, http: HttpSettings) -> None:
        if other := min(settings.model_fields_set - _ITS_KEYS, default=None):
            problem = f'with no "command" the service is a black box, on which "{other}" has no effect'
            raise ConfigError(settings.at(other), f'{problem}. Add the "command" that starts it, or remove this.')
        super().__init__(settings, source)
        self._http, self._host = http, http.url.source.partition("//")[2].partition("/")[0].rpartition("@")[2]
        self.live_effects = (
            f"The service at {self._host} is a black box: its real tools run, and no cap limits its model."
        )

    @classmethod
    def configured(cls, source: AgentSource) -> Self | None:
        settings = CommandSettings.of(source.setting)
        return cls(settings, source, settings.http) if settings and settings.http and not settings.command else None

    def validate(self, prepared: PreparedEpisode) -> None:
        http_chat.validate(self._http, prepared, ())
        hint = 'Add the "command" that starts the service'
        if prepared.scenario.file.tools:
            problem = "the tools of a black box cannot be simulated, and its real ones would run"
            raise ConfigError(prepared.scenario.file.at("tools"), f"{problem}. {hint}, or check only its answers.")
        if prepared.start.template:
            problem = "the prompt of a black box cannot be replaced"
            raise ConfigError(prepared.start.settings.at("prompt"), f"{problem}. {hint}, or remove this.")

    async def run(self, context: EpisodeContext) -> Finish:
        stand_ins, role, sent = StandIns(), context.prepared.start, list[HttpRequest]()
        stand_ins.begin(context.episode)

        async def answer(task: str, history: list[Message]) -> Any:
            request = chat.request(role.context | {"session": stand_ins.session}, task, history)

            async def ask() -> Execution:
                if len(history) > 2 * len(sent):
                    raise HalfReplayed("The service was never told the start of this conversation.")
                if history and not chat.remembers:
                    raise self.forgetting(context.prepared)
                sent.append(request)
                response = await self._response_to(request, chat)
                return Execution(True, with_texts(msgspec.to_builtins(response), stand_ins.steady))

            context.charge("turns")
            url = urlsplit(request.url)
            job = {"url": url._replace(netloc=url.netloc.rpartition("@")[2]).geturl(), "body": request.body}
            recorded = await context.recorded(with_texts(job, stand_ins.steady), ask)
            value = chat.answer_in(msgspec.convert(with_texts(recorded.output, stand_ins.actual), HttpResponse))
            value = with_texts(value, stand_ins.steady)
            if choice := self.settings.answer:
                value = answers.chosen(choice, as_text(value), task, Round(last_reply=as_text(value)))
            asked = Request(role.name, 0, [*history, from_user(task)], {})
            context.read(asked, Reply(from_assistant(as_text(value))), None, may_finish=False)
            return value

        async with HttpChat.opened(self._http, is_local=False) as chat:
            return await in_rounds(context, answer)

    async def _response_to(self, request: HttpRequest, chat: HttpChat) -> HttpResponse:
        """Nothing shows whether the agent or its server is behind an error, so none is scored."""
        try:
            response = await asyncio.wait_for(chat.send(request), self.settings.deadline)
        except TimeoutError:
            problem = f'did not answer within {self.settings.deadline:g} s. Lower -j, or raise "deadline"'
            raise Outage(f"The service at {self._host} {problem}.") from None
        except Unreachable as error:
            raise Outage(f'The service at {self._host} {error}. Start it, or check "url".') from None
        if response.status >= 500 or response.status == 429:
            raise Outage(f"The service at {self._host} answered {response.status}: {response.excerpt.rstrip('.')}.")
        if not response.is_ok:
            raise chat.refused(response)
        return response
