"""Runs episodes on Dask workers. A task carries the files that it needs, and brings its recordings home."""

import asyncio
import ctypes
import signal
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from importlib.metadata import version
from itertools import islice
from multiprocessing import resource_tracker
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from harness.common.concurrency import each
from harness.common.errors import CouldNotRun, HarnessError
from harness.common.files import shown
from harness.config.agent_files import agent_files, files_to_copy
from harness.config.experiment import Experiment
from harness.config.fingerprint import scenario_sources
from harness.config.project import project_files
from harness.extras import cluster_worker
from harness.models.budget import Ledger
from harness.runner import Collect, PlannedEpisode, Runner
from harness.types import decode_message

if TYPE_CHECKING:
    from harness.extras import Executor

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60
_ROUNDS = 2  # a task holds this many times -j episodes: a killed worker's are paid for again


@asynccontextmanager
async def on_cluster(address: str | None, workers: int | None, ledger: Ledger | None) -> AsyncIterator["Executor"]:
    """Joins the cluster at the address, or starts one with so many workers."""
    async with AsyncExitStack() as stack:
        cluster = Cluster(await _connect(address, workers, stack), ledger, is_local=bool(workers))
        stack.push_async_callback(cluster.close)
        yield cluster.run


class Cluster:
    def __init__(self, client: Any, ledger: Ledger | None, *, is_local: bool) -> None:
        self._client, self._ledger, self._is_local = client, ledger, is_local
        self._name = uuid.uuid4().hex
        self._orders: dict[Runner, Any] = {}

    async def run(self, runner: Runner, plan: Iterable[PlannedEpisode], at_once: int, collect: Collect) -> None:
        experiment = runner.experiment
        is_only_here = experiment.base_checkout and experiment.runs_own_agent and not self._is_local
        if is_only_here or any(variant.agent.needs_one_process for variant in experiment.variants):
            await runner.run(plan, at_once, collect)
            return
        if runner not in self._orders:
            # As a task, and not scattered, so that Dask can make it again if its worker dies.
            key = f"harness-project-{self._name}-{len(self._orders)}"
            self._orders[runner] = self._client.submit(
                cluster_worker.keep, msgspec.msgpack.encode(self._order(runner)), key=key
            )

        async def send(episodes: list[PlannedEpisode]) -> None:
            batch = msgspec.msgpack.encode(_batch(runner, episodes, at_once))
            task = self._client.submit(cluster_worker.run_batch, self._orders[runner], batch, pure=False)
            done = msgspec.msgpack.decode(
                await _result(self._client, task), type=cluster_worker.Done, dec_hook=decode_message
            )
            own = {planned.episode for planned in episodes}  # whatever else a worker names is not written
            for written in done.written:
                if written.episode in own:
                    written.repeat_on(runner.store)
            for finished in done.finished:
                collect(finished)

        if self._ledger:
            await self._client.run_on_scheduler(cluster_worker.open_ledger, self._name, self._ledger)
        waiting, threads = iter(plan), sum((await self._client.nthreads()).values())
        await each(iter(lambda: list(islice(waiting, at_once * _ROUNDS)), []), 2 * max(1, threads), send)
        if self._ledger:
            self._ledger.spent = await self._client.run_on_scheduler(cluster_worker.close_ledger, self._name)

    async def close(self) -> None:
        """Has each worker stop the services that it started. Any that it cannot stop end when it does."""
        with suppress(Exception):  # the cluster may be gone
            await asyncio.wait_for(self._client.run(cluster_worker.close, self._name), _CONNECT_SECONDS)

    def _order(self, runner: Runner) -> cluster_worker.Order:
        experiment, base = runner.experiment, runner.experiment.base_checkout
        roots = [experiment.root, experiment.prompt.root] if base else [experiment.root]
        return cluster_worker.Order(
            self._name,
            [str(root) if self._is_local else _files(root, experiment) for root in roots],
            experiment.name,
            experiment.selection,
            base,
            runner.sessions.live,
            cap=self._ledger.cap if self._ledger else None,
        )


def _batch(runner: Runner, episodes: list[PlannedEpisode], at_once: int) -> cluster_worker.Batch:
    live = bool(runner.sessions.live)
    recordings = [
        [each._replace(exchanges=list(each.exchanges)) for each in runner.store.load(planned.episode, unfinished=live)]
        for planned in episodes
    ]
    packed = [extension.pack([planned.episode for planned in episodes]) for extension in runner.extensions]
    return cluster_worker.Batch(episodes, recordings, runner.store.policy, at_once, packed)


def _files(root: Path, experiment: Experiment) -> dict[str, bytes]:
    for path in (*agent_files(experiment), *scenario_sources(experiment.every_scenario)):
        if not any(path.resolve().is_relative_to(each.resolve()) for each in (experiment.root, experiment.prompt.root)):
            raise HarnessError(f"A cluster gets only the project's own files. Move {shown(path)} in, or use --workers.")
    named = [root / path.relative_to(experiment.prompt.root) for path in agent_files(experiment)]
    named += [path for path in scenario_sources(experiment.every_scenario) if path.is_relative_to(root)]
    paths = [*project_files(root), *filter(Path.is_file, named)]
    if root == experiment.root:
        may_copy = files_to_copy(experiment, {path.resolve() for path in paths})
        paths = [path for path in paths if path.resolve() in may_copy or _is_definition(path.relative_to(root))]
    elif checkout := experiment.base_checkout:
        paths = [path for path in paths if not checkout.is_shared(path)]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def _is_definition(path: Path) -> bool:
    return path.parts[0] == "scenarios" or path.suffix in (".j2", ".jinja", ".jinja2")


async def _connect(address: str | None, workers: int | None, stack: AsyncExitStack) -> Any:
    try:
        import distributed
    except ImportError:
        raise HarnessError(
            '--cluster and --workers need Dask. Install it:  pip install "prompt-harness[cluster]"'
        ) from None
    try:
        if workers:
            local = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # or two runs at once both want port 8787
                asynchronous=True,
                silence_logs=50,
            )
            with _children_ignoring_ctrl_c():
                address = await stack.enter_async_context(local)
        client = await stack.enter_async_context(
            distributed.Client(address, asynchronous=True, timeout=_CONNECT_SECONDS)
        )
        await client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        if not workers:
            await _require_package(client)
    except ValueError as error:
        raise HarnessError(f"--cluster: {error}. An address looks like tcp://host:8786.") from None
    except OSError as error:
        raise CouldNotRun(f"The cluster cannot be used: {error}. Start `dask scheduler` and a `dask worker`.") from None
    return client


@contextmanager
def _children_ignoring_ctrl_c() -> Iterator[None]:
    """Keeps Ctrl-C from the workers, which would each print a traceback. This process ends them anyway."""
    if windows := getattr(ctypes, "windll", None):
        windows.kernel32.SetConsoleCtrlHandler(None, True)  # ignores Ctrl-C, as any child that starts now will
        try:
            yield
        finally:
            windows.kernel32.SetConsoleCtrlHandler(None, False)
        return
    resource_tracker.ensure_running()  # starting it would unblock the signal again
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


async def _require_package(client: Any) -> None:
    """The scheduler unpacks each task, so it needs the package as the workers do."""
    own = version("prompt-harness")
    hint = f"Install prompt-harness {own} on the scheduler and on every worker."
    try:
        found = [
            await client.run_on_scheduler(version, "prompt-harness"),
            *(await client.run(version, "prompt-harness")).values(),
        ]
    except ImportError:
        raise CouldNotRun(f"A machine of the cluster lacks the package. {hint}") from None
    if other := set(found) - {own}:
        raise CouldNotRun(f"A machine of the cluster has version {other.pop()} of the package. {hint}")


async def _result(client: Any, task: Any) -> bytes:
    result = asyncio.ensure_future(task)
    try:
        while not (await asyncio.wait([result], timeout=_WORKER_SECONDS))[0]:
            await client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        return bytes(result.result())
    except HarnessError:
        raise
    except Exception as error:  # Dask has many ways to say that workers or the scheduler are gone
        raise CouldNotRun(f"The cluster failed: {type(error).__name__}: {error} What had come back is kept.") from None
    finally:
        result.cancel()
