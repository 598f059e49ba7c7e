"""Names the user's own files from within a new project, which points at them and makes no copies."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from harness.types import Notice

EXPERIMENT = "prompts"
EMBEDDER = "text-embedding-3-large"
PROMPT_FOLDER, SCENARIO_FOLDER = f"prompt_variants/{EXPERIMENT}", "scenarios"


class NewProject(NamedTuple):
    files: dict[str, str]
    notes: list[Notice]


def path_from(folder: Path, path: Path) -> str:
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    except ValueError:  # another drive
        return path.resolve().as_posix()


def reads_from(root: Path, folders: Iterable[Path]) -> dict[str, list[str]]:
    """Returns the setting that lets a prompt or a scenario read these folders, or none if they all lie inside it."""
    outside = {each.resolve() for each in folders if not each.resolve().is_relative_to(root.resolve())}
    names = sorted(path_from(root, each) for each in outside if outside.isdisjoint(each.parents))
    return {"reads_from": names} if names else {}


def unused_name(wanted: str, taken: Collection[str]) -> str:
    """Returns a name that can stand in a variant's id and in a file's name."""
    name, number = re.sub(r"[^\w.-]+", "_", wanted).strip("_.")[:40] or "prompt", 1
    while (unique := name if number == 1 else f"{name}_{number}").casefold() in map(str.casefold, taken):
        number += 1
    return unique


def task_of(names: list[str], *, may_be_missing: bool = False) -> str:
    """Returns the template of a task that is made of these columns."""
    guard = " | default('')" if may_be_missing else ""
    values = {name: f"{{{{ {_variable(name)}{guard} }}}}" for name in names}
    return values[names[0]] if len(names) == 1 else "\n".join(f"{name}: {value}" for name, value in values.items())


def _variable(name: str) -> str:
    return name if name.isidentifier() else f"vars[{name!r}]"
