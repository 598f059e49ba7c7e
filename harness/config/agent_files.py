"""Finds the files and other parts that make up an experiment's agent, and which of them may be copied or shown."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from harness.common import git
from harness.common.errors import ConfigError, HarnessError
from harness.common.files import read_text
from harness.common.json_data import as_text, digest, to_json
from harness.common.redaction import SECRETS, credentials_in, dotenv_in
from harness.config.checkout import holds_packages
from harness.config.experiment import Experiment
from harness.config.fingerprint import parts_of, scenario_sources
from harness.config.project import find_settings, project_files
from harness.config.prompt import Variant
from harness.config.scenario import Scenario

PartKind = Literal["file", "model", "address", "tools", "tips", "unknown"]
# These are keys in summary.json, and so can never be reworded.
_STORED_NAMES: dict[PartKind, str] = {
    "file": "{}",
    "model": "the model {}",
    "address": "the base_url of the model {}",
    "tools": "the tools of {}",
    "tips": "the tips",
    "unknown": "{}",
}


class Part(NamedTuple):
    kind: PartKind
    name: str = ""

    def __str__(self) -> str:
        return _STORED_NAMES[self.kind].format(self.name)


def agent_parts(experiment: Experiment) -> dict[Part, str]:
    parts = {
        Part("file", os.path.relpath(path, experiment.prompt.root).replace(os.sep, "/")): text_or_digest(path)
        for path in agent_files(experiment)
    }
    for key, model in experiment.models.items():
        lines = [f"{key}: {name}: {to_json(value)}" for name, value in sorted(model.parameters().items())]
        parts[Part("model", key)] = "\n".join([*lines, f"{key}: api: {model.api}"])
        parts[Part("address", key)] = f"{key}: base_url: {f'(digest {model.address})' if model.address else 'none'}"
    return parts | tool_parts(experiment.every_scenario) | {Part("tips"): "\n".join(_tip_lines(experiment))}


def tool_parts(scenarios: Iterable[Scenario]) -> dict[Part, str]:
    return {
        Part("tools", family): to_json({name: tool.as_shown for name, tool in tools.items()}, indent=1)
        for family, tools in {each.family: each.tools_shown for each in scenarios}.items()
    }


def agent_files(experiment: Experiment) -> list[Path]:
    """Returns the files in the prompt's folder, and those elsewhere that it names."""
    found = {path for path in experiment.prompt.folder.rglob("[!.]*") if path.is_file() and path.suffix != ".pyc"}
    return sorted({Path(os.path.normpath(path)) for path in found} | named_files(experiment))


def named_files(experiment: Experiment) -> set[Path]:
    """Returns variants.yaml, and the templates and the function that it names."""
    folder, variants = experiment.prompt.folder, _every_variant(experiment)
    found = {folder / name for variant in variants for each in variant.templates.values() for name in each.files}
    found |= {path for variant in variants for path in (*variant.agent.files, *variant.schema_files)}
    return {Path(os.path.normpath(path)) for path in (experiment.prompt.path, *found, *linked_prompts(experiment))}


def linked_prompts(experiment: Experiment) -> set[Path]:
    """Returns the files that every case of a dataset links to. A ref's agent on the current tests has none."""
    scenarios = () if experiment.base_checkout else experiment.every_scenario
    return {path for scenario in scenarios for path in scenario.prompt_files}


def may_read_any_file(experiment: Experiment) -> bool:
    """Returns whether the agent may read files that are not among its known parts."""
    templates = (each for variant in _every_variant(experiment) for each in variant.templates.values())
    return experiment.runs_own_agent or any(each.may_include_more for each in templates)


def masks_of(experiment: Experiment) -> frozenset[str]:
    return frozenset(mask.pattern for variant in experiment.variants for mask in variant.agent.masks)


def differing_parts(before: Mapping[Part, str], after: Mapping[Part, str]) -> list[Part]:
    """Returns the parts that differ.

    Tools or a model that only one side has are a change of the tests, not of the agent.
    """
    return [
        part
        for part in dict.fromkeys([*after, *before])
        if before.get(part) != after.get(part)
        and ((part in before and part in after) or part.kind not in ("tools", "model", "address"))
    ]


def stored_parts(digests: Mapping[str, str], families: Iterable[str], models: Iterable[str]) -> dict[Part, str]:
    """Returns the parts that a run folder keeps by name, given the scenario files and the models that it had."""
    known = [Part("tips"), *(Part("tools", name) for name in families)]
    known += [part for key in models for part in (Part("model", key), Part("address", key))]
    by_name = {str(part): part for part in known}
    return {by_name.get(name, Part("file", name)): value for name, value in digests.items()}


def text_or_digest(path: Path) -> str:
    try:
        return read_text(path)
    except ConfigError:
        return f"(not text: {digest(path.read_bytes())})" if path.is_file() else ""


def _every_variant(experiment: Experiment) -> list[Variant]:
    return [*experiment.prompt.each_level, *experiment.variants]


def _tip_lines(experiment: Experiment) -> Iterator[str]:
    learning = experiment.learning
    settings = learning.settings.model_dump(exclude={"source"}, exclude_none=True) if learning.settings else {}
    yield from (f"{key}: {as_text(value)}" for key, value in settings.items())
    if learning.embedder:
        yield f"embedder: {learning.embedder.name}"
    yield from (f"tip: {line}" for tip in learning.own_tips for line in tip.text.splitlines())
    yield from (f"warm-up: {each.id} {digest([parts_of(each), each.task])}" for each in learning.warm_ups)


SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".tsx", ".jsx", ".sh")
_COMPILED = (".go", ".rs", ".java", ".kt", ".scala", ".cs", ".rb", ".php", ".swift", ".ex", ".c", ".cpp")
_NOT_THE_APP = re.compile(r"\..*|tests?|site-packages|__pycache__|build|dist|target|vendor")
_MAY_HOLD_KEYS = re.compile(r"(?i)^\.|key|secret|token|credential|auth|account|passw|\.(?:pem|env)$")


def used_files(experiment: Experiment, candidates: Collection[Path] = ()) -> set[Path]:
    """Returns the files that the project names, and those of the candidates that its code imports or mentions."""
    entry_points = {path for variant in experiment.variants for path in variant.agent.entry_points}
    named = {find_settings(experiment.root), *named_files(experiment), *scenario_sources(experiment.every_scenario)}
    named |= {path for scenario in experiment.every_scenario for path in scenario.code}
    named |= {path for path in entry_points if _is_code(path) or not _may_hold_keys(path)}
    named = {path.resolve() for path in named}
    top = Path(experiment.root.resolve().anchor)
    names = [path.relative_to(top).as_posix() for path in candidates if _is_code(path) or not _may_hold_keys(path)]
    return named | {top / name for name in reached_from(named, top, names)}


def files_to_copy(experiment: Experiment, paths: Collection[Path]) -> set[Path]:
    """Returns those of the paths that may be copied out of the project: the tracked ones, and those that are used."""
    if not (unnamed := set(paths) - used_files(experiment)):
        return set(paths)
    tracked = {path for path in tracked_among(experiment.root, unnamed) if not is_dotenv(path)}
    candidates = unnamed - tracked
    if candidates:  # tracked code may name them
        top, names = _tracked_names(experiment.root)
        candidates |= {top / name for name in names if name.endswith((".py", *SCRIPTS))}
    return set(paths) & (tracked | used_files(experiment, candidates))


def is_source(name: str) -> bool:
    """Returns whether the file holds a program's source, in any common language."""
    return name.endswith((".py", *SCRIPTS, *_COMPILED))


def source_under(folder: Path) -> Iterator[Path]:
    """Yields an app's own source files, without its tests, its builds and the packages that it has installed."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if not (_NOT_THE_APP.fullmatch(name) or holds_packages(Path(parent, name)))
        )
        yield from (Path(parent, name) for name in sorted(names) if is_source(name))


def is_dotenv(path: Path) -> bool:
    return bool(re.fullmatch(r"\.env(?:rc|\..*)?|.*\.env", path.name))


def _may_hold_keys(path: Path) -> bool:
    return bool(_MAY_HOLD_KEYS.search(path.name))


def _is_code(path: Path) -> bool:
    return path.suffix in (".py", *SCRIPTS)


def reached_from(sources: Collection[Path], top: Path, names: Collection[str]) -> set[str]:
    """Returns those of the files that the sources import or mention, directly or through other code."""
    by_module, by_mention = defaultdict(list), defaultdict(list)
    for name in names:
        folder, file = posixpath.split(name)
        stem, ending = posixpath.splitext(file)
        by_mention[file].append(name)
        if ending == ".py":
            by_module[posixpath.basename(folder) if stem == "__init__" else stem].append(name)
        elif ending in SCRIPTS:
            by_mention[stem].append(name)
    reached: set[str] = set()
    waiting = list(sources) if names else []
    while waiting:
        text = text_or_digest(waiting.pop())
        statements = re.findall(r"^\s*(?:from\s+\S+\s+)?import\s+(?:\([^)]*\)|.*)", text, re.MULTILINE)
        found = [name for word in re.findall(r"\w+", " ".join(statements)) for name in by_module.pop(word, ())]
        mentions = re.findall(r"(?<=[\"'/])[^\"'/\n]{1,200}(?=[\"'])", text)
        found += [name for mention in mentions for name in by_mention.pop(mention, ())]
        waiting += [top / name for name in set(found) - reached if _is_code(top / name)]
        reached.update(found)
    return reached


def tracked_among(root: Path, paths: Collection[Path]) -> set[Path]:
    """Returns those of the paths that git tracks, or none outside a repository."""
    top, names = _tracked_names(root)
    return {path for path in paths if path.is_relative_to(top) and path.relative_to(top).as_posix() in names}


def ignored_files(root: Path, paths: Iterable[Path]) -> set[Path]:
    """Returns those of the paths that git ignores, or none outside a repository."""
    try:
        return git.ignored_among(git.top_of(root), paths)
    except HarnessError:
        return set()


def outside_git(experiment: Experiment) -> set[Path]:
    """Returns the prompts and tables that lie beside the project's repository, or none if it has no repository."""
    root, prompts = (
        experiment.root,
        named_files(experiment) - {path for each in experiment.variants for path in each.agent.files},
    )
    paths = {path.resolve() for path in prompts} | scenario_sources(experiment.every_scenario)
    beside = {path for path in paths if not path.is_relative_to(root.resolve())}
    try:
        top = git.top_of(root) if beside else root
    except HarnessError:
        return set()
    return {path for path in beside if not path.is_relative_to(top)}


def _tracked_names(root: Path) -> tuple[Path, set[str]]:
    try:
        top = git.top_of(root)
        return top, set(git.names(top, "ls-files", "--recurse-submodules"))
    except HarnessError:
        return root, set()


def learn_secrets_of(experiment: Experiment) -> None:
    """Adds the keys that it names, and what its apps can read from a .env, to the redaction."""
    for variant in experiment.variants:
        SECRETS.learn_variables(variant.agent.variables.items())
    for folder in {variant.agent.folder for variant in experiment.variants if variant.agent.folder}:
        SECRETS.learn_surroundings(folder)
        for below in {path.parent for depth in ("*", "*/*") for path in folder.glob(f"{depth}/.env*")}:
            SECRETS.learn_variables(dotenv_in(below))
    for model in experiment.known_models:
        SECRETS.learn(model.api_key_env, os.environ.get(model.api_key_env, ""))
        SECRETS.learn_credentials([*credentials_in(model.extra), *credentials_in({"url": model.base_url})])

    code = project_files(experiment.root.resolve()) if SECRETS.has_plain_words else ()
    SECRETS.compare_with(map(text_or_digest, used_files(experiment, list(filter(_is_code, code)))))
