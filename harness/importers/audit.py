"""Reads logged replies as one variant's loop would, without making any call."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.core.errors import BadFile, Where
from harness.core.json_data import as_text, storable
from harness.core.paths import shown
from harness.core.tables import column_key, read_rows
from harness.core.trace import Reply
from harness.episode.cast import Cast
from harness.world.world import World


def audit(path: Path, cast: Cast) -> Iterator[dict[str, Any]]:
    rows = read_rows(path)
    if not rows:
        raise BadFile(Where(shown(path)), 'this file is empty. Give it lines such as {"reply": "..."}.')
    replies = [
        _reply(storable({column_key(key): cell for key, cell in cells.items()}), where, cast) for cells, where in rows
    ]
    for reply in replies:
        reading = cast.start.reader.read(reply)
        stops = reading.finish is not None
        if reading.finish and cast.scenario.file.user:
            stops = World(cast.scenario, None).user_answers(as_text(reading.finish.value)) is None
        calls = [{"name": call.own_name, "args": call.args} for call in reading.calls if not call.problem]
        invalid = [{"name": call.name, "problem": call.problem} for call in reading.calls if call.problem]
        yield {
            "status": reading.status,
            "faults": reading.faults,
            "calls": calls,
            "finish": stops,
            "invalid_calls": invalid,
        }


def _reply(cells: dict[str, Any], where: Where, cast: Cast) -> Reply:
    if "reply" not in cells:
        raise BadFile(where, 'this line has no "reply". Give the model\'s text under that key.')
    return Reply(cast.start.format.logged_message(cells["reply"]), cells.get("finish_reason") or None)
