"""Adapts a request to what its server demands. This happens beneath the cassette, so it makes none stale.

A quirk applies from the start if the server's address or the model's name shows the provider. A gateway can hide both,
so it also applies from the moment that a server complains in the known words.
"""

import re
from collections.abc import Callable
from typing import Any

from harness.common.json_data import to_json
from harness.common.subschemas import with_parts
from harness.config.schema import as_list
from harness.providers.api import MADE_SCHEMA, TOKEN_LIMITS, ModelAPI, Quirk
from harness.providers.bodies import Body
from harness.providers.strict import as_plain_object, strict_form

_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "minItems", "maxItems"),
)
_OPENAI = r"api\.openai\.com|azure|(?<![a-z])(?:gpt-(?!oss)|o[1-9]\b)"
_EMPTY_REASONING = re.compile(r'"reasoning_content": ?""')


class Compatibility:
    """Adapts the requests for one model at one address."""

    def __init__(self, api: ModelAPI, address: str, parameters: Body) -> None:
        """`parameters` are those that the experiment sets."""
        self._api, self._known = api, (*_SCHEMA_QUIRKS, *api.quirks)
        server = f"{address} {parameters.get('model', '')}"
        self._active = [quirk for quirk in self._known if re.search(quirk.providers, server, re.IGNORECASE)]
        self._limits = {key: parameters[key] for key in TOKEN_LIMITS if key in parameters}

    def adapted(self, body: Body) -> Body:
        body = self._api.adapted(body, self._limits)
        fields = _with_strict_schemas({key: body[key] for key in self._api.schema_fields if key in body})
        for quirk in self._active:
            if quirk in _SCHEMA_QUIRKS:
                fields = quirk.adapt(fields)
            else:
                body = quirk.adapt(body)
        return body | fields

    def learn_from_error(self, complaint: str) -> None:
        self._active += [
            quirk
            for quirk in self._known
            if quirk not in self._active and re.search(quirk.complaint, complaint, re.IGNORECASE)
        ]

    def learn_from_reply(self, body: str) -> None:
        if _EMPTY_REASONING.search(body):  # a server that sends it wants it back
            self.learn_from_error("reasoning_content")


def _with_schema_holders(fields: Body, change: Callable[[Body, str], Body]) -> Body:
    """`change` takes each tool or format of reply, and the key of its schema."""
    return {key: _changed_holder(value, change) for key, value in fields.items()}


def _changed_holder(holder: Any, change: Callable[[Body, str], Body]) -> Any:
    if isinstance(holder, list):
        return [_changed_holder(each, change) for each in holder]
    if not isinstance(holder, dict):
        return holder
    for key in ("parameters", "input_schema", "schema"):
        if isinstance(holder.get(key), dict):
            return change(holder, key)
    inner = [key for key in ("function", "json_schema", "format") if key in holder]
    return holder | {key: _changed_holder(holder[key], change) for key in inner}


def _with_each_schema(fields: Body, change: Callable[[Body], Body]) -> Body:
    return _with_schema_holders(fields, lambda holder, key: {**holder, key: _changed_schema(holder[key], change)})


def _changed_schema(schema: Any, change: Callable[[Body], Body]) -> Any:
    if not isinstance(schema, dict):
        return schema
    return change(with_parts(schema, lambda part: _changed_schema(part, change)))


def _with_strict_schemas(fields: Body) -> Body:
    def change(holder: Body, key: str) -> Body:
        if not _is_strict(holder) or (key == "schema" and holder.get("name", MADE_SCHEMA) != MADE_SCHEMA):
            return holder
        if form := strict_form(holder[key]):
            return {**holder, key: form}
        return {**holder, "strict": False} if "strict" in holder else holder

    return _with_schema_holders(fields, change)


def _is_strict(holder: Body) -> bool:
    """Claude's output format has no such switch, and is always strict."""
    return bool(holder.get("strict", holder.get("type") == "json_schema"))


def _bounds_in_descriptions(fields: Body) -> Body:
    """Claude's strict mode refuses bounds. The model still reads them, and its calls are still checked against them."""

    def described(schema: Body) -> Body:
        bounds = {key: schema[key] for key in _BOUNDS if key in schema and (key != "minItems" or schema[key] > 1)}
        if not bounds:
            return schema
        description = f"{schema.get('description', '')} {to_json(bounds)}".lstrip()
        return {key: value for key, value in schema.items() if key not in bounds} | {"description": description}

    def change(holder: Body, key: str) -> Body:
        return {**holder, key: _changed_schema(holder[key], described)} if _is_strict(holder) else holder

    return _with_schema_holders(fields, change)


def _arrays_with_items(fields: Body) -> Body:
    def change(schema: Body) -> Body:
        if isinstance(places := schema.get("items"), list):  # a tuple of draft 7
            return {**schema, "items": {"anyOf": places}}
        return {**schema, "items": {}} if "array" in as_list(schema.get("type")) and "items" not in schema else schema

    return _with_each_schema(fields, change)


def _objects_at_the_root(fields: Body) -> Body:
    def change(holder: Body, key: str) -> Body:
        schema = holder[key]
        if {"$ref", "allOf", "anyOf", "oneOf"}.isdisjoint(schema):
            return {**holder, key: {**schema, "type": "object", "properties": schema.get("properties", {})}}
        return {**holder, key: as_plain_object(schema)}

    return _with_schema_holders(fields, change)


def _required_only_with_properties(fields: Body) -> Body:
    def change(schema: Body) -> Body:
        is_idle = "required" in schema and not schema.get("properties") and not schema["required"]
        return {key: value for key, value in schema.items() if key != "required"} if is_idle else schema

    return _with_each_schema(fields, change)


# These hold in every API, and are given only the API's `schema_fields` of a request.
_SCHEMA_QUIRKS = (
    Quirk(
        f"{_OPENAI}|gemini",
        r"array schema missing items|items: missing field|is not of type 'object', 'boolean'",
        _arrays_with_items,
    ),
    Quirk(
        f"{_OPENAI}|anthropic|claude",
        r"schema must (?:be a JSON Schema of|have type)|object schema missing properties|at the top level",
        _objects_at_the_root,
    ),
    Quirk(
        r"groq|versatile|instant|gpt-oss",
        r"'required' present but 'properties' is missing",
        _required_only_with_properties,
    ),
    Quirk(r"anthropic|claude", rf"(?:{'|'.join(_BOUNDS)}).{{0,80}}not supported", _bounds_in_descriptions),
)
