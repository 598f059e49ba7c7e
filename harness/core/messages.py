"""The messages of a conversation, whichever API carries them.

Templates see them and traces store them, so their keys are fixed: they are those of OpenAI's Chat Completions.
Outside `wire`, make and read them through this module.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from harness.core.json_data import as_text

Message = dict[str, Any]
SYSTEM_ROLES = ("system", "developer")


class ToolCall(NamedTuple):
    """A native call as the model wrote it. Any part may be missing or malformed."""

    id: str | None
    name: Any
    arguments: Any
    original: Mapping[str, Any] = {}  # holds what else the server sent, which some demand back

    def as_data(self) -> dict[str, Any]:
        function = {"name": self.name, "arguments": self.arguments}
        return {**self.original, "id": self.id, "type": "function", "function": function}

    def as_written(self) -> str:
        return as_text(self.original.get("function"))


def from_user(text: str) -> Message:
    return {"role": "user", "content": text}


def from_system(text: str) -> Message:
    return {"role": "system", "content": text}


def from_assistant(text: str | None, calls: Sequence[ToolCall] = ()) -> Message:
    return with_calls({"role": "assistant", "content": text}, calls)


def from_tool(call_id: str | None, text: str) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def text_of(message: Message) -> str:
    return message.get("content") or ""


def calls_of(message: Message) -> list[ToolCall]:
    calls = []
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        calls.append(ToolCall(call.get("id"), function.get("name"), function.get("arguments"), call))
    return calls


def raw_text(message: Message) -> str:
    parts = [as_text(text_of(message)), *(f"{call.name}({as_text(call.arguments)})" for call in calls_of(message))]
    return "\n".join(filter(None, parts))


def answered_call(message: Message) -> str | None:
    """The id of the call that a tool's message answers."""
    return message.get("tool_call_id")


def with_calls(message: Message, calls: Sequence[ToolCall]) -> Message:
    """The message with these calls in place of its own."""
    rest = dict(message)
    rest.pop("tool_calls", None)
    return {**rest, "tool_calls": [call.as_data() for call in calls]} if calls else rest


def with_call_ids(message: Message, ids: Sequence[str]) -> Message:
    calls = [{**call, "id": name} for call, name in zip(message["tool_calls"], ids, strict=True)]
    return {**message, "tool_calls": calls}
