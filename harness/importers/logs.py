"""Finds the conversations in a user's logs: transcripts in OpenAI's message format, and vcrpy cassettes."""

import base64
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from harness.cassettes.file_format import exchanges_in
from harness.cassettes.serializer import as_vcrpy
from harness.core.errors import BadFile, Cutoff, HarnessError, Where, suggest
from harness.core.files import read_text
from harness.core.json_data import storable
from harness.core.messages import Message
from harness.core.paths import shown
from harness.core.tables import MAX_TABLE_BYTES, read_json
from harness.core.trace import Reply
from harness.core.yaml_files import SAFE_LOADER
from harness.wire.chat import read_any_message, read_message
from harness.wire.dialect import Response
from harness.wire.dialects import dialect_at
from harness.wire.failures import Failure
from harness.wire.options import offered

FIELDS = ("messages", "scenario", "trial", "success", "variant", "model", "tools")
_MOST_UNPACKED = 50_000_000


class Logged(NamedTuple):
    """One episode: its exchanges, and whichever of FIELDS the log gives."""

    exchanges: list[tuple[list[Message], Reply]]
    tail: list[Message]  # what followed the last reply
    fields: dict[str, Any]
    where: Where
    skipped: int = 0  # interactions that held no chat reply


def field_map(text: str) -> dict[str, str]:
    mapping = {}
    for part in filter(None, map(str.strip, text.split(","))):
        name, _, field = map(str.strip, part.partition("="))
        if name not in FIELDS or not field:
            raise HarnessError(f'--map: "{part}" is not NAME=FIELD with a known NAME. {suggest(name, FIELDS)}')
        mapping[name] = field
    return mapping


def read_log(path: Path, mapping: Mapping[str, str]) -> Iterator[Logged]:
    if path.suffix.lower() in (".yaml", ".yml"):
        yield _cassette(_yaml(path), path)
        return
    rows = [(storable(cells), where) for cells, where in read_json(path)]
    if len(rows) == 1 and isinstance(rows[0][0], dict) and "interactions" in rows[0][0]:
        yield _cassette(rows[0][0], path)
    elif rows and all(isinstance(cells, dict) and "role" in cells for cells, _ in rows):
        yield _transcript({"messages": [cells for cells, _ in rows], "scenario": path.stem}, {}, Where(shown(path)))
    else:
        yield from (
            _transcript(cells if isinstance(cells, dict) else {"messages": cells}, mapping, at) for cells, at in rows
        )


def _transcript(record: dict[str, Any], mapping: Mapping[str, str], where: Where) -> Logged:
    fields = {name: record.get(name) for name in FIELDS}
    for name, path in mapping.items():
        value: Any = record
        for key in [path] if path in record else path.split("."):
            if not isinstance(value, dict) or key not in value:
                raise BadFile(
                    where, f'there is no field "{path}". {suggest(key, value if isinstance(value, dict) else ())}'
                )
            value = value[key]
        fields[name] = value
    messages: Any = fields.pop("messages")
    if not _are_messages(messages):
        likely = next((key for key, value in record.items() if value and _are_messages(value)), "FIELD")
        raise BadFile(
            where, f'there is no list of messages, each with a "role". Say where it is:  --map messages={likely}'
        )
    messages = [
        read_message(message) if message["role"] == "assistant" else read_any_message(message) for message in messages
    ]
    places = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    exchanges = [(messages[:at], Reply(messages[at], model=fields["model"] and str(fields["model"]))) for at in places]
    return Logged(exchanges, messages[places[-1] + 1 if places else 0 :], fields, where)


def _are_messages(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(item, dict) and isinstance(item.get("role"), str) for item in value
    )


def _yaml(path: Path) -> Any:
    text = read_text(path, MAX_TABLE_BYTES)
    try:
        return yaml.load(text, SAFE_LOADER)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise BadFile(
            Where(shown(path), mark.line + 1 if mark else None),
            "this is not plain YAML. Import the file as vcrpy wrote it.",
        ) from None


def _cassette(data: Any, path: Path) -> Logged:
    where, exchanges, tools = Where(shown(path)), [], None
    if not (isinstance(data, dict) and isinstance(data.get("interactions"), list)):
        raise BadFile(
            where, 'this is no vcrpy cassette, which lists "interactions". Transcripts must be JSON or JSONL.'
        )
    if isinstance(data.get("metadata"), dict) and "harness" in data["metadata"]:
        data = as_vcrpy(exchanges_in(data, str(path)))
    for entry in data["interactions"]:
        with suppress(AttributeError, LookupError, TypeError, ValueError, zlib.error, Failure, Cutoff):
            if dialect := dialect_at(entry["request"]["uri"]):
                messages, options = dialect.read_request(storable(json.loads(_body(entry["request"]))))
                status = entry["response"].get("status", {}).get("code", 200)
                reply = dialect.read_reply(Response(status, _body(entry["response"])))
                exchanges.append(([read_any_message(each) for each in messages if _are_messages([each])], reply))
                tools = offered(options) or tools
    if not exchanges:
        raise BadFile(where, "this cassette holds no reply from a chat endpoint. Import another.")
    return Logged(
        exchanges, [], {"scenario": path.stem, "tools": tools}, where, len(data["interactions"]) - len(exchanges)
    )


def _body(side: dict[str, Any]) -> str:
    """A body in any of the forms that vcrpy and its serializers have stored."""
    body = side.get("parsed_body") or side.get("body") or side["content"]
    if isinstance(body, dict) and "parsed_body" not in side:
        body = base64.b64decode(body["base64_string"]) if "base64_string" in body else body["string"]
    if isinstance(body, bytes):
        packed = body.startswith((b"\x1f\x8b", b"\x78"))
        return (zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, _MOST_UNPACKED) if packed else body).decode()
    if isinstance(body, str):
        return body
    parts, size = [], 0
    for part in json.JSONEncoder().iterencode(body):  # YAML aliases can make a small file stand for a huge body
        parts.append(part)
        if (size := size + len(part)) > _MOST_UNPACKED:
            raise ValueError("too large")
    return "".join(parts)
