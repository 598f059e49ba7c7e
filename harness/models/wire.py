"""Responses as servers really send them."""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol

import msgspec

from harness.core.errors import Cutoff
from harness.core.json_data import load_json
from harness.core.trace import Execution, Message, Reply, Request
from harness.models import responses

CHAT, RESPONSES, EMBEDDINGS = "/chat/completions", "/responses", "/embeddings"
EXECUTIONS = "/executions"  # no endpoint has this path: it marks the results of generated Python on a cassette

_FULL_CONTEXT = re.compile(
    r"context[_ ](?:length|window|size)|maximum context|(?:prompt|input) is too long|too many (?:input )?tokens"
    r"|exceeds the maximum number of tokens|reduce the length",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content[_ ](?:filter|policy|management policy)", re.IGNORECASE)
_ONLY_IN_REPLIES = {"role", "content", "tool_calls", "refusal", "annotations", "audio", "function_call", "index"}


class Model(Protocol):
    name: str

    async def ask(self, request: Request) -> Reply: ...

    async def embed(self, texts: list[str]) -> list[list[float]] | None:
        """None if no embedding model is configured."""

    async def executed(self, job: dict[str, Any], run: Callable[[], Awaitable[Execution]]) -> Execution:
        """The recorded result of a job, or else what `run` gives."""


class Response(NamedTuple):
    status: int
    body: str


class Failure(Exception):
    """A response that holds no reply, and is not the agent's doing."""

    def __init__(self, status: int, message: str, code: str = "") -> None:
        super().__init__(status, message, code)
        self.status = status
        self.message = message
        self.code = code


def _object_in(response: Response) -> dict[str, Any]:
    try:
        data = load_json(response.body)
    except (ValueError, RecursionError):
        raise Failure(response.status, f"the body is not JSON: {response.body[:120]!r}") from None
    if isinstance(data, list) and data:
        data = data[0]
    if not isinstance(data, dict):
        raise Failure(response.status, f"the body is not an object: {response.body[:120]!r}")
    return data


def read_embeddings(response: Response) -> list[list[float]]:
    data = _object_in(response)
    if data.get("error") or response.status != 200:
        raise _failure(response.status, data.get("error") or data)
    try:
        items = sorted(data["data"], key=lambda item: item.get("index", 0))
        return msgspec.convert([item["embedding"] for item in items], list[list[float]])
    except (AttributeError, KeyError, TypeError, msgspec.ValidationError):
        raise Failure(response.status, "the body holds no embeddings") from None


def read_execution(response: Response) -> Execution:
    try:
        return msgspec.json.decode(response.body, type=Execution)
    except msgspec.DecodeError:
        raise Failure(response.status, "the body holds no result") from None


def read_response(response: Response) -> Reply:
    """Raises Cutoff where the server refuses this conversation, and Failure for any other error."""
    data = _object_in(response)
    if "choices" not in data and isinstance(data.get("output"), list):
        data = responses.as_chat(data)
    choices = data.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}
    error = data.get("error") or choice.get("error")
    if error or response.status != 200:
        raise _refusal_or_failure(response.status, error or data)
    finish_reason = _text(choice.get("finish_reason"))
    message = choice.get("message", {} if finish_reason == "content_filter" else None)
    if not isinstance(message, dict) or finish_reason == "error":
        raise Failure(response.status, "the body holds no reply")
    usage = data["usage"] if isinstance(data.get("usage"), dict) else {}
    return Reply(
        message=read_message(message),
        finish_reason=finish_reason,
        refusal=_text(message.get("refusal")) or ("content filter" if finish_reason == "content_filter" else None),
        model=_text(data.get("model")),
        created=_count(data.get("created")),
        prompt_tokens=_count(usage.get("prompt_tokens")),
        completion_tokens=_count(usage.get("completion_tokens")),
    )


def read_message(message: dict[str, Any]) -> Message:
    """An assistant message in one shape. Unknown fields stay, since some servers need them sent back."""
    content = message.get("content")
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, dict) else part for part in content]
        content = "".join(part for part in parts if isinstance(part, str))
    elif content is not None and not isinstance(content, str):
        content = json.dumps(content, ensure_ascii=False)
    read: Message = {"role": "assistant", "content": content}
    read |= {key: value for key, value in message.items() if value and key not in _ONLY_IN_REPLIES}
    if calls := message.get("tool_calls"):
        read["tool_calls"] = [_tool_call(call) for call in (calls if isinstance(calls, list) else [calls])]
    return read


def _tool_call(call: Any) -> dict[str, Any]:
    call = call if isinstance(call, dict) else {}
    function = call["function"] if isinstance(call.get("function"), dict) else {}
    extras = {key: value for key, value in call.items() if value and key != "index"}
    return {**extras, "id": _text(call.get("id")), "type": "function", "function": function}


def _text(value: Any) -> str | None:
    return value if value and isinstance(value, str) else None


def _count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**35 else None


def _failure(status: int, error: Any) -> Failure:
    details = error if isinstance(error, dict) else {"message": error}
    message = str(details.get("message") or details.get("detail") or "no reason was given")[:500]
    code = " ".join(str(details[key]) for key in ("type", "code", "status") if details.get(key))
    return Failure(details["code"] if status == 200 and type(details.get("code")) is int else status, message, code)


def _refusal_or_failure(status: int, error: Any) -> Exception:
    failure = _failure(status, error)
    if failure.status in (200, 400, 413, 422) and "rate_limit" not in failure.code:
        for reason, wording in (("context", _FULL_CONTEXT), ("refusal", _FILTERED)):
            if wording.search(f"{failure.code} {failure.message}"):
                return Cutoff(reason, failure.message)
    return failure


READERS: dict[str, Callable[[Response], Any]] = {
    CHAT: read_response,
    RESPONSES: read_response,
    EMBEDDINGS: read_embeddings,
    EXECUTIONS: read_execution,
}
