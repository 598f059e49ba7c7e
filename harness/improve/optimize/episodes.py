"""Runs the episodes of candidates through the runner, and records them so that a search can be resumed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from harness.cassettes.folder import CassetteFolder
from harness.cassettes.folder_store import FolderStore
from harness.common.concurrency import wait_for
from harness.common.errors import CouldNotRun, RequestTooLong
from harness.config.experiment import Experiment
from harness.config.scenario import Scenario
from harness.improve.optimize.editor import EditedAgent
from harness.improve.rewriting import RewritingModel, rewritten
from harness.protocols import Model
from harness.runner import FinishedEpisode, PlannedEpisode, RunConfig, Runner, evaluate_plan
from harness.types import SYSTEM_ROLES, EpisodeId, Trace

NOT_RECORDED = "The search needs episodes that are not recorded."


class Wanted(NamedTuple):
    agent: str
    scenario: Scenario
    trial: int = 1


class Episodes:
    def __init__(self, experiment: Experiment, folder: Path, config: RunConfig) -> None:
        self.store = FolderStore(experiment, CassetteFolder(folder, experiment.name))
        self.count = self.live_calls = 0
        self._experiment, self._config = experiment, config

    @contextmanager
    def recording(self) -> Iterator[None]:
        with self.store.folder.recording(self._experiment.models) if self._config.live else nullcontext():
            yield

    def runner_for(self, agents: Mapping[str, EditedAgent], wanted: Sequence[Wanted]) -> Runner:
        def wrapped(episode: EpisodeId, model: Model) -> Model:
            _, rewrite, is_system = agents[episode.variant]
            return RewritingModel(model, rewrite, is_system=is_system) if rewrite else model

        pairs = {(each.agent, each.scenario.id): (agents[each.agent].variant, each.scenario) for each in wanted}
        experiment = replace(self._experiment, pairs=list(pairs.values()), baseline=next(iter(agents)))
        runner = Runner(experiment, self.store, self._config)
        runner.wrap_model = wrapped
        return runner

    def run(self, agents: Mapping[str, EditedAgent], wanted: Sequence[Wanted]) -> list[FinishedEpisode]:
        """Returns the episodes in the order of `wanted`. An error says nothing about a prompt, so it stops all."""
        if not wanted:
            return []
        name, model = self._experiment.name, next(iter(self._experiment.models))
        plan = [
            PlannedEpisode(number, EpisodeId(name, model, each.agent, each.scenario.id, each.trial))
            for number, each in enumerate(wanted, self.count)
        ]
        finished = wait_for(evaluate_plan(plan, self.runner_for(agents, wanted), self._config))
        self.count += len(finished)
        self.live_calls += sum(each.live for each in finished)
        errors = [each.trace.ending for each in finished if each.trace.ending.kind == "error"]
        for ending in (each for each in errors if each.reason == RequestTooLong.reason):
            raise RequestTooLong(ending.detail)
        for ending in errors:
            raise CouldNotRun(NOT_RECORDED if ending.reason == "stale" else ending.detail)
        return [
            structs.replace(each, trace=_as_sent(each.trace, agents[each.trace.episode.variant]))
            for each in sorted(finished, key=lambda each: each.number)
        ]


def _as_sent(trace: Trace, agent: EditedAgent) -> Trace:
    """A trace holds the agent's own requests, and the report must show those that the model got."""
    if not agent.rewrite:
        return trace
    roles = SYSTEM_ROLES if agent.is_system else ("user",)
    messages = (rewritten(each, agent.rewrite) if each.role in roles else each for each in trace.messages)
    return structs.replace(trace, messages=tuple(messages))
