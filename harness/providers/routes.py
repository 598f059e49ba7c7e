"""A route is a path with the reader of its responses. Those that are no turns of a conversation are here too."""

from array import array
from base64 import b64decode
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from harness.common.errors import Cutoff, Outage
from harness.providers.bodies import APIError, Response, count_or_none, mapping, object_in, text_or_none
from harness.providers.errors import ContextTooSmall, api_error
from harness.types import Record, Reply, Usage

Content = TypeVar("Content", covariant=True)


class Route(NamedTuple, Generic[Content]):
    path: str  # after the base URL
    reader: Callable[[Response], Content]

    def read(self, response: Response, *, opening: bool = False) -> Content | Cutoff:
        """Returns what the response holds, or a Cutoff if the server refuses this conversation. Raises APIError.

        `opening` marks the first request of an episode.
        """
        try:
            content = self.reader(response)
        except Cutoff as cutoff:
            if opening and cutoff.reason == "context":  # the agent has had no say in its length
                raise ContextTooSmall(response.status, cutoff.detail) from None
            return cutoff
        if isinstance(content, Reply):
            provider = response.provider or content.provider
            return msgspec.structs.replace(content, provider=provider, seconds=response.seconds)
        return content


class Answer(NamedTuple, Generic[Content]):
    """Pairs a response with what it holds. Only an app's own request gets an Outage, since the app is shown it."""

    response: Response
    content: Content | Cutoff | Outage


class SideReply(Record, frozen=True):
    """Holds the answer to a request that is no turn."""

    usages: tuple[Usage, ...] = ()  # none if it is free
    vectors: list[list[float]] = []


AppAnswer = Answer[Reply | SideReply]


def read_side_reply(response: Response) -> SideReply:
    data = _data_in(response)
    usage = mapping(data.get("usage"))
    charged = Usage(
        model=text_or_none(data.get("model")),
        provider=response.provider,
        created=count_or_none(data.get("created_at")),
        prompt_tokens=count_or_none(usage.get("input_tokens")),
        completion_tokens=count_or_none(usage.get("output_tokens")),
        cached_tokens=count_or_none(mapping(usage.get("input_tokens_details")).get("cached_tokens")),
    )
    return SideReply((charged,) if "output" in data else ())  # to count tokens costs nothing


def _read_embeddings(response: Response) -> SideReply:
    data = _data_in(response)
    try:
        items = sorted(data["data"], key=lambda item: item.get("index", 0))
        vectors = msgspec.convert([_vector(item["embedding"]) for item in items], list[list[float]])
    except (AttributeError, KeyError, TypeError, ValueError, msgspec.ValidationError):
        raise APIError(response.status, "the body holds no embeddings") from None
    usage = mapping(data.get("usage"))
    tokens = count_or_none(usage.get("prompt_tokens", usage.get("total_tokens")))
    return SideReply((Usage(text_or_none(data.get("model")), response.provider, None, tokens, 0),), vectors)


def _read_gemini_embeddings(response: Response) -> SideReply:
    data = _data_in(response)
    try:
        items = data.get("embeddings") or [data["embedding"]]
        vectors = msgspec.convert([item["values"] for item in items], list[list[float]])
    except (KeyError, TypeError, msgspec.ValidationError):
        raise APIError(response.status, "the body holds no embeddings") from None
    tokens = count_or_none(mapping(data.get("usageMetadata")).get("promptTokenCount"))
    return SideReply((Usage(None, response.provider, None, tokens, 0),), vectors)


def _vector(embedding: Any) -> Any:
    """OpenAI's SDKs ask for float32 in base64."""
    return array("f", b64decode(embedding, validate=True)).tolist() if isinstance(embedding, str) else embedding


def _data_in(response: Response) -> dict[str, Any]:
    data = object_in(response)
    if data.get("error") or response.status != 200:
        raise api_error(response.status, data.get("error") or data)
    return data


EMBEDDINGS = Route("/embeddings", _read_embeddings)
GEMINI_EMBEDDINGS = [
    Route(f"/models:{name}", _read_gemini_embeddings) for name in ("batchEmbedContents", "embedContent")
]
EMBEDDING_PATHS = frozenset(route.path for route in (EMBEDDINGS, *GEMINI_EMBEDDINGS))
