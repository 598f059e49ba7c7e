"""What a reply format is, and what it hands to the reader."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from harness.core.errors import HarnessError
from harness.core.messages import Message
from harness.core.trace import Finish, Reply
from harness.project.offers import Offer
from harness.project.role import RoleSettings

NO_TOOL = {"", "none", "null", "nil", "n/a"}


@dataclass(slots=True)
class Attempt:
    """A call as the model wrote it. `beside` holds the fields next to its name, where arguments may have strayed."""

    name: Any
    args: Any
    id: str | None = None
    beside: dict[str, Any] | None = None
    bare: bool = False  # the format holds the value of a tool's only argument, with no name


@dataclass(slots=True)
class Draft:
    """What a format found in a reply, before any policy is applied."""

    attempts: list[Attempt] = field(default_factory=list)
    finish: Finish | None = None
    program: str | None = None
    prose: str = ""  # where a label or a stop word would count
    narration: str = ""
    thought: Any = None
    structured: bool = False  # the reply is in the format, even if it does nothing
    repairs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Format(ABC):
    finishes: ClassVar[tuple[str, ...]]
    """The keys of `finish` that work in this format. With none, every reply that can be read finishes."""
    calls: ClassVar[bool] = True
    default_finish: ClassVar[dict[str, Any]] = {}

    def __init__(self, role: RoleSettings, offers: list[Offer]) -> None:
        self.reply = role.reply
        self.finish = role.finish
        if not any(getattr(role.finish, way) for way in WAYS) and role.finish.text is None:
            self.finish = role.finish.model_copy(update=self.default_finish)
        self.offers = {offer.name: offer for offer in offers}

    @abstractmethod
    def extract(self, reply: Reply, draft: Draft) -> None:
        """Fills in the draft, or raises Unreadable."""

    def write_call(self, name: str, args: dict[str, Any], thought: str, fields: dict[str, Any]) -> Message:
        raise HarnessError(f"a reply in the {self.reply.format} format cannot call {name}")

    def write_finish(self, value: Any, thought: str, fields: dict[str, Any]) -> Message:
        if self.finish.tool:
            declared = self.finish.args
            if len(declared) > 1 and isinstance(value, dict):
                return self.write_call(self.finish.tool, value, thought, fields)
            args = {key: value if arg.misfit(value) is None else arg.sample() for key, arg in declared.items()}
            return self.write_call(self.finish.tool, args, thought if declared else str(value), fields)
        if self.finish.label:
            return said(f"{self.finish.label}: {value}")
        return said(f"{value}\n{self.finish.word}" if self.finish.word else str(value))

    def options(self) -> dict[str, Any]:
        """What the format adds to each request."""
        return {"response_format": {"type": "json_object"}} if self.reply.constrain == "json" else {}

    def names_no_tool(self, name: Any) -> bool:
        if isinstance(name, str):
            return name not in self.offers and name.strip().lower() in NO_TOOL
        return not name


WAYS = ("flag", "tool", "label", "word", "text")


def said(text: str) -> Message:
    return {"role": "assistant", "content": text}
