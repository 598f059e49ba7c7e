"""Runs many things at once, up to a bound."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from harness.common.errors import CouldNotRun

T = TypeVar("T")


async def each(items: Iterable[T], jobs: int, do: Callable[[T], Awaitable[None]]) -> None:
    """Takes the items lazily. The first failure cancels the rest."""
    waiting = iter(items)

    async def work() -> None:
        for item in waiting:
            await do(item)
            await asyncio.sleep(0)  # a replay never waits, and Ctrl-C needs a gap

    workers = [asyncio.create_task(work()) for _ in range(jobs)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs it to its end, even where a loop is already running, as in a notebook."""
    try:
        return _in_own_thread(coroutine) if _has_a_loop() else asyncio.run(coroutine)
    except SystemExit as error:  # from a task that the user's code started; its status must not become ours
        raise CouldNotRun(f"Your Python called sys.exit({error.code!r}). Return or raise in its place.") from None


def _has_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _in_own_thread(coroutine: Coroutine[Any, Any, T]) -> T:
    cancels: list[Callable[[], object]] = []

    async def cancellable() -> T:
        task, loop = asyncio.ensure_future(coroutine), asyncio.get_running_loop()
        cancels.append(lambda: loop.call_soon_threadsafe(task.cancel))
        return await task

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(asyncio.run, cancellable()).result()
        except KeyboardInterrupt:  # or the run would go on spending
            for cancel in cancels:
                cancel()
            raise


class SideLoop:
    """Runs coroutines on an event loop in a thread of its own, which the user's code cannot hold up."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
