"""Serves HTTP on the loopback address."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aiohttp import web

_MOST_BYTES = 64_000_000


@asynccontextmanager
async def serving(
    handle: Callable[["web.BaseRequest"], Awaitable["web.StreamResponse"]], port: int = 0
) -> AsyncIterator[str]:
    """Yields the server's address. Port 0 is any free one. Requests that are still open at the end are cancelled."""
    from aiohttp import web

    under_way: set[asyncio.Task[Any]] = set()

    async def tracked(request: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        assert task
        under_way.add(task)
        try:
            return await handle(request.clone(client_max_size=_MOST_BYTES))
        finally:
            under_way.discard(task)

    runner = web.ServerRunner(web.Server(tracked, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        for task in under_way:
            task.cancel()
        await runner.cleanup()
