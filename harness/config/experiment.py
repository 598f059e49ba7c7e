"""Resolves an experiment's names: which variants run on which scenarios and models."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path

from harness.common.errors import ConfigError, HarnessError, Where, suggest
from harness.common.files import inside
from harness.config.checkout import Checkout
from harness.config.project import ProjectFolder, select
from harness.config.prompt import Prompt, Variant, variant_id
from harness.config.scenario import Scenario, validate_grace
from harness.config.settings import ExperimentSettings, ModelSettings, Price, TipSettings
from harness.config.tips import Tip, read_tips
from harness.config.tools import validate_tool_names
from harness.types import JUDGE, USER

MAX_VARIANTS = 1_000
MAX_SLICES = 200
Levels = dict[str, list[str]]


@dataclass(frozen=True)
class Selection:
    """Says how one run narrows or overrides what harness.yaml says."""

    variants: Sequence[str] = ()
    scenarios: Sequence[str] = ()
    model: str | None = None
    repeat: int | None = None


@dataclass(frozen=True)
class Learning:
    """Says where an experiment's tips come from."""

    settings: TipSettings | None
    warm_ups: list[Scenario]
    own_tips: list[Tip]
    embedder: ModelSettings | None


@dataclass(frozen=True)
class Experiment:
    name: str
    root: Path  # of the project that its scenarios come from
    settings: ExperimentSettings
    prompt: Prompt
    vary: Levels
    baseline: str
    pairs: list[tuple[Variant, Scenario]]
    every_scenario: list[Scenario]  # those that this run leaves out too
    learning: Learning
    models: dict[str, ModelSettings]
    auxiliary: dict[str, ModelSettings]  # of the simulated user and the judge, by channel
    names_its_models: bool  # which then take the place of those that a command asks for
    repeat: int
    selection: Selection
    known_models: list[ModelSettings]  # all those of harness.yaml
    base_checkout: Checkout | None = None  # in a gate's baseline, where the agent is from

    @property
    def variants(self) -> list[Variant]:
        return list({variant.id: variant for variant, _ in self.pairs}.values())

    @property
    def scenarios(self) -> list[Scenario]:
        return list({scenario.id: scenario for _, scenario in self.pairs}.values())

    @property
    def arms(self) -> list[tuple[str, str]]:
        """Returns every pair of a model and a variant."""
        return list(product(self.models, (variant.id for variant in self.variants)))

    @property
    def stated_prices(self) -> dict[str, Price]:
        """Returns the prices in harness.yaml by the model's name, for calls whose model an app chooses."""
        return {model.name: model.price for model in self.known_models if model.price}

    @property
    def slices(self) -> dict[str, dict[str, str]]:
        """Returns each scenario's value, by the column and then by the scenario. One with no value is in no slice."""
        found: dict[str, dict[str, str]] = {}
        for column in self.settings.slices:
            values, spellings = ((each.id, each.slice_by(column)) for each in self.scenarios), dict[str, str]()
            found[column] = {name: spellings.setdefault(value.casefold(), value) for name, value in values if value}
        return found

    @property
    def runs_own_agent(self) -> bool:
        return any(variant.agent.is_users_own for variant in self.variants)


def settings_of(project: ProjectFolder, name: str) -> ExperimentSettings:
    experiments = project.settings.experiments
    if name not in experiments:
        raise HarnessError(f'There is no experiment "{name}" in harness.yaml. {suggest(name, experiments)}')
    return experiments[name]


def load_experiment(project: ProjectFolder, name: str, selection: Selection | None = None) -> Experiment:
    selection = selection or Selection()
    settings = settings_of(project, name)
    prompt = project.prompt(settings.prompt, settings.at("prompt"))
    vary, baseline = design_of(settings, prompt)

    everything = project.scenarios(settings.scenarios, settings.at("scenarios"))
    wanted = select(everything, selection.scenarios, Where("--scenario")) or everything
    only = {
        factor: {scenario.id for scenario in select(everything, globs, settings.at("only", factor))}
        for factor, globs in settings.only.items()
    }
    select(everything, settings.gate.critical, settings.gate.at("critical"))
    learning = learning_of(project, settings)

    chosen = [_typed(text, vary, prompt, baseline) for text in selection.variants]
    pairs = []
    for levels in {variant_id(levels): levels for levels in chosen or combinations(settings, vary, baseline)}.values():
        variant = prompt.variant(levels)
        validate_tool_names(variant, [*everything, *learning.warm_ups])
        _validate_tips(settings, variant)
        bearing = [only[factor] for factor in only if levels[factor] != baseline[factor]]
        for scenario in wanted:
            if all(scenario.id in allowed for allowed in bearing):
                validate_grace(scenario, list(variant.roles))
                pairs.append((variant, scenario))
    if not pairs:
        raise ConfigError(
            settings.at("only"), '"only" keeps the chosen variants off the chosen scenarios. Choose others.'
        )
    _validate_crosstab(settings, everything)
    _validate_slices(settings, everything)
    if not settings.embedder and (needing := next((each for each in everything if each.embeds), None)):
        hint = 'Name its model in this experiment, as in "embedder: KEY", with that key under "models".'
        raise ConfigError(settings.at("embedder"), f"{needing.family} has a check by embedding. {hint}")
    return Experiment(
        name=name,
        root=project.root,
        settings=settings,
        prompt=prompt,
        vary=vary,
        baseline=variant_id(baseline),
        pairs=pairs,
        every_scenario=everything,
        learning=learning,
        models=models_of(project, settings, selection.model, [variant for variant, _ in pairs]),
        auxiliary=_auxiliary(project, settings, [*everything, *learning.warm_ups]),
        names_its_models=bool(settings.models or selection.model),
        repeat=selection.repeat or settings.repeat,
        selection=selection,
        known_models=list(project.settings.models.values()),
    )


def learning_of(project: ProjectFolder, settings: ExperimentSettings) -> Learning:
    embedder = _model(project, settings.embedder, settings.at("embedder")) if settings.embedder else None
    if not (tips := settings.tips):
        return Learning(None, [], [], embedder)
    own = read_tips(inside(project.root, project.root, tips.pool, tips.at("pool"))) if tips.pool else []
    return Learning(tips, project.scenarios(tips.warm_up, tips.at("warm_up")), own, embedder)


def design_of(settings: ExperimentSettings, prompt: Prompt) -> tuple[Levels, dict[str, str]]:
    """Returns the levels of each factor that is varied, and the baseline's."""
    vary = {}
    for factor, listed in settings.vary.items():
        prompt.validate_level(factor, None, settings.at("vary", factor))
        levels = vary[factor] = list(prompt.factors[factor]) if listed is None else listed
        if not levels:
            raise ConfigError(settings.at("vary", factor), f'list the levels of "{factor}" to run, or remove it.')
        for index, level in enumerate(levels):
            prompt.validate_level(factor, level, settings.at("vary", factor, index))
            if level in levels[:index]:
                raise ConfigError(settings.at("vary", factor, index), f'"{level}" is listed twice. Keep one.')
    for key, factors in (("baseline", settings.baseline), ("only", settings.only)):
        for factor in factors:
            if factor not in vary:
                raise ConfigError(settings.at(key, factor), f'"{factor}" is not varied. {suggest(factor, vary)}')
    for factor, level in settings.baseline.items():
        if level not in vary[factor]:
            hint = suggest(level, vary[factor])
            raise ConfigError(settings.at("baseline", factor), f'"{level}" is not a level under "vary". {hint}')
    return vary, {factor: settings.baseline.get(factor, levels[0]) for factor, levels in vary.items()}


def combinations(settings: ExperimentSettings, vary: Levels, baseline: dict[str, str]) -> Iterator[dict[str, str]]:
    yield baseline
    if settings.combine == "one_at_a_time":
        yield from ({**baseline, factor: level} for factor, levels in vary.items() for level in levels)
    elif (count := prod(map(len, vary.values()))) > MAX_VARIANTS:
        hint = 'Vary fewer, or set "combine: one_at_a_time".'
        raise ConfigError(
            settings.at("vary"), f"these make {count:,} variants, and the most is {MAX_VARIANTS:,}. {hint}"
        )
    else:
        yield from (dict(zip(vary, levels, strict=True)) for levels in product(*vary.values()))


def _typed(text: str, vary: Levels, prompt: Prompt, baseline: dict[str, str]) -> dict[str, str]:
    levels = prompt.levels_of(text)
    for factor, level in levels.items():
        if level not in vary.get(factor, []):
            raise HarnessError(f'--variant: the experiment does not run {factor}={level}. Add it under "vary".')
    return {**baseline, **levels}


def _model(project: ProjectFolder, key: str, where: Where) -> ModelSettings:
    known = project.settings.models
    if key not in known:
        raise ConfigError(where, f'there is no model "{key}". {suggest(key, known)}')
    return known[key]


def models_of(
    project: ProjectFolder, settings: ExperimentSettings, override: str | None, variants: Collection[Variant]
) -> dict[str, ModelSettings]:
    """Returns the models to run, by key.

    A user's own agent may choose its model itself, which then has no name here.
    """
    known, agents = project.settings.models, [variant.agent for variant in variants]
    all_choose = bool(agents) and all(agent.writes_requests for agent in agents)
    if not settings.models and (not known or all_choose):
        if not override and not all(agent.is_users_own for agent in agents):
            raise ConfigError(
                project.settings.at("models"), '"models" is missing. Add it, as in "models: {default: {name: NAME}}".'
            )
        models = {"default": ModelSettings(name="")}
    else:
        keys = settings.models or ["default" if "default" in known else next(iter(known))]
        models = {key: _model(project, key, settings.at("models", index)) for index, key in enumerate(keys)}
    if not override:
        return models
    first = next(iter(models.values()))
    return {override: known.get(override) or first.model_copy(update={"name": override, "price": None})}


def _auxiliary(
    project: ProjectFolder, settings: ExperimentSettings, scenarios: list[Scenario]
) -> dict[str, ModelSettings]:
    needs = {
        USER: (settings.user, "a simulated user", [each for each in scenarios if each.persona is not None]),
        JUDGE: (settings.judge, "a judged check", [each for each in scenarios if each.rubrics]),
    }
    found = {}
    for channel, (key, what, users) in needs.items():
        if users and not key:
            hint = f'Name its model in this experiment, as in "{channel}: KEY", with that key under "models".'
            raise ConfigError(settings.at(channel), f"{users[0].family} has {what}. {hint}")
        if key:
            found[channel] = _model(project, key, settings.at(channel))
    return found


def _validate_tips(settings: ExperimentSettings, variant: Variant) -> None:
    tips = settings.tips
    if not variant.uses_tips:
        return
    if not (tips and settings.embedder):
        raise ConfigError(settings.at("tips"), f'{variant.id} uses tips. Give the experiment "tips" and an "embedder".')
    if (tips.warm_up or tips.writer) and tips.writer not in variant.roles:
        hint = suggest(tips.writer, variant.roles)
        raise ConfigError(tips.at("writer"), f'"writer" names the role that sums an episode up as a tip. {hint}')


def _validate_crosstab(settings: ExperimentSettings, scenarios: list[Scenario]) -> None:
    measures = dict.fromkeys(name for scenario in scenarios for name in scenario.file.measures)
    if len(settings.crosstab) == 1:
        raise ConfigError(settings.at("crosstab"), "name two measures: one for the rows, and one for the columns.")
    for name in settings.crosstab:
        if name not in measures:
            raise ConfigError(settings.at("crosstab"), f'no scenario has a measure "{name}". {suggest(name, measures)}')


def _validate_slices(settings: ExperimentSettings, scenarios: list[Scenario]) -> None:
    for index, column in enumerate(settings.slices):
        where, values = settings.at("slices", index), {each.slice_by(column) for each in scenarios} - {None}
        if not values:
            columns = dict.fromkeys(name for each in scenarios[:100] for name in each.columns)
            raise ConfigError(where, f'no case has a value for "{column}". {suggest(column, columns)}')
        if len(values) > MAX_SLICES:
            problem = f'"{column}" has {len(values):,} different values, and a slice may have {MAX_SLICES}.'
            raise ConfigError(where, f"{problem} Use a column with fewer.")
