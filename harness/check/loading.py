"""Loads a whole project, going on past each fault so that one run of `harness check` lists them all."""

from typing import NamedTuple

from harness.core.errors import Gathered
from harness.episode.conversation import prepare
from harness.project.experiment import Experiment, design_of, load_experiment, models_of, settings_of
from harness.project.layout import ProjectFolder
from harness.replies.formats import format_of


class Loaded(NamedTuple):
    experiments: list[Experiment]  # those with no fault
    faults: Gathered


def load_for_check(project: ProjectFolder, only: str | None) -> Loaded:
    experiments, faults, names = [], Gathered(), list[str]()
    with faults.going_on():
        names = [only] if only else list(project.settings.experiments)
    if not only:
        roles = (
            role for prompt in project.load_all(faults) for each in prompt.each_level for role in each.roles.values()
        )
        for role in roles:
            with faults.going_on():
                format_of(role)
    for name in names:
        with faults.going_on():
            experiments.append(_prepared(project, name))
    return Loaded(experiments, faults)


def _prepared(project: ProjectFolder, name: str) -> Experiment:
    settings, faults = settings_of(project, name), Gathered()
    with faults.going_on():
        design_of(settings, project.prompt(settings.prompt, settings.at("prompt")))
    with faults.going_on():
        project.scenarios(settings.scenarios, settings.at("scenarios"))
    with faults.going_on():
        models_of(project, settings, None, [])
    faults.raise_any()
    experiment = load_experiment(project, name)
    for variant, scenario in experiment.pairs:
        with faults.going_on():
            prepare(variant, scenario)
    faults.raise_any()
    return experiment
