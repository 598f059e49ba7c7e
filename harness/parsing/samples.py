"""Makes data that fits a JSON Schema, for a scripted reply."""

import json
import re
import uuid
from typing import Any

from harness.common.json_data import as_text
from harness.common.subschemas import inlined
from harness.common.wording import SCRIPTED_ANSWER
from harness.config.schema import as_list
from harness.providers.bodies import Body, mapping, mappings

_MOST_DEPTH = 6
_IS_FINE = re.compile(r"(?i)(?<![a-z])(?:safe|ok|okay|allow|valid|relevant|pass|on_?topic|in_?scope|approv|appropri)")
_FORMATS = {
    "date": "2025-01-01",
    "date-time": "2025-01-01T00:00:00Z",
    "email": "a@example.com",
    "uuid": str(uuid.UUID(int=0)),
}


def fitting(schema: Body, answer: Any) -> Any:
    """Returns data that fits the schema, and that holds as much of the answer as it can."""
    given = answer
    if isinstance(answer, str) and answer.lstrip().startswith("{"):
        try:
            given = json.loads(answer)
        except ValueError:
            given = answer
    if not schema:
        return given if isinstance(given, dict) else {"answer": given}
    return _sample(mapping(inlined(schema, schema)), given, "", 0)


def _sample(schema: Body, given: Any, name: str, depth: int) -> Any:
    for key in ("anyOf", "oneOf", "allOf"):
        if options := [each for each in mappings(schema.get(key)) if each.get("type") != "null"]:
            return _sample(options[0], given, name, depth + 1)
    if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
        return given if given in choices else choices[0]
    kind = next((each for each in as_list(schema.get("type")) if each != "null"), None)
    if depth > _MOST_DEPTH:
        return None
    if kind == "object" or "properties" in schema:
        fields = mapping(schema.get("properties"))
        if isinstance(given, dict) and given.keys() <= fields.keys():
            missing = [key for key in schema.get("required", ()) if key not in given]
            return {key: _sample(mapping(fields.get(key)), SCRIPTED_ANSWER, key, depth + 1) for key in missing} | given
        return {key: _sample(mapping(part), given, key, depth + 1) for key, part in fields.items()}
    if kind == "array":
        return [_sample(mapping(schema.get("items")), given, name, depth + 1)] * schema.get("minItems", 0)
    if kind == "boolean":  # so that a guardrail lets the task by
        return bool(_IS_FINE.search(name))
    if kind in ("integer", "number"):
        return given if type(given) in (int, float) else schema.get("minimum", min(1, schema.get("maximum", 1)))
    return _FORMATS.get(str(schema.get("format")), as_text(given)[: schema.get("maxLength")])
