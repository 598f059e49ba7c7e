"""Defines the errors, sorted by their source: the user's files, the environment or the agent."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

_MOST_ERRORS = 50


class Where(NamedTuple):
    """Points to a place in a user's file."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"

    def below(self, lines: int) -> "Where":
        return self if self.line is None else Where(self.file, self.line + lines)


class HarnessError(Exception):
    """Reports a problem that the user can fix. Its message says how."""

    exit_status = 2

    def reworded(self, old: str, new: str) -> "HarnessError":
        """Returns the same error with part of its message replaced, such as the path of a temporary copy."""
        return (CouldNotRun if self.exit_status == 3 else HarnessError)(str(self).replace(old, new))


class ConfigError(HarnessError):
    reason = "file"

    def __init__(self, where: Where, message: str) -> None:
        super().__init__(where, message)
        self.where = where
        self.message = message

    def __str__(self) -> str:
        return f"{self.where}: {self.message}"


class MissingFile(ConfigError):
    def __init__(self, where: Where, message: str, path: Path) -> None:
        super().__init__(where, message)
        self.path, self.args = path, (where, message, path)


class ConfigErrors(ConfigError):
    """Reports several errors, a line for each."""

    def __init__(self, errors: Iterable[ConfigError]) -> None:
        each = (one for error in errors for one in (error.errors if isinstance(error, ConfigErrors) else [error]))
        self.errors: list[ConfigError] = sorted({str(error): error for error in each}.values(), key=_place)
        super().__init__(self.errors[0].where, self.errors[0].message)
        self.args = (self.errors,)

    def __str__(self) -> str:
        lines = [str(error) for error in self.errors[:_MOST_ERRORS]]
        if len(self.errors) > _MOST_ERRORS:
            lines.append(f"There are {len(self.errors) - _MOST_ERRORS:,} more errors.")
        return "\n".join(lines)


def _place(error: ConfigError) -> tuple[str, int]:
    return error.where.file, error.where.line or 0


class ErrorCollector:
    """Collects the errors in users' files, so that one message can list them all."""

    def __init__(self) -> None:
        self.errors: list[ConfigError] = []

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self.errors.append(error)

    def raise_any(self) -> None:
        if self.errors:
            raise ConfigErrors(self.errors)


class CouldNotRun(HarnessError):
    """Nothing is known about the agent, because something around it failed."""

    exit_status = 3
    reason = "system"


class CannotWrite(HarnessError):
    """Ends the whole run, not just one episode, since every further call would be paid for and lost."""

    exit_status = 3


class Outage(CouldNotRun):
    """The endpoint gave no usable answer."""

    reason = "endpoint"


class RequestTooLong(Outage):
    """The first request of an episode does not fit into the model's context."""

    reason = "too_long"


class NoSandbox(CouldNotRun):
    reason = "sandbox"


class CapReached(CouldNotRun):
    reason = "cap"


class NoRequest(CouldNotRun):
    """The user's own agent ended without asking the model, so nothing of its prompt was tested."""

    reason = "no_request"


class UnknownTool(CouldNotRun):
    """A tool of the user's app could really run, and the user has not allowed that."""

    reason = "tool"


class CommandFailed(CouldNotRun):
    reason = "command"


class ServiceLost(CommandFailed):
    """A service failed that had served other episodes, which may be to blame. The episode is run again on a new one."""

    reason = "service_lost"


class HalfReplayed(CouldNotRun):
    """A black box is to be told more of a conversation whose start was replayed. The episode is run again, all live."""

    reason = "half_replayed"


class AuxiliaryModelFailed(CouldNotRun):
    """The simulated user or the judge gave no usable reply."""

    reason = "aside"


class Stale(CouldNotRun):
    """A request is not on the cassette."""

    reason = "stale"

    def __init__(self, message: str, diff: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.diff = diff


class Cutoff(Exception):
    """Ends an episode that the agent did not stop. This is the agent's outcome, not an error."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail


class GaveUp(Cutoff):
    """A role has used up its retries. Unlike the end of a budget, a program that called the role can catch this."""


class Stopped(Cutoff):
    """The agent called a tool that ends the episode. It unwinds as a limit does, but it is a stop."""


class ToolError(Exception):
    """Raise this in a Python tool to fail the call. The model is shown the message."""


def suggest(word: object, choices: Iterable[object]) -> str:
    """Returns the sentence that follows "unknown X": the nearest choice, or else all of them."""
    known = [str(choice) for choice in choices]
    folded = {choice.casefold(): choice for choice in known}
    if near := get_close_matches(str(word).casefold(), folded, n=1):
        return f'Did you mean "{folded[near[0]]}"?'
    if not known:
        return "There are none to choose from."
    return f"Choose from: {', '.join(known[:30])}{', ...' if len(known) > 30 else ''}."
