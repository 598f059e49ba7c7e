"""JSON Schemas for requests. The form that strict mode demands is made of them when a request is sent."""

import json
from functools import lru_cache
from typing import Any

from harness.common.errors import ConfigError, Where
from harness.common.json_data import JSON_TYPES, to_json
from harness.config.schema import as_list
from harness.config.tools import ToolDef
from harness.parsing.loose_json import Unreadable
from harness.providers.api import reply_schema, tool_definition
from harness.providers.strict import strict_form


def parameters(tool: ToolDef) -> dict[str, Any]:
    """Returns the tool's JSON Schema, which is the user's own where a definition gives one."""
    if tool.parameters:
        return dict(tool.parameters.schema)
    required = [key for key, argument in tool.args.items() if not argument.optional]
    return {"type": "object", "properties": {key: dict(arg) for key, arg in tool.args.items()}, "required": required}


class Fixed(dict[str, Any]):
    """A part of a sample that already is a schema."""


def like_sample(sample: Any) -> dict[str, Any]:
    if isinstance(sample, Fixed):
        return dict(sample)
    if isinstance(sample, dict):
        properties = {key: like_sample(value) for key, value in sample.items()}
        return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    if isinstance(sample, list):
        return {"type": "array", "items": like_sample(sample[0] if sample else "")}
    return {"type": {bool: "boolean", int: "integer", float: "number"}.get(type(sample), "string")}


def response_format(sample: Any, definitions: dict[str, Any] | None = None) -> dict[str, Any]:
    schema = like_sample(sample)
    return reply_schema({**schema, "$defs": definitions} if definitions else schema)


def definition(tool: ToolDef, *, is_strict: bool = False) -> dict[str, Any]:
    return tool_definition(tool.name, tool.about, parameters(tool), strict=is_strict)


def is_a_schema(samples: dict[str, Any], *, is_sent: bool) -> bool:
    """Returns whether what should be samples of fields is a schema, or would be sent and holds one for a field."""

    def describes(data: Any) -> bool:
        if not isinstance(data, dict):
            return False
        return isinstance(data.get("enum"), list) or str(as_list(data.get("type") or "")[0]) in JSON_TYPES

    is_whole = samples.get("type") == "object" and "properties" in samples
    return is_whole or (is_sent and any(map(describes, samples.values())))


class OwnSchema:
    """Holds the user's schema for a reply. It is sent as written, and as strict only if it already has that form."""

    def __init__(self, given: dict[str, Any]) -> None:
        from harness.common.validation import validator_for

        wrapper = given.get("json_schema", given)  # a file may hold all that a request has around the schema
        wrapper = wrapper if isinstance(wrapper.get("schema"), dict) else {"schema": given}
        self.schema: dict[str, Any] = wrapper["schema"]
        self._validator = validator_for(self.schema)
        is_strict = wrapper.get("strict", strict_form(self.schema) == self.schema)
        self.options = reply_schema(self.schema, wrapper.get("name", "answer"), strict=is_strict)

    def fitted(self, data: Any) -> Any:
        """Returns the data without the nulls that stand for what was left out. Raises Unreadable unless it fits."""
        from harness.common.validation import without_unwanted_nulls

        data = without_unwanted_nulls(self._validator, data)
        if error := next(self._validator.iter_errors(data), None):
            raise Unreadable("schema_mismatch", f"at {error.json_path}, {error.message[:200]}")
        return data


def own_schema(given: Any, where: Where) -> OwnSchema:
    try:
        return _parsed(to_json(given))
    except ValueError as error:
        raise ConfigError(where, f"{error}. Correct it.") from None


@lru_cache(maxsize=64)
def _parsed(text: str) -> OwnSchema:
    if not isinstance(given := json.loads(text), dict) or given.get("type") not in (None, "object", "json_schema"):
        raise ValueError("the schema of a reply must be that of one object")
    return OwnSchema(given)
