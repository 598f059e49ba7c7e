"""Traces of OpenTelemetry and of Langfuse, in which each model call is a span. A trace is an episode."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from harness.core.errors import Where
from harness.core.json_data import as_text
from harness.core.messages import Message
from harness.core.tables import Entry
from harness.core.trace import Reply
from harness.importers.logged import Logged, LoggedTurn, Sightings, unpacked
from harness.importers.replies import reply_in, request_in
from harness.project.schema import as_list
from harness.replies.dotted_paths import nested
from harness.wire.bodies import mapping, mappings, text_or_none
from harness.wire.logged_messages import token_counts


class ModelSpan(NamedTuple):
    id: Any
    start: Any
    request: list[Message]
    reply: Reply
    tools: list[Any]


@dataclass
class _Traced:
    parents: dict[Any, Any] = field(default_factory=dict)
    calls: list[ModelSpan] = field(default_factory=list)
    silent: list[Any] = field(default_factory=list)  # model calls that were traced without their messages

    def as_logged(self, name: Any, where: Where, seen: Sightings) -> Iterator[Logged]:
        """A framework and the SDK beneath it may each trace the same call. The innermost counts."""
        around = {outer for call in self.calls for outer in self._ancestors(call.id)}
        calls = sorted((call for call in self.calls if call.id not in around), key=lambda call: call.start)
        own = {call.id for call in self.calls}
        for span in self.silent:
            if span not in around and own.isdisjoint(self._ancestors(span)):
                seen.unknown["a model call that was traced without its messages"] += 1
        if calls:
            tools = {as_text(tool): tool for call in calls for tool in call.tools}
            known = list(tools.values()) if all(call.tools or not call.reply.calls for call in calls) else None
            turns = [LoggedTurn(call.request, call.reply) for call in calls]
            yield Logged(turns, [], {"scenario": name, "tools": known}, where)

    def _ancestors(self, span: Any) -> set[Any]:
        found: set[Any] = set()
        while (span := self.parents.get(span)) and span not in found:
            found.add(span)
        return found


def _span(name: Any, start: Any, sent: Any, got: Any, facts: dict[str, Any], seen: Sightings) -> ModelSpan:
    (request, tools), reply = request_in(sent, seen), reply_in(got, seen)
    missing = {key: value for key, value in facts.items() if value is not None and getattr(reply, key) is None}
    return ModelSpan(
        name, start, request, replace(reply, **missing), tools or mappings(mapping(unpacked(got)).get("tools"))
    )


def langfuse_traces(records: list[Entry], seen: Sightings) -> Iterator[Logged]:
    traces: dict[Any, _Traced] = defaultdict(_Traced)
    places: dict[Any, Where] = {}
    for record, where in records:
        inner = record.get("observations") or mapping(record.get("trace")).get("observations") or record.get("data")
        for each in mappings(inner) or [record]:
            name = each.get("traceId") or each.get("trace_id")
            trace, places[name] = traces[name], where
            trace.parents[each.get("id")] = each.get("parentObservationId") or each.get("parent_observation_id")
            if each.get("type") == "GENERATION" and each.get("output") is None:
                trace.silent.append(each.get("id"))
            elif each.get("type") == "GENERATION":
                usage = {"input": each.get("inputUsage") or None, "output": each.get("outputUsage") or None}
                facts = {
                    "model": text_or_none(each.get("model")),
                    **token_counts(usage if usage["input"] else mapping(each.get("usage"))),
                }
                start = str(each.get("startTime") or each.get("start_time"))
                trace.calls.append(_span(each.get("id"), start, each.get("input"), each["output"], facts, seen))
    for name, trace in traces.items():
        yield from trace.as_logged(name, places[name], seen)


def otel_traces(records: list[Entry], seen: Sightings) -> Iterator[Logged]:
    traces: dict[Any, _Traced] = defaultdict(_Traced)
    places: dict[Any, Where] = {}
    for span, where in ((span, where) for record, where in records for span in _spans_in(record)):
        context = mapping(span.get("context")) | span
        name, own = (
            context.get(f"{key}Id") or context.get(f"{key}ID") or context.get(f"{key}_id") for key in ("trace", "span")
        )
        trace, places[name] = traces[name], where
        referred = next((each.get("spanID") for each in mappings(span.get("references"))), None)
        trace.parents[own] = span.get("parentSpanId") or span.get("parent_id") or span.get("parent_span_id") or referred
        attributes = _attributes(span)
        operation = attributes.get("gen_ai.operation.name") or attributes.get("openinference.span.kind", "LLM")
        if operation not in ("chat", "generate_content", "text_completion", "call_llm", "LLM"):
            continue
        sent, got = _exchange(attributes)
        start = next((span[key] for key in ("startTimeUnixNano", "startTime", "start_time") if key in span), 0)
        if got:
            usage = _under(attributes, "gen_ai.usage")
            counts = token_counts({key: value for key, value in usage.items() if "cache" not in key})
            if not usage:
                counts = token_counts(
                    {f"{key}_tokens": value for key, value in _under(attributes, "llm.token_count").items()}
                )
            model = (
                attributes.get("gen_ai.response.model")
                or attributes.get("llm.model_name")
                or attributes.get("gen_ai.request.model")
            )
            trace.calls.append(
                _span(own, str(start).zfill(40), sent, got, {"model": text_or_none(model), **counts}, seen)
            )
        elif "gen_ai.request.model" in attributes or "llm.model_name" in attributes:
            trace.silent.append(own)
    for name, trace in traces.items():
        yield from trace.as_logged(name, places[name], seen)


def is_otel(record: dict[str, Any]) -> bool:
    return next(_spans_in(record), None) is not None


def _spans_in(data: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if any(key in data for key in ("spanId", "spanID", "span_id")) or "span_id" in mapping(data.get("context")):
        yield data
        return
    holders = (
        "trace",
        "data",
        "batches",
        "resourceSpans",
        "resource_spans",
        "scopeSpans",
        "scope_spans",
        "instrumentationLibrarySpans",
        "spans",
    )
    for key in holders:
        for inner in mappings(as_list(data.get(key))):
            yield from _spans_in(inner)


def _attributes(span: dict[str, Any]) -> dict[str, Any]:
    """With those of its events, where some conventions keep the messages."""
    found: dict[str, Any] = {}
    for holder in (*mappings(span.get("events")), span):
        given = holder.get("attributes") or holder.get("tags")
        found |= mapping(given) or {each.get("key", ""): _value(each.get("value")) for each in mappings(given)}
    return found


def _value(value: Any) -> Any:
    match value:
        case {"intValue": number}:
            return int(number)
        case {"arrayValue": array}:
            return list(map(_value, array.get("values", ())))
        case {"kvlistValue": pairs}:
            return {each["key"]: _value(each.get("value")) for each in pairs.get("values", ())}
        case dict():
            return next(iter(value.values()), None)
    return value


def _under(attributes: dict[str, Any], prefix: str) -> Any:
    """What keys such as `gen_ai.prompt.0.role` spell out."""
    flat = {key.removeprefix(f"{prefix}."): value for key, value in attributes.items() if key.startswith(f"{prefix}.")}
    ordered = sorted(flat.items(), key=lambda item: [part.zfill(9) for part in item[0].split(".")])
    return nested({f"root.{key}": value for key, value in ordered}).get("root", {})


def _exchange(attributes: dict[str, Any]) -> tuple[Any, Any]:
    """What was sent and what came back, under whichever convention the span follows."""
    if got := attributes.get("gen_ai.output.messages"):
        system = unpacked(attributes.get("gen_ai.system_instructions"))
        tools = unpacked(attributes.get("gen_ai.tool.definitions"))
        return {"system": system, "messages": unpacked(attributes.get("gen_ai.input.messages")), "tools": tools}, got
    if got := mappings(_under(attributes, "gen_ai.completion")):
        tools = [
            {**each, "parameters": unpacked(each.get("parameters"))}
            for each in mappings(_under(attributes, "llm.request.functions"))
        ]
        return {"messages": mappings(_under(attributes, "gen_ai.prompt")), "tools": tools}, {
            "role": "assistant",
            **got[0],
        }
    if got := mappings(_under(attributes, "llm.output_messages")):
        sent = [each.get("message") for each in mappings(_under(attributes, "llm.input_messages"))]
        tools = [
            unpacked(mapping(each.get("tool")).get("json_schema")) for each in mappings(_under(attributes, "llm.tools"))
        ]
        return {"messages": sent, "tools": tools}, [each.get("message") for each in got]
    return attributes.get("gcp.vertex.agent.llm_request"), unpacked(attributes.get("gcp.vertex.agent.llm_response"))
