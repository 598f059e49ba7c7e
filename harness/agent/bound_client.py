"""An OpenAI client that opens no connection: its requests go to one episode's model."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from typing import Any

from harness.core.json_data import as_text
from harness.core.trace import Message, Reply
from harness.models.cassette import BASE_URL
from harness.models.wire import CHAT

_NOT_FORWARDED = ("messages", "model", "stream", "stream_options")


class BadRequest(Exception):
    """The agent asked the client for something that it cannot record."""


Ask = Callable[[list[Message], dict[str, Any], BadRequest | None], Coroutine[Any, Any, Reply]]


def bound_client(ask: Ask, *, is_async: bool) -> Any:
    import httpx2
    import openai

    loop = asyncio.get_running_loop()

    async def answer(request: httpx2.Request) -> httpx2.Response:
        body, problem = {}, None
        if request.url.path.endswith(CHAT):
            body = json.loads(request.content)
        else:
            problem = BadRequest(
                f"the client serves only chat.completions, not {request.url.path}. Set your framework to use those"
            )
        options = {key: value for key, value in body.items() if key not in _NOT_FORWARDED}
        completion = _completion(await ask(body.get("messages", []), options, problem))
        if not body.get("stream"):
            return httpx2.Response(200, json=completion)
        [choice] = completion["choices"]
        choice["delta"] = choice.pop("message")
        for index, call in enumerate(choice["delta"].get("tool_calls", ())):
            call["index"] = index
        chunk = json.dumps({**completion, "object": "chat.completion.chunk"})
        return httpx2.Response(
            200, text=f"data: {chunk}\n\ndata: [DONE]\n\n", headers={"content-type": "text/event-stream"}
        )

    def answer_from_thread(request: httpx2.Request) -> httpx2.Response:
        return asyncio.run_coroutine_threadsafe(answer(request), loop).result()

    settings: dict[str, Any] = {"base_url": BASE_URL, "api_key": "none", "max_retries": 0}
    if is_async:
        return openai.AsyncOpenAI(http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(answer)), **settings)
    return openai.OpenAI(http_client=httpx2.Client(transport=httpx2.MockTransport(answer_from_thread)), **settings)


def _completion(reply: Reply) -> dict[str, Any]:
    message, usage = dict(reply.message), None
    if calls := message.get("tool_calls"):
        functions = [{key: as_text(call["function"].get(key) or "") for key in ("name", "arguments")} for call in calls]
        message["tool_calls"] = [
            {**call, "function": function} for call, function in zip(calls, functions, strict=True)
        ]
    if reply.prompt_tokens is not None and reply.completion_tokens is not None:
        usage = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
        usage["total_tokens"] = sum(usage.values())
    ending = "length" if reply.finish_reason == "length" else "tool_calls" if calls else "stop"
    return {
        "id": "chatcmpl-harness",
        "object": "chat.completion",
        "created": reply.created or 0,
        "model": reply.model or "",
        "choices": [{"index": 0, "message": message, "finish_reason": ending}],
        "usage": usage,
    }
