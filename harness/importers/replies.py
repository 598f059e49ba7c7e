"""A model call as tracing tools keep it: whatever the app sent, and whatever it got back."""

from contextlib import suppress
from typing import Any

from harness.core.errors import Cutoff
from harness.core.json_data import as_text, to_json
from harness.core.messages import Message, from_assistant, from_user
from harness.core.trace import Reply
from harness.importers.logged import Sightings, reply_of, unpacked, without_facts
from harness.project.schema import as_list
from harness.wire.bodies import mapping, mappings
from harness.wire.dialect import Response
from harness.wire.dialects import DIALECTS
from harness.wire.failures import Failure
from harness.wire.logged_messages import are_logged_messages, is_logged_message


def request_in(sent: Any, seen: Sightings) -> tuple[list[Message], list[Any]]:
    """Its messages, and the tools that it offered."""
    sent, tools = unpacked(sent), list[Any]()
    items = sent
    if isinstance(sent, dict) and not is_logged_message(sent):
        config = mapping(sent.get("config"))
        system = sent.get("system") or sent.get("instructions") or config.get("system_instruction")
        items = next((sent[key] for key in ("messages", "input", "contents", "prompt") if sent.get(key)), [])
        items = [from_user(items)] if isinstance(items, str) else as_list(items)
        items = [{"role": "system", "content": system}, *items] if system else items
        tools = mappings(sent.get("tools") or sent.get("functions") or config.get("tools"))
    if isinstance(items, str):
        return [from_user(items)], []
    items = [one for each in as_list(items or []) for one in as_list(each)]
    # Langfuse's LangChain handler lists the tools among the messages.
    defined = [each for each in items if mapping(mapping(each).get("content")).get("type") == "function"]
    messages = seen.messages([each for each in items if each not in defined])
    return list(map(without_facts, messages)), tools or [each["content"] for each in defined]


def reply_in(got: Any, seen: Sightings) -> Reply:
    """Text that is JSON stays text, unless it is a reply or a message."""
    data = unpacked(got)
    if isinstance(data, dict):
        api = "chat" if "choices" in data else "responses" if data.get("object") == "response" else None
        if api:
            with suppress(Failure, Cutoff):
                return DIALECTS[api].read_reply(Response(200, to_json(data)))
        content = mapping(next(iter(mappings(data.get("candidates"))), data).get("content"))
        if "parts" in content:  # Gemini
            data = {**data, **content}
        elif "tool_calls" in data:
            data = {"role": "assistant", **data}
    if isinstance(data, list) and data and all(mapping(each).get("type") == "function" for each in data):
        data = {"role": "assistant", "tool_calls": data}
    items = as_list(data)
    if isinstance(data, list) and any(
        "role" not in each and each.get("type") in ("text", "tool_use") for each in mappings(data)
    ):
        items = [{"role": "assistant", "content": data}]
    if items and are_logged_messages(items):
        spoken = [each for each in seen.messages(items) if each["role"] == "assistant"]
        return reply_of(spoken[0] if spoken else from_assistant(None))
    return Reply(from_assistant(as_text(got)))
