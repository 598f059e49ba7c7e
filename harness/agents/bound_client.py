"""An OpenAI client that opens no connection: its requests go to one episode's model."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from harness.cassettes.file_format import BASE_URL
from harness.core.trace import Reply
from harness.wire import chat
from harness.wire.bodies import is_stream
from harness.wire.dialect import Prompted

_NOT_FORWARDED = ("stream", "stream_options")


def bound_client(
    ask: Callable[[Prompted], Awaitable[Reply]], refuse: Callable[[str], NoReturn], *, is_async: bool
) -> Any:
    """`refuse` is told of a request that cannot be recorded."""
    import httpx2
    import openai

    loop = asyncio.get_running_loop()

    async def answer(request: httpx2.Request) -> httpx2.Response:
        if not request.url.path.endswith(chat.PATH):
            refuse(f"the client serves only chat.completions, not {request.url.path}. Set your framework to use those")
        messages, options = chat.read_request(json.loads(request.content))
        reply = await ask(
            Prompted(messages, {key: value for key, value in options.items() if key not in _NOT_FORWARDED})
        )
        streamed = bool(options.get("stream"))
        response = chat.write_reply(reply, streamed=streamed)
        kind = "text/event-stream" if is_stream(response) else "application/json"
        return httpx2.Response(response.status, text=response.body, headers={"content-type": kind})

    def answer_from_thread(request: httpx2.Request) -> httpx2.Response:
        return asyncio.run_coroutine_threadsafe(answer(request), loop).result()

    settings: dict[str, Any] = {"base_url": BASE_URL, "api_key": "none", "max_retries": 0}
    if is_async:
        return openai.AsyncOpenAI(http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(answer)), **settings)
    return openai.OpenAI(http_client=httpx2.Client(transport=httpx2.MockTransport(answer_from_thread)), **settings)
