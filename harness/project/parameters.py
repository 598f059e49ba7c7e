"""A tool's arguments as one JSON Schema, the way an API's tool definition has them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from harness.core.located import plain
from harness.core.subschemas import followed, inlined
from harness.project.arguments import Argument
from harness.project.schema import as_list

_SHAPES = {"type", "properties", "$ref", "allOf", "anyOf", "oneOf", "additionalProperties", "patternProperties"}
_NOTES = {"$schema", "title", "description", "required"}


class _Declared(NamedTuple):
    schemas: dict[str, list[Any]]  # for each argument, what it may be
    required: set[str]


class Parameters:
    """The whole schema decides whether a call is valid. `args` is for templates, and for saying what is wrong."""

    def __init__(self, schema: Any) -> None:
        from harness.core.validation import validator_for  # jsonschema is slow to import

        self.schema = plain(schema)
        if not isinstance(schema, dict) or (_SHAPES.isdisjoint(schema) and schema.keys() - _NOTES):
            raise ValueError('its arguments cannot be found. Write {"type": "object", "properties": {...}}')
        self._validator = validator_for(self.schema)
        root = followed(self.schema, self.schema)
        if not isinstance(root, dict) or "object" not in as_list(root.get("type", "object")):
            raise ValueError('its arguments must be an object. Put them under "properties"')
        declared = self._declared(self.schema)
        self.args = {key: self._argument(each, key in declared.required) for key, each in declared.schemas.items()}
        self.invites_more = any(
            part.get(key) not in (None, False)
            for part in self._alternatives(self.schema)
            for key in ("additionalProperties", "patternProperties", "unevaluatedProperties")
        )

    def accepts(self, args: dict[str, Any]) -> bool:
        return bool(self._validator.is_valid(args))

    def refuses_further(self, key: str, args: dict[str, Any]) -> bool:
        """Whether an argument that is not declared is among the things wrong with a call."""
        rest = {name: value for name, value in args.items() if name != key}
        return key not in self.args and (self.accepts(rest) or not self.invites_more)

    def without_unwanted_nulls(self, args: dict[str, Any]) -> dict[str, Any]:
        from harness.core.validation import without_unwanted_nulls

        return dict(without_unwanted_nulls(self._validator, args))

    def patched(self, changes: Mapping[str, Argument | None]) -> "Parameters":
        """With some arguments described anew or added, and those that are None taken out."""
        if not changes:
            return self
        root = followed(self.schema, self.schema)
        if not {"allOf", "anyOf", "oneOf"}.isdisjoint(root):
            raise ValueError("its schema is a union, so single arguments cannot be changed. Edit the definition")
        new = {key: None if argument is None else dict(argument) for key, argument in changes.items()}
        properties = {key: part for key, part in (root.get("properties", {}) | new).items() if part is not None}
        required = [key for key in root.get("required", ()) if key not in changes]
        required += [key for key, argument in changes.items() if argument is not None and not argument.optional]
        return Parameters({**root, "properties": properties, "required": required})

    def _alternatives(self, schema: Any) -> list[dict[str, Any]]:
        part = followed(schema, self.schema)
        if not isinstance(part, dict):
            return []
        inner = (*part.get("allOf", ()), *part.get("anyOf", ()), *part.get("oneOf", ()))
        return [part, *(found for each in inner for found in self._alternatives(each))]

    def _declared(self, schema: Any) -> _Declared:
        schemas: dict[str, list[Any]] = {}
        for part in self._alternatives(schema):
            for key, each in part.get("properties", {}).items():
                if each not in schemas.setdefault(key, []):
                    schemas[key].append(each)
        required = self._required(schema)
        return _Declared(schemas | {key: [{}] for key in sorted(required - schemas.keys())}, required)

    def _required(self, schema: Any) -> set[str]:
        part = followed(schema, self.schema)
        if not isinstance(part, dict):
            return set()
        required = set(part.get("required", ())).union(*map(self._required, part.get("allOf", ())))
        for choices in filter(None, (part.get("anyOf"), part.get("oneOf"))):
            required |= set.intersection(*map(self._required, choices))
        return required

    def _argument(self, schemas: list[Any], required: bool) -> Argument:
        schema = schemas[0] if len(schemas) == 1 and isinstance(schemas[0], dict) else {"anyOf": schemas}
        shown = inlined(schema, self.schema)
        argument = Argument(shown if isinstance(shown, dict) else schema)
        argument.may_be_left_out, argument.within = not required, self._validator.evolve(schema=schema)
        return argument
