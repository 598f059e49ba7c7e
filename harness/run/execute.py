"""Runs an experiment from start to end, into results."""

from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from harness.cassettes.folder_store import FolderStore
from harness.cassettes.fresh import FreshStore, close_round, is_under_way
from harness.cassettes.store import Store
from harness.core.errors import HarnessError
from harness.core.row import Row
from harness.models.budget import Ledger
from harness.models.session import Live
from harness.project.experiment import Experiment
from harness.results.folder import Results, Spool
from harness.results.notices import Notices
from harness.results.rows import row_of
from harness.run.about import about_of, warm_up_costs
from harness.run.estimate import estimate_for
from harness.run.failures import Failures
from harness.run.player import Played, Player
from harness.run.samplers import Sampler, UntilDecided
from harness.stats.sequential import Evidence
from harness.tips.warm_up import pool_files, warm_up


class Watcher:
    """Is told how a run is going. This one does nothing with it."""

    def say(self, text: str) -> None: ...

    def start(self, episodes: int) -> None: ...

    def advance(self) -> None: ...


@dataclass(frozen=True)
class Finished:
    results: Results
    files: dict[str, str]  # more for the run folder
    error: HarnessError | None  # why some episodes could not be scored


class Pace(NamedTuple):
    """How many episodes are played at once, and where."""

    jobs: int = 8
    cluster: str | None = None
    workers: int | None = None


def stores_for(experiment: Experiment, folder: FolderStore, *, fresh: bool) -> tuple[Store, Store]:
    """For its episodes, and for its warm-up."""
    if not fresh:
        return folder, folder
    narrowed = len(experiment.scenarios) < len(experiment.every_scenario)
    anew = FreshStore(folder)
    return anew, folder if narrowed else anew  # new tips would make the recordings of the other scenarios stale


def end_recording(experiment: Experiment, folder: FolderStore) -> None:
    """For when a command has recorded all that it set out to."""
    for model in experiment.models:
        close_round(folder, experiment.name, model)


async def execute(
    experiment: Experiment,
    folder: FolderStore,
    sampler: Sampler,
    *,
    live: Live | None,
    ledger: Ledger | None,
    pace: Pace,
    watcher: Watcher,
    command: str,
) -> Finished:
    """`command` is what a message gives as the way to record."""
    player = Player(experiment, live, ledger)
    tally = _Tally(player, watcher)
    store, warm_up_store = stores_for(experiment, folder, fresh=bool(live and live.fresh))
    async with AsyncExitStack() as stack:
        stack.push_async_callback(player.sessions.close)
        if live:
            if live.fresh and any(is_under_way(folder, experiment.name, model) for model in experiment.models):
                watcher.say("Going on with the --fresh run that was cut short.")
            watcher.say(str(await estimate_for(experiment, store, warm_up_store)))
            for model in experiment.models:
                stack.enter_context(folder.held(experiment.name, model))
        watcher.start(player.size)
        player.pools = await warm_up(experiment, player.sessions, warm_up_store, pace.jobs)
        play = player.play
        if pace.cluster or pace.workers:
            from harness.run.cluster import on_cluster

            play = (await stack.enter_async_context(on_cluster(player, pace.cluster, pace.workers, ledger))).play
        while (batch := sampler.next(tally.rows)) is not None:
            await play(batch, store, pace.jobs, tally.add)
    results = tally.results(sampler.evidence if isinstance(sampler, UntilDecided) else None)
    return Finished(results, pool_files(player.pools), tally.failures.as_error(command))


class _Tally:
    """Takes each episode as it ends."""

    def __init__(self, player: Player, watcher: Watcher) -> None:
        self.rows: dict[int, Row] = {}
        self.failures = Failures(player)
        self._player, self._watcher = player, watcher
        self._about, self._spool, self._notices = about_of(player.experiment), Spool(), Notices()
        self._live = self._replayed = 0

    def add(self, played: Played) -> None:
        self.rows[played.number] = row_of(played.trace, self._about)
        self._spool.add(played.number, played.trace)
        self._notices.add(played.trace)
        self.failures.add(played)
        self._live += played.live
        self._replayed += played.replayed
        self._watcher.advance()

    def results(self, evidence: Evidence | None) -> Results:
        notices, pools = self._notices, self._player.pools
        about = replace(
            self._about,
            models={
                key: replace(facts, answered_as=tuple(sorted(notices.answered_as[key])))
                for key, facts in self._about.models.items()
            },
            replied=notices.replied,
            live_calls=self._live + sum(warmed.live for warmed in pools.values()),
            replayed_calls=self._replayed + sum(warmed.replayed for warmed in pools.values()),
            warm_ups=warm_up_costs(pools, self._about),
            evidence=evidence,
            warnings=tuple(notices.warnings()),
        )
        return Results(about, [self.rows[number] for number in sorted(self.rows)], self._spool.lines)
