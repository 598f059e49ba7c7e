"""What differs between the two sides of a gate."""

import difflib
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from harness.core.errors import BadFile
from harness.core.files import read_text
from harness.core.json_data import as_text
from harness.core.phrases import counted, listed
from harness.project.earlier import LeftOut
from harness.project.experiment import Experiment
from harness.project.layout import project_files


def _texts(root: Path, source: str) -> dict[str, str]:
    """Of a file, or of all those in a folder."""
    texts = {}
    for path in [root / source, *sorted((root / source).rglob("*"))]:
        if path.is_file() and not path.name.startswith("."):
            with suppress(BadFile):
                texts[path.relative_to(root).as_posix()] = read_text(path)
    return texts


def _changed(then: Path, now: Path, sources: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Each file that differs, with both its texts."""
    sources = list(sources)
    before, after = (
        {name: text for source in sources for name, text in _texts(root, source).items()} for root in (then, now)
    )
    names = sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
    return {name: (before.get(name, ""), after.get(name, "")) for name in names}


def _agent_files(experiment: Experiment) -> set[str]:
    return {variant.agent_file for variant in experiment.variants if variant.agent_file}


def _sources(experiment: Experiment) -> set[str]:
    """The prompt's folder, and the files elsewhere that it includes or runs."""
    folder = f"prompt_variants/{experiment.prompt.name}"
    included = (name for variant in experiment.variants for each in variant.templates.values() for name in each.files)
    return {folder, *(posixpath.normpath(f"{folder}/{name}") for name in included), *_agent_files(experiment)}


def _tip_lines(experiment: Experiment) -> list[str]:
    tips, embedder = experiment.learning.settings, experiment.learning.embedder
    settings = (tips.model_dump(exclude={"source"}) if tips else {}) | {"embedder": embedder and embedder.name}
    lines = [f"{key}: {as_text(value)}" for key, value in settings.items() if value is not None]
    return [*lines, *(f"tip: {line}" for tip in experiment.learning.own_tips for line in tip.text.splitlines())]


def diff_of(then: Path, old: Experiment, today: Experiment) -> list[str]:
    """What has changed in the agent: its prompt, its own code and its tips."""
    files = _changed(then, today.root, _sources(old) | _sources(today))
    lines = [line for name, (a, b) in files.items() for line in unified(a.splitlines(), b.splitlines(), name)]
    return lines + unified(_tip_lines(old), _tip_lines(today), "tips")


def files_left_out(then: Path, ref: str, old: Experiment, today: Experiment) -> Iterator[LeftOut]:
    """The files that differ from the ref, and of which both sides used today's."""
    if changed := _changed(then, today.root, ["scenarios"]):
        why = (
            f"Scenario files that differ from {ref} are not compared, since both sides ran today's: {listed(changed)}."
        )
        warm_up = f" Only the baseline's warm-up is as in {ref}." if old.learning.warm_ups else ""
        yield LeftOut(counted(len(changed), "scenario file"), why + warm_up)
    if own := _agent_files(old):
        modules = {path.relative_to(then).as_posix() for path in project_files(then) if path.suffix == ".py"}
        if changed := _changed(then, today.root, modules - own):
            why = f"Python files that differ from {ref} are not compared, since an agent on either side imports today's"
            yield LeftOut(counted(len(changed), "Python file"), f"{why}: {listed(changed)}.")


def unified(before: list[str], after: list[str], name: str) -> list[str]:
    return list(difflib.unified_diff(before, after, f"a/{name}", f"b/{name}", n=2, lineterm=""))
