"""Turns a logged conversation into a trace. What a log cannot tell stays unknown."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.common.errors import ConfigError, Where
from harness.common.json_data import as_json_data, as_text, load_json
from harness.config.arguments import Parameters
from harness.config.places import Places
from harness.config.scenario_tools import ToolSettings, tools_from
from harness.config.tools import ToolDef
from harness.episode import TraceBuilder
from harness.importers.logged import ImportDiagnostics, Logged, ToolRun, unpacked
from harness.parsing import schemas
from harness.parsing.calls import ARGUMENT_KEYS, resolve
from harness.parsing.leaks import calls_in_content
from harness.parsing.loose_json import Unreadable
from harness.parsing.parser import MAX_REPLY
from harness.parsing.reasoning import without_thoughts
from harness.parsing.surroundings import find_objects, one_value
from harness.providers.api import offering
from harness.providers.bodies import mapping, mappings
from harness.providers.logged import PARSE_ERROR, REFUSED
from harness.types import (
    Ending,
    EpisodeId,
    Message,
    Reply,
    Request,
    Status,
    ToolCall,
    Trace,
    Turn,
    from_tool,
)

_MEANT_AS_JSON = re.compile(r"""\s*(?:```\w*\s*)?\{\s*["']|.*?["'](?:command|tool|action)["']\s*:""", re.DOTALL)

REWARD = "reward"
"""This measure holds a score other than 0 or 1."""


def trace_of(episode: EpisodeId, logged: Logged, seen: ImportDiagnostics) -> Trace:
    log, tools = TraceBuilder(), _tools(logged, seen)
    options = offering([schemas.definition(tool) for tool in tools.values()])
    requests = [*(turn.request for turn in logged.turns), logged.tail]
    kept: dict[int, int] = {}  # the requests of a long transcript share their messages, so each is looked up once
    made: dict[str | None, int] = {}
    for number, step in enumerate(logged.turns):
        following = _after_last_reply(requests[number + 1]) if step.following is None else step.following
        status, faults, attempts = _read(step.reply, tools)
        reads = [resolve(attempt, tools, repair=True) if tools and attempt.id else None for attempt in attempts]
        faults += [kind for read in reads if read for kind in read.faults]
        asks = [message.text for message in following if message.role == "user" and message.text]
        new = Request(step.role, 0, [message for message in step.request if id(message) not in kept], options)
        kept.update(zip(map(id, new.messages), log.positions_of(new), strict=True))
        log.changed_options(new)
        turn = Turn(
            id=number,
            parent=made.get(step.parent) if step.parent else None,
            role=step.role,
            request=tuple(kept[id(message)] for message in step.request),
            reply=step.reply,
            status=status,
            goal_met_before=False,
            faults=tuple(dict.fromkeys(faults)),
            user="\n".join(asks) if asks and not attempts else None,
        )
        log.turns.append(turn)
        runs, results = list(step.tool_runs), _results(attempts, following, requests[number + 1 :])
        for attempt, read, result in zip(attempts, reads, results, strict=True):
            valid, run = not (read and read.problem), _take_run(attempt, runs)
            text, error = result.text or (run.output if run else ""), run.error if run else ""
            made[attempt.id] = log.add_call(
                turn,
                name=as_text(attempt.name),
                args=as_json_data(attempt.arguments),
                outcome="invalid" if not valid else "failed" if error or result.get(REFUSED) else "ok",
                result=text if error in text else f"{text}\n{error}".strip(),
                simulated=valid,
            ).id
        for run in runs:  # the app called these in a way that the reply does not show
            if run.error and all(attempt.name != run.name for attempt in attempts):
                log.add_call(turn, name=run.name, args=run.args, outcome="failed", result=run.error, simulated=True)
    score = logged.score
    detail = "\n".join(filter(None, [logged.error, *logged.remarks]))
    return Trace(
        episode,
        task=next((message.text for message in requests[0] if message.role == "user"), ""),
        ending=Ending("error", "log", detail) if logged.error else Ending("unknown", detail=detail),
        turns=tuple(log.turns),
        calls=tuple(log.calls),
        messages=tuple(log.messages),
        options=log.options,
        measures=logged.measures | ({} if score in (None, 0, 1) else {REWARD: score}),
        checks=logged.checks,
        logged_success=None if score is None else score == 1,
    )


def _after_last_reply(request: list[Message]) -> list[Message]:
    return request[max((at + 1 for at, message in enumerate(request) if message.role == "assistant"), default=0) :]


def _take_run(attempt: ToolCall, runs: list[ToolRun]) -> ToolRun | None:
    """Removes and returns the traced run of a call: the one with its id, or else its arguments, or else its name."""
    own = [run for run in runs if run.name == attempt.name or (run.call_id and run.call_id == attempt.id)]
    best = max(own, key=lambda run: (run.call_id == attempt.id, run.args == attempt.arguments), default=None)
    if best:
        runs.remove(best)
    return best


def _results(attempts: list[ToolCall], following: list[Message], later: list[list[Message]]) -> Iterator[Message]:
    """Finds each call's result by id, in the next request or in a later one. The others pair in order."""
    waiting = [message for message in following if message.role == "tool"]
    ids = {attempt.id for attempt in attempts}
    for attempt in attempts:
        own = [each for each in waiting if each.call_id == attempt.id]
        if own := own or [each for each in waiting if not each.call_id or ids <= {None, "unnamed"}]:
            waiting.remove(own[0])
        elsewhere = (each for request in later for each in request if attempt.id and each.call_id == attempt.id)
        yield own[0] if own else next(elsewhere, from_tool(attempt.id, ""))


def _tools(logged: Logged, seen: ImportDiagnostics) -> dict[str, ToolDef]:
    """Only a log that holds its tool definitions can show an invalid call."""
    tools: dict[str, ToolDef] = {}
    for given in mappings(unpacked(logged.fields.get("tools"))):
        for definition in mappings(given.get("function_declarations")) or [given]:
            name = str(mapping(definition.get("function")).get("name") or definition.get("name") or "")
            if tool := _offer(name, as_text(definition)):
                tools[name] = tool
                continue
            seen.unknown[f'the definition of the tool "{name or definition.get("type")}"'] += 1
            if name:  # a call to it may then have any arguments
                tools[name] = ToolDef(name, "", {}, name, parameters=Parameters({"additionalProperties": True}))
    return tools


@lru_cache(maxsize=256)  # a log repeats its tools in every record
def _offer(name: str, definition: str) -> ToolDef | None:
    try:
        [tool] = map(
            ToolSettings.parse, tools_from([load_json(definition)], Places(Path()), Path(), Where("")).values()
        )
    except ConfigError:
        return None
    return ToolDef(name, tool.about, tool.args, name, parameters=tool.parameters)


def _read(reply: Reply, tools: Mapping[str, ToolDef]) -> tuple[Status, list[str], list[ToolCall]]:
    """The format that was asked for is unknown, so text is read as JSON only where it looks meant as that."""
    repairs: list[str] = []
    attempts, broken = [], []
    try:
        if len(as_text(reply.message)) > MAX_REPLY:
            raise Unreadable("too_large")
        if reply.rejected:
            raise Unreadable("rejected_by_server")
        if reply.calls and reply.finish_reason == "length":
            raise Unreadable("truncated")
        for call in reply.calls:
            try:
                attempts.append(_attempt(call, repairs))
            except Unreadable as error:
                broken.append(error.kind)
        if broken:  # the app still made the calls beside it
            return "unreadable", [*repairs, *broken], attempts
        if not attempts and _MEANT_AS_JSON.match(reply.text):
            objects = find_objects(without_thoughts(reply.text, repairs), lambda data: bool(_call_in(data)), repairs)
            if len(objects) > 1:
                raise Unreadable("two_calls")
            attempts = [attempt for data in objects if (attempt := _call_in(data))]
        elif not attempts and not (reply.text.strip() or reply.refusal or reply.commentary):
            raise Unreadable("truncated" if reply.finish_reason == "length" else "empty_reply")
        if not attempts and calls_in_content(without_thoughts(reply.text, []), tools, []):
            raise Unreadable("call_in_content")  # the app that wrote the log saw no call, and made none
    except Unreadable as error:
        return "unreadable", [*repairs, error.kind], []
    return "repaired" if repairs else "clean", repairs, attempts


def _attempt(call: ToolCall, repairs: list[str]) -> ToolCall:
    if call.original.get(PARSE_ERROR):
        raise Unreadable("bad_json")
    args = call.arguments or {}
    args = one_value(args, repairs) if isinstance(args, str) else args
    if not isinstance(args, dict):
        raise Unreadable("bad_json")
    return ToolCall(call.name, args, call.id or "unnamed")


def _call_in(data: dict[str, Any]) -> ToolCall | None:
    for key in ("command", "tool", "action", "function"):
        holder, name = (data[key], data[key].get("name")) if isinstance(data.get(key), dict) else (data, data.get(key))
        if name and isinstance(name, str):
            return ToolCall(name, next((holder[field] for field in ARGUMENT_KEYS if field in holder), {}))
    return None
