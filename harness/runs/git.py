"""Reads a project as it was at a git ref, leaving the working tree and the index alone."""

import io
import subprocess
from pathlib import Path, PurePosixPath

from harness.errors import HarnessError
from harness.files import file_name
from harness.spec.project import may_be_read


def _git(root: Path, *words: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", *words], cwd=root, input=stdin, capture_output=True, check=False)
    except FileNotFoundError:
        raise HarnessError(
            "--against a ref needs git, which is not installed. Install it, or name a run folder."
        ) from None


def extract(root: Path, ref: str, experiment: str, target: Path) -> None:
    """Copies what the experiment could read: prompts, scenarios, its cassettes, and source files elsewhere."""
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
        shallow = " This clone is shallow: in GitHub Actions, set fetch-depth: 0." * found.stdout.startswith(b"true")
        raise HarnessError(
            f'--against: "{ref}" is neither a git ref nor a run folder. Check it, '
            f"or fetch it and use origin/{ref.removeprefix('origin/')}.{shallow}"
        )

    listed = _git(root, "ls-tree", "-r", "-z", "--name-only", commit).stdout.decode(errors="surrogateescape")
    paths = [path for path in map(PurePosixPath, filter(None, listed.split("\0"))) if _is_needed(path, experiment)]
    names = "".join(f"{commit}:./{path}\n" for path in paths).encode(errors="surrogateescape")
    objects = io.BytesIO(_git(root, "cat-file", "--batch", "--follow-symlinks", stdin=names).stdout)
    for path in paths:
        *kind, size = objects.readline().split() or [b""]
        data = objects.read(int(size) + 1)[:-1] if size.isdigit() else b""
        if kind[-1:] == [b"blob"]:
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            (target / path).write_bytes(data)


def _is_needed(path: PurePosixPath, experiment: str) -> bool:
    is_cassette = path.parts[:2] == ("cassettes", file_name(experiment)) and ".." not in path.parts
    return "\n" not in str(path) and (is_cassette or may_be_read(path))
