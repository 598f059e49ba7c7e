"""Models that do not ask an endpoint: one replies from a list of steps, and one from an earlier trace."""

import re
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from harness.agents.scripted_app import AppScript, HandOffs, side_response
from harness.common.json_data import to_json
from harness.common.wording import END_OF_TALK, SCRIPTED_ANSWER
from harness.config.schema import as_list
from harness.config.settings import ModelSettings
from harness.config.steps import Step
from harness.prompting.roles import PreparedEpisode, Role
from harness.protocols import Model
from harness.providers.api import RawRequest
from harness.providers.routes import Answer, AppAnswer
from harness.types import (
    JUDGE,
    SCRIPTED,
    USER,
    Execution,
    Message,
    Reply,
    Request,
    Trace,
    Usage,
    from_assistant,
)

_LONGEST_PROGRAM = 1_000


class ScriptedModel:
    name = SCRIPTED
    parameters: dict[str, Any] = {}
    settings = ModelSettings(name=SCRIPTED)

    def __init__(
        self,
        prepared: PreparedEpisode,
        steps: Iterable[Step | str],
        hand_offs: HandOffs | None = None,
        *,
        explores: bool = False,
    ) -> None:
        """A step that is a string is sent as it is. The rest is for an app: see AppScript."""
        self._app = AppScript(prepared, hand_offs or HandOffs(), explores=explores)
        self.side_usage: list[Usage] = []
        self._prepared = prepared
        self._steps: Iterator[Step | str] = iter(steps)
        self._ahead: Step | str | None = None
        self._answers: dict[str | None, Iterator[Any]] = {}

    async def ask(self, request: Request) -> Reply:
        role = self._prepared.roles[request.role]
        return Reply(self._answer(role) if request.depth else self._next(role), model=SCRIPTED)

    async def forward(self, request: RawRequest, masks: Sequence[re.Pattern[str]]) -> AppAnswer:
        if not request.is_turn:
            response = side_response(request)
            return Answer(response, request.route.read(response))
        step = self.next_step
        message, is_used = from_assistant(SCRIPTED_ANSWER), False
        if not request.is_of_start_up:
            message, is_used = self._app.reply(request, Step(None, SCRIPTED_ANSWER) if step is None else step)
        if is_used:
            self._take()
        if calls := message.calls:
            message = message.with_call_ids([f"call_{uuid.uuid4().hex}" for _ in calls])
        return _answered(request, Reply(message, model=SCRIPTED, prompt_tokens=0, completion_tokens=0))

    @property
    def next_step(self) -> Step | str | None:
        if self._ahead is None:
            self._ahead = next(self._steps, None)
        return self._ahead

    def _take(self) -> Step | str | None:
        step, self._ahead = self.next_step, None
        return step

    def _next(self, role: Role) -> Message:
        if (first := self._take()) is None:
            first = Step(None, SCRIPTED_ANSWER)
        if isinstance(first, str):
            return from_assistant(first)
        steps = [first]
        while role.format.whole_task and steps[-1].tool and len(steps) < _LONGEST_PROGRAM:
            following = self._take()
            steps.append(following if isinstance(following, Step) else Step(None, SCRIPTED_ANSWER))
        self._answers = {}
        for step in steps:
            by_role = isinstance(step.answer, dict) and step.answer.keys() <= self._prepared.roles.keys()
            for name, answers in (
                step.answer.items() if by_role else [(None, [] if step.answer is None else step.answer)]
            ):
                self._answers[name] = chain(self._answers.get(name, ()), as_list(answers))
        messages = [role.write(step) for step in steps]
        return messages[0] if len(steps) == 1 else from_assistant("\n".join(message.text for message in messages))

    def _answer(self, role: Role) -> Message:
        answers = self._answers.get(role.name) or self._answers.get(None) or iter(())
        return role.write(Step(None, next(answers, role.format.any_answer)))

    async def ask_auxiliary(self, channel: str, messages: list[Message]) -> Reply:
        """The judge passes all, and the user talks for as long as there are steps."""
        text = END_OF_TALK if self.next_step is None else SCRIPTED_ANSWER
        return Reply(
            from_assistant(to_json({"reason": SCRIPTED, "pass": True, "score": 1}) if channel == JUDGE else text),
            model=SCRIPTED,
        )

    def forget(self, replies: int) -> None:
        """Nothing is recorded."""

    async def embed(self, texts: list[str], *, for_check: bool = False) -> None:
        return None

    async def executed(self, job: dict[str, Any], run: Callable[[], Awaitable[Execution]]) -> Execution:
        return await run()


class BranchingModel:
    def __init__(self, model: Model, trace: Trace, from_turn: int) -> None:
        self.name, self.parameters, self.settings = model.name, model.parameters, model.settings
        self.embed, self.executed, self.forget = model.embed, model.executed, model.forget
        self.side_usage = model.side_usage
        before = [turn for turn in trace.turns if not turn.given][: from_turn - 1]
        answers = [auxiliary_call.reply for auxiliary_call in trace.auxiliary if auxiliary_call.channel == USER]
        self._model, self._replies = model, deque(turn.reply for turn in before)
        self._answers = deque(answers[: sum(turn.user is not None for turn in before)])

    async def ask(self, request: Request) -> Reply:
        return self._replies.popleft() if self._replies else await self._model.ask(request)

    async def ask_auxiliary(self, channel: str, messages: list[Message]) -> Reply:
        if channel == USER and self._answers:
            return self._answers.popleft()
        return await self._model.ask_auxiliary(channel, messages)

    async def forward(self, request: RawRequest, masks: Sequence[re.Pattern[str]]) -> AppAnswer:
        if not self._replies or not request.is_turn or request.is_of_start_up:
            return await self._model.forward(request, masks)
        return _answered(request, self._replies.popleft())


def _answered(request: RawRequest, reply: Reply) -> AppAnswer:
    response = request.api.write_reply(reply, streamed=request.is_streamed)
    return Answer(response, request.api.read_reply(response))
