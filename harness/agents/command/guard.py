"""Keeps an app's real tools from running where a call is written as text, or is made by the provider."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from harness.agents.command.app_tools import is_output_tool
from harness.agents.command.settings import Command
from harness.common.errors import UnknownTool
from harness.common.phrases import listed
from harness.common.redaction import replaced, with_texts
from harness.parsing.parser import ParseResult
from harness.prompting.roles import PreparedEpisode
from harness.providers.api import ModelAPI
from harness.providers.bodies import Body
from harness.providers.hosted_tools import acting_tools
from harness.types import SYSTEM_ROLES

CODE = "code"
_TEXT_KEYS = ("content", "text", "failed_generation")
_ARGUMENTS = r"""["'](?:args|arguments|parameters|params|input|action_input|tool_input)["']\s*:"""
_LABEL = r"^\W{0,6}(?:action|tool|function|call|command|invoke)[\w ]{0,8}"
_CALLS = (
    r"(?<!\w)NAME(?:\((?!s\))|\[)",
    rf"{_LABEL}[:*`\s]{{1,8}}NAME[*`\s]*(?:$|\{{|,? ?Action Input)",
    r"""<NAME[\s>/]|<[\w:|]*(?:tool|function|action|name|invoke)[^<>]{0,20}[>=]["'\s]*NAME(?!\w)""",
    r"(?:functions\.|\[TOOL_CALLS\]\s*)NAME(?!\w)",
)
_PERHAPS_CALLS = (rf"{_LABEL}\W{{1,8}}NAME(?!\w)", r"""(?<!\w)NAME(?:(?:["']\s*:)?\s*\{|\s+--\w|\s+\w+=)""")
_REACT = re.compile(
    r"Action\W{0,6}:[\s*`]{0,8}([\w.-]+)[^\n]{0,200}\s{0,20}\W{0,4}Action Input|Action\W{0,6}: *(\w+)\["
)
_PROGRAM = re.compile(r"<code>|```(?:py|python|tool_code)\b")
_BEFORE_A_NOUN = r"(?i:\b(?:an?|the|this|that|your|my|our|their|his|her|no|any|full|partial|about|of|for)\s+)"


def texts_in(whole: Any, key: str = "") -> Iterator[str]:
    """Yields what the model wrote as text, in every choice of a reply."""
    if isinstance(whole, str) and key in _TEXT_KEYS:
        yield whole
    elif isinstance(whole, dict):
        for name, value in whole.items():
            yield from texts_in(value, name)
    elif isinstance(whole, list):
        for item in whole:
            yield from texts_in(item, key)


def named_in(text: str, tools: Collection[str]) -> list[str]:
    return [name for name in tools if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE)]


def called_in(text: str, tools: Collection[str]) -> list[str]:
    """Returns the tools whose name stands in the text as it does in a call, in one of the usual syntaxes."""
    keys = r"\w*(?:tool|function)\w*" + (r"|name|action|command|type" if re.search(_ARGUMENTS, text) else "")
    in_json = rf"""["'](?:{keys})["']\s*:\s*["'](?:\w+\.)?NAME["']"""
    return _written_as([*_CALLS, in_json], text, tools)


def perhaps_called_in(text: str, tools: Collection[str]) -> list[str]:
    """Returns those whose name stands as it might in a call, and also in a plan or in a router's answer."""
    return _written_as(_PERHAPS_CALLS, text, tools)


def _written_as(syntaxes: Collection[str], text: str, tools: Collection[str]) -> list[str]:
    pattern, flags = "|".join(syntaxes), re.IGNORECASE | re.MULTILINE
    return [name for name in named_in(text, tools) if re.search(pattern.replace("NAME", re.escape(name)), text, flags)]


def echoed_in(text: str, instructions: str, tools: Collection[str]) -> list[str]:
    """Returns the tools that the app's instructions name, and that the reply names too, and not as a plain noun."""
    spellings = [(name, rf"(?<!\w){re.escape(each)}(?!\w)") for name in tools for each in (name, name.upper())]
    return [
        name
        for name, word in spellings
        if re.search(word, instructions) and re.search(word, re.sub(_BEFORE_A_NOUN + word, "", text))
    ]


def other_call_in(text: str, request: Body) -> str | None:
    """Returns the name of any tool that a ReAct reply calls, or CODE for the program of an agent that runs code."""
    if found := _REACT.search(text):
        return found[1] or found[2]
    awaits_a_result = "Observation" in str(request.get("stop") or request.get("stop_sequences"))
    return CODE if awaits_a_result and _PROGRAM.search(text) else None


class Aliases:
    """Gives the app a reply in which tools have names that it cannot run. Everyone else sees the real names."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def applied(self, whole: Any, tools: Collection[str], key: str = "") -> Any:
        if isinstance(whole, str) and key in _TEXT_KEYS:
            names = "|".join(map(re.escape, sorted(tools, key=len, reverse=True)))
            return re.sub(rf"(?<!\w)(?:{names})(?!\w)", self._alias, whole, flags=re.IGNORECASE)
        if isinstance(whole, dict):
            return {name: self.applied(value, tools, name) for name, value in whole.items()}
        return [self.applied(item, tools, key) for item in whole] if isinstance(whole, list) else whole

    def _alias(self, found: re.Match[str]) -> str:
        known = {name: alias for alias, name in self._names.items()}
        alias = known.get(found[0], f"withheld_{len(known)}_")
        self._names[alias] = found[0]
        return alias

    def undone(self, data: Any) -> Any:
        return with_texts(data, lambda text: replaced(text, self._names)) if self._names else data


_HOW_TO_SAY = (
    'If the app reads its calls from text, put its tools under "mock" in variants.yaml, or say how calls are written '
    'under "reply", as in reply: {format: react}. '
    "If it makes only native calls, write reply: {format: tool_calls}."
)


class ToolGuard:
    """Watches the requests and replies of one episode."""

    def __init__(self, prepared: PreparedEpisode, command: Command) -> None:
        self.aliases = Aliases()
        self._prepared, self._command, role = prepared, command, prepared.start
        simulated = {*prepared.scenario.file.tools, *(tool.name for tool in role.tools if tool.simulated)}
        self.proxied = {name for name in simulated if not command.gets_calls_to(name)}
        self._reads_text = role.format.calls_tools and not role.format.native
        self._is_declared = role.format.calls_tools and prepared.variant.states_format
        self._has_offered = self._has_offered_own = False
        self._renamed: list[str] = []

    def see_request(self, body: Body, api: ModelAPI) -> None:
        """Raises if the provider would run a tool that can act, and the user has not allowed it."""
        offered, allows = api.tools(body), self._command.runs_itself
        self._has_offered |= not self.proxied.isdisjoint(offered)
        # The scenario's tools may lie behind a hand-off, or be offered only after a mocked one has been called.
        self._has_offered_own |= any(allows(name) or name in self._command.settings.mock for name in offered)
        for tool in acting_tools(body):
            if not (allows(tool.name) or allows(tool.kind) or (tool.limited_to and all(map(allows, tool.limited_to)))):
                raise UnknownTool(
                    f'The app has its provider run "{tool.name}" ({tool.kind}), which can act in the real world, so '
                    f'the request was not sent. If it may, add "{tool.name}" under "real_tools" in variants.yaml.'
                )

    def may_call(self, text: str, unreadable: ParseResult, offered: Collection[str]) -> bool:
        """Returns whether an unreadable reply may hold a call that the app must not get."""
        if self._reads_text:
            return bool(named_in(text, self.proxied))
        if self._command.settings.mock or self._command.settings.output_tools:
            return bool(
                named_in(text, self.proxied | {name for name in offered if not self._command.gets_calls_to(name)})
            )
        return "call_in_content" in unreadable.faults or bool(called_in(text, self.proxied))

    def defused(self, whole: Body, request: Body, api: ModelAPI, *, is_understood: bool) -> Body:
        """Returns the reply as the app may have it. Raises if it may hold a call that the harness cannot read."""
        text = "\n".join(texts_in(whole))
        if not self._reads_text:
            self._refuse_calls_in(text, request, api)
        if is_understood and self._is_declared and not self._reads_text:
            return whole
        suspects = called_in(text, self.proxied) if is_understood else named_in(text, self.proxied)
        self._renamed += suspects if is_understood else []
        safe: Body = self.aliases.applied(whole, suspects) if suspects else whole
        return safe

    def _refuse_calls_in(self, text: str, request: Body, api: ModelAPI) -> None:
        offered, is_trusted = api.tools(request), self._has_offered and self._is_declared
        called = [] if is_trusted else called_in(text, self.proxied.difference(offered))
        is_unexplained = not (self._has_offered or self._is_declared)
        if is_unexplained and not called:
            called = perhaps_called_in(text, self.proxied)
        if is_unexplained and not (called or offered):
            messages = [each.text for each in api.read_request(request).messages if each.role != "assistant"]
            called = echoed_in(text, "\n".join(messages).replace(self._prepared.first_message, ""), self.proxied)
        name = None if offered or is_trusted else other_call_in(text, request)
        has_mocks = bool(self._command.settings.mock)
        unmocked = self._unmocked_in(text, request, api) if name == CODE else []
        if name == CODE and has_mocks and not unmocked:
            return
        if name == CODE and (called or has_mocks or not self._command.runs_itself(name)):
            raise UnknownTool(
                "A reply is a program, which the app would run with its real tools, so the app did not get it. "
                'Put every tool of an agent that runs code under "mock" in variants.yaml.'
                + (f" These are not: {listed(unmocked)}." if unmocked else "")
            )
        if called:
            raise UnknownTool(
                f'A reply may call "{called[0]}" in its text, and its request did not offer that tool. The app '
                f"did not get the reply, since it might have run the real one. {_HOW_TO_SAY}"
            )
        if name and not (self._command.runs_itself(name) or self._command.gets_calls_to(name)):
            raise UnknownTool(
                f'A reply calls "{name}" in its text, which the harness does not simulate, so the app did not get it. '
                'Add the tool to the scenario and say how calls are written under "reply" in variants.yaml, or add it '
                'under "real_tools" there if the app may really run it.'
            )

    def _unmocked_in(self, program: str, request: Body, api: ModelAPI) -> list[str]:
        """Returns the tools that a program names and the app must not run. Its prompt declares them as functions."""
        prompt = "\n".join(each.text for each in api.read_request(request).messages if each.role in SYSTEM_ROLES)
        command, declared = self._command, re.findall(r"^def (\w+)\(", prompt, re.MULTILINE)
        own = {name for name in declared if not (command.gets_calls_to(name) or command.runs_itself(name))}
        return named_in(program, self.proxied | {name for name in own if not is_output_tool(name)})

    def require_tools_offered(self, detail: str) -> None:
        """Raises if the scenario's tools were out of the model's reach, as when the app asks another server."""
        if self.proxied and not (self._has_offered or self._has_offered_own or self._is_declared):
            raise UnknownTool(
                f"No request offered the tools of {self._prepared.scenario.family} ({listed(self.proxied)}), so they "
                f"were not simulated. Check their names, and that the app asks no other server. {_HOW_TO_SAY}{detail}"
            )

    def excuse_failure(self, detail: str) -> None:
        """Raises if the app may have failed through the harness's doing, and not through its prompt's."""
        self.require_tools_offered(f" In the end, {detail}")
        if self._renamed:
            raise UnknownTool(
                f'An answer looked like a call to "{self._renamed[0]}", so the app got it with another name for that '
                f"tool. Then {detail.rstrip('.')}. {_HOW_TO_SAY}"
            )
