"""What runs on a Dask worker and scheduler. Keys come from the worker's own environment."""

import asyncio
import tempfile
import threading
from pathlib import Path
from typing import Any

import msgspec

from harness.cassettes.exchange import MemoryStore, PendingWrite, Policy, Recording
from harness.config.checkout import Checkout
from harness.config.experiment import Selection, load_experiment
from harness.config.project import ProjectFolder
from harness.gate.old_agent import experiment_at
from harness.models.budget import Ledger, Spend
from harness.models.session import Live
from harness.runner import FinishedEpisode, PlannedEpisode, RunConfig, Runner
from harness.types import Record

_LEDGERS: dict[str, Ledger] = {}  # on the scheduler, whose single thread makes each change atomic


class Order(Record, frozen=True):
    """What all the tasks of one run share."""

    name: str
    projects: list[str | dict[str, bytes]]  # a folder on this machine, or its files; the second is a baseline's
    experiment: str
    selection: Selection
    base_checkout: Checkout | None
    live: Live | None
    cap: dict[str, float] | None


class Batch(Record, frozen=True):
    episodes: list[PlannedEpisode]
    recordings: list[list[Recording]]  # of each episode
    policy: Policy
    at_once: int
    extensions: list[bytes]  # what each has prepared


class Done(Record, frozen=True):
    finished: list[FinishedEpisode]
    written: list[PendingWrite]


def keep(order: bytes) -> bytes:
    return order


def open_ledger(name: str, ledger: Ledger) -> None:
    _LEDGERS[name] = ledger


def close_ledger(name: str) -> Spend:
    return _LEDGERS.pop(name).spent


def _on_ledger(name: str, method: str, amount: Spend) -> Any:
    return getattr(_LEDGERS[name], method)(amount)


class _SharedBudget(Ledger):
    """The ledger on the scheduler, which all the workers charge."""

    def __init__(self, name: str, cap: dict[str, float]) -> None:
        from distributed import get_client

        super().__init__(cap)
        self._name, self._client = name, get_client()

    def reserve(self, amount: Spend) -> str | None:
        return self._client.run_on_scheduler(_on_ledger, self._name, "reserve", amount)  # type: ignore[no-any-return]

    def adjust(self, difference: Spend) -> None:
        self._client.run_on_scheduler(_on_ledger, self._name, "adjust", difference)


def _unpacked(project: str | dict[str, bytes], folder: Path) -> Path:
    if isinstance(project, str):
        return Path(project)
    for name, data in project.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


class _Site:
    """One run on one thread of a worker. It keeps its connections, and what it knows of outages, across tasks."""

    def __init__(self, order: Order) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="harness-project-", ignore_cleanup_errors=True)
        self.name, self.loop, self._busy = order.name, asyncio.new_event_loop(), threading.Lock()
        self._task: asyncio.Task[None] | None = None
        roots = [_unpacked(project, Path(self._scratch.name, str(at))) for at, project in enumerate(order.projects)]
        experiment = load_experiment(ProjectFolder.find(roots[0]), order.experiment, order.selection)
        if order.base_checkout:
            experiment = experiment_at(order.base_checkout, roots[1], experiment).experiment
        budget = None if order.cap is None else _SharedBudget(order.name, order.cap)
        self.runner = Runner(experiment, MemoryStore(), RunConfig(order.live, budget))
        for variant in experiment.variants:
            self.loop.run_until_complete(variant.agent.start())

    def run(self, batch: Batch, finished: list[FinishedEpisode]) -> None:
        with self._busy:
            self._task = self.loop.create_task(self.runner.run(batch.episodes, batch.at_once, finished.append))
            self.loop.run_until_complete(self._task)

    def close(self) -> None:
        if self._task:
            self.loop.call_soon_threadsafe(self._task.cancel)
        with self._busy:
            for variant in self.runner.experiment.variants:
                self.loop.run_until_complete(variant.agent.stop())
            self.loop.run_until_complete(self.runner.sessions.close())


_SITES: dict[tuple[bytes, int], _Site] = {}  # by order and thread


def _site(order: bytes) -> _Site:
    if (key := (order, threading.get_ident())) not in _SITES:
        _SITES[key] = _Site(msgspec.msgpack.decode(order, type=Order))
    return _SITES[key]


async def close(name: str) -> None:
    for key in [key for key, site in _SITES.items() if site.name == name]:
        await asyncio.to_thread(_SITES.pop(key).close)


def run_batch(order: bytes, packed: bytes) -> bytes:
    site, batch = _site(order), msgspec.msgpack.decode(packed, type=Batch)
    recordings = dict(zip((planned.episode for planned in batch.episodes), batch.recordings, strict=True))
    store = MemoryStore(recordings, batch.policy)
    site.runner.store = store
    for extension, packed in zip(site.runner.extensions, batch.extensions, strict=True):
        extension.unpack(packed)
    finished: list[FinishedEpisode] = []
    site.run(batch, finished)
    return msgspec.msgpack.encode(Done(finished, list(store.written.values())))
