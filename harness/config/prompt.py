"""A prompt folder: its settings, its factors, and the variants that they make."""

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from harness.common.errors import ConfigError, ErrorCollector, HarnessError, Where, suggest
from harness.common.files import read_text, shown
from harness.common.plugins import subclasses_in
from harness.common.yaml_files import Map, load_data, load_yaml, locate, located, merge, plain
from harness.config.checkout import Checkout
from harness.config.places import Places
from harness.config.role import RoleSettings, Word
from harness.config.schema import VERSION, Name, Names, Spec, Version, as_list, as_name, without_nulls
from harness.config.templates.compiled import PromptFile
from harness.config.templates.environment import for_files
from harness.config.written_prompt import WrittenPrompt, WrittenSettings, is_chat
from harness.protocols import Agent, AgentSource


class PromptSettings(RoleSettings):
    """The keys at the top of variants.yaml are those of the starting role."""

    noun = "a prompt"
    version: Version = VERSION
    reads_from: Names = []
    name: Word = "agent"
    agent: Any = None  # a function, as in agent.py:run, or the settings of a command
    roles: Annotated[dict[Name, RoleSettings], BeforeValidator(without_nulls)] = {}

    @classmethod
    def hint(cls, key: str, data: Mapping[Any, Any], keys: list[str]) -> str:
        if key == "factors":
            return "A level cannot hold factors. Move them to the top of the file."
        return Spec.hint(key, data, [*keys, "factors"])


@dataclass(frozen=True)
class Variant:
    id: str
    levels: dict[str, str]  # every factor, varied or not
    start: str
    roles: dict[str, RoleSettings]
    templates: dict[str, PromptFile | WrittenPrompt]
    agent: Agent
    checkout: Checkout | None = None  # in a gate, the files that this agent runs from
    states_format: bool = False  # variants.yaml names the format of its replies, and does not leave the default
    schema_files: tuple[Path, ...] = ()

    @property
    def uses_tips(self) -> bool:
        return any(role.tips for role in self.roles.values())


class Prompt:
    def __init__(
        self,
        root: Path,
        path: Path,
        key_variables: frozenset[str] = frozenset(),
        checkout: Checkout | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
        templates: Mapping[str, str] | None = None,
    ) -> None:
        """`settings` stands in for the variants.yaml at `path`, and `templates` for the files beside it, by name."""
        self.name, self.path = path.parent.name, path
        self.root, self.folder, self._checkout = root, path.parent, checkout
        self._key_variables = key_variables
        self._base: Map = load_yaml(path) if settings is None else located(settings, Where(shown(path)))
        self.factors = _factors(self._base)
        self.places = {factor: locate(self._base, "factors", factor) for factor in self.factors}
        self._base.pop("factors", None)
        self._in_memory = templates or {}
        self._places = Places.of(root, map(str, as_list(self._base.get("reads_from") or [])))
        self._environment = for_files(self._places, path.parent, self._in_memory)
        self._files: dict[str, PromptFile | WrittenPrompt] = {}
        single_changes = [{factor: level} for factor, levels in self.factors.items() for level in levels]
        self.each_level, faults = [], ErrorCollector()
        for chosen in ({}, *single_changes):
            with faults.collecting():
                self.each_level.append(self.variant(chosen))
        faults.raise_any()

    def variant(self, chosen: Mapping[str, str]) -> Variant:
        """Returns the variant with these levels. Every other factor stays at its first."""
        levels = {factor: chosen.get(factor, next(iter(known))) for factor, known in self.factors.items()}
        data = self._base
        for factor, level in levels.items():
            data = merge(data, self.factors[factor][level])
        states_format = isinstance(data.get("reply"), dict) and "format" in data["reply"]
        if data.get("agent"):
            data = merge(_native_calls(data.where), data)
        schema_files: list[Path] = []
        settings = PromptSettings.parse(self._with_schemas(data, schema_files))
        agent = self._agent(settings)
        if not (settings.prompt or agent.writes_requests):
            raise ConfigError(settings.at(), '"prompt" is missing. Name the template, such as "prompt: system.j2".')
        if settings.name in settings.roles:
            raise ConfigError(
                settings.at("roles", settings.name), "the starting role has this name. Rename one of them."
            )
        roles: dict[str, RoleSettings] = {settings.name: settings, **settings.roles}
        templates = {name: self._file(role.prompt, role.at("prompt")) for name, role in roles.items() if role.prompt}
        name, files = variant_id(chosen), tuple(schema_files)
        return Variant(name, levels, settings.name, roles, templates, agent, self._checkout, states_format, files)

    def with_templates(self, templates: Mapping[str, str]) -> "Prompt":
        """Returns the prompt with these texts in the place of its files."""
        other = copy(self)
        other._in_memory, other._files = {**self._in_memory, **templates}, {}
        other._environment = for_files(self._places, self.folder, other._in_memory)
        return other

    def _with_schemas(self, role: Any, files: list[Path]) -> Any:
        """Returns a role and those under it with each reply's schema read from its file, which is added to `files`."""
        if not isinstance(role, Map):
            return role
        role = merge(role, Map(role.where))
        if isinstance(reply := role.get("reply"), Map) and isinstance(name := reply.get("schema"), str):
            files.append(self._places.file(self.folder, name, reply.places["schema"]))
            role["reply"] = merge(reply, Map(reply.where))
            role["reply"].put("schema", load_data(files[-1]), Where(shown(files[-1]), 1))
        if isinstance(others := role.get("roles"), Map):
            role["roles"] = merge(others, Map(others.where))
            role["roles"].update({key: self._with_schemas(each, files) for key, each in others.items()})
        return role

    def _agent(self, settings: PromptSettings) -> Agent:
        source = AgentSource(settings.agent, settings.at("agent"), self.root, self._checkout, self._key_variables)
        kinds: list[type[Agent]] = subclasses_in("harness.agents", Agent, "configured")
        for kind in kinds:
            if agent := kind.configured(source):
                return agent
        raise ConfigError(source.where, '"command" is missing. List its words, as in [python, app.py, "{{ task }}"].')

    def validate_level(self, factor: str, level: str | None, where: Where | None) -> None:
        if factor not in self.factors:
            problem = f'the prompt "{self.name}" has no factor "{factor}". {suggest(factor, self.factors)}'
        elif level is not None and level not in self.factors[factor]:
            problem = f'the factor "{factor}" has no level "{level}". {suggest(level, self.factors[factor])}'
        else:
            return
        raise ConfigError(where, problem) if where else HarnessError(f"--variant: {problem}")

    def levels_of(self, text: str) -> dict[str, str]:
        """Returns the levels in a variant's id, as typed on the command line."""
        levels = {}
        for part in text.split(",") if text != variant_id({}) else ():
            factor, equals, level = (word.strip() for word in part.partition("="))
            if not equals:
                ids = [f"{name}={known}" for name, choices in self.factors.items() for known in choices]
                raise HarnessError(f'--variant: "{text}" is not of the form factor=level. {suggest(text, ids)}')
            self.validate_level(factor, level, None)
            levels[factor] = level
        return levels

    def _file(self, prompt: str | WrittenSettings, where: Where) -> PromptFile | WrittenPrompt:
        key = prompt if isinstance(prompt, str) else repr(plain(prompt.source))
        if key not in self._files:
            self._files[key] = self._loaded(prompt, where)
            self._files[key].validate_levels(self.factors)
        return self._files[key]

    def _loaded(self, prompt: str | WrittenSettings, where: Where) -> PromptFile | WrittenPrompt:
        if isinstance(prompt, WrittenSettings):
            return WrittenPrompt(prompt, self._places, self.folder, self._in_memory.get(prompt.file))
        path, text = self.folder / prompt, self._in_memory.get(prompt)
        if text is None and self._places.holds(path) and path.is_file():
            text = read_text(path)
        if not (text and is_chat(text)) or re.search(r"\{%-?\s*messages?\b", text):
            return PromptFile(self._environment, prompt, where)
        # Chat messages under any name. Unless they end with the user's own, the task follows them.
        roles = re.findall(r"""\brole"?\s*:\s*["']?(\w+)""", text)
        settings = located({"file": str(prompt), "then_task": roles[-1:] != ["user"]}, where)
        return self._loaded(WrittenSettings.parse(settings), where)


def variant_id(levels: Mapping[str, str]) -> str:
    return ",".join(f"{factor}={level}" for factor, level in levels.items()) or "default"


def _native_calls(where: Where) -> Map:
    """Returns the format in which an agent of the user's own is taken to get its replies."""
    reply, defaults = Map(where), Map(where)
    reply.put("format", "tool_calls", where)
    defaults.put("reply", reply, where)
    return defaults


def _factors(data: Map) -> dict[str, dict[str, Map]]:
    source = data.get("factors") or Map(data.where)
    if not isinstance(source, Map):
        raise ConfigError(locate(data, "factors"), '"factors" must be a mapping from each factor to its levels.')
    factors: dict[str, dict[str, Map]] = {}
    for factor, levels in source.items():
        if not isinstance(levels, Map) or not levels:
            raise ConfigError(
                source.places[factor], f'"{factor}" needs a mapping of levels, such as {{a: {{}}, b: {{}}}}.'
            )
        patches = factors[_name(factor, source)] = {}
        for level, patch in levels.items():
            if not isinstance(patch, Map | None):
                raise ConfigError(levels.places[level], f'the level "{level}" must be a mapping of settings, or empty.')
            patches[_name(level, levels)] = patch or Map(levels.places[level])
    return factors


def _name(key: Any, holder: Map) -> str:
    name = str(as_name(key))
    if not name or "=" in name or "," in name:
        raise ConfigError(holder.places[key], f'"{name}" goes into a variant\'s id, so it cannot hold "=" or ",".')
    return name
