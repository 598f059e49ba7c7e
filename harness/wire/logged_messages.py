"""Messages as logs hold them, in the words of any API or tracing tool.

They differ in where they put the same few things, and one log may mix them, so each message is read by its own form.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.core import wording
from harness.core.json_data import as_text
from harness.core.messages import Message, ToolCall, calls_of, from_assistant, from_tool, text_of
from harness.project.schema import as_list
from harness.wire.bodies import count_or_none, mapping, mappings, text_or_none

FACTS = "logged_facts"
"""The key under which a logged message keeps further fields of its Reply."""

REFUSED = "is_error"
"""The key that marks a result which the log calls an error."""

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    **{"human": "user", "ai": "assistant", "model": "assistant", "agent": "assistant", "function": "tool"},
}
_TEXT = ("text", "input_text", "output_text")
_THOUGHTS = ("thinking", "reasoning", "reasoning_text", "redacted_thinking")
_CALLS = ("tool_use", "tool_call", "tool-call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "tool-result", "function_call_output")
_OUT_OF_TOKENS = ("length", "max_tokens", "model_length")


def is_logged_message(item: Any) -> bool:
    kind = mapping(item).get("type")
    return isinstance(mapping(item).get("role"), str) or kind in (*_CALLS, *_RESULTS, *_THOUGHTS, "human", "ai")


def are_logged_messages(value: Any) -> bool:
    return isinstance(value, list) and (not value or any(map(is_logged_message, value)))


@dataclass
class _Parts:
    texts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    refusal: str | None = None
    has_more: bool = False  # it holds reasoning, or a block that is not understood


class MessageReader:
    def __init__(self, unknown: Counter[str], saw: Callable[[str], None]) -> None:
        """What is not understood is counted in `unknown`, and `saw` is told of each form that is met."""
        self._unknown, self._saw = unknown, saw

    def read(self, items: list[Any]) -> list[Message]:
        messages: list[Message] = []
        is_open = False  # in the Responses API, one reply is several items in a row
        for item in items:
            is_item = _is_responses_item(item)
            if is_item:
                self._saw("Responses items")
            for message in self._messages_in(item):
                is_call = is_item and bool(calls_of(message))
                follows = message["role"] == "assistant" and messages and messages[-1]["role"] == "assistant"
                if follows and (is_call or (is_open and is_item)):
                    message = _joined(messages.pop(), message)
                messages.append(message)
                is_open = is_item and message["role"] == "assistant"
        return messages

    def _messages_in(self, item: Any) -> list[Message]:
        if not isinstance(item, dict):
            self._unknown["a message that is no object"] += 1
            return []
        if "content" in mapping(item.get("data")) and "content" not in item:  # as LangChain stores a message
            self._saw("LangChain messages")
            item = {**item["data"], "type": item.get("type")}
        if "role" not in item and item.get("type") in (*_CALLS, *_RESULTS, *_THOUGHTS):
            parts = self._parts([item], item)
            return parts.results or ([from_assistant(None, parts.calls)] if parts.calls else [])
        named = str(item.get("role") or item.get("type"))
        if not (role := _ROLES.get(named.lower())):
            self._unknown[f'the {"role" if "role" in item else "item"} "{named}"'] += 1
            return []
        if "parts" in item:
            self._saw(
                "OpenTelemetry GenAI messages"
                if any("type" in p for p in mappings(item["parts"]))
                else "Gemini contents"
            )
        parts = self._parts(item.get("parts") or item.get("content") or item.get("contents"), item)
        text = "".join(parts.texts) if parts.texts else None
        if role == "assistant":
            return [self._assistant(item, text, parts), *parts.results]
        if role == "tool" and not parts.results:
            text = text or as_text(mapping(item.get("error")).get("message") or "")
            return [_marked(from_tool(text_or_none(item.get("tool_call_id") or item.get("id")), text), item)]
        return parts.results if parts.results and not text else [*parts.results, {"role": role, "content": text}]

    def _assistant(self, item: dict[str, Any], text: str | None, parts: _Parts) -> Message:
        listed = item.get("tool_calls") or mapping(item.get("additional_kwargs")).get("tool_calls") or []
        beside = [*mappings(as_list(listed)), *mappings(item.get("invalid_tool_calls"))]
        calls = list(map(_call, beside or mappings([item.get("function_call") or None])))
        known = {call.id for call in calls}  # LangChain has a call both as a block and in a list
        calls += [call for call in parts.calls if call.id not in known]
        usage, reason = (
            mapping(item.get("usage") or item.get("usage_metadata")),
            item.get("finish_reason") or item.get("stop_reason"),
        )
        facts = {
            "finish_reason": "length" if str(reason).lower() in _OUT_OF_TOKENS else None,
            "refusal": text_or_none(item.get("refusal")) or parts.refusal,
            "model": text_or_none(item.get("model")),
            "commentary": wording.SAMPLE_FIELD if parts.has_more and not (text or calls) else None,
            **token_counts(usage),
        }
        return from_assistant(text, calls) | {FACTS: facts}

    def _parts(self, content: Any, holder: dict[str, Any]) -> _Parts:
        parts = _Parts()
        if not isinstance(content, list):
            parts.texts = [] if content is None else [as_text(content)]
            return parts
        for block in content:
            if isinstance(block, str):
                parts.texts.append(block)
            elif holder.get("role") == "tool" and "type" not in mapping(block) and "parts" not in holder:
                parts.texts = [as_text(content)]  # a result that is a list
                break
            else:
                self._add(parts, _typed(mapping(block)))
        return parts

    def _add(self, parts: _Parts, block: dict[str, Any]) -> None:
        kind = block.get("type")
        if kind in ("tool_use", "tool_result"):
            self._saw("Anthropic messages")
        if kind in _TEXT:
            parts.texts.append(as_text(_first(block, "text", "content") or ""))
        elif kind in _CALLS:
            parts.calls.append(_call(block))
        elif kind in _RESULTS:
            call_id = _first(block, "tool_use_id", "call_id", "toolCallId", "tool_call_id", "id")
            parts.results.append(_marked(from_tool(text_or_none(call_id), self._result(block)), block))
        elif kind == "refusal":
            parts.refusal = as_text(block.get("refusal") or "refusal")
        elif kind not in _THOUGHTS:
            self._unknown[f'the block "{kind or ", ".join(block)[:40]}"'] += 1
            parts.has_more = True

    def _result(self, block: dict[str, Any]) -> str:
        value = _first(block, "content", "output", "result", "response")
        if (
            isinstance(value, list)
            and value
            and all(mapping(each).get("type") in (*_TEXT, "image", "input_image") for each in value)
        ):
            return "".join(self._parts(value, {}).texts)
        return "" if value is None else as_text(value)


def token_counts(usage: Mapping[str, Any]) -> dict[str, int | None]:
    read = count_or_none(_first(usage, "prompt_tokens", "input_tokens", "prompt_token_count", "input"))
    kept = sum(count_or_none(usage.get(key)) or 0 for key in ("cache_creation_input_tokens", "cache_read_input_tokens"))
    if "prompt_tokens" in usage:  # which, unlike Anthropic's count, includes the cache
        kept = 0
    written = count_or_none(_first(usage, "completion_tokens", "output_tokens", "candidates_token_count", "output"))
    return {"prompt_tokens": None if read is None else read + kept, "completion_tokens": written}


def _marked(result: Message, source: dict[str, Any]) -> Message:
    has_failed = (
        source.get("is_error") or source.get("isError") or source.get("error") or source.get("status") == "error"
    )
    return {**result, REFUSED: True} if has_failed else result


def _is_responses_item(item: Any) -> bool:
    kind = mapping(item).get("type")
    if kind == "message":
        return "stop_reason" not in item and "model" not in item  # Anthropic's replies have this type too
    return kind in ("function_call", "function_call_output", "reasoning")


def _joined(first: Message, second: Message) -> Message:
    return from_assistant(text_of(first) + text_of(second) or None, [*calls_of(first), *calls_of(second)])


def _first(data: Mapping[str, Any], *keys: str) -> Any:
    return next((data[key] for key in keys if data.get(key) is not None), None)


def _typed(block: dict[str, Any]) -> dict[str, Any]:
    """Gemini's parts have no type, and OpenInference wraps its own."""
    if "type" in block:
        return block
    for keys, kind in (
        (("function_call", "functionCall"), "tool_call"),
        (("function_response", "functionResponse"), "tool_call_response"),
    ):
        if inner := _first(block, *keys):
            return {**mapping(inner), "type": kind}
    if "message_content" in block:
        return mapping(block["message_content"])
    return {**block, "type": "thinking" if block.get("thought") else "text"} if "text" in block else block


def _call(given: dict[str, Any]) -> ToolCall:
    given = mapping(given.get("tool_call")) or given
    call = mapping(given.get("function")) or given
    name = _first(call, "name", "function_name", "toolName", "function")
    arguments = _first(call, "arguments", "input", "args")
    call_id = text_or_none(_first(given, "call_id", "tool_call_id", "toolCallId", "id"))
    return ToolCall(call_id, name, as_text({} if arguments is None else arguments))
