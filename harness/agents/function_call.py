"""One call of the user's own function, with a client that opens no connection."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn, Protocol

from harness.cassettes.vcr_format import BASE_URL
from harness.common.errors import ConfigError
from harness.common.json_data import as_json_data
from harness.config.functions import AGENT_PARAMETERS, PythonFunction, raised_by
from harness.providers.api import ModelRequest, tool_definition
from harness.providers.bodies import is_stream
from harness.providers.chat import ChatCompletions
from harness.types import Message, Reply

_NOT_FORWARDED = ("stream", "stream_options")


def bound_client(
    ask: Callable[[ModelRequest], Awaitable[Reply]], refuse: Callable[[str], NoReturn], *, is_async: bool
) -> Any:
    """Returns an OpenAI client that sends through `ask`. `refuse` is told of a request that cannot be recorded."""
    import httpx2
    import openai

    loop, chat = asyncio.get_running_loop(), ChatCompletions()

    async def answer(request: httpx2.Request) -> httpx2.Response:
        if not request.url.path.endswith(chat.path):
            refuse(f"the client serves only chat.completions, not {request.url.path}. Set your framework to use those")
        options = json.loads(request.content)
        messages = [Message(each) for each in options.pop("messages", [])]
        reply = await ask(
            ModelRequest(messages, {key: value for key, value in options.items() if key not in _NOT_FORWARDED})
        )
        streamed = bool(options.get("stream"))
        response = chat.as_asked_for(chat.write_reply(reply, streamed=streamed), options)
        kind = "text/event-stream" if is_stream(response) else "application/json"
        return httpx2.Response(response.status, text=response.body, headers={"content-type": kind})

    def answer_from_thread(request: httpx2.Request) -> httpx2.Response:
        return asyncio.run_coroutine_threadsafe(answer(request), loop).result()

    settings: dict[str, Any] = {"base_url": BASE_URL, "api_key": "none", "max_retries": 0}
    if is_async:
        return openai.AsyncOpenAI(http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(answer)), **settings)
    return openai.OpenAI(http_client=httpx2.Client(transport=httpx2.MockTransport(answer_from_thread)), **settings)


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
        """Returns the tool as an entry of `tools` in a Chat Completions request."""
        return tool_definition(self.name, self.description, self.parameters)

    def __call__(self, /, **args: Any) -> str:
        return self._call(self.name, as_json_data(args))


class Ended(BaseException):
    """Unwinds the agent once the episode is over. It is no Exception, so that the agent's own retries let it by."""


class FunctionInputs(NamedTuple):
    prompt: str
    task: str
    history: list[dict[str, Any]]
    tools: list[tuple[str, str, dict[str, Any]]]  # the name, description and parameters of each
    model: str


class Services(Protocol):
    """What the function's client and tools lead to. Each may raise Ended."""

    async def ask(self, prompted: ModelRequest) -> Reply: ...

    def use_tool(self, name: str, args: dict[str, Any]) -> str: ...

    def refuse(self, problem: str) -> NoReturn: ...


class FunctionResult(NamedTuple):
    value: Any = None
    fault: ConfigError | None = None  # where it raised
    raised: str = ""


async def invoke(agent: PythonFunction, given: FunctionInputs, services: Services) -> FunctionResult:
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
        return FunctionResult(fault=raised_by(function, error), raised=f"{type(error).__name__}: {error}")
    with suppress(TypeError):
        return FunctionResult(as_json_data(value))
    return FunctionResult(str(value))


async def _in_thread(function: Callable[[], Any]) -> Any:
    """Runs it in a thread of its own, since the default pool would hold the run below its -j."""
    pool = ThreadPoolExecutor(1)
    try:
        return await asyncio.get_running_loop().run_in_executor(pool, function)
    finally:
        pool.shutdown(wait=False)
