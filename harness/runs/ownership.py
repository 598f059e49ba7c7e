"""Tells the files that the harness wrote from those of the user or of other tools, which it must never replace."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from harness.common.errors import HarnessError
from harness.common.files import cannot_write, shown

_OPENING_BYTES = 4096
# How each file begins, in every release. The keys are patterns for the end of its path.
_OPENINGS = {
    "summary.json": r'\{\s*"format": \d+,\s*"episodes": \d+,\s*"errors": \d+,\s*"live_calls"',
    "episodes.csv": r"experiment,model,variant,scenario,trial,stop,success,goal_met,harms,surplus_turns,",
    "traces.jsonl": r'\{"episode":\{"experiment":',
    "images.jsonl": r'\{"image":"[0-9a-f]{12}","url":"data:image/',
    "agent.json": r'\{\s*"version": \d+,\s*"files": \{',
    "gate.json": r'\{\s*"format": \d+,\s*"experiment": .*\s*"against": ',
    "coverage.json": r'\{\s*"format": \d+,\s*"parts": ',
    "optimize.json": r'\{\s*"format": \d+,\s*"confirmed": ',
    "junit.xml": r'<\?xml version="1.0" encoding="utf-8"\?>\s+<testsuites>\s+<testsuite name="[^"]*" tests="\d+" '
    r'failures="\d+" errors="\d+" skipped="\d+"(?: /)?>',
    "summary.md": r"## \S+ (?:Regressed|No regression|Inconclusive|Could not run): ",
    "tips/chats.json": r'\[\s*\{\s*"pool": \[',
    "tips/*/*.yaml": r"version: \d+\s+tips:\s+- id: ",
}
_PAGE = (
    r'\s*<!doctype html>\s*<html lang="en">\s*<head>(?:\s*<meta [^>]*>){3}\s*'
    r'<meta http-equiv="Content-Security-Policy" '
    r"content=.default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-"
)


def is_ours(path: Path) -> bool:
    """Returns whether the harness wrote this file. A file with an unknown name can only be a report."""
    opening = next((pattern for name, pattern in _OPENINGS.items() if path.match(name)), _PAGE)
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return bool(re.match(opening, file.read(_OPENING_BYTES)))
    except OSError:
        return False


def refuse_to_replace(paths: Iterable[Path]) -> None:
    """Raises if any of these paths holds something that the harness did not write."""
    for path in paths:
        if os.path.lexists(path) and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
            raise HarnessError(
                f"{shown(path)} is there already, and the harness did not write it. Move it, or give another --out."
            )


def remove_ours(paths: Iterable[Path]) -> None:
    for path in filter(is_ours, paths):
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise cannot_write(path, error) from error
