"""Saves a run's results in a folder, and loads them."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import msgspec

from harness.common.errors import ConfigError, CouldNotRun, HarnessError, Where
from harness.common.files import locked, read_text, replacing, require_replaceable, require_writable, shown, write_text
from harness.common.json_data import pretty_json
from harness.common.tables import stream_json
from harness.runs.analysis import FORMAT, Analysis
from harness.runs.metadata import RunMetadata, TipOrigin
from harness.runs.older_runs import upgraded_trace
from harness.runs.ownership import refuse_to_replace, remove_ours
from harness.runs.rows import csv_of, row_of
from harness.scorers.row import Row
from harness.types import Record, Trace, decode_message

SUMMARY, EPISODES, TRACES, REPORT = "summary.json", "episodes.csv", "traces.jsonl", "report.html"
GATE, JUNIT, MARKDOWN, BASELINE = "gate.json", "junit.xml", "summary.md", "baseline"
AGENT, TIPS, IMAGES = "agent.json", "tips/chats.json", "images.jsonl"
OPTIMIZE = "optimize.json"
_DERIVED = {REPORT, GATE, JUNIT, MARKDOWN, OPTIMIZE}
_TRACE = msgspec.json.Decoder(Trace, dec_hook=decode_message)


def decoded(line: bytes) -> Trace:
    return upgraded_trace(_TRACE.decode(line))


class StoredImage(Record, frozen=True):
    image: str  # its id
    url: str


@dataclass(frozen=True)
class Results:
    about: RunMetadata
    rows: list[Row] = field(repr=False)  # asyncio.run makes a repr of its result
    lines: Callable[[], Iterator[bytes]]  # of traces.jsonl, in the order of the rows; they stay on disk
    tips: tuple[TipOrigin, ...] = ()
    images: Callable[[], Iterable[StoredImage]] | None = None  # those that the traces name, each once

    def traces(self) -> Iterator[Trace]:
        return map(decoded, self.lines())

    def trace_of(self, row: Row) -> Trace:
        return decoded(next(line for other, line in zip(self.rows, self.lines(), strict=True) if other is row))

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(self.about, self.rows)

    @cached_property
    def summary(self) -> str:
        return pretty_json(self.analysis.as_json())


class Spool:
    """Takes traces in any order, and gives them back by number."""

    def __init__(self) -> None:
        self._places: dict[int, int] = {}
        self._size = 0
        with _spooling():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, number: int, trace: Trace) -> None:
        with _spooling():
            self._places[number] = self._size
            self._size += self._file.write(msgspec.json.encode(trace) + b"\n")

    def lines(self) -> Iterator[bytes]:
        for number in sorted(self._places):
            with _spooling():
                self._file.seek(self._places[number])
            yield self._file.readline()

    def __del__(self) -> None:
        with suppress(AttributeError, OSError):
            self._file.close()


@contextmanager
def _spooling() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CouldNotRun(f"Could not write to the folder for temporary files: {error.strerror}.") from error


def validate_writable(folder: Path, extras: Iterable[str] = ()) -> None:
    """Raises unless a run can be saved there with these further files, so that it shows before anything is paid for."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise HarnessError(f"--out: {shown(nearest)} is a file. Name a folder.")
    paths = [folder / name for name in (SUMMARY, EPISODES, TRACES, *extras)]
    require_replaceable(paths)
    refuse_to_replace(paths)
    require_writable(folder)


def save(results: Results, folder: Path, extras: Mapping[str, str | Iterable[str]]) -> None:
    """No file is replaced until all are whole. What an earlier run made and this one does not is removed."""
    texts = {SUMMARY: results.summary, **extras}
    if results.tips:
        texts[TIPS] = pretty_json(results.tips)
    if results.images:
        texts[IMAGES] = (f"{msgspec.json.encode(each).decode()}\n" for each in results.images())
    with locked(folder, wait=True):
        validate_writable(folder, texts)
        with ExitStack() as files:
            parts = {name: map(str.encode, [text] if isinstance(text, str) else text) for name, text in texts.items()}
            for name, chunks in (
                parts | {EPISODES: iter([csv_of(results.rows, results.about)]), TRACES: results.lines()}
            ).items():
                file = files.enter_context(replacing(folder / name))
                file.writelines(chunks)
                file.flush()
        remove_ours(folder / name for name in {*_DERIVED, AGENT, TIPS, IMAGES} - texts.keys())


def save_verdict_alone(folder: Path, texts: Mapping[str, str]) -> None:
    """Stores the result of a gate that ran no episode. An earlier run there would pass for this one's."""
    remove(folder / BASELINE)
    remove(folder)
    for name, text in texts.items():
        write_text(folder / name, text)


def drop_verdict(folder: Path) -> None:
    """Removes the last gate's verdict, so that CI cannot publish it after a gate that was interrupted."""
    if (folder / GATE).is_file():
        remove_ours(folder / name for name in _DERIVED)


def remove(folder: Path) -> None:
    """Removes the run in the folder, if there is one, and no file of anyone else's."""
    remove_ours(folder / name for name in (SUMMARY, EPISODES, TRACES, IMAGES))
    with suppress(OSError):
        folder.rmdir()


def is_run(path: Path) -> bool:
    return (path / SUMMARY).is_file() and (path / TRACES).is_file()


def load(folder: Path) -> Results:
    if not is_run(folder):
        raise HarnessError(
            f"{shown(folder)} is not a run folder, which holds {SUMMARY} and {TRACES}. Make one:  harness run"
        )
    where, hint = Where(shown(folder / SUMMARY)), "Run the experiment again to rebuild it."
    try:
        summary = msgspec.json.decode(read_text(folder / SUMMARY, limit=None))
        if summary["format"] != FORMAT:
            raise ConfigError(
                where,
                f"this run has format {summary['format']}, and this release reads {FORMAT}. Upgrade prompt-harness.",
            )
        metadata, expected = msgspec.convert(summary["run"], RunMetadata), summary["episodes"]
    except (msgspec.DecodeError, KeyError, TypeError):
        raise ConfigError(where, f"this is not the summary of a run. {hint}") from None

    def lines() -> Iterator[bytes]:
        with (folder / TRACES).open("rb") as file:
            yield from (line for line in file if line.strip())

    rows: list[Row] = []
    try:
        rows.extend(row_of(decoded(line), metadata) for line in lines())
    except (msgspec.DecodeError, UnicodeError, LookupError):
        raise ConfigError(Where(shown(folder / TRACES), len(rows) + 1), f"this trace is damaged. {hint}") from None
    if len(rows) != expected:
        raise ConfigError(
            Where(shown(folder / TRACES)), f"this holds {len(rows)} of the run's {expected} episodes. {hint}"
        )
    try:
        tips = (
            msgspec.json.decode(read_text(folder / TIPS, None), type=tuple[TipOrigin, ...])
            if (folder / TIPS).exists()
            else ()
        )
    except msgspec.DecodeError:
        raise ConfigError(Where(shown(folder / TIPS)), f"this is damaged. {hint}") from None
    return Results(metadata, rows, lines, tips, partial(_images, folder) if (folder / IMAGES).exists() else None)


def _images(folder: Path) -> Iterator[StoredImage]:
    for cells, where in stream_json(folder / IMAGES):
        try:
            yield msgspec.convert(cells, StoredImage)
        except msgspec.ValidationError:
            raise ConfigError(where, "this is damaged. Run the experiment again to rebuild it.") from None
