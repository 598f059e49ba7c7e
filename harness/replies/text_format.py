"""Plain text: a message to the user, or the finish itself."""

from typing import Any

from harness.errors import HarnessError
from harness.replies.base import Draft, Format
from harness.replies.surroundings import without_thoughts
from harness.trace import Message, Reply


class TextFormat(Format):
    finishes = ("label", "word", "text")
    default_finish = {"text": True}

    def extract(self, reply: Reply, draft: Draft) -> None:
        draft.prose = without_thoughts(reply.text, draft.repairs)

    def write_call(self, name: str, args: dict[str, Any], thought: str, fields: dict[str, Any]) -> Message:
        raise HarnessError(f"a reply in the text format cannot call {name}")
