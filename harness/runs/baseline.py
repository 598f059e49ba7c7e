"""The other side of a gate: an experiment as a git ref had it, set on today's scenarios."""

import difflib
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import BadFile, HarnessError
from harness.core.files import read_text
from harness.core.json_data import as_text
from harness.core.phrases import counted, listed
from harness.project.experiment import Experiment, combinations, design_of, learning_of, models_of
from harness.project.layout import ProjectFolder, project_files, yaml_file
from harness.project.prompt import Variant
from harness.project.settings import ModelSettings

_HOW_TO_REACH = {"base_url", "api_key_env", "deadline", "price"}


class LeftOut(NamedTuple):
    """Something that differs between the two sides, and that the gate does not judge."""

    name: str
    why: str

    @classmethod
    def gone(cls, name: str, against: str) -> "LeftOut":
        return cls(name, f"{name} is only in {against}, and was not compared.")


def experiment_at(then: Path, ref: str, today: Experiment, model: str | None) -> tuple[Experiment, list[LeftOut]]:
    """Its prompt, tips and model settings are the ref's."""
    if not (path := yaml_file(then, "harness")):
        raise HarnessError(f"--against: {ref} has no harness.yaml in this folder. Commit the project there first.")
    project = ProjectFolder(path)
    if not (settings := project.settings.experiments.get(today.name)):
        raise HarnessError(
            f'--against: {ref} has no experiment "{today.name}", so there is no baseline. Commit it there first.'
        )
    prompt = project.prompt(settings.prompt, settings.at("prompt"))
    old = {frozenset(levels.items()): levels for levels in combinations(settings, *design_of(settings, prompt))}

    def key_of(levels: dict[str, str]) -> frozenset[tuple[str, str]]:
        return frozenset((factor, levels[factor]) for factor in today.vary)

    variants: dict[str, Variant] = {
        variant.id: prompt.variant(old[key]) for variant in today.variants if (key := key_of(variant.levels)) in old
    }
    if not variants:
        now, before = (
            ", ".join(each.id for each in today.variants),
            ", ".join(prompt.variant(each).id for each in old.values()),
        )
        raise HarnessError(
            f"No variant is on both sides: {ref} has {before}, and this run has {now}. Keep one of the ids."
        )
    still = {key_of(levels) for levels in combinations(today.settings, *design_of(today.settings, today.prompt))}

    models = {key: _reached(each, today.models.get(key)) for key, each in models_of(project, settings, model).items()}
    learning = learning_of(project, settings)
    learning = replace(learning, embedder=learning.embedder and _reached(learning.embedder, today.learning.embedder))
    shared = {key: settings for key, settings in models.items() if key in today.models}
    if not shared and not len(models) == len(today.models) == 1:
        raise HarnessError(f"No model is on both sides: {ref} has {', '.join(models)}. Choose one with --model.")
    pairs = [(variants[variant.id], scenario) for variant, scenario in today.pairs if variant.id in variants]
    experiment = replace(
        today, prompt=prompt, pairs=pairs, learning=learning, models=shared or models, earlier=(ref, then)
    )
    gone = [prompt.variant(levels).id for key, levels in old.items() if key not in still]
    gone += [f"the model {key}" for key in models if key not in experiment.models]
    left_out = [LeftOut.gone(name, ref) for name in gone]
    if settings.limits.model_dump(exclude={"source"}) != today.settings.limits.model_dump(exclude={"source"}):
        why = f"The limits differ from {ref}. That is not compared, since both sides ran under today's."
        left_out.append(LeftOut("the limits", why))
    return experiment, left_out


def _reached(old: ModelSettings, current: ModelSettings | None) -> ModelSettings:
    """The same model is asked wherever it is served today."""
    if not current or current.name != old.name:
        return old
    return old.model_copy(update={field: getattr(current, field) for field in _HOW_TO_REACH})


def _texts(root: Path, source: str) -> dict[str, str]:
    """Of a file, or of all those in a folder."""
    texts = {}
    for path in [root / source, *sorted((root / source).rglob("*"))]:
        if path.is_file() and not path.name.startswith("."):
            with suppress(BadFile):
                texts[path.relative_to(root).as_posix()] = read_text(path)
    return texts


def _changed(then: Path, now: Path, sources: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Each file that differs, with both its texts."""
    sources = list(sources)
    before, after = (
        {name: text for source in sources for name, text in _texts(root, source).items()} for root in (then, now)
    )
    names = sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
    return {name: (before.get(name, ""), after.get(name, "")) for name in names}


def _agent_files(experiment: Experiment) -> set[str]:
    return {variant.agent_file for variant in experiment.variants if variant.agent_file}


def _sources(experiment: Experiment) -> set[str]:
    """The prompt's folder, and the files elsewhere that it includes or runs."""
    folder = f"prompt_variants/{experiment.prompt.name}"
    included = (name for variant in experiment.variants for each in variant.templates.values() for name in each.files)
    return {folder, *(posixpath.normpath(f"{folder}/{name}") for name in included), *_agent_files(experiment)}


def _tip_lines(experiment: Experiment) -> list[str]:
    tips, embedder = experiment.learning.settings, experiment.learning.embedder
    settings = (tips.model_dump(exclude={"source"}) if tips else {}) | {"embedder": embedder and embedder.name}
    lines = [f"{key}: {as_text(value)}" for key, value in settings.items() if value is not None]
    return [*lines, *(f"tip: {line}" for tip in experiment.learning.own_tips for line in tip.text.splitlines())]


def diff_of(then: Path, old: Experiment, today: Experiment) -> list[str]:
    """What has changed in the agent: its prompt, its own code and its tips."""
    files = _changed(then, today.root, _sources(old) | _sources(today))
    lines = [line for name, (a, b) in files.items() for line in unified(a.splitlines(), b.splitlines(), name)]
    return lines + unified(_tip_lines(old), _tip_lines(today), "tips")


def files_left_out(then: Path, ref: str, old: Experiment, today: Experiment) -> Iterator[LeftOut]:
    """The files that differ from the ref, and of which both sides used today's."""
    if changed := _changed(then, today.root, ["scenarios"]):
        why = (
            f"Scenario files that differ from {ref} are not compared, since both sides ran today's: {listed(changed)}."
        )
        warm_up = f" Only the baseline's warm-up is as in {ref}." * bool(old.learning.warm_ups)
        yield LeftOut(counted(len(changed), "scenario file"), why + warm_up)
    if own := _agent_files(old):
        modules = {path.relative_to(then).as_posix() for path in project_files(then) if path.suffix == ".py"}
        if changed := _changed(then, today.root, modules - own):
            why = f"Python files that differ from {ref} are not compared, since an agent on either side imports today's"
            yield LeftOut(counted(len(changed), "Python file"), f"{why}: {listed(changed)}.")


def unified(before: list[str], after: list[str], name: str) -> list[str]:
    return list(difflib.unified_diff(before, after, f"a/{name}", f"b/{name}", n=2, lineterm=""))
