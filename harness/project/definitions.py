"""Turns OpenAI tool definitions into a scenario's tools, which then only need their rules."""

from pathlib import Path
from typing import Any

from harness.core.errors import BadFile, Where
from harness.core.located import Map, locate, plain
from harness.core.paths import inside
from harness.core.tables import Entry, read_json
from harness.project.arguments import OPTIONAL
from harness.project.schema import as_list

_MAX_DEPTH = 30


def tools_from(source: Any, root: Path, folder: Path, where: Where) -> Map:
    """`source` lists definitions, or names JSON files that do."""
    tools = Map(where)
    for index, entry in enumerate(as_list(source)):
        at = locate(source, index) if isinstance(source, list) else where
        rows = read_json(inside(root, folder, entry, at)) if isinstance(entry, str) else [Entry(plain(entry), at)]
        if len(rows) == 1 and isinstance(rows[0].cells, dict) and isinstance(rows[0].cells.get("tools"), list):
            rows = [Entry(item, rows[0].where) for item in rows[0].cells["tools"]]
        for definition, place in rows:
            name, tool = _tool(definition, place)
            if name in tools:
                raise BadFile(place, f'"{name}" is defined twice. Keep one.')
            tools.put(name, tool, at)
    return tools


def _tool(definition: Any, where: Where) -> tuple[str, Map]:
    try:
        function = definition.get("function", definition)
        parameters = function.get("parameters") or {}
        name, required = function["name"] + "", parameters.get("required") or []
        schemas = {key: _inlined(schema, parameters, 0) for key, schema in parameters.get("properties", {}).items()}
        args = Map(where)
        for key, schema in schemas.items():
            args.put(key, {**schema} if key in required else {**schema, OPTIONAL: True}, where)
    except RecursionError:
        raise BadFile(where, "this definition's schema refers to itself. Write it out to a fixed depth.") from None
    except (AttributeError, KeyError, TypeError):
        shape = '{"type": "function", "function": {"name": ..., "description": ..., "parameters": ...}}'
        raise BadFile(where, f"a tool definition looks like {shape}.") from None
    tool = Map(where)
    tool.put("about", function.get("description") or "", where)
    tool.put("args", args, where)
    return name, tool


def _inlined(schema: Any, root: dict[str, Any], depth: int) -> Any:
    """Each argument is checked alone, so it cannot keep a reference to the schema around it."""
    if depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(schema, list):
        return [_inlined(item, root, depth + 1) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(reference := schema.get("$ref"), str):
        target = root
        for key in reference.removeprefix("#").split("/")[1:]:
            target = target[key]
        rest = {key: value for key, value in schema.items() if key != "$ref"}
        return _inlined({**target, **rest}, root, depth + 1)
    return {key: _inlined(value, root, depth + 1) for key, value in schema.items()}
