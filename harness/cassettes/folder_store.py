"""Cassettes as files under a folder: one for each episode, with a hidden journal beside it until the episode ends."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from harness.cassettes.exchange import Exchange, Recording
from harness.cassettes.file_format import Writer, file_of_interactions, journal_lines, read_cassette, read_journal
from harness.core.errors import CouldNotRun
from harness.core.files import cannot_write, locked, read_bytes, replacing
from harness.core.paths import file_name, normalised
from harness.core.trace import Episode

JOURNAL = ".part"


class FolderStore:
    def __init__(self, root: Path, sources: Sequence[Path] = ()) -> None:
        """It writes under `root`. It reads from the `sources` in order, or with none from `root`."""
        self.root = root
        self._sources = sources or [root]
        self._writers: dict[Episode, Writer] = {}

    def load(self, episode: Episode, *, unfinished: bool) -> list[Recording]:
        paths = (cassette_path(source, episode) for source in self._sources)
        recordings = [
            Recording(str(path), read_cassette(read_bytes(path), str(path))) for path in paths if path.exists()
        ]
        if unfinished and (journal := _journal_path(cassette_path(self.root, episode))).exists():
            recordings.append(Recording(str(journal), read_journal(read_bytes(journal)), finished=False))
        return recordings

    def append(self, episode: Episode, exchanges: list[Exchange], *, restart: bool) -> None:
        path = _journal_path(cassette_path(self.root, episode))
        try:
            if restart:
                self._writers[episode] = Writer()
                path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb" if restart else "ab") as file:
                file.write(journal_lines(map(self._writers[episode].interaction, exchanges)))
        except OSError as error:
            raise cannot_write(path, error) from error

    def commit(self, episode: Episode, exchanges: list[Exchange] | None) -> None:
        path = cassette_path(self.root, episode)
        writer = self._writers.pop(episode, None) or Writer()
        if exchanges is not None:
            for exchange in exchanges[len(writer.written) :]:  # the journal holds those before
                writer.interaction(exchange)
            with replacing(path) as file:
                file.write(file_of_interactions(writer.written))
        with suppress(OSError):
            _journal_path(path).unlink()

    def list_unused(self, used: Iterable[Episode]) -> list[Path]:
        """The cassettes and journals of all other episodes."""
        cassettes = [cassette_path(self.root, episode) for episode in used]
        names = {_as_any_system_sees(path) for cassette in cassettes for path in (cassette, _journal_path(cassette))}
        found = (path for path in self.root.rglob("*") if path.suffix in (".json", JOURNAL, ".tmp"))
        return sorted(path for path in found if path.is_file() and _as_any_system_sees(path) not in names)

    def delete(self, paths: Iterable[Path]) -> None:
        for path in paths:
            path.unlink()
            with suppress(OSError):  # a folder that still holds something
                for folder in path.relative_to(self.root).parents[:-1]:
                    (self.root / folder).rmdir()

    @contextmanager
    def held(self, experiment: str, model: str) -> Iterator[None]:
        """Keeps any other run from recording the same episodes."""
        folder = self.root / file_name(experiment) / file_name(model)
        with locked(folder, wait=False) as alone:
            if not alone:
                raise CouldNotRun(f"Another run is recording into {folder}. Wait for it to end, and run this again.")
            yield


@lru_cache(maxsize=1024)
def cassette_path(root: Path, episode: Episode) -> Path:
    *folders, name = episode.scenario.split("/")
    parts = [episode.experiment, episode.model, episode.variant, *folders, f"{name}.{episode.trial}.json"]
    return root.joinpath(*map(file_name, parts))


@lru_cache(maxsize=1024)
def _journal_path(cassette: Path) -> Path:
    return cassette.with_name(f".{cassette.name}{JOURNAL}")


def _as_any_system_sees(path: Path) -> str:
    return normalised(str(path)).casefold()
