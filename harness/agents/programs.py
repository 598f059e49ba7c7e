"""Runs the program that a reply holds. The calls that it makes go back to the loop."""

from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

from harness.core import wording
from harness.core.errors import Cutoff
from harness.core.json_data import as_text
from harness.core.trace import Execution, Turn
from harness.episode.conversation import Conversation
from harness.episode.stage import Stage
from harness.project.offers import Offer
from harness.replies.calls import ReadCall
from harness.sandbox.javascript import run_javascript
from harness.world.world import CallResult


class ProgramRun:
    def __init__(
        self, stage: Stage, chat: Conversation, turn: Turn, perform: Callable[[Offer, Any, int], Awaitable[CallResult]]
    ) -> None:
        """`perform` takes an offer, its arguments and the number of their batch."""
        self._stage, self._chat, self._turn, self._perform = stage, chat, turn, perform

    async def run(self, program: str) -> Execution:
        speaker = self._chat.speaker
        execution, condition = await speaker.format.execute(program, self), speaker.settings.finish.check
        if execution.ok and condition and not condition({**self._chat.context, "finish": execution.output}):
            return Execution(False, wording.WRONG_RESULT.format(result=as_text(execution.output)[:200]))
        return execution

    async def run_python(self, code: str) -> Execution:
        return await self._stage.run_python(code)

    async def run_javascript(self, body: str, read_call: Callable[[str, list[Any]], ReadCall]) -> Execution:
        batches = count()

        async def answer_batch(calls: list[tuple[str, list[Any]]]) -> list[tuple[bool, Any]]:
            batch, waiting = next(batches), (read_call(*call) for call in calls)
            try:  # one after another, so that a replay takes them in the same order
                return [await self._answer(read, batch) for read in waiting]
            except Cutoff:  # the rest were made too, and count towards the batch's width
                for read in (read for read in waiting if not read.problem):
                    self._stage.log.add_call(
                        self._turn, name=read.own_name, args=read.args, outcome="cut_off", batch=batch
                    )
                raise

        return await run_javascript(
            body, list(self._chat.speaker.format.offers), self._chat.context["input"], answer_batch
        )

    async def _answer(self, read: ReadCall, batch: int) -> tuple[bool, Any]:
        """Whether the call worked, and its value."""
        if read.offer and not read.problem:
            result = await self._perform(read.offer, read.args, batch)
            return result.ok, result.value
        stage, turn = self._stage, self._turn
        stage.charge("calls")  # or code could catch the refusal and try for ever
        stage.log.amend_turn(turn, faults=tuple(dict.fromkeys((*stage.log.turns[turn.id].faults, *read.faults))))
        return False, stage.refuse(read, self._chat.speaker, turn)
