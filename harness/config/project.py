"""Opens a project folder. Its prompts and scenarios are loaded when they are first asked for."""

import os
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePath

from harness.common.errors import ConfigError, ErrorCollector, HarnessError, Where, suggest
from harness.common.files import MAX_BYTES, normalised, shown
from harness.common.redaction import SECRETS
from harness.common.yaml_files import load_yaml
from harness.config.checkout import Checkout
from harness.config.prompt import Prompt
from harness.config.scenario import Scenario, load_scenarios
from harness.config.settings import ProjectSettings

CASSETTES, BASELINES = "cassettes", "baselines"
_ENDINGS = (".yaml", ".yml")
_TABLES = (".csv", ".json", ".jsonl", ".ndjson", ".tsv", ".xlsx")
_SOURCES = (*_ENDINGS, *_TABLES, ".html", ".j2", ".jinja", ".jinja2", ".md", ".py", ".toml", ".txt", ".xml")
_NEVER_READ = ("node_modules", "__pycache__")


class ProjectFolder:
    def __init__(self, path: Path, checkout: Checkout | None = None) -> None:
        self.path, self.checkout = path, checkout
        self.root = path.parent
        self._prompts: dict[str, Prompt] = {}
        self._scenarios: dict[str, list[Scenario]] = {}
        SECRETS.learn_surroundings(self.root)

    @classmethod
    def find(cls, start: Path) -> "ProjectFolder":
        return cls(find_settings(start))

    @cached_property
    def settings(self) -> ProjectSettings:
        return ProjectSettings.parse(load_yaml(self.path))

    @cached_property
    def prompt_files(self) -> dict[str, Path]:
        folders = sorted((self.root / "prompt_variants").glob("*/"))
        return {normalised(folder.name): path for folder in folders if (path := yaml_file(folder, "variants"))}

    @cached_property
    def scenario_files(self) -> dict[str, Path]:
        """Returns the scenario files by id. A name that starts with "_" is a part for other scenarios to extend."""
        base = self.root / "scenarios"
        found: dict[str, Path] = {}
        for path in base.rglob("*"):
            relative = path.relative_to(base)
            if path.suffix.lower() in _ENDINGS and not any(part[0] in "_." for part in relative.parts):
                name = normalised(relative.with_suffix("").as_posix())
                if name in found:
                    raise ConfigError(Where(shown(path)), f"{shown(found[name])} has the same id. Keep one of them.")
                found[name] = path
        return dict(sorted(found.items()))

    def prompt(self, name: str, where: Where) -> Prompt:
        name = normalised(name)
        if name not in self.prompt_files:
            hint = suggest(name, self.prompt_files)
            raise ConfigError(where, f"there is no file prompt_variants/{name}/variants.yaml. {hint}")
        if name not in self._prompts:
            self._prompts[name] = Prompt(self.root, self.prompt_files[name], self._key_variables(), self.checkout)
        return self._prompts[name]

    def _key_variables(self) -> frozenset[str]:
        try:
            return frozenset(model.api_key_env for model in self.settings.models.values())
        except ConfigError:  # nothing runs then, and `harness check` goes on to the errors in the prompts
            return frozenset()

    def scenarios(self, patterns: Sequence[str], where: Where) -> list[Scenario]:
        """Returns the scenarios that the globs select, each once. "file@id" selects one case."""
        files, found, errors = list(self.scenario_files), [], ErrorCollector()
        for pattern in patterns:
            file = pattern if pattern in files else pattern.partition("@")[0]
            with errors.collecting():
                loaded = self._load_each(matching(file, files, where))
                found += loaded if file == pattern else select(loaded, [pattern], where)
        errors.raise_any()
        return list({scenario.id: scenario for scenario in found}.values())

    def load_all(self, errors: ErrorCollector) -> list[Prompt]:
        """Loads every file, even those that no experiment names, so that a mistake in one shows.

        Returns the prompts.
        """
        prompts = []
        for name in self.prompt_files:
            with errors.collecting():
                prompts.append(self.prompt(name, Where(shown(self.path))))
        with errors.collecting():
            self._load_each(self.scenario_files)
        return prompts

    def _load_each(self, names: Iterable[str]) -> list[Scenario]:
        loaded, errors = [], ErrorCollector()
        for name in names:
            with errors.collecting():
                loaded += self._load(name)
        errors.raise_any()
        return loaded

    def _load(self, name: str) -> list[Scenario]:
        if name not in self._scenarios:
            scenarios = load_scenarios(self.root, self.scenario_files[name], name)
            if not self.checkout or self.checkout.is_working_tree:
                for function in scenarios[0].functions.values():
                    _ = function.loaded  # so that a mistake in it shows at once
            self._scenarios[name] = scenarios
        return self._scenarios[name]


def find_settings(start: Path) -> Path:
    start = Path(os.path.normpath(start.absolute()))
    for folder in (start, *start.parents):
        if path := yaml_file(folder, "harness"):
            return path
    raise HarnessError(
        "There is no harness.yaml in this folder or above it. Change to a project's folder, or make one:  harness init"
    )


def select(scenarios: list[Scenario], patterns: Sequence[str], where: Where) -> list[Scenario]:
    """Returns the scenarios whose own id, or whose file's id, matches a glob."""
    ids = list(dict.fromkeys(name for scenario in scenarios for name in (scenario.family, scenario.id)))
    chosen = {name for pattern in patterns for name in matching(pattern, ids, where)}
    return [scenario for scenario in scenarios if scenario.id in chosen or scenario.family in chosen]


def matching(pattern: str, ids: list[str], where: Where) -> list[str]:
    """Returns the scenario ids that match a glob, or the path of a file or folder."""
    glob = normalised(pattern)
    bare = glob.removeprefix("scenarios/").removesuffix(".yaml").removesuffix(".yml")
    for attempt in (glob, bare, f"{bare.rstrip('/')}/*"):
        if found := [name for name in ids if name == attempt or fnmatchcase(name, attempt)]:
            return found
    raise ConfigError(where, f'no scenario matches "{pattern}". {suggest(pattern, ids)}')


def yaml_file(folder: Path, stem: str) -> Path | None:
    found = [path for ending in _ENDINGS if (path := folder / (stem + ending)).is_file()]
    if len(found) > 1:
        raise ConfigError(Where(shown(found[1])), f"{found[0].name} lies beside this file. Keep one of them.")
    return found[0] if found else None


def may_be_read(path: PurePath) -> bool:
    """Returns whether a project could read this file: a prompt, a scenario, or a source that one names."""
    return is_own(path) and (path.parts[0] in ("prompt_variants", "scenarios") or path.suffix.lower() in _SOURCES)


def is_own(path: PurePath) -> bool:
    """Returns whether the user wrote the file, as far as its path can tell."""
    hidden = any(part.startswith(".") or part in _NEVER_READ for part in path.parts)
    return not hidden and path.parts[0] not in (CASSETTES, BASELINES, "reports")


def project_files(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        here = Path(folder).relative_to(root)
        folders[:] = [
            name
            for name in folders
            if may_be_read(here / name / "any.py") and not Path(folder, name, "pyvenv.cfg").exists()
        ]
        paths = [Path(folder, name) for name in names if may_be_read(here / name)]
        yield from (path for path in paths if path.is_file() and path.stat().st_size <= MAX_BYTES)
