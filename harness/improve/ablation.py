"""Finds the lines of a prompt that some scenario needs, by running the agent with lines left out of its requests."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness.cassettes.folder import CassetteFolder
from harness.cassettes.folder_store import FolderStore
from harness.common.errors import CouldNotRun, HarnessError
from harness.common.json_data import digest
from harness.common.phrases import counted
from harness.config.experiment import Experiment
from harness.config.project import CASSETTES
from harness.improve.prompt_parts import Part, SentPrompt, sent_prompt
from harness.improve.rewriting import RewritingModel
from harness.protocols import Model
from harness.runner import FinishedEpisode, PlannedEpisode, RunConfig, Runner, evaluate
from harness.runs.estimate import Estimate
from harness.scorers.row import Row
from harness.scorers.stopping import succeeds
from harness.stats import coverage
from harness.stats.coverage import Probe, Search
from harness.types import EpisodeId

_MOST_SCENARIOS = 50


class Ablation(NamedTuple):
    variant: str
    prompt: SentPrompt
    needed: dict[Part, str]  # the scenario that needs each
    used: list[str]  # the scenarios that the whole prompt passes reliably
    unreliable: list[str]
    undecided: list[str]
    episodes: int
    live_calls: int
    repeats_itself: bool  # the model gives the same reply to the same request

    @property
    def untested(self) -> list[Part]:
        return [part for part in self.prompt.parts if part not in self.needed]


class AblationSearch:
    """Is the sampler of its own episodes. They are recorded under `folder`, so that a search can be resumed."""

    size: int | None = None

    def __init__(self, experiment: Experiment, prompt: SentPrompt, folder: Path, config: RunConfig) -> None:
        self.experiment, self._prompt, self._config = experiment, prompt, config
        own = experiment.root / CASSETTES  # which may already hold the trials of the whole prompt
        self._store = FolderStore(experiment, CassetteFolder(folder, experiment.name, [own]), [own])
        self._runner = Runner(experiment, self._store, config)
        self._runner.wrap_model = self._shortened
        self._variant, self._model = experiment.variants[0].id, next(iter(experiment.models))
        names = [
            each.id for variant, each in experiment.pairs if variant.id == self._variant and not each.tests_nothing
        ]
        sample = set(sorted(names, key=digest)[:_MOST_SCENARIOS])
        self._scenarios = [name for name in names if name in sample]
        if not self._scenarios:
            raise HarnessError("No scenario checks anything, so none can need a line. Add a goal or a check first.")
        self._search, self._trials = self._steps(), Counter[str]()
        self._dropped: dict[EpisodeId, set[str]] = {}
        self._batch: list[PlannedEpisode] | None = None
        self._finished: dict[int, FinishedEpisode] = {}
        self._live_calls = 0
        self._result: Ablation | None = None

    @classmethod
    async def of(cls, experiment: Experiment, folder: Path, config: RunConfig) -> "AblationSearch":
        prompt = await sent_prompt(experiment, experiment.variants[0])
        if not prompt.parts:
            raise HarnessError("The prompt has no line of fixed text, so there is nothing to leave out.")
        return cls(experiment, prompt, folder, config)

    def estimate(self) -> Estimate:
        estimate = Estimate(self.experiment)
        likely = coverage.likely_episodes(len(self._prompt.parts), len(self._scenarios))
        for scenario in itertools.islice(itertools.cycle(self._scenarios), likely):
            estimate.add(self._model, self._runner.prepared[self._variant, scenario])
        estimate.remark = " That is a guess: a line that matters only a little can triple it."
        return estimate

    async def run(self) -> Ablation:
        config = self._config
        sizes = f"{counted(len(self._prompt.parts), 'part')} and {counted(len(self._scenarios), 'scenario')}"
        config.progress.say(f"{sizes}. {self.estimate()}" if config.live else f"{sizes}.")
        config.progress.start(None)
        with self._store.folder.recording([self._model]) if config.live else nullcontext():
            await evaluate(self, [self._runner], config, lambda _, each: self._collect(each))
        assert self._result
        return self._result

    def _shortened(self, episode: EpisodeId, model: Model) -> Model:
        shorter = partial(self._prompt.without, dropped=self._dropped[episode])
        return RewritingModel(model, shorter, is_system=self._prompt.is_system)

    def _collect(self, finished: FinishedEpisode) -> None:
        self._finished[finished.number] = finished
        self._live_calls += finished.live

    def next(self, rows: Mapping[int, Row]) -> Iterable[PlannedEpisode] | None:
        try:
            if self._batch is None:
                probes = next(self._search)
            else:
                probes = self._search.send([self._outcome_of(planned) for planned in self._batch])
        except StopIteration as end:
            self._result = end.value
            return None
        self._batch = [self._planned(probe) for probe in probes]
        return self._batch

    def _planned(self, probe: Probe) -> PlannedEpisode:
        self._trials[probe.scenario] += 1
        episode = EpisodeId(
            self.experiment.name, self._model, self._variant, probe.scenario, self._trials[probe.scenario]
        )
        self._dropped[episode] = {part.text for at, part in enumerate(self._prompt.parts) if at not in probe.kept}
        return PlannedEpisode(len(self._dropped), episode)

    def _outcome_of(self, planned: PlannedEpisode) -> bool:
        trace = self._finished.pop(planned.number).trace
        if trace.ending.kind == "error":  # which says nothing about a line
            is_stale = trace.ending.reason == "stale"
            problem = "The search needs episodes that are not recorded." if is_stale else trace.ending.detail
            raise CouldNotRun(f"{problem}\nTo go on:  {self._config.command}")
        return succeeds(trace)

    def _steps(self) -> Search[Ablation]:
        parts = self._prompt.parts
        used = yield from coverage.reliable(len(parts), self._scenarios)
        if not used:
            raise CouldNotRun(
                "The whole prompt passes no scenario in 4 of 5 trials, so no line can be shown to be needed. "
                "To see why, run the experiment, and then:  harness why"
            )
        found = yield from coverage.needed_parts(len(parts), used)
        return Ablation(
            variant=self._variant,
            prompt=self._prompt,
            needed={parts[at]: scenario for at, scenario in found.needed.items()},
            used=used,
            unreliable=[name for name in self._scenarios if name not in used],
            undecided=found.undecided,
            episodes=len(self._dropped),
            live_calls=self._live_calls,
            repeats_itself=self.experiment.models[self._model].trials_are_copies,
        )
