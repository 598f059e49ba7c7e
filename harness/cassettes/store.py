"""Where the recordings of episodes are kept."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from harness.cassettes.exchange import Exchange, Recording
from harness.core.trace import Episode


class Store(Protocol):
    def load(self, episode: Episode, *, unfinished: bool) -> list[Recording]:
        """Those that may serve the episode, the best first. With `unfinished`, its journal comes last."""

    def append(self, episode: Episode, exchanges: list[Exchange], *, restart: bool) -> None:
        """Adds to the episode's journal, or starts it anew. A run that is killed after this loses nothing."""

    def commit(self, episode: Episode, exchanges: list[Exchange] | None) -> None:
        """Ends the journal. These exchanges, which begin with the journal's, become the episode's cassette.

        With None, the cassette stays as it is.
        """


class Written(NamedTuple):
    """All that was written for one episode."""

    episode: Episode
    exchanges: list[Exchange] | None
    committed: bool

    def repeat_on(self, store: Store) -> None:
        if self.committed:
            store.commit(self.episode, self.exchanges)
        else:
            store.append(self.episode, self.exchanges or [], restart=True)


class MemoryStore:
    """Serves recordings that were loaded elsewhere, and holds what is written until another store takes it."""

    def __init__(self, recordings: Mapping[Episode, list[Recording]] | None = None) -> None:
        self._recordings = recordings or {}
        self.written: dict[Episode, Written] = {}

    def load(self, episode: Episode, *, unfinished: bool) -> list[Recording]:
        return [recording for recording in self._recordings.get(episode, ()) if recording.finished or unfinished]

    def append(self, episode: Episode, exchanges: list[Exchange], *, restart: bool) -> None:
        earlier = [] if restart else self.written[episode].exchanges or []
        self.written[episode] = Written(episode, earlier + exchanges, committed=False)

    def commit(self, episode: Episode, exchanges: list[Exchange] | None) -> None:
        self.written[episode] = Written(episode, exchanges, committed=True)
