"""The loop: ask the model, read calls or a finish out of the reply, perform the calls, repeat.

A sub-agent, a hand-over and a call from generated code all enter the same loop one level down.
"""

from itertools import count
from typing import Any, NamedTuple

from harness.agent.conversation import Conversation
from harness.agent.script import Script
from harness.agent.similarity import recall
from harness.agent.stage import Stage
from harness.core.errors import BadFile, Cutoff, GaveUp, suggest
from harness.core.json_data import as_text
from harness.core.trace import Call, Execution, Finish, Request, Turn
from harness.project.offers import Offer
from harness.project.role import Ask
from harness.replies.calls import ReadCall
from harness.replies.code_formats import JavaScriptFormat
from harness.sandbox.javascript import run_javascript
from harness.world.world import Result


class Setback(NamedTuple):
    """A turn that came to nothing, and was answered with a correction."""

    turn: Turn
    reason: str
    problem: str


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
                what = "its code failed" if outcome.reason == "code" else "its reply was unreadable"
                times = f" {setbacks} times in a row" if setbacks > 1 else ""
                self.log.amend_turn(outcome.turn, correction=None)  # it is never sent
                raise GaveUp(outcome.reason, f"{what}{times}: {outcome.problem}")
        return outcome.value

    async def take_turn(self, chat: Conversation, parent: Call | None, depth: int) -> Finish | Setback | None:
        stage, speaker = self.stage, chat.speaker
        messages = chat.request(await recall(chat, stage.given or stage.model))
        turn, reading = await stage.ask_model(speaker, Request(speaker.name, depth, messages, speaker.options), parent)
        if reading.status == "unreadable":
            self.correct(chat, turn, speaker.say("correction", problem=reading.problem, faults=reading.faults))
            return Setback(turn, "unreadable", reading.problem)

        finish = reading.finish
        if reading.program:
            execution = await self.execute(reading.program, chat, turn, depth)
            finish = Finish(execution.output) if execution.ok else None
            self.log.amend_turn(turn, execution=execution, finish=finish)
            if not finish:
                self.correct(chat, turn, speaker.say("failure", problem=execution.output))
                return Setback(turn, "code", execution.output)

        if reading.narration and not depth:
            stage.tell_user(turn, reading.narration)
        results = [(call.id, await self.answer(call, chat, turn, depth)) for call in reading.calls]
        for call in reading.dropped:
            self.log.add_call(turn, name=call.own_name, args=call.args, outcome="dropped")
        if finish and speaker.settings.hand_over:
            finish = await self.hand_over(finish, chat, turn, depth)
            self.log.amend_turn(turn, finish=finish)

        waits = finish or not reading.calls
        answer = stage.ask_user(turn, reading.narration, finish) if waits and not depth else None
        chat.add(turn.reply, results, speaker.say("nudge") if waits and not finish and answer is None else answer)
        return finish if answer is None else None

    def correct(self, chat: Conversation, turn: Turn, correction: str) -> None:
        self.log.amend_turn(turn, correction=correction)
        chat.add(turn.reply, [(None, correction)])

    async def answer(self, read: ReadCall, chat: Conversation, turn: Turn, depth: int) -> str:
        """The text that the speaker is shown for one of its calls."""
        if read.problem or not read.offer:
            return self.stage.refuse(read, chat.speaker, turn)
        result = await self.perform(read.offer, read.args, chat, turn, depth)
        return chat.speaker.say("result", name=read.name, args=read.args, result=as_text(result.value), ok=result.ok)

    async def perform(
        self, offer: Offer, args: Any, chat: Conversation, turn: Turn, depth: int, batch: int = 0
    ) -> Result:
        call, entry = self.stage.begin(offer.target, args, turn, batch)
        result = self.stage.simulate(call, entry) if offer.simulated else Result(True, None)
        if offer.ask and result.ok:
            context = {**chat.context, "args": entry["args"], "result": result.value}
            with self.stage.waiting_on(call, entry):
                try:
                    result = Result(True, await self.ask_role(offer.ask, context, call, depth + 1))
                except GaveUp as failure:
                    if not isinstance(chat.speaker.reader.format, JavaScriptFormat):
                        raise
                    result = Result(False, f"the call to {offer.name} failed: {failure.detail}")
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

    async def hand_over(self, finish: Finish, chat: Conversation, turn: Turn, depth: int) -> Finish:
        """Passes the finish value to the next speaker, whose own then stands in its place."""
        speaker, how = chat.speaker, chat.speaker.settings.hand_over
        assert how

        async def pass_to(offer: Offer, batch: int) -> Any:
            return (await self.perform(offer, dict.fromkeys(offer.args, finish.value), chat, turn, depth, batch)).value

        name = speaker.next_speakers[0].target
        if len(speaker.next_speakers) > 1:
            context = {**chat.context, "finish": finish.value}
            name = how.rule(context) if how.rule else await pass_to(speaker.chooser, 1)
        for offer in speaker.next_speakers:
            if offer.target == name:
                return Finish(await pass_to(offer, 2))
        mend = suggest(name, [offer.target for offer in speaker.next_speakers])
        raise BadFile(how.at(), f'this hands over to "{name}", which is not under "may_call". {mend}')

    async def execute(self, program: str, chat: Conversation, turn: Turn, depth: int) -> Execution:
        speaker, batches = chat.speaker, count()
        language, check = speaker.reader.format, speaker.settings.finish.check

        async def answer_batch(calls: list[tuple[str, list[Any]]]) -> list[tuple[bool, Any]]:
            assert isinstance(language, JavaScriptFormat)
            batch, waiting = next(batches), (language.read_call(*call) for call in calls)
            try:  # one after another, so that a replay takes them in the same order
                return [await self.answer_code(read, chat, turn, depth, batch) for read in waiting]
            except Cutoff:  # the rest were made too, and count towards the batch's width
                for read in (read for read in waiting if not read.problem):
                    self.log.add_call(turn, name=read.own_name, args=read.args, outcome="cut_off", batch=batch)
                raise

        if isinstance(language, JavaScriptFormat):
            execution = await run_javascript(program, list(language.offers), chat.context["input"], answer_batch)
        else:
            execution = await self.stage.run_python(program)
        if execution.ok and check and not check({**chat.context, "finish": execution.output}):
            return Execution(False, f"its result does not have the requested format: {as_text(execution.output)[:200]}")
        return execution

    async def answer_code(
        self, read: ReadCall, chat: Conversation, turn: Turn, depth: int, batch: int
    ) -> tuple[bool, Any]:
        """Whether a program's call worked, and its value."""
        if read.offer and not read.problem:
            return (await self.perform(read.offer, read.args, chat, turn, depth, batch))[:2]
        self.stage.charge("calls")  # or code could catch the refusal and try for ever
        self.log.amend_turn(turn, faults=tuple(dict.fromkeys((*self.log.turns[turn.id].faults, *read.faults))))
        return False, self.stage.refuse(read, chat.speaker, turn)
