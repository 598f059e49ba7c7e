"""What a run says of itself, beside its traces."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from harness.core.errors import BadFile
from harness.core.files import read_text
from harness.core.located import plain
from harness.project.experiment import Experiment
from harness.project.functions import file_of
from harness.project.scenario import Scenario
from harness.results.about import About, ModelFacts, WarmUpCost
from harness.results.rows import column_for_measure, cost_of, measures_of
from harness.tips.warm_up import PoolKey, Warmed


def about_of(experiment: Experiment) -> About:
    scenarios, settings = experiment.scenarios, experiment.settings
    return About(
        experiment=experiment.name,
        origin="recorded",
        models={
            key: ModelFacts(
                model.parameters(),
                (model.price.input, model.price.output) if model.price else None,
                model.trials_are_copies,
            )
            for key, model in experiment.models.items()
        },
        question=settings.question,
        baseline=experiment.baseline,
        families={scenario.id: scenario.family for scenario in scenarios if scenario.id != scenario.family},
        fingerprints=_fingerprints(scenarios),
        measures=measures_of(scenarios),
        cannot_stop=tuple(settings.cannot_stop),
        crosstab=tuple(map(column_for_measure, settings.crosstab)),
    )


def _fingerprints(scenarios: list[Scenario]) -> dict[str, str]:
    @cache  # the cases of a scenario share its tools
    def code(path: Path) -> str:
        with suppress(BadFile):  # a callable may have no file
            return read_text(path)
        return ""

    def parts(scenario: Scenario) -> tuple[object, ...]:
        return (
            plain(scenario.file.source),
            scenario.vars,
            *(code(file_of(each)) for each in scenario.functions.values()),
        )

    return {scenario.id: hashlib.sha256(repr(parts(scenario)).encode()).hexdigest()[:12] for scenario in scenarios}


def warm_up_costs(warmed_by_key: dict[PoolKey, Warmed], about: About) -> tuple[WarmUpCost, ...]:
    costs = []
    for model, variant in dict.fromkeys(key[:2] for key in warmed_by_key):
        pools = [warmed for key, warmed in warmed_by_key.items() if key[:2] == (model, variant)]
        replies = [reply for warmed in pools for reply in warmed.replies]
        counts = [count for reply in replies for count in (reply.prompt_tokens, reply.completion_tokens)]
        tokens = None if None in counts else sum(count or 0 for count in counts)
        tips = sum(len(warmed.tips) for warmed in pools)
        costs.append(WarmUpCost(model, variant, tips, len(replies), tokens, cost_of(replies, about.models[model])))
    return tuple(costs)
