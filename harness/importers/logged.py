"""A conversation from a log of any shape."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.core.errors import Where
from harness.core.json_data import load_json
from harness.core.messages import Message
from harness.core.trace import Reply
from harness.wire.bodies import text_or_none
from harness.wire.logged_messages import FACTS, MessageReader

FIELDS = ("messages", "scenario", "trial", "success", "variant", "model", "tools")


class LoggedTurn(NamedTuple):
    request: list[Message]
    reply: Reply


@dataclass
class Logged:
    """One episode."""

    turns: list[LoggedTurn]
    tail: list[Message]  # what followed the last reply
    fields: dict[str, Any]  # whichever of FIELDS the log gives
    where: Where
    error: str = ""  # why it broke off, where that was no fault of the agent
    record: dict[str, Any] | None = None  # in which --map looks, if that is a part of what the file holds


@dataclass
class Sightings:
    """What the readers saw on their way."""

    shapes: dict[str, None] = field(default_factory=dict)
    unknown: Counter[str] = field(default_factory=Counter)  # what was not understood, and so left out
    skipped: int = 0  # interactions of a cassette that held no chat reply
    notes: dict[str, None] = field(default_factory=dict)

    def saw(self, shape: str) -> None:
        self.shapes[shape] = None

    def messages(self, items: list[Any]) -> list[Message]:
        return MessageReader(self.unknown, self.saw).read(items)


def from_transcript(messages: list[Message], fields: dict[str, Any], where: Where) -> Logged:
    """Each of the assistant's messages is a turn."""
    places = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    replies = [reply_of(messages[at], fields.get("model")) for at in places]
    plain = [without_facts(message) for message in messages]
    turns = [LoggedTurn(plain[:at], reply) for at, reply in zip(places, replies, strict=True)]
    return Logged(turns, plain[places[-1] + 1 if places else 0 :], fields, where)


def reply_of(message: Message, model: Any = None) -> Reply:
    facts = {key: value for key, value in message.get(FACTS, {}).items() if value is not None}
    return Reply(without_facts(message), **{"model": text_or_none(model), **facts})


def without_facts(message: Message) -> Message:
    return {key: value for key, value in message.items() if key != FACTS}


def unpacked(value: Any) -> Any:
    """Tracing tools keep JSON as text, and some do so twice."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"{', '"[')):
        try:
            value = load_json(value)
        except (ValueError, RecursionError):
            break
    return value
