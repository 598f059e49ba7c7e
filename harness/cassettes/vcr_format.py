"""Gives cassettes of any version to vcrpy, in the form that it knows."""

import json
from collections.abc import Iterable
from http import HTTPStatus
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec

from harness.cassettes.exchange import Exchange
from harness.cassettes.file_format import Cassette, header_in
from harness.cassettes.older_formats import read_cassette
from harness.providers.api import known_routes
from harness.providers.bodies import is_stream

BASE_URL = "https://endpoint.invalid/v1"
"""This stands for the real address, which can hold an account's name and so is never stored."""


class CassetteSerializer:
    """Lets vcrpy read cassettes of any version. Give it to `VCR.register_serializer`."""

    @staticmethod
    def deserialize(text: str) -> dict[str, Any]:
        """Returns the calls of all the file's episodes, in the order in which the episodes began."""
        data = text.encode()
        if not header_in(data.partition(b"\n")[0]):
            return as_vcrpy(read_cassette(text, "cassette").exchanges)
        cassette = Cassette.read(Path("cassette"), lambda: BytesIO(data))
        return as_vcrpy(exchange for entry in cassette.entries for exchange in entry.recording().exchanges)

    @staticmethod
    def serialize(cassette: dict[str, Any]) -> str:
        """Returns vcrpy's plain JSON, since vcrpy knows of no episodes."""
        return json.dumps(cassette, indent=2) + "\n"


def as_vcrpy(exchanges: Iterable[Exchange]) -> dict[str, Any]:
    return {"version": 1, "interactions": [_interaction(exchange) for exchange in exchanges]}


def _interaction(exchange: Exchange) -> dict[str, Any]:
    status = exchange.response.status
    phrase = next((known.phrase for known in HTTPStatus if known == status), "")
    kind = "text/event-stream" if is_stream(exchange.response) else "application/json"
    path, request = exchange.path, exchange.request
    if path in known_routes():
        path, request = known_routes()[path][0].to_wire(path, request)
    return {
        "request": {
            "method": "POST",
            "uri": BASE_URL + path,
            "body": msgspec.json.encode(request).decode(),
            "headers": {"Content-Type": ["application/json"]},
        },
        "response": {
            "status": {"code": status, "message": phrase},
            "headers": {"Content-Type": [kind]},
            "body": {"string": exchange.response.body},
        },
    }
