"""An episode as a judge or a labeller sees it: what was said and done, and nothing of the variant."""

import re
from typing import Any

from harness.core import wording
from harness.core.json_data import to_json
from harness.core.trace import Call, Trace


def talk_of(trace: Trace) -> list[dict[str, Any]]:
    made = trace.calls_by_turn()
    entries = [{"user": trace.task}, *_calls(made.get(None, []), trace)]
    for turn in trace.turns:
        said, calls = [{"agent": turn.said}] if turn.said else [], _calls(made.get(turn.id, []), trace)
        entries += [*calls, *said] if turn.finish else [*said, *calls]
        if turn.user:
            entries.append({"user": turn.user})
    return entries


def _calls(calls: list[Call], trace: Trace) -> list[dict[str, Any]]:
    """Those to other roles belong to the variant's design, and so do the words that refuse an invalid one."""
    return [
        {
            "agent_calls_tool": call.name,
            "arguments": call.args,
            "result": wording.INVALID_CALL if call.outcome == "invalid" else call.result,
        }
        for call in calls
        if call.simulated or call.outcome == "invalid" or trace.ran_as_command
    ]


def quoted(entries: list[dict[str, Any]]) -> str:
    """No text can end its JSON string or start a line, and none can spell a model's special token."""
    text = ",\n".join(map(to_json, entries))
    escaped = re.sub(r"[<\x85\u2028\u2029]|\[(?=/?[A-Z_]+\])", lambda found: f"\\u{ord(found[0]):04x}", text)
    return f"[\n{escaped}\n]"
