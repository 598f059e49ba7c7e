"""The episodes of an experiment, in the order of its results."""

import itertools
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import msgspec

from harness.cassettes.store import Store
from harness.core.errors import HarnessError
from harness.core.trace import Episode
from harness.project.experiment import Experiment, load_experiment
from harness.project.layout import ProjectFolder
from harness.tips.warm_up import pool_key, warm_up_episodes

MAX_EPISODES = 1_000_000


class Planned(NamedTuple):
    number: int  # its place in the results, whenever it finishes
    episode: Episode
    baseline: bool = False  # it is for the earlier side of a gate


def size_of(experiment: Experiment) -> int:
    size = len(experiment.models) * len(experiment.pairs) * experiment.repeat
    if size > MAX_EPISODES:
        raise HarnessError(f'That is {size:,} episodes, and a run holds {MAX_EPISODES:,}. Lower "repeat".')
    return size


def plan_of(experiment: Experiment) -> Iterator[Planned]:
    combinations = product(experiment.models, experiment.pairs, range(1, experiment.repeat + 1))
    for number, (model, (variant, scenario), trial) in enumerate(combinations):
        yield Planned(number, Episode(experiment.name, model, variant.id, scenario.id, trial))


def episodes_in_use(project: ProjectFolder, store: Store) -> Iterator[Episode]:
    """All that harness.yaml would record: those of a warm-up too, and the trials that a sequential gate added."""
    for name in project.settings.experiments:
        experiment = load_experiment(project, name)
        size_of(experiment)
        episodes = [planned.episode for planned in plan_of(experiment)]
        if experiment.settings.gate.until_decided:
            for last in [episode for episode in episodes if episode.trial == experiment.repeat]:
                later = (msgspec.structs.replace(last, trial=trial) for trial in itertools.count(last.trial + 1))
                episodes += itertools.takewhile(lambda episode: store.load(episode, unfinished=False), later)
        yield from episodes
        yield from (episode for episode, *_ in warm_up_episodes(experiment, dict.fromkeys(map(pool_key, episodes))))
