"""Plays episodes on Dask workers. A task carries the files that it needs, and brings its recordings home."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from harness.core.concurrency import each
from harness.core.errors import CouldNotRun, HarnessError
from harness.core.files import replacing
from harness.models.budget import Ledger
from harness.models.cassette import cassette_path
from harness.models.journal import journal_path
from harness.project.layout import project_files
from harness.runs import worker
from harness.runs.options import Options
from harness.runs.player import Played
from harness.runs.runner import Job, Play, Runner
from harness.runs.warm_up import key_of

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60
_ROUNDS = 2  # a task holds this many times -j episodes: a killed worker's are paid for again


@asynccontextmanager
async def on_cluster(runner: Runner, options: Options, ledger: Ledger | None) -> AsyncIterator[Play]:
    async with AsyncExitStack() as stack:
        client = await _connect(options, stack)
        experiment, name = runner.experiment, uuid.uuid4().hex
        files = _files(experiment.root)
        earlier = (experiment.earlier[0], _files(experiment.earlier[1])) if experiment.earlier else None
        order = worker.Order(
            name, files, experiment.name, options.selection, earlier, options.recording, capped=bool(ledger)
        )
        # As a task, and not scattered, so that Dask can make it again if its worker dies.
        shared = client.submit(worker.keep, msgspec.msgpack.encode(order), key=f"harness-project-{name}")
        if ledger:
            await client.run_on_scheduler(worker.open_ledger, name, ledger)

        async def play(jobs: Iterable[Job], at_once: int, collect: Callable[[Played], None]) -> None:
            async def send(batch: list[Job]) -> None:
                task = client.submit(
                    worker.play_batch, shared, msgspec.msgpack.encode(_batch(runner, batch, at_once)), pure=False
                )
                done = msgspec.msgpack.decode(await _result(client, task), type=worker.Done)
                _store(runner, batch, done.files)
                for played in done.played:
                    collect(played)

            waiting, threads = iter(jobs), sum((await client.nthreads()).values())
            await each(iter(lambda: list(islice(waiting, at_once * _ROUNDS)), []), 2 * max(1, threads), send)

        yield play
        if ledger:
            ledger.spent = await client.run_on_scheduler(worker.close_ledger, name)


def _files(root: Path) -> dict[str, bytes]:
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in project_files(root)}


async def _connect(options: Options, stack: AsyncExitStack) -> Any:
    try:
        import distributed
    except ImportError:
        raise HarnessError(
            '--cluster and --workers need Dask. Install it:  pip install "prompt-harness[cluster]"'
        ) from None
    address: Any = options.cluster
    try:
        if options.workers:
            local = distributed.LocalCluster(
                n_workers=options.workers,
                threads_per_worker=1,
                dashboard_address=None,
                asynchronous=True,
                silence_logs=50,
            )
            address = await stack.enter_async_context(local)
        client = await stack.enter_async_context(
            distributed.Client(address, asynchronous=True, timeout=_CONNECT_SECONDS)
        )
        await client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except ValueError as error:
        raise HarnessError(f"--cluster: {error}. An address looks like tcp://host:8786.") from None
    except OSError as error:
        raise CouldNotRun(f"The cluster cannot be used: {error}. Start `dask scheduler` and a `dask worker`.") from None
    return client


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


def _own_files(runner: Runner, job: Job) -> list[Path]:
    path = cassette_path(runner.player.shelf.root, job.episode)
    return [path, journal_path(path)]


def _batch(runner: Runner, jobs: list[Job], at_once: int) -> worker.Batch:
    shelf, files = runner.player.shelf, {}
    roots = list(dict.fromkeys([shelf.root, *shelf.sources]))
    for job in jobs:
        for place, root in enumerate(roots):
            for path in _own_files(runner, job) if root == shelf.root else [cassette_path(root, job.episode)]:
                if path.exists():
                    files[f"{place}/{path.relative_to(root).as_posix()}"] = path.read_bytes()
    pools = [
        (key, [(tip.model_dump(exclude={"source"}), vector) for tip, vector in warmed.pool(0).tips], warmed.failure)
        for key in dict.fromkeys(key_of(job.episode) for job in jobs)
        if (warmed := runner.pools.get(key))
    ]
    return worker.Batch(
        [(job.number, job.episode) for job in jobs], at_once, files, list(map(roots.index, shelf.sources)), pools
    )


def _store(runner: Runner, jobs: list[Job], changed: dict[str, bytes | None]) -> None:
    """Only the batch's own cassettes are written, whatever names a worker sends."""
    for path in (path for job in jobs for path in _own_files(runner, job)):
        name = f"0/{path.relative_to(runner.player.shelf.root).as_posix()}"
        if (data := changed.get(name)) is not None:
            with replacing(path) as file:
                file.write(data)
        elif name in changed:
            path.unlink(missing_ok=True)
