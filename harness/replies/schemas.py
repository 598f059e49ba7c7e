"""JSON Schemas for requests. The form that strict mode demands is made of them when a request is sent."""

from typing import Any

from harness.project.offers import Offer
from harness.wire.options import reply_schema, tool_definition


def parameters(offer: Offer) -> dict[str, Any]:
    """As the user wrote it, where a definition gives the whole."""
    if offer.parameters:
        return dict(offer.parameters.schema)
    required = [key for key, argument in offer.args.items() if not argument.optional]
    return {"type": "object", "properties": {key: dict(arg) for key, arg in offer.args.items()}, "required": required}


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


def definition(offer: Offer, *, is_strict: bool = False) -> dict[str, Any]:
    return tool_definition(offer.name, offer.about, parameters(offer), strict=is_strict)
