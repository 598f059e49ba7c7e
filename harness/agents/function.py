"""Runs the user's own agent in place of the loop. Its client and its tools lead back to the episode's stage."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from harness.agents.bound_client import bound_client
from harness.core.errors import Cutoff, HarnessError
from harness.core.json_data import as_text, settled
from harness.core.messages import Message, from_assistant, from_user, text_of
from harness.core.trace import Finish, Reply, Request, Turn
from harness.episode.stage import Stage
from harness.project.functions import AGENT_PARAMETERS, raised_by
from harness.project.offers import Offer
from harness.replies import schemas
from harness.replies.calls import resolve
from harness.replies.draft import Attempt
from harness.wire.dialect import Prompted
from harness.wire.options import tool_definition


class Tool:
    """A simulated tool, as an agent of your own gets it. Call it with arguments by name, and it gives text."""

    def __init__(self, offer: Offer, call: Callable[[str, dict[str, Any]], str]) -> None:
        self.name: str = offer.name
        self.description: str = offer.about
        self.parameters: dict[str, Any] = schemas.parameters(offer)
        self._call = call

    @property
    def definition(self) -> dict[str, Any]:
        """The tool as an entry of `tools` in a Chat Completions request."""
        return tool_definition(self.name, self.description, self.parameters)

    def __call__(self, /, **args: Any) -> str:
        return self._call(self.name, args)


class BadRequest(Exception):
    """The agent asked the client for something that it cannot record."""


class _Ended(BaseException):
    """Unwinds the agent once the episode is over. It is no Exception, so that the agent's own retries let it by."""


async def run(stage: Stage) -> Any:
    return await _Host(stage).run()


class _Host:
    """Calls the function, and serves what it asks for."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._speaker = stage.cast.start
        self._turn: Turn | None = None
        self._refused: list[tuple[str, Any]] = []  # the latest reply's invalid calls, which are already on the trace
        self._narration = ""
        self._ended: Exception | None = None
        self._one_request = asyncio.Lock()
        self._one_call = threading.Lock()

    async def run(self) -> Any:
        stage, task, history = self._stage, self._stage.cast.first_message, list[Message]()
        for _ in range(stage.log.limits.turns):
            finish = Finish(await self._call_agent(task, history))
            if self._turn:
                stage.log.amend_turn(self._turn, finish=finish)
            if (answer := stage.ask_user(self._turn, self._narration, finish)) is None:
                return finish.value
            history = [*history, from_user(task), from_assistant(as_text(finish.value))]
            task = answer
        raise Cutoff("turns", f"it reached the limit on turns ({stage.log.limits.turns})")

    async def _call_agent(self, task: str, history: list[Message]) -> Any:
        function = self._stage.cast.variant.agent
        assert function
        is_async = inspect.iscoroutinefunction(function)
        context = self._speaker.context_for(self._stage.tips, self._stage.cast.first_input)
        offered = {
            "prompt": text_of(self._speaker.system_for(context)[0]),
            "task": task,
            "history": history,
            "tools": [Tool(offer, self._use_tool) for offer in self._speaker.offers if offer.simulated],
            "client": bound_client(self._ask, self._refuse, is_async=is_async),
            "model": self._stage.model.name,
        }
        assert tuple(offered) == AGENT_PARAMETERS
        declared = inspect.signature(function).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in declared.values())
        given = {name: value for name, value in offered.items() if takes_all or name in declared}
        try:
            value = await (function(**given) if is_async else _in_thread(lambda: function(**given)))
            value = value.model_dump(mode="json") if hasattr(value, "model_dump") else value
        except (_Ended, BaseExceptionGroup, Exception) as error:
            if self._ended:
                raise self._ended from None
            if not self._turn:  # the model has had no say yet, so this cannot be the prompt's doing
                raise raised_by(function, error) from error
            raise Cutoff("exception", f"the agent raised {type(error).__name__}: {error}") from None
        except asyncio.CancelledError as cancelled:
            self._ended = Cutoff("exception", str(cancelled))  # stops an agent that runs in a thread
            raise
        if self._ended:
            raise self._ended
        with suppress(TypeError):
            return settled(value)
        return str(value)

    def _end(self, error: Exception) -> NoReturn:
        self._ended = self._ended or error
        raise _Ended

    def _refuse(self, problem: str) -> NoReturn:
        assert self._stage.cast.variant.agent
        self._end(raised_by(self._stage.cast.variant.agent, BadRequest(problem)))

    async def _ask(self, prompted: Prompted) -> Reply:
        stage, speaker = self._stage, self._speaker
        request = Request(speaker.name, 0, prompted.messages, prompted.options)
        async with self._one_request:  # a cassette holds one order of requests
            if self._ended:
                self._end(self._ended)
            try:
                turn, reading = stage.read(request, await stage.ask_model(request), None)
                stage.log.amend_turn(turn, finish=None)  # only returning is finishing
                self._turn, self._refused, self._narration = turn, [], reading.narration
                if reading.narration:
                    stage.tell_user(turn, reading.narration)
                for read in (read for read in reading.calls if read.problem):
                    stage.refuse(read, speaker, turn)
                    self._refused.append((read.name, read.args))
            except (Cutoff, HarnessError) as error:
                self._end(error)
            return turn.reply

    def _use_tool(self, name: str, args: dict[str, Any]) -> str:
        stage, speaker = self._stage, self._speaker
        with self._one_call:
            if self._ended:
                self._end(self._ended)
            read = resolve(Attempt(name, settled(args)), speaker.format.offers, repair=False)
            try:
                if (read.name, read.args) in self._refused:
                    self._refused.remove((read.name, read.args))
                    return speaker.say("invalid", name=name, problem=read.problem)
                return stage.call_tool(read, speaker, self._turn)
            except (Cutoff, HarnessError) as error:
                self._end(error)


async def _in_thread(function: Callable[[], Any]) -> Any:
    """A thread for each episode, since the default pool would hold the run below its -j."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(1)
    try:
        return await asyncio.get_running_loop().run_in_executor(pool, function)
    finally:
        pool.shutdown(wait=False)
