"""A tool's arguments: how they are declared, and whether a value fits."""

from functools import cached_property
from typing import Annotated, Any

from pydantic import PlainValidator

from harness.core import wording
from harness.core.errors import suggest
from harness.core.json_data import JSON_TYPES, to_json
from harness.core.located import plain

_ANNOTATIONS = {"description", "default", "title", "examples", "deprecated", "nullable", "readOnly", "writeOnly"}
_KEYWORDS = _ANNOTATIONS | {"then", "else", "minContains", "maxContains", "contentEncoding", "contentMediaType"}
_KEYWORDS |= {"discriminator", "definitions", "additionalItems"}


OPTIONAL = "x-optional"  # marks an argument that may be left out, and has no default


class Argument(dict[str, Any]):
    """A JSON Schema. It is a dict so that templates can read it."""

    may_be_left_out = False
    within: Any = None  # its validator, where it is a part of a tool's whole schema

    @property
    def optional(self) -> bool:
        return self.may_be_left_out or "default" in self

    @cached_property
    def _validator(self) -> Any:
        from harness.core.validation import validator_for  # jsonschema is slow to import

        return self.within or validator_for(dict(self))

    def without_unwanted_nulls(self, value: Any) -> Any:
        if not isinstance(value, dict | list):
            return value
        from harness.core.validation import without_unwanted_nulls

        return without_unwanted_nulls(self._validator, value)

    @cached_property
    def _simple_type(self) -> str | None:
        kind = self.get("type")
        is_simple = isinstance(kind, str) and kind in JSON_TYPES and self.keys() - _ANNOTATIONS == {"type"}
        return kind if is_simple else None

    def misfit(self, value: Any) -> str | None:
        """What is wrong with the value, in words that the model is shown and so no library may reword."""
        if kind := self._simple_type:
            whole = kind == "integer" and type(value) is float and value.is_integer()
            fits = whole or type(value) in JSON_TYPES[kind] or (value is None and self.get("nullable") is True)
            return None if fits else wording.WRONG_TYPE.format(kind=kind)
        return None if self._validator.is_valid(value) else wording.WRONG_SHAPE.format(schema=to_json(self))

    def sample(self) -> Any:
        """A value that is likely to fit, for a scripted step that gives none."""
        for keyword in ("default", "const"):
            if keyword in self:
                return self[keyword]
        if self.get("enum"):
            return self["enum"][0]
        blanks = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}, "null": None}
        return blanks.get(str(self.get("type")), wording.SAMPLE_ARGUMENT)


def _declared(source: Any) -> Argument:
    schema = {"type": str(source)} if isinstance(source, str) else plain(source)
    if not isinstance(schema, dict):
        raise ValueError("an argument is a type name, such as string, or a JSON Schema")
    kind = schema.get("type")
    if isinstance(kind, str) and kind not in JSON_TYPES:
        raise ValueError(f'unknown type "{kind}". {suggest(kind, JSON_TYPES)}'.rstrip("."))
    may_be_left_out = bool(schema.pop(OPTIONAL, False))
    argument = Argument(schema)
    argument.may_be_left_out = may_be_left_out
    if not argument._simple_type:
        _validate_schema(schema)
    return argument


def _validate_schema(schema: dict[str, Any]) -> None:
    from jsonschema import Draft202012Validator

    from harness.core.validation import validator_for

    known = _KEYWORDS | Draft202012Validator.VALIDATORS.keys()
    for key in schema:
        if key not in known and not str(key).startswith(("$", "x-")):
            raise ValueError(f'"{key}" is not a JSON Schema keyword. {suggest(key, sorted(known))}'.rstrip("."))
    validator_for(schema)


ArgumentField = Annotated[Argument, PlainValidator(_declared)]
