"""A command as the agent. It is started anew for each message of the user."""

from typing import Any, Self

from harness.agents.command import answers
from harness.agents.command.app import AppAgent, require_known
from harness.agents.command.process import MOST_OUTPUT, Launch, any_done, running
from harness.agents.command.proxy import Proxy
from harness.agents.command.settings import CommandSettings
from harness.agents.command.surroundings import ADDRESSES, Failure, Surroundings
from harness.agents.rounds import in_rounds
from harness.common.json_data import to_json
from harness.episode import EpisodeContext
from harness.prompting.roles import PreparedEpisode
from harness.protocols import AgentSource
from harness.types import Finish, Message


class CommandAgent(AppAgent):
    ways_to_remember = (
        "It starts anew for each message. Pass it {{ history }}, or {{ session }} if it stores its conversations, "
        'or run it as a service with "http".'
    )

    @classmethod
    def configured(cls, source: AgentSource) -> Self | None:
        settings = CommandSettings.of(source.setting)
        return cls(settings, source) if settings and settings.command and not settings.http else None

    def validate(self, prepared: PreparedEpisode) -> None:
        require_known(self.settings.uses, prepared, ("history", "session", *ADDRESSES))

    async def run(self, context: EpisodeContext) -> Finish:
        self.require_mocks()
        around = Surroundings(self.command, context.prepared)

        async def run_once(task: str, history: list[Message]) -> Any:
            if history and not self.remembers:
                raise self.forgetting(context.prepared)
            talk = {"task": task, "history": to_json(history), "session": around.stand_ins.session}
            launch, now = around.launch(context.prepared.start.context | around.names | talk), proxy.begin_round()
            output, failure = await self._run_to_its_end(launch, proxy, self.deadline(context))
            around.raise_any_error(proxy, failure, "command", launch.words[0])
            output = around.stand_ins.steady(proxy.guard.aliases.undone(output))
            return answers.chosen(self.settings.answer, output, task, now)

        async with around.opened():
            with around.serving(context) as proxy:
                return await in_rounds(context, run_once)

    async def _run_to_its_end(self, launch: Launch, proxy: Proxy, deadline: float) -> tuple[str, Failure]:
        async with running(self.command, launch) as process:
            has_ended = await any_done(
                [process.exited, proxy.ended], deadline, lambda: proxy.is_waiting, lambda: process.has_printed_too_much
            )
            if process.has_printed_too_much:
                problem = f"printed more than {MOST_OUTPUT // 1_000_000} MB. Have it print only its answer"
                return "", Failure(problem, "output", process.errors())
            if not has_ended:
                hint = 'Have it exit once it has answered, or raise "deadline" under "agent"'
                problem = f"was still running after its deadline of {deadline:g} s. {hint}"
                return "", Failure(problem, "deadline", process.errors())
            if process.exited.done() and (status := process.exited.result()):
                return "", Failure(f"exited with status {status}", errors=process.errors())
            return process.output(), Failure(errors=process.errors())
