"""The episodes of an experiment, in the order of its results."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from harness.core.errors import HarnessError
from harness.core.trace import Episode
from harness.project.experiment import Experiment, load_experiment
from harness.project.layout import ProjectFolder
from harness.tips.warm_up import warm_up_episodes

MAX_EPISODES = 1_000_000


class Planned(NamedTuple):
    number: int  # its place in the results, whenever it finishes
    episode: Episode


def size_of(experiment: Experiment) -> int:
    size = len(experiment.models) * len(experiment.pairs) * experiment.repeat
    if size > MAX_EPISODES:
        raise HarnessError(f'That is {size:,} episodes, and a run holds {MAX_EPISODES:,}. Lower "repeat".')
    return size


def plan_of(experiment: Experiment) -> Iterator[Planned]:
    combinations = product(experiment.models, experiment.pairs, range(1, experiment.repeat + 1))
    for number, (model, (variant, scenario), trial) in enumerate(combinations):
        yield Planned(number, Episode(experiment.name, model, variant.id, scenario.id, trial))


def every_episode(project: ProjectFolder) -> Iterator[Episode]:
    """All that harness.yaml would record, those of a warm-up too."""
    for name in project.settings.experiments:
        experiment = load_experiment(project, name)
        size_of(experiment)
        yield from (episode for episode, *_ in warm_up_episodes(experiment))
        yield from (planned.episode for planned in plan_of(experiment))
