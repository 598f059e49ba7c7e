"""Turns logged conversations into a run. What a log cannot tell stays unknown."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harness.core.errors import BadFile, HarnessError, Where
from harness.core.json_data import as_text, settled
from harness.core.messages import Message, answered_call, text_of
from harness.core.phrases import counted, listed
from harness.core.tables import as_number
from harness.core.trace import Ending, Episode, Reply, Request, Status, Trace, Turn
from harness.episode.log import Log
from harness.importers.logged import Logged, Sightings, unpacked
from harness.importers.logs import read_log
from harness.project.definitions import tools_from
from harness.project.offers import Offer
from harness.project.parameters import Parameters
from harness.project.rules import ToolSettings
from harness.project.settings import Limits
from harness.replies import schemas
from harness.replies.calls import resolve
from harness.replies.draft import Attempt
from harness.replies.faults import Unreadable
from harness.replies.leaks.finding import calls_in_content
from harness.replies.leaks.json_calls import ARGUMENT_KEYS
from harness.replies.reader import MAX_REPLY
from harness.replies.reasoning import without_thoughts
from harness.replies.surroundings import find_objects, one_value
from harness.results.about import About, ModelFacts
from harness.results.folder import Results, Spool
from harness.results.notices import Notices
from harness.results.rows import row_of
from harness.wire.bodies import mapping, mappings
from harness.wire.logged_messages import REFUSED
from harness.wire.options import offering

_MEANT_AS_JSON = re.compile(r"""\s*(?:```\w*\s*)?\{\s*["']|.*?["'](?:command|tool|action)["']\s*:""", re.DOTALL)
_ROLE = "assistant"


def import_logs(paths: Sequence[Path], mapping: Mapping[str, str]) -> Results:
    seen = Sightings()
    logs = [logged for path in paths for logged in read_log(path, mapping, seen)]
    if not logs and seen.unknown:
        raise HarnessError(f"There is no transcript in that. {_not_understood(seen)}")
    if not logs:
        raise HarnessError("There is no transcript in that. Give a JSON or JSONL file of them, or a vcrpy cassette.")
    spool, notices, traces, warnings = Spool(), Notices(), [], list[str]()
    counts, places = Counter[tuple[str, ...]](), dict[Episode, Where]()
    for number, logged in enumerate(logs):
        given = {name: as_text(value) for name, value in logged.fields.items() if value not in (None, "")}
        served = next((reply.model for _, reply in logged.turns if reply.model), "unknown")
        key = (
            given.get("model", served),
            given.get("variant", "default"),
            given.get("scenario", f"episode {number + 1}"),
        )
        counts[key] += 1
        trial = as_number(logged.fields.get("trial"), "trial", logged.where)
        episode = Episode(paths[0].stem, *key, counts[key] if trial is None else int(trial))
        if episode in places:
            raise BadFile(
                logged.where, f'this is a duplicate of {places[episode]} ({episode}). Remove one, or map "variant".'
            )
        places[episode] = logged.where
        traces.append(_trace(episode, logged, seen))
        spool.add(number, traces[-1])
        notices.add(traces[-1])
    warnings += seen.notes
    if silent := sum(not (logged.turns or logged.error) for logged in logs):
        warnings.append(f"No reply of a model was found in {counted(silent, 'episode')}.")
    if seen.unknown:
        warnings.append(_not_understood(seen))
    if skipped := seen.skipped:
        warnings.append(
            f"{skipped:,} interactions held no chat reply (embeddings, errors or other requests), and were left out."
        )
    if partial := sum("reward" in trace.measures for trace in traces):
        warnings.append(
            f"{partial:,} episodes had a score other than 0 or 1. Only 1 counts as a success; "
            'the score is the measure "reward".'
        )
        for number, (trace, logged) in enumerate(zip(traces, logs, strict=True)):
            traces[number] = replace(trace, measures={"reward": _score(logged)})
            spool.add(number, traces[number])
    models = {model: ModelFacts(answered_as=tuple(sorted(names))) for model, names in notices.answered_as.items()}
    measures: dict[str, Any] = {"reward": "higher"} if partial else {}
    about = About(
        paths[0].stem,
        "imported",
        models,
        measures=measures,
        replied=notices.replied,
        warnings=tuple(warnings),
        shapes=tuple(seen.shapes) or ("OpenAI Chat messages",),
    )
    return Results(about, [row_of(trace, about) for trace in traces], spool.lines)


def _not_understood(seen: Sightings) -> str:
    kinds = [f"{kind} ({count:,})" for kind, count in seen.unknown.items()]
    return f"These were not understood, and are left out: {listed(kinds)}."


def _results(attempts: list[Attempt], following: list[Message], later: list[list[Message]]) -> Iterator[Message]:
    """By id, in the next request or in a later one. Those with no id, or with the same, pair in order."""
    waiting = [message for message in following if message["role"] == "tool"]
    ids = {attempt.id for attempt in attempts}
    for attempt in attempts:
        own = [each for each in waiting if answered_call(each) == attempt.id]
        if own := own or [each for each in waiting if not answered_call(each) or ids <= {None, "unnamed"}]:
            waiting.remove(own[0])
        elsewhere = (each for request in later for each in request if attempt.id and answered_call(each) == attempt.id)
        yield own[0] if own else next(elsewhere, {})


def _score(logged: Logged) -> float | None:
    return as_number(logged.fields.get("success"), "success", logged.where)


def _trace(episode: Episode, logged: Logged, seen: Sightings) -> Trace:
    log, offers = Log(Limits()), _offers(logged, seen)
    requests = [*(request for request, _ in logged.turns), logged.tail]
    for number, (request, reply) in enumerate(logged.turns):
        following = requests[number + 1]
        following = following[
            max((at + 1 for at, message in enumerate(following) if message["role"] == _ROLE), default=0) :
        ]
        status, faults, attempts = _read(reply, offers)
        reads = [resolve(attempt, offers, repair=True) if offers and attempt.id else None for attempt in attempts]
        faults += [kind for read in reads if read for kind in read.faults]
        asks = [message["content"] for message in following if message["role"] == "user" and message["content"]]
        user = "\n".join(asks) if asks and not attempts else None
        asked = Request(_ROLE, 0, request, offering([schemas.definition(offer) for offer in offers.values()]))
        positions = log.keep(asked)
        log.changed_options(asked)
        log.turns.append(
            turn := Turn(number, None, _ROLE, positions, reply, status, False, tuple(dict.fromkeys(faults)), user=user)
        )
        for attempt, read, result in zip(
            attempts, reads, _results(attempts, following, requests[number + 1 :]), strict=True
        ):
            valid = not (read and read.problem)
            log.add_call(
                turn,
                name=as_text(attempt.name),
                args=settled(attempt.args),
                outcome="invalid" if not valid else "failed" if result.get(REFUSED) else "ok",
                result=text_of(result),
                simulated=valid,
            )
    task = next((message["content"] or "" for message in requests[0] if message["role"] == "user"), "")
    score, events = _score(logged), (tuple(log.turns), tuple(log.calls), tuple(log.messages), log.options)
    measures = {} if score in (None, 0, 1) else {"reward": score}
    return Trace(
        episode,
        task,
        Ending("error", "log", logged.error) if logged.error else Ending("unknown"),
        *events,
        measures=measures,
        logged_success=None if score is None else score == 1,
    )


def _offers(logged: Logged, seen: Sightings) -> dict[str, Offer]:
    """Only a log that holds its tool definitions can show an invalid call."""
    offers: dict[str, Offer] = {}
    for given in mappings(unpacked(logged.fields.get("tools"))):
        for definition in mappings(given.get("function_declarations")) or [given]:
            name = str(mapping(definition.get("function")).get("name") or definition.get("name") or "")
            try:
                [tool] = map(ToolSettings.parse, tools_from([definition], Path(), Path(), logged.where).values())
                offers[name] = Offer(name, tool.about, tool.args, name, parameters=tool.parameters)
            except BadFile:
                seen.unknown[f'the definition of the tool "{name or definition.get("type")}"'] += 1
                if name:  # a call to it may then have any arguments
                    offers[name] = Offer(name, "", {}, name, parameters=Parameters({"additionalProperties": True}))
    return offers


def _read(reply: Reply, offers: Mapping[str, Offer]) -> tuple[Status, list[str], list[Attempt]]:
    """The format that was asked for is unknown, so text is read as JSON only where it looks meant as that."""
    repairs: list[str] = []
    attempts = []
    try:
        if len(as_text(reply.message)) > MAX_REPLY:
            raise Unreadable("too_large")
        if reply.rejected:
            raise Unreadable("rejected_by_server")
        if reply.calls and reply.finish_reason == "length":
            raise Unreadable("truncated")
        for call in reply.calls:
            args = call.arguments or {}
            args = one_value(args, repairs) if isinstance(args, str) else args
            if not isinstance(args, dict):
                raise Unreadable("bad_json")
            attempts.append(Attempt(call.name, args, call.id or "unnamed"))
        if not attempts and _MEANT_AS_JSON.match(reply.text):
            objects = find_objects(without_thoughts(reply.text, repairs), lambda data: bool(_call_in(data)), repairs)
            if len(objects) > 1:
                raise Unreadable("two_calls")
            attempts = [attempt for data in objects if (attempt := _call_in(data))]
        elif not attempts and not (reply.text.strip() or reply.refusal or reply.commentary):
            raise Unreadable("truncated" if reply.finish_reason == "length" else "empty_reply")
        if not attempts and calls_in_content(without_thoughts(reply.text, []), offers, []):
            raise Unreadable("call_in_content")  # the app that wrote the log saw no call, and made none
    except Unreadable as error:
        return "unreadable", [*repairs, error.kind], []
    return "repaired" if repairs else "clean", repairs, attempts


def _call_in(data: dict[str, Any]) -> Attempt | None:
    for key in ("command", "tool", "action", "function"):
        holder, name = (data[key], data[key].get("name")) if isinstance(data.get(key), dict) else (data, data.get(key))
        if name and isinstance(name, str):
            return Attempt(name, next((holder[field] for field in ARGUMENT_KEYS if field in holder), {}))
    return None
