"""Reads a project as it was at a git ref, leaving the working tree and the index alone."""

import io
import os
import subprocess
from contextlib import suppress
from pathlib import Path, PurePosixPath

from harness.core.errors import HarnessError
from harness.core.paths import file_name
from harness.project.layout import CASSETTES, is_own, may_be_read

_SMALL = 250_000  # bytes; a template may include a file with any ending


def _git(root: Path, *words: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    # A hook sets GIT_DIR alone, with which git would take the project's folder for the top of the repository.
    env = {name: value for name, value in os.environ.items() if name != "GIT_DIR" or "GIT_WORK_TREE" in os.environ}
    try:
        return subprocess.run(["git", *words], cwd=root, env=env, input=stdin, capture_output=True, check=False)
    except FileNotFoundError:
        raise HarnessError(
            "--against a ref needs git, which is not installed. Install it, or name a run folder."
        ) from None


def commit_of(root: Path, ref: str) -> str:
    found = _git(root, "rev-parse", "--is-shallow-repository")
    if found.returncode:
        said = found.stderr.decode(errors="replace").partition("\n")[0].removeprefix("fatal: ")
        raise HarnessError(
            f'--against: "{ref}" is not a run folder, and git says: {said}. Commit the project to a git repository.'
        )
    commit = (
        _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}").stdout.decode().strip()
    )
    if not commit and not _git(root, "for-each-ref", "--count=1").stdout:
        raise HarnessError(f'--against: there is no "{ref}", since this repository has no branch yet. Commit first.')
    if not commit:
        shallow = (
            " This clone is shallow: in GitHub Actions, set fetch-depth: 0." if found.stdout.startswith(b"true") else ""
        )
        raise HarnessError(
            f'--against: "{ref}" is neither a git ref nor a run folder. Check it, '
            f"or fetch it and use origin/{ref.removeprefix('origin/')}.{shallow}"
        )
    return commit


def recordings_id(root: Path, commit: str, experiment: str) -> str:
    """A name that changes when the experiment's cassettes do, and with no other commit."""
    tree = _git(root, "rev-parse", "--verify", "--quiet", f"{commit}:./{CASSETTES}/{file_name(experiment)}")
    return tree.stdout.decode()[:12] or "unrecorded"


def extract(root: Path, commit: str, experiment: str, target: Path) -> None:
    """Copies what the experiment could read: its cassettes, prompts, scenarios, and small files elsewhere."""
    listed = _git(root, "ls-tree", "-r", "-z", "--long", commit).stdout.decode(errors="surrogateescape")
    entries = (entry.partition("\t") for entry in listed.split("\0") if entry)
    sizes = {PurePosixPath(path): int(size) for facts, _, path in entries if (size := facts.split()[-1]).isdigit()}
    paths = [path for path, size in sizes.items() if _is_needed(path, size, experiment)]
    names = "".join(f"{commit}:./{path}\n" for path in paths).encode(errors="surrogateescape")
    objects = io.BytesIO(_git(root, "cat-file", "--batch", "--follow-symlinks", stdin=names).stdout)
    links = []
    for path in paths:
        *kind, length = objects.readline().split() or [b""]
        data = objects.read(int(length) + 1)[:-1] if length.isdigit() else b""
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        if kind[-1:] == [b"blob"]:
            (target / path).write_bytes(data)
        elif kind[-1:] == [b"tree"]:
            links.append(path)
    for path in links:  # to folders; they come last, so that no file is written through one
        destination = os.fsdecode(_git(root, "cat-file", "blob", f"{commit}:./{path}").stdout)
        if (target / path.parent / destination).resolve().is_relative_to(target.resolve()):
            with suppress(OSError):
                (target / path).symlink_to(destination, target_is_directory=True)


def _is_needed(path: PurePosixPath, size: int, experiment: str) -> bool:
    is_cassette = path.parts[:2] == (CASSETTES, file_name(experiment)) and ".." not in path.parts
    return "\n" not in str(path) and (is_cassette or may_be_read(path) or (is_own(path) and size <= _SMALL))
