"""What the kinds of app have in common: their settings, and what can be known of them before they run."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import ClassVar

from harness.agents.command.answers import passed_by_padding
from harness.agents.command.mocks.functions import require_functions
from harness.agents.command.settings import Command, CommandSettings, RouteMock, files_in
from harness.common.errors import ConfigError
from harness.common.files import shown
from harness.common.json_data import as_text
from harness.config.templates.names import Use, mentions, require_defined
from harness.episode import EpisodeContext
from harness.prompting.roles import PreparedEpisode
from harness.protocols import Agent, AgentSource
from harness.types import Notice, Trace

_SINGLE_BRACES = re.compile(r"(?<![{$])\{(task|history|session|port|backend_url|mcp_url)\}(?!\})")


class AppAgent(Agent):
    writes_requests = True
    ways_to_remember: ClassVar[str]

    def __init__(self, settings: CommandSettings, source: AgentSource) -> None:
        if not (folder := Path(os.path.normpath(source.root / settings.cwd))).is_dir():
            hint = '"cwd" starts at the project\'s root.'
            raise ConfigError(settings.at("cwd"), f"there is no folder {shown(folder)}. {hint}")
        self.settings, self.command, self.folder = settings, Command(settings, folder, source.key_variables), folder
        self.variables = {name: value.source for name, value in settings.env.items() if not value.uses}
        self.entry_points = files_in([word.source for word in (*settings.command, *settings.env.values())], folder)
        self.masks, self._has_checked_mocks = settings.mask, False
        http = settings.http
        templates = [*settings.command, *settings.env.values(), *([http.url, http.body] if http else ())]
        if found := _SINGLE_BRACES.search(as_text([each.source for each in templates if each])):
            problem = f"{found[0]} would be passed on as it stands. Here, write {{{{ {found[1]} }}}}."
            raise ConfigError(settings.at("http" if http else "command"), problem)
        for tool, mock in settings.mock.items():
            if isinstance(mock, RouteMock) and not mentions(settings.uses, "backend_url"):
                raise ConfigError(
                    settings.at("mock", tool),
                    "the app is not told where this route is, so it would call its real back end. Pass it "
                    '{{ backend_url }} in "command" or "env".',
                )

    def require_mocks(self) -> None:
        if not self._has_checked_mocks:
            require_functions(self.command, self.entry_points)
            self._has_checked_mocks = True

    def may_run(self, tool: str) -> bool:
        return self.command.runs_itself(tool) or self.command.gets_calls_to(tool)

    def answers_by(self, tool: str) -> bool:
        return self.command.answers_by(tool)

    def mocks(self, tool: str) -> bool:
        return self.command.gets_calls_to(tool)

    def problems(self, prepared: PreparedEpisode, traces: Sequence[Trace]) -> Iterator[ConfigError]:
        if self.settings.answer != "output":
            yield from passed_by_padding(prepared.scenario, traces)
        if traces and (prepared.scenario.file.user or prepared.scenario.persona is not None) and not self.remembers:
            yield self.forgetting(prepared)

    def warnings(self, prepared: PreparedEpisode, traces: Sequence[Trace]) -> Iterator[Notice]:
        settings, tools = self.settings, prepared.scenario.file.tools
        proxied = [name for name in tools if not self.mocks(name)]
        for name in (name for name in settings.mock if name not in tools):
            if near := get_close_matches(name, proxied, n=1, cutoff=0.8):
                text = f'{prepared.scenario.family} has no tool "{name}", and its "{near[0]}" is not mocked'
                yield Notice("mock_unused", f"{settings.at('mock', name)}: {text}. Did you mean that?")
        answers = [turn.finish.value for trace in traces for turn in trace.turns if turn.finish]
        if isinstance(settings.answer, re.Pattern) and answers and not any(answers):
            text = "this pattern found no answer in what the app made of the scripted replies"
            yield Notice("answer_empty", f"{settings.at('answer')}: {text}.")

    @property
    def remembers(self) -> bool:
        """Says whether it can know of the earlier messages of a conversation."""
        return mentions(self.settings.uses, "history", "session")

    def forgetting(self, prepared: PreparedEpisode) -> ConfigError:
        return ConfigError(
            self.settings.at("http" if self.settings.http else "command"),
            f"the user of {prepared.scenario.family} sends more than one message, and the app would not know of the "
            f"earlier ones. {self.ways_to_remember}",
        )

    def deadline(self, context: EpisodeContext) -> float:
        is_stated = "deadline" in self.settings.model_fields_set
        return self.settings.deadline if is_stated else min(self.settings.deadline, context.model_settings.deadline)


def require_known(uses: Sequence[Use], prepared: PreparedEpisode, further: Collection[str]) -> None:
    known = dict.fromkeys([*prepared.start.context, *further])
    require_defined(list(uses), {**known, **prepared.scenario.scope, "factors": prepared.variant.levels})
