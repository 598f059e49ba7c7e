"""Implements Gemini's generateContent.

Its path names the model, and says whether to stream. Here both are fields of the body, as in the other APIs, and they
move into the path only on the wire.
"""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any
from urllib.parse import quote

from harness.common import wording
from harness.common.json_data import as_text, digest, load_json
from harness.config.schema import as_list
from harness.config.settings import ModelSettings
from harness.providers.api import ModelAPI, ModelRequest
from harness.providers.bodies import (
    APIError,
    Body,
    Response,
    count_or_none,
    is_stream,
    mapping,
    mappings,
    object_in,
    stream_in,
    text_or_none,
)
from harness.providers.errors import is_filtered, is_malformed, reply_in_error
from harness.providers.hosted_tools import hosted_call
from harness.providers.routes import GEMINI_EMBEDDINGS, Route, SideReply, read_side_reply
from harness.types import (
    SYSTEM_ROLES,
    HostedCall,
    Image,
    Message,
    Reply,
    Text,
    ToolCall,
    from_assistant,
    from_system,
    from_tool,
    from_user,
)

_PARTS = "gemini_parts"  # a reply as it came, where it holds signatures that must go back unchanged
_OWN_ID = "gemini_id"  # marks a call whose id the server gave, and so expects back
_PATH = re.compile(r".*/models/(?P<model>[^:]+):(?P<method>\w+)")
_NO_SIGNATURE = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="  # skip_thought_signature_validator, in base64
_GENERATION = {
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "max_tokens": "maxOutputTokens",
    "max_completion_tokens": "maxOutputTokens",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
    "seed": "seed",
    "stop": "stopSequences",
}
_MODES = {"auto": "AUTO", "required": "ANY", "none": "NONE"}
_BAD_CALLS = ("MALFORMED_RESPONSE", "TOO_MANY_TOOL_CALLS")
_SCHEMA_KEYS = ("parametersJsonSchema", "parameters")
_HOLD_DATA = ("args", "response", "responseSchema", "responseJsonSchema", *_SCHEMA_KEYS, "labels")


class Gemini(ModelAPI):
    name = "gemini"
    path = "/models:generateContent"
    official_url = "https://generativelanguage.googleapis.com"
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    history_key = "contents"
    schema_fields = ()

    def side_routes(self) -> list[Route[SideReply]]:
        return [Route("/models:countTokens", read_side_reply), *GEMINI_EMBEDDINGS]

    def to_wire(self, path: str, body: Body) -> tuple[str, Body]:
        method = "streamGenerateContent?alt=sse" if body.get("stream") else path.partition(":")[2]
        model = quote(str(body.get("model")).removeprefix("models/"))
        return f"/models/{model}:{method}", {key: body[key] for key in body if key not in ("model", "stream")}

    def from_wire(self, path: str, body: Body) -> tuple[str, Body] | None:
        if not (found := _PATH.fullmatch(path)):
            return None
        body = {**_in_camel_case(body), "model": found["model"]}
        if found["method"] == "streamGenerateContent":
            return self.path, body | {"stream": True}
        return f"/models:{found['method']}", body

    def default_url(self, settings: ModelSettings) -> str:
        """Google's own variable holds no version."""
        url = (os.environ.get(self.url_variable) or self.official_url).rstrip("/")
        return url if re.search(r"/v1\w*$", url) else f"{url}/v1beta"

    def headers(self, key: str) -> dict[str, str | None]:
        """Google takes a bearer for an OAuth token, and refuses a key there."""
        return {} if key.startswith("ya29.") else {"x-goog-api-key": key or "none", "Authorization": None}

    def write_request(self, request: ModelRequest) -> Body:
        body = dict(request.options)
        config = {theirs: body.pop(ours) for ours, theirs in _GENERATION.items() if ours in body}
        if effort := body.pop("reasoning_effort", None):
            config["thinkingConfig"] = {"thinkingBudget": 0} if effort == "none" else {"thinkingLevel": effort}
        if wanted := body.pop("response_format", None):
            config["responseMimeType"] = "application/json"
            config |= {"responseJsonSchema": wanted["json_schema"]["schema"]} if "json_schema" in wanted else {}
        if config:
            body["generationConfig"] = config | body.get("generationConfig", {})
        body.pop("parallel_tool_calls", None)  # this API has no such switch
        if tools := body.get("tools"):
            declared = [_declaration(tool["function"]) for tool in tools if "function" in tool]
            others = [tool for tool in tools if "function" not in tool]
            body["tools"] = [{"functionDeclarations": declared}, *others] if declared else others
        if isinstance(choice := body.pop("tool_choice", None), str):
            body["toolConfig"] = {"functionCallingConfig": {"mode": _MODES.get(choice, choice)}}
        elif choice:
            names = [choice["function"]["name"]]
            body["toolConfig"] = {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": names}}
        messages = list(request.messages)
        opening = [messages.pop(0).text for _ in range(_opening_length(messages))]
        if opening:
            body["systemInstruction"] = {"parts": [{"text": "\n\n".join(opening)}]}
        return body | {"contents": _joined(list(_contents(messages)))}

    def adapted(self, body: Body, limits: Any) -> Body:
        """Newer models refuse a call without a signature, as are those of `given` and of another model."""

        def signed(content: Body) -> Body:
            parts = mappings(content.get("parts"))
            first = next((part for part in parts if "functionCall" in part), None)
            if not first or any("thoughtSignature" in part for part in parts):
                return content
            signature = {"thoughtSignature": _NO_SIGNATURE}
            return {**content, "parts": [part | signature if part is first else part for part in parts]}

        return {**body, "contents": list(map(signed, body["contents"]))} if "contents" in body else body

    def read_reply(self, response: Response) -> Reply:
        data = self.whole(response)
        if data.get("error") or response.status != 200:
            return reply_in_error(response.status, data.get("error") or data)
        candidate = next(iter(mappings(data.get("candidates"))), {})
        blocked = text_or_none(mapping(data.get("promptFeedback")).get("blockReason"))
        reason = text_or_none(candidate.get("finishReason")) or ""
        if not (candidate or blocked) or reason == "MISSING_THOUGHT_SIGNATURE":
            raise APIError(response.status, f"the body holds no reply{f' ({reason})' if reason else ''}")
        usage, parts = mapping(data.get("usageMetadata")), _parts_of(candidate)
        read = _sum_of(usage, "promptTokenCount", "toolUsePromptTokenCount")
        written = _sum_of(usage, "candidatesTokenCount", "thoughtsTokenCount")
        return Reply(
            message=_assistant(parts),
            finish_reason="length" if reason == "MAX_TOKENS" else reason.lower() or None,
            refusal=blocked or (reason if is_filtered(reason) else None),
            model=text_or_none(data.get("modelVersion")),
            prompt_tokens=read,
            completion_tokens=written if read is None else written or 0,  # this API leaves out a zero
            cached_tokens=count_or_none(usage.get("cachedContentTokenCount")) or None,
            rejected=reason if is_malformed(reason) or reason in _BAD_CALLS else None,
            hosted_calls=_hosted_calls(candidate),
        )

    def read_request(self, body: Body) -> ModelRequest:
        system = _text_of(mappings(mapping(body.get("systemInstruction")).get("parts")))
        messages = [from_system(system)] if system else []
        messages += [message for content in self.items(body) for message in _read_messages(mapping(content))]
        options = {key: value for key, value in body.items() if key not in ("contents", "systemInstruction")}
        if config := dict(mapping(options.pop("generationConfig", None))):
            options |= {ours: config.pop(theirs) for ours, theirs in _GENERATION.items() if theirs in config}
            options |= {"generationConfig": config} if config else {}
        if definitions := self.tools(body):
            options["tools"] = [
                {"name": name, "description": each.get("description"), "parameters": self.schema_of(each)}
                for name, each in definitions.items()
            ]
        return ModelRequest(messages, options)

    def whole(self, response: Response) -> Body:
        if not is_stream(response):
            return object_in(response)
        body: Body = {}
        candidates: dict[Any, Body] = {}
        for event in stream_in(response).events:
            body |= event
            for piece in mappings(event.get("candidates")):
                before = candidates.get(piece.get("index") or 0, {})
                parts = _with_joined_texts([*_parts_of(before), *_parts_of(piece)])
                candidates[piece.get("index") or 0] = before | piece | {"content": {"role": "model", "parts": parts}}
        has_ended = any(each.get("finishReason") for each in candidates.values())
        if not (has_ended or body.get("error") or mapping(body.get("promptFeedback")).get("blockReason")):
            raise APIError(response.status, "the stream broke off before its end")
        return body | {"candidates": list(candidates.values())}

    def names_called(self, whole: Body) -> list[str]:
        parts = (part for candidate in mappings(whole.get("candidates")) for part in _parts_of(candidate))
        return [name for part in parts if (name := _name_called(part)) is not None]

    def keeping_calls(self, whole: Body, names: Collection[str]) -> Body:
        candidates = mappings(whole.get("candidates"))
        kept = [[part for part in _parts_of(each) if _name_called(part) in (None, *names)] for each in candidates]
        changed = [
            {**each, "content": {"role": "model", "parts": parts}} for each, parts in zip(candidates, kept, strict=True)
        ]
        return {**whole, "candidates": [each for each in changed if _parts_of(each)] or changed[:1]}

    def reply_items(self, whole: Body, reply: Reply) -> list[Any]:
        return [{"role": "model", "parts": _parts_of(each)} for each in mappings(whole.get("candidates"))[:1]]

    def message_items(self, message: Message) -> list[Any]:
        return list(_contents([message]))

    def result_items(self, whole: Body, reply: Reply, results: list[Message]) -> list[Any]:
        return _joined(list(_contents([reply.message, *results]))[1:])

    def reply_body(self, reply: Reply) -> Body:
        counts = {"promptTokenCount": reply.prompt_tokens or 0, "candidatesTokenCount": reply.completion_tokens or 0}
        ending = "MAX_TOKENS" if reply.finish_reason == "length" else "STOP"
        calls = [call._replace(original={_OWN_ID: call.id} if call.id else {}) for call in reply.calls]
        candidate = {"content": _model_content(reply.message.with_calls(calls)), "finishReason": ending, "index": 0}
        usage = counts | {"totalTokenCount": sum(counts.values())}
        return {"candidates": [candidate], "modelVersion": reply.model, "usageMetadata": usage}

    def write_stream(self, whole: Body) -> str:
        return f"data: {json.dumps(whole)}\n\n"

    def items(self, body: Body) -> list[Any]:
        return list(as_list(body.get("contents") or []))

    def with_items(self, body: Body, items: list[Any]) -> Body:
        return body if items == self.items(body) else {**body, "contents": _joined(items)}

    def is_from_model(self, item: Any) -> bool:
        return mapping(item).get("role") == "model"

    def tools(self, body: Body) -> dict[str, Body]:
        holders = mappings(as_list(body.get("tools")))
        return {str(each.get("name")): each for tool in holders for each in mappings(tool.get("functionDeclarations"))}

    def with_tools(self, body: Body, change: Callable[[Body], Body | None]) -> Body:
        def changed(tool: Body) -> Body:
            kept = list(filter(None, map(change, mappings(tool.get("functionDeclarations")))))
            others = {key: value for key, value in tool.items() if key != "functionDeclarations"}
            return others | {"functionDeclarations": kept} if kept else others

        tools = list(filter(None, map(changed, mappings(as_list(body.get("tools"))))))
        return {**body, "tools": tools} if tools else {key: body[key] for key in body if key != "tools"}

    def schema_of(self, definition: Body) -> Body:
        return mapping(definition.get("parametersJsonSchema")) or mapping(_as_json_schema(definition.get("parameters")))

    def with_schema(self, definition: Body, schema: Body) -> Body:
        return {key: definition[key] for key in definition if key != "parameters"} | {"parametersJsonSchema": schema}

    def with_system(self, body: Body, text: str) -> Body:
        return {**body, "systemInstruction": {"parts": [{"text": text}]}}

    def forced_tools(self, body: Body) -> list[str]:
        config = mapping(mapping(body.get("toolConfig")).get("functionCallingConfig"))
        return list(config.get("allowedFunctionNames") or self.tools(body)) if config.get("mode") == "ANY" else []

    def unforced(self, body: Body) -> Body:
        return {**body, "toolConfig": {**body["toolConfig"], "functionCallingConfig": {"mode": "AUTO"}}}

    def reply_schema(self, body: Body) -> Body | None:
        config = mapping(body.get("generationConfig"))
        schema = config.get("responseJsonSchema") or _as_json_schema(config.get("responseSchema"))
        return mapping(schema) if config.get("responseMimeType") == "application/json" else None


def _in_camel_case(data: Any) -> Any:
    """The API takes its fields in either spelling, and a tool must not go unseen for that."""
    if isinstance(data, list):
        return list(map(_in_camel_case, data))
    if not isinstance(data, dict):
        return data
    renamed = {re.sub(r"_([a-z])", lambda found: found[1].upper(), key): value for key, value in data.items()}
    return {key: value if key in _HOLD_DATA else _in_camel_case(value) for key, value in renamed.items()}


def _as_json_schema(schema: Any) -> Any:
    """Converts Gemini's own form of a schema, which writes types in capitals and counts as text."""
    if not isinstance(schema, dict):
        return list(map(_as_json_schema, schema)) if isinstance(schema, list) else schema
    converted: Body = {}
    for key, value in schema.items():
        [name] = _in_camel_case({key: None})
        if name == "properties":
            converted[name] = {field: _as_json_schema(part) for field, part in mapping(value).items()}
        elif name in ("items", "anyOf"):
            converted[name] = _as_json_schema(value)
        elif name == "type" and isinstance(value, str):
            converted[name] = [value.lower(), "null"] if schema.get("nullable") else value.lower()
        elif name not in ("propertyOrdering", "nullable"):
            is_count = name.startswith(("min", "max")) and isinstance(value, str) and value.isdecimal()
            converted[name] = int(value) if is_count else value
    return converted


def _declaration(function: Body) -> Body:
    named: Body = {key: function[key] for key in ("name", "description") if key in function}
    return named | {"parametersJsonSchema": function["parameters"]} if "parameters" in function else named


def _opening_length(messages: list[Message]) -> int:
    """The API demands some content, so a lone system message is sent as the user's."""
    return next((at for at, each in enumerate(messages) if each.role not in SYSTEM_ROLES), max(0, len(messages) - 1))


def _contents(messages: list[Message]) -> Iterator[Body]:
    calls: dict[str | None, ToolCall] = {}
    for message in messages:
        if message.role == "assistant":
            calls = {call.id: call for call in message.calls}
            yield _model_content(message)
        elif message.role == "tool" and (call := calls.get(message.call_id)):
            result = {"name": call.name, "response": {"output": message.text}}
            yield {"role": "user", "parts": [{"functionResponse": result | _id_of(call)}]}
        else:
            parts = [_part(each) for each in message.parts if isinstance(each, Text | Image)]
            yield {"role": "user", "parts": parts or [{"text": message.text or wording.NOTHING_SAID}]}


def _id_of(call: ToolCall) -> Body:
    return {"id": call.original[_OWN_ID]} if _OWN_ID in call.original else {}


def _part(part: Text | Image) -> Body:
    if isinstance(part, Text):
        return {"text": part.text}
    inline = re.fullmatch(r"data:([^;,]+);base64,(.*)", part.url, re.DOTALL)
    return {"inlineData": {"mimeType": inline[1], "data": inline[2]}} if inline else {"fileData": {"fileUri": part.url}}


def _model_content(message: Message) -> Body:
    calls = [
        {"functionCall": {"name": call.name, "args": load_json(as_text(call.arguments or "{}")), **_id_of(call)}}
        for call in message.calls
    ]
    if _PARTS in message:
        left = iter(calls)
        kept = (
            (call := next(left, None)) and part | call if "functionCall" in part else part for part in message[_PARTS]
        )
        return {"role": "model", "parts": list(filter(None, kept))}
    text = message.text or ("" if calls else wording.NOTHING_SAID)
    return {"role": "model", "parts": [{"text": text}, *calls] if text else calls}


def _joined(contents: list[Any]) -> list[Any]:
    """The results of one reply's calls must all be in the next content."""

    def holds_results(content: Any) -> bool:
        return any("functionResponse" in part for part in mappings(mapping(content).get("parts")))

    found: list[Any] = []
    for content in contents:
        if found and holds_results(found[-1]) and holds_results(content):
            found[-1] = {**found[-1], "parts": [*found[-1]["parts"], *content["parts"]]}
        else:
            found.append(content)
    return found


def _parts_of(candidate: Body) -> list[Body]:
    return mappings(mapping(candidate.get("content")).get("parts"))


def _with_joined_texts(parts: list[Body]) -> list[Body]:
    joined: list[Body] = []
    for part in parts:
        last = joined[-1] if joined else {}
        is_open = "text" in last and "thoughtSignature" not in last
        if is_open and "text" in part and last.get("thought") == part.get("thought"):
            joined[-1] = {**part, "text": f"{last['text']}{part['text']}"}
        else:
            joined.append(part)
    return joined


def _name_called(part: Body) -> str | None:
    return as_text(mapping(part["functionCall"]).get("name") or "") if "functionCall" in part else None


def _text_of(parts: list[Body]) -> str:
    """Any other part, such as an image, stands as a digest."""
    return "".join(str(part["text"]) if "text" in part else f"[file {digest(part)}]" for part in parts)


def _read_messages(content: Body) -> list[Message]:
    parts = mappings(as_list(content.get("parts")))
    if content.get("role") == "model":
        return [_assistant(parts)]
    results = [mapping(part["functionResponse"]) for part in parts if "functionResponse" in part]
    found = [from_tool(text_or_none(each.get("id")), as_text(each.get("response"))) for each in results]
    rest = [part for part in parts if "functionResponse" not in part]
    return [*found, from_user(_text_of(rest))] if rest or not results else found


def _assistant(parts: list[Body]) -> Message:
    texts = [str(part["text"]) for part in parts if "text" in part and not part.get("thought")]
    calls = []
    for call in (mapping(part["functionCall"]) for part in parts if "functionCall" in part):
        name = text_or_none(call.get("id"))
        calls.append(ToolCall(call.get("name"), as_text(call.get("args") or {}), name, {_OWN_ID: name} if name else {}))
    message = from_assistant("".join(texts) if texts else None, calls)
    if thoughts := "".join(str(part.get("text", "")) for part in parts if part.get("thought")):
        message["reasoning"] = thoughts
    return message.with_fields({_PARTS: parts}) if any("thoughtSignature" in part for part in parts) else message


def _sum_of(usage: Body, *keys: str) -> int | None:
    counts = [count for key in keys if (count := count_or_none(usage.get(key))) is not None]
    return sum(counts) if counts else None


def _hosted_calls(candidate: Body) -> tuple[HostedCall, ...]:
    queries = mapping(candidate.get("groundingMetadata")).get("webSearchQueries") or ()
    programs = [part["executableCode"] for part in _parts_of(candidate) if "executableCode" in part]
    return (
        *(hosted_call("google_search", {"query": query}, "") for query in queries),
        *(hosted_call("code_execution", program, "") for program in programs),
    )
