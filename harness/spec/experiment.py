"""An experiment with its names resolved: which variants meet which scenarios on which models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from harness.errors import BadFile, HarnessError, Where, suggest
from harness.spec.offers import check_tool_names
from harness.spec.project import Project, matching
from harness.spec.prompt import Prompt, Variant, variant_id
from harness.spec.scenario import Scenario, check_grace
from harness.spec.settings import ExperimentSettings, ModelSettings


@dataclass(frozen=True)
class Selection:
    """How one run narrows or overrides what harness.yaml says."""

    variants: Sequence[str] = ()
    scenarios: Sequence[str] = ()
    model: str | None = None
    repeat: int | None = None


@dataclass(frozen=True)
class Experiment:
    name: str
    settings: ExperimentSettings
    prompt: Prompt
    baseline: str
    pairs: list[tuple[Variant, Scenario]]
    models: dict[str, ModelSettings]
    repeat: int

    @property
    def variants(self) -> list[Variant]:
        return list({variant.id: variant for variant, _ in self.pairs}.values())

    @property
    def scenarios(self) -> list[Scenario]:
        return list({scenario.id: scenario for _, scenario in self.pairs}.values())


def load_experiment(project: Project, name: str, selection: Selection | None = None) -> Experiment:
    selection = selection or Selection()
    experiments = project.settings.experiments
    if name not in experiments:
        raise HarnessError(f'There is no experiment "{name}" in harness.yaml. {suggest(name, experiments)}')
    settings = experiments[name]
    prompt = project.prompt(settings.prompt, settings.at("prompt"))
    baseline = _baseline(settings, prompt)

    ids = _select(settings.scenarios, list(project.scenario_files), settings.at("scenarios"))
    everything = [project.scenario(scenario) for scenario in ids]
    only = {factor: _select(globs, ids, settings.at("only", factor)) for factor, globs in settings.only.items()}
    wanted = _select(selection.scenarios, ids, Where("--scenario")) or ids

    chosen = [_typed(text, settings, prompt, baseline) for text in selection.variants]
    pairs = []
    for levels in {variant_id(levels): levels for levels in chosen or _combinations(settings, baseline)}.values():
        variant = prompt.variant(levels)
        check_tool_names(variant, everything)
        bearing = [only[factor] for factor in only if levels[factor] != baseline[factor]]
        for scenario in everything:
            if scenario.id in wanted and all(scenario.id in allowed for allowed in bearing):
                check_grace(scenario, list(variant.roles))
                pairs.append((variant, scenario))
    if not pairs:
        raise BadFile(settings.at("only"), '"only" keeps the chosen variants off the chosen scenarios. Choose others.')
    models = _models(project, settings, selection.model)
    return Experiment(name, settings, prompt, variant_id(baseline), pairs, models, selection.repeat or settings.repeat)


def _select(patterns: Sequence[str], ids: list[str], where: Where) -> list[str]:
    return list(dict.fromkeys(found for pattern in patterns for found in matching(pattern, ids, where)))


def _baseline(settings: ExperimentSettings, prompt: Prompt) -> dict[str, str]:
    for factor, levels in settings.vary.items():
        if not levels:
            raise BadFile(settings.at("vary", factor), f'list the levels of "{factor}" to run, or remove it.')
        for index, level in enumerate(levels):
            prompt.check_level(factor, level, settings.at("vary", factor, index))
            if level in levels[:index]:
                raise BadFile(settings.at("vary", factor, index), f'"{level}" is listed twice. Keep one.')
    for key, factors in (("baseline", settings.baseline), ("only", settings.only)):
        for factor in factors:
            if factor not in settings.vary:
                raise BadFile(settings.at(key, factor), f'"{factor}" is not varied. {suggest(factor, settings.vary)}')
    for factor, level in settings.baseline.items():
        if level not in settings.vary[factor]:
            mend = suggest(level, settings.vary[factor])
            raise BadFile(settings.at("baseline", factor), f'"{level}" is not a level under "vary". {mend}')
    return {factor: settings.baseline.get(factor, levels[0]) for factor, levels in settings.vary.items()}


def _combinations(settings: ExperimentSettings, baseline: dict[str, str]) -> Iterator[dict[str, str]]:
    yield baseline
    if settings.combine == "all":
        yield from (dict(zip(settings.vary, levels, strict=True)) for levels in product(*settings.vary.values()))
    else:
        yield from ({**baseline, factor: level} for factor, levels in settings.vary.items() for level in levels)


def _typed(text: str, settings: ExperimentSettings, prompt: Prompt, baseline: dict[str, str]) -> dict[str, str]:
    levels = prompt.levels_of(text)
    for factor, level in levels.items():
        if level not in settings.vary.get(factor, []):
            raise HarnessError(f'--variant: the experiment does not run {factor}={level}. Add it under "vary".')
    return {**baseline, **levels}


def _models(project: Project, settings: ExperimentSettings, override: str | None) -> dict[str, ModelSettings]:
    known = project.settings.models
    keys = settings.models or ["default" if "default" in known else next(iter(known))]
    for index, key in enumerate(keys):
        if key not in known:
            raise BadFile(settings.at("models", index), f'there is no model "{key}". {suggest(key, known)}')
    if not override:
        return {key: known[key] for key in keys}
    return {override: known.get(override) or known[keys[0]].model_copy(update={"name": override})}
