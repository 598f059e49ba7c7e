"""Cassettes that no experiment would play."""

from contextlib import suppress
from pathlib import Path

from harness.models.cassette import cassette_path
from harness.models.journal import ENDING, journal_path
from harness.project.experiment import load_experiment
from harness.project.layout import ProjectFolder, normalised
from harness.runs.player import Shelf
from harness.runs.runner import Runner


def unused_cassettes(project: ProjectFolder) -> list[Path]:
    """Those recorded with --model, with a higher --repeat, or for a gate's baseline are among them."""
    used = set()
    for name in project.settings.experiments:
        for episode in Runner(load_experiment(project, name), Shelf(project.cassettes), None).episodes():
            path = cassette_path(project.cassettes, episode)
            used |= {normalised(str(each)).casefold() for each in (path, journal_path(path))}
    found = (path for path in project.cassettes.rglob("*") if path.suffix in (".json", ENDING, ".tmp"))
    return sorted(path for path in found if path.is_file() and normalised(str(path)).casefold() not in used)


def delete(project: ProjectFolder, paths: list[Path]) -> None:
    for path in paths:
        path.unlink()
        with suppress(OSError):  # a folder that still holds something
            for folder in path.relative_to(project.cassettes).parents[:-1]:
                (project.cassettes / folder).rmdir()
