"""Keeps the files of the agent as a run found them, so that `try` can run that agent again after an edit."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from harness.common import git
from harness.common.errors import ConfigError, HarnessError
from harness.common.files import read_text, shown
from harness.common.json_data import digest, pretty_json
from harness.common.phrases import listed
from harness.common.platforms import command_line
from harness.common.redaction import SECRETS
from harness.config.agent_files import agent_files, files_to_copy, text_or_digest
from harness.config.experiment import Experiment
from harness.config.fingerprint import scenario_sources
from harness.config.project import CASSETTES, find_settings
from harness.gate.changes import unified_diff
from harness.gate.checkout import checked_out, copy_of, sources_in, without_results
from harness.gate.old_agent import experiment_at
from harness.gate.refs import refuse_leaks
from harness.runs import folder
from harness.types import Record

_LARGEST = 1_000_000


class Snapshot(Record, frozen=True):
    version: int
    files: dict[str, str]  # by their paths from the project's root
    commit: str = ""  # which holds the rest of an agent of the user's own
    digests: dict[str, str] = {}  # of files that may hold a secret, and so are not copied


def snapshot_of(experiment: Experiment) -> str:
    root, commit = experiment.root.resolve(), ""
    paths = {find_settings(root), *agent_files(experiment)}
    paths |= {path for path in scenario_sources(experiment.every_scenario) if path.suffix in (".yaml", ".yml")}
    if experiment.runs_own_agent:
        try:
            top, commit = git.top_of(root), git.commit_of(root, "HEAD")
            edited = git.names(top, "diff-index", "--name-only", "HEAD")
            new = without_results(git.names(top, "ls-files", "--others", "--exclude-standard"), top, root)
            paths |= {top / name for name in (*edited, *new)}
        except HarnessError:
            paths |= set(sources_in(root))
    paths = {path.resolve() for path in paths if not path.is_relative_to(root / CASSETTES)}
    may_copy, files, digests = files_to_copy(experiment, paths), {}, {}
    for path in sorted(paths):
        with suppress(ConfigError):
            name, text = Path(os.path.relpath(path, root)).as_posix(), read_text(path, _LARGEST)
            if path in may_copy and not SECRETS.found_in(text):
                files[name] = text
            else:
                digests[name] = digest(text)
    return pretty_json(Snapshot(1, files, commit, digests))


@contextmanager
def agent_of_run(run: Path, current: Experiment, warn: Callable[[str], None]) -> Iterator[Experiment]:
    """Yields the agent that the run had, set on the current scenarios."""
    root = current.root.resolve()
    try:
        snapshot = msgspec.json.decode(read_text(run / folder.AGENT, None), type=Snapshot)
    except (ConfigError, msgspec.DecodeError):
        hint = f"Set your edit aside, run  {command_line('harness', 'run', current.name)}  and make the edit again."
        raise HarnessError(f"{shown(run)} does not hold the prompt that it ran. {hint}") from None
    with checked_out(root, snapshot.commit) if snapshot.commit else copy_of(current, "the last run") as checkout:
        base = checkout.counterpart(root)
        unchanged = {name: text_or_digest(root / name) for name in snapshot.digests}
        unchanged = {name: text for name, text in unchanged.items() if digest(text) == snapshot.digests[name]}
        if changed := snapshot.digests.keys() - unchanged.keys():
            warn(
                f"The last run kept no copy of {listed(changed)}, which changed since, so the old agent lacks it. "
                "Commit such a file if the agent reads it."
            )
        for name in changed:
            if not snapshot.commit and (path := (base / name).resolve()).is_relative_to(checkout.top):
                path.unlink(missing_ok=True)
        for name, text in (snapshot.files | unchanged).items():
            if (path := (base / name).resolve()).is_relative_to(checkout.top):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text.encode())
        yield experiment_at(checkout, base, current).experiment
        refuse_leaks(checkout)


def edits_between(earlier: Path | None, snapshot: str) -> list[str]:
    """Returns the diff from the files of an earlier run to those of a snapshot, or none if either is not kept."""
    try:
        texts = read_text(earlier / folder.AGENT, None) if earlier else "", snapshot
        old, new = (msgspec.json.decode(text, type=Snapshot).files for text in texts)
    except (ConfigError, msgspec.DecodeError):
        return []
    return unified_diff({name: (old[name], text) for name, text in new.items() if name in old})
