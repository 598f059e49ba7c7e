"""Writes and reads a cassette of version 3, which docs/architecture.md describes.

It is JSON Lines, and only ever grows. A request repeats all earlier ones, and episodes share their prompt, so each
message or other large value is a part, which is written once and then referred to by its number.
"""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from hashlib import blake2b
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from harness.cassettes.exchange import (
    AGENT,
    MISSHAPEN,
    RULES,
    AppResult,
    Exchange,
    Recording,
    damaged,
    stored_routes,
)
from harness.common.errors import ConfigError, Where
from harness.common.files import cannot_read, refuse_pointer, shown
from harness.providers.bodies import Response
from harness.types import Record

VERSION = 3
ENDING = ".jsonl"
OPEN_ENDING = ".jsonl.part"
"""A file has this ending, and a name that hides it, until the command that writes it ends."""

_CONVERSATIONS = ("messages", "input", "contents")  # the lists that grow, whose items are parts
_LONGEST_INLINE = 100
_MOST_KEPT, _LARGEST_KEPT = 16, 20_000  # parts that stay in memory for each file, and their bytes
_SHORTEST_BLOB = 512
_BASE64 = "[A-Za-z0-9+/]"
# An image or a vector, which may stand in several different messages or replies.
_BLOB = re.compile(rf"((?<!{_BASE64}){_BASE64}{{{_SHORTEST_BLOB},}}|\[[-+\d.,eE\s]{{{_SHORTEST_BLOB},}}+\])")
_encode = msgspec.json.Encoder().encode

Pieces = list[str | int]
"""A text is the join of its pieces, where a number stands for the text in that part."""


class Header(Record, frozen=True):
    harness: int
    experiment: str = ""
    models: tuple[str, ...] = ()


class _Line(Record, frozen=True, tag_field="kind"):
    pass


class _Part(_Line, frozen=True, tag="part"):
    number: int
    value: msgspec.Raw = msgspec.Raw()
    pieces: Pieces = []  # of its JSON, in the place of `value`


class Start(_Line, frozen=True, tag="start", kw_only=True):
    """Begins a recording of an episode."""

    number: int = 0
    model: str
    variant: str
    scenario: str
    trial: int
    case: str = ""  # for a row with no id: its key, which stays the same when the row moves
    task: str = ""  # and a digest of its task
    made: str = ""
    opening: str = ""
    fresh: str = ""  # the --fresh run that made it, which may have taken several commands
    baseline: bool = False
    version: int = VERSION  # see `Recording.version`


class _Call(_Line, frozen=True, tag="call"):
    episode: int
    path: str
    request: msgspec.Raw
    body: str | Pieces
    status: int = 200
    seconds: float | None = None
    provider: str | None = None
    address: str | None = None
    channel: str = AGENT
    days: tuple[str, ...] = ()
    masks: tuple[str, ...] = ()
    redacted: tuple[str, ...] = ()
    rules: int = RULES


class _Cut(_Line, frozen=True, tag="cut"):
    """Takes back an episode's latest calls, whose replies were of no use."""

    episode: int
    calls: int  # that are left


class _Finish(_Line, frozen=True, tag="finish"):
    episode: int
    calls: int
    app: AppResult | None = None


class _End(_Line, frozen=True, tag="end"):
    """Is the last line, without which the file has been cut short."""


END = _encode(_End()) + b"\n"
_decode_line = msgspec.json.Decoder(_Part | Start | _Call | _Cut | _Finish | _End).decode


@dataclass(slots=True, eq=False)
class Entry:
    """Says where the calls of one recording lie in its file."""

    file: "Cassette"
    start: Start
    offsets: "array[int]" = field(default_factory=partial(array, "Q"))
    finished: bool = False
    app: AppResult | None = None

    def recording(self) -> Recording:
        start = self.start
        exchanges = _LazyExchanges(self)
        return Recording(
            self.file.source, exchanges, self.finished, start.version, start.opening, self.app, start.made, start.number
        )


class _LazyExchanges(Sequence[Exchange]):
    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    @cached_property
    def _exchanges(self) -> list[Exchange]:
        return self._entry.file.exchanges_at(self._entry.offsets)

    def __len__(self) -> int:
        return len(self._entry.offsets)

    def __iter__(self) -> Iterator[Exchange]:
        return iter(self._exchanges)

    def __getitem__(self, index: Any) -> Any:
        return self._exchanges[index]


class Cassette:
    """Indexes one file. Its calls stay on disk until they are asked for."""

    def __init__(self, path: Path, opener: Callable[[], BinaryIO] | None = None) -> None:
        self.path, self.source = path, str(path)
        self.header = Header(VERSION)
        self.entries: list[Entry] = []
        self.size = 0  # of its whole lines
        self.has_end = False
        self._opener = opener
        self._parts = array("Q")  # the offset of each
        self._recent_parts: dict[int, bytes] = {}

    @classmethod
    def read(cls, path: Path, opener: Callable[[], BinaryIO] | None = None) -> "Cassette":
        """Reads every line, so that damage shows before any money is spent."""
        cassette, is_open = cls(path, opener), path.name.endswith(OPEN_ENDING)
        with cassette._opened() as file:
            for number, line in enumerate(file, 1):
                if is_open and not line.endswith(b"\n"):  # its command was killed, or the disk was full
                    break
                if number == 1:
                    cassette.header, cassette.size = _header(line, file, path), len(line)
                    continue
                try:
                    cassette.add(_decode_line(line), len(line))
                except MISSHAPEN:
                    raise damaged(cassette.source, "this line cannot be read", number) from None
        if not (is_open or cassette.has_end):
            raise damaged(cassette.source, "its end is missing")
        return cassette

    def add(self, line: _Line, size: int) -> None:
        """Indexes the file's next line. Raises one of MISSHAPEN if it cannot follow those before."""
        if self.has_end:
            raise ValueError("it follows the end")
        if isinstance(line, _Call):
            self._entry(line.episode).offsets.append(self.size)
        elif isinstance(line, _Part):
            _require(line.number == len(self._parts) + 1)
            self._parts.append(self.size)
        elif isinstance(line, Start):
            _require(line.number == len(self.entries) + 1)
            self.entries.append(Entry(self, line))
        elif isinstance(line, _Finish):
            entry = self._entry(line.episode)
            _require(line.calls == len(entry.offsets))
            entry.finished, entry.app = True, line.app
        elif isinstance(line, _Cut):
            del self._entry(line.episode).offsets[line.calls :]
        else:
            self.has_end = True
        self.size += size

    def _entry(self, number: int) -> Entry:
        _require(number >= 1)
        return self.entries[number - 1]

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        try:
            file = self._opener() if self._opener else self._open_file()
        except OSError as error:
            raise cannot_read(self.path, error) from None
        with file:
            yield file

    def _open_file(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except FileNotFoundError:  # another command may have closed it since
            return closed_path(self.path).open("rb")

    def exchanges_at(self, offsets: Sequence[int]) -> list[Exchange]:
        with self._opened() as file:
            parts, exchanges = _PartReader(file, self._parts, self._recent_parts), []
            for offset in offsets:
                try:
                    call = _line_at(file, offset)
                    request = with_parts(msgspec.json.decode(call.request), parts.__getitem__)
                    exchanges.append(_exchange(call, request, parts.text_of(call.body)))
                except MISSHAPEN:
                    file.seek(0)
                    raise damaged(self.source, "this call cannot be read", file.read(offset).count(b"\n") + 1) from None
        self._recent_parts = parts.small
        return exchanges


class _PartReader(dict[int, Any]):
    """Reads the parts of one recording as they are asked for. The next recording often has the same prompt."""

    def __init__(self, file: BinaryIO, offsets: Sequence[int], recent: dict[int, bytes]) -> None:
        self.small: dict[int, bytes] = {}  # the JSON of each that is worth keeping for the next
        self._file, self._offsets, self._recent = file, offsets, recent

    def __missing__(self, number: int) -> Any:
        if (encoded := self._recent.get(number)) is None:
            _require(1 <= number <= len(self._offsets))
            line = _line_at(self._file, self._offsets[number - 1])
            encoded = self.text_of(line.pieces).encode() if line.pieces else bytes(line.value)
        if len(encoded) <= _LARGEST_KEPT and len(self.small) < _MOST_KEPT:
            self.small[number] = encoded
        self[number] = value = msgspec.json.decode(encoded)
        return value

    def text_of(self, pieces: str | Pieces) -> str:
        if isinstance(pieces, str):
            return pieces
        return "".join(piece if isinstance(piece, str) else self[piece] for piece in pieces)


def closed_path(path: Path) -> Path:
    """Returns the name that an open file gets once it is whole."""
    if not path.name.endswith(OPEN_ENDING):
        return path
    return path.with_name(path.name.removeprefix(".").removesuffix(OPEN_ENDING) + ENDING)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("a line is missing")


def _line_at(file: BinaryIO, offset: int) -> Any:
    file.seek(offset)
    return _decode_line(file.readline())


def header_in(line: bytes) -> Header | None:
    try:
        return msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"), type=Header)
    except ValueError:
        return None


def _header(line: bytes, rest: BinaryIO, path: Path) -> Header:
    if not (header := header_in(line)):
        refuse_pointer(line + rest.read(1024), path)
        raise damaged(str(path), "it does not begin as a cassette does", 1)
    if header.harness != VERSION:
        raise of_a_later_release(str(path), header.harness)
    return header


def of_a_later_release(source: str, version: object) -> ConfigError:
    problem = f"this cassette has version {version}, and this release reads up to {VERSION}"
    return ConfigError(Where(shown(Path(source))), f"{problem}. Upgrade prompt-harness.")


def _exchange(call: _Call, request: dict[str, Any], body: str) -> Exchange:
    _require(call.path in stored_routes())
    response = Response(call.status, body, call.provider, call.seconds)
    is_old = call.rules < RULES
    return Exchange(
        call.path, request, response, call.channel, call.days, call.redacted, is_old, call.address, call.masks
    )


def with_parts(stored: dict[str, Any], part: Callable[[int], Any]) -> dict[str, Any]:
    """Returns a stored request with each part in the place of its number."""

    def value_of(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if "part" in value:
            return part(value["part"])
        runs = (run.partition("-") for run in value["parts"].split(",") if run)
        return [part(number) for first, _, last in runs for number in range(int(first), int(last or first) + 1)]

    return {key: value_of(value) for key, value in stored.items()}


class Writer:
    """Makes the lines of one file, in order, and indexes them as it goes."""

    def __init__(self, path: Path, header: Header) -> None:
        self.cassette = Cassette(path)
        self._pending = [_encode(header) + b"\n"]
        self.cassette.header, self.cassette.size = header, len(self._pending[0])
        self._numbers: dict[bytes, int] = {}  # of the parts, by a hash of each

    def taken(self) -> bytes:
        """Returns the lines that were made since the last call."""
        lines, self._pending = self._pending, []
        return b"".join(lines)

    def start(self, start: Start) -> Entry:
        self._add(msgspec.structs.replace(start, number=len(self.cassette.entries) + 1))
        return self.cassette.entries[-1]

    def extend(self, entry: Entry, exchanges: Sequence[Exchange]) -> None:
        """Makes the entry hold these exchanges, which begin as its own do."""
        if len(exchanges) < len(entry.offsets):
            self._add(_Cut(entry.start.number, len(exchanges)))
        for exchange in exchanges[len(entry.offsets) :]:
            request = {key: self._referred(key, value) for key, value in exchange.request.items()}
            response = exchange.response
            call = _Call(
                episode=entry.start.number,
                path=exchange.path,
                request=msgspec.Raw(_encode(request)),
                body=self._pieces(response.body) or response.body,
                status=response.status,
                seconds=response.seconds,
                provider=response.provider,
                address=exchange.address,
                channel=exchange.channel,
                days=exchange.days,
                masks=exchange.masks,
                redacted=exchange.secrets,
                rules=1 if exchange.under_old_rules else RULES,
            )
            self._add(call)

    def finish(self, entry: Entry, app: AppResult | None) -> None:
        self._add(_Finish(entry.start.number, len(entry.offsets), app))

    def _add(self, line: _Line) -> None:
        self._pending.append(_encode(line) + b"\n")
        self.cassette.add(line, len(self._pending[-1]))

    def _referred(self, key: str, value: Any) -> Any:
        if key in _CONVERSATIONS and isinstance(value, list):
            return {"parts": _ranges([self._number(item) for item in value])}
        if isinstance(value, dict | list | tuple) or (isinstance(value, str) and len(value) > _LONGEST_INLINE):
            return {"part": self._number(value)}
        return value

    def _number(self, value: Any, *, is_blob: bool = False) -> int:
        encoded = _encode(value)
        key = blake2b(encoded, digest_size=16, person=b"blob" if is_blob else b"").digest()
        if key not in self._numbers:
            pieces = None if is_blob else self._pieces(encoded.decode())
            self._numbers[key] = number = len(self._numbers) + 1
            self._add(_Part(number, pieces=pieces) if pieces else _Part(number, msgspec.Raw(encoded)))
        return self._numbers[key]

    def _pieces(self, text: str) -> Pieces | None:
        """Returns the text in pieces if it holds a blob, and else None."""
        if len(text) < _SHORTEST_BLOB or len(pieces := _BLOB.split(text)) == 1:
            return None
        return [self._number(piece, is_blob=True) if at % 2 else piece for at, piece in enumerate(pieces)]


def _ranges(numbers: list[int]) -> str:
    """Writes 1, 2, 3 and 7 as "1-3,7"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
