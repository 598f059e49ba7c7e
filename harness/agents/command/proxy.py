"""Answers an app's requests. A call to a mocked tool goes to the app. The proxy makes any other, and asks again."""

import asyncio
import itertools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from harness.agents.command.app_tools import is_hand_off, is_output_tool, reworded, tools_in
from harness.agents.command.guard import ToolGuard, called_in
from harness.agents.command.mocks.calls import MockedTools
from harness.agents.command.server import OnHiddenTurn, refusal
from harness.agents.command.settings import Command
from harness.cassettes.matching import masked, steady
from harness.common.errors import Cutoff, UnknownTool
from harness.common.json_data import as_text, digest, load_json, to_json
from harness.common.redaction import redact
from harness.episode import EpisodeContext, OpenCall
from harness.parsing.calls import ParsedCall
from harness.parsing.parser import Parser
from harness.prompting.conversation import sendable
from harness.protocols import ToolResult
from harness.providers.api import ModelAPI, RawRequest
from harness.providers.bodies import Body, Response, mapping
from harness.providers.hidden_turns import DeliveredReply, HiddenTurns, last_words
from harness.providers.routes import Answer, AppAnswer
from harness.types import (
    SCRIPTED,
    SYSTEM_ROLES,
    Finish,
    Message,
    Reply,
    Request,
    ToolCall,
    Turn,
    from_tool,
    from_user,
)


class _TurnResult(NamedTuple):
    """What came of one reply."""

    reply: Reply  # with calls that a server takes back
    told: list[Message]  # the results of the calls that the app must not see
    for_the_app: set[str]  # the names of those that it must
    is_understood: bool = False  # every call that the harness saw in it was made or handed on


@dataclass
class Round:
    """Holds what the model has said since the user's latest message."""

    number: int = 0
    last_reply: str = ""
    output: Finish | None = None  # the arguments of its call to an output tool


class Proxy:
    def __init__(
        self, context: EpisodeContext, command: Command, require_mocks: Callable[[Collection[str]], None]
    ) -> None:
        """`require_mocks` raises unless the app can safely be given calls to these tools."""
        self.turn: Turn | None = None
        # Errors that the app was shown, and has not got past: a server's by what was asked, and a refusal under "".
        self.setbacks: dict[str, Exception] = {}
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.guard, self.mocked = ToolGuard(context.prepared, command), MockedTools(context, command, self.end)
        self._context, self._command, self._role = context, command, context.prepared.start
        self._require_mocks, self._round = require_mocks, Round(-1)
        self._hidden: dict[ModelAPI, HiddenTurns] = {}
        self._readers: dict[bytes, Parser] = {}
        self._awaited: list[tuple[str | None, OpenCall]] = []  # calls that the app runs, by their ids
        self._in_flight, self._requests = 0, 0

    @property
    def is_waiting(self) -> bool:
        return self._in_flight > 0

    @property
    def activity(self) -> int:
        """Returns a count that rises with each request, and each call to a mocked tool."""
        return self._requests + self.mocked.count

    def begin_round(self) -> Round:
        self._round = Round(self._round.number + 1)
        return self._round

    def end(self, error: Exception) -> None:
        if not self.ended.done():
            self.ended.set_exception(error)
            self.ended.exception()  # which asyncio would otherwise log, if nobody waits any more

    async def answer(self, request: RawRequest, on_hidden_turn: OnHiddenTurn) -> Response:
        self._in_flight, self._requests = self._in_flight + 1, self._requests + 1
        try:
            if not self.ended.done():
                return await self._converse(request._replace(round=self._round.number), on_hidden_turn)
        except Exception as error:  # it is raised again where the episode runs
            self.end(error)
        finally:
            self._in_flight -= 1
        return refusal(400, f"The episode is over: {self.ended.exception()}")

    async def _converse(self, request: RawRequest, on_hidden_turn: OnHiddenTurn) -> Response:
        api, context = request.api, self._context
        if not request.is_turn:
            return (await self._forward(request))[0]
        self._require_mocks(())
        hidden = self._hidden.setdefault(api, HiddenTurns(api))
        request = request._replace(body=self.guard.aliases.undone(request.body))
        self.guard.see_request(request.body, api)
        self._take_results(api, request.body)
        body = self._patched(hidden.restored(request.body), api)
        before: list[Any] = []
        while True:
            context.charge("turns")
            request = request._replace(body=body)
            response, reply = await self._forward(request)
            if not isinstance(reply, Reply):  # a body that broke off may still hold a call, which nobody has read
                return refusal(400, str(reply)) if response.status == 200 else response
            whole = {} if reply.rejected and not reply.calls else api.whole(response)
            turned = await self._act(request, reply, api.names_called(whole))
            items = api.reply_items(whole, turned.reply) if whole else []
            results = api.result_items(whole, turned.reply, turned.told) if turned.told else []
            if turned.for_the_app or not turned.told:
                break
            before += [*items, *results]
            # A conversation on the server already holds all but the results.
            body = api.with_items(body, results if body.get("conversation") else [*api.items(body), *items, *results])
            body = _under_old_rules(body) if reply.under_old_rules else self._next_request(body, api, whole)
            await on_hidden_turn()
        self._require_mocks([*turned.for_the_app, *called_in(reply.text, self._command.settings.mock)])
        visible = reply.message.with_calls([call for call in reply.calls if call.name in turned.for_the_app])
        asked = last_words(api.messages(api.items(body)))
        hidden.note(DeliveredReply(visible, asked, before, [*items, *results] if results else []), body, whole, items)
        original = whole or api.whole(response)
        has_hidden_calls = not set(api.names_called(original)) <= turned.for_the_app
        kept = api.keeping_calls(original, turned.for_the_app) if has_hidden_calls else original
        safe = self.guard.defused(kept, body, api, is_understood=turned.is_understood)
        if safe != original and not whole:
            return Response(response.status, to_json(safe))
        rewritten = response if safe == original else api.write_response(safe, streamed=request.is_streamed)
        return api.as_asked_for(rewritten, body)

    def _next_request(self, body: Body, api: ModelAPI, whole: Body) -> Body:
        """Lifts a forced choice of tool that has been met, unless the app takes its answer from one of those tools."""
        command, simulated = self._command, self._context.prepared.scenario.file.tools
        forced = api.forced_tools(body)
        own = (name for name in forced if name not in simulated and not is_hand_off(name))
        ends_by_call = any(map(command.answers_by, forced)) or any(map(command.runs_itself, own))
        return api.continuing(api.unforced(body) if forced and not ends_by_call else body, whole)

    async def _forward(self, request: RawRequest) -> AppAnswer:
        response, read = await self._context.forward(request, self._command.settings.mask)
        if isinstance(read, Reply):
            self.setbacks.pop("", None)
        if self.setbacks or isinstance(read, Exception):
            asked = to_json(request.api.read_request(request.body).messages[-1:]) if request.is_turn else request.path
            self.setbacks.pop(asked, None)
            if isinstance(read, Exception):
                self.setbacks["" if isinstance(read, Cutoff) else asked] = read
        return Answer(response, read)

    def _patched(self, body: Body, api: ModelAPI) -> Body:
        context, role = self._context, self._role
        if role.template:
            opening = itertools.takewhile(lambda message: message.role in SYSTEM_ROLES, api.read_request(body).messages)
            names = role.context_for(context.tips, context.prepared.first_input)
            original = "\n\n".join(each.text for each in opening)
            [system] = role.template.render(names | {"original": original})
            body = api.with_system(body, system.text)
            self._note_hidden("system prompt", original, system.text)
        own, body = body, reworded(body, api, role.settings.tools, self.guard.proxied)
        if role.settings.tools:
            self._note_hidden("description of a tool", *(to_json(api.tools(each), indent=1) for each in (own, body)))
        if context.model_parameters:
            own, body = body, api.with_parameters(body, context.model_parameters)
            context.note_overridden({key: own[key] for key in own if key != api.history_key}, body)
        return body

    def _note_hidden(self, what: str, own: str, sent: str) -> None:
        lines = [line for line in own.splitlines() if line.strip(" ,") not in sent]
        self._context.note_hidden(what, digest(steady(redact("\n".join(lines)), self._command.settings.mask)))

    async def _act(self, request: RawRequest, reply: Reply, called: list[str]) -> _TurnResult:
        context, role, api = self._context, self._role, request.api
        messages, options = api.read_request(masked(request.steady_body, self._command.settings.mask))
        offered, named = api.tools(request.body), context.with_distinct_ids(reply)
        reader = self._reader(offered, api)
        try:
            self.turn, reading = context.read(
                Request(role.name, 0, messages, options),
                _with_free_text_placed(named, offered, reader),
                None,
                reader,
                may_finish=False,
            )
        except Cutoff as refused:
            self.turn, self.setbacks[""] = context.last_turn, refused
            return _TurnResult(named, [], set())
        turn, own = self.turn, self._for_the_app(called, offered, reply)
        self._round.last_reply = as_text(reading.finish.value) if reading.finish else reply.text.strip()
        sent_back = structs.replace(named, message=named.message.with_calls(list(map(sendable, named.calls))))
        if reading.status == "unreadable":
            correction = role.say("correction", problem=reading.problem, faults=reading.faults)
            told = [from_tool(call.id, correction) for call in named.calls if call.name not in own]
            is_text = not (named.calls or reply.rejected or reply.under_old_rules)
            if is_text and self.guard.may_call(reply.text, reading, offered):
                if role.format.native:  # the app would take it for the answer, so a correction would flatter it
                    raise Cutoff("unreadable", f"its reply was unreadable: {reading.problem}")
                told = [from_user(correction)]
            context.note_correction(turn, correction if told else None)
            return _TurnResult(sent_back, told, own)
        told, own_ids = [], {new.id: old.id for new, old in zip(named.calls, reply.calls, strict=True)}
        for read in reading.calls:
            if self._command.answers_by(read.name):
                self._round.output = Finish(_answer_in(mapping(read.args)))
                own.add(read.name)
            elif read.name in self._command.settings.mock:
                self.mocked.expect(read, turn)
                own.add(read.name)
            elif read.name in own:
                self._hand_to_app(read, own_ids.get(read.id), turn)
            else:
                result = await context.call_tool(read, role, turn)
                told.append(from_tool(read.id, result) if named.calls else from_user(result))
        return _TurnResult(sent_back, told, own, is_understood=not reading.dropped)

    def _reader(self, offered: Mapping[str, Body], api: ModelAPI) -> Parser:
        prepared = self._context.prepared
        if (
            not self._role.format.native or self._context.model_settings.name == SCRIPTED
        ):  # a script knows of no hand-off
            return self._role.reader
        if (key := msgspec.json.encode(offered)) not in self._readers:
            self._readers[key] = Parser(self._role.settings, tools_in(offered, api, prepared), prepared.scenario.task)
        return self._readers[key]

    def _for_the_app(self, called: list[str], offered: Collection[str], reply: Reply) -> set[str]:
        """Returns the tools among those called that the app runs. Raises for one that nobody can answer."""
        command, scenario = self._command, self._context.prepared.scenario
        simulated = {*scenario.file.tools, *(tool.name for tool in self._role.tools)}
        own = {
            name
            for name in called
            if command.gets_calls_to(name) or (name not in simulated and command.runs_itself(name))
        }
        for name in (name for name in called if name in offered and name not in simulated | own):
            raise UnknownTool(
                f'The model called "{name}", a tool of the app that {scenario.family} does not simulate. Add it under '
                '"tools" in the scenario. Or, in variants.yaml, add it under "output_tools" if that call is the app\'s '
                'answer, or under "real_tools" if the app may really run it.'
            )
        for call in (call for call in reply.calls if "custom" in call.original):
            if (name := str(mapping(call.original["custom"]).get("name"))) in simulated - own:
                raise UnknownTool(f'The proxy cannot answer the custom tool "{name}" in this API. Put it under "mock".')
        return own

    def _hand_to_app(self, read: ParsedCall, call_id: str | None, turn: Turn) -> None:
        opened = self._context.begin(read.name, mapping(read.args), turn)
        self._context.end(opened, ToolResult(True, ""))
        if is_output_tool(read.name):
            self._context.note_as_answer(opened)
        self._awaited.append((call_id, opened))

    def _take_results(self, api: ModelAPI, body: Body) -> None:
        """Notes the results of the app's own tools, which show in its next request."""
        if not self._awaited:
            return
        results = {each.call_id: each.text for each in api.read_request(body).messages if each.role == "tool"}
        for call_id, opened in self._awaited:
            if call_id in results:
                self._context.note_result(opened, masked(results[call_id], self._command.settings.mask))
        self._awaited = [each for each in self._awaited if each[0] not in results]


def _answer_in(args: dict[str, Any]) -> Any:
    """A framework wraps an answer that is no object in an argument of its own."""
    return next(iter(args.values())) if list(args) in (["answer"], ["response"]) else args


def _with_free_text_placed(reply: Reply, offered: Mapping[str, Body], reader: Parser) -> Reply:
    """A custom tool takes free text, which is the one argument that the scenario gives it, if any."""

    def placed(call: ToolCall) -> ToolCall:
        if offered.get(call.name, {}).get("type") != "custom" or not (tool := reader.format.tools.get(call.name)):
            return call
        if not tool.simulated:
            return call
        return call._replace(
            arguments=to_json(dict.fromkeys(list(tool.args)[:1], load_json(call.arguments).get("input")))
        )

    if not any(definition.get("type") == "custom" for definition in offered.values()):
        return reply
    return structs.replace(reply, message=reply.message.with_calls(list(map(placed, reply.calls))))


def _under_old_rules(body: Body) -> Body:
    """Returns a hidden request as a cassette under the old rules has it, where every forced choice was dropped."""
    choice, forced = body.get("tool_choice"), ["function_call"] if mapping(body.get("function_call")) else []
    if choice == "required" or mapping(choice).get("type") in ("any", "tool", "function"):
        forced.append("tool_choice")
    return {key: value for key, value in body.items() if key not in forced}
