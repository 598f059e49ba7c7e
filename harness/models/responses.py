"""The Responses API, used without state: to and from the Chat Completions shapes that are used everywhere else."""

from typing import Any

from harness.core.trace import Message

_REASONING = "reasoning_items"


def request_from(chat: dict[str, Any]) -> dict[str, Any]:
    body = {"store": False, **chat}
    for old in ("max_tokens", "max_completion_tokens"):
        if old in body:
            body["max_output_tokens"] = body.pop(old)
    if effort := body.pop("reasoning_effort", None):
        # Without state, reasoning reaches the next turn only in encrypted form.
        body = {"reasoning": {"effort": effort}, "include": ["reasoning.encrypted_content"], **body}
    if wanted := body.pop("response_format", None):
        body["text"] = {**body.get("text", {}), "format": {"type": wanted["type"], **wanted.get("json_schema", {})}}
    if "tools" in body:  # here a tool is strict unless it says otherwise
        body["tools"] = [{"type": "function", "strict": False, **tool["function"]} for tool in body["tools"]]
    if isinstance(choice := body.get("tool_choice"), dict) and "function" in choice:
        body["tool_choice"] = {"type": "function", **choice["function"]}
    body["input"] = [item for message in body.pop("messages") for item in _items(message)]
    return body


def _items(message: Message) -> list[dict[str, Any]]:
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}]
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]} for call in message.get("tool_calls", ())
    ]
    text = {"type": "message", "role": message["role"], "content": message.get("content") or ""}
    return [*message.get(_REASONING, ()), *([text] if text["content"] or not calls else []), *calls]


def as_chat(response: dict[str, Any]) -> dict[str, Any]:
    items = _objects(response["output"])
    parts = [part for item in items if item.get("type") == "message" for part in _objects(item.get("content"))]
    message = {
        "content": [part for part in parts if part.get("type") == "output_text"] or None,
        "refusal": next((part.get("refusal") for part in parts if part.get("type") == "refusal"), None),
        "tool_calls": [
            {"id": item.get("call_id"), "function": {"name": item.get("name"), "arguments": item.get("arguments")}}
            for item in items
            if item.get("type") == "function_call"
        ],
        _REASONING: [item for item in items if item.get("type") == "reasoning" and item.get("encrypted_content")],
    }
    [usage, *_], [details, *_] = ([*_objects([response.get(key)]), {}] for key in ("usage", "incomplete_details"))
    incomplete = "content_filter" if details.get("reason") == "content_filter" else "length"
    endings = {"incomplete": incomplete, "failed": "error", "cancelled": "error"}
    return {
        "choices": [{"message": message, "finish_reason": endings.get(str(response.get("status")), "stop")}],
        "error": response.get("error"),
        "model": response.get("model"),
        "created": response.get("created_at"),
        "usage": {"prompt_tokens": usage.get("input_tokens"), "completion_tokens": usage.get("output_tokens")},
    }


def _objects(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
