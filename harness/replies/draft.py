"""What a format finds in a reply, before any policy is applied."""

from typing import Any

from msgspec import Struct

from harness.core.trace import Finish

NO_TOOL = {"", "none", "null", "nil", "n/a"}


class Attempt(Struct):
    """A call as the model wrote it. `beside` holds the fields next to its name, where arguments may have strayed."""

    name: Any
    args: Any
    id: str | None = None
    beside: dict[str, Any] | None = None
    bare: bool = False  # the format holds the value of a tool's only argument, with no name


class Draft(Struct):
    attempts: list[Attempt] = []  # msgspec gives each draft lists of its own
    finish: Finish | None = None
    program: str | None = None
    prose: str = ""  # where a label or a stop word would count
    narration: str = ""
    thought: Any = None
    structured: bool = False  # the reply is in the format, even if it does nothing
    repairs: list[str] = []
    notes: list[str] = []
