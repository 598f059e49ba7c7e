"""Writes JSON Schemas for an editor: which keys may stand where, and which words they take.

pydantic's own schemas would reject the short forms that the loader accepts, and a file that only patches another.
"""

import copy
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from harness.agents.command.settings import CommandSettings
from harness.config.checks import MIN, WrittenCheck, known_scorers
from harness.config.prompt import PromptSettings
from harness.config.role import ReplySettings
from harness.config.scenario_file import Measure, Persona, SameAs, ScenarioFile
from harness.config.schema import Spec
from harness.config.settings import ModelSettings
from harness.parsing.formats import known_formats
from harness.providers.api import known_apis

_SIMPLE = {bool: "boolean", int: "integer"}


def file_schema(spec: type[Spec]) -> dict[str, Any]:
    schema = _schema(spec)
    if spec is ScenarioFile:
        schema["properties"]["user"]["anyOf"].append(_schema(Persona))
        schema["properties"]["goal"] = {"anyOf": [{"not": {"type": "object"}}, _schema(SameAs)]}
    if spec is PromptSettings:
        schema["properties"]["agent"] = {"anyOf": [{"type": "string"}, _schema(CommandSettings)]}
        levels = {"type": "object", "additionalProperties": copy.deepcopy(schema)}
        schema["properties"]["factors"] = {"type": ["object", "null"], "additionalProperties": levels}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}


def _schema(kind: Any) -> dict[str, Any]:
    origin, parts = get_origin(kind), [part for part in get_args(kind) if part is not type(None)]
    if origin is Annotated or (origin in (Union, UnionType) and len(parts) == 1):
        return _schema(parts[0])
    if origin is Literal:
        return {"enum": [*parts, None]}
    if origin is dict:
        return {"additionalProperties": _schema(parts[1])}
    if origin is list:  # one item may stand for a list of it
        item = _schema(parts[0])
        return {"anyOf": [{"type": "array", "items": item}, item]} if item else {}
    if kind is WrittenCheck:
        return {"properties": {key: {} for key in (*known_scorers(), MIN, "<<")}, "additionalProperties": False}
    if isinstance(kind, type) and issubclass(kind, Spec):
        keys = {key: _schema(field.annotation) for key, field in kind.keys_for_users().items()}
        if kind is ReplySettings:
            keys["format"] = {"enum": [*sorted(known_formats()), None]}
        if kind is ModelSettings:
            keys["api"] = {"enum": [*known_apis(), None]}
        shape = {} if kind is Measure else {"type": ["object", "null"]}
        return {**shape, "properties": keys | {"<<": {}}, "additionalProperties": False}
    return {"type": [_SIMPLE[kind], "null"]} if kind in _SIMPLE else {}
