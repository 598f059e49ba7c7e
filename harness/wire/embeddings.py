"""The embeddings API."""

import msgspec

from harness.wire.bodies import object_in
from harness.wire.dialect import Response
from harness.wire.failures import Failure, failure_of

PATH = "/embeddings"


def read_vectors(response: Response) -> list[list[float]]:
    data = object_in(response)
    if data.get("error") or response.status != 200:
        raise failure_of(response.status, data.get("error") or data)
    try:
        items = sorted(data["data"], key=lambda item: item.get("index", 0))
        return msgspec.convert([item["embedding"] for item in items], list[list[float]])
    except (AttributeError, KeyError, TypeError, msgspec.ValidationError):
        raise Failure(response.status, "the body holds no embeddings") from None
