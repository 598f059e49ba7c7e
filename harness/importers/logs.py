"""Tells the shape of a user's log, and has its reader find the conversations."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import BadFile, HarnessError, Where, suggest
from harness.core.json_data import storable
from harness.core.messages import from_user
from harness.core.paths import shown
from harness.core.tables import Entry, read_json
from harness.importers import benchmarks, spans
from harness.importers.logged import FIELDS, Logged, LoggedTurn, Sightings, from_transcript, unpacked, without_facts
from harness.importers.replies import reply_in
from harness.importers.vcr_cassettes import cassette, read_yaml
from harness.project.schema import as_list
from harness.wire.bodies import mappings
from harness.wire.logged_messages import are_logged_messages


class Shape(NamedTuple):
    name: str
    keys: set[str]  # which a record of this shape has
    read: Callable[[dict[str, Any], Where, Sightings], Iterator[Logged]]


_SHAPES = (
    Shape("an Inspect log", {"eval", "samples"}, benchmarks.inspect_log),
    Shape("Inspect samples", {"id", "epoch", "messages"}, benchmarks.inspect_sample),
    Shape("tau2-bench results", {"info", "simulations"}, benchmarks.tau2_results),
    Shape("tau2-bench simulations", {"task_id", "reward_info", "messages"}, benchmarks.tau2_simulation),
    Shape("tau-bench results", {"task_id", "reward", "traj"}, benchmarks.tau_record),
    Shape("an ATIF trajectory", {"schema_version", "steps"}, benchmarks.atif_trajectory),
)
_PROMPTFOO = Shape("promptfoo results", {"results"}, benchmarks.promptfoo_results)


def field_map(text: str) -> dict[str, str]:
    mapping = {}
    for part in filter(None, map(str.strip, text.split(","))):
        name, _, field = map(str.strip, part.partition("="))
        if name not in FIELDS or not field:
            raise HarnessError(f'--map: "{part}" is not NAME=FIELD with a known NAME. {suggest(name, FIELDS)}')
        mapping[name] = field
    return mapping


def read_log(path: Path, mapping: Mapping[str, str], seen: Sightings) -> list[Logged]:
    try:
        return list(_read(path, mapping, seen))
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        shape = next(iter(seen.shapes), "a log")
        problem = f"this looks like {shape}, but a part of it has another form ({type(error).__name__}: {error})"
        raise BadFile(Where(shown(path)), f"{problem}. Import the file as its tool saved it.") from None


def _read(path: Path, mapping: Mapping[str, str], seen: Sightings) -> Iterator[Logged]:
    if path.suffix.lower() in (".yaml", ".yml"):
        yield cassette(read_yaml(path), path, seen)
        return
    if path.suffix == ".eval":
        raise BadFile(Where(shown(path)), "this is a packed Inspect log. Unpack it:  inspect log convert --to json")
    rows = [Entry(storable(cells), where) for cells, where in read_json(path)]
    records, items = [row for row in rows if isinstance(row.cells, dict)], [row.cells for row in rows]
    if len(rows) == 1 and records and "interactions" in items[0]:
        yield cassette(items[0], path, seen)
    elif any(_is_langfuse(row.cells) for row in records):
        seen.saw("Langfuse traces")
        yield from spans.langfuse_traces(records, seen)
    elif any(spans.is_otel(row.cells) for row in records) and not any("messages" in row.cells for row in records):
        seen.saw("OpenTelemetry spans")
        yield from spans.otel_traces(records, seen)
    elif rows and are_logged_messages(items):
        yield _transcript({"messages": items, "scenario": path.stem}, {}, Where(shown(path)), seen)
    else:
        for cells, where in rows:
            yield from _record(cells if isinstance(cells, dict) else {"messages": cells}, mapping, where, seen)


def _is_langfuse(record: dict[str, Any]) -> bool:
    inner = record.get("observations") or record.get("data") or as_list(record.get("trace", record))
    return any("traceId" in each and each.get("type") == "GENERATION" for each in mappings(inner)) or (
        "trace" in record and "observations" in record
    )


def _shape_of(record: dict[str, Any]) -> Shape | None:
    results = record.get("results")
    first = next(iter(mappings(results.get("results") if isinstance(results, dict) else results)), {})
    if "provider" in first and "prompt" in first:
        return _PROMPTFOO
    return next((shape for shape in _SHAPES if shape.keys <= record.keys()), None)


def _record(record: dict[str, Any], mapping: Mapping[str, str], where: Where, seen: Sightings) -> Iterator[Logged]:
    if not (shape := _shape_of(record)) or mapping.get("messages", "traj") not in ("traj", "messages"):
        yield _transcript(record, mapping, where, seen)
        return
    seen.saw(shape.name)
    for logged in shape.read(record, where, seen):
        own = logged.record or record
        logged.fields = (
            {name: own.get(name) for name in ("variant", "tools")} | logged.fields | _mapped(own, mapping, where)
        )
        if "Inspect" in shape.name:
            logged.fields["success"] = benchmarks.graded(logged.fields["success"])
        yield logged


def _mapped(record: dict[str, Any], mapping: Mapping[str, str], where: Where) -> dict[str, Any]:
    fields = {}
    for name, path in mapping.items():
        value: Any = record
        for key in [path] if path in record else path.split("."):
            if not isinstance(value, dict) or key not in value:
                raise BadFile(
                    where, f'there is no field "{path}". {suggest(key, value if isinstance(value, dict) else ())}'
                )
            value = value[key]
        fields[name] = value
    return fields


def _transcript(record: dict[str, Any], mapping: Mapping[str, str], where: Where, seen: Sightings) -> Logged:
    fields = {name: record.get(name) for name in FIELDS} | _mapped(record, mapping, where)
    items = unpacked(fields.pop("messages"))
    asked = (
        [from_user(record["input"])]
        if isinstance(record.get("input"), str) and are_logged_messages(record.get("output"))
        else record.get("input")
    )
    if items is None and asked and are_logged_messages(asked):
        items = [*asked, *mappings(record.get("output"))]
    if not are_logged_messages(items):
        likely = next((key for key, value in record.items() if value and are_logged_messages(value)), "FIELD")
        raise BadFile(
            where, f'there is no list of messages, each with a "role". Say where it is:  --map messages={likely}'
        )
    if system := record.get("system") or record.get("instructions"):
        items = [{"role": "system", "content": system}, *items]
    fields["tools"] = fields["tools"] or record.get("functions")
    messages = seen.messages(items)
    logged = from_transcript(messages, fields, where)
    if logged.tail and (response := record.get("response")):  # a request, with its reply beside it
        logged.turns.append(LoggedTurn(list(map(without_facts, messages)), reply_in(response, seen)))
        logged.tail = []
    return logged
