"""Answers the browser, and nobody else."""

import asyncio
import errno
import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from harness.common.errors import HarnessError
from harness.common.loopback import serving
from harness.runs.labels import USUAL_COUNT
from harness.view.pages import NotFound, Pages

_OWN_NAMES = ("127.0.0.1", "localhost")  # another name that leads here is a site's, by DNS rebinding
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def serve(root: Path, port: int, announce: Callable[[str], None]) -> None:
    """Serves until it is cancelled."""
    worker = ThreadPoolExecutor(1)  # matplotlib draws one chart at a time
    try:
        async with serving(partial(_respond, Pages(root), worker), port) as own_address:
            announce(own_address)
            await asyncio.Event().wait()
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        raise HarnessError(f"Port {port} is taken, or not allowed. For a free one:  harness view --port 0") from None
    finally:
        worker.shutdown(wait=False, cancel_futures=True)


async def _respond(pages: Pages, worker: ThreadPoolExecutor, request: web.BaseRequest) -> web.Response:
    host = request.headers.get("Host", "")
    name, _, port = host.lower().partition(":")
    if name not in _OWN_NAMES or not (port or "80").isdecimal():
        return web.Response(status=403, text="This server answers only as 127.0.0.1 or localhost.", headers=_HEADERS)
    if request.method in ("GET", "HEAD"):
        act = partial(_read, pages, request.path, request.query)
    elif (request.method, request.path) == ("POST", "/label"):
        form = await request.post()
        has_token = secrets.compare_digest(str(form.get("token")).encode(errors="replace"), pages.token.encode())
        if request.headers.get("Origin") != f"http://{host}" or not has_token:
            return _html(pages.error("Nothing was saved: this form is not from this server. Load it again."), 403)
        act = partial(_save, pages, form)
    else:
        return web.Response(status=405, headers=_HEADERS | {"Allow": "GET, HEAD"})
    try:
        return await asyncio.get_running_loop().run_in_executor(worker, act)
    except (HarnessError, OSError) as error:
        return _html(pages.error(str(error)), 404 if isinstance(error, NotFound) else 409)


def _read(pages: Pages, path: str, query: Mapping[str, str]) -> web.Response:
    run = query.get("run", "")
    match path:
        case "/":
            return _html(pages.list_of_runs())
        case "/run":
            return _html(pages.run(run))
        case "/compare":
            return _html(pages.comparison(query.get("before", ""), query.get("after", "")))
        case "/label":
            return _html(pages.question(run, _number(query, "count") or USUAL_COUNT, _number(query, "number")))
        case "/status":
            return web.Response(text=pages.status(run), headers=_HEADERS)
    raise NotFound("There is no such page.")


def _save(pages: Pages, form: Mapping[str, Any]) -> web.Response:
    run, count = str(form.get("run")), _number(form, "count") or USUAL_COUNT
    if form.get("answer") not in ("yes", "no"):
        raise HarnessError("The answer must be yes or no.")
    passed, replaces = form["answer"] == "yes", "replaces" in form
    following = pages.answer(run, count, str(form.get("question")), passed=passed, replaces=replaces)
    return web.Response(status=303, headers={"Location": following})


def _number(values: Mapping[str, Any], name: str) -> int:
    text = str(values.get(name) or "0")
    if not (text.isdecimal() and len(text) < 10):
        raise NotFound(f"In this address, {name} must be a whole number.")
    return int(text)


def _html(text: str, status: int = 200) -> web.Response:
    return web.Response(status=status, text=text, content_type="text/html", headers=_HEADERS)
