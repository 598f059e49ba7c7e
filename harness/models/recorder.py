"""One episode's cassette: replayed as far as it matches, and then recorded if that is allowed."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import Cutoff, Stale
from harness.models import cassette, journal, stale
from harness.models.cassette import Interaction
from harness.models.wire import EXECUTIONS, READERS, Failure, Response

NO_RECORDING = "there is no recording"
Send = Callable[[str, bytes], Awaitable[tuple[Response, Any]]]


class _Track(NamedTuple):
    path: Path
    interactions: list[Interaction]


class Recorder:
    def __init__(self, path: Path, sources: Sequence[Path], *, record: bool, fresh: bool = False) -> None:
        """`path` is the cassette to write. Of the `sources`, the first that still matches is replayed."""
        self.path = path
        self.live = self.replayed = 0
        self._record = record
        self._played: list[Interaction] = []
        self._journal = journal.journal_path(path)
        self._journaled = False
        tracks = [] if fresh else [_Track(source, cassette.load(source)) for source in sources]
        if record and not fresh:
            tracks.append(_Track(self._journal, journal.read(self._journal)))
        self._tracks = [track for track in tracks if track.interactions]
        self._resumes = any(track.path == self._journal for track in self._tracks)

    @property
    def unplayed(self) -> int:
        """How many recorded calls the episode did not reach."""
        return max(0, len(self._tracks[0].interactions) - len(self._played)) if self._tracks else 0

    async def exchange(self, path: str, body: bytes, send: Send) -> Any:
        request, position = body.decode(), len(self._played)
        reaching = [track for track in self._tracks if len(track.interactions) > position]
        matching = [track for track in reaching if _matches(track, position, path, request)]
        if matching:
            response = matching[0].interactions[position].response
            self._tracks = [track for track in matching if track.interactions[position].response == response]
            self._played.append(Interaction(path, request, response))
            self.replayed += path != EXECUTIONS
            try:
                return READERS[path](response)
            except Failure:
                raise cassette.damaged(matching[0].path, f"interaction {position + 1} holds no reply") from None
        for track in self._tracks:  # so that damage further on does not pass for a change
            if track.path != self._journal:
                cassette.verify(track.path)
        if not self._record:
            if reaching:
                changes = stale.diff(json.loads(reaching[0].interactions[position].request), json.loads(request))
                raise Stale("a request differs from its recording", changes)
            raise Stale("the recording ends too soon" if position else NO_RECORDING)

        response, read = await send(path, body)
        self._tracks = []
        self._played.append(Interaction(path, request, response))
        self.live += path != EXECUTIONS
        journal.write(self._journal, self._played[-1:] if self._journaled else self._played, append=self._journaled)
        self._journaled = True
        if isinstance(read, Cutoff):
            raise read
        return read

    def finish(self) -> None:
        """Stores an episode that has ended. Until then its old cassette stays as it was."""
        if self._journaled or (self._resumes and self._tracks and self._tracks[0].path == self._journal):
            cassette.save(self.path, self._played)
        if self._journaled or self._resumes:
            with suppress(OSError):
                self._journal.unlink()


def _matches(track: _Track, position: int, path: str, request: str) -> bool:
    recorded = track.interactions[position]
    if recorded.request == request:
        return recorded.path == path
    return cassette.request_of(track.path, position + 1, recorded) == json.loads(request) and recorded.path == path
