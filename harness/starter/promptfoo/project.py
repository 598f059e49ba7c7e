"""Makes the files of a new project from a promptfoo suite, and lists what cannot be brought over.

What the configuration itself holds is copied. The files that it names are pointed at. None of its code is run.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from harness.common.errors import ConfigError, ConfigErrors, Where
from harness.common.phrases import counted, listed
from harness.common.yaml_files import Map, Seq, as_yaml, locate, located, merge, plain
from harness.config.cases import Case, Columns, Dataset
from harness.config.places import FILE_URL
from harness.config.promptfoo.tests import METADATA, SuiteSettings
from harness.config.scenario import TO_DECIDE
from harness.providers.bodies import mapping
from harness.starter.links import (
    EXPERIMENT,
    PROMPT_FOLDER,
    SCENARIO_FOLDER,
    NewProject,
    path_from,
    reads_from,
    task_of,
)
from harness.starter.promptfoo.models import Models
from harness.starter.promptfoo.prompts import Prompts
from harness.starter.promptfoo.source import Source, entries
from harness.types import Notice

_BROUGHT_OVER = (
    "description",
    "prompts",
    "providers",
    "targets",
    "tests",
    "defaultTest",
    "scenarios",
    "evaluateOptions",
)
_OF_NO_EFFECT = (
    "$schema",
    "outputPath",
    "sharing",
    "tags",
    "metadata",
    "writeLatestResults",
    "assertionTemplates",
    "definitions",
    "commandLineOptions",
)
_USERS_DATA = ("vars", "metadata", "value", "config")
_MOST_LISTED = 50


def project_for_promptfoo(root: Path, path: Path, model: str) -> NewProject:
    """`model` stands in where the suite names no model that can be brought over."""
    source = Source(root, path)
    return _Suite(source, Models(source, model)).project()


class _Suite:
    def __init__(self, source: Source, models: Models) -> None:
        self._source, self._models = source, models

    def project(self) -> NewProject:
        source, config = self._source, self._source.config
        for key in (key for key in config if key not in (*_BROUGHT_OVER, *_OF_NO_EFFECT) and config[key]):
            source.report(locate(config, key), f'"{key}" is not supported.')
        tests, suite = self._tests(), self._suite_settings()
        cases = self._cases(tests, suite)
        columns = list(dict.fromkeys(name for case in cases for name in case.row.cells))
        graders, prompts = self._models.graders(cases), Prompts(source, self._models)
        scenario = self._scenario(tests, suite, cases, columns, prompts)
        experiment = {
            "question": config.get("description") or "Which prompt does better?",
            "prompt": EXPERIMENT,
            "vary": ["prompt"],
            "models": list(self._models.providers),
            **graders,
            **self._slices(cases, columns),
            "repeat": mapping(config.get("evaluateOptions")).get("repeat", 1),
        }
        settings = {
            "version": 1,
            "models": self._models.settings,
            "experiments": {EXPERIMENT: experiment},
        }
        lost = sorted(source.lost, key=lambda each: (each[0].file, each[0].line or 0))
        questions = [f"# {TO_DECIDE} {where}: {' '.join(text.split())}\n" for where, text in lost[:_MOST_LISTED]]
        allowed = reads_from(source.root, source.places.others)
        variants = allowed | {"reply": {"format": "verbatim"}, "factors": {"prompt": prompts.levels}}
        files = prompts.files | {
            f"{PROMPT_FOLDER}/variants.yaml": as_yaml(plain(variants)),
            f"{SCENARIO_FOLDER}/tests.yaml": "".join(questions) + as_yaml(allowed | scenario),
            "harness.yaml": as_yaml(plain(settings)),
        }
        notes = [Notice("not_brought_over", f"Not brought over: {where}: {text}") for where, text in lost]
        copied = Notice(
            "copied", "What stood in the configuration is now a copy, so edit it here. Its other files stay."
        )
        return NewProject(files, [copied, *notes, *source.notes])

    def _tests(self) -> Seq:
        tests = Seq(locate(self._source.config, "tests"))
        for entry, where in (*entries(self._source.config, "tests"), *self._scenario_tests()):
            tests.places[len(tests)] = where
            tests.append(entry if not isinstance(entry, str) or "://" in entry else FILE_URL + entry)
        if not tests:
            tests.places[0] = tests.where
            tests.append(located({"vars": {}}, tests.where))
        return tests

    def _scenario_tests(self) -> Iterator[tuple[Any, Where]]:
        """Yields each test of promptfoo's `scenarios`, once for each of its sets of variables."""
        for scenario, where in entries(self._source.config, "scenarios"):
            shared, tests = (scenario.get(key) if isinstance(scenario, dict) else None for key in ("config", "tests"))
            if not all(isinstance(own, list) and all(isinstance(each, Map) for each in own) for own in (shared, tests)):
                yield "scenarios://in-files", where
                continue
            for base, test in product(shared, tests):  # type: ignore[arg-type]
                merged = merge(base, test)
                merged.put("assert", [*base.get("assert", ()), *test.get("assert", ())], locate(test, "assert"))
                yield merged, test.where

    def _suite_settings(self) -> Map:
        suite = Map(self._source.config.where)
        if self._source.config.get("defaultTest"):
            suite.put("defaultTest", self._source.config["defaultTest"], locate(self._source.config, "defaultTest"))
        transforms = Map(suite.where)
        for key, provider in self._models.providers.items():
            if provider.transform:
                transforms.put(key, provider.transform, provider.where)
        if transforms:
            suite.put("transforms", transforms, suite.where)
        return suite

    def _cases(self, tests: Seq, suite: Map) -> list[Case]:
        """A source of tests that cannot be read stays in the project, so that nothing runs until that is decided."""
        cases = []
        for index, entry in enumerate(tests):
            dataset = Dataset(
                self._source.places, self._source.folder, Columns(), SuiteSettings.parse(suite), runs_code=False
            )
            try:
                cases += dataset.cases([entry], tests.places[index])
            except ConfigError as error:
                for each in error.errors if isinstance(error, ConfigErrors) else [error]:
                    self._source.report(each.where, each.message)
        for lost in (each for case in cases for each in case.lost):
            self._source.report(lost.where, lost.message)
        if marked := sum(bool(case.lost) for case in cases):
            names = listed(dict.fromkeys(each.name for case in cases for each in case.lost))
            text = (
                f"{marked:,} of {counted(len(cases), 'test')} lost something, so harness check fails. "
                f'Replace that, or list it under "skip" in {SCENARIO_FOLDER}/tests.yaml: {names}.'
            )
            self._source.notes.append(Notice("tests_marked", text))
        return cases

    def _scenario(
        self, tests: Seq, suite: Map, cases: list[Case], columns: list[str], prompts: Prompts
    ) -> dict[str, Any]:
        variables = [name for name in columns if not name.startswith("__")]
        used = {use.name for prompt in prompts.loaded for use in prompt.uses}
        inputs = [name for name in variables if name in used] or variables
        empty = {}
        is_computed = "transformVars" in str([plain(suite), plain(tests)])
        for name, where in (each for prompt in prompts.loaded for each in prompt.unknown_names(columns)):
            where = prompts.origins.get(where.file, where)
            if name == "env" or name.startswith("_"):
                self._source.report(where, f'a prompt cannot read "{name}". Give it that value as a variable.')
                continue
            empty[name] = ""
            if not is_computed:
                self._source.notes.append(Notice("empty_variable", f'{where}: no test sets "{name}", so it is empty.'))
        is_marked = any(case.lost for case in cases)
        return {
            "task": task_of(inputs, may_be_missing=True) if inputs else "(This test has no variables.)",
            **({"vars": empty} if empty else {}),
            "independent": True,
            "promptfoo": {"folder": path_from(self._source.root / SCENARIO_FOLDER, self._source.folder)}
            | {"copied_from": self._source.copied_from}
            | ({"skip": []} if is_marked else {})
            | _without_providers(suite),
            "cases": _without_providers(tests),
        }

    def _slices(self, cases: list[Case], columns: list[str]) -> dict[str, list[str]]:
        """Returns the keys of the tests' metadata that split them into a few groups."""
        groups = {
            name: {str(case.row.cells.get(name)) for case in cases} for name in columns if name.startswith(METADATA)
        }
        names = [
            name.removeprefix(METADATA) for name, values in groups.items() if 1 < len(values) <= min(12, len(cases) / 2)
        ]
        return {"slices": names} if names else {}


def _without_providers(data: Any) -> Any:
    """Returns tests with each provider cut down to a name. Its settings are in harness.yaml, and may hold a key."""
    if isinstance(data, list):
        return list(map(_without_providers, data))
    if not isinstance(data, dict):
        return plain(data)
    return {
        str(key): _ids_in(value)
        if key in ("provider", "providers")
        else plain(value)
        if key in _USERS_DATA
        else _without_providers(value)
        for key, value in data.items()
    }


def _ids_in(provider: Any) -> str:
    if isinstance(provider, dict) and "id" not in provider:
        return ", ".join(_ids_in(each) if key in ("text", "embedding") else key for key, each in provider.items())
    if isinstance(provider, list):
        return ", ".join(map(_ids_in, provider))
    return str(provider["id"] if isinstance(provider, dict) else provider).partition("://")[0]
