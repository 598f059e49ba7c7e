"""What a format finds in a reply, before any policy is applied."""

from dataclasses import dataclass, field
from typing import Any

from harness.core.trace import Finish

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
    attempts: list[Attempt] = field(default_factory=list)
    finish: Finish | None = None
    program: str | None = None
    prose: str = ""  # where a label or a stop word would count
    narration: str = ""
    thought: Any = None
    structured: bool = False  # the reply is in the format, even if it does nothing
    repairs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
