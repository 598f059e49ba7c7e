"""Recognizes the tools that a provider runs itself, such as web search and remote MCP servers."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from harness.common.json_data import as_text
from harness.common.redaction import redact
from harness.providers.bodies import mapping, mappings, text_in
from harness.types import HostedCall

_RUN_BY_THE_APP = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|(?:computer|bash|text_editor|memory|browser_toolset)(?:_\w+)?"
)
# These read, or work inside the provider's sandbox. A kind that is in neither list is taken to be able to act.
_CHANGE_NOTHING = re.compile(
    r"(?:openrouter:)?(?:web_search|web_fetch|x_search|browser_search|google_search|file_search|tool_search|video_read"
    r"|code_interpreter|code_execution|programmatic_tool_calling|image_generation|advisor|clock|wait)(?:_\w+)?"
)
_LONGEST_RESULT = 2_000


class ActingTool(NamedTuple):
    """Names a hosted tool that can change something. `limited_to` lists a server's tools, if the request names them."""

    name: str
    kind: str
    limited_to: tuple[str, ...] = ()


def acting_tools(request: dict[str, Any]) -> Iterator[ActingTool]:
    for server in mappings(request.get("mcp_servers")):
        allowed = mapping(server.get("tool_configuration")).get("allowed_tools")
        yield ActingTool(str(server.get("name")), "mcp", _names(allowed))
    for server in (server for tool in mappings(request.get("tools")) for server in mappings(tool.get("mcpServers"))):
        yield ActingTool(str(server.get("name")), "mcp")
    for holder in (request, *mappings(request.get("input"))):
        for tool in mappings(holder.get("tools")) if holder.get("type") != "mcp_list_tools" else ():
            if can_act(tool) and tool["type"] != "mcp_toolset":  # which only refers to one of the servers above
                name = tool.get("server_label") or tool.get("name") or tool["type"]
                yield ActingTool(str(name), tool["type"], _names(tool.get("allowed_tools")))


def is_hosted(tool: dict[str, Any]) -> bool:
    kind = tool.get("type")
    if kind == "shell":
        return mapping(tool.get("environment")).get("type") not in (None, "local")
    return isinstance(kind, str) and not _RUN_BY_THE_APP.fullmatch(kind)


def can_act(tool: dict[str, Any]) -> bool:
    has_network = mapping(mapping(tool.get("container")).get("network_policy")).get("type") not in (None, "disabled")
    return is_hosted(tool) and (has_network or not _CHANGE_NOTHING.fullmatch(tool["type"]))


def _names(allowed: Any) -> tuple[str, ...]:
    names = mapping(allowed).get("tool_names", allowed)
    return tuple(map(str, names)) if isinstance(names, list) else ()


def hosted_call(name: str, arguments: Any, result: Any) -> HostedCall:
    if isinstance(result, list) and all("text" in mapping(part) for part in result):
        result = text_in(result)
    elif isinstance(result, list):
        result = [
            {k: v for k, v in each.items() if k != "encrypted_content"} if isinstance(each, dict) else each
            for each in result
        ]
    return HostedCall(name, as_text(arguments), redact(as_text(result))[:_LONGEST_RESULT])
