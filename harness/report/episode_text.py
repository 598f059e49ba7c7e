"""Renders one episode as lines of text, for `harness show` and for failure messages."""

from collections.abc import Iterator

from harness.common.json_data import as_text, to_json
from harness.scorers.metrics import counts_of
from harness.scorers.stopping import stop_label, succeeds, surplus_turns, user_kept_talking
from harness.scorers.transcript import CallNode, Transcript, TurnNode
from harness.types import HostedCall, Reasoning, Trace

Line = tuple[str, str]
"""A line is its text and its style."""


def episode_lines(trace: Trace, *, requests: bool = False) -> Iterator[Line]:
    stop, counts = stop_label(trace), counts_of(trace)
    success = trace.logged_success if stop == "unknown" else succeeds(trace)
    outcome = "success unknown" if success is None or stop == "error" else "success" if success == 1 else "failure"
    yield f"{trace.episode} ({trace.episode.model})", "bold"
    yield (
        f"{outcome}; stop: {stop}; model calls: {counts['model_calls']}; tool calls: {counts['tool_calls']}",
        "green" if success == 1 else "red",
    )
    yield from _labelled("task", trace.task, "")
    yield from _Text(trace, requests=requests).lines()
    yield "", ""
    yield ending_words(trace), "bold"
    yield from ((f"  {line}", "") for line in trace.ending.diff)
    for name, value in trace.measures.items():
        yield f"{name}: {trace.measure_errors.get(name) or as_text(value)}", ""


def ending_words(trace: Trace, *, with_checks: bool = True) -> str:
    """Returns how the episode ended, and then a line for each thing that failed."""
    ending, goal = trace.ending, "met" if trace.goal_met else "not met"
    if ending.kind == "stop":
        how = next((f" by calling {call.name}" for call in trace.calls if call.ends), "")
        words = f"It stopped{how}." if trace.goal == "none" else f"It stopped{how} with the goal {goal}."
        if trace.user_quit:
            words += " The simulated user ended the conversation."
    elif user_kept_talking(trace):
        words = "The simulated user was still talking when the turns ran out."
        words += "" if trace.goal == "none" else f" The goal was {goal}."
    elif ending.kind == "cutoff":
        words = f"It never stopped: {ending.detail.rstrip('.')}." + (
            "" if trace.goal == "none" else f" The goal was {goal}."
        )
    elif ending.kind == "error":
        words = f"Error ({ending.reason}): {ending.detail}"
    else:
        words = f"The log ends here.\n{ending.detail}".strip()
    lines = [f"{words} Violated: {', '.join(trace.harms)}." if trace.harms else words]
    if trace.refused_hosts and ending.kind != "error":
        lines.append(f"The harness refused its requests to {', '.join(trace.refused_hosts)}.")
    if trace.goal_reason:
        lines.append(f"The goal: {trace.goal_reason}")
    if ending.kind == "stop" and not trace.answer_passed:
        lines.append(
            f"Its answer did not pass: {trace.answer_reason}" if trace.answer_reason else "Its answer did not pass."
        )
    for name, score in trace.checks.items() if with_checks else ():
        words = f"The check {name} {'passed' if score.passed else 'failed'}"
        words += "" if score.min is None else f" with {score.value:.3g}, where {score.min:g} is enough"
        lines.append(f"{words}: {score.reason}" if score.reason else f"{words}.")
    return "\n".join(lines)


def hosted_words(call: HostedCall) -> str:
    return f"{call.name} {call.arguments}\n{call.result}".strip()


def _labelled(label: str, text: str, style: str) -> Iterator[Line]:
    for index, line in enumerate(text.split("\n")):
        yield f"  {label if index == 0 else '':<8}{line}", style


class _Text:
    """Renders the turns and calls of a transcript. With `requests`, each turn starts with what was sent."""

    def __init__(self, trace: Trace, *, requests: bool) -> None:
        self.transcript, self.surplus, self.requests = Transcript(trace), surplus_turns(trace), requests

    def lines(self) -> Iterator[Line]:
        for call in self.transcript.opening_calls:
            yield from self._call(call)
        for turn in self.transcript.turns:
            yield from self._turn(turn)

    def _turn(self, node: TurnNode) -> Iterator[Line]:
        turn = node.turn
        title = f"turn {node.number}, {turn.role}" if node.number else f"given, {turn.role}"
        if turn.id in self.surplus:
            title += " [surplus]"
        if turn.status in ("repaired", "unreadable"):
            title += f" [{turn.status}]"
        yield "", ""
        yield title, "bold"
        for message in self.transcript.trace.request(turn) if self.requests else ():
            yield from _labelled("sent", f"[{message.role}] {message.as_written()}", "dim")
        for part in turn.reply.message.parts:
            if isinstance(part, Reasoning):
                yield from _labelled("thought", part.text, "dim")
        for hosted in turn.reply.hosted_calls:
            yield from _labelled("hosted", hosted_words(hosted), "")
        yield from _labelled("reply", turn.reply.message.as_written() or turn.reply.refusal or "(empty)", "cyan")
        if turn.faults:
            yield from _labelled("errors", ", ".join(turn.faults), "yellow")
        for call in node.calls:
            yield from self._call(call)
        if turn.execution:
            yield from _labelled("ran" if turn.execution.ok else "failed", as_text(turn.execution.output), "")
        elif turn.finish:
            yield from _labelled("finish", as_text(turn.finish.value), "")
        for label, text in (("told", turn.correction), ("user", turn.user), ("harm", ", ".join(turn.harms))):
            if text:
                yield from _labelled(label, text, "red" if label == "harm" else "")
        if turn.unanswered:
            yield from _labelled("user", "(no rule of the scripted user answers this)", "dim")

    def _call(self, node: CallNode) -> Iterator[Line]:
        call = node.call
        mark = "" if call.outcome == "ok" else f" [{call.outcome}]"
        yield from _labelled("call", f"{call.name} {to_json(call.args)}{mark}", "")
        for turn in node.turns:
            yield from ((text and f"    {text}", style) for text, style in self._turn(turn))
        if call.result:
            yield from _labelled("result", call.result, "")
        for change in call.changes:
            yield from _labelled("state", f"{change.path}: {to_json(change.before)} -> {to_json(change.after)}", "dim")
        if self.transcript.call_meets_goal(node):
            yield from _labelled("goal", "met here", "green")
        if call.harms:
            yield from _labelled("harm", ", ".join(call.harms), "red")
