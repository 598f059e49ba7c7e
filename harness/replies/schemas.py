"""JSON Schemas for requests."""

from typing import Any

from harness.project.offers import Offer
from harness.wire.options import reply_schema, tool_definition


def parameters(offer: Offer) -> dict[str, Any]:
    required = [key for key, argument in offer.args.items() if not argument.optional]
    return {"type": "object", "properties": {key: dict(arg) for key, arg in offer.args.items()}, "required": required}


def strict(schema: dict[str, Any]) -> dict[str, Any]:
    """The form that strict mode demands: every property required, no others allowed, no defaults."""
    schema = {key: value for key, value in schema.items() if key != "default"}
    if "properties" in schema or schema.get("type") == "object":
        properties = {key: strict(value) for key, value in schema.get("properties", {}).items()}
        schema |= {"properties": properties, "required": list(properties), "additionalProperties": False}
    if isinstance(schema.get("items"), dict):
        schema["items"] = strict(schema["items"])
    if "anyOf" in schema:
        schema["anyOf"] = [strict(choice) for choice in schema["anyOf"]]
    return schema


class Fixed(dict[str, Any]):
    """A part of a sample that already is a schema."""


def like_sample(sample: Any) -> dict[str, Any]:
    if isinstance(sample, Fixed):
        return dict(sample)
    if isinstance(sample, dict):
        return {"type": "object", "properties": {key: like_sample(value) for key, value in sample.items()}}
    if isinstance(sample, list):
        return {"type": "array", "items": like_sample(sample[0] if sample else "")}
    return {"type": {bool: "boolean", int: "integer", float: "number"}.get(type(sample), "string")}


def response_format(sample: Any) -> dict[str, Any]:
    return reply_schema(strict(like_sample(sample)))


def definition(offer: Offer, *, is_strict: bool = False) -> dict[str, Any]:
    schema = strict(parameters(offer)) if is_strict else parameters(offer)
    return tool_definition(offer.name, offer.about, schema, strict=is_strict)
