"""Implements Chat Completions, as servers really speak it."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

from harness.common import wording
from harness.common.json_data import as_text
from harness.providers.api import TOKEN_LIMITS, ModelAPI, ModelRequest, Quirk
from harness.providers.bodies import (
    APIError,
    Body,
    Response,
    count_or_none,
    is_stream,
    mapping,
    mappings,
    object_in,
    stream_in,
    text_in,
    text_or_none,
    tier_in,
    written_tokens,
)
from harness.providers.errors import is_filtered, is_malformed, reply_in_error
from harness.providers.hosted_tools import hosted_call
from harness.providers.routes import EMBEDDINGS, Route, SideReply
from harness.types import HostedCall, Message, Reply, from_assistant

_ONLY_IN_REPLIES = {"role", "content", "tool_calls", "refusal", "annotations", "audio", "function_call", "index"}
_OUT_OF_TOKENS = ("max_tokens", "MAX_TOKENS", "model_length", "model_context_window_exceeded")
_BROKE_OFF = ("error", "abort", "insufficient_system_resource", "network_error")
_REASONING_PARTS = ("thinking", "reasoning", "reasoning_text", "redacted_thinking")
_USAGE_CHUNK = re.compile(r'^data:(?=.*"choices": ?(?:\[ ?\]|null))(?=.*"usage": ?\{).*\n(?:\r?\n)?', re.MULTILINE)
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_MESSAGE_KEYS = {"role", "content", "tool_calls"}


def _with_messages(body: Body, change: Callable[[list[Body]], list[Body]]) -> Body:
    return {**body, "messages": change(body["messages"])} if "messages" in body else body


def _newer_name_of_limit(body: Body) -> Body:
    return {"max_completion_tokens" if key == "max_tokens" else key: value for key, value in body.items()}


def _reasoning_on_every_reply(body: Body) -> Body:
    def change(messages: list[Body]) -> list[Body]:
        return [
            {**each, "reasoning_content": each.get("reasoning_content") or ""} if each["role"] == "assistant" else each
            for each in messages
        ]

    return _with_messages(body, change)


def _signature_on_every_call(body: Body) -> Body:
    """Gemini signs only the first of a reply's calls."""

    def signed(message: Body) -> Body:
        calls = message.get("tool_calls")
        if not calls or any(call.get("extra_content") for call in calls):
            return message
        return {**message, "tool_calls": [{**call, "extra_content": _NO_SIGNATURE} for call in calls]}

    return _with_messages(body, lambda messages: list(map(signed, messages)))


def _turns_as_mistral_takes_them(body: Body) -> Body:
    def change(messages: list[Body]) -> list[Body]:
        taken: list[Body] = []
        for message in messages:
            if message["role"] in ("user", "system") and taken and taken[-1]["role"] == "tool":
                taken.append(from_assistant(wording.FILLER))
            is_empty = message["role"] == "assistant" and not (message.get("content") or message.get("tool_calls"))
            taken.append({**message, "content": wording.NOTHING_SAID} if is_empty else message)
        return taken

    return _with_messages(body, change)


class ChatCompletions(ModelAPI):
    name = "chat"
    path = "/chat/completions"
    schema_fields = ("tools", "response_format")
    quirks = (
        Quirk(r"api\.openai\.com", r"use .max_completion_tokens. instead", _newer_name_of_limit),
        Quirk(r"deepseek|kimi|moonshot", r"reasoning_content", _reasoning_on_every_reply),
        Quirk(r"gemini|generativelanguage", r"thought.?signature", _signature_on_every_call),
        Quirk(
            r"(?:mi[sx]|mini[s]?|magis|codes|devs|pix)tral",
            r"Unexpected role '\w+' after role 'tool'|must have either content or tool_calls|Invalid assistant message",
            _turns_as_mistral_takes_them,
        ),
    )

    def write_request(self, request: ModelRequest) -> dict[str, Any]:
        return {**request.options, "messages": request.messages}

    def read_reply(self, response: Response) -> Reply:
        data = self.whole(response)
        choice = next(iter(mappings(data.get("choices"))), {})
        error = data.get("error") or choice.get("error")
        if error or response.status != 200:
            return reply_in_error(response.status, error or data)
        finish_reason = text_or_none(choice.get("finish_reason"))
        rejected, filtered = _interference(finish_reason, text_or_none(choice.get("native_finish_reason")))
        message = choice.get("message") or ({} if filtered or rejected else choice.get("message"))
        if not isinstance(message, dict) or (finish_reason in _BROKE_OFF and not (filtered or rejected)):
            raise APIError(response.status, "the body holds no reply")
        usage = mapping(data.get("usage"))
        details = mapping(usage.get("prompt_tokens_details"))
        cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        return Reply(
            message=read_message(message),
            finish_reason="length" if finish_reason in _OUT_OF_TOKENS else finish_reason,
            refusal=_refusal(message) or ("content filter" if filtered else None),
            model=text_or_none(data.get("model")),
            created=count_or_none(data.get("created")),
            prompt_tokens=count_or_none(usage.get("prompt_tokens")),
            completion_tokens=written_tokens(usage, "prompt_tokens", "completion_tokens"),
            cached_tokens=count_or_none(cached) or None,
            cache_write_tokens=count_or_none(details.get("cache_write_tokens")) or None,
            tier=tier_in(data),
            rejected=rejected,
            hosted_calls=_hosted_calls(message),
        )

    def adapted(self, body: Body, limits: Mapping[str, Any]) -> Body:
        """A user's own agent may name its limit otherwise than the experiment does, whose limit holds."""
        if not all(key in body for key in TOKEN_LIMITS):
            return body
        dropped = "max_completion_tokens" if list(limits) == ["max_tokens"] else "max_tokens"
        return {key: value for key, value in body.items() if key != dropped}

    def is_reply(self, data: Body) -> bool:
        return data.get("object") == "chat.completion"

    def side_routes(self) -> list[Route[SideReply]]:
        return [EMBEDDINGS]

    def read_request(self, body: Body) -> ModelRequest:
        plain = [
            each | {"content": text_in(each["content"])} if each.get("content") else each
            for each in mappings(body.get("messages"))
        ]
        options = {key: value for key, value in body.items() if key != "messages"}
        return ModelRequest([_read_any_message({"role": "user", **each}) for each in plain], options)

    def whole(self, response: Response) -> dict[str, Any]:
        if not is_stream(response):
            return object_in(response)
        stream = stream_in(response)
        body: dict[str, Any] = {}
        choices: dict[Any, dict[str, Any]] = {}
        for chunk in stream.events:
            body |= {key: value for key, value in chunk.items() if value}
            for piece in mappings(chunk.get("choices")):
                index = count_or_none(piece.get("index")) or 0
                choice = choices.setdefault(
                    index, {"index": index, "message": {"tool_calls": []}, "finish_reason": None}
                )
                choice["finish_reason"] = piece.get("finish_reason") or choice["finish_reason"]
                for key, tokens in mapping(piece.get("logprobs")).items():
                    choice.setdefault("logprobs", {}).setdefault(key, []).extend(mappings(tokens))
                body["error"] = piece.get("error") or body.get("error")
                _add_delta(choice["message"], choice["message"]["tool_calls"], mapping(piece.get("delta")))
        if not (stream.closed or choices.get(0, {}).get("finish_reason") or body.get("error")):
            raise APIError(response.status, "the stream broke off before its end")
        return body | {"choices": [choices[index] for index in sorted(choices)] or [{"message": {}}]}

    def names_called(self, whole: Body) -> list[str]:
        messages = (read_message(mapping(choice.get("message"))) for choice in mappings(whole.get("choices")))
        calls = (call for message in messages for call in message.calls)
        return [as_text(call.name or mapping(call.original.get("custom")).get("name") or "") for call in calls]

    def keeping_calls(self, whole: Body, names: Collection[str]) -> Body:
        def kept(choice: Body) -> Body:
            message = read_message(mapping(choice.get("message")))
            return {
                **choice,
                "message": message.with_calls([call for call in message.calls if call.name in names]),
            }

        choices = list(map(kept, mappings(whole.get("choices"))))
        left = [each for each in choices if each["message"].text or each["message"].calls] or choices[:1]
        return {**whole, "choices": [{**each, "index": at} for at, each in enumerate(left)]}

    def reply_items(self, whole: Body, reply: Reply) -> list[Any]:
        return [reply.message]

    def message_items(self, message: Message) -> list[Any]:
        return [message]

    def reply_body(self, reply: Reply) -> Body:
        calls = [
            call._replace(name=as_text(call.name or ""), arguments=as_text(call.arguments or ""))
            for call in reply.calls
        ]
        calls = [] if reply.rejected else calls
        message, usage = reply.message.with_calls(calls), None
        if reply.prompt_tokens is not None and reply.completion_tokens is not None:
            usage = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
            usage["total_tokens"] = sum(usage.values())
        ending = "tool_calls" if calls else "stop"
        choice = {"index": 0, "finish_reason": "length" if reply.finish_reason == "length" else ending}
        head = {"id": "chatcmpl-harness", "created": reply.created or 0, "model": reply.model or "", "usage": usage}
        return {**head, "object": "chat.completion", "choices": [{**choice, "message": message}]}

    def write_stream(self, whole: Body) -> str:
        head = {"id": "chatcmpl-harness", **whole, "object": "chat.completion.chunk", "usage": None}
        head.pop("error", None)
        chunks = []
        for index, choice in enumerate(whole["choices"]):
            delta = dict(choice["message"])
            if delta.get("tool_calls"):
                delta["tool_calls"] = [{**call, "index": at} for at, call in enumerate(delta["tool_calls"])]
            piece = {"index": index, "delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}
            chunks.append({**head, "choices": [piece]})
            ending: Body = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}
            chunks.append({**head, "choices": [ending]})
        if whole.get("usage"):
            chunks.append({**head, "choices": [], "usage": whole["usage"]})
        return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"

    def write_reply(self, reply: Reply, *, streamed: bool) -> Response:
        if reply.rejected and not reply.finish_reason:
            error = {"message": reply.rejected, "code": "tool_use_failed", "failed_generation": reply.text}
            return Response(400, json.dumps({"error": error}))
        return super().write_reply(reply, streamed=streamed)

    def asking_for_usage(self, request: dict[str, Any]) -> dict[str, Any]:
        """A stream holds its counts only on request."""
        if not request.get("stream"):
            return request
        return {**request, "stream_options": {**mapping(request.get("stream_options")), "include_usage": True}}

    def as_asked_for(self, response: Response, request: dict[str, Any]) -> Response:
        """The counts come in a chunk with no choices, on which an app that did not ask for it would crash."""
        if not is_stream(response) or mapping(request.get("stream_options")).get("include_usage"):
            return response
        return response._replace(body=_USAGE_CHUNK.sub("", response.body))

    def with_parameters(self, body: Body, parameters: Body) -> Body:
        replaced = TOKEN_LIMITS if any(key in parameters for key in TOKEN_LIMITS) else ()
        return {key: value for key, value in body.items() if key not in replaced} | parameters


@lru_cache(maxsize=256)
def _interference(*finish_reasons: str | None) -> tuple[str | None, bool]:
    """Returns the reason that says that the model's call was malformed, and whether a filter ended the reply."""
    given = list(filter(None, finish_reasons))
    rejected = next(filter(is_malformed, given), None)
    return rejected, not rejected and any(map(is_filtered, given))


def _refusal(message: dict[str, Any]) -> str | None:
    for part in (message, *mappings(message.get("content"))):
        if refusal := text_or_none(part.get("refusal")):
            return refusal
    return None


def is_message(data: Any) -> bool:
    return isinstance(data, dict) and not _MESSAGE_KEYS.isdisjoint(data)


def read_message(message: dict[str, Any]) -> Message:
    """Returns an assistant message in one shape. Unknown fields stay, since some servers need them sent back."""
    read = from_assistant(_content(message.get("content")))
    read |= {key: value for key, value in message.items() if value and key not in _ONLY_IN_REPLIES}
    if isinstance(older := message.get("function_call"), dict) and older and not message.get("tool_calls"):
        read["tool_calls"] = [_tool_call({"function": older})]
    if calls := message.get("tool_calls"):
        read["tool_calls"] = [_tool_call(mapping(call)) for call in (calls if isinstance(calls, list) else [calls])]
    return read


def _read_any_message(message: dict[str, Any]) -> Message:
    """Returns a message of any role, with its content as text."""
    names = {key: str(message[key]) for key in ("tool_call_id", "name") if message.get(key)}
    return read_message(message).with_fields({"role": message["role"], **names})


def _content(content: Any) -> str | None:
    if isinstance(content, list):
        spoken = [part for part in content if mapping(part).get("type") not in _REASONING_PARTS]
        parts = [part.get("text") if isinstance(part, dict) else part for part in spoken]
        return "".join(part for part in parts if isinstance(part, str))
    return content if content is None or isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def _tool_call(call: dict[str, Any]) -> dict[str, Any]:
    extras = {key: value for key, value in call.items() if value and key != "index"}
    return {**extras, "id": text_or_none(call.get("id")), "type": "function", "function": mapping(call.get("function"))}


def _hosted_calls(message: dict[str, Any]) -> tuple[HostedCall, ...]:
    """Returns those in a reply of Chat Completions: Groq lists them, and a search shows in its citations."""
    calls = [
        hosted_call(str(tool.get("name") or tool.get("type")), tool.get("arguments"), tool.get("output") or "")
        for tool in mappings(message.get("executed_tools"))
    ]
    if urls := [
        url for each in mappings(message.get("annotations")) if (url := mapping(each.get("url_citation")).get("url"))
    ]:
        calls.append(hosted_call("web_search", {}, urls))
    return tuple(calls)


def _add_delta(message: dict[str, Any], calls: list[dict[str, Any]], delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        if key == "tool_calls":
            for fragment in mappings(value):
                _add_fragment(calls, fragment)
        elif key == "function_call" and isinstance(value, dict):
            older = message.setdefault(key, {})
            older |= {name: older.get(name, "") + as_text(part) for name, part in value.items() if part}
        elif key != "role" and value is not None:
            value = _content(value) if key == "content" else value
            grows = isinstance(value, str | list) and type(message.get(key)) is type(value)
            message[key] = message[key] + value if grows else value


def _add_fragment(calls: list[dict[str, Any]], fragment: dict[str, Any]) -> None:
    """Fragments of one call share an index. Gemini gives all calls the same one, or none, so a new id starts a call."""
    index, call_id = fragment.get("index"), fragment.get("id")
    same = [call for call in calls if call.get("index") == index and (not call_id or call.get("id") == call_id)]
    if not same:
        calls.append({**fragment, "function": {"name": "", "arguments": ""}})
    function = (same or calls)[-1]["function"]
    for key, part in mapping(fragment.get("function")).items():
        if part and not (key == "name" and part == function[key]):  # some servers repeat the name
            function[key] = function.get(key, "") + as_text(part)
