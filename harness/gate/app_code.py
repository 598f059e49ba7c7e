"""Finds the code of an app whose calls the proxy answers. Part of it never runs, so a gate must see it change."""

import ast
import os
from contextlib import suppress
from pathlib import Path

from harness.common.json_data import digest
from harness.config.agent_files import SCRIPTS, is_source, reached_from, source_under, text_or_digest
from harness.config.experiment import Experiment


def unmocked_tools(experiment: Experiment) -> set[str]:
    return {
        name for variant, scenario in experiment.pairs for name in scenario.file.tools if not variant.agent.mocks(name)
    }


def code_in(name: str, text: str) -> str:
    """Returns Python without its comments and its layout, and any other source as it is."""
    with suppress(SyntaxError, ValueError, RecursionError):
        return ast.unparse(ast.parse(text)) if name.endswith(".py") else text
    return text


def code_of_app(experiment: Experiment) -> dict[str, Path]:
    """Returns the source that its commands name or import, by path from the project.

    If they name none whose imports can be followed, that is all the source in the app's folder.
    """
    agents = [variant.agent for variant in experiment.variants if variant.agent.folder]
    entry_points = {path.resolve() for agent in agents for path in agent.entry_points if is_source(path.name)}
    root, top = experiment.root.resolve(), Path(experiment.root.resolve().anchor)
    folders = {agent.folder.resolve() for agent in agents if agent.folder}
    paths = {path for folder in folders for path in source_under(folder)}
    if entry_points and all(path.suffix in (".py", *SCRIPTS) and path.suffix != ".sh" for path in entry_points):
        names = [path.relative_to(top).as_posix() for path in paths]
        paths = entry_points | {top / name for name in reached_from(entry_points, top, names)}
    return {Path(os.path.relpath(path, root)).as_posix(): path for path in sorted(paths)}


def code_digests(experiment: Experiment) -> dict[str, str]:
    files = code_of_app(experiment) if unmocked_tools(experiment) else {}
    return {name: digest(code_in(name, text_or_digest(path))) for name, path in files.items()}
