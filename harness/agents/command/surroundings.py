"""The servers that stand around one process of an app, and what they show of why it failed."""

import re
import textwrap
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, NamedTuple

from harness.agents import isolation
from harness.agents.command.egress import EgressProxy
from harness.agents.command.environment import Proxies, environment
from harness.agents.command.mocks.server import MockServer
from harness.agents.command.process import Launch
from harness.agents.command.proxy import Proxy
from harness.agents.command.server import Answerer, OnHiddenTurn, ProxyServer, refusal
from harness.agents.command.settings import Command
from harness.agents.command.stand_ins import StandIns
from harness.common.errors import CommandFailed, Cutoff, NoRequest
from harness.common.phrases import refusal_of
from harness.episode import EpisodeContext
from harness.prompting.roles import PreparedEpisode
from harness.providers.api import RawRequest
from harness.providers.bodies import Response
from harness.types import CRASHES

ADDRESSES = ("base_url", "api_key", "backend_url", "mcp_url")
_IGNORES_PROXY = "the app take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or pass it {{ base_url }}."
_OUR_FRAMES = re.compile(r'^ *File ".*harness_mocks\.py", line.*\n(?: {6}.*\n)*', re.MULTILINE)


class Failure(NamedTuple):
    problem: str = ""  # what the app did, as in "exited with status 1"; empty if all went well
    reason: str = "exception"
    errors: str = ""  # the end of its standard error


class Surroundings:
    def __init__(self, command: Command, prepared: PreparedEpisode) -> None:
        self.stand_ins, self.answer = StandIns(), _between_episodes
        self._command, self._checkout = command, prepared.variant.checkout
        self._models = ProxyServer(lambda *request: self.answer(*request), self._checkout, self.stand_ins)
        self._mocks = MockServer(command, prepared, self.stand_ins)
        self._egress = EgressProxy(command.settings.allow_hosts)

    answer: Answerer

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with self._models.opened(), self._mocks.opened(), self._egress.opened():
            yield

    @property
    def names(self) -> dict[str, str]:
        """Returns what the templates see of the servers."""
        values = f"{self._models.address}/v1", self._models.key, self._mocks.address, self._mocks.mcp_url
        return dict(zip(ADDRESSES, values, strict=True))

    @property
    def stray_calls(self) -> int:
        """Returns how many calls to mocked tools came when no episode was under way."""
        return self._mocks.stray_calls

    def launch(self, names: dict[str, Any]) -> Launch:
        settings, checkout = self._command.settings, self._checkout
        words = [word(names) for word in settings.command]
        if checkout and not checkout.is_working_tree:
            words = [isolation.moved(word, checkout) for word in words]
        own = {name: value(names) for name, value in settings.env.items()}
        proxies = Proxies(self._models.address, self._models.key, self._egress.address)
        variables = environment(self._command, own, proxies, checkout)
        return Launch(words, isolation.with_mocks(variables, self._mocks.variables_for_new_process()))

    @contextmanager
    def serving(self, context: EpisodeContext) -> Iterator[Proxy]:
        """Has the servers answer for one episode, and raises at its end if the harness may be to blame for it."""
        proxy, refused = Proxy(context, self._command, self._mocks.require_in_place), self._egress.refused
        before, self.answer, self._mocks.tools = self.answer, proxy.answer, proxy.mocked
        self.stand_ins.begin(context.episode)
        try:
            yield proxy
            proxy.guard.require_tools_offered(f" {refusal_of(refused)}" if refused else "")
        except Cutoff as cutoff:
            if cutoff.reason in CRASHES:
                proxy.guard.excuse_failure(cutoff.detail)
            raise
        finally:
            proxy.mocked.note_unmade()
            context.note_refused_hosts(refused)
            refused.clear()
            self._models.forget()
            self.answer, self._mocks.tools = before, None

    def quoted(self, errors: str) -> str:
        """Returns the end of the app's standard error as a part of a message."""
        said = f" The end of its standard error:\n{textwrap.indent(errors, '  ')}\n" if errors else ""
        said = said.replace("  Traceback (most recent call last):\n", "")  # which would pass for one of ours
        said = _OUR_FRAMES.sub("", said)
        if "baseURL and endpoint are mutually exclusive" in said:
            said += "Node's client for Azure refuses OPENAI_BASE_URL. Add this under \"env\":  OPENAI_BASE_URL: ''\n"
        return self.stand_ins.steady(said)

    def raise_if_refused(self, app: str, outcome: str, said: str) -> None:
        """Raises if the app was turned away by one of the servers, which its prompt did not cause."""
        if self._models.refusals:
            raise CommandFailed(f"{self._models.refusals[-1]}{said}")
        if self._egress.refused:
            raise CommandFailed(f"The {app} {outcome}. {refusal_of(self._egress.refused)}{said}")

    def raise_any_error(self, proxy: Proxy, failure: Failure, kind: str, program: str) -> None:
        """Judges how the app answered one message. `kind` says whether it is a command or a service."""
        if proxy.ended.done():
            proxy.ended.result()
        if proxy.setbacks:
            raise proxy.setbacks[max(proxy.setbacks)]  # a server's error goes before the model's refusal
        said, app = self.quoted(failure.errors), f"{kind} ({program})"
        if self._models.outlasted_the_app:
            raise CommandFailed(
                f"The {app} gave up on a request that was still being answered, so a replay would go otherwise. Raise "
                f'its own timeout, lower -j, or put its tools under "mock" so that a request is one turn.{said}'
            )
        if failure.problem or not proxy.turn:
            self.raise_if_refused(app, failure.problem or "ended with no request to the harness", said)
        if failure.problem and proxy.turn:
            raise Cutoff(failure.reason, f"the {kind} {failure.problem}.{said}".rstrip())
        if failure.problem:
            raise CommandFailed(
                f"No request reached the harness, and the {app} {failure.problem}.{said or ' '}"
                f"If it asked another server: have {_IGNORES_PROXY}"
            )
        if not proxy.turn:
            ended = "ended" if kind == "command" else "answered"
            raise NoRequest(f"The {app} {ended}, and no request had reached the harness. Have {_IGNORES_PROXY}")


async def _between_episodes(request: RawRequest, on_hidden_turn: OnHiddenTurn) -> Response:
    return refusal(400, "No episode is under way.")
