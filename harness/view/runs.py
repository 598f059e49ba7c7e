"""Finds the runs that may be served. An address picks one of them by name, and is never read as a path."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec

from harness.common.errors import ConfigError
from harness.common.files import read_text
from harness.report.figures import percent
from harness.runs import folder
from harness.runs.history import earlier_runs
from harness.runs.in_progress import running_file
from harness.types import Record


class _Variant(Record, frozen=True):
    name: str
    success: float | None = None


class _About(Record, frozen=True):
    judged: tuple[str, ...] = ()


class _Gate(Record, frozen=True):
    verdict: str


class Summary(Record, frozen=True):
    """Holds what the list of runs shows of summary.json."""

    episodes: int
    errors: int
    run: _About
    variants: tuple[_Variant, ...] = ()

    @property
    def rates(self) -> list[tuple[str, str]]:
        return [(each.name, percent(each.success)) for each in self.variants if each.success is not None]


@dataclass(frozen=True)
class ListedRun:
    name: str  # as commands take it, such as `support~1` for the run before the latest
    path: Path
    is_earlier: bool = False

    @property
    def is_running(self) -> bool:
        return running_file(self.path) is not None

    @property
    def version(self) -> str:
        """Returns a text that changes whenever the run does."""
        return version_of(running_file(self.path) or self.path / folder.SUMMARY) + version_of(self.path / folder.TRACES)

    @property
    def time(self) -> datetime:
        with suppress(OSError):
            return datetime.fromtimestamp((running_file(self.path) or self.path / folder.TRACES).stat().st_mtime)
        return datetime.now()  # its files are being replaced

    @property
    def verdict(self) -> str:
        """Returns that of a gate, or nothing for any other run."""
        with suppress(ConfigError, msgspec.DecodeError):
            return msgspec.json.decode(read_text(self.path / folder.GATE, None), type=_Gate).verdict
        return ""

    def summary(self) -> Summary | None:
        """Returns None if there is none yet, or it is damaged. The run's own page then says what is wrong."""
        with suppress(ConfigError, msgspec.DecodeError):
            if folder.is_run(self.path):
                return msgspec.json.decode(read_text(self.path / folder.SUMMARY, None), type=Summary)
        return None


def version_of(file: Path) -> str:
    with suppress(OSError):
        status = file.stat()
        return f"[{status.st_mtime_ns}.{status.st_size}]"
    return "[]"


def runs_of(root: Path) -> dict[str, ListedRun]:
    """Returns the runs under reports/, the latest first, each followed by its earlier ones."""
    reports = (root / "reports").resolve()
    latest = [
        ListedRun(path.name, path)
        for path in reports.glob("*")
        if (folder.is_run(path) or running_file(path)) and _stays_in(reports, path)
    ]
    found = []
    for run in sorted(latest, key=lambda each: each.time, reverse=True):
        found.append(run)
        found += [ListedRun(f"{run.name}~{at}", path, True) for at, path in enumerate(earlier_runs(run.path), 1)]
    return {run.name: run for run in found}


def _stays_in(reports: Path, run: Path) -> bool:
    """Returns whether no link leads from the run's folder to a file elsewhere."""
    links = (path for path in (run, *run.rglob("*")) if path.is_symlink())
    return all(Path(os.path.realpath(link)).is_relative_to(reports) for link in links)
