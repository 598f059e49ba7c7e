"""Holds the texts of an agent that a writer may change, and makes an agent of any candidate, in memory."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from harness.common.concurrency import wait_for
from harness.common.errors import ConfigError, HarnessError
from harness.common.files import read_text
from harness.common.yaml_files import as_yaml
from harness.config.experiment import Experiment
from harness.config.prompt import Variant
from harness.config.role import ToolPatch
from harness.config.scenario import Scenario
from harness.config.tools import tools_for
from harness.improve.optimize.as_sent import SentText
from harness.improve.optimize.copying import Cases
from harness.improve.optimize.in_files import FileText, texts_in_files
from harness.improve.optimize.prose import Prose, Rejected, plain_text
from harness.improve.rendering import first_turns
from harness.improve.rewriting import Rewrite, instructions_in
from harness.prompting.conversation import prepare
from harness.providers.api import ModelRequest, known_apis

AS_SENT, TOOLS = "system_prompt.txt", "tools.yaml"
_TOOL = "the description of the tool {}"
_MOST_GROWTH = 8_000  # characters
_SAMPLES, _SAMPLES_OF_AN_APP = 50, 6

Candidate = dict[str, str]
"""A candidate has a text for each of the editor's components."""


class EditedAgent(NamedTuple):
    variant: Variant
    rewrite: Rewrite | None = None  # of its requests, where code puts its prompt together
    is_system: bool = True


class NewFile(NamedTuple):
    name: str
    before: str
    text: str
    replaces: str | None  # the user's file, from the project's root


class Editor:
    def __init__(self, experiment: Experiment, searched: Sequence[Scenario], *, tools: bool) -> None:
        """It learns what the agent sends from some of the searched scenarios, and asks no model."""
        self._experiment, self._variant, self._searched = experiment, experiment.variants[0], searched
        sampled = searched[: _SAMPLES_OF_AN_APP if self._variant.agent.is_users_own else _SAMPLES]
        requests = wait_for(first_turns(experiment, self._variant, sampled))
        sent = "\n".join(message.text for request in requests for message in request.messages)
        self._files = {file.name: file for file in texts_in_files(experiment, self._variant, sent)}
        self._sent = None if self._files else self._sent_text(sampled, requests)
        self._tools = dict(self._descriptions(requests)) if tools else {}
        if tools and not self._tools:
            raise HarnessError("--tools: the agent has no tool with one description in all scenarios. Leave it out.")
        self.components = {name: file.prose for name, file in self._files.items()}
        self.components |= {AS_SENT: self._sent.prose} if self._sent else {}
        self.components |= {_TOOL.format(name): Prose(text, plain_text) for name, text in self._tools.items()}
        self.original: Candidate = {name: prose.text for name, prose in self.components.items()}
        # The held-out cases count too, since a writer may know a public dataset by heart.
        self._cases = Cases(experiment.every_scenario, "\n".join(self.original.values()))

    def _sent_text(self, sampled: Sequence[Scenario], requests: Sequence[ModelRequest]) -> SentText:
        is_system = all(instructions_in(each.messages, is_system=True) for each in requests)
        if self._variant.agent.writes_requests and not is_system:
            raise HarnessError("The agent's first request has no system prompt, so there is none to rewrite.")
        return wait_for(SentText.of(self._experiment, sampled, is_system=is_system))

    def _descriptions(self, requests: Sequence[ModelRequest]) -> Iterator[tuple[str, str]]:
        """Yields each simulated tool that is described in one way, by the scenario's name for it."""
        variant, found = self._variant, defaultdict[str, set[str]](set)
        tools = [tool for each in self._searched for tool in tools_for(variant, variant.start, each) if tool.simulated]
        if variant.agent.writes_requests:
            targets = {tool.name: tool.target for tool in tools}
            for offered in (known_apis()["chat"].tools(each.options) for each in requests):
                for name in (name for name in offered if name in targets):
                    found[targets[name]].add(offered[name].get("description") or "")
        else:
            for tool in tools:
                found[tool.target].add(tool.about)
        return ((name, texts.pop()) for name, texts in found.items() if len(texts) == 1)

    def accepted(self, parent: Candidate, component: str, text: str) -> str:
        """Returns a writer's text as it will be used. Raises Rejected if it is not worth running."""
        if not text.strip():
            raise Rejected("no_text", "It is empty.")
        if len(text) > len(self.original[component]) + _MOST_GROWTH:
            raise Rejected("too_long", "It is far too long.")
        text = self.components[component].rewritten(text.replace("\r\n", "\n").replace("\r", "\n"))
        try:
            variant = self.agent_for(parent | {component: text}, self._variant.id).variant
            for scenario in self._searched[:_SAMPLES]:
                prepare(variant, scenario)
        except ConfigError as error:
            raise Rejected("does_not_render", f"It does not render: {error.message}") from None
        if _names_read_by(variant) != _names_read_by(self._variant):
            raise Rejected("template_code", "It reads other variables than the original does.")
        if self._cases.are_copied_by(text):
            raise Rejected("copies_a_case", "It copies the words of an example's input.")
        return text

    def agent_for(self, candidate: Candidate, name: str) -> EditedAgent:
        variant = replace(self._variant, id=name)
        if sources := {file.key: file.source_with(text) for file, text in self._changed_files(candidate)}:
            templates = self._experiment.prompt.with_templates(sources).variant(variant.levels).templates
            variant = replace(variant, templates=templates)
        if descriptions := self._changed_tools(candidate):
            role = variant.roles[variant.start]
            patches = {
                tool: (role.tools.get(tool) or ToolPatch()).model_copy(update={"about": text})
                for tool, text in descriptions.items()
            }
            role = role.model_copy(update={"tools": role.tools | patches})
            variant = replace(variant, roles=variant.roles | {variant.start: role})
        if self._sent and candidate[AS_SENT] != self.original[AS_SENT]:
            return EditedAgent(variant, self._sent.rewrite_to(candidate[AS_SENT]), self._sent.is_system)
        return EditedAgent(variant)

    def files_for(self, candidate: Candidate) -> list[NewFile]:
        """Returns what the user needs in order to apply it, with the prompt itself first."""
        files: list[NewFile] = []
        for file, text in self._changed_files(candidate):
            name = PurePosixPath(file.name).name
            name = f"{len(files)}_{name}" if name in (TOOLS, *(each.name for each in files)) else name
            files.append(NewFile(name, file.source, file.source_with(text), file.name))
        if self._sent and (text := candidate[AS_SENT]) != (own := self.original[AS_SENT]):
            files.append(self._as_a_file(self._sent.file, own, text))
        if descriptions := self._changed_tools(candidate):
            before = _as_settings({name: self._tools[name] for name in descriptions})
            files.append(NewFile(TOOLS, before, _as_settings(descriptions), None))
        return files

    def _as_a_file(self, path: Path | None, own: str, text: str) -> NewFile:
        if not path:
            return NewFile(AS_SENT, f"{own}\n", f"{text}\n", None)
        source, replaced = read_text(path), Path(os.path.relpath(path, self._experiment.root)).as_posix()
        return NewFile(path.name, source, source.replace(own, text), replaced)

    def _changed_files(self, candidate: Candidate) -> Iterator[tuple[FileText, str]]:
        return ((file, candidate[name]) for name, file in self._files.items() if candidate[name] != file.prose.text)

    def _changed_tools(self, candidate: Candidate) -> dict[str, str]:
        return {name: text for name, own in self._tools.items() if (text := candidate[_TOOL.format(name)]) != own}


def _names_read_by(variant: Variant) -> set[tuple[str, str | None]]:
    return {(use.name, use.key) for template in variant.templates.values() for use in template.uses}


def _as_settings(descriptions: Mapping[str, str]) -> str:
    return as_yaml({"tools": {name: {"about": text} for name, text in descriptions.items()}})
