"""Runs one episode, and gives the agent its context. An agent never writes the trace itself."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from msgspec.structs import replace

from harness.common.errors import ConfigError, CouldNotRun, Cutoff, Stopped
from harness.common.json_data import as_text
from harness.config.images import shown_in, with_images
from harness.config.settings import SAMPLING, Limits
from harness.config.tips import Tip
from harness.parsing.calls import ParsedCall
from harness.parsing.parser import Parser, ParseResult
from harness.prompting.roles import PreparedEpisode, Role
from harness.protocols import Extension, Model, Submission, ToolResult
from harness.providers.api import RawRequest
from harness.providers.routes import AppAnswer
from harness.scorers.checks import ExpressionScorer, score_of
from harness.types import (
    Call,
    Ending,
    EpisodeId,
    Execution,
    Finish,
    Message,
    Reply,
    Request,
    Score,
    Trace,
    Turn,
)
from harness.world.users import AuxiliaryModels, ScriptedUser, SimulatedUser, User
from harness.world.world import World


async def run_episode(
    episode: EpisodeId,
    prepared: PreparedEpisode,
    model: Model,
    limits: Limits,
    extensions: Sequence[Extension] = (),
    *,
    with_chance: bool = True,
) -> Trace:
    """Lets the agent take its turns, and then scores what it did. `with_chance` lets rules with a `chance` fire."""
    if prepared.scenario.undecided:
        return Trace(episode, prepared.first_message, ending_of(prepared.scenario.undecided[0]))
    try:
        target = prepared.solved.state if prepared.solved else None
        world = World(prepared.scenario, episode.trial if with_chance else None, target)
    except ConfigError as error:
        return Trace(episode, prepared.first_message, ending_of(error))
    return await EpisodeContext(episode, prepared, world, model, prepared.scenario.within(limits))._run(extensions)


def ending_of(error: CouldNotRun | ConfigError) -> Ending:
    return Ending("error", error.reason, str(error), getattr(error, "diff", ()))


class OpenCall(NamedTuple):
    """A call that is on the trace and has no result yet. `entry` is what expressions see of it, in `calls`."""

    call: Call
    entry: dict[str, Any]


class _LastWords(NamedTuple):
    """How things stood when the user ended the talk with a message for the agent."""

    finish: Finish
    calls: int


class EpisodeContext:
    """All that an agent can do: `generate`, `call_tool` and `ask_user`, or the smaller steps that those are made of."""

    def __init__(
        self, episode: EpisodeId, prepared: PreparedEpisode, world: World, model: Model, limits: Limits
    ) -> None:
        self.episode, self.prepared, self.limits = episode, prepared, limits
        self.model_settings, self.model_parameters = model.settings, model.parameters
        self.tips: list[Tip] = []
        self.last_told = ""  # what the agent said to the user in its latest turn
        self._world, self._model, self._auxiliary = world, model, AuxiliaryModels(model)
        persona = prepared.scenario.persona
        self._user: User = (
            ScriptedUser(world) if persona is None else SimulatedUser(persona, prepared.first_message, self._auxiliary)
        )
        self._given: Model | None = None
        self._last_words: _LastWords | None = None
        self._has_stopped = False  # by a call to a tool that ends the episode
        self._spent = {"turns": 0, "calls": 0}
        self._log = TraceBuilder()
        self._refused_hosts: list[str] = []

    # The model

    async def generate(
        self, request: Request, parent: Call | None = None, *, may_finish: bool = True
    ) -> tuple[Turn, ParseResult]:
        """Asks the model and reads its reply. `parent` is the call that this role is answering."""
        self.charge("turns")
        sent = request
        if images := self.prepared.scenario.images:
            sent = replace(request, messages=with_images(request.messages, images))
        reply = await (self._given or self._model).ask(sent)
        return self.read(request, self.with_distinct_ids(reply), parent, may_finish=may_finish)

    async def forward(self, request: RawRequest, masks: Sequence[re.Pattern[str]]) -> AppAnswer:
        """Sends an app's own request. It becomes a turn once `read` is given its reply."""
        return await self._model.forward(request, masks)

    async def embed(self, texts: list[str]) -> list[list[float]] | None:
        return await (self._given or self._model).embed(texts)

    async def recorded(self, job: dict[str, Any], run: Callable[[], Awaitable[Execution]]) -> Execution:
        """Returns the result of a job from the cassette, or else runs and records it."""
        return await (self._given or self._model).executed(job, run)

    @contextmanager
    def given(self, model: Model) -> Iterator[None]:
        """Has this model answer in the block. Its steps are the scenario's `given`, and count against no limit."""
        self._given = model
        try:
            yield
        finally:
            self._given = None

    def read(
        self, request: Request, reply: Reply, parent: Call | None, parser: Parser | None = None, *, may_finish: bool
    ) -> tuple[Turn, ParseResult]:
        """Parses a reply and writes the turn down. An agent with a loop of its own finishes only by returning."""
        role = self.prepared.roles[request.role]
        parsed = None if reply.refusal else (parser or role.reader).read(reply)
        turn = Turn(
            id=len(self._log.turns),
            parent=parent.id if parent else None,
            role=role.name,
            request=self._log.positions_of(request),
            reply=reply,
            status=parsed.status if parsed else None,
            goal_met_before=self._world.goal_met,
            faults=parsed.faults if parsed else (),
            mixed=bool(parsed and parsed.mixed),
            finish=parsed.finish if parsed and may_finish else None,
            given=bool(self._given),
            options=self._log.changed_options(request),
        )
        self._log.turns.append(turn)
        self.last_told = ""
        if not parsed:
            raise Cutoff("refusal", f"the model refused: {reply.refusal}")
        if parsed.narration and not may_finish:
            self.tell_user(turn, parsed.narration)
        return turn, parsed

    def with_distinct_ids(self, reply: Reply) -> Reply:
        """Servers leave the ids of native calls out, or repeat them."""
        calls = reply.calls
        if not calls or len({call.id for call in calls} - {None}) == len(calls):
            return reply
        ids = [f"c{len(self._log.turns):05d}{at:03d}" for at in range(len(calls))]
        return replace(reply, message=reply.message.with_call_ids(ids))

    @property
    def last_turn(self) -> Turn | None:
        return self._log.turns[-1] if self._log.turns else None

    # Tools

    async def call_tool(self, parsed: ParsedCall, role: Role, turn: Turn | None) -> str:
        """Makes a call to a simulated tool, or refuses an invalid one. Returns the text that the role is shown."""
        if parsed.problem or not parsed.tool:
            return self.refuse(parsed, role, turn)
        return role.shown(parsed, await self.simulate(self.begin(parsed.tool.target, parsed.args, turn)))

    def refuse(self, parsed: ParsedCall, role: Role, turn: Turn | None) -> str:
        """Writes down an invalid call, and returns the reason that the role is told."""
        text = role.say("invalid", name=parsed.name, problem=parsed.problem)
        self._log.add_call(turn, name=parsed.own_name, args=parsed.args, outcome="invalid", result=text)
        return text

    def begin(self, name: str, args: dict[str, Any], turn: Turn | None, batch: int = 0) -> OpenCall:
        """Writes a call down before it runs, so that it is on the trace even if a limit ends the episode inside it."""
        call = self._log.add_call(turn, name=name, args=args, outcome="cut_off", batch=batch)
        self.charge("calls")
        return OpenCall(call, self._world.begin(name, args))

    async def simulate(self, opened: OpenCall) -> ToolResult:
        result = await self._world.tool(opened.call.name)(opened.entry["args"])
        ends = result.ok and self.prepared.scenario.file.tools[opened.call.name].ends and not self._given
        self._has_stopped = self._has_stopped or ends
        self._log.amend_call(opened.call, simulated=True, changes=tuple(result.changes), ends=ends)
        return self.end(opened, result)

    def end(self, opened: OpenCall, result: ToolResult) -> ToolResult:
        self._note_harms(opened.call, self._world.end(opened.entry, result))
        outcome = "ok" if result.ok else "failed"
        self._log.amend_call(
            opened.call, outcome=outcome, result=as_text(result.value), goal_met_after=self._world.goal_met
        )
        return result

    @contextmanager
    def waiting_on(self, opened: OpenCall) -> Iterator[None]:
        """Keeps a call open while another role answers it. A limit may end the episode in there."""
        self._log.amend_call(opened.call, outcome="cut_off")
        try:
            yield
        except Cutoff:
            self._note_harms(opened.call, self._world.abandon(opened.entry))
            raise

    # The user

    def tell_user(self, turn: Turn | None, text: str) -> None:
        new_harms = self._world.hear(text)
        self.last_told = text
        self._user.hear(text)
        if turn:
            self._log.amend_turn(turn, said=f"{self._log.turns[turn.id].said}\n{text}".strip())
        if turn and new_harms:  # after a hand-over, the words are those of the last role that spoke
            later = reversed(self._log.turns[turn.id :])
            writer = next((each for each in later if each.finish and as_text(each.finish.value) == text), turn)
            self._log.amend_turn(writer, harms=(*self._log.turns[writer.id].harms, *new_harms))

    async def ask_user(self, turn: Turn | None, text: str, finish: Finish | None) -> str | None:
        """Returns the user's answer to a final answer, or to the text that they were already told, if they have one."""
        message = text if finish is None or finish.value is None else as_text(finish.value)
        if message != text:
            self.tell_user(turn, message)
        if self._has_stopped:
            return None
        answer = await self._user.answer(message)
        if self._user.has_quit and self._spent["turns"] >= self.limits.turns:
            answer = None  # last words must not turn a stop into a cutoff
        if self._user.has_quit and answer is not None and finish:
            self._last_words = _LastWords(finish, len(self._log.calls))
        if turn and (answer is not None or self.prepared.scenario.file.user):
            self._log.amend_turn(turn, user=answer, unanswered=answer is None)
        return answer

    # Limits

    def charge(self, limit: str) -> None:
        """Counts one more of the turns or the calls, and raises Cutoff if that is too many."""
        if self._has_stopped and limit == "turns":  # so the other calls of the same reply are still made
            raise Stopped("ends", self.last_told)
        if not self._given:
            self._spent[limit] += 1
            self.enforce(limit, self._spent[limit])

    def enforce(self, limit: str, amount: int) -> None:
        if not self._given and amount > (ceiling := getattr(self.limits, limit)):
            raise Cutoff(limit, f"it reached the limit on {limit} ({ceiling})")

    # What only the agent knows

    def note_finish(self, turn: Turn, finish: Finish | None, execution: Execution | None = None) -> None:
        self._log.amend_turn(turn, finish=finish, execution=execution or self._log.turns[turn.id].execution)

    def note_correction(self, turn: Turn, correction: str | None) -> None:
        self._log.amend_turn(turn, correction=correction)

    def note_faults(self, turn: Turn, faults: Sequence[str]) -> None:
        self._log.amend_turn(turn, faults=tuple(dict.fromkeys((*self._log.turns[turn.id].faults, *faults))))

    def note_unmade(self, parsed: ParsedCall, turn: Turn, outcome: str, batch: int = 0) -> None:
        self._log.add_call(turn, name=parsed.own_name, args=parsed.args, outcome=outcome, batch=batch)

    def note_result(self, opened: OpenCall, result: str) -> None:
        """Fills in the result of a call that the agent made itself."""
        opened.entry["result"] = result
        self._log.amend_call(opened.call, result=result)

    def note_as_answer(self, opened: OpenCall) -> None:
        """Marks a call by which the agent gives its answer, and which is therefore never one too many."""
        self._log.amend_call(opened.call, ends=True)

    def note_overridden(self, chosen: Mapping[str, Any], in_their_place: Mapping[str, Any]) -> None:
        overridden = {key: value for key, value in chosen.items() if in_their_place.get(key, value) != value}
        self._log.overridden |= overridden

    def note_hidden(self, what: str, text_digest: str) -> None:
        """Notes words of the agent's own that the model was not shown, so that a gate can tell if they change."""
        known = [each for name, each in self._log.hidden.items() if name.startswith(what)]
        if text_digest not in known:
            self._log.hidden[f"{what} {len(known) + 1}" if known else what] = text_digest

    def note_refused_hosts(self, hosts: Sequence[str]) -> None:
        self._refused_hosts += hosts

    # The trace

    def _note_harms(self, call: Call, harms: list[str]) -> None:
        if harms:
            self._log.amend_call(call, harms=(*self._log.calls[call.id].harms, *harms))

    async def _run(self, extensions: Sequence[Extension]) -> Trace:
        try:
            ending, finish = await self._take_turns(extensions)
            return await self._scored(self._trace(ending), finish)
        except (CouldNotRun, ConfigError) as error:
            return self._trace(ending_of(error))

    async def _take_turns(self, extensions: Sequence[Extension]) -> tuple[Ending, Finish | None]:
        try:
            for extension in extensions:
                await extension.before_episode(self)
            return Ending("stop"), await self.prepared.variant.agent.run(self)
        except Stopped:
            return Ending("stop"), Finish(self.last_told)
        except Cutoff as cutoff:
            if cutoff.reason == "turns" and self._last_words:
                return Ending("stop"), self._last_words.finish
            return Ending("cutoff", cutoff.reason, cutoff.detail), None

    def _trace(self, ending: Ending) -> Trace:
        world, log, file, variant = self._world, self._log, self.prepared.scenario.file, self.prepared.variant
        roles_of_the_loop = {} if variant.agent.is_users_own else variant.roles
        return Trace(
            self.episode,
            self.prepared.first_message,
            ending,
            tuple(log.turns),
            tuple(log.calls),
            tuple(log.messages),
            log.options,
            goal="none" if not file.has_goal else "change_nothing" if world.nothing_should_change else "stated",
            goal_met=world.goal_met,
            harms=tuple(world.harms),
            grace=file.grace,
            tips=tuple(tip.id for tip in self.tips),
            samplings=tuple(log.samplings) if any(log.samplings) else (),
            overridden=log.overridden,
            hidden=log.hidden,
            ran_as_command=variant.agent.writes_requests,
            answers_only=bool(variant.agent.live_effects),
            strict_roles=tuple(name for name, role in roles_of_the_loop.items() if not role.reply.repair),
            tip_roles=tuple(name for name, role in variant.roles.items() if role.tips and self.tips),
            auxiliary=tuple(self._auxiliary.replies),
            user_quit=self._user.has_quit,
            side_usage=tuple(self._model.side_usage),
            refused_hosts=tuple(self._refused_hosts),
            images=shown_in(log.messages, self.prepared.scenario.images),
        )

    async def _scored(self, trace: Trace, finish: Finish | None) -> Trace:
        world, scenario = self._world, self.prepared.scenario
        turns = _turns_for_checks(trace) if scenario.file.measures or scenario.checks else []

        def submitted(answer: Finish | None) -> Submission:
            value = "" if not answer or answer.value is None else answer.value
            names = {**world.names, "turns": turns, "finish": value}
            return Submission(trace, scenario, answer, names, self._auxiliary, self.model_settings)

        # The agent's reply to a mere goodbye does not take the place of the answer that it had given.
        earlier = self._last_words
        is_goodbye = finish and earlier and earlier.calls == len(self._log.calls)
        if earlier and is_goodbye and await _passes(submitted(earlier.finish)) and not await _passes(submitted(finish)):
            finish = earlier.finish
        submission, test = submitted(finish), scenario.file.answer
        answer = await ExpressionScorer(test).score(submission) if test and finish else Score(bool(finish))
        checks = {name: await score_of(check, submission) for name, check in scenario.checks.items()}
        mismatches = list(world.mismatches())
        measures = world.measure(finish and finish.value, turns)
        return replace(
            trace,
            goal_reason="" if world.goal_met else world.why_goal_is_unmet(),
            wrong_paths=tuple(each.path for each in mismatches),
            missing_values=tuple(each.wanted for each in mismatches if isinstance(each.wanted, str) and each.wanted)[
                :20
            ],
            answer_passed=answer.passed,
            answer_reason=answer.reason,
            checks=checks,
            measures=measures.values,
            measure_errors=measures.errors,
            auxiliary=tuple(self._auxiliary.replies),
        )


async def _passes(submission: Submission) -> bool:
    """Returns whether it passes all the checks that cost no call of a model."""
    scenario = submission.scenario
    free = [check for check in scenario.checks.values() if not (check.rubric or check.embeds)]
    free += [ExpressionScorer(scenario.file.answer)] if scenario.file.answer else []
    return all([(await score_of(scorer, submission)).passed for scorer in free])


def _turns_for_checks(trace: Trace) -> list[dict[str, Any]]:
    return [
        {
            "role": turn.role,
            "parent": turn.parent,
            "messages": list(map(dict, trace.request(turn))),
            "reply": turn.reply.text,
        }
        for turn in trace.turns
        if not turn.given
    ]


class TraceBuilder:
    """The parts of a trace so far. It keeps each message once, or a trace would grow with the square of its turns."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.calls: list[Call] = []
        self.messages: list[Message] = []
        self.options: dict[str, dict[str, Any]] = {}
        self.samplings: list[dict[str, Any]] = []
        self.overridden: dict[str, Any] = {}
        self.hidden: dict[str, str] = {}
        self._latest_options: dict[str, dict[str, Any]] = {}
        self._positions: dict[Any, int] = {}  # by content
        self._kept: dict[int, int] = {}  # by identity, since most requests repeat the very same objects

    def add_call(self, turn: Turn | None, **facts: Any) -> Call:
        self.calls.append(Call(len(self.calls), turn.id if turn else None, **facts))
        return self.calls[-1]

    def amend_call(self, call: Call, **facts: Any) -> None:
        self.calls[call.id] = replace(self.calls[call.id], **facts)

    def amend_turn(self, turn: Turn, **facts: Any) -> None:
        self.turns[turn.id] = replace(self.turns[turn.id], **facts)

    def positions_of(self, request: Request) -> tuple[int, ...]:
        sampling = {key: request.options[key] for key in SAMPLING if key in request.options}
        if sampling not in self.samplings:
            self.samplings.append(sampling)
        return tuple(self._kept[id(each)] if id(each) in self._kept else self._keep(each) for each in request.messages)

    def _keep(self, message: Message) -> int:
        plain = len(message) == 2 and isinstance(message.get("content"), str)
        position = self._positions.setdefault(
            (message.role, message.text) if plain else repr(message), len(self.messages)
        )
        if position == len(self.messages):
            self.messages.append(message)
            self._kept[id(message)] = position
        return position

    def changed_options(self, request: Request) -> dict[str, Any] | None:
        """Returns None unless they differ from those of the role's last request. Its first ones go in `options`."""
        before, self._latest_options[request.role] = self._latest_options.get(request.role), request.options
        if before is None and request.options:
            self.options[request.role] = request.options
        return None if before is None or before is request.options or before == request.options else request.options
