"""Makes one attempt at one request, through the openai SDK."""

import asyncio
import os
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

import msgspec

from harness.common.errors import HarnessError
from harness.common.redaction import SECRETS
from harness.config.settings import ModelSettings
from harness.models.credentials import Credentials
from harness.providers import azure
from harness.providers.api import OPENAI, RawRequest, api_of, key_variable_of, known_apis
from harness.providers.bodies import APIError, Body, Response

NO_CONNECTION = 0
TIMED_OUT = 408
TOO_LARGE = 1


class Transport:
    def __init__(self, settings: ModelSettings, base_url: str | None, *, for_azure: bool = False) -> None:
        """`for_azure` says that its requests are those of an app that asks Azure."""
        api = self._api = api_of(settings)
        self._deadline = settings.deadline
        self._client: Any = None
        try:
            parts = urlsplit(base_url or settings.base_url or api.default_url(settings))
            self.address = f"{parts.hostname}{f':{parts.port}' if parts.port else ''}"
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise HarnessError("The base URL must look like http://127.0.0.1:8080/v1 or https://host/v1.")
        self._is_azure = azure.is_azure(parts) or (for_azure and not parts.path.rstrip("/").endswith("/v1"))
        self.key_variable = key_variable_of(settings, on_azure=self._is_azure)
        if for_azure and self._is_azure and not settings.name and self.key_variable not in azure.KEY_VARIABLES:
            self.key_variable = azure.KEY_VARIABLES[0]  # nothing says that OpenAI's key is meant for this address
        self._key = os.environ.get(self.key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise HarnessError(f"The key in {self.key_variable} holds a character that no key has. Copy it again.")
        self._parts = parts
        self._base_url = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl().rstrip("/")
        self._query = dict(parse_qsl(parts.query))
        self._official = parts.hostname == urlsplit(OPENAI).hostname
        need_a_key = {urlsplit(each.official_url).hostname for each in known_apis().values()}
        self.lacks_key = not self._key and (parts.hostname in need_a_key or azure.is_host(parts))
        self._headers = api.headers(self._key) | (azure.headers(self._key) if self._is_azure or for_azure else {})
        in_query = [value for name, value in self._query.items() if "version" not in name.lower()]
        self._withheld, gateway_headers = _custom_headers(parts, self.key_variable)
        self.credentials = Credentials([self._key, parts.password, *in_query, *gateway_headers])
        SECRETS.learn_variables([("base_url", parts.geturl()), *self._query.items()])

    async def send(self, path: str, request: Body, app: RawRequest | None = None) -> tuple[Response, float]:
        """Returns the response, and how long the server asks us to wait before trying again."""
        import httpx2
        import openai

        client = self._client or self._connect()
        url, query, request = self._on_the_wire(path, request, app)
        body = msgspec.json.encode(request)
        options = {
            "headers": self._headers_of_call | (app.headers if app else {}),
            "params": query,
            "security": {"bearer_auth": True},  # or an empty key would send the admin key
            "idempotency_key": "",  # or the SDK draws a random one, which it does not send
            # The SDK makes a deep copy of its default for each option that is left out.
            "max_retries": 0,
            "timeout": None,
            "post_parser": openai.not_given,
        }
        started = time.perf_counter()  # only now, since loading the SDK is not the model's time
        try:
            async with asyncio.timeout(self._deadline):
                raw = await client.post(url, cast_to=httpx2.Response, content=body, options=options)
        except openai.APIStatusError as error:
            raw = error.response
        except TimeoutError:
            raise APIError(TIMED_OUT, f"no reply came within the deadline of {self._deadline:g} s") from None
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.DecodingError):
                raise APIError(TOO_LARGE, str(error.__cause__)) from None
            raise APIError(NO_CONNECTION, str(error.__cause__ or "") or "the connection failed") from None
        seconds = round(time.perf_counter() - started, 3)
        self.credentials.learn(dict(raw.headers.items()))
        content = raw.content if raw.is_stream_consumed else b"".join(raw.stream)  # the SDK reads only an error
        text = self.credentials.hide_around_reply(content.decode(errors="replace"), body)
        response = Response(raw.status_code, text, None, seconds)
        return response, 0.0 if raw.status_code == 200 else _retry_after(raw.headers)

    def _on_the_wire(self, path: str, request: Body, app: RawRequest | None) -> tuple[str, dict[str, str], Body]:
        """Returns the address, the query and the body."""
        path, request = self._api.to_wire(path, request)
        query = app.query if app else {}
        if "?" in path:
            path, _, in_path = path.partition("?")
            query = query | dict(parse_qsl(in_path))
        if not self._is_azure:
            return self._base_url + path, query, request
        deployment, is_versioned = (
            (app and app.deployment) or request.get("model"),
            "api-version" in self._query | query,
        )
        return (
            azure.url_of(
                self._base_url,
                path,
                str(deployment),
                is_versioned=is_versioned,
                is_endpoint=bool(app and app.provider == "azure"),
            ),
            query,
            request,
        )

    def _connect(self) -> Any:
        import openai

        from harness.models.connections import Client, Connections

        omitted = [*self._withheld, *([] if self._official else ["OpenAI-Organization", "OpenAI-Project"])]
        headers: dict[str, Any] = {name: openai.omit for name in omitted if name.lower() != "authorization"}
        if any(name.lower() == "authorization" for name in omitted):
            headers["Authorization"] = f"Bearer {self._key or 'none'}"
        self._headers_of_call = {name: openai.omit if value is None else value for name, value in self._headers.items()}
        self._client = Client(
            base_url=self._base_url,
            api_key=self._key or "none",
            default_headers=headers,
            default_query=self._query,
            http_client=Connections(self._parts),
        )
        return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.close()
            self._client = None


def _custom_headers(address: SplitResult, key_variable: str) -> tuple[list[str], list[str]]:
    """The SDK adds OPENAI_CUSTOM_HEADERS to every request. Returns the names to withhold here, and the secret values.

    They are meant for OpenAI, or for the gateway to it that OPENAI_BASE_URL names.
    """
    lines = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"))
    headers = {name.strip(): value.strip() for name, colon, value in lines if colon}
    meant_for = {(each.scheme, each.netloc) for each in map(urlsplit, (OPENAI, os.environ.get("OPENAI_BASE_URL", "")))}
    is_meant = (address.scheme, address.netloc) in meant_for and key_variable == "OPENAI_API_KEY"
    return [] if is_meant else list(headers), [value.removeprefix("Bearer ") for value in headers.values()]


def _retry_after(headers: Any) -> float:
    with suppress(ValueError):
        return float(headers.get("retry-after-ms", "")) / 1000
    with suppress(ValueError):
        return float(headers.get("retry-after", 0))
    with suppress(ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0.0
