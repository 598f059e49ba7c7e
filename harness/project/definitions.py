"""Turns tool definitions, as OpenAI, Anthropic and MCP write them, into tools that then only need their rules."""

from pathlib import Path
from typing import Any

from harness.core.errors import BadFile, Where
from harness.core.located import Map, locate, plain
from harness.core.paths import inside
from harness.core.tables import Entry, read_json
from harness.project.parameters import Parameters
from harness.project.schema import as_list

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_HOLD_NO_ARGUMENTS = {"name", "description", "type", "strict", "title", "annotations", "cache_control", "_meta"}


def tools_from(source: Any, root: Path, folder: Path, where: Where) -> Map:
    """`source` lists definitions, or names JSON files that do."""
    tools = Map(where)
    for index, entry in enumerate(as_list(source)):
        at = locate(source, index) if isinstance(source, list) else where
        rows = read_json(inside(root, folder, entry, at)) if isinstance(entry, str) else [Entry(plain(entry), at)]
        for cells, place in rows:
            for definition in _definitions_in(cells):
                name, tool = _tool(definition, place)
                if name in tools:
                    raise BadFile(place, f'"{name}" is defined twice. Keep one.')
                tools.put(name, tool, at)
    return tools


def _definitions_in(data: Any) -> list[Any]:
    """A definition alone, or those of a request, of an MCP `tools/list` result, or of the response around that."""
    if isinstance(data, dict) and "name" not in data:
        for key in ("tools", "functions"):
            if isinstance(data.get(key), list):
                return list(data[key])
        if isinstance(data.get("result"), dict):
            return _definitions_in(data["result"])
    return [data]


def _tool(definition: Any, where: Where) -> tuple[str, Map]:
    function = definition.get("function", definition) if isinstance(definition, dict) else None
    if not (isinstance(function, dict) and isinstance(name := function.get("name"), str)):
        shape = '{"name": ..., "description": ..., "parameters": ...}, or has "input_schema" or "inputSchema"'
        kind = f'"{definition["type"]}" names no tool. ' if isinstance(function, dict) and "type" in definition else ""
        raise BadFile(where, f"{kind}A tool definition looks like {shape}.")
    tool = Map(where)
    tool.put("about", function.get("description") or "", where)
    try:
        tool.put("defined", _parameters(function, definition), where)
    except ValueError as error:
        raise BadFile(where, f'the tool "{name}": {error}.') from None
    return name, tool


def _parameters(function: dict[str, Any], definition: dict[str, Any]) -> Parameters | None:
    given = [holder[key] for holder in (function, definition) for key in _SCHEMA_KEYS if holder.get(key)]
    if given:
        return Parameters(given[0])
    unknown = [key for key, value in function.items() if value and key not in _HOLD_NO_ARGUMENTS]
    if function.get("type", "function") != "function":
        unknown.append("type")
    if unknown and not any(key in function for key in _SCHEMA_KEYS):
        keys = ", ".join(f'"{key}"' for key in _SCHEMA_KEYS)
        raise ValueError(
            f'its arguments cannot be found, and "{unknown[0]}" is not understood. Put them under one of {keys}'
        )
    return None
