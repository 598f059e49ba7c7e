"""One call of the user's own function, in whichever process it lives."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn, Protocol

from harness.agents.bound_client import bound_client
from harness.core.errors import BadFile
from harness.core.json_data import settled
from harness.core.messages import Message
from harness.core.trace import Reply
from harness.project.functions import AGENT_PARAMETERS, PythonFunction, raised_by
from harness.wire.dialect import Prompted
from harness.wire.options import tool_definition


class Tool:
    """A simulated tool, as an agent of your own gets it. Call it with arguments by name, and it gives text."""

    def __init__(
        self, name: str, description: str, parameters: dict[str, Any], call: Callable[[str, dict[str, Any]], str]
    ) -> None:
        self.name = name
        self.description = description
        self.parameters = parameters
        self._call = call

    @property
    def definition(self) -> dict[str, Any]:
        """The tool as an entry of `tools` in a Chat Completions request."""
        return tool_definition(self.name, self.description, self.parameters)

    def __call__(self, /, **args: Any) -> str:
        return self._call(self.name, settled(args))


class Ended(BaseException):
    """Unwinds the agent once the episode is over. It is no Exception, so that the agent's own retries let it by."""


class Given(NamedTuple):
    prompt: str
    task: str
    history: list[Message]
    tools: list[tuple[str, str, dict[str, Any]]]  # the name, description and parameters of each
    model: str


class Services(Protocol):
    """What the function's client and tools lead to. Each may raise Ended."""

    async def ask(self, prompted: Prompted) -> Reply: ...

    def use_tool(self, name: str, args: dict[str, Any]) -> str: ...

    def refuse(self, problem: str) -> NoReturn: ...


class Returned(NamedTuple):
    value: Any = None
    fault: BadFile | None = None  # where it raised
    raised: str = ""


async def invoke(agent: PythonFunction, given: Given, services: Services) -> Returned:
    function = agent.as_agent()
    is_async = inspect.iscoroutinefunction(function)
    offered = given._asdict() | {
        "tools": [Tool(*tool, services.use_tool) for tool in given.tools],
        "client": bound_client(services.ask, services.refuse, is_async=is_async),
    }
    declared = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in declared.values())
    arguments = {name: offered[name] for name in AGENT_PARAMETERS if takes_all or name in declared}
    try:
        value = await (function(**arguments) if is_async else _in_thread(partial(function, **arguments)))
        value = value.model_dump(mode="json") if hasattr(value, "model_dump") else value
    except (Ended, BaseExceptionGroup, Exception, SystemExit) as error:
        return Returned(fault=raised_by(function, error), raised=f"{type(error).__name__}: {error}")
    with suppress(TypeError):
        return Returned(settled(value))
    return Returned(str(value))


async def _in_thread(function: Callable[[], Any]) -> Any:
    """A thread for each episode, since the default pool would hold the run below its -j."""
    pool = ThreadPoolExecutor(1)
    try:
        return await asyncio.get_running_loop().run_in_executor(pool, function)
    finally:
        pool.shutdown(wait=False)
