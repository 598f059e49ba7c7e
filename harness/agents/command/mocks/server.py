"""Serves the mocked tools to one process of an app: to its rewritten functions, as its back end, and over MCP."""

import json
import os
import secrets
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.agents.command.mocks import mcp
from harness.agents.command.mocks.calls import MockedTools
from harness.agents.command.settings import MCP, Command, FunctionMock, RouteMock
from harness.agents.command.stand_ins import StandIns
from harness.agents.isolation import harness_mocks
from harness.common.errors import UnknownTool
from harness.common.json_data import as_text, load_json, to_json
from harness.common.loopback import serving
from harness.config.templates.names import mentions
from harness.parsing import schemas
from harness.prompting.roles import PreparedEpisode
from harness.protocols import ToolResult
from harness.providers.bodies import Body, mapping

if TYPE_CHECKING:
    from aiohttp import web


def mcp_tools(command: Command, prepared: PreparedEpisode) -> list[Body]:
    """Returns the definitions that the scenario gives the tools that are mocked as an MCP server's."""
    tools = [tool for tool in prepared.start.tools if command.settings.mock.get(tool.target) == MCP]
    written = [(tool.target, schemas.definition(tool, is_strict=False)["function"]) for tool in tools]
    return [
        {"name": name, "description": each["description"], "inputSchema": each["parameters"]} for name, each in written
    ]


class MockServer:
    def __init__(self, command: Command, prepared: PreparedEpisode, stand_ins: StandIns) -> None:
        self.address, self.stray_calls = "", 0
        self.tools: MockedTools | None = None  # of the episode that is under way
        self._command, self._mocks, self._stand_ins = command, command.settings.mock, stand_ins
        self._mcp_tools, self._own_path = mcp_tools(command, prepared), f"/.harness/{secrets.token_hex(16)}"
        self._in_place: set[str] = set()
        self._missed: set[str] = set()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        if not (self._mocks or mentions(self._command.settings.uses, "backend_url", "mcp_url")):
            yield
            return
        async with serving(self._handle) as self.address:
            self._stand_ins.hide(self.address, "http://backend.invalid")
            self._stand_ins.hide(self._own_path, "")
            yield

    @property
    def mcp_url(self) -> str:
        return f"{self.address}{self._own_path}/mcp"

    def variables_for_new_process(self) -> dict[str, str]:
        """Returns the environment variables that lead to the mocks. The process must then show that it has them."""
        self._in_place.clear()
        variables = {mcp.VARIABLE: self.mcp_url} if MCP in self._mocks.values() else {}
        folder = os.path.realpath(self._command.folder)
        if functions := {
            tool: [os.path.realpath(Path(folder, mock.file)), mock.name]
            for tool, mock in self._mocks.items()
            if isinstance(mock, FunctionMock)
        }:
            facts = {"port": urlsplit(self.address).port, "path": self._own_path, "folder": folder}
            variables[harness_mocks.VARIABLE] = json.dumps(facts | {"functions": functions})
        return variables

    def require_in_place(self, called: Collection[str] = ()) -> None:
        """Raises unless every function is replaced, and the app has our MCP server for those of these tools."""
        for tool, mock in self._mocks.items():
            where = self._command.settings.at("mock", tool)
            if isinstance(mock, FunctionMock) and (tool not in self._in_place or tool in self._missed):
                raise UnknownTool(
                    f"{where}: {mock.name} could not be replaced, so the app was given no reply. The app must be a "
                    f"Python that imports {mock.file} from its source, keeps PYTHONPATH, and runs without -S, -E or -I."
                )
            if mock == MCP and tool in called and tool not in self._in_place:
                raise UnknownTool(
                    f'{where}: the model called "{tool}", and the app did not get that call, since it has not '
                    "connected to the harness's MCP server. Point it at {{ mcp_url }}, or have it start `harness mcp`."
                )

    async def _handle(self, request: "web.BaseRequest") -> "web.Response":
        from aiohttp import web

        text = self._stand_ins.steady((await request.read()).decode(errors="replace"))
        if not request.path.startswith(f"{self._own_path}/"):
            status, data = await self._as_back_end(request, text)
        elif request.method != "POST":
            status, data = 405, None
        elif (step := request.path.removeprefix(f"{self._own_path}/").rstrip("/")) == "mcp":
            status, data = await self._as_mcp(_json_or_none(text))
        else:
            status, data = 200, await self._for_function(step, mapping(_json_or_none(text)))
        body = "" if data is None else self._stand_ins.actual(data if isinstance(data, str) else to_json(data))
        is_text = isinstance(data, str) and not isinstance(_json_or_none(data), dict | list)
        return web.Response(status=status, text=body, content_type="text/plain" if is_text else "application/json")

    async def _call(self, name: str, args: dict[str, Any]) -> ToolResult:
        if not self.tools:
            self.stray_calls += 1
            return ToolResult(False, f"{name} is mocked, and so it can be called only during an episode.")
        return await self.tools.call(name, args)

    async def _for_function(self, step: str, message: Body) -> Any:
        if step == "arguments":
            return self.tools.argument_names(message["tool"]) if self.tools else []
        if step == "call":
            result = await self._call(str(message.get("tool")), mapping(message.get("args")))
            return {"ok": result.ok, "value": result.value if result.ok else as_text(result.value)}
        if step == "misfit" and self.tools:
            self.tools.refuse_result(message["tool"], message["kind"], message["problem"])
        elif step in ("replaced", "missed"):
            (self._in_place if step == "replaced" else self._missed).update(message["tools"])
        return {}

    async def _as_mcp(self, message: Any) -> tuple[int, Any]:
        if not isinstance(message, dict):
            return 400, {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Parse error"}}
        self._in_place.update(tool for tool, mock in self._mocks.items() if mock == MCP)
        response = await mcp.respond(message, self._mcp_tools, self._call)
        return 200 if response else 202, response

    async def _as_back_end(self, request: "web.BaseRequest", text: str) -> tuple[int, Any]:
        routes = [(tool, mock) for tool, mock in self._mocks.items() if isinstance(mock, RouteMock)]
        path = self._stand_ins.steady(request.rel_url.raw_path)
        for tool, route in sorted(routes, key=lambda each: len(each[1].parameters)):
            if route.method == request.method and (found := route.path.fullmatch(path)):
                is_form = request.content_type == "application/x-www-form-urlencoded" and _json_or_none(text) is None
                fields = [*request.query.items(), *(parse_qsl(text, keep_blank_values=True) if is_form else ())]
                body = {} if is_form or not text.strip() else _json_or_none(text)
                args = _gathered(fields, self._stand_ins) | (body if isinstance(body, dict) else {"body": body or text})
                result = await self._call(
                    tool, args | dict(zip(route.parameters, map(unquote, found.groups()), strict=True))
                )
                return (200, result.value) if result.ok else (400, result.value)
        problem = f'The app asked its back end for {request.method} {path}, which no route under "mock" has.'
        if self.tools:
            self.tools.end(UnknownTool(f"{problem} Add that route, and a tool for it to the scenario."))
        return 404, {"error": problem}


def _gathered(fields: list[tuple[str, str]], stand_ins: StandIns) -> dict[str, Any]:
    """A name that is given several times has a list of values."""
    values: dict[str, list[str]] = {}
    for name, value in fields:
        values.setdefault(name, []).append(stand_ins.steady(value))
    return {name: each[0] if len(each) == 1 else each for name, each in values.items()}


def _json_or_none(text: str) -> Any:
    try:
        return load_json(text)
    except (ValueError, RecursionError):
        return None
