"""An agent of the user's own is run once for each message of the user."""

from collections.abc import Awaitable, Callable
from typing import Any

from harness.core.errors import Cutoff
from harness.core.json_data import as_text
from harness.core.messages import Message, from_assistant, from_user
from harness.core.trace import Finish, Turn
from harness.episode.stage import Stage


async def in_rounds(
    stage: Stage, run_once: Callable[[str, list[Message]], Awaitable[Any]], last_turn: Callable[[], Turn | None]
) -> Any:
    """`run_once` takes the user's message and the talk before it, and gives the agent's answer."""
    task, history = stage.cast.first_message, list[Message]()
    for _ in range(stage.log.limits.turns):
        finish = Finish(await run_once(task, history))
        if turn := last_turn():
            stage.log.amend_turn(turn, finish=finish)
        if (answer := await stage.ask_user(turn, stage.last_told, finish)) is None:
            return finish.value
        history = [*history, from_user(task), from_assistant(as_text(finish.value))]
        task = answer
    raise Cutoff("turns", f"it reached the limit on turns ({stage.log.limits.turns})")
