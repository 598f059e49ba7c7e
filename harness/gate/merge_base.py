"""Finds the base of a change, which is its merge base with the target branch, and reads single files from there.

Nothing is checked out, so the size of the repository hardly counts.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from harness.common import git
from harness.common.errors import ConfigError, ConfigErrors, CouldNotRun, HarnessError, MissingFile
from harness.common.yaml_files import load_yaml
from harness.config.agent_files import Part, agent_files, masks_of, used_files
from harness.config.checkout import Checkout, holds_packages
from harness.config.experiment import Experiment
from harness.config.project import BASELINES, CASSETTES, ProjectFolder, find_settings
from harness.config.settings import ProjectSettings
from harness.gate.changes import Changes, in_terms_of_ref, since_ref
from harness.gate.checkout import without_results
from harness.gate.old_agent import NoSuchExperiment, OldAgent, load_old_agent

TARGET_VARIABLES = (
    *("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "BITBUCKET_PR_DESTINATION_BRANCH"),
    *("SYSTEM_PULLREQUEST_TARGETBRANCH", "BUILDKITE_PULL_REQUEST_BASE_BRANCH", "CHANGE_TARGET"),
)
_USUAL_TARGETS = (("origin/HEAD",), ("main", "origin/main"), ("master", "origin/master"))
_MADE_BY_PYTHON = ("__pycache__", ".egg-info")
_DEFINITIONS = ("prompt_variants", "scenarios")


class Base(NamedTuple):
    name: str  # of the target branch
    commit: str


def find_base(root: Path, target: str | None) -> Base | None:
    """Returns None outside git, and before the first commit."""
    if not (shutil.which("git") and git.find_commit(root, "HEAD")):
        if target or _is_unreadable(root):
            git.commit_of(root, target or "HEAD")  # which raises what git has to say
        return None
    if target:
        return _merge_base(root, target, [git.find_commit(root, target)], "--base")
    for variable in TARGET_VARIABLES:
        if name := os.environ.get(variable, "").removeprefix("refs/heads/"):
            return _merge_base(root, name, [git.find_commit(root, name, remote_first=True)], variable)
    for names in _USUAL_TARGETS:
        if commits := [commit for name in names if (commit := git.find_commit(root, name))]:
            name = git.git(root, "rev-parse", "--abbrev-ref", names[0]).stdout.decode().strip()
            return _merge_base(root, name or names[0], commits, "the target branch")
    refs = git.output(root, "for-each-ref", "--count=2", "--format=%(refname:short)", "refs/heads", "refs/remotes")
    if refs == git.output(root, "branch", "--show-current") != "" and not git.is_shallow(root):
        return Base(refs, git.find_commit(root, "HEAD"))
    shallow = git.FETCH_ALL if git.is_shallow(root) else ""
    raise HarnessError(
        f"This repository has no main or master, so name the branch that you merge into: --base NAME.{shallow}"
    )


def _is_unreadable(root: Path) -> bool:
    """Returns whether there is a repository that git will not or cannot read, which must not pass for none."""
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return False
    return not shutil.which("git") or bool(git.git(root, "rev-parse", "--git-dir").returncode)


def _merge_base(root: Path, name: str, commits: list[str], source: str) -> Base:
    shallow = git.FETCH_ALL if git.is_shallow(root) else ""
    if not all(commits):
        raise HarnessError(f'{source}: there is no branch "{name}" here. Check it, or fetch it.{shallow}')
    if not (commit := git.git(root, "merge-base", "HEAD", *commits).stdout.decode().strip()):
        raise CouldNotRun(f'This branch and "{name}" have no commit in common here. Fetch their history.{shallow}')
    return Base(name, commit)


def nearer(root: Path, base: Base, ref: str) -> Base:
    """Returns where the ref and this branch part, if that is later than the base. A branch may start from another."""
    commit = git.git(root, "merge-base", "HEAD", git.commit_of(root, ref)).stdout.decode().strip()
    is_later = commit and not git.git(root, "merge-base", "--is-ancestor", base.commit, commit).returncode
    return Base(ref, commit) if is_later else base


class BaseFiles:
    """Puts files of the base into a folder, as they are asked for."""

    def __init__(self, base: Base, root: Path, folder: Path) -> None:
        self.base, self._root, self._top = base, root.resolve(), git.top_of(root)
        self.checkout = Checkout(base.name, str(self._top), str(folder / self._top.relative_to(self._top.anchor)))
        self.root = self.checkout.counterpart(root)
        self._asked: set[Path] = set()
        self._edited = set(git.names(self._top, "diff", "--name-only", "--no-renames", base.commit, "--"))
        self._differing = self._edited.union(git.names(self._top, "ls-files", "--others", "--exclude-standard"))

    @cached_property
    def changed(self) -> list[str]:
        """Returns the paths, from the top, that differ from the base's and are no recordings or results."""
        return sorted(without_results(self._differing, self._top, self._root))

    @cached_property
    def changed_baselines(self) -> list[Path]:
        paths = (self._top / name for name in self._differing if name.endswith(".jsonl"))
        return sorted(path for path in paths if path.parent == self._root / BASELINES)

    def has_ignored_inputs(self) -> bool:
        """Returns whether git ignores any file that an app might read. A fresh checkout, as in CI, has none."""
        names = git.names(self._top, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        ours = self._root / "reports", self._root / CASSETTES
        return any(
            not (path.name.endswith(_MADE_BY_PYTHON) or holds_packages(path) or any(map(path.is_relative_to, ours)))
            for path in (self._top / name for name in names)
        )

    def has_cassette(self, source: str) -> bool:
        return Path(source).resolve() in self._cassettes

    @cached_property
    def _cassettes(self) -> set[Path]:
        names = git.names(self._root, "ls-tree", "-r", "--name-only", self.base.commit, "--", CASSETTES)
        return {self._root / name for name in names}

    def fetch(self, paths: Iterable[Path]) -> bool:
        """Copies the base's form of these paths of the working tree. Returns whether any was asked for anew.

        One outside the repository is copied as it is now, as is one that git ignores.
        """
        new = {path for path in paths if path.anchor == self._top.anchor} - self._asked
        self._asked |= new
        for path in new:
            self._put(path, self._read(path))
        return bool(new)

    def fetch_committed(self, path: Path) -> Path:
        """Returns a copy of a file as the base has it. There is none if the base lacks it, whatever git ignores."""
        return self._put(path, _blob(self._top, self.base.commit, path.relative_to(self._top).as_posix()))

    def _put(self, path: Path, data: bytes | None) -> Path:
        target = _from(self._top, Path(self.checkout.top), path)
        if data is not None:
            with suppress(FileExistsError, NotADirectoryError, IsADirectoryError):  # a folder has become a file
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(data)
        return target

    def _read(self, path: Path) -> bytes | None:
        for each in (path, path.resolve()):  # a link may be the same, and lead to a file that is not
            place = each.relative_to(self._top) if each.is_relative_to(self._top) else Path()
            if place.as_posix() in self._differing:
                return (
                    _blob(self._top, self.base.commit, place.as_posix()) if place.as_posix() in self._edited else None
                )
            if module := next((folder for folder in place.parents if folder.as_posix() in self._differing), None):
                found = git.git(self._top, "rev-parse", f"{self.base.commit}:{module.as_posix()}").stdout
                inner = self._top / module
                return _blob(inner, found.decode().strip(), place.relative_to(module).as_posix())
        return path.read_bytes() if path.is_file() else None

    def former_name(self, head: Experiment) -> str:
        """Returns the experiment's name at the base. If it is new there, one that has gone was perhaps renamed."""
        path = find_settings(self._root)
        if path.relative_to(self._top).as_posix() not in self._edited:
            return head.name
        try:
            old = ProjectSettings.parse(load_yaml(self.fetch_committed(path))).experiments
        except ConfigError:  # which `changes` reports
            return head.name
        gone = sorted(old.keys() - ProjectFolder(path).settings.experiments.keys())
        alike = [name for name in gone if old[name].prompt == head.settings.prompt]
        return head.name if head.name in old else next(iter(alike or gone), head.name)

    def changes(self, head: Experiment) -> tuple[Changes, OldAgent | None] | None:
        """Returns what differs from the base, and its agent if that can be read. None if it lacks the experiment."""

        def changed() -> list[str]:
            self.fetch(self._top / name for name in self.changed)
            return self.changed

        if not self.changed:
            is_there = self.fetch_committed(find_settings(self._root)).exists()
            return (Changes(masks=masks_of(head)), OldAgent(head, head)) if is_there else None
        try:
            old = self._old_agent(head)
        except NoSuchExperiment:
            return None
        except ConfigError as error:
            problem = in_terms_of_ref(str(error), self.checkout, self._root)
            tests = [f"The project of {self.base.name} cannot be read, so any test may have changed: {problem}"]
            return Changes([Part("unknown", "perhaps any part")], tests, tests_differ=True, masks=frozenset()), None
        return since_ref(self.checkout, old, head, changed), old

    def _old_agent(self, head: Experiment) -> OldAgent:
        changed = [self._top / name for name in self.changed]
        folders = [self._root / name for name in _DEFINITIONS]
        self.root.mkdir(parents=True, exist_ok=True)
        self.fetch(path for folder in folders for path in folder.rglob("*") if path.is_file())
        self.fetch(path for path in changed if any(map(path.is_relative_to, folders)))
        self.fetch([self._root / "harness.yaml", self._root / "harness.yml"])
        self.fetch({*used_files(head), *(_from(head.root, self._root, path) for path in agent_files(head))})
        for variant in head.variants:
            if variant.agent.folder:
                self.checkout.counterpart(variant.agent.folder).mkdir(parents=True, exist_ok=True)
        while True:
            try:
                old = load_old_agent(self.checkout, self.root, head)
            except ConfigError as error:
                if self._fetch_missing(error):
                    continue
                raise
            if not (old.load_error and self._fetch_missing(old.load_error)):
                return old

    def _fetch_missing(self, error: ConfigError) -> bool:
        errors = error.errors if isinstance(error, ConfigErrors) else [error]
        paths = [each.path for each in errors if isinstance(each, MissingFile)]
        return self.fetch(_from(Path(self.checkout.top), self._top, path) for path in paths)


def _from(old: Path, new: Path, path: Path) -> Path:
    return Path(os.path.normpath(new / os.path.relpath(path, old)))


def _blob(repository: Path, commit: str, name: str) -> bytes | None:
    if not repository.is_dir():
        return None
    done = git.git(repository, "cat-file", "--filters", f"{commit}:{name}")
    return None if done.returncode else done.stdout


@contextmanager
def files_of(base: Base, root: Path) -> Iterator[BaseFiles]:
    with tempfile.TemporaryDirectory(prefix="harness-base-", ignore_cleanup_errors=True) as scratch:
        yield BaseFiles(base, root, Path(scratch).resolve())
