"""The loop: ask the model, read calls or a finish out of the reply, perform the calls, repeat.

A call that a role answers enters the same loop one level down.
"""

from typing import Any

from harness.agent.cast import Cast, Speaker
from harness.agent.conversation import Conversation, with_call_ids
from harness.agent.log import Log
from harness.agent.script import Script
from harness.errors import BadFile, Cutoff, Outage, Stale
from harness.models.wire import Model
from harness.replies.calls import ReadCall
from harness.replies.reader import Reading
from harness.spec.filters import as_text
from harness.spec.role import Ask
from harness.spec.settings import Limits
from harness.trace import Call, Ending, Episode, Finish, Request, Trace, Turn
from harness.world.world import Result, World


async def play(episode: Episode, cast: Cast, model: Model, limits: Limits, *, faults: bool = True) -> Trace:
    """Runs one episode to its end. `faults` says whether rules with a `chance` can fire."""
    log, scenario = Log(limits), cast.scenario
    facts: dict[str, Any] = {}
    try:
        world = World(scenario, episode.trial if faults else None)
        try:
            finish = await Loop(cast, world, log, model).run()
            ending, facts["answer_passed"] = Ending("stop"), world.answer_passes(finish)
        except Cutoff as cutoff:
            ending, finish = Ending("cutoff", cutoff.reason, cutoff.detail), None
        finally:
            facts |= {"goal_met": world.goal_met, "harms": tuple(world.harms)}
        if scenario.file.measures:
            facts["measures"] = world.measure(finish, log.turns_for_measures())
    except Stale as error:
        ending = Ending("error", "stale", str(error), error.diff)
    except (Outage, BadFile) as error:
        ending = Ending("error", "endpoint" if isinstance(error, Outage) else "file", str(error))
    events = tuple(log.turns), tuple(log.calls), tuple(log.messages)
    return Trace(episode, scenario.task, ending, *events, grace=scenario.file.grace, **facts)


class Loop:
    def __init__(self, cast: Cast, world: World, log: Log, model: Model) -> None:
        self.cast, self.world, self.log, self.model = cast, world, log, model
        self.given: Script | None = None
        self.chats: dict[tuple[str, str], Conversation] = {}

    async def run(self) -> Any:
        chat = Conversation(self.cast.start)
        chat.hear(self.cast.first_message)
        for step in self.cast.scenario.given:
            self.given = Script(self.cast, [step])
            await self.take_turn(chat, None, 0)
        self.given = None
        return await self.converse(chat, None, 0)

    async def converse(self, chat: Conversation, parent: Call | None, depth: int) -> Any:
        """Takes turns until the speaker finishes, and gives the finish value."""
        unreadable = 0
        while True:
            reading, finish = await self.take_turn(chat, parent, depth)
            if finish:
                return finish.value
            unreadable = unreadable + 1 if reading.status == "unreadable" else 0
            if unreadable > chat.speaker.settings.reply.retries:
                raise Cutoff(
                    "unreadable", f"it sent {unreadable} unreadable {'replies in a row' if unreadable > 1 else 'reply'}"
                )

    async def take_turn(self, chat: Conversation, parent: Call | None, depth: int) -> tuple[Reading, Finish | None]:
        speaker = chat.speaker
        turn, reading = await self.ask_model(chat, parent, depth)
        if reading.status == "unreadable":
            correction = speaker.say("correction", problem=reading.problem, faults=reading.faults)
            self.log.amend_turn(turn, correction=correction)
            chat.add(turn.reply, [(None, correction)])
            return reading, None

        if reading.text and not depth:
            self.tell_user(turn, reading.text)
        results = [(call.id, await self.perform(call, speaker, turn, depth)) for call in reading.calls]
        for call in reading.dropped:
            self.log.add_call(turn, name=_own_name(call), args=call.args, outcome="dropped")

        answer = None
        if not depth and (reading.finish or not reading.calls):
            answer = self.ask_user(turn, reading)
        if answer is None and not (reading.finish or reading.calls):
            chat.add(turn.reply, results, speaker.say("nudge"))
        else:
            chat.add(turn.reply, results, answer)
        return reading, reading.finish if answer is None else None

    async def ask_model(self, chat: Conversation, parent: Call | None, depth: int) -> tuple[Turn, Reading]:
        speaker, number = chat.speaker, len(self.log.turns)
        if not self.given:
            self.log.charge("turns")
        messages = chat.request()
        reply = await (self.given or self.model).ask(Request(speaker.name, depth, messages, speaker.options))
        reply = with_call_ids(reply, number)
        reading = None if reply.refusal else speaker.reader.read(reply)
        turn = Turn(
            id=number,
            parent=parent.id if parent else None,
            role=speaker.name,
            request=self.log.keep(messages),
            reply=reply,
            status=reading.status if reading else None,
            goal_met_before=self.world.goal_met,
            faults=reading.faults if reading else (),
            mixed=bool(reading and reading.mixed),
            finish=reading.finish if reading else None,
            given=bool(self.given),
        )
        self.log.turns.append(turn)
        if not reading:
            raise Cutoff("refusal", f"the model refused: {reply.refusal}")
        return turn, reading

    async def perform(self, read: ReadCall, speaker: Speaker, turn: Turn, depth: int) -> str:
        """Makes one call, and gives the text that the speaker is shown."""
        offer, world = read.offer, self.world
        if read.problem or not offer:
            text = speaker.say("invalid", name=read.name, problem=read.problem)
            self.log.add_call(turn, name=_own_name(read), args=read.args, outcome="invalid", result=text)
            return text

        # Logged before it runs, so that it is on the trace even if a limit ends the episode inside it.
        call = self.log.add_call(turn, name=offer.target, args=read.args, outcome="cut_off")
        if not self.given:
            self.log.charge("calls")
        entry, result = world.begin(offer.target, read.args), Result(True, None)
        if offer.simulated:
            result = world.simulate(entry)
            self.end_call(call, entry, result, simulated=True, changes=tuple(result.changes))
        if offer.ask and result.ok:
            context = {**speaker.context, "args": entry["args"], "result": result.value}
            result = Result(True, await self.ask_role(offer.ask, context, call, depth + 1))
            self.end_call(call, entry, result)
        shown = as_text(result.value)
        self.log.amend_call(call, outcome="ok" if result.ok else "failed", result=shown)
        return speaker.say("result", name=read.name, args=read.args, result=shown, ok=result.ok)

    def end_call(self, call: Call, entry: dict[str, Any], result: Result, **facts: Any) -> None:
        known = len(self.world.harms)
        self.world.end(entry, result)
        harms = (*self.log.calls[call.id].harms, *self.world.harms[known:])
        self.log.amend_call(call, harms=harms, goal_met_after=self.world.goal_met, **facts)

    async def ask_role(self, ask: Ask, context: dict[str, Any], call: Call, depth: int) -> Any:
        if not self.given:
            self.log.check("depth", depth)
        chat = Conversation(self.cast.speakers[ask.role])
        if ask.chat:
            chat = self.chats.setdefault((ask.role, ask.chat(context)), chat)
        answers = []
        for message in ask.messages:
            chat.hear(message(context))
            answers.append(await self.converse(chat, call, depth))
        return ask.say({**context, "answer": answers[-1], "answers": answers}) if ask.say else answers[-1]

    def tell_user(self, turn: Turn, text: str) -> None:
        known = len(self.world.harms)
        self.world.hear(text)
        if new := self.world.harms[known:]:
            self.log.amend_turn(turn, harms=(*self.log.turns[turn.id].harms, *new))

    def ask_user(self, turn: Turn, reading: Reading) -> str | None:
        """The scripted user's answer to a finish or a message, if they have one."""
        message = reading.text
        if reading.finish and reading.finish.value is not None:
            message = as_text(reading.finish.value)
            if message != reading.text:
                self.tell_user(turn, message)
        answer = self.world.user_answers(message)
        if self.cast.scenario.file.user:
            self.log.amend_turn(turn, user=answer, unanswered=answer is None)
        return answer


def _own_name(call: ReadCall) -> str:
    return call.offer.target if call.offer else call.name
