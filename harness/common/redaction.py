"""Redacts all stored and printed text. docs/reference/safety.md says what counts as a secret."""

import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any, TextIO, TypeVar
from urllib.parse import quote, unquote

import msgspec
from dotenv import dotenv_values

from harness.common.errors import HarnessError
from harness.common.files import read_text

T = TypeVar("T")
MARK = "[redacted]"

_SHORTEST = 8
_SECRET_WORD = re.compile(
    r"\w*(?:PASSWORD|PASSWD|SECRET|TOKEN|(?:API|ACCESS|SECRET|PRIVATE)KEY)\d*|KEYS?\d*|SECRETS|TOKENS|PASS|PASSPHRASE|PWD?"
    r"|CREDENTIALS?|CREDS|AUTH|AUTHORIZATION|BEARER|JWT|PAT|DSN|COOKIES?|SALT|WEBHOOK|CONNECTIONSTRING"
)
# A name that ends in one of these says where a secret is, or how it is used.
_ABOUT_A_SECRET = {"FILE", "PATH", "DIR", "SOCK", "ENV", "NAME", "TYPE", "MODE", "METHOD", "PROVIDER", "ALGORITHM"}
_ABOUT_A_SECRET |= {"LIMIT", "BUDGET", "COUNT", "SIZE", "LENGTH", "PREFIX", "SUFFIX", "TTL", "ENABLED"}
LOGIN_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_STAND_INS = {"password", "postgres", "changeme", "anything", "placeholder", "required", "disabled"}
_UNGUESSABLE = re.compile(r"^sk-|(?:\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z])[A-Za-z\d]{5}|[A-Za-z\d]{16}|(?i:secret|token)")
_TEMPLATES_OF_DOTENV = (".example", ".sample", ".template", ".dist")
_OWN_FIELDS = {"episode", "model", "experiment", "kind", "status", "outcome", "goal", "origin", "verdict"}


def is_secret_name(name: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).upper().replace("CONNECTION_STRING", "CONNECTIONSTRING")
    words = re.findall(r"[A-Z\d]+", spaced)
    if not words or name == "PWD" or words[-1] in _ABOUT_A_SECRET or "MAX" in words:
        return False
    return any(map(_SECRET_WORD.fullmatch, words))


def is_unguessable(secret: str) -> bool:
    """Returns whether the secret is too random for a model to write by chance."""
    return bool(_UNGUESSABLE.search(secret))


def _is_plain_words(secret: str) -> bool:
    return bool(re.fullmatch(r"[^\W\d_]+(?:[ _-][^\W\d_]+)?", secret)) and not is_unguessable(secret)


def spellings_of(label: str, secret: str) -> dict[str, str]:
    """Returns the secret as it is, and as Python, a URL and up to three layers of JSON write it, each by its label.

    Cassettes store these labels, so a further spelling goes at the end.
    """
    spellings, layer = [secret, repr(secret)[1:-1], quote(secret, safe="", errors="replace")], [secret]
    for _ in range(3):
        layer = [json.dumps(each, ensure_ascii=is_ascii)[1:-1] for each in layer for is_ascii in (False, True)]
        spellings += layer
    spellings.append(spellings[3].translate({ord(mark): f"\\u{ord(mark):04x}" for mark in "<>&"}))  # as Go writes it
    return {f"{label}.{number}" if number else label: each for number, each in enumerate(spellings)}


def dotenv_in(folder: Path) -> Iterator[tuple[str, str]]:
    """Yields the names and values in the folder's .env, and in its like such as .env.local."""
    for path in sorted([folder / ".env", *folder.glob(".env.*")]):
        if path.is_file() and path.suffix not in _TEMPLATES_OF_DOTENV:
            with suppress(HarnessError):  # it is encrypted, and so no program reads a secret from it as it is
                values = dotenv_values(stream=io.StringIO(read_text(path)))
                yield from ((name, value) for name, value in values.items() if value)


class Secrets:
    """Holds the secrets that this process knows of. Each spelling of one has a label, which starts with its name."""

    def __init__(self) -> None:
        self.labels: dict[str, str] = {}  # by spelling, the longest first
        self.written: set[str] = set()  # those that stand in the project's own files
        self._public: set[str] = set()

    def reset(self) -> None:
        self.labels, self.written, self._public = {}, set(), set()

    def learn(self, name: str, secret: str) -> None:
        secret = secret.strip()
        if len(secret) < _SHORTEST or secret in self.labels or secret in self._public or secret.lower() in _STAND_INS:
            return
        labels, name = dict(self.labels), re.sub(r"[^\w-]", "_", name)
        namesakes = sum(label.partition("+")[0] == name and "." not in label for label in labels.values())
        for label, spelling in spellings_of(f"{name}+{namesakes}" if namesakes else name, secret).items():
            labels.setdefault(spelling, label)
        self.labels = dict(sorted(labels.items(), key=lambda item: -len(item[0])))

    def learn_variables(self, variables: Iterable[tuple[str, str]]) -> None:
        for name, value in variables:
            if is_secret_name(name):
                self.learn(name, value)
                self.learn(name, re.sub(r"(?i)^(?:Bearer|Basic|Token) ", "", value))
            elif name.upper().endswith("_HEADERS"):
                for header, content in re.findall(r"([\w-]+) *[:=] *([^\n,]+)", value):
                    self.learn_variables([(header, content)])
            for password in LOGIN_IN_URL.findall(value):
                self.learn(name, password)
                self.learn(name, unquote(password))

    def learn_surroundings(self, folder: Path) -> None:
        """Learns the environment, and each .env from the folder up to the top of its repository."""
        self.learn_variables(sorted(os.environ.items()))
        for place in (folder.absolute(), *folder.absolute().parents):
            self.learn_variables(dotenv_in(place))
            if (place / ".git").exists():
                break

    def learn_credentials(self, fields: Iterable[tuple[str, str]]) -> None:
        """Learns the credentials of a request. A header may also hold something as plain as a content type."""
        for name, value in fields:
            self.learn_variables([(name, value)])
            if is_unguessable(value):
                self.learn(name, value)

    @property
    def has_plain_words(self) -> bool:
        return any(map(_is_plain_words, self.labels))

    def compare_with(self, texts: Iterable[str]) -> None:
        """Compares the secrets with the project's own files. A plain word that those use is not treated as a secret."""
        for text in texts if self.labels else ():
            self.written.update(self.found_in(text))
        self._public.update(filter(_is_plain_words, self.written))
        self.labels = {secret: label for secret, label in self.labels.items() if secret not in self._public}

    def found_in(self, text: str) -> list[str]:
        return [secret for secret in self.labels if secret in text]


SECRETS = Secrets()


def redact(text: str) -> str:
    return replaced(text, dict.fromkeys(SECRETS.found_in(text), MARK))


def redacted(data: T) -> T:
    """Returns JSON data or a record with the secrets in its texts hidden. Its shape and numbers stay as they are."""
    if not SECRETS.labels or not SECRETS.found_in(msgspec.json.encode(data).decode()):
        return data
    return with_texts(data, redact)


def replaced(text: str, replacements: Mapping[str, str]) -> str:
    """Replaces them all in one pass, so that none is looked for inside the replacement of another."""
    if not replacements:
        return text
    return re.sub("|".join(map(re.escape, replacements)), lambda found: replacements[found[0]], text)


def with_texts(data: T, change: Callable[[str], str]) -> T:
    """Returns a copy in which each text is changed, apart from plain keys and the fields that classify a record."""
    changed: Any = data
    if isinstance(data, str):
        changed = change(data)
    elif isinstance(data, dict):
        changed = copy(data)  # which keeps its type, such as that of a message
        changed.clear()
        for key, value in data.items():
            changed[change(key) if isinstance(key, str) and is_unguessable(key) else key] = with_texts(value, change)
    elif isinstance(data, msgspec.Struct):
        names = (name for name in data.__struct_fields__ if name not in _OWN_FIELDS)
        changed = msgspec.structs.replace(data, **{name: with_texts(getattr(data, name), change) for name in names})
    elif isinstance(data, list | tuple):
        items = [with_texts(item, change) for item in data]
        changed = getattr(data, "_make", type(data))(items)
    result: T = changed
    return result


class RedactingStream:
    """Stands in for standard error, to which tracebacks and the prints of the user's own Python go."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


_FIELDS = {"authorization", "authorization_token", "api_key", "apikey", "access_token", "client_secret", "secret"}
_HEADERS = {"headers", "extra_headers"}
_ADDRESSES = {"server_url", "url"}
# These hold what a model reads or wrote, where the same words are only data.
_FOR_THE_MODEL = {"messages", "system", "content", "parameters", "input_schema", "schema", "arguments", "output"}
_FOR_THE_MODEL |= {"contents", "functionDeclarations", "responseSchema", "responseJsonSchema"}


def without_credentials(data: Any) -> Any:
    """Returns the request with a mark in the place of each credential."""
    return _marked(data, [])


def credentials_in(request: dict[str, Any]) -> list[tuple[str, str]]:
    """Returns the name and the value of each credential in the request."""
    found: list[tuple[str, str]] = []
    _marked(request, found)
    return found


def _marked(data: Any, found: list[tuple[str, str]]) -> Any:
    if isinstance(data, list):
        return [_marked(item, found) for item in data]
    if isinstance(data, dict):
        return {key: value if key in _FOR_THE_MODEL else _field(key, value, found) for key, value in data.items()}
    return data


def _field(key: str, value: Any, found: list[tuple[str, str]]) -> Any:
    if key in _FIELDS and isinstance(value, str):
        found.append((key, value))
        return MARK
    if key in _HEADERS and isinstance(value, dict):
        found += [(name, str(content)) for name, content in value.items()]
        return dict.fromkeys(value, MARK)
    if key in _ADDRESSES and isinstance(value, str):
        named = [(name, each) for name, each in re.findall(r"[?&]([\w-]+)=([^&#]+)", value) if is_secret_name(name)]
        named += [("password", each) for each in LOGIN_IN_URL.findall(value)]
        steps = re.findall(r"(?<!/)/([\w=.~-]{20,})", value) if key == "server_url" else []
        named += [("token", step) for step in steps if is_unguessable(step)]
        found += named
        return replaced(value, {each: MARK for _, each in named})
    return _marked(value, found)
