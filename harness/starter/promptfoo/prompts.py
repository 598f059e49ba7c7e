"""Turns the prompts of a suite into the levels of one factor."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.common.errors import ConfigError, ConfigErrors, Where
from harness.common.files import read_text, shown
from harness.common.redaction import without_credentials
from harness.common.yaml_files import Map, locate, located
from harness.config.places import FILE_URL, files_matching, is_link
from harness.config.scripts import names_a_script
from harness.config.written_prompt import WrittenPrompt, WrittenSettings, parts_in
from harness.starter.links import (
    PROMPT_FOLDER,
    path_from,
    unused_name,
)
from harness.starter.promptfoo.models import Models
from harness.starter.promptfoo.providers import parameters_of
from harness.starter.promptfoo.source import DATA, Source, entries

_PROMPT_FILE = re.compile(r"[^\n{]+\.(?:txt|md|j2|jinja2?|jsonl?|ya?ml|csv|[cm]?[jt]s|py|sh|rb)(?::[\w.]+)?")


class Prompts:
    def __init__(self, source: Source, models: Models) -> None:
        self._source, self._models, self._folder = source, models, source.root / PROMPT_FOLDER
        self.levels: dict[str, dict[str, Any]] = {}
        self.loaded: list[WrittenPrompt] = []
        self.files: dict[str, str] = {}  # for those that stood in the configuration itself
        self.origins: dict[str, Where] = {}  # and where each of those stood
        written, listed = source.config["prompts"], list(entries(source.config, "prompts"))
        if isinstance(written, Map) and not written.keys() & {"id", "raw"}:  # each prompt is the key of its label
            listed = [({"raw": raw, "label": label}, written.places[raw]) for raw, label in written.items()]
        for number, (entry, where) in enumerate(listed, 1):
            try:
                self._add(entry if isinstance(entry, dict) else {"raw": entry}, where, f"prompt_{number}")
            except ConfigError as error:
                place = self.origins.get(error.where.file, error.where)
                source.report(place, f"this prompt is left out: {error.message}")
        if not self.levels:
            raise ConfigErrors(ConfigError(where, text) for where, text in source.lost)
        self._let_prompts_override()

    def _add(self, entry: dict[str, Any], where: Where, name_if_inline: str) -> None:
        raw, config = entry.get("raw") or entry.get("id"), self._source.with_files(entry.get("config") or {}, where)
        if not isinstance(raw, str) or re.match(r"exec:|(?!file:)\w+://\S+$", raw):
            raise ConfigError(where, "it is neither a text, a file, nor a function in Python or JavaScript.")
        is_file = is_link(raw) or (
            _PROMPT_FILE.fullmatch(raw) and (" " not in raw or self._matches(raw.partition(":")[0]))
        )
        found = self._in_files(raw, where) if is_file else [(name_if_inline, {"file": f"{name_if_inline}.j2"})]
        for name, settings in found:
            settings["syntax"] = "promptfoo"
            if not is_file:
                self.origins[shown(self._folder / settings["file"])] = where
            parsed, text = WrittenSettings.parse(located(settings, where)), None if is_file else str(raw)
            self.loaded.append(WrittenPrompt(parsed, self._source.places, self._folder.resolve(), text))
            if text is not None:
                self.files[f"{PROMPT_FOLDER}/{settings['file']}"] = text
            if is_function := names_a_script(settings["file"]):  # its `config` may hold anything for its own use
                providers = {key: {"id": each.id, "label": each.label} for key, each in self._models.providers.items()}
                settings |= {"providers": providers} | ({"config": without_credentials(config)} if config else {})
            parameters = parameters_of(config, where, (lambda *_: None) if is_function else self._source.report)
            level = {"prompt": settings} | ({"parameters": parameters} if parameters else {})
            self.levels[unused_name(str(entry.get("label") or name), self.levels)] = level

    def _matches(self, pattern: str) -> list[str]:
        return files_matching(self._source.folder, pattern)

    def _in_files(self, link: str, where: Where) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yields a name and the settings of each prompt in the files."""
        pattern, function = link.removeprefix(FILE_URL), ""
        if names_a_script(pattern) and ":" in Path(pattern).name:
            pattern, _, function = pattern.rpartition(":")
        for name in self._matches(pattern) or [pattern]:
            path = self._source.places.file(self._source.folder, name, where)
            if path.suffix in (".csv", ".sh") or (path.suffix == ".py" and not function):
                raise ConfigError(where, f"{path.name} is a table or a program. Name a text, or a function in a file.")
            parts = len(parts_in(read_text(path), path)) if path.suffix in (".txt", ".jsonl") else 1
            for part in range(1, parts + 1):
                settings: dict[str, Any] = {"file": path_from(self._folder, path) + (function and f":{function}")}
                settings |= {"part": part} if parts > 1 else {}
                if path.suffix in DATA and FILE_URL in read_text(path):
                    settings["folder"] = path_from(self._folder, self._source.folder)
                yield function or path.stem, settings

    def _let_prompts_override(self) -> None:
        """A prompt's setting wins over a provider's in promptfoo, and a model's wins here. So the prompts get it."""
        levels, models = self.levels.values(), [self._models.settings[key] for key in self._models.providers]
        for key in dict.fromkeys(key for level in levels for key in level.get("parameters", ())):
            holders = [model.get("extra", {}) if key not in model else model for model in models]
            values = [holder.get(key) for holder in holders]
            is_needed = any(key not in level.get("parameters", ()) for level in levels)
            if is_needed and values.count(values[0]) < len(values):
                self._source.report(
                    locate(self._source.config, "prompts"), f'a prompt\'s "{key}" cannot replace that of a model.'
                )
                continue
            for holder in holders:
                holder.pop(key, None)
            for level in levels if values[0] is not None else ():
                level.setdefault("parameters", {}).setdefault(key, values[0])
