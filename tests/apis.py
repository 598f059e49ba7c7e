"""Lets a scripted model of tests/server.py answer in whichever API it is asked."""

import itertools

from harness.providers.api import known_apis
from harness.types import Message, Reply
from tests.server import Raw

_IDS = itertools.count()


def api_for(request):
    if "contents" in request:
        return known_apis()["gemini"]
    if "input" in request:
        return known_apis()["responses"]
    return known_apis()["messages" if "max_tokens" in request else "chat"]


def in_any_api(reply):
    """`reply` sees the request's messages as Chat Completions has them."""

    def answer(request):
        api = api_for(request)
        message = reply({"messages": api.read_request(request).messages, "tools": api.tools(request)})
        if isinstance(message, Raw):
            return message
        message = {"role": "assistant", **({"content": message} if isinstance(message, str) else message)}
        if message.get("tool_calls"):
            message["tool_calls"] = [{**call, "id": f"call_{next(_IDS)}"} for call in message["tool_calls"]]
        written = Reply(Message(message), model="scripted", prompt_tokens=500, completion_tokens=10)
        body = api.as_asked_for(api.write_reply(written, streamed=bool(request.get("stream"))), request).body
        return Raw(body=body, headers={"Content-Type": "text/event-stream"} if request.get("stream") else {})

    return answer
