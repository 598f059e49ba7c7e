"""An experiment with the agent that a git ref had, set on today's scenarios."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import HarnessError
from harness.project.experiment import Experiment, combinations, design_of, learning_of, models_of
from harness.project.layout import ProjectFolder, yaml_file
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


def experiment_at(then: Path, ref: str, today: Experiment) -> tuple[Experiment, list[LeftOut]]:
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

    models = {
        key: _reached(each, today.models.get(key))
        for key, each in models_of(project, settings, today.selection.model).items()
    }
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
