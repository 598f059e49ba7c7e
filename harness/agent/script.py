"""A model that replies from a list of steps. It plays a scenario's `given`, and the agents of `harness check`."""

from collections.abc import Iterable, Iterator

from harness.agent.cast import Cast
from harness.spec.schema import as_list
from harness.spec.steps import Step
from harness.trace import Reply, Request

NAME = "scripted"
_ANSWER = "OK."


class Script:
    def __init__(self, cast: Cast, steps: Iterable[Step | str]) -> None:
        """A step that is a string is sent as it is."""
        self._cast = cast
        self._steps = iter(steps)
        self._answers: Iterator[object] = iter(())

    async def ask(self, request: Request) -> Reply:
        step = Step(None, next(self._answers, _ANSWER)) if request.depth else next(self._steps)
        if isinstance(step, str):
            return Reply({"role": "assistant", "content": step}, model=NAME)
        if not request.depth:
            self._answers = iter(as_list(step.answer or []))
        return Reply(self._cast.speakers[request.role].write(step), model=NAME)
