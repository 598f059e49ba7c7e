"""Samples every episode anew, over as many commands as that takes."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Literal

from harness.cassettes.exchange import Exchange, Recording
from harness.cassettes.folder_store import JOURNAL, FolderStore
from harness.core.files import cannot_write, read_bytes
from harness.core.trace import Episode

Mark = Literal["begun", "done"]

_MARKS = f".fresh{JOURNAL}"


class FreshStore:
    """Hides the recordings from before. A hidden file lists those made since, until a command gets to its end."""

    def __init__(self, store: FolderStore) -> None:
        self._store = store
        self._marks: dict[Path, dict[tuple[str, str, int], Mark]] = {}

    def load(self, episode: Episode, *, unfinished: bool) -> list[Recording]:
        mark = self._marks_beside(episode).get(_key(episode))
        recordings = self._store.load(episode, unfinished=unfinished and mark is not None)
        if mark == "done":
            own = str(self._store.paths.to_write(episode))
            return [recording for recording in recordings if recording.source == own or not recording.finished]
        for recording in recordings:
            recording.verify()  # a cassette that cannot be read is never overwritten in silence
        return [recording for recording in recordings if not recording.finished]

    def append(self, episode: Episode, exchanges: list[Exchange], *, restart: bool) -> None:
        self._store.append(episode, exchanges, restart=restart)
        if restart:
            self._mark(episode, "begun")

    def commit(self, episode: Episode, exchanges: list[Exchange] | None) -> None:
        self._store.commit(episode, exchanges)
        if exchanges is not None:
            self._mark(episode, "done")

    def _marks_beside(self, episode: Episode) -> dict[tuple[str, str, int], Mark]:
        path = _marks_file(self._store, episode.experiment, episode.model)
        if path not in self._marks:
            marks = self._marks[path] = {}
            for line in read_bytes(path).splitlines() if path.exists() else ():
                with suppress(ValueError, TypeError):  # a line that was cut short
                    mark, variant, scenario, trial = json.loads(line)
                    marks[variant, scenario, trial] = mark
        return self._marks[path]

    def _mark(self, episode: Episode, mark: Mark) -> None:
        path = _marks_file(self._store, episode.experiment, episode.model)
        try:
            with path.open("a") as file:
                file.write(f"\n{json.dumps([mark, *_key(episode)])}")
        except OSError as error:
            raise cannot_write(path, error) from error


def is_under_way(store: FolderStore, experiment: str, model: str) -> bool:
    return _marks_file(store, experiment, model).exists()


def close_round(store: FolderStore, experiment: str, model: str) -> None:
    """After this, --fresh starts from nothing again."""
    _marks_file(store, experiment, model).unlink(missing_ok=True)


def _marks_file(store: FolderStore, experiment: str, model: str) -> Path:
    return store.paths.of_model(experiment, model) / _MARKS


def _key(episode: Episode) -> tuple[str, str, int]:
    return episode.variant, episode.scenario, episode.trial
