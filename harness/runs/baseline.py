"""The other side of a gate: an experiment as a git ref had it, set on today's scenarios."""

import difflib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.errors import BadFile, HarnessError
from harness.spec.experiment import Experiment, combinations, design_of, models_of
from harness.spec.project import Project, yaml_file
from harness.spec.prompt import Variant
from harness.spec.source import read_text

_HOW_TO_REACH = {"base_url", "api_key_env", "deadline", "price"}


def experiment_at(then: Path, ref: str, today: Experiment, model: str | None) -> tuple[Experiment, list[str]]:
    """Its prompt and model settings are the ref's. Also gives notes on what is not compared."""
    if not (path := yaml_file(then, "harness")):
        raise HarnessError(f"--against: {ref} has no harness.yaml in this folder. Commit the project there first.")
    project = Project(path)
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

    models = models_of(project, settings, model)
    for name, current in today.models.items():
        if name in models and models[name].name == current.name:  # the same model, wherever it is served today
            models[name] = models[name].model_copy(update={field: getattr(current, field) for field in _HOW_TO_REACH})
    shared = {key: settings for key, settings in models.items() if key in today.models}
    if not shared and not len(models) == len(today.models) == 1:
        raise HarnessError(f"No model is on both sides: {ref} has {', '.join(models)}. Choose one with --model.")
    pairs = [(variants[variant.id], scenario) for variant, scenario in today.pairs if variant.id in variants]
    experiment = replace(today, prompt=prompt, pairs=pairs, models=shared or models)
    gone = [prompt.variant(levels).id for key, levels in old.items() if key not in still]
    notes = [f"{name} is only in {ref}, and was not compared." for name in gone]
    if settings.limits.model_dump(exclude={"source"}) != today.settings.limits.model_dump(exclude={"source"}):
        notes.append(f"The limits differ from {ref}. That is not compared, since both sides ran under today's.")
    return experiment, notes


def _texts(root: Path, folder: str) -> dict[str, str]:
    texts = {}
    for path in sorted((root / folder).rglob("*")):
        if path.is_file() and not path.name.startswith("."):
            with suppress(BadFile):
                texts[path.relative_to(root).as_posix()] = read_text(path)
    return texts


def changed_files(then: Path, now: Path, folder: str) -> list[str]:
    before, after = _texts(then, folder), _texts(now, folder)
    return [name for name in sorted({*before, *after}) if before.get(name) != after.get(name)]


def diff_of(then: Path, now: Path, folders: list[str]) -> list[str]:
    lines: list[str] = []
    for folder in dict.fromkeys(folders):
        before, after = _texts(then, folder), _texts(now, folder)
        for name in sorted({*before, *after}):
            lines += unified(before.get(name, "").splitlines(), after.get(name, "").splitlines(), name)
    return lines


def unified(before: list[str], after: list[str], name: str) -> list[str]:
    return list(difflib.unified_diff(before, after, f"a/{name}", f"b/{name}", n=2, lineterm=""))
