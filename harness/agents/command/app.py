"""What the kinds of app have in common: their settings, and what can be known of them before they run."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from harness.agents.command.answers import passed_by_padding
from harness.agents.command.settings import Command, CommandSettings, RouteMock, files_in
from harness.common.errors import ConfigError
from harness.common.files import shown
from harness.config.templates.names import Use, require_defined
from harness.episode import EpisodeContext
from harness.prompting.roles import PreparedEpisode
from harness.protocols import Agent, AgentSource
from harness.types import Trace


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
        self.masks = settings.mask
        for tool, mock in settings.mock.items():
            if isinstance(mock, RouteMock) and not mentions(settings.uses, "backend_url"):
                raise ConfigError(
                    settings.at("mock", tool),
                    "the app is not told where this route is, so it would call its real back end. Pass it "
                    '{{ backend_url }} in "command" or "env".',
                )

    def may_run(self, tool: str) -> bool:
        return self.command.runs_itself(tool) or self.command.gets_calls_to(tool)

    def answers_by(self, tool: str) -> bool:
        return self.command.answers_by(tool)

    def mocks(self, tool: str) -> bool:
        return self.command.gets_calls_to(tool)

    def problems(self, prepared: PreparedEpisode, traces: Sequence[Trace]) -> Iterator[ConfigError]:
        if self.settings.answer != "output":
            yield from passed_by_padding(prepared.scenario, traces)

    def forgetting(self, prepared: PreparedEpisode) -> ConfigError:
        return ConfigError(
            self.settings.at("http" if self.settings.http else "command"),
            f"the user of {prepared.scenario.family} sends more than one message, and the app would not know of the "
            f"earlier ones. {self.ways_to_remember}",
        )

    def deadline(self, context: EpisodeContext) -> float:
        is_stated = "deadline" in self.settings.model_fields_set
        return self.settings.deadline if is_stated else min(self.settings.deadline, context.model_settings.deadline)


def mentions(uses: Sequence[Use], *names: str) -> bool:
    return any(use.name in names for use in uses)


def require_known(uses: Sequence[Use], prepared: PreparedEpisode, further: Collection[str]) -> None:
    known = dict.fromkeys([*prepared.start.context, *further])
    require_defined(list(uses), {**known, **prepared.scenario.scope, "factors": prepared.variant.levels})
