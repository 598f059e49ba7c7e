"""Takes an endpoint's own keys, cookies and account ids out of its responses, before anything reads them."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from harness.common.redaction import MARK, is_unguessable, redact, without_credentials
from harness.providers import azure
from harness.providers.api import known_apis

_VARIABLES = ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_AUTH_TOKEN", *azure.KEY_VARIABLES)
_HEADERS = ("openai-organization", "openai-project", "anthropic-organization-id")
_IN_ERRORS = re.compile(r"\b(?:sk-|org[-_]|proj_|user[-_])(?=[\w*.-]*[A-Z\d*])[\w*.-]{8,}")
_USER_ID = re.compile(r'("user_id"\s*:\s*")[^"\\]*')
_REPLY_FIELDS = {
    "choices",
    "candidates",
    "output",
    "content",
    "data",
    "model",
    "usage",
    "created",
    "created_at",
    "status",
}


class Credentials:
    def __init__(self, known: Iterable[str | None]) -> None:
        self._known: set[str] = set()
        keys = (name for api in known_apis().values() for name in api.key_variables)
        self.add([*known, *map(os.environ.get, (*_VARIABLES, *keys))])

    def add(self, values: Iterable[str | None]) -> None:
        # Local servers take any word as a key, and that word must not vanish from replies.
        self._known.update(value for value in values if value and not re.fullmatch(r".{1,7}|[A-Za-z]{8,11}", value))

    def learn(self, headers: Mapping[str, str]) -> None:
        cookies = re.findall(r"(?:^|, )[\w-]+=([^;,]+)", headers.get("set-cookie", ""))
        self.add([*map(headers.get, _HEADERS), *cookies])

    def hide_around_reply(self, body: str, request: bytes) -> str:
        """A cookie's value can be a word, such as a region, that the model uses too. Its reply must stay as it is.

        So inside a reply only a value is hidden that no model could write by chance, and that it was not sent.
        """
        found = [secret for secret in self._known if secret in body]
        if not found:
            return body
        sent = json.dumps(without_credentials(json.loads(request)), ensure_ascii=False)
        hidden = _hide(body, [secret for secret in found if is_unguessable(secret) and secret not in sent])
        with suppress(AttributeError, ValueError, RecursionError):
            data = json.loads(hidden)
            around = {key: json.loads(_hide(json.dumps(data[key]), found)) for key in data.keys() - _REPLY_FIELDS}
            return hidden if data | around == data else json.dumps(data | around)
        return hidden

    def hide_in_error(self, text: str) -> str:
        """Errors also quote keys in part, and ids that no request held."""
        return _USER_ID.sub(rf"\1{MARK}", _IN_ERRORS.sub(MARK, redact(_hide(text, self._known))))


def _hide(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MARK)
    return text
