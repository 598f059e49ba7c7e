"""Takes each episode of a run as it ends, and makes the run's results and metadata."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from harness.common.errors import ConfigError, suggest
from harness.common.json_data import digest
from harness.common.redaction import redacted, without_credentials
from harness.config.agent_files import agent_parts, may_read_any_file
from harness.config.experiment import Experiment
from harness.config.fingerprint import fingerprint_of
from harness.config.images import CaseImage
from harness.config.scenario import Scenario
from harness.config.settings import ModelSettings
from harness.models.prices import provider_at
from harness.runner import FinishedEpisode, Runner
from harness.runs.failures import Failures
from harness.runs.folder import Results, Spool, StoredImage
from harness.runs.labels import with_labels
from harness.runs.metadata import AuxiliaryCost, ModelFacts, RunMetadata
from harness.runs.older_runs import first_fingerprints
from harness.runs.rows import column_for_measure, cost_of, measures_of, row_of
from harness.runs.warnings import DesignWarnings, TraceWarnings
from harness.scorers.metrics import BUILT_IN, CHECK, HARM, SCORE
from harness.scorers.row import Row
from harness.types import AuxiliaryCall, Notice


def metadata_of(experiment: Experiment) -> RunMetadata:
    scenarios, settings = experiment.scenarios, experiment.settings
    has_goal = any(scenario.file.has_goal for scenario in scenarios)
    abouts = {each.id: text for each in experiment.variants if (text := each.roles[each.start].about)}
    is_open = bool(experiment.base_checkout) or may_read_any_file(experiment)
    return RunMetadata(
        experiment=experiment.name,
        origin="recorded",
        tests=fingerprint_of(experiment),
        agent={} if is_open else {str(part): digest(text) for part, text in agent_parts(experiment).items()},
        models={key: facts_of(model) for key, model in experiment.models.items()},
        prices={name: (each.input, each.output, each.cached_input) for name, each in experiment.stated_prices.items()},
        question=settings.question,
        baseline=experiment.baseline,
        families={
            scenario.id: scenario.family
            for scenario in scenarios
            if scenario.id != scenario.family and not scenario.file.independent
        },
        fingerprints=first_fingerprints(scenarios),
        measures=measures_of(scenarios),
        cannot_stop=tuple(settings.cannot_stop) if has_goal else ("early", "late"),
        has_goal=has_goal,
        variants=abouts if len(set(abouts.values())) > 1 or len(abouts) < len(experiment.variants) else {},
        formulas=dict(_formulas(scenarios)),
        main_metric=_main_metric(experiment),
        judged=tuple(dict.fromkeys(name for scenario in scenarios for name in scenario.rubrics)),
        slices=experiment.slices,
        crosstab=tuple(map(column_for_measure, settings.crosstab)),
    )


def _main_metric(experiment: Experiment) -> str:
    name, scenarios = experiment.settings.main_metric, experiment.every_scenario
    known = [*BUILT_IN, *measures_of(scenarios), *(HARM + harm for each in scenarios for harm in each.file.harms)]
    if name not in known:
        raise ConfigError(experiment.settings.at("main_metric"), f'there is no metric "{name}". {suggest(name, known)}')
    return name


def _formulas(scenarios: list[Scenario]) -> Iterator[tuple[str, str]]:
    for file in {scenario.family: scenario.file for scenario in reversed(scenarios)}.values():
        for name, check in file.checks.items():
            source = {"judge": "a judge: {}", "similar": "similarity to {}", "edit_distance": "nearness to {}"}
            text = source.get(check.key, "{}").format(check.value.source)
            if check.min is None:
                yield CHECK + name, text
            else:
                yield from ((SCORE + name, text), (CHECK + name, f"a score of at least {check.min:g}"))
        for name, measure in file.measures.items():
            yield column_for_measure(name), measure.about or " ".join(measure.value.source.split())


def facts_of(model: ModelSettings) -> ModelFacts:
    return ModelFacts(
        without_credentials(model.parameters()),
        (model.price.input, model.price.output) if model.price else None,
        model.trials_are_copies,
        api=model.api,
        cached_price=model.price.cached_input if model.price else None,
        provider=provider_at(model.base_url),
    )


def with_reply(total: AuxiliaryCost | None, auxiliary_call: AuxiliaryCall, model: ModelSettings) -> AuxiliaryCost:
    total, reply = (
        total or AuxiliaryCost(auxiliary_call.channel, auxiliary_call.reply.model or model.name, 0, 0, 0.0),
        auxiliary_call.reply,
    )
    counts, dollars = (total.tokens, reply.prompt_tokens, reply.completion_tokens), cost_of([reply], facts_of(model))
    tokens = None if None in counts else sum(count or 0 for count in counts)
    cost = None if dollars is None or total.cost is None else total.cost + dollars
    return AuxiliaryCost(total.channel, total.model, total.calls + 1, tokens, cost)


class ResultCollector:
    def __init__(self, runner: Runner) -> None:
        self.about, self.failures = metadata_of(runner.experiment), Failures(runner)
        self._runner = runner
        self._auxiliary: dict[str, AuxiliaryCost] = {}
        self._rows: dict[int, Row] = {}
        self._images: dict[str, CaseImage] = {}
        self._spool, self._trace_warnings = Spool(), TraceWarnings()
        self._design_warnings = DesignWarnings(runner)
        self._live = self._replayed = self._live_episodes = 0

    def add(self, finished: FinishedEpisode, *, is_kept: bool = True) -> Row:
        """An episode that is not kept has no row in the results. Its calls and its errors still count."""
        row = row_of(finished.trace, self.about)
        if is_kept or row.stop == "error":
            self._rows[finished.number] = row
            self._spool.add(finished.number, finished.trace)
            own_images = self._runner.prepared_for(finished.trace.episode).scenario.images
            self._images |= {name: own_images[name] for name in finished.trace.images}
            self._trace_warnings.add(finished.trace)
            self._design_warnings.add(finished.trace)
        self.failures.add(finished)
        for auxiliary_call in finished.trace.auxiliary:
            model = self._runner.experiment.auxiliary[auxiliary_call.channel]
            self._auxiliary[auxiliary_call.channel] = with_reply(
                self._auxiliary.get(auxiliary_call.channel), auxiliary_call, model
            )
        self._live += finished.live
        self._replayed += finished.replayed
        self._live_episodes += bool(finished.live)
        return row

    def results(self, warnings: list[Notice], **facts: Any) -> Results:
        trace_warnings, rows = self._trace_warnings, [self._rows[number] for number in sorted(self._rows)]
        about = replace(
            self.about,
            models={
                key: replace(model, answered_as=tuple(sorted(trace_warnings.answered_as[key])))
                for key, model in self.about.models.items()
            },
            replied=trace_warnings.replied,
            uncomputed=dict(sorted(trace_warnings.uncomputed.items())),
            live_calls=self._live,
            replayed_calls=self._replayed,
            live_episodes=self._live_episodes,
            auxiliary=tuple(self._auxiliary[channel] for channel in sorted(self._auxiliary)),
            **facts,
        ).with_notices([*warnings, *trace_warnings.warnings(), *self._design_warnings.warnings(rows, self.about)])
        results = Results(
            redacted(about), rows, self._spool.lines, images=self._stored_images if self._images else None
        )
        return with_labels(results, self._runner.experiment.root)

    def _stored_images(self) -> Iterator[StoredImage]:
        return (StoredImage(name, self._images[name].url()) for name in sorted(self._images))
