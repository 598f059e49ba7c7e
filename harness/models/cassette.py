"""One episode's recording, as a vcrpy JSON cassette.

vcrpy gives the format. Its patching is not used: it is process-wide, and mixes up episodes that run side by side.
"""

import json
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import BadFile, Cutoff, Where
from harness.core.files import read_text, write_text
from harness.core.paths import file_name, shown
from harness.core.trace import Episode
from harness.models.wire import READERS, Failure, Response

VERSION = 1
# The real address stays out of the file: replay must not depend on it, and it can hold an account's name.
BASE_URL = "https://endpoint.invalid/v1"
_MEND = "Restore it from version control, or delete it and run again with --record."


class Interaction(NamedTuple):
    path: str
    request: str
    response: Response


def cassette_path(folder: Path, episode: Episode) -> Path:
    *folders, name = episode.scenario.split("/")
    parts = [episode.experiment, episode.model, episode.variant, *folders, f"{name}.{episode.trial}.json"]
    return folder.joinpath(*map(file_name, parts))


def save(path: Path, interactions: list[Interaction]) -> None:
    from vcr.request import Request
    from vcr.serialize import serialize
    from vcr.serializers import jsonserializer

    requests = [
        Request("POST", BASE_URL + to, sent, {"Content-Type": "application/json"}) for to, sent, _ in interactions
    ]
    responses = [
        {
            "status": {"code": response.status, "message": HTTPStatus(response.status).phrase},
            "headers": {"Content-Type": ["application/json"]},
            "body": {"string": response.body},
        }
        for *_, response in interactions
    ]
    cassette = {"requests": requests, "responses": responses, "metadata": {"harness": VERSION}}
    write_text(path, serialize(cassette, jsonserializer))


def load(path: Path) -> list[Interaction]:
    """The recording, which is empty if there is no file."""
    if not path.exists():
        return []
    try:
        data = json.loads(read_text(path, limit=None))
        version = data.get("metadata", {}).get("harness", VERSION)
        if version != VERSION:
            message = f"this cassette has version {version}, and this release reads {VERSION}. Upgrade prompt-harness."
            raise BadFile(Where(shown(path)), message)
        return [_interaction(entry) for entry in data["interactions"]]
    except json.JSONDecodeError as error:
        raise damaged(path, f"it is not valid JSON ({error.msg.removesuffix(' at')})", error.lineno) from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise damaged(path, "it does not hold vcrpy interactions") from None


def verify(path: Path) -> None:
    """Reads every request and reply, so that damage shows before any money is spent."""
    for number, interaction in enumerate(load(path), 1):
        request_of(path, number, interaction)
        try:
            READERS[interaction.path](interaction.response)
        except Failure:
            raise damaged(path, f"interaction {number} holds no reply") from None
        except Cutoff:
            pass


def request_of(path: Path, number: int, interaction: Interaction) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(request := json.loads(interaction.request), dict):
            return request
    raise damaged(path, f"interaction {number} holds no request")


def damaged(path: Path, problem: str, line: int | None = None) -> BadFile:
    return BadFile(Where(shown(path), line), f"this cassette is damaged: {problem}. {_MEND}")


def _interaction(entry: Any) -> Interaction:
    request, response = entry["request"]["body"], entry["response"]
    status, body = response["status"]["code"], response["body"]["string"]
    if not (isinstance(request, str) and isinstance(body, str) and isinstance(status, int)):
        raise TypeError
    [path] = [known for known in READERS if entry["request"]["uri"].endswith(known)]
    return Interaction(path, request, Response(status, body))
