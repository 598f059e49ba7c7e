"""Rewrites a project's cassettes: `prune` keeps those that are in use, and `migrate` converts older ones."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from harness import extras
from harness.cassettes.exchange import Recording
from harness.cassettes.file_format import ENDING, Start
from harness.cassettes.folder_store import FolderStore
from harness.cassettes.older_formats import BASELINES, OlderFolder, first_words, read_cassette
from harness.common.errors import CouldNotRun
from harness.common.files import file_name, normalised, read_bytes
from harness.config.experiment import Experiment
from harness.config.project import CASSETTES
from harness.gate import baseline_file
from harness.runner import FinishedEpisode, FixedPlan, PlannedEpisode, RunConfig, Runner, evaluate, plan_of
from harness.types import EpisodeId


class _Kept(NamedTuple):
    """Names a recording that is in use. These sort with the oldest first."""

    made: str
    source: str
    number: int
    episode: tuple[str, str, str, int]


@dataclass
class Pruning:
    """Holds what is in use among one experiment's cassettes."""

    store: FolderStore
    kept: set[_Kept] = field(default_factory=set)

    def keep(self, episode: EpisodeId, recording: Recording) -> None:
        self.kept.add(_Kept(recording.made, recording.source, recording.number, msgspec.structs.astuple(episode)[1:]))

    def unused(self) -> dict[Path, int]:
        """Returns the files that hold recordings which are not in use, and how many."""
        used = {(each.source, each.number) for each in self.kept}
        counts = {path: int((str(path), 0) not in used) for path in self._older_files()}
        for cassette in self.store.folder.cassettes:
            counts[cassette.path] = sum((cassette.source, each.start.number) not in used for each in cassette.entries)
        return {path: number for path, number in counts.items() if number}

    def _older_files(self) -> list[Path]:
        return self.store.older[0].files_of(self.store.experiment.name)

    def rewrite(self) -> None:
        """Copies what is in use into a new file, and only then removes the old ones."""
        store, name = self.store, self.store.experiment.name
        if not self.unused() and len(store.folder.cassettes) <= 1:
            return
        models = [model for cassette in store.folder.cassettes for model in cassette.header.models]
        old = list(store.folder.cassettes)
        files = {each.source: each for each in old}
        with store.folder.recording([*store.experiment.models, *models]):
            for kept in sorted(self.kept):
                episode = EpisodeId(name, *kept.episode)
                start = store.start_of(episode)
                if cassette := files.get(kept.source):
                    entry = cassette.entries[kept.number - 1]
                    start = msgspec.structs.replace(start, baseline=entry.start.baseline, fresh=entry.start.fresh)
                    store.copy(start, entry.recording())
                else:
                    store.copy(start, read_cassette(read_bytes(Path(kept.source)), kept.source))
        delete([*(each.path for each in old), *self._older_files()], store.folder.root)


async def pruning_of(experiment: Experiment) -> Pruning:
    """Replays the experiment, to see which recordings its agent uses, and adds those of its baseline."""
    pruning = Pruning(store := FolderStore(experiment))
    store.on_use = pruning.keep
    stored, gate = baseline_file.read(baseline_file.path_of(experiment)), experiment.settings.gate
    firsts = [planned.episode for planned in plan_of(replace(experiment, repeat=1))]
    last_trial = None if stored or gate.until_decided else experiment.repeat
    episodes = [episode for first in firsts for episode in _recorded(store, first, experiment.repeat, last_trial)]
    replayed = set[EpisodeId]()

    def collect(_: Runner, finished: FinishedEpisode) -> None:
        episode, ending = finished.trace.episode, finished.trace.ending
        if ending.kind != "error":
            replayed.add(episode)
        elif ending.reason not in ("stale", "endpoint", "too_long"):
            raise CouldNotRun(f"{episode} cannot be replayed, so what it uses is unknown: {ending.detail}")

    plan = FixedPlan(PlannedEpisode(*each) for each in enumerate(episodes))
    await evaluate(plan, [Runner(experiment, store, RunConfig())], RunConfig(jobs=8), collect)
    # While an edit is not yet recorded, what was recorded last is what taking it back would need.
    stale = [
        episode
        for episode in episodes
        if (episode if episode.trial <= experiment.repeat else _trial(episode, 1)) not in replayed
    ]
    for episode in (*stale, *(extras.further_episodes(experiment, stale) if stale else ())):
        for recording in store.load(episode, unfinished=False)[:1]:
            pruning.keep(episode, recording)
    for episode in episodes if gate.until_decided else ():  # the further trials of a pinned ref
        for entry in [each for each in store.entries_of(episode) if each.start.baseline and each.finished][:1]:
            pruning.keep(episode, entry.recording())
    ids = {scenario.key: scenario.id for scenario in experiment.every_scenario}
    for line in stored.lines.values() if stored else ():
        for number, trial in line.as_trials().items():
            episode = EpisodeId(
                experiment.name, line.model, line.variant, ids.get(line.scenario, line.scenario), number
            )
            for recording in [each for each in store.load(episode, unfinished=False) if each.made == trial.recording][
                :1
            ]:
                pruning.keep(episode, recording)
    return pruning


def _trial(episode: EpisodeId, trial: int) -> EpisodeId:
    return msgspec.structs.replace(episode, trial=trial)


def _recorded(store: FolderStore, first: EpisodeId, repeat: int, last: int | None) -> Iterator[EpisodeId]:
    for trial in takewhile(lambda trial: not last or trial <= last, count(1)):
        if store.load(_trial(first, trial), unfinished=False):
            yield _trial(first, trial)
        elif trial > repeat:
            return


def strays(root: Path, experiments: Iterable[Experiment]) -> list[Path]:
    """Returns the cassettes of experiments that are gone, and the older trials of refs that no gate is pinned to."""
    folder, found = root / CASSETTES, []
    names = {normalised(file_name(each.name)).casefold(): each for each in experiments}
    for path in sorted(folder.glob("*/**/*")):
        parts = [normalised(part).casefold() for part in path.relative_to(folder).parts]
        if parts[0] == BASELINES:
            is_used = len(parts) > 2 and parts[2] in names and names[parts[2]].settings.gate.until_decided
        else:
            is_used = parts[0] in names or normalised(unquote(parts[0])).casefold() in names
        if not is_used and path.is_file() and path.name.endswith((".json", ENDING, ".part", ".tmp")):
            found.append(path)
    return found


def delete(paths: Iterable[Path], root: Path) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
        with suppress(OSError):  # a folder that still holds something
            for folder in path.relative_to(root).parents[:-1]:
                (root / folder).rmdir()


class Migration(NamedTuple):
    converted: int
    left: list[Path]  # whose names do not say which episode they hold


def migrate(experiment: Experiment) -> Migration:
    """Copies the cassettes of versions 1 and 2 into a new file, reads each copy back, and then removes them."""
    store, root = FolderStore(experiment), experiment.root / CASSETTES
    planned = [each.episode for each in plan_of(replace(experiment, repeat=1))]
    folders = [*map(OlderFolder, sorted((root / BASELINES).glob("*/"))), OlderFolder(root)]
    done, left = list[Path](), list[Path]()
    with store.folder.recording(experiment.models):
        for folder in folders:
            paths = folder.files_of(experiment.name)
            trials = {int(found[1]) for path in paths if (found := re.search(r"\.(\d+)(?:%\w+)?\.json", path.name))}
            episodes = [_trial(first, trial) for first in planned for trial in trials]
            episodes += extras.further_episodes(experiment, episodes)
            known = {folder.path_of(each, journal=journal): each for each in episodes for journal in (False, True)}
            for path in paths:
                if not (episode := known.get(path) or folder.episode_at(path, experiment.name)):
                    left.append(path)
                    continue
                [recording] = [each for each in folder.load(episode, unfinished=True) if each.source == str(path)]
                recording.verify()
                start = _start_for(store, episode, recording)
                store.copy(msgspec.structs.replace(start, baseline=folder.root != root), recording)
                done.append(path)
    delete(done, root)
    return Migration(len(done), left)


def _start_for(store: FolderStore, episode: EpisodeId, recording: Recording) -> Start:
    """A numbered case may have moved since it was recorded, and is then known by its task."""
    start, cases = store.start_of(episode), store.numbered
    family, words = episode.scenario.rpartition("@")[0], first_words(recording)
    if (own := cases.get(episode.scenario)) and any(own.task in text for text in words):
        return start
    moved = next((each for each in cases.values() if each.family == family and each.task in words), None)
    if moved:
        return store.start_of(msgspec.structs.replace(episode, scenario=moved.id))
    return msgspec.structs.replace(start, case="", task="")
