"""Cassettes as files under a folder: one for each episode, with a hidden journal beside it until the episode ends."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.cassettes.exchange import Exchange, Recording
from harness.cassettes.file_format import (
    VERSION,
    Writer,
    file_of_interactions,
    journal_lines,
    read_cassette,
    read_journal,
)
from harness.cassettes.paths import Paths
from harness.core.errors import CouldNotRun
from harness.core.files import cannot_write, locked, read_bytes, replacing, require_writable
from harness.core.paths import normalised
from harness.core.trace import Episode

JOURNAL = ".part"


class FolderStore:
    def __init__(self, root: Path, sources: Sequence[Path] = (), *, exact: bool = False) -> None:
        """It writes under `root`. It reads from the `sources` in order, or with none from `root`.

        With `exact`, a cassette of version 1 serves no schema that differs in what that version left out.
        """
        self._exact = exact
        self.root = root
        self.paths = Paths(root)
        self._sources = [self.paths if source == root else Paths(source) for source in sources or [root]]
        self._journals: dict[Episode, tuple[Path, Writer]] = {}

    def load(self, episode: Episode, *, unfinished: bool) -> list[Recording]:
        paths = filter(None, (source.to_read(episode) for source in self._sources))
        recordings = [read_cassette(read_bytes(path), str(path)) for path in paths]
        if self._exact:
            recordings = [recording._replace(version=VERSION) for recording in recordings]
        if unfinished and (journal := self._journal(episode)).exists():
            recordings.append(Recording(str(journal), read_journal(read_bytes(journal)), finished=False))
        return recordings

    def append(self, episode: Episode, exchanges: list[Exchange], *, restart: bool) -> None:
        if restart:
            self._journals[episode] = self._journal(episode), Writer()
        path, writer = self._journals[episode]
        try:
            if restart:
                path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb" if restart else "ab") as file:
                file.write(journal_lines(map(writer.interaction, exchanges)))
        except OSError as error:
            raise cannot_write(path, error) from error

    def commit(self, episode: Episode, exchanges: list[Exchange] | None) -> None:
        begun = self._journals.pop(episode, None)
        journal, writer = begun or (self._journal(episode), Writer())
        if exchanges is not None:
            for exchange in exchanges[len(writer.written) :]:  # the journal holds those before
                writer.interaction(exchange)
            with replacing(self.paths.to_write(episode)) as file:
                file.write(file_of_interactions(writer.written))
        with suppress(OSError):
            journal.unlink()

    def _journal(self, episode: Episode) -> Path:
        cassette = self.paths.to_write(episode)
        return cassette.with_name(f".{cassette.name}{JOURNAL}")

    def list_unused(self, used: Iterable[Episode]) -> list[Path]:
        """The cassettes and journals of all other episodes."""
        kept = (path for episode in used for path in (self.paths.to_read(episode), self._journal(episode)) if path)
        names = set(map(_as_any_system_sees, kept))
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
        """Keeps any other run from recording the same episodes. Raises if they could not be written."""
        folder = self.paths.of_model(experiment, model)
        made = [path for path in (folder, *folder.parents) if not path.exists()]
        try:
            with locked(folder, wait=False) as alone:
                if not alone:
                    raise CouldNotRun(
                        f"Another run is recording into {folder}. Wait for it to end, and run this again."
                    )
                require_writable(folder)
                yield
        finally:
            with suppress(OSError):  # unless something was recorded
                for path in made:
                    path.rmdir()


def _as_any_system_sees(path: Path) -> str:
    return normalised(str(path)).casefold()
