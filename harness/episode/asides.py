"""The models that stand beside the agent: the played user and the judge. What they say goes on the trace."""

from typing import Any

from harness.core import wording
from harness.core.errors import AsideFailed, Cutoff
from harness.core.json_data import as_text, preview
from harness.core.messages import Message, from_assistant, from_system, from_user
from harness.core.talk import quoted, talk_of
from harness.core.trace import JUDGE, USER, Aside, Grade, Reply, Trace
from harness.models.session import Model
from harness.project.checks import Rubric
from harness.replies.faults import Unreadable
from harness.replies.reasoning import without_any_thoughts, without_thoughts
from harness.replies.surroundings import find_objects

_JUDGE_ATTEMPTS = 3


class Asides:
    def __init__(self, model: Model) -> None:
        self.replies: list[Aside] = []
        self._model = model

    async def _ask(self, channel: str, messages: list[Message]) -> Reply:
        try:
            reply = await self._model.ask_aside(channel, messages)
        except Cutoff as cutoff:  # which must not pass for the agent's
            raise self._failed(1, f"The model of the {channel} would not answer: {cutoff.detail}") from None
        self.replies.append(Aside(channel, reply))
        return reply

    def _failed(self, replies: int, message: str) -> AsideFailed:
        self._model.forget(replies)
        return AsideFailed(message)

    async def next_message(self, talk: list[Message]) -> str:
        """Of the played user."""
        reply = await self._ask(USER, list(talk))
        if reply.refusal or not (text := without_any_thoughts(without_thoughts(reply.text, []), []).strip()):
            raise self._failed(1, 'The played user said nothing. Give its model a higher "max_tokens", or use another.')
        return text

    async def judge(self, name: str, rubric: Rubric, trace: Trace) -> Grade:
        messages = [from_system(wording.JUDGE.format(rubric=rubric.text)), from_user(quoted(talk_of(trace)))]
        for _ in range(_JUDGE_ATTEMPTS):
            reply = await self._ask(JUDGE, list(messages))
            if verdict := _verdict_in(reply):
                return Grade(verdict["pass"], as_text(verdict.get("reason") or ""), rubric.text)
            messages += [from_assistant(reply.text or wording.NOTHING_SAID), from_user(wording.JUDGE_CORRECTION)]
        mend = 'Raise its "max_tokens".' if reply.finish_reason == "length" else "Use another model as the judge."
        mend = f'It must be {{"reason": "...", "pass": true}}, and the last was {preview(reply.text, 80)}. {mend}'
        raise self._failed(
            _JUDGE_ATTEMPTS, f'The judge of "{name}" gave no readable verdict in {_JUDGE_ATTEMPTS} tries. {mend}'
        )


def _verdict_in(reply: Reply) -> dict[str, Any] | None:
    """Text around the object may take it back, or show that it is only quoted."""
    repairs: list[str] = []
    try:
        objects = find_objects(without_thoughts(reply.text, []), lambda data: "pass" in data, repairs)
    except Unreadable:
        return None
    is_alone = len(objects) == 1 and "prose_around" not in repairs
    return objects[0] if is_alone and isinstance(objects[0].get("pass"), bool) else None
