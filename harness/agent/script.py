"""A model that replies from a list of steps. It plays a scenario's `given`, and the agents of `harness check`."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from harness.agent.cast import Cast, Speaker
from harness.core.messages import Message
from harness.core.trace import SCRIPTED, Execution, Reply, Request
from harness.project.schema import as_list
from harness.project.steps import Step
from harness.replies.base import said

_ANSWER = "OK."
_LONGEST_PROGRAM = 1_000


class Script:
    name = SCRIPTED

    def __init__(self, cast: Cast, steps: Iterable[Step | str]) -> None:
        """A step that is a string is sent as it is."""
        self._cast = cast
        self._steps = iter(steps)
        self._answers: dict[str | None, Iterator[Any]] = {}

    async def ask(self, request: Request) -> Reply:
        speaker = self._cast.speakers[request.role]
        return Reply(self._answer(speaker) if request.depth else self._next(speaker), model=SCRIPTED)

    def _next(self, speaker: Speaker) -> Message:
        first = next(self._steps, Step(None, _ANSWER))
        if isinstance(first, str):
            return said(first)
        steps = [first]
        while speaker.settings.reply.format == "javascript" and steps[-1].tool and len(steps) < _LONGEST_PROGRAM:
            steps += [step for step in islice(self._steps, 1) if isinstance(step, Step)] or [Step(None, _ANSWER)]
        self._answers = {}
        for step in steps:
            by_role = isinstance(step.answer, dict) and step.answer.keys() <= self._cast.speakers.keys()
            for role, answers in (
                step.answer.items() if by_role else [(None, [] if step.answer is None else step.answer)]
            ):
                self._answers[role] = chain(self._answers.get(role, ()), as_list(answers))
        messages = [speaker.write(step) for step in steps]
        return messages[0] if len(steps) == 1 else said("\n".join(message["content"] for message in messages))

    def _answer(self, speaker: Speaker) -> Message:
        default = speaker.offers[0].target if speaker.settings.reply.format == "name" else _ANSWER
        answers = self._answers.get(speaker.name) or self._answers.get(None) or iter(())
        return speaker.write(Step(None, next(answers, default)))

    async def embed(self, texts: list[str]) -> None:
        return None

    async def executed(self, job: dict[str, Any], run: Callable[[], Awaitable[Execution]]) -> Execution:
        return await run()
