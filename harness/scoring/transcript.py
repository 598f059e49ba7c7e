"""A trace in reading order: each turn, then its calls, with the turns that answered a call inside it."""

from collections.abc import Iterator

from harness.core.json_data import as_text
from harness.core.trace import Call, Trace, Turn
from harness.core.wording import TOLD


def events(trace: Trace) -> Iterator[tuple[int, str, Turn | Call]]:
    """Each with its depth. A turn or a call comes twice: as it "opens", and as it "closes"."""
    made, taken = trace.calls_by_turn(), trace.turns_by_parent()

    def calls(turn: int | None, depth: int) -> Iterator[tuple[int, str, Turn | Call]]:
        for call in made.get(turn, ()):
            yield depth, "opens", call
            yield from turns(call.id, depth + 1)
            yield depth, "closes", call

    def turns(parent: int | None, depth: int) -> Iterator[tuple[int, str, Turn | Call]]:
        for turn in taken.get(parent, ()):
            yield depth, "opens", turn
            yield from calls(turn.id, depth)
            yield depth, "closes", turn

    yield from calls(None, 0)
    yield from turns(None, 0)


def plain_transcript(trace: Trace) -> str:
    """The episode as a tip's writer reads it, with no word of the goal."""
    lines = [TOLD["user"].format(text=trace.task)]
    for _, edge, event in events(trace):
        if isinstance(event, Call):
            if edge == "closes" and (event.simulated or event.outcome == "invalid"):
                lines.append(TOLD["result"].format(name=event.name, text=event.result))
        elif edge == "opens":
            parts = [event.reply.text.strip(), *(call.as_written() for call in event.reply.calls)]
            lines.append(TOLD["reply"].format(role=event.role, text=" ".join(filter(None, parts))))
        elif event.execution:
            lines.append(TOLD["output" if event.execution.ok else "error"].format(text=as_text(event.execution.output)))
        elif event.user:
            lines.append(TOLD["user"].format(text=event.user))
    return "\n".join(lines)
