"""Live calls to an OpenAI-compatible endpoint, with our own retries and deadline."""

import asyncio
import os
import random
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from harness.errors import Cutoff, HarnessError, Outage
from harness.models.secrets import Secrets
from harness.models.wire import Failure, Response, read_response
from harness.spec.settings import ModelSettings

OPENAI = "https://api.openai.com/v1"
ATTEMPTS = 5
FIRST_WAIT = 0.2
LONGEST_WAIT = 120.0
_NO_CONNECTION = 0


class Endpoint:
    """One client for all the episodes of a model. Once a failure shows that no call can work, all fail at once."""

    def __init__(self, settings: ModelSettings, base_url: str | None) -> None:
        self.settings = settings
        self.base_url = base_url or settings.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI
        self.calls = 0
        self._key = os.environ.get(settings.api_key_env, "").strip()
        self._client: Any = None
        self._down: str | None = None
        try:
            parts = urlsplit(self.base_url)
            self._address = f"{parts.hostname}{f':{parts.port}' if parts.port else ''}"
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise HarnessError("The base URL must look like http://127.0.0.1:8080/v1 or https://host/v1.")
        self._parts = parts
        self._secrets = Secrets(
            [
                self._key,
                parts.password,
                *(pair.partition("=")[2] for pair in parts.query.split("&") if "key" in pair.lower()),
            ]
        )

    async def post(self, body: bytes) -> Response:
        """A response that holds a reply, or the server's refusal of this conversation. Raises Outage."""
        for attempt in range(1, ATTEMPTS + 1):
            if self._down:
                raise Outage(self._down)
            wait = FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.75, 1.25)
            try:
                response, asked_wait = await self._send(body)
                wait = max(wait, asked_wait)
                try:
                    read_response(response)
                except Cutoff:
                    response = Response(response.status, self._secrets.hide_in_error(response.body))
            except Failure as failure:
                self._give_up_if_hopeless(failure, last=attempt == ATTEMPTS or wait > LONGEST_WAIT)
                await asyncio.sleep(wait)
            else:
                self.calls += 1
                return response
        raise AssertionError("the last attempt gives up")

    async def _send(self, body: bytes) -> tuple[Response, float]:
        import httpx2
        import openai

        client = self._client or self._connect()
        try:
            async with asyncio.timeout(self.settings.deadline):
                raw = await client.post(
                    "/chat/completions",
                    cast_to=httpx2.Response,
                    content=body,
                    options={"security": {"bearer_auth": True}},
                )
        except openai.APIStatusError as error:
            raw = error.response
        except TimeoutError:
            raise Failure(408, f"no reply within the deadline of {self.settings.deadline:g} s") from None
        except openai.APIConnectionError as error:
            raise Failure(_NO_CONNECTION, str(error.__cause__ or "") or "the connection failed") from None
        self._secrets.learn(raw.headers)
        wait = 0.0
        with suppress(ValueError):
            wait = float(raw.headers.get("retry-after", 0))
        return Response(raw.status_code, self._secrets.hide(raw.content.decode(errors="replace"))), wait

    def _connect(self) -> Any:
        from http.cookiejar import CookieJar, DefaultCookiePolicy
        from urllib.parse import parse_qsl

        import openai

        official = self._parts.hostname == urlsplit(OPENAI).hostname
        if official and not self._key:
            self._down = f"Recording needs a key: set {self.settings.api_key_env}, or give a server with --base-url."
            raise Outage(self._down)
        account: Any = {} if official else {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
        self._client = openai.AsyncOpenAI(
            base_url=self._parts._replace(query="").geturl(),
            api_key=self._key or "none",
            default_headers=account,
            default_query=dict(parse_qsl(self._parts.query)),
            max_retries=0,
            timeout=openai.Timeout(None, connect=10),
            http_client=openai.DefaultAsyncHttpxClient(cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[]))),
        )
        return self._client

    def _give_up_if_hopeless(self, failure: Failure, *, last: bool) -> None:
        status = failure.status
        said = f"answered {status}" if status != _NO_CONNECTION else "cannot be reached"
        message = self._secrets.hide_in_error(f"The endpoint at {self._address} {said}: {failure.message.rstrip('.')}.")
        if status in (401, 403):
            self._down = f"{message} Check the key in {self.settings.api_key_env}."
        elif status == 402 or "insufficient_quota" in failure.code:
            self._down = f"{message} Add credit, or use another key."
        elif status == 404:
            self._down = f'{message} Check the model\'s name ("{self.settings.name}") and the base URL.'
        elif last and status == _NO_CONNECTION:
            self._down = f"{message} Check that the server is up, and the base URL."
        elif not last and (status in (_NO_CONNECTION, 200, 408, 409, 429) or status >= 500):
            return
        raise Outage(self._down or message)

    async def close(self) -> None:
        if self._client:
            await self._client.close()
