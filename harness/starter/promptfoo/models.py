"""Gathers the models of a suite: those under test, its judge and its embedder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.common.errors import ConfigError, Where
from harness.common.yaml_files import Map, load_data, locate
from harness.config.cases import Case
from harness.config.places import is_link
from harness.config.schema import as_list
from harness.config.scripts import Unsupported
from harness.starter.links import (
    EMBEDDER,
    unused_name,
)
from harness.starter.promptfoo.providers import Provider, model_of
from harness.starter.promptfoo.source import DATA, Source, entries
from harness.types import Notice


class Models:
    def __init__(self, source: Source, fallback: str) -> None:
        """`fallback` stands in where the suite names no model that can be brought over."""
        self._source = source
        self.settings: dict[str, dict[str, Any]] = {}  # as harness.yaml has them
        self.providers: dict[str, Provider] = {}  # those under test, by the same keys
        key = "providers" if "providers" in self._source.config else "targets"
        for provider in (each for entry in entries(self._source.config, key) for each in self._provider(*entry)):
            if name := self._add_model(provider):
                self.providers[name] = provider
        if not self.providers:
            self.settings["default"] = {"name": fallback}
            self.providers["default"] = Provider(fallback, "", {}, locate(self._source.config, key))
            self._source.report(locate(self._source.config, key), f'no provider is left, so the model is "{fallback}".')

    def _provider(self, entry: Any, where: Where) -> Iterator[Provider]:
        if is_link(entry) and Path(entry).suffix in DATA:
            data = load_data(self._source.places.linked(self._source.folder, entry, where))
            for each in as_list(data):
                yield from self._provider(each, locate(each) if isinstance(each, Map) else locate(data))
        elif not isinstance(entry, dict):
            yield Provider(str(entry), "", {}, where)
        elif "id" not in entry and len(entry) == 1 and isinstance(settings := next(iter(entry.values())), dict):
            yield from self._provider({"label": settings.get("id"), **settings, "id": next(iter(entry))}, where)
        else:
            for key in entry.keys() - {"id", "label", "config", "transform", "delay"}:
                self._source.report(where, f'"{key}" is not supported in a provider.')
            config = self._source.with_files(entry.get("config") or {}, where)
            if not isinstance(config, dict):
                raise ConfigError(where, 'the "config" of a provider must be a mapping.')
            yield Provider(
                str(entry.get("id")), str(entry.get("label") or ""), config, where, entry.get("transform") or ""
            )

    def _add_model(self, provider: Provider) -> str | None:
        try:
            model = model_of(provider, self._source.report)
        except Unsupported as error:
            self._source.report(error.where, error.message)
            return None
        key = unused_name(provider.label or model["name"], self.settings)
        self.settings[key] = model
        return key

    def graders(self, cases: list[Case]) -> dict[str, str]:
        """Returns the keys of the judge and the embedder, where the tests need them. There is one of each."""
        assertions = [
            each for case in cases for graded in case.assertions.values() for each in graded.assertion.every()
        ]
        found = {}
        for role, kind, aspect in (("judge", "llm-rubric", "text"), ("embedder", "similar", "embedding")):
            if not (own := [each for each in assertions if each.kind == kind]):
                continue
            named: dict[str, Provider] = {}
            for each in own:
                entry = each.grader[aspect] if isinstance(each.grader, dict) and aspect in each.grader else each.grader
                for provider in self._provider(entry, each.where) if entry else ():
                    if (role == "embedder") == ("embedding" in provider.id):
                        named.setdefault(repr(provider[:3]), provider)
            providers = list(named.values())
            for other in providers[1:]:
                self._source.report(other.where, f'an experiment has one {role}, so "{other.id}" is not used.')
            if not (key := self._add_model(providers[0]) if providers else None):
                key = unused_name(role, self.settings)
                self.settings[key] = self._plain_model() if role == "judge" else {"name": EMBEDDER}
                text = f'The {role} is "{self.settings[key]["name"]}". You can name another in harness.yaml.'
                self._source.notes.append(Notice("default_grader", text))
            found[role] = key
        return found

    def _plain_model(self) -> dict[str, Any]:
        """Returns the first model without the settings of the prompts' requests, such as a schema for the reply."""
        first = self.settings[next(iter(self.providers))]
        return {key: value for key, value in first.items() if key in ("name", "api", "base_url", "api_key_env")}
