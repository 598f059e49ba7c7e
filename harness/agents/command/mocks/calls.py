"""Answers the calls that an app makes to its mocked tools in one episode, and pairs them with the model's."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from harness.agents.command.settings import Command
from harness.common.errors import ConfigError, UnknownTool
from harness.common.json_data import as_text, digest
from harness.common.phrases import listed
from harness.config.tools import ToolDef
from harness.episode import EpisodeContext
from harness.parsing.calls import ParsedCall, resolve
from harness.parsing.surroundings import Untyped
from harness.protocols import ToolResult
from harness.providers.bodies import mapping
from harness.types import ToolCall, Turn

_SECONDS_FOR_EARLIER = 0.5


class _Asked(NamedTuple):
    """Holds a call of the model's that the app has not made yet."""

    call: ParsedCall
    turn: Turn


class MockedTools:
    def __init__(self, context: EpisodeContext, command: Command, end: Callable[[Exception], None]) -> None:
        """`end` is given whatever ends the episode inside a call."""
        self.end, self.count = end, 0
        self._context, self._command, self._scenario = context, command, context.prepared.scenario
        self._asked: list[_Asked] = []
        self.made: set[str] = set()  # a digest of each call of the model's that the app made
        self._advanced = asyncio.Event()

    def expect(self, call: ParsedCall, turn: Turn) -> None:
        """Notes a call of the model's. It goes to the app even if it is invalid, and then counts as that."""
        self._require_simulated(call.own_name)
        if call.problem:
            self._context.note_unmade(call, turn, "invalid")
        self._asked.append(_Asked(call, turn))

    @property
    def unmade(self) -> dict[str, str]:
        """Returns the tool of each valid call that the app has not made, by the call's digest."""
        return {digest([call.name, call.args]): call.name for call, _ in self._asked if not call.problem}

    def note_unmade(self) -> None:
        for call, turn in self._asked:
            if not call.problem:
                self._context.note_unmade(call, turn, "dropped")
        self._asked = []

    def argument_names(self, name: str) -> list[str]:
        """Returns those that the scenario declares, and any others that the model gave."""
        declared = self._scenario.file.tools[name].args if name in self._scenario.file.tools else ()
        given = (key for call, _ in self._asked if call.own_name == name for key in mapping(call.args))
        return list(dict.fromkeys([*declared, *given]))

    async def call(self, name: str, args: dict[str, Any]) -> ToolResult:
        self.count += 1
        try:
            self._require_simulated(name)
            return await self._call(name, args)
        except Exception as error:  # it is raised again where the episode runs
            self.end(error)
            return ToolResult(False, f"The episode is over: {error}")

    def refuse_result(self, name: str, kind: str, problem: str) -> None:
        """Ends the episode, since a rule's answer cannot become what the tool's function returns."""
        why = " ".join(problem.partition("For further information")[0].split())[:300]
        text = f'the function behind {name} returns {kind or "an object"}, so "say" must give its fields. ({why})'
        self.end(ConfigError(self._scenario.file.at("tools", name), text))

    def _require_simulated(self, name: str) -> None:
        if name not in self._scenario.file.tools:
            raise UnknownTool(
                f'"{name}" was called, a mocked tool for which {self._scenario.family} has no rules. '
                'Add it under "tools" in the scenario.'
            )

    async def _call(self, name: str, args: dict[str, Any]) -> ToolResult:
        context, settings = self._context, self._scenario.file.tools[name]
        tool = ToolDef(name, "", settings.args, name, parameters=settings.parameters, null_omits=True)
        asked = await self._in_its_turn(name, args)
        args = self._as_declared(tool, args, asked)
        own = args if settings.takes_further_arguments else {key: args[key] for key in args if key in tool.args}
        made, turn = (
            resolve(ToolCall(name, own), {name: tool}, repair=False),
            asked.turn if asked else context.last_turn,
        )
        if made.problem:
            if turn and not (asked and asked.call.problem):
                context.note_unmade(made, turn, "invalid")
            return ToolResult(False, made.problem)
        further = {key: args[key] for key in mapping(asked.call.args if asked else None) if key in args.keys() - own}
        return await context.simulate(context.begin(name, further | made.args, turn))

    async def _in_its_turn(self, name: str, args: dict[str, Any]) -> _Asked | None:
        """Returns the model's call that this one carries out.

        An app may make a reply's calls side by side. They get a moment to fall into the reply's order, on which
        results may hang.
        """

        def agreement(asked: _Asked) -> tuple[int, int]:
            theirs = mapping(asked.call.args)
            return sum(as_text(theirs[key]) == as_text(args[key]) for key in theirs.keys() & args.keys()), asked.turn.id

        def best() -> _Asked | None:
            return max((each for each in self._asked if each.call.own_name == name), key=agreement, default=None)

        def is_next(asked: _Asked) -> bool:
            earlier = self._asked[: self._asked.index(asked)]
            return not any(each.turn.id == asked.turn.id and not each.call.problem for each in earlier)

        with suppress(TimeoutError):
            while (asked := best()) and not is_next(asked):
                await asyncio.wait_for(self._advanced.wait(), _SECONDS_FOR_EARLIER)
        if asked := best():
            self._asked.remove(asked)
            self.made.add(digest([asked.call.name, asked.call.args]))
        self._advanced.set()
        self._advanced = asyncio.Event()
        return asked

    def _as_declared(self, tool: ToolDef, args: dict[str, Any], asked: _Asked | None) -> dict[str, Any]:
        """Returns the arguments under the scenario's names. The app may call one otherwise, or have made text of it."""
        args, theirs = dict(args), mapping(asked.call.args if asked else None)
        for key in (key for key in tool.args if key not in args):
            others = [other for other in args if other not in tool.args]
            if renamed := [other for other in others if key in theirs and as_text(args[other]) == as_text(theirs[key])]:
                args[key] = args.pop(renamed[0])
            elif not tool.args[key].optional and others and (key in theirs or not asked):
                raise ConfigError(
                    self._command.settings.at("mock", tool.name),
                    f'the app called {tool.name} with {listed(args)}, and {self._scenario.family} needs "{key}". '
                    "Use the same names in both.",
                )
        given = {key: value for key, value in args.items() if value is not None or not _may_be_left_out(tool, key)}
        return {
            key: Untyped(value) if isinstance(value, str) and key in tool.args else value
            for key, value in given.items()
        }


def _may_be_left_out(tool: ToolDef, key: str) -> bool:
    return key not in tool.args or (tool.args[key].optional and tool.args[key].misfit(None) is not None)
