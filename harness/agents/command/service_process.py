"""One running process of a service: its start, the calls that it makes outside an episode, and its end."""

import asyncio
import random
import socket
from collections import deque
from contextlib import AsyncExitStack, suppress
from urllib.parse import urljoin, urlsplit

from harness.agents.command.app import AppAgent
from harness.agents.command.http_chat import url_of
from harness.agents.command.process import AppProcess, any_done, running
from harness.agents.command.server import OnHiddenTurn, refusal
from harness.agents.command.settings import HttpSettings
from harness.agents.command.surroundings import Surroundings
from harness.common.errors import CommandFailed
from harness.config.templates.names import mentions
from harness.episode import EpisodeContext
from harness.providers.api import RawRequest
from harness.providers.bodies import Response
from harness.types import Reply

_PROBE_SECONDS = 0.05
_PORTS = (11_000, 32_000)
_RANDOM = random.SystemRandom()  # workers, and tests that seed the shared generator, must not choose alike
_chosen_ports: deque[int] = deque(maxlen=1_000)


class ServiceProcess:
    process: AppProcess

    def __init__(self, agent: AppAgent, http: HttpSettings, context: EpisodeContext, kind: str) -> None:
        """Two processes of one `kind` can serve the same episodes."""
        self.agent, self.kind, self.around = agent, kind, Surroundings(agent.command, context.prepared)
        self.port = _free_port() if has_own_port(agent) else None
        self.names = {"port": self.port}
        self.served = 0
        self.earlier_tasks: deque[str] = deque(maxlen=100)
        self.calls_made: set[str] = set()  # see MockedTools.made
        self._stray_turns = self._calls_at_start = 0
        self._http, self._stack = http, AsyncExitStack()
        self._start_up: list[RawRequest] = []

    @property
    def has_called_too_late(self) -> bool:
        return self._stray_turns + self.around.stray_calls > self._calls_at_start

    async def start(self, context: EpisodeContext) -> None:
        """Returns once it is ready. Its requests until then are recorded with this episode, apart from the turns."""
        await self._stack.enter_async_context(self.around.opened())
        names = context.prepared.start.context | self.around.names | self.names
        url, launch = (
            url_of(self._http, names | {"session": "", "history": [], "previous": {}}),
            self.around.launch(names),
        )
        self.program, self.address = launch.words[0], urlsplit(url).netloc
        if not self.port and await _accepts(url):
            raise CommandFailed(
                f"Another program already listens at {self.address}, and would be tested in the place of the service. "
                'End it, or pass the service {{ port }} and use that in "url".'
            )
        if self.port:
            self.around.stand_ins.hide(self.address, "service.invalid")
        failed, asking = asyncio.get_running_loop().create_future(), list[RawRequest]()

        async def answer(request: RawRequest, on_hidden_turn: OnHiddenTurn) -> Response:
            asking.append(request)
            try:
                return await self._answer_at_start_up(request, context)
            except Exception as error:  # it is raised again below
                if not failed.done():
                    failed.set_exception(error)
                return refusal(400, str(error))
            finally:
                asking.remove(request)

        self.around.answer = answer
        self.process = await self._stack.enter_async_context(running(self.agent.command, launch, is_watched=True))
        ready, deadline = asyncio.ensure_future(self._get_ready(url, asking)), self.agent.settings.deadline
        self._last_probe = f"nothing listens at {self.address}"
        try:
            await any_done([ready, failed, self.process.exited], deadline, lambda: bool(asking))
        finally:
            is_ready = ready.done()
            ready.cancel()
        self.around.answer, self._calls_at_start = self._answer_between_episodes, self.around.stray_calls
        if failed.done():
            failed.result()
        if not is_ready:
            raise self._not_ready(deadline)

    async def _answer_at_start_up(self, request: RawRequest, context: EpisodeContext) -> Response:
        request, api = request._replace(is_of_start_up=True), request.api
        if request.is_turn:
            if api.tools(request.body) or request.body.get("mcp_servers"):
                raise CommandFailed(
                    "The service offered the model tools as it started, when no scenario can answer them."
                )
            request = request._replace(body=api.with_parameters(request.body, context.model_parameters))
        response, read = await context.forward(request, self.agent.masks)
        if isinstance(read, Exception):
            raise CommandFailed(f"A request that the service made as it started failed. {read}")
        self._start_up.append(request)
        return api.as_asked_for(response, request.body) if isinstance(read, Reply) else response

    async def repeat_start_up(self, context: EpisodeContext) -> None:
        """Puts the calls of its start on a further episode's recording, which can then be the first in a replay."""
        for request in self._start_up:
            await context.forward(request, self.agent.masks)

    async def _answer_between_episodes(self, request: RawRequest, on_hidden_turn: OnHiddenTurn) -> Response:
        self._stray_turns += request.is_turn
        return refusal(400, "The episode is over.")

    async def _get_ready(self, url: str, asking: list[RawRequest]) -> None:
        while asking or not (await _accepts(url) and await self._says_ready(url)):
            await asyncio.sleep(_PROBE_SECONDS)

    async def _says_ready(self, url: str) -> bool:
        import aiohttp

        if not (path := self._http.ready):
            return True
        if not self._last_probe.startswith("GET"):
            self._last_probe = f"GET {path} gets no response"
        with suppress(aiohttp.ClientError, TimeoutError):
            async with aiohttp.request("GET", urljoin(url, path)) as response:
                self._last_probe = f"GET {path} answers {response.status}"
                return response.ok
        return False

    def _not_ready(self, deadline: float) -> CommandFailed:
        app, said = f"service ({self.program})", self.around.quoted(self.process.errors())
        if self.process.exited.done():
            outcome = f"exited with status {self.process.exited.result()} before it was ready"
            fix = "The command must serve until it is ended, in the foreground."
        else:
            outcome = f"was not ready after {deadline:g} s: {self.around.stand_ins.steady(self._last_probe)}"
            outcome = outcome.replace("service.invalid", "its {{ port }}")
            fix = 'Check that it listens where "url" says, and check "ready". If it is only slow, raise "deadline".'
        self.around.raise_if_refused(app, outcome, said)
        return CommandFailed(f"The {app} {outcome}.{said or ' '}{fix}")

    async def stop(self) -> None:
        await self._stack.aclose()


def has_own_port(agent: AppAgent) -> bool:
    return mentions(agent.settings.uses, "port")


def _free_port() -> int:
    """Chooses below the ports that the system hands out, one of which could be taken before the service is up."""
    while True:
        port = _RANDOM.randrange(*_PORTS)
        if port not in _chosen_ports:
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                _chosen_ports.append(port)
                return port


async def _accepts(url: str) -> bool:
    parts = urlsplit(url)
    try:
        _, writer = await asyncio.open_connection(
            parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
        )
    except OSError:
        return False
    writer.close()
    return True
