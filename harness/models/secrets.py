"""Keeps keys, cookies and account ids out of everything that is stored or shown."""

import os
import re
from collections.abc import Iterable, Mapping

_VARIABLES = ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID")
_HEADERS = ("openai-organization", "openai-project", "anthropic-organization-id")
_IN_ERRORS = re.compile(r"\b(?:sk-|org[-_]|proj_|user[-_])(?=[\w*.-]*[A-Z\d*])[\w*.-]{8,}")
_USER_ID = re.compile(r'("user_id"\s*:\s*")[^"\\]*')
MARK = "[redacted]"


class Secrets:
    def __init__(self, known: Iterable[str | None]) -> None:
        self._known: set[str] = set()
        self._add([*known, *map(os.environ.get, _VARIABLES)])

    def _add(self, values: Iterable[str | None]) -> None:
        # Local servers take any word as a key, and that word must not vanish from replies.
        self._known.update(value for value in values if value and not re.fullmatch(r".{1,7}|[A-Za-z]{8,11}", value))

    def learn(self, headers: Mapping[str, str]) -> None:
        cookies = re.findall(r"(?:^|, )[\w-]+=([^;,]+)", headers.get("set-cookie", ""))
        self._add([*map(headers.get, _HEADERS), *cookies])

    def hide(self, text: str) -> str:
        for secret in self._known:
            if secret in text:
                text = text.replace(secret, MARK)
        return text

    def hide_in_error(self, text: str) -> str:
        """Errors also quote keys in part, and ids that no request held."""
        return _USER_ID.sub(rf"\1{MARK}", _IN_ERRORS.sub(MARK, self.hide(text)))
