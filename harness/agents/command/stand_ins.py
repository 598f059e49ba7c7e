"""Keeps what is new in every run, such as a port or a session's id, out of requests, calls and answers."""

import uuid

from harness.common.json_data import digest
from harness.common.redaction import replaced
from harness.types import EpisodeId


class StandIns:
    """The app has the actual values. The model, the rules and the cassettes get a stand-in that never changes."""

    def __init__(self) -> None:
        self.session = self._steady_session = ""
        self.has_met_session = False
        self._hidden: dict[str, str] = {}

    def hide(self, actual: str, stand_in: str) -> None:
        self._hidden[actual] = stand_in

    def begin(self, episode: EpisodeId) -> None:
        self.session, self._steady_session, self.has_met_session = str(uuid.uuid4()), digest(episode), False

    def steady(self, text: str) -> str:
        if self.session and self.session in text:
            self.has_met_session, text = True, text.replace(self.session, self._steady_session)
        return replaced(text, {actual: stand_in for actual, stand_in in self._hidden.items() if actual in text})

    def actual(self, text: str) -> str:
        """Only the session goes back, since the model may pass it to a tool."""
        return text.replace(self._steady_session, self.session) if self.has_met_session else text
