"""Sends the user's messages to a service as `http` says, and reads its answers, plain or streamed."""

import os
import re
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from harness.agents.command.app import require_known
from harness.agents.command.process import MOST_OUTPUT
from harness.agents.command.settings import HttpSettings
from harness.common.errors import ConfigError
from harness.common.json_data import as_text, load_json, to_json
from harness.common.redaction import redact
from harness.config.templates.names import mentions, require_defined
from harness.prompting.roles import PreparedEpisode
from harness.providers.bodies import mapping
from harness.types import Message, Record

SEES = ("history", "session", "previous")
WAYS_TO_REMEMBER = (
    'Put {{ session }} or {{ history }} in its "body", or send back the id that it chose, as in '
    "{{ previous.session_id }}."
)
_SHOWN = 300
_SESSION_FIELD = re.compile(r"(?i)(?:session|thread|conversation|chat)_?id")


class HttpRequest(NamedTuple):
    url: str
    body: Any
    headers: dict[str, str]


class HttpResponse(Record, frozen=True):
    status: int
    kind: str  # its content type
    text: str

    @property
    def is_ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def excerpt(self) -> str:
        return " ".join(redact(self.text).split())[:_SHOWN] or "nothing"


class Unreachable(Exception):
    """No whole response came."""


class _NoResponseYet(dict[str, Any]):
    def __missing__(self, key: str) -> None:
        return None


class HttpChat:
    """Holds one episode's conversation with a service, and its cookies."""

    def __init__(self, settings: HttpSettings, client: Any) -> None:
        self._settings, self._client = settings, client
        self._previous: Any = _NoResponseYet()

    @classmethod
    @asynccontextmanager
    async def opened(cls, settings: HttpSettings, *, is_local: bool) -> AsyncIterator["HttpChat"]:
        import aiohttp

        # With a connection for each message, none can have been closed as idle.
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=True),
            cookie_jar=aiohttp.CookieJar(unsafe=True),
            timeout=aiohttp.ClientTimeout(),
            trust_env=not is_local,
        ) as client:
            yield cls(settings, client)

    @property
    def remembers(self) -> bool:
        return mentions(self._settings.uses, *SEES) or self.has_cookies

    @property
    def has_cookies(self) -> bool:
        return len(self._client.cookie_jar) > 0

    def request(self, names: dict[str, Any], task: str, history: list[Message]) -> HttpRequest:
        settings = self._settings
        names = names | {"task": task, "history": list(map(dict, history)), "previous": self._previous}
        body = settings.body(names) if settings.body else None
        if isinstance(body, dict) and isinstance(self._previous, _NoResponseYet):
            body = {key: value for key, value in body.items() if value is not None}
        headers = {name: value(names | {"env": dict(os.environ)}) for name, value in settings.headers.items()}
        stated = {name: as_text(value) for name, value in headers.items() if value is not None}
        return HttpRequest(url_of(settings, names), body, stated)

    async def send(self, request: HttpRequest) -> HttpResponse:
        import aiohttp

        is_json = request.body is not None and not isinstance(request.body, str)
        has_kind = any(name.lower() == "content-type" for name in request.headers)
        headers = request.headers | ({"Content-Type": "application/json"} if is_json and not has_kind else {})
        data, body = to_json(request.body) if is_json else request.body, bytearray()
        try:
            async with self._client.request(self._settings.method, request.url, data=data, headers=headers) as got:
                while len(body) <= MOST_OUTPUT and (chunk := await got.content.readany()):
                    body += chunk
        except aiohttp.ClientPayloadError:
            raise Unreachable("broke off its response") from None
        except aiohttp.ClientError as error:
            raise Unreachable(f"gave no response ({getattr(error, 'strerror', None) or error})") from None
        except ValueError:
            raise ConfigError(self._settings.at("headers"), "a header cannot hold a line break. Remove it.") from None
        if len(body) > MOST_OUTPUT:
            raise Unreachable(f"sent more than {MOST_OUTPUT // 1_000_000} MB")
        return HttpResponse(got.status, got.content_type, body.decode(errors="replace"))

    def refused(self, response: HttpResponse) -> ConfigError:
        """Returns the error for a request that the service did not take."""
        key = "url" if response.status in (404, 405) else "headers" if response.status in (401, 403) else "body"
        problem = f"the service answered {response.status}: {response.excerpt.rstrip('.')}."
        return ConfigError(self._settings.at(key), f'{problem} Check "{key}" under "http".')

    def answer_in(self, response: HttpResponse, *, has_spoken: bool = False) -> Any:
        """`has_spoken` says that the model wrote an answer, which an empty join of events must then have missed."""
        events, where = events_in(response), self._settings.at("answer")
        data = response.text if events is not None else _parsed(response.text, response.text)
        objects = [event for event in events or () if isinstance(event, dict)]
        self._previous = data if events is None else {key: value for event in objects for key, value in event.items()}
        example = "events | join" if events is not None else "response.reply"
        fix = f'It sent: {response.excerpt}\nSay where the answer is with "answer" under "http", as in {example}.'
        if not (expression := self._settings.answer):
            if events is not None or not isinstance(data, str):
                raise ConfigError(where, f"the service's response is more than an answer. {fix}")
            return data.strip()
        if mentions(expression.uses, "events") and events is None and not mentions(expression.uses, "response"):
            raise ConfigError(where, f"the service's response is no stream of events. {fix}")
        try:
            answer = expression({"response": data, "events": events or []})
        except ConfigError as error:
            raise ConfigError(where, f"the service answered in another shape: {error.message} {fix}") from None
        if events and has_spoken and not answer:
            raise ConfigError(where, f"this finds no answer in the service's events. {fix}")
        return answer.strip() if isinstance(answer, str) else "" if answer is None else answer


def validate(settings: HttpSettings, prepared: PreparedEpisode, further: Collection[str]) -> None:
    """Raises ConfigError for a name that its templates do not see, beside these."""
    require_known([*settings.url.uses, *(settings.body.uses if settings.body else ())], prepared, (*SEES, *further))
    require_known([use for each in settings.headers.values() for use in each.uses], prepared, (*SEES, *further, "env"))
    for key, value in mapping(settings.body.source if settings.body else None).items():
        if _SESSION_FIELD.fullmatch(key) and value and "{{" not in as_text(value):
            problem = "with a fixed id, all episodes would be one conversation. Write {{ session }}."
            raise ConfigError(settings.at("body", key), problem)
    require_defined(settings.answer.uses if settings.answer else [], dict.fromkeys(("response", "events")))


def url_of(settings: HttpSettings, names: dict[str, Any]) -> str:
    url = settings.url(names)
    with suppress(ValueError):
        if (parts := urlsplit(url)).scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ConfigError(settings.at("url"), "this must be a whole address, as in http://127.0.0.1:{{ port }}/chat.")


def events_in(response: HttpResponse) -> list[Any] | None:
    """Returns the data of each server-sent event, or each line of JSON, or None if the response is neither."""
    text = response.text.removeprefix("\ufeff").replace("\r\n", "\n")
    if response.kind in ("application/x-ndjson", "application/jsonl"):
        return [_parsed(line, line) for line in text.split("\n") if line.strip()]
    if response.kind != "text/event-stream" and not text.startswith(("data:", "event:")):
        return None
    fields = [re.findall(r"^data(?:: ?|$)(.*)", block, re.MULTILINE) for block in text.split("\n\n")]
    data = [each for each in ("\n".join(lines) for lines in fields if lines) if each != "[DONE]"]
    # A bare token such as 42 or "yes" is text, unless every event is JSON.
    is_json = all(isinstance(_parsed(each, None), dict | list | str) for each in data)
    return [_parsed(each, each) if is_json or each.startswith('{"') else each for each in data]


def _parsed(text: str, otherwise: Any) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(data := load_json(text), dict | list | str):
            return data
    return otherwise
