"""Implements Anthropic's Messages API."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from harness.common import wording
from harness.common.errors import HarnessError
from harness.common.json_data import as_text, load_json
from harness.config.settings import ModelSettings
from harness.providers.api import ModelAPI, ModelRequest
from harness.providers.bodies import (
    APIError,
    Body,
    Response,
    count_or_none,
    counts_among,
    event_text,
    is_stream,
    mapping,
    mappings,
    object_in,
    stream_in,
    text_in,
    text_or_none,
    tier_in,
)
from harness.providers.errors import is_malformed, reply_in_error
from harness.providers.hosted_tools import hosted_call
from harness.providers.routes import Route, SideReply, read_side_reply
from harness.types import (
    SYSTEM_ROLES,
    HostedCall,
    Message,
    Reply,
    ToolCall,
    Usage,
    from_assistant,
    from_system,
    from_tool,
)

_BLOCKS = "content_blocks"  # a reply as it came, where it holds blocks that must go back unchanged
_ROOM_TO_REPLY = 4096  # this API demands a limit
_OUT_OF_TOKENS = ("max_tokens", "model_context_window_exceeded")
_PROMPT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_THINKING = ("thinking", "redacted_thinking")
_STALE_THINKING = re.compile(
    r"Invalid `?signature`? in `?thinking|Invalid `?data`? in `?redacted_thinking|block is bound to"
)
_BILLED_APART = ("compaction", "advisor_message")  # steps whose tokens are not in the counts of the whole
_CHOICES = {"auto": "auto", "required": "any", "none": "none"}


class Messages(ModelAPI):
    name = "messages"
    path = "/messages"
    official_url = "https://api.anthropic.com"
    url_variable = "ANTHROPIC_BASE_URL"
    key_variables = ("ANTHROPIC_API_KEY",)
    schema_key = "input_schema"
    schema_fields = ("tools", "output_config")

    def write_request(self, request: ModelRequest) -> dict[str, Any]:
        body = {"max_tokens": _ROOM_TO_REPLY, **request.options}
        for theirs, ours in (("max_tokens", "max_completion_tokens"), ("stop_sequences", "stop")):
            if ours in body:
                body[theirs] = body.pop(ours)
        if effort := body.pop("reasoning_effort", None):
            body["output_config"] = {"effort": effort, **body.get("output_config", {})}
        if wanted := body.pop("response_format", None):
            if "json_schema" not in wanted:
                raise HarnessError(
                    'The Messages API has no JSON mode. In the prompt, set "constrain" to schema or none.'
                )
            shape = {"type": "json_schema", "schema": wanted["json_schema"]["schema"]}
            body["output_config"] = {**body.get("output_config", {}), "format": shape}
        if "tools" in body:
            body["tools"] = [_tool(tool["function"]) if "function" in tool else tool for tool in body["tools"]]
        choice = body.get("tool_choice")
        if isinstance(choice, str):
            body["tool_choice"] = {"type": _CHOICES.get(choice, choice)}
        elif "function" in mapping(choice):
            body["tool_choice"] = {"type": "tool", "name": mapping(choice)["function"]["name"]}
        if body.pop("parallel_tool_calls", True) is False:
            body["tool_choice"] = {"type": "auto", **body.get("tool_choice", {}), "disable_parallel_tool_use": True}
        opening = list(itertools.takewhile(lambda message: message["role"] in SYSTEM_ROLES, request.messages))
        if opening:
            body["system"] = "\n\n".join(each.text for each in opening)
        return body | {"messages": _joined([_write_message(message) for message in request.messages[len(opening) :]])}

    def read_reply(self, response: Response) -> Reply:
        data = self.whole(response)
        if data.get("error") or response.status != 200:
            return reply_in_error(response.status, data.get("error") or data)
        if not isinstance(data.get("content"), list):
            raise APIError(response.status, "the body holds no reply")
        message, usage, reason = (
            _assistant(mappings(data["content"])),
            mapping(data.get("usage")),
            data.get("stop_reason"),
        )
        counts, is_paused = _usage(usage), reason == "pause_turn"
        apart = [each for each in mappings(usage.get("iterations")) if each.get("type") in _BILLED_APART]
        return Reply(
            message=message.with_fields({"content": None}) if is_paused else message,
            finish_reason="length" if reason in _OUT_OF_TOKENS else text_or_none(reason),
            refusal=(message.text or "refusal") if reason == "refusal" else None,
            model=text_or_none(data.get("model")),
            prompt_tokens=counts.prompt_tokens,
            completion_tokens=counts.completion_tokens,
            cached_tokens=counts.cached_tokens,
            cache_write_tokens=counts.cache_write_tokens,
            other_units=counts.other_units,
            tier=tier_in(usage),
            further_usage=tuple(map(_usage, apart)),
            hosted_calls=_hosted_calls(mappings(data["content"])),
            commentary=(message.text or wording.SAMPLE_FIELD) if is_paused else "",
            rejected=reason if isinstance(reason, str) and is_malformed(reason) else None,
        )

    def default_url(self, settings: ModelSettings) -> str:
        """Anthropic's own variable holds no /v1."""
        return (os.environ.get(self.url_variable) or self.official_url).rstrip("/").removesuffix("/v1") + "/v1"

    def headers(self, key: str) -> dict[str, str | None]:
        return {"anthropic-version": "2023-06-01", "x-api-key": key or "none"}

    def corrected(self, body: dict[str, Any], complaint: str) -> dict[str, Any]:
        """Leaves out the thinking blocks from the message that the server complains of onwards.

        Claude ties each such block to all that came before it, and refuses it once a template has changed that.
        """
        if "messages" not in body or not _STALE_THINKING.search(complaint):
            return body
        place = re.search(r"messages\.(\d{1,9})\.", complaint)
        first = int(place[1]) if place else 0
        messages = body["messages"][:first]
        for message in body["messages"][first:]:
            kept = [block for block in _blocks_of(message) if block.get("type") not in _THINKING]
            is_unchanged = len(kept) == len(_blocks_of(message))
            messages.append(message if is_unchanged else {**message, "content": kept or wording.NOTHING_SAID})
        return {**body, "messages": messages}

    def side_routes(self) -> list[Route[SideReply]]:
        return [Route("/messages/count_tokens", read_side_reply)]

    def continuing(self, body: Body, whole: Body) -> Body:
        """A call that the model's own program made is answered in that program's container."""
        if not (container := mapping(whole.get("container")).get("id")):
            return body
        own = body.get("container")
        return {**body, "container": {**own, "id": container} if isinstance(own, dict) else container}

    def read_request(self, body: dict[str, Any]) -> ModelRequest:
        messages = [from_system(text_in(body["system"]))] if body.get("system") else []
        messages += [read for message in mappings(body.get("messages")) for read in _read_messages(message)]
        return ModelRequest(messages, {key: value for key, value in body.items() if key not in ("messages", "system")})

    def whole(self, response: Response) -> dict[str, Any]:
        if not is_stream(response):
            return object_in(response)
        message: dict[str, Any] = {}
        blocks: dict[Any, dict[str, Any]] = defaultdict(dict)
        for event in stream_in(response).events:
            match event.get("type"):
                case "error":
                    return event
                case "message_start":
                    message = mapping(event.get("message"))
                case "content_block_start":
                    blocks[event.get("index")] = mapping(event.get("content_block"))
                case "content_block_delta":
                    _add_delta(blocks[event.get("index")], mapping(event.get("delta")))
                case "message_delta":  # its counts take the place of those at the start
                    counts = {key: count for key, count in mapping(event.get("usage")).items() if count is not None}
                    message |= mapping(event.get("delta")) | {"usage": mapping(message.get("usage")) | counts}
                case "message_stop":
                    return message | {"content": [*mappings(message.get("content")), *map(_closed, blocks.values())]}
        raise APIError(response.status, "the stream broke off before its end")

    def names_called(self, whole: Body) -> list[str]:
        return [as_text(block.get("name") or "") for block in mappings(whole.get("content")) if _is_call(block)]

    def keeping_calls(self, whole: Body, names: Collection[str]) -> Body:
        blocks = mappings(whole.get("content"))
        return {**whole, "content": [block for block in blocks if not _is_call(block) or block.get("name") in names]}

    def reply_items(self, whole: Body, reply: Reply) -> list[Any]:
        calls = iter(reply.calls)

        def sendable(block: Body) -> Body:
            call = next(calls)
            return {**block, "id": call.id, "input": load_json(call.arguments)}

        blocks = [block for block in mappings(whole.get("content")) if block.get("text") != ""]
        return [{"role": "assistant", "content": [sendable(block) if _is_call(block) else block for block in blocks]}]

    def message_items(self, message: Message) -> list[Any]:
        return [_write_message(message)]

    def reply_body(self, reply: Reply) -> Body:
        return {
            **_write_message(reply.message),
            "id": "msg_harness",
            "type": "message",
            "model": reply.model,
            "stop_reason": "tool_use" if reply.calls else "end_turn",
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def write_stream(self, whole: Body) -> str:
        events: list[Body] = [{"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}]
        for index, block in enumerate(whole["content"]):
            empty, deltas = _in_pieces(block)
            events.append({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        ending: Body = {"stop_reason": whole.get("stop_reason"), "stop_sequence": whole.get("stop_sequence")}
        events += [{"type": "message_delta", "delta": ending, "usage": whole.get("usage")}, {"type": "message_stop"}]
        return "".join(map(event_text, events))

    def with_items(self, body: Body, items: list[Any]) -> Body:
        return body if items == self.items(body) else {**body, "messages": _joined(items)}

    def with_system(self, body: Body, text: str) -> Body:
        marks = [block["cache_control"] for block in mappings(body.get("system")) if block.get("cache_control")]
        return {**body, "system": [{"type": "text", "text": text, "cache_control": marks[-1]}] if marks else text}


def _tool(function: dict[str, Any]) -> dict[str, Any]:
    return {"input_schema" if key == "parameters" else key: value for key, value in function.items()}


def _write_message(message: Message) -> dict[str, Any]:
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
        return {"role": "user", "content": [result]}
    if message["role"] != "assistant":
        content = message["content"]
        return {"role": "user", "content": list(map(_own_block, content)) if isinstance(content, list) else content}
    uses = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": load_json(as_text(call.arguments or "{}"))}
        for call in message.calls
    ]
    if _BLOCKS in message:
        left = iter(uses)
        kept = (next(left, None) if block.get("type") == "tool_use" else block for block in message[_BLOCKS])
        return {"role": "assistant", "content": list(filter(None, kept))}
    text = message.text if message.text.strip() else "" if uses else wording.NOTHING_SAID
    return {"role": "assistant", "content": [{"type": "text", "text": text}, *uses] if text else uses}


def _own_block(part: Any) -> Any:
    """Converts an image of Chat Completions to this API's form."""
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            if inline := re.fullmatch(r"data:([^;,]+);base64,(.*)", url, re.DOTALL):
                return {"type": "image", "source": {"type": "base64", "media_type": inline[1], "data": inline[2]}}
            return {"type": "image", "source": {"type": "url", "url": url}}
    return part


def _joined(messages: list[Any]) -> list[Any]:
    """The results of one reply's calls must all be in the next message."""
    found: list[Any] = []
    for message in messages:
        last = _blocks_of(found[-1]) if found else []
        if last and last[-1].get("type") == "tool_result" and mapping(message).get("role") == "user":
            found[-1] = {**found[-1], "content": [*last, *_blocks_of(message)]}
        else:
            found.append(message)
    return found


def _blocks_of(message: Any) -> list[dict[str, Any]]:
    content = mapping(message).get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else mappings(content)


def _read_messages(message: dict[str, Any]) -> list[Message]:
    blocks = _blocks_of(message)
    if message.get("role") == "assistant":
        return [_assistant(blocks)]
    results = [block for block in blocks if block.get("type") == "tool_result"]
    found = [from_tool(block.get("tool_use_id"), text_in(block.get("content"))) for block in results]
    rest = [block for block in blocks if block.get("type") != "tool_result"]
    return [*found, Message(role=message.get("role"), content=text_in(rest))] if rest or not results else found


def _assistant(blocks: list[dict[str, Any]]) -> Message:
    texts = [str(block.get("text")) for block in blocks if block.get("type") == "text"]
    calls = [
        ToolCall(block.get("name"), as_text(block.get("input", {})), text_or_none(block.get("id")))
        for block in blocks
        if block.get("type") == "tool_use"  # a server's own tools are no calls of the agent
    ]
    message = from_assistant("".join(texts) if texts else None, calls)
    is_plain = all(block.get("type") in ("text", "tool_use") for block in blocks)
    return message if is_plain else message.with_fields({_BLOCKS: blocks})


def _usage(usage: dict[str, Any]) -> Usage:
    fresh, written, cached = (count_or_none(usage.get(key)) for key in _PROMPT_COUNTS)
    return Usage(
        model=text_or_none(usage.get("model")),
        prompt_tokens=None if fresh is None else fresh + (written or 0) + (cached or 0),
        completion_tokens=count_or_none(usage.get("output_tokens")),
        cached_tokens=cached or None,
        cache_write_tokens=written or None,
        other_units=counts_among(
            cache_write_1h_tokens=mapping(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"),
            web_searches=mapping(usage.get("server_tool_use")).get("web_search_requests"),
        ),
    )


def _hosted_calls(blocks: list[dict[str, Any]]) -> tuple[HostedCall, ...]:
    """Returns those in a reply of the Messages API."""
    results = {
        block["tool_use_id"]: block.get("content") for block in blocks if isinstance(block.get("tool_use_id"), str)
    }
    return tuple(
        hosted_call(
            ".".join(str(block[key]) for key in ("server_name", "name") if block.get(key)),
            block.get("input"),
            results.get(str(block.get("id")), ""),
        )
        for block in blocks
        if block.get("type") in ("server_tool_use", "mcp_tool_use")
    )


def _add_delta(block: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, piece in delta.items():
        if key == "citation":
            block["citations"] = [*(block.get("citations") or ()), piece]
        elif key != "type" and isinstance(piece, str):
            block[key] = (block.get(key) or "") + piece


def _closed(block: dict[str, Any]) -> dict[str, Any]:
    if written := block.pop("partial_json", ""):
        try:
            block["input"] = load_json(written)
        except (ValueError, RecursionError):
            block["input"] = written  # for the parser to report
    return block


def _is_call(block: Body) -> bool:
    return block.get("type") == "tool_use"


def _in_pieces(block: Body) -> tuple[Body, list[Body]]:
    """Returns what is empty as the block starts, and the deltas that fill it."""
    if "input" in block:
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": as_text(block["input"])}]
    keys = [key for key in ("text", "thinking", "signature") if isinstance(block.get(key), str)]
    return dict.fromkeys(keys, ""), [{"type": f"{key}_delta", key: block[key]} for key in keys]
