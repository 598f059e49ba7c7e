"""Checks a ref out into a temporary folder, and finds the files in which it differs from the working tree."""

import filecmp
import hashlib
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from harness.common import git
from harness.common.errors import CouldNotRun, HarnessError
from harness.common.files import LFS_POINTER, shown
from harness.common.platforms import command_line
from harness.config.agent_files import SCRIPTS, text_or_digest, used_files
from harness.config.checkout import Checkout
from harness.config.experiment import Experiment
from harness.config.project import BASELINES, CASSETTES, project_files
from harness.gate.ignored_files import Sharing, names_to_share
from harness.runs.folder import TRACES

_LARGEST_POINTER = 1024  # bytes


@contextmanager
def checked_out(root: Path, ref: str, name: str = "") -> Iterator[Checkout]:
    """Checks out the whole repository that holds the project at `root`. It has none of the ignored files yet."""
    commit, head = git.commit_of(root, ref), git.top_of(root)
    with tempfile.TemporaryDirectory(prefix="harness-ref-", ignore_cleanup_errors=True) as scratch:
        base = Path(scratch).resolve() / head.name
        extraction = _Extraction(ref, head, base)
        extraction.extract(Path(git.output(head, "rev-parse", "--absolute-git-dir")), commit, Path())
        git.git(base, "init", "--quiet")  # for an app that looks for the top of its repository
        checkout = Checkout(name or ref, str(head), str(base), frozenset(names_to_share(head, base, root.resolve())))
        sharing = Sharing(checkout)
        for link in extraction.links:
            sharing.keep_inside(link)
        yield checkout


@contextmanager
def copy_of(current: Experiment, name: str) -> Iterator[Checkout]:
    """Copies the project as it is, for an old agent that is known only by some of its files."""
    root = current.root.resolve()
    folders = (variant.agent.folder for variant in current.variants if variant.agent.folder)
    if any(not each.resolve().is_relative_to(root) for each in folders):
        raise HarnessError(
            "The app lies outside the project, so its old code must come from git. Commit it, and run the "
            "experiment again."
        )
    with tempfile.TemporaryDirectory(prefix="harness-ref-", ignore_cleanup_errors=True) as scratch:
        paths = {*sources_in(root), *(path for path in used_files(current) if path.is_file())}
        top = Path(os.path.commonpath([root, *paths]))  # the project may read files beside it
        base = Path(scratch).resolve() / (top.name or "top")
        for path in paths:
            (target := base / path.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
        shared = [root / each for each in ("node_modules", ".venv", ".env") if (root / each).exists()]
        yield Checkout(name, str(top), str(base), frozenset(path.relative_to(top).as_posix() for path in shared))


def sources_in(root: Path) -> list[Path]:
    return [*project_files(root), *(path for path in root.iterdir() if path.suffix in SCRIPTS)]


class _Extraction:
    def __init__(self, ref: str, head: Path, base: Path) -> None:
        self._ref, self._head, self._base = ref, head, base
        self.links: list[Path] = []

    def extract(self, store: Path, commit: str, place: Path) -> None:
        """Writes the files of a repository or submodule, whose git folder is `store` and whose path is `place`."""
        target = self._base / place
        target.mkdir(parents=True, exist_ok=True)
        index = self._base.with_name("index")
        index.unlink(missing_ok=True)
        ask = partial(
            git.output,
            target,
            GIT_DIR=str(store),
            GIT_WORK_TREE=str(target),
            GIT_INDEX_FILE=str(index),
            GIT_LFS_SKIP_SMUDGE="1",  # or it would download
        )
        ask("read-tree", commit)
        ask("checkout-index", "--all", "--force")
        shared = target / ask("rev-parse", "--git-common-dir")
        for entry in filter(None, ask("ls-tree", "-r", "-z", "--full-tree", commit).split("\0")):
            facts, _, name = entry.partition("\t")
            mode, kind, inner_commit = facts.split()
            if kind == "commit":
                stores = [folder / "modules" / _module_name(target, name) for folder in (store, shared)]
                self.extract(self._store_with(inner_commit, place / name, stores), inner_commit, place / name)
            elif mode == "120000":
                self.links.append(target / name)
            else:
                self._fill_pointer(place / name, shared)

    def _store_with(self, commit: str, place: Path, stores: list[Path]) -> Path:
        working = self._head / place
        if is_there := (working / ".git").exists():
            stores = [Path(git.output(working, "rev-parse", "--absolute-git-dir")), *stores]
        for store in stores:
            where = {"GIT_DIR": str(store), "GIT_WORK_TREE": str(self._base)}
            if not git.git(self._base, "cat-file", "-e", commit, given=b"", **where).returncode:
                if working.is_dir() and not any(working.iterdir()):
                    break
                return store
        fetch = ["-C", shown(working), "fetch", "origin", commit]
        command = command_line("git", *(fetch if is_there else ["submodule", "update", "--init", "--recursive"]))
        raise CouldNotRun(f"The submodule {place.as_posix()} of {self._ref} is not here. Fetch it:  {command}")

    def _fill_pointer(self, place: Path, store: Path) -> None:
        path, working = self._base / place, self._head / place
        if path.stat().st_size > _LARGEST_POINTER or not (pointer := LFS_POINTER.match(path.read_bytes())):
            return
        wanted = pointer[1].decode()
        for source in (store / "lfs/objects" / wanted[:2] / wanted[2:4] / wanted, working):
            if source.is_file() and _sha256(source) == wanted:
                shutil.copyfile(source, path)
                return
        # One that neither side has fetched is the same on both, and whatever reads it says so.
        if not (working.is_file() and filecmp.cmp(path, working, shallow=False)):
            command = command_line("git", "lfs", "fetch", "origin", self._ref)
            raise CouldNotRun(f"{place.as_posix()} of {self._ref} is in Git LFS, and is not here. Fetch it:  {command}")


def _module_name(folder: Path, path: str) -> str:
    listing = git.git(folder, "config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$").stdout
    keys = {value: key for key, _, value in (each.partition("\n") for each in os.fsdecode(listing).split("\0"))}
    return keys.get(path, path).removeprefix("submodule.").removesuffix(".path")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def own_files(top: Path, root: Path) -> set[str]:
    return without_results(git.working_files(top), top, root)


def without_results(names: Iterable[str], top: Path, root: Path) -> set[str]:
    """Returns the files that may be of the agent or the tests, so no recordings, results or environments."""
    found = set(names)
    marks = (f"/{TRACES}", "/pyvenv.cfg")
    apart = {posixpath.dirname(name) for name in found if name.endswith(marks)}
    apart |= {(root / folder).relative_to(top).as_posix() for folder in (CASSETTES, BASELINES, "reports")}
    prefixes = tuple(f"{folder}/" for folder in apart)
    return {name for name in found if not name.startswith(prefixes) and "__pycache__/" not in name}


def changed_files(checkout: Checkout, root: Path) -> list[str]:
    """Returns the paths, from the top, that differ between head and base. `root` is the head's project."""
    head, base = Path(checkout.head_top), Path(checkout.top)
    names = own_files(head, root.resolve()) | own_files(base, checkout.counterpart(root))
    return sorted(name for name in names if _differ(base / name, head / name) and not checkout.is_shared(base / name))


def _differ(old: Path, new: Path) -> bool:
    if not (old.is_file() and new.is_file()):
        return old.is_file() != new.is_file() or (
            old.is_symlink() and new.is_symlink() and old.resolve().name != new.resolve().name
        )
    return not filecmp.cmp(old, new, shallow=False) and text_or_digest(old) != text_or_digest(new)
