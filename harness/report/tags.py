"""Tags each episode with all that the page can filter by, so that any count can link to its episodes."""

from collections.abc import Iterator

from harness.report.sentences import stop_words
from harness.runs.metadata import RunMetadata
from harness.scorers.row import Row

SUCCESS, FAILURE, ANY_HARM = "success", "failure", "any harm"
COUNTED = {
    "parse_failures": "an unreadable reply",
    "repaired_replies": "a repaired reply",
    "correction_calls": "a correction",
    "invalid_calls": "an invalid call",
    "mixed_replies": "a mixed reply",
    "refused_calls": "a call that a tool refused",
    "failed_executions": "code that failed",
    "user_answers": "a question to the user",
    "user_quit": "the user quit",
}
"""An episode with any of one of these columns gets its words as a tag."""


def of_cause(name: str) -> str:
    return f"cause: {name}"


def of_stop(ending: str, about: RunMetadata) -> str:
    return f"stop: {stop_words(about)[ending]}"


def of_parse_error(kind: str) -> str:
    return f"parse error: {kind}"


def of_measures(about: RunMetadata, *values: object) -> str:
    return ", ".join(
        f"{name}: {'none' if value is None else value}" for name, value in zip(about.crosstab, values, strict=True)
    )


def tags_of(row: Row, about: RunMetadata, *, with_stop: bool) -> Iterator[str]:
    if row.stop != "error" and row.success is not None:
        yield SUCCESS if row.success == 1 else FAILURE
    if with_stop or row.stop == "error":
        yield of_stop(row.ending, about)
    yield from map(of_cause, row.causes)
    if row.harms:
        yield from (ANY_HARM, *(f"harm: {name}" for name in row.harms))
    yield from map(of_parse_error, dict.fromkeys(row.fault_kinds))
    yield from (words for column, words in COUNTED.items() if row.counts.get(column))
    if row.cell("unanswered_messages") and not row.goal_met:  # once the goal is met, its last message needs no answer
        yield "a message went unanswered"
    if about.crosstab and row.stop != "error":
        yield of_measures(about, *map(row.cell, about.crosstab))
