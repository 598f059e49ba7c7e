"""The loop: ask the model, read calls or a finish out of the reply, perform the calls, repeat.

A sub-agent, a hand-over and a call from generated code all enter the same loop one level down.
"""

from functools import partial
from typing import Any, NamedTuple

from harness.agents.programs import ProgramRun
from harness.agents.scripted import Script
from harness.agents.similarity import recall
from harness.core import wording
from harness.core.concurrency import let_others_catch_up
from harness.core.errors import BadFile, GaveUp, suggest
from harness.core.trace import Call, Finish, Request, Turn
from harness.episode.cast import Speaker
from harness.episode.conversation import Conversation
from harness.episode.stage import Stage
from harness.project.offers import Offer
from harness.project.role import Ask
from harness.replies.calls import ReadCall
from harness.replies.reader import Reading
from harness.world.world import CallResult


class Setback(NamedTuple):
    """A turn that came to nothing, and was answered with a correction."""

    turn: Turn
    reason: str
    problem: str


class Moment(NamedTuple):
    """The turn that is being acted on."""

    chat: Conversation
    turn: Turn
    depth: int

    @property
    def speaker(self) -> Speaker:
        return self.chat.speaker


async def run(stage: Stage) -> Any:
    return await Loop(stage).run()


class Loop:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.log = stage, stage.log
        self.chats: dict[tuple[str, str], Conversation] = {}

    async def run(self) -> Any:
        stage, cast = self.stage, self.stage.cast
        chat = Conversation(cast.start, stage.tips, cast.first_input)
        chat.hear(cast.first_message)
        for step in cast.scenario.given:
            stage.given = Script(cast, [step])
            await self.take_turn(chat, None, 0)
        stage.given = None
        return await self.converse(chat, None, 0)

    async def converse(self, chat: Conversation, parent: Call | None, depth: int) -> Any:
        """Takes turns until the speaker finishes, and gives the finish value."""
        settings, setbacks = chat.speaker.settings, 0
        while not isinstance(outcome := await self.take_turn(chat, parent, depth), Finish):
            setbacks = setbacks + 1 if outcome else 0
            if outcome and setbacks > settings.reply.retries:
                if settings.finish.fallback:
                    return settings.finish.fallback({**chat.context, "problem": outcome.problem})
                what = wording.GAVE_UP[outcome.reason]
                if setbacks > 1:
                    what = wording.IN_A_ROW.format(what=what, count=setbacks)
                self.log.amend_turn(outcome.turn, correction=None)  # it is never sent
                raise GaveUp(outcome.reason, f"{what}: {outcome.problem}")
        return outcome.value

    async def take_turn(self, chat: Conversation, parent: Call | None, depth: int) -> Finish | Setback | None:
        stage, speaker = self.stage, chat.speaker
        await let_others_catch_up()
        request = Request(
            speaker.name, depth, chat.request(await recall(chat, stage.given or stage.model)), speaker.options
        )
        reply = await stage.ask_model(request)
        await let_others_catch_up()
        turn, reading = stage.read(request, reply, parent)
        await let_others_catch_up()
        return await self.act(reading, Moment(chat, turn, depth))

    async def act(self, reading: Reading, now: Moment) -> Finish | Setback | None:
        if reading.status == "unreadable":
            self.correct(now, now.speaker.say("correction", problem=reading.problem, faults=reading.faults))
            return Setback(now.turn, "unreadable", reading.problem)
        finish = await self.run_program(reading.program, now) if reading.program else reading.finish
        if isinstance(finish, Setback):
            return finish
        if reading.narration and not now.depth:
            self.stage.tell_user(now.turn, reading.narration)
        results = [(call.id, await self.answer(call, now)) for call in reading.calls]
        for call in reading.dropped:
            self.log.add_call(now.turn, name=call.own_name, args=call.args, outcome="dropped")
        if finish and now.speaker.settings.hand_over:
            finish = await self.hand_over(finish, now)
            self.log.amend_turn(now.turn, finish=finish)
        follow_up = await self.follow_up(reading, finish, now)
        now.chat.add(now.turn.reply, results, follow_up)
        return finish if follow_up is None else None

    async def follow_up(self, reading: Reading, finish: Finish | None, now: Moment) -> str | None:
        """What the speaker is told beside the results of its calls: the user's answer, a nudge, or nothing."""
        if reading.calls and not finish:
            return None
        answer = None if now.depth else await self.stage.ask_user(now.turn, reading.narration, finish)
        return now.speaker.say("nudge") if answer is None and not finish else answer

    async def run_program(self, program: str, now: Moment) -> Finish | Setback:
        execution = await ProgramRun(self.stage, now.chat, now.turn, partial(self.perform, now)).run(program)
        finish = Finish(execution.output) if execution.ok else None
        self.log.amend_turn(now.turn, execution=execution, finish=finish)
        if finish:
            return finish
        self.correct(now, now.speaker.say("failure", problem=execution.output))
        return Setback(now.turn, "code", execution.output)

    def correct(self, now: Moment, correction: str) -> None:
        self.log.amend_turn(now.turn, correction=correction)
        now.chat.add(now.turn.reply, [(None, correction)])

    async def answer(self, read: ReadCall, now: Moment) -> str:
        """The text that the speaker is shown for one of its calls."""
        if read.offer and read.offer.ask and not read.problem:
            return self.stage.shown(read, now.speaker, await self.perform(now, read.offer, read.args))
        return self.stage.call_tool(read, now.speaker, now.turn)

    async def perform(self, now: Moment, offer: Offer, args: Any, batch: int = 0) -> CallResult:
        """Makes a call, which a tool answers, or a role, or first one and then the other."""
        call, entry = self.stage.begin(offer.target, args, now.turn, batch)
        result = self.stage.simulate(call, entry) if offer.simulated else CallResult(True, None)
        if offer.ask and result.ok:
            context = {**now.chat.context, "args": entry["args"], "result": result.value}
            with self.stage.waiting_on(call, entry):
                try:
                    result = CallResult(True, await self.ask_role(offer.ask, context, call, now.depth + 1))
                except GaveUp as failure:
                    if not now.speaker.format.whole_task:
                        raise
                    result = CallResult(False, wording.ROLE_FAILED.format(name=offer.name, detail=failure.detail))
            result = self.stage.end(call, entry, result)
        return result

    async def ask_role(self, ask: Ask, context: dict[str, Any], call: Call, depth: int) -> Any:
        if not self.stage.given:
            self.log.enforce("depth", depth)
        chat = Conversation(self.stage.cast.speakers[ask.role], self.stage.tips, context["args"])
        if ask.chat:
            chat = self.chats.setdefault((ask.role, ask.chat(context)), chat)
        answers = []
        for message in ask.messages:
            chat.hear(message(context))
            answers.append(await self.converse(chat, call, depth))
        return ask.say({**context, "answer": answers[-1], "answers": answers}) if ask.say else answers[-1]

    async def hand_over(self, finish: Finish, now: Moment) -> Finish:
        """Passes the finish value to the next speaker, whose own then stands in its place."""
        speaker, how = now.speaker, now.speaker.settings.hand_over
        assert how

        async def pass_to(offer: Offer, batch: int) -> Any:
            return (await self.perform(now, offer, dict.fromkeys(offer.args, finish.value), batch)).value

        name = speaker.next_speakers[0].target
        if len(speaker.next_speakers) > 1:
            context = {**now.chat.context, "finish": finish.value}
            name = how.rule(context) if how.rule else await pass_to(speaker.chooser, 1)
        for offer in speaker.next_speakers:
            if offer.target == name:
                return Finish(await pass_to(offer, 2))
        mend = suggest(name, [offer.target for offer in speaker.next_speakers])
        raise BadFile(how.at(), f'this hands over to "{name}", which is not under "may_call". {mend}')
