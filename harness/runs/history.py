"""Keeps earlier runs in a folder inside the latest one."""

import itertools
import operator
import shutil
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

from harness.common.errors import ConfigError, HarnessError
from harness.common.files import locked, read_text, shown
from harness.common.json_data import load_json
from harness.common.phrases import counted
from harness.runs import folder
from harness.runs.folder import Results
from harness.runs.ownership import is_ours, remove_ours

_FOLDER = "history"
KEPT = 5
_WORTH_KEEPING = (folder.SUMMARY, folder.TRACES, folder.EPISODES, folder.AGENT, folder.TIPS, folder.IMAGES)


def earlier_runs(run: Path) -> list[Path]:
    """Returns the folders of earlier runs, the latest first."""
    found = [path for path in (run / _FOLDER).glob("*") if path.name.isdecimal() and folder.is_run(path)]
    return sorted(found, key=lambda path: -int(path.name))


def run_before(run: Path, steps: int = 1) -> Path:
    earlier = earlier_runs(run)
    if not 1 <= steps <= len(earlier):
        raise HarnessError(
            f"{shown(run)} has {counted(len(earlier), 'earlier run')} that differed. To see them:  harness list"
        )
    return earlier[steps - 1]


def facts_of_run(run: Path) -> dict[str, Any]:
    """Returns the run's summary, or an empty one if that cannot be read."""
    with suppress(ConfigError, ValueError):
        if isinstance(summary := load_json(read_text(run / folder.SUMMARY, None)), dict):
            return summary
    return {}


def has_scores(run: Path) -> bool:
    summary = facts_of_run(run)
    return bool(summary.get("episodes") != summary.get("errors"))


def repeats_last(run: Path, coming: Results) -> bool:
    """Returns whether every episode is as it was in the stored run."""
    if not folder.is_run(run):
        return False
    with (run / folder.TRACES).open("rb") as last:
        return all(itertools.starmap(operator.eq, zip_longest(last, coming.lines())))


def keep_last(run: Path) -> None:
    """Copies the stored run into the history, unless it has no score."""
    if not (folder.is_run(run) and has_scores(run)):
        return
    with locked(run, wait=True):
        folder.validate_writable(run)  # or each failed save would push a run out of the history
        earlier = earlier_runs(run)
        taken = [int(path.name) for path in (run / _FOLDER).glob("*") if path.name.isdecimal()]
        target = run / _FOLDER / str(max(taken, default=0) + 1)
        for name in (name for name in _WORTH_KEEPING if is_ours(run / name)):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(run / name, target / name)
        for path in earlier[KEPT - 1 :]:
            remove_ours(path / name for name in (*_WORTH_KEEPING, folder.REPORT))
            for emptied in ((path / folder.TIPS).parent, path):
                with suppress(OSError):  # it is not there, or holds a file of the user's
                    emptied.rmdir()
