"""Makes a stored baseline, or fills in what one lacks."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from harness.cassettes.folder_store import FolderStore
from harness.common.errors import HarnessError
from harness.common.files import require_writable
from harness.common.json_data import digest
from harness.common.redaction import redact
from harness.config.agent_files import Part, agent_parts, differing_parts, files_to_copy, ignored_files, masks_of
from harness.config.experiment import Experiment
from harness.gate import baseline_file
from harness.gate.app_code import code_digests
from harness.gate.baseline_file import FORMAT, MOST_TRIALS, BaselineFile, Key, StoredAgent, StoredPart, StoredResults
from harness.gate.rules import critical_ids
from harness.gate.trials import Trial, trial_of
from harness.runner import FinishedEpisode, FixedPlan, PlannedEpisode, RunConfig
from harness.runs.estimate import Estimate, estimate_for
from harness.runs.execute import ExperimentRun, collect_results, end_recording, stores_for
from harness.scorers.row import Row
from harness.stats.sequential import CRITICAL_STORED, stored_trials
from harness.types import SYSTEM_ROLES, EpisodeId, Notice

_LONGEST_TEXT = 200_000


class Stored(NamedTuple):
    """Says what `harness baseline` did."""

    path: Path
    file: BaselineFile
    written: int  # lines
    replaced: int  # those of them that took the place of another
    removed: int
    of_earlier_agent: int  # lines that were kept, though the agent has changed since
    live_calls: int = 0
    notices: tuple[Notice, ...] = ()


class Storing:
    def __init__(self, experiment: Experiment, *, fresh: bool) -> None:
        if (experiment.selection.repeat or 1) > MOST_TRIALS:
            raise HarnessError(f"--repeat: a baseline holds at most {MOST_TRIALS:,} trials of a scenario.")
        self._experiment, self._is_fresh = experiment, fresh
        self._path = baseline_file.path_of(experiment)
        self._old = baseline_file.read(self._path) or BaselineFile()
        self._hashes, self._store = baseline_file.fingerprints(experiment), FolderStore(experiment)
        self._plan = [PlannedEpisode(*each) for each in enumerate(self._lacking())]

    def _lacking(self) -> Iterator[EpisodeId]:
        experiment, critical = self._experiment, critical_ids(self._experiment)
        asked, size = experiment.selection.repeat, len(experiment.every_scenario)
        stated = experiment.settings.gate.baseline_trials
        for model in experiment.models:
            for variant, scenario in experiment.pairs:
                is_critical, line = scenario.id in critical, self._old.lines.get((model, variant.id, scenario.key))
                trials = asked or stored_trials(size, is_case=scenario.id != scenario.family, is_critical=is_critical)
                if stated > 1 and not asked:
                    trials = max(stated, CRITICAL_STORED * is_critical)
                is_short = line and line.trials < trials and (asked or (is_critical and line.trials < CRITICAL_STORED))
                if self._is_fresh or not line or is_short or line.hashes != self._hashes[scenario.id]:
                    for trial in range(1, trials + 1):
                        yield EpisodeId(experiment.name, model, variant.id, scenario.id, trial)

    async def estimate(self, *, runs_commands: bool = True) -> Estimate:
        stores = stores_for(self._store, fresh=self._is_fresh)
        return await estimate_for(self._experiment, *stores, plan=self._plan, runs_commands=runs_commands)

    async def run(self, config: RunConfig) -> Stored:
        """Writes the file, unless an episode could not be scored."""
        require_writable(self._path.parent)
        run = ExperimentRun(self._store, config)
        trials: dict[tuple[str, str, str], dict[int, Trial]] = defaultdict(dict)
        app_prompts: dict[str, tuple[int, str]] = {}

        def collect(side: ExperimentRun, finished: FinishedEpisode) -> Row:
            trace, episode = finished.trace, finished.trace.episode
            agent = side.runner.prepared_for(episode).variant.agent
            made = finished.origin.made if finished.origin and not finished.live else self._store.folder.now
            trial = trial_of(trace, side.collector.about, agent)._replace(recording=made)
            trials[episode.model, episode.variant, episode.scenario][episode.trial] = trial
            if agent.writes_requests:
                system = finished.number, next((each.text for each in trace.messages if each.role in SYSTEM_ROLES), "")
                app_prompts[episode.variant] = min(system, app_prompts.get(episode.variant, system))
            return side.collector.add(finished)

        if config.live:
            config.progress.say(str(await self.estimate(runs_commands=False)))
        await collect_results(FixedPlan(self._plan, len(self._plan)), config, run, collect=collect)
        if error := run.collector.failures.as_error(config.command):
            raise error
        about = run.finished().results.about if self._plan else run.collector.about
        agent = _stored_agent(self._experiment, {name: text for name, (_, text) in sorted(app_prompts.items())})
        stored = self._write(trials, agent)
        if config.live:
            end_recording(self._store)
        return stored._replace(live_calls=about.live_calls, notices=tuple(about.notices))

    def _write(self, trials: dict[tuple[str, str, str], dict[int, Trial]], agent: StoredAgent) -> Stored:
        scenarios, old = {each.id: each for each in self._experiment.scenarios}, self._old
        new = [
            StoredResults.of([own[at] for at in sorted(own)], scenarios[name], self._hashes[name], agent.agent)
            for (_, _, name), own in trials.items()
        ]
        kept = {key: line for key, line in old.lines.items() if self._is_kept(key)}
        file = BaselineFile(kept | {line.key: line for line in new}, old.agents | {agent.agent: agent})
        file.write(self._path)
        earlier = {name for name, each in file.agents.items() if differing_parts(each.digests, agent.digests)}
        return Stored(
            self._path,
            file,
            written=len(new),
            replaced=sum(line.key in old.lines for line in new),
            removed=len(old.lines) - len(kept),
            of_earlier_agent=sum(line.agent in earlier for line in file.lines.values()),
        )

    def _is_kept(self, key: Key) -> bool:
        """A command that names only some variants, scenarios or models removes nothing."""
        selection = self._experiment.selection
        return bool(selection.variants or selection.scenarios or selection.model) or key in self._keys

    @cached_property
    def _keys(self) -> set[Key]:
        pairs = self._experiment.pairs
        return {(model, variant.id, scenario.key) for model in self._experiment.models for variant, scenario in pairs}


def _stored_agent(experiment: Experiment, app_prompts: dict[str, str]) -> StoredAgent:
    root = experiment.root.resolve()
    texts = {part: text for part, text in agent_parts(experiment).items() if part.kind != "tools"}
    paths = {part: (root / part.name).resolve() for part in texts if part.kind == "file"}
    may_copy = files_to_copy(experiment, set(paths.values())) - ignored_files(root, paths.values())

    def text_of(part: Part) -> str | None:
        is_private = part in paths and paths[part] not in may_copy
        return None if is_private or len(texts[part]) > _LONGEST_TEXT else redact(texts[part])

    parts = [StoredPart(part.kind, part.name, digest(text), text_of(part)) for part, text in texts.items()]
    masks, code = sorted(masks_of(experiment)), code_digests(experiment)
    return StoredAgent(digest([parts, masks, app_prompts, *code.items()]), FORMAT, parts, masks, app_prompts, code)
