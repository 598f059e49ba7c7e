"""The loop: ask the model, read calls or a finish out of the reply, perform the calls, repeat.

A sub-agent, a hand-over and a call from generated code all enter the same loop one level down.
"""

from contextlib import aclosing
from functools import partial
from typing import Any, NamedTuple, Self

from harness import extras
from harness.agents.scripted import ScriptedModel
from harness.agents.similarity import recall
from harness.common import wording
from harness.common.errors import ConfigError, GaveUp, suggest
from harness.config.role import Ask
from harness.config.tools import ToolDef
from harness.config.written_prompt import MODEL_KEY
from harness.episode import EpisodeContext
from harness.parsing.calls import ParsedCall
from harness.parsing.parser import ParseResult
from harness.prompting.conversation import Conversation
from harness.prompting.roles import Role
from harness.protocols import Agent, AgentSource, CodeRunner, ToolResult
from harness.types import Call, Finish, Request, Turn


class FailedTurn(NamedTuple):
    """A turn that came to nothing, and was answered with a correction."""

    turn: Turn
    reason: str
    problem: str


class CurrentTurn(NamedTuple):
    """The turn that is being acted on."""

    chat: Conversation
    turn: Turn
    depth: int

    @property
    def role(self) -> Role:
        return self.chat.role


class LoopAgent(Agent):
    """The built-in agent, which a prompt with no `agent` gets."""

    is_users_own = False

    @classmethod
    def configured(cls, source: AgentSource) -> Self | None:
        return None if source.setting or source.setting == {} else cls()

    async def run(self, context: EpisodeContext) -> Finish:
        async with aclosing(Loop(context)) as loop:
            return Finish(await loop.run())


class Loop:
    def __init__(self, context: EpisodeContext) -> None:
        self.context = context
        self.chats: dict[tuple[str, str], Conversation] = {}
        self._code_runner: CodeRunner | None = None

    async def aclose(self) -> None:
        if self._code_runner:
            await self._code_runner.aclose()

    async def run(self) -> Any:
        context, prepared = self.context, self.context.prepared
        chat = Conversation(prepared.start, context.tips, prepared.first_input)
        chat.context[MODEL_KEY] = context.episode.model
        chat.hear(prepared.first_message)
        for step in prepared.scenario.given:
            with context.given(ScriptedModel(prepared, [step])):
                await self.take_turn(chat, None, 0)
        return await self.converse(chat, None, 0)

    async def converse(self, chat: Conversation, parent: Call | None, depth: int) -> Any:
        """Takes turns until the role finishes, and returns its final answer."""
        settings, failures = chat.role.settings, 0
        while not isinstance(outcome := await self.take_turn(chat, parent, depth), Finish):
            failures = failures + 1 if outcome else 0
            if outcome and failures > settings.reply.retries:
                if settings.finish.fallback:
                    return settings.finish.fallback({**chat.context, "problem": outcome.problem})
                what = wording.GAVE_UP[outcome.reason]
                if failures > 1:
                    what = wording.IN_A_ROW.format(what=what, count=failures)
                self.context.note_correction(outcome.turn, None)  # it is never sent
                raise GaveUp(outcome.reason, f"{what}: {outcome.problem}")
        return outcome.value

    async def take_turn(self, chat: Conversation, parent: Call | None, depth: int) -> Finish | FailedTurn | None:
        context, role = self.context, chat.role
        request = Request(role.name, depth, chat.request(await recall(chat, context)), role.options)
        turn, reading = await context.generate(request, parent)
        return await self.act(reading, CurrentTurn(chat, turn, depth))

    async def act(self, reading: ParseResult, now: CurrentTurn) -> Finish | FailedTurn | None:
        if reading.status == "unreadable":
            self.correct(now, now.role.say("correction", problem=reading.problem, faults=reading.faults))
            return FailedTurn(now.turn, "unreadable", reading.problem)
        finish = await self.run_program(reading.program, now) if reading.program else reading.finish
        if isinstance(finish, FailedTurn):
            return finish
        if reading.narration and not now.depth:
            self.context.tell_user(now.turn, reading.narration)
        results = [(call.id, await self.answer(call, now)) for call in reading.calls]
        for call in reading.dropped:
            self.context.note_unmade(call, now.turn, "dropped")
        if finish and now.role.settings.hand_over:
            finish = await self.hand_over(finish, now)
            self.context.note_finish(now.turn, finish)
        follow_up = await self.follow_up(reading, finish, now)
        now.chat.add(now.turn.reply, results, follow_up)
        return finish if follow_up is None else None

    async def follow_up(self, reading: ParseResult, finish: Finish | None, now: CurrentTurn) -> str | None:
        """Returns what the role is told beside the results of its calls: the user's answer, a nudge, or nothing."""
        if reading.calls and not finish:
            return None
        answer = None if now.depth else await self.context.ask_user(now.turn, reading.narration, finish)
        return now.role.say("nudge") if answer is None and not finish else answer

    async def run_program(self, program: str, now: CurrentTurn) -> Finish | FailedTurn:
        self._code_runner = self._code_runner or extras.code_runner_for(self.context)
        execution = await self._code_runner.run(program, now.chat, now.turn, partial(self.perform, now))
        finish = Finish(execution.output) if execution.ok else None
        self.context.note_finish(now.turn, finish, execution)
        if finish:
            return finish
        self.correct(now, now.role.say("failure", problem=execution.output))
        return FailedTurn(now.turn, "code", execution.output)

    def correct(self, now: CurrentTurn, correction: str) -> None:
        self.context.note_correction(now.turn, correction)
        now.chat.add(now.turn.reply, [(None, correction)])

    async def answer(self, read: ParsedCall, now: CurrentTurn) -> str:
        """Returns the text that the role is shown for one of its calls."""
        if read.tool and read.tool.ask and not read.problem:
            return now.role.shown(read, await self.perform(now, read.tool, read.args))
        return await self.context.call_tool(read, now.role, now.turn)

    async def perform(self, now: CurrentTurn, tool: ToolDef, args: Any, batch: int = 0) -> ToolResult:
        """Makes a call, which a tool answers, or a role, or first one and then the other."""
        opened = self.context.begin(tool.target, args, now.turn, batch)
        result = await self.context.simulate(opened) if tool.simulated else ToolResult(True, None)
        if tool.ask and result.ok:
            context = {**now.chat.context, "args": opened.entry["args"], "result": result.value}
            with self.context.waiting_on(opened):
                try:
                    result = ToolResult(True, await self.ask_role(tool.ask, context, opened.call, now.depth + 1))
                except GaveUp as failure:
                    if not now.role.format.whole_task:
                        raise
                    result = ToolResult(False, wording.ROLE_FAILED.format(name=tool.name, detail=failure.detail))
            result = self.context.end(opened, result)
        return result

    async def ask_role(self, ask: Ask, context: dict[str, Any], call: Call, depth: int) -> Any:
        self.context.enforce("depth", depth)
        chat = Conversation(self.context.prepared.roles[ask.role], self.context.tips, context["args"])
        if ask.chat:
            chat = self.chats.setdefault((ask.role, ask.chat(context)), chat)
        answers = []
        for message in ask.messages:
            chat.hear(message(context))
            answers.append(await self.converse(chat, call, depth))
        return ask.say({**context, "answer": answers[-1], "answers": answers}) if ask.say else answers[-1]

    async def hand_over(self, finish: Finish, now: CurrentTurn) -> Finish:
        """Passes the final answer to the next role, whose own then stands in its place."""
        role, how = now.role, now.role.settings.hand_over
        assert how

        async def pass_to(tool: ToolDef, batch: int) -> Any:
            return (await self.perform(now, tool, dict.fromkeys(tool.args, finish.value), batch)).value

        name = role.next_roles[0].target
        if len(role.next_roles) > 1:
            context = {**now.chat.context, "finish": finish.value}
            name = how.rule(context) if how.rule else await pass_to(role.chooser, 1)
        for tool in role.next_roles:
            if tool.target == name:
                return Finish(await pass_to(tool, 2))
        hint = suggest(name, [tool.target for tool in role.next_roles])
        raise ConfigError(how.at(), f'this hands over to "{name}", which is not under "may_call". {hint}')
