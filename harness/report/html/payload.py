"""Packs the episodes for the page's script: blocks of transcripts that are unpacked on demand, and images."""

import base64
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from harness.common.json_data import as_text, to_json
from harness.config.images import DATA_URL
from harness.report.episode_text import ending_words, hosted_words
from harness.runs.folder import Results, StoredImage
from harness.scorers.causes import causes_of, sentence_for
from harness.scorers.metrics import latency_of
from harness.scorers.stopping import exceeds_grace, own_turns, surplus_turns
from harness.scorers.transcript import CallNode, Transcript, TurnNode
from harness.types import Reasoning, Score, Trace, Turn

BLOCK = 100


def packed(data: Any) -> str:
    """Returns the data compressed and in base64, which no text can break out of."""
    return base64.b64encode(zlib.compress(msgspec.json.encode(data), 6)).decode()


def blocks(traces: Iterable[Trace]) -> Iterator[str]:
    waiting = iter(traces)
    while batch := list(islice(waiting, BLOCK)):
        texts: dict[str, int] = {}
        transcripts = [_Payload(trace, texts).as_data() for trace in batch]
        yield packed({"texts": list(texts), "transcripts": transcripts})


def images(runs: Iterable[Results]) -> Iterator[StoredImage]:
    seen = set()
    for each in (each for results in runs if results.images for each in results.images()):
        if each.image not in seen and DATA_URL.fullmatch(each.url):
            seen.add(each.image)
            yield each


class _Payload:
    """Renders a transcript as data. A request is a list of positions in `texts`, which holds each message once."""

    def __init__(self, trace: Trace, texts: dict[str, int]) -> None:
        self.trace, self.texts = trace, texts
        self.transcript, self.surplus = Transcript(trace), surplus_turns(trace)
        self.surplus_word = "counts" if exceeds_grace(self.surplus, trace.grace) else "forgiven"
        self.messages = [self._text(to_json(message)) for message in trace.messages]

    def _text(self, text: str) -> int:
        return self.texts.setdefault(text, len(self.texts))

    def as_data(self) -> dict[str, Any]:
        trace = self.trace
        return _without_blanks(
            task=trace.task,
            images=trace.images,
            startsMet=trace.goal != "none" and bool(trace.turns) and trace.turns[0].goal_met_before,
            calls=[self._call(call) for call in self.transcript.opening_calls],
            turns=[self._turn(turn) for turn in self.transcript.turns],
            answer=self._answer(),
            modelCalls=len(own_turns(trace)),
            latency=latency_of(trace),
            ending="\n".join([ending_words(trace, with_checks=False), *trace.ending.diff]),
            causes=[[each.name, sentence_for(each.name), each.turn] for each in causes_of(trace)],
            checks=[_check(name, score) for name, score in trace.checks.items()],
            measures=[
                f"{name}: {as_text(round(value, 3) if isinstance(value, float) else value)}"
                for name, value in trace.measures.items()
            ],
            tips=trace.tips,
            tipRoles=trace.tip_roles,
        )

    def _answer(self) -> str:
        """Returns the final answer, or else the last thing that the agent wrote."""
        last = next((node.turn for node in reversed(self.transcript.turns) if node.number), None)
        if last and last.finish and last.finish.value is not None:
            return as_text(last.finish.value)
        return (last.reply.message.as_written() or last.reply.refusal or "") if last else ""

    def _turn(self, node: TurnNode) -> dict[str, Any]:
        turn, calls = node.turn, node.calls
        options, execution = self.trace.options_of(turn), turn.execution
        return _without_blanks(
            key=turn.id + 1,
            number=node.number,
            role=turn.role,
            request=[self.messages[at] for at in turn.request],
            options=[self._text(to_json(options, 2))] if options else None,
            hosted=list(map(hosted_words, turn.reply.hosted_calls)),
            thoughts=[part.text for part in turn.reply.message.parts if isinstance(part, Reasoning)],
            reply=(turn.reply.text if calls else turn.reply.message.as_written()) or turn.reply.refusal,
            status=None if turn.status == "clean" else turn.status or "refused",
            faults=turn.faults,
            surplus=turn.id in self.surplus and self.surplus_word,
            calls=[self._call(call) for call in calls],
            failure=as_text(execution.output) if execution and not execution.ok else None,
            finish=[as_text(turn.finish.value)] if turn.finish else None,
            correction=turn.correction,
            user=turn.user,
            unanswered=turn.unanswered,
            meetsGoal=self.transcript.answer_meets_goal(node),
            harms=turn.harms,
            action=_action(turn, calls),
            output=execution and _checksum(execution),  # of a program, which follows from what its calls gave
        )

    def _call(self, node: CallNode) -> dict[str, Any]:
        call = node.call
        return _without_blanks(
            name=call.name,
            args=to_json(call.args),
            outcome=None if call.outcome == "ok" else call.outcome.replace("_", " "),
            result=call.result,
            changes=[f"{change.path}: {to_json(change.before)} → {to_json(change.after)}" for change in call.changes],
            meetsGoal=self.transcript.call_meets_goal(node),
            harms=call.harms,
            turns=[self._turn(turn) for turn in node.turns],
        )


def _check(name: str, score: Score) -> dict[str, Any]:
    reason = score.reason.removeprefix(f"{score.expected}, where ") if score.expected else score.reason
    return {"name": name, "passed": score.passed} | _without_blanks(
        score=None if score.min is None else f"{score.value:.2f}",
        least=None if score.min is None else f"{score.min:g}",
        expected=score.classes[0] if score.classes else score.rubric or score.expected,
        reason="" if score.classes or reason == score.expected else reason,
        isJudged=bool(score.rubric),
    )


def _action(turn: Turn, calls: Sequence[CallNode]) -> str:
    """Returns a checksum of what a turn did, whatever its wording, so that two formats can be aligned."""
    made = [(call.name, call.args) for call, _ in calls if call.outcome != "dropped"]
    return _checksum((made, bool(turn.finish), turn.status == "unreadable"))


def _checksum(data: Any) -> str:
    return f"{zlib.crc32(msgspec.json.encode(data, order='sorted')):x}"


def _without_blanks(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}
