"""Implements OpenAI's Responses API, without state on the server."""

import itertools
import uuid
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from harness.common.json_data import as_text
from harness.providers.api import ModelAPI, ModelRequest
from harness.providers.bodies import (
    APIError,
    Body,
    Response,
    count_or_none,
    counts_among,
    event_text,
    is_stream,
    mapping,
    mappings,
    object_in,
    stream_in,
    text_in,
    text_or_none,
    tier_in,
    written_tokens,
)
from harness.providers.errors import reply_in_error
from harness.providers.hosted_tools import hosted_call
from harness.providers.routes import Route, SideReply, read_side_reply
from harness.types import (
    SYSTEM_ROLES,
    HostedCall,
    Message,
    Reply,
    ToolCall,
    from_assistant,
    from_system,
    from_tool,
    from_user,
)

_REASONING = "reasoning_items"
_PHASES = "phased_items"
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_CALLS = ("function_call", "custom_tool_call")
_RUN_BY_THE_APP = (
    "function_call",
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
)
_CALLS_FOR_THE_APP = {f"{kind}_call" for kind in ("function", "custom_tool", "computer", "local_shell", "apply_patch")}
_NOT_ARGUMENTS = {"type", "id", "call_id", "status", "name", "server_label", "approval_request_id"}
_RESULT_KEYS = ("output", "outputs", "results", "error")


class Responses(ModelAPI):
    name = "responses"
    path = "/responses"
    history_key = "input"
    schema_fields = ("tools", "text")
    replies_span_items = True

    def write_request(self, request: ModelRequest) -> dict[str, Any]:
        body = {"store": False, **request.options}
        for old in ("max_tokens", "max_completion_tokens"):
            if old in body:
                body["max_output_tokens"] = body.pop(old)
        if effort := body.pop("reasoning_effort", None):
            # Without state, reasoning reaches the next turn only in encrypted form.
            body = {"reasoning": {"effort": effort}, "include": ["reasoning.encrypted_content"], **body}
        if wanted := body.pop("response_format", None):
            body["text"] = {**body.get("text", {}), "format": {"type": wanted["type"], **wanted.get("json_schema", {})}}
        if "tools" in body:  # here a tool is strict unless it says otherwise
            body["tools"] = [{"type": "function", "strict": False, **tool["function"]} for tool in body["tools"]]
        if isinstance(choice := body.get("tool_choice"), dict) and "function" in choice:
            body["tool_choice"] = {"type": "function", **choice["function"]}
        body["input"] = [item for message in request.messages for item in self.message_items(message)]
        return body

    def read_reply(self, response: Response) -> Reply:
        data = self.whole(response)
        if data.get("error") or response.status != 200:
            return reply_in_error(response.status, data.get("error") or data)
        if not isinstance(data.get("output"), list) or data.get("status") in ("failed", "cancelled"):
            raise APIError(response.status, "the body holds no reply")
        items, usage = mappings(data["output"]), mapping(data.get("usage"))
        parts = [part for item in items if item.get("type") == "message" for part in mappings(item.get("content"))]
        spoken = [(item.get("phase"), text) for item in items if (text := _spoken_in(item)) is not None]
        calls = [_call(item) for item in items if item.get("type") in _CALLS]
        # Beside a call all text is narration. Without one, commentary is kept apart from the answer.
        texts = [text for phase, text in spoken if calls or phase != "commentary"]
        commentary = "" if calls else "\n".join(text for phase, text in spoken if phase == "commentary")
        message = from_assistant("".join(texts) if texts else None, calls)
        if any(phase for phase, _ in spoken):
            message[_PHASES] = [{"phase": phase, "content": text} for phase, text in spoken]
        if reasoning := [item for item in items if item.get("type") == "reasoning" and item.get("encrypted_content")]:
            message[_REASONING] = reasoning
        finish_reason, details = _finish_reason(data), mapping(usage.get("input_tokens_details"))
        refusal = next((text_or_none(part.get("refusal")) for part in parts if part.get("type") == "refusal"), None)
        return Reply(
            message=message,
            finish_reason=finish_reason,
            refusal=refusal or ("content filter" if finish_reason == "content_filter" else None),
            model=text_or_none(data.get("model")),
            created=count_or_none(data.get("created_at")),
            prompt_tokens=count_or_none(usage.get("input_tokens")),
            completion_tokens=written_tokens(usage, "input_tokens", "output_tokens"),
            cached_tokens=count_or_none(details.get("cached_tokens")) or None,
            cache_write_tokens=count_or_none(details.get("cache_write_tokens")) or None,
            other_units=counts_among(
                web_searches=sum(item.get("type") == "web_search_call" for item in items),
                storage_searches=sum(item.get("type") == "file_search_call" for item in items),
            ),
            tier=tier_in(data),
            commentary=commentary,
            hosted_calls=_hosted_calls(items),
        )

    def adapted(self, body: Body, limits: Mapping[str, Any]) -> Body:
        """A user's own agent writes its requests for Chat Completions, and may set a limit that the experiment sets."""
        if limits and "max_output_tokens" in body:
            body = {**body, "max_output_tokens": list(limits.values())[-1]}
        return (
            {**body, "input": list(map(_with_own_parts, body["input"]))}
            if isinstance(body.get("input"), list)
            else body
        )

    def is_reply(self, data: Body) -> bool:
        return data.get("object") == "response"

    def side_routes(self) -> list[Route[SideReply]]:
        return [Route(path, read_side_reply) for path in ("/responses/input_tokens", "/responses/compact")]

    def read_request(self, body: dict[str, Any]) -> ModelRequest:
        given = body.get("input")
        messages = [from_system(body["instructions"])] if body.get("instructions") else []
        for item in [from_user(given)] if isinstance(given, str) else mappings(given):
            if item.get("type") in _CALLS:
                spoken = messages.pop() if messages and messages[-1].role == "assistant" else from_assistant(None)
                messages.append(spoken.with_calls([*spoken.calls, _call(item)]))
            elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
                messages.append(from_tool(item.get("call_id"), text_in(item.get("output"))))
            elif item.get("role") == "assistant" and messages and messages[-1].role == "assistant":
                messages[-1] = messages[-1].with_fields({"content": messages[-1].text + text_in(item.get("content"))})
            elif "role" in item and "content" in item:
                messages.append(Message(role=item["role"], content=text_in(item["content"])))
        return ModelRequest(
            messages, {key: value for key, value in body.items() if key not in ("input", "instructions")}
        )

    def whole(self, response: Response) -> dict[str, Any]:
        return _last_event(response) if is_stream(response) else object_in(response)

    def names_called(self, whole: Body) -> list[str]:
        return [name for item in mappings(whole.get("output")) if (name := _name_called(item)) is not None]

    def keeping_calls(self, whole: Body, names: Collection[str]) -> Body:
        return {
            **whole,
            "output": [item for item in mappings(whole.get("output")) if _name_called(item) in (None, *names)],
        }

    def reply_items(self, whole: Body, reply: Reply) -> list[Any]:
        calls = iter(reply.calls)

        def sendable(item: Body) -> Body:
            call = next(calls)
            return {**item, "call_id": call.id} | ({} if "input" in item else {"arguments": call.arguments})

        return [sendable(item) if item.get("type") in _CALLS else item for item in mappings(whole.get("output"))]

    def result_items(self, whole: Body, reply: Reply, results: list[Message]) -> list[Any]:
        """A result is of the kind of its call, and names the program that made the call, if one did."""
        calls = {item["call_id"]: item for item in self.reply_items(whole, reply) if item.get("type") in _CALLS}
        items = super().result_items(whole, reply, results)
        for item in (item for item in items if item.get("call_id") in calls):
            call = calls[item["call_id"]]
            item["type"] = f"{call['type']}_output"
            if call.get("caller") and not reply.under_old_rules:
                item["caller"] = call["caller"]
        return items

    def message_items(self, message: Message) -> list[dict[str, Any]]:
        if message["role"] == "tool":
            return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}]
        calls = [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.calls
        ]
        items = list(message.get(_REASONING, ()))
        if _PHASES in message:
            items += [{"type": "message", "role": message["role"], **each} for each in message[_PHASES]]
        elif message.get("content") or not calls:
            items.append({"type": "message", "role": message["role"], "content": message.get("content") or ""})
        return items + calls

    def reply_body(self, reply: Reply) -> Body:
        items = self.message_items(reply.message)
        for item in (item for item in items if item["type"] == "message"):
            item["content"] = [{"type": "output_text", "text": item["content"], "annotations": []}]
        name = uuid.uuid4().hex
        output = [{**item, "id": f"item_{name}_{at}", "status": "completed"} for at, item in enumerate(items)]
        usage: Body = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
        usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        head = {
            "id": f"resp_{name}",
            "object": "response",
            "created_at": 0,
            "model": reply.model,
            "status": "completed",
        }
        return head | {
            "output": output,
            "usage": usage,
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
        }

    def write_stream(self, whole: Body) -> str:
        begun: Body = {**whole, "status": "in_progress", "output": [], "usage": None}
        events: list[Body] = [{"type": f"response.{kind}", "response": begun} for kind in ("created", "in_progress")]
        for index, item in enumerate(whole["output"]):
            events += [{"output_index": index, **event} for event in _events_of(item)]
        ending = "incomplete" if whole.get("status") == "incomplete" else "completed"
        events.append({"type": f"response.{ending}", "response": whole})
        return "".join(event_text({**event, "sequence_number": number}) for number, event in enumerate(events))

    def is_from_model(self, item: Any) -> bool:
        kind = str(mapping(item).get("type"))
        return super().is_from_model(item) or kind == "reasoning" or kind.endswith("_call")

    def with_system(self, body: Body, text: str) -> Body:
        rest = list(itertools.dropwhile(lambda item: mapping(item).get("role") in SYSTEM_ROLES, self.items(body)))
        if body.get("instructions") or rest == self.items(body):
            return self.with_items({**body, "instructions": text}, rest)
        return super().with_system(body, text)


def _with_own_parts(item: Any) -> Any:
    keys = [key for key in ("content", "output") if isinstance(mapping(item).get(key), list)]
    return item | {key: [_own_part(each, item.get("role")) for each in item[key]] for key in keys} if keys else item


def _own_part(part: Any, role: Any) -> Any:
    """Converts a content part of Chat Completions to this API's form."""
    kind = mapping(part).get("type")
    if kind == "text":
        return {"type": "output_text" if role == "assistant" else "input_text", "text": part["text"]}
    if kind == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    return part


def _spoken_in(item: dict[str, Any]) -> str | None:
    parts = mappings(item.get("content")) if item.get("type") == "message" else []
    texts = [text_or_none(part.get("text")) or "" for part in parts if part.get("type") == "output_text"]
    return "".join(texts) if texts else None


def _call(item: dict[str, Any]) -> ToolCall:
    """A custom tool takes free text, which stands here as the argument "input"."""
    arguments = as_text({"input": item.get("input")}) if item["type"] == "custom_tool_call" else item.get("arguments")
    return ToolCall(item.get("name"), arguments, text_or_none(item.get("call_id")))


def _finish_reason(data: dict[str, Any]) -> str:
    if data.get("status") != "incomplete":
        return "stop"
    return "content_filter" if mapping(data.get("incomplete_details")).get("reason") == "content_filter" else "length"


def _last_event(response: Response) -> dict[str, Any]:
    """A stream ends with the whole response, or with an error."""
    for event in reversed(stream_in(response).events):
        if event.get("type") in _LAST_EVENTS:
            return mapping(event.get("response"))
        if event.get("type") == "error" or event.get("error"):
            return {"error": event.get("error") or event}
    raise APIError(response.status, "the stream broke off before its end")


def _hosted_calls(items: list[dict[str, Any]]) -> tuple[HostedCall, ...]:
    """Returns those in the output of the Responses API."""
    results = {item.get("call_id"): item for item in items if str(item.get("type")).endswith("_output")}
    calls = []
    for item in items:
        kind = str(item.get("type"))
        is_for_the_app = kind in _CALLS_FOR_THE_APP or (kind == "shell_call" and item.get("call_id") not in results)
        if kind.endswith("_call") and not is_for_the_app:
            name = ".".join(filter(None, [item.get("server_label"), item.get("name")])) or kind.removesuffix("_call")
            rest = {key: value for key, value in item.items() if key not in (*_NOT_ARGUMENTS, *_RESULT_KEYS, "result")}
            answered = item | results.get(item.get("call_id"), {})
            result = next((answered[key] for key in _RESULT_KEYS if answered.get(key)), "")
            calls.append(hosted_call(name, rest.get("arguments", rest), result))
    return tuple(calls)


def _name_called(item: Body) -> str | None:
    kind = item.get("type")
    if kind == "function_call":
        return as_text(item.get("name") or "")
    return as_text(item.get("name") or str(kind).removesuffix("_call")) if kind in _RUN_BY_THE_APP else None


def _events_of(item: Body) -> Iterator[Body]:
    place = {"item_id": item.get("id")}
    empty: Body = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})  # type: ignore[assignment]
    yield {"type": "response.output_item.added", "item": item | empty}
    if item["type"] == "function_call":
        yield {"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]}
        yield {
            "type": "response.function_call_arguments.done",
            **place,
            "name": item["name"],
            "arguments": item["arguments"],
        }
    for index, part in enumerate(mappings(item.get("content")) if item["type"] == "message" else ()):
        place["content_index"] = index
        yield {"type": "response.content_part.added", **place, "part": {**part, "text": ""} if "text" in part else part}
        if "text" in part:
            yield {"type": "response.output_text.delta", **place, "delta": part["text"], "logprobs": []}
            yield {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []}
        yield {"type": "response.content_part.done", **place, "part": part}
    yield {"type": "response.output_item.done", "item": item}
