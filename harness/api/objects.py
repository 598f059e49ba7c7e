"""Defines the Python API, which docs/reference/python.md describes."""

import json
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from harness.api import commands
from harness.api.options import Options
from harness.common.errors import HarnessError, suggest
from harness.common.files import read_text, write_text
from harness.common.json_data import pretty_json
from harness.common.signals import interrupted_by_stop_signals
from harness.config.project import ProjectFolder
from harness.report.episode_text import episode_lines
from harness.report.sentences import headline
from harness.runner import ProgressReporter
from harness.runs import folder, outcomes
from harness.runs.folder import Results
from harness.runs.ownership import refuse_to_replace
from harness.runs.rows import frame_of

if TYPE_CHECKING:
    from pandas import DataFrame

StrPath = str | PathLike[str]


class RunOptions(TypedDict, total=False):
    """Lists the options of `harness run`, by keyword."""

    record: bool
    fresh: bool
    model: str | None
    base_url: str | None
    repeat: int | None
    jobs: int
    variants: Sequence[str]
    scenarios: Sequence[str]
    out: StrPath | None
    report: bool
    until_decided: bool
    max_calls: int | None
    max_tokens: int | None
    max_dollars: float | None
    cluster: str | None
    workers: int | None


def _options(keywords: RunOptions) -> Options:
    for name in keywords:
        if name not in RunOptions.__annotations__:
            raise TypeError(f'There is no option "{name}". {suggest(name, RunOptions.__annotations__)}')
    return Options(**keywords)


class Run:
    """Holds the results of an experiment. Get one from `Project.run` or `open_run`."""

    def __init__(self, results: Results, path: Path) -> None:
        self._summary = read_text(path / folder.SUMMARY, None)  # now, since the next run replaces it
        self._results = results
        self.folder = path

    def __repr__(self) -> str:
        return f"<Run of {self._results.about.experiment}. {headline(self._results.analysis).claim}>"

    @property
    def episodes(self) -> "DataFrame":
        """Returns a row for each episode, with the columns of episodes.csv."""
        return frame_of(self._results.rows, self._results.about)

    @property
    def summary(self) -> dict[str, Any]:
        """Returns what summary.json holds, as the release that made the run wrote it."""
        return dict(json.loads(self._summary))

    def compare(
        self,
        baseline: str | None = None,
        candidate: str | None = None,
        *,
        other: "Run | None" = None,
        metric: str = "success",
        better: Literal["higher", "lower"] | None = None,
        tolerance: float | None = None,
    ) -> dict[str, Any]:
        """Returns what `harness compare --json` prints. With `other`, the candidate is taken from that run."""
        first, *rest = (
            outcomes.Outcomes(str(run.folder), run._results.rows, run._results) for run in (self, other) if run
        )
        compared = outcomes.compare(first, rest[0] if rest else first, baseline, candidate, metric, better, tolerance)
        return dict(json.loads(pretty_json(compared.as_json())))

    def transcript(self, row: int) -> str:
        """Returns the episode in that row of `episodes`, as `harness show` prints it."""
        return "\n".join(text for text, _ in episode_lines(self._results.trace_of(self._results.rows[row])))

    def write_report(self, path: StrPath | None = None) -> Path:
        """Writes the HTML report, by default into the run's folder, and returns its path."""
        target = Path(path or self.folder / folder.REPORT)
        refuse_to_replace([target])
        write_text(target, "".join(commands.page_of(self._results)))
        return target


class Project:
    """Opens the project whose harness.yaml is in the folder, or above it. Its files are read anew for every run."""

    def __init__(self, path: StrPath = ".") -> None:
        if not Path(path).exists():
            raise HarnessError(f"There is no folder {path}.")
        project = ProjectFolder.find(Path(path))
        _ = project.settings  # so that an error in harness.yaml shows at once
        self.root: Path = project.root

    def __repr__(self) -> str:
        return f"Project({str(self.root)!r})"

    @property
    def experiments(self) -> list[str]:
        return list(ProjectFolder.find(self.root).settings.experiments)

    @interrupted_by_stop_signals()
    def run(self, experiment: str, **options: Unpack[RunOptions]) -> Run:
        """Does what `harness run` does, in a notebook too. Raises HarnessError if an episode could not be scored."""
        finished, path = commands.run(ProjectFolder.find(self.root), experiment, _options(options), ProgressReporter())
        if finished.error:
            raise finished.error
        return Run(finished.results, path)

    @interrupted_by_stop_signals()
    def baseline(self, experiment: str, **options: Unpack[RunOptions]) -> Path:
        """Does what `harness baseline` does, and returns the path of the file."""
        return commands.baseline(ProjectFolder.find(self.root), experiment, _options(options), ProgressReporter()).path

    @interrupted_by_stop_signals()
    def gate(
        self,
        experiment: str,
        against: StrPath | None = None,
        *,
        base: str | None = None,
        accept_test_changes: bool = False,
        **options: Unpack[RunOptions],
    ) -> dict[str, Any]:
        """Does what `harness gate` does, and returns what gate.json holds."""
        chosen = replace(_options(options), accept_test_changes=accept_test_changes, base=base)
        named = None if against is None else str(against)
        summary, _ = commands.gate(self.root, experiment, named, chosen, ProgressReporter())
        return dict(json.loads(pretty_json(summary)))


def open_run(path: StrPath) -> Run:
    """Opens the run that is stored in a folder."""
    return Run(folder.load(Path(path)), Path(path))
