"""Speaks the part of the Model Context Protocol that serves tools, over HTTP and over standard input and output."""

import json
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from harness.common.errors import CouldNotRun, HarnessError
from harness.common.json_data import as_text
from harness.protocols import ToolResult
from harness.providers.bodies import Body, mapping

VARIABLE = "HARNESS_MCP_URL"
_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")  # a newer client falls back to one of these
_NO_SUCH_METHOD, _INVALID_PARAMS = -32601, -32602
_EMPTY_LISTS = {
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}


async def respond(
    message: Body, tools: list[Body], call: Callable[[str, dict[str, Any]], Awaitable[ToolResult]]
) -> Body | None:
    """Returns the response to a JSON-RPC message, or None if it needs none."""
    if "id" not in message or "method" not in message:
        return None
    head, params = {"jsonrpc": "2.0", "id": message["id"]}, mapping(message.get("params"))
    result: Body
    match message["method"]:
        case "initialize":
            version = params.get("protocolVersion")
            result = {
                "protocolVersion": version if version in _VERSIONS else _VERSIONS[-1],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "prompt-harness", "version": "1"},
            }
        case "ping":
            result = {}
        case "tools/list":
            result = {"tools": tools}
        case "tools/call" if params.get("name") in [tool["name"] for tool in tools]:
            done = await call(params["name"], mapping(params.get("arguments")))
            result = {"content": [{"type": "text", "text": as_text(done.value)}], "isError": not done.ok}
            result |= {"structuredContent": done.value} if done.ok and isinstance(done.value, dict) else {}
        case "tools/call":
            return head | {"error": {"code": _INVALID_PARAMS, "message": f"Unknown tool: {params.get('name')}"}}
        case str(method) if method in _EMPTY_LISTS:
            result = {_EMPTY_LISTS[method]: []}
        case _:
            return head | {"error": {"code": _NO_SUCH_METHOD, "message": "Method not found"}}
    return head | {"result": result}


def relay_stdio(url: str | None) -> None:
    """Passes each line of standard input to the harness that runs the app, and prints each response."""
    url, opener = url or _inherited_url(), build_opener(ProxyHandler({}))
    for line in filter(bytes.strip, sys.stdin.buffer):
        try:
            with opener.open(Request(url, line, {"Content-Type": "application/json"})) as response:
                body = response.read()
        except (OSError, ValueError) as error:
            raise CouldNotRun(f"harness mcp cannot reach the harness that runs the app: {error}.") from None
        if body:
            sys.stdout.buffer.write(json.dumps(json.loads(body)).encode() + b"\n")
            sys.stdout.buffer.flush()


def _inherited_url() -> str:
    """MCP clients start a server with few of their own variables, so those of the processes above are read too."""
    import psutil

    if url := os.environ.get(VARIABLE):
        return url
    for parent in psutil.Process().parents():
        with suppress(psutil.Error):
            if url := parent.environ().get(VARIABLE):
                return url
    raise HarnessError(
        "harness mcp serves the mocked tools of an app that the harness has started. Have the app start it in the "
        'place of its MCP server, and list each tool under "mock" in variants.yaml, as in mock: {search: mcp}.'
    )
