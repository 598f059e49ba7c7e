"""Names files, reads users' files as text, and writes ours so that a crash leaves the old one or the new one."""

import codecs
import os
import re
import tempfile
import time
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import CharsetMatch, from_bytes

from harness.common.errors import CannotWrite, ConfigError, CouldNotRun, MissingFile, Where

_LONGEST_NAME = 220  # bytes, leaving room for the ending of a temporary file
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^\.|[. ]$')


@lru_cache(maxsize=1024)
def file_name(name: str) -> str:
    """Returns one path segment that is legal on every system. Different names give different segments."""
    safe = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)
    if len(encoded := safe.encode()) <= _LONGEST_NAME:
        return safe
    return f"{encoded[: _LONGEST_NAME - 30].decode(errors='ignore')}%{sha256(encoded).hexdigest()[:16]}{safe[-5:]}"


def shown(path: Path) -> str:
    """Returns a path as a message gives it: from the current folder, so that a terminal can open it."""
    try:
        shared = Path(os.path.commonpath([os.path.abspath(path), Path.cwd()]))  # noqa: PTH100
    except ValueError:  # another drive
        return str(path)
    return str(path) if shared == shared.parent else Path(os.path.relpath(path)).as_posix()


def inside(root: Path, folder: Path, name: str, where: Where, others: Iterable[Path] = (), hint: str = "") -> Path:
    """Returns the file that `name` refers to from `folder`. It must exist, within the project or the other folders."""
    path = Path(os.path.normpath(folder / name))
    if not any(path.resolve().is_relative_to(each.resolve()) for each in (root, *others)):
        raise ConfigError(where, f'"{name}" is outside the project. Move the file into it{hint}.')
    if not path.is_file():
        near = (
            [other.name for other in path.parent.iterdir() if other.stem == path.name] if path.parent.is_dir() else []
        )
        hint = f'Did you mean "{near[0]}"?' if near else f'Create it, or correct the name "{name}".'
        raise MissingFile(where, f"there is no file {shown(path)}. {hint}", path)
    return path


def normalised(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS spells accents differently in file names


MAX_BYTES = 10_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # bytes that fit several are read as the first
LFS_POINTER = re.compile(rb"version https://git-lfs\S+\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\s+size \d+\s*\Z")
_BLOCK = 1_000_000
_WAITS = (0.01, 0.05, 0.2, 0.5)  # seconds, for a virus scanner or an indexer to let go of a file


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    try:
        if limit and path.stat().st_size > limit:
            raise ConfigError(Where(shown(path)), f"this file is larger than {limit // 1_000_000} MB. Split it.")
        data = path.read_bytes()
    except OSError as error:
        raise cannot_read(path, error) from None
    refuse_pointer(data, path)
    return data


def refuse_pointer(data: bytes, path: Path) -> None:
    if LFS_POINTER.match(data):
        raise CouldNotRun(f"{shown(path)} is in Git LFS, and has not been fetched. Fetch it:  git lfs pull")


def read_text(path: Path, limit: int | None = MAX_BYTES) -> str:
    """Returns the text of a file, the same whichever editor or system saved it."""
    text = str(_reading(read_bytes(path, limit), path))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _reading(data: bytes, path: Path) -> CharsetMatch:
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    reading = min(readings, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if reading is None or "\0" in str(reading):
        raise ConfigError(Where(shown(path)), "this is not a text file. Save it as UTF-8.")
    return reading


def read_blocks(path: Path) -> Iterator[str]:
    """Yields the text of a file in blocks of whole lines. A large one is never in memory as a whole."""
    try:
        if path.stat().st_size <= MAX_BYTES:
            yield read_text(path)
            return
        with path.open("rb") as raw:
            sample = next((line for line in raw if not line.isascii()), b"")
            encoding = _reading(sample + raw.read(len(sample) % 2), path).encoding  # UTF-16 comes in pairs of bytes
        with path.open(encoding=encoding) as file:
            while block := file.read(_BLOCK):
                yield block + file.readline()
    except UnicodeError:
        raise ConfigError(Where(shown(path)), "this file mixes encodings. Save it as UTF-8.") from None
    except OSError as error:
        raise cannot_read(path, error) from None


def cannot_read(path: Path, error: OSError) -> ConfigError:
    return ConfigError(Where(shown(path)), f"cannot read this file: {error.strerror}.")


def cannot_write(path: Path, error: OSError) -> CannotWrite:
    may_be_open = isinstance(error, PermissionError) and os.path.isfile(path)  # noqa: PTH113
    hint = " If another program has it open, close it there and run the command again." if may_be_open else ""
    return CannotWrite(f"Could not write {path}: {error.strerror}.{hint}")


def rename(source: Path, target: Path) -> None:
    """Renames a file. Windows refuses that while any program has either one open."""
    for seconds in _WAITS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)


def require_replaceable(paths: Iterable[Path]) -> None:
    """Raises if one of these files cannot be replaced. Renaming a file to its own name shows that, and is harmless."""
    for path in filter(Path.is_file, paths):
        try:
            rename(path, path)
        except FileNotFoundError:  # another run has just removed it
            continue
        except OSError as error:
            raise cannot_write(path, error) from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` once it is whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
        rename(partial, path)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError):
            raise cannot_write(path, error) from error
        raise


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_like(path: Path, text: str, original: Path | None) -> None:
    """Writes a new version of a user's file with its line endings and BOM, so that a diff shows only the edit."""
    data = original.read_bytes() if original else b""
    mark = "\ufeff" if data.startswith(codecs.BOM_UTF8) else ""
    write_text(path, mark + (text.replace("\n", "\r\n") if b"\r\n" in data else text))


def require_writable(folder: Path) -> None:
    """Raises unless a file can be written in the nearest folder that exists. It leaves nothing behind."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        with tempfile.TemporaryFile(dir=nearest) as probe:
            probe.write(b"probe")
    except OSError as error:
        raise cannot_write(folder, error) from error


@contextmanager
def locked(folder: Path, *, wait: bool, name: str = "") -> Iterator[bool]:
    """Makes the folder, and says whether this process alone now holds it. The lock dies with the process."""
    from filelock import FileLock, Timeout

    path = folder / f".lock{name}.part"
    lock = FileLock(path, blocking=wait)
    try:
        lock.acquire()
    except Timeout:
        yield False
        return
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        yield True
    finally:
        with suppress(OSError):  # while it is still held, so that whoever waits starts again on a new file
            path.unlink()
        lock.release()
