"""Defines the interface of a model API, which serves the client, the proxy and the importers.

To add an API, subclass `ModelAPI` in a new file of this package. It is found by its `name`.
"""

import itertools
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple

from harness.common.errors import ConfigError
from harness.common.plugins import subclasses_in
from harness.common.redaction import without_credentials
from harness.config.settings import ModelSettings
from harness.providers import azure
from harness.providers.bodies import Body, Response, mapping, mappings
from harness.providers.routes import Route, SideReply
from harness.types import SYSTEM_ROLES, Message, Reply, from_user

OPENAI = "https://api.openai.com/v1"
TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
JSON_MODE = {"response_format": {"type": "json_object"}}
MADE_SCHEMA = "reply"
"""This names a reply's schema that the harness made. Any other is the user's own, and is sent as written."""
_HOLD_A_SYSTEM_PROMPT = ("system", "instructions", "systemInstruction")
_HOLD_TOOLS = ("tools", "functions")
_VARY_BY_RUN = ("metadata", "user", "safety_identifier", "prompt_cache_key")


class ModelRequest(NamedTuple):
    """Holds a request's messages, and its other parameters under their names in Chat Completions."""

    messages: list[Message]
    options: dict[str, Any]


def reply_schema(schema: dict[str, Any], name: str = MADE_SCHEMA, *, strict: bool = True) -> dict[str, Any]:
    wanted = {"name": name, "strict": strict, "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": wanted}}


def with_chat_schema(options: dict[str, Any]) -> dict[str, Any]:
    """Returns the options with a reply's schema in the form of Chat Completions, if it was in that of Responses."""
    if "schema" not in (wanted := mapping(options.get("response_format"))):
        return options
    return options | reply_schema(wanted["schema"], wanted.get("name", "answer"), strict=wanted.get("strict", True))


def wants_schema(options: Mapping[str, Any]) -> bool:
    return mapping(options.get("response_format")).get("type") == "json_schema"


def tool_definition(name: str, about: str, parameters: dict[str, Any], *, strict: bool = False) -> dict[str, Any]:
    function: dict[str, Any] = {"name": name, "description": about, "parameters": parameters}
    if strict:
        function["strict"] = True
    return {"type": "function", "function": function}


def offering(definitions: list[dict[str, Any]], *, parallel: bool = True) -> dict[str, Any]:
    if not definitions:
        return {}
    return {"tools": definitions} if parallel else {"tools": definitions, "parallel_tool_calls": False}


def offered(options: Mapping[str, Any]) -> list[Any]:
    return options.get("tools") or []


def names_offered(options: Mapping[str, Any]) -> list[Any]:
    return [(tool.get("function") or tool).get("name") for tool in offered(options) if isinstance(tool, dict)]


class Quirk(NamedTuple):
    """Describes a change to a request that some servers demand."""

    providers: str  # a pattern for the address and the model's name
    complaint: str  # a pattern for the error that asks for the change
    adapt: Callable[[Body], Body]


class ModelAPI(ABC):
    """Writes and reads the requests and replies of one API.

    An item is an entry of a request's history, in the API's own form. `whole` is the JSON body of a reply.
    """

    name: ClassVar[str]  # what a model's `api` says in harness.yaml
    path: ClassVar[str]  # after the base URL; the proxy and the cassettes tell the APIs apart by it
    official_url: ClassVar[str] = OPENAI
    url_variable: ClassVar[str] = "OPENAI_BASE_URL"
    key_variables: ClassVar[tuple[str, ...]] = ("OPENAI_API_KEY",)  # the first that is set holds the key
    history_key: ClassVar[str] = "messages"
    schema_key: ClassVar[str] = "parameters"  # where a tool's definition has its schema
    schema_fields: ClassVar[tuple[str, ...]] = ("tools",)  # the fields of a request that hold JSON Schemas
    replies_span_items: ClassVar[bool] = False
    quirks: ClassVar[tuple[Quirk, ...]] = ()

    # The client uses these.

    @cached_property
    def route(self) -> Route[Reply]:
        return Route(self.path, self.read_reply)

    @abstractmethod
    def write_request(self, request: ModelRequest) -> Body:
        """Returns the body of a request, as a cassette stores it."""

    @abstractmethod
    def read_reply(self, response: Response) -> Reply:
        """Reads a body or a stream. Raises Cutoff if this conversation is refused, and APIError for other errors."""

    def default_url(self, settings: ModelSettings) -> str:
        """Returns the base URL for a model that names none."""
        older = None if settings.name else os.environ.get("OPENAI_API_BASE")
        return os.environ.get(self.url_variable) or older or self.official_url

    def headers(self, key: str) -> dict[str, str | None]:
        """Returns the headers that a request needs beside its bearer token. None leaves one out."""
        return {}

    def to_wire(self, path: str, body: Body) -> tuple[str, Body]:
        """Returns the path and the body as they are sent, for an API that keeps some of a request in its path."""
        return path, body

    def adapted(self, body: Body, limits: Mapping[str, Any]) -> Body:
        """Returns the body as it is sent. `limits` holds those of TOKEN_LIMITS that the experiment sets."""
        return body

    def corrected(self, body: Body, complaint: str) -> Body:
        """Returns the request to send in place of one that the server turned down with this message."""
        return body

    # The importers use this, and the readers.

    def is_reply(self, data: Body) -> bool:
        """Returns whether an object in a log is the whole body of a reply in this API."""
        return False

    # The proxy uses the rest.

    def side_routes(self) -> list[Route[SideReply]]:
        """Returns the routes of requests that are no turns, such as counting tokens."""
        return []

    def from_wire(self, path: str, body: Body) -> tuple[str, Body] | None:
        """Undoes `to_wire`. Returns None if the path is not one that it would write."""
        return None

    @abstractmethod
    def read_request(self, body: Body) -> ModelRequest:
        """Returns an app's request, with the content of its messages as text."""

    @abstractmethod
    def whole(self, response: Response) -> Body:
        """Returns the body of a reply, or the one that its stream adds up to."""

    @abstractmethod
    def names_called(self, whole: Body) -> list[str]:
        """Returns the name of every tool that an app would run on this reply, of whatever kind."""

    @abstractmethod
    def keeping_calls(self, whole: Body, names: Collection[str]) -> Body:
        """Returns the reply with only its calls to these tools."""

    @abstractmethod
    def reply_items(self, whole: Body, reply: Reply) -> list[Any]:
        """Returns the reply as history. `reply` has its calls in a form that a server takes back."""

    @abstractmethod
    def message_items(self, message: Message) -> list[Any]:
        """Returns a message as history."""

    def result_items(self, whole: Body, reply: Reply, results: list[Message]) -> list[Any]:
        """Returns the answers to a reply's calls as history."""
        return [item for message in results for item in self.message_items(message)]

    def continuing(self, body: Body, whole: Body) -> Body:
        """Returns the request with what else the server needs in order to go on from this reply."""
        return body

    @abstractmethod
    def reply_body(self, reply: Reply) -> Body:
        """Returns a whole body for a reply that no server sent."""

    @abstractmethod
    def write_stream(self, whole: Body) -> str:
        """Returns the server-sent events that add up to this body."""

    def write_response(self, whole: Body, *, streamed: bool) -> Response:
        return Response(200, self.write_stream(whole) if streamed else json.dumps(whole))

    def write_reply(self, reply: Reply, *, streamed: bool) -> Response:
        """Returns the reply as a well-behaved server would have sent it."""
        return self.write_response(self.reply_body(reply), streamed=streamed)

    def asking_for_usage(self, request: Body) -> Body:
        """Returns an app's request, changed if need be so that its reply holds token counts."""
        return request

    def as_asked_for(self, response: Response, request: Body) -> Response:
        """Returns the response without what `asking_for_usage` added to it."""
        return response

    def items(self, body: Body) -> list[Any]:
        given = body.get(self.history_key)
        return [from_user(given)] if isinstance(given, str) else list(given or ())

    def with_items(self, body: Body, items: list[Any]) -> Body:
        return body if items == self.items(body) else {**body, self.history_key: items}

    def messages(self, items: list[Any]) -> list[Message]:
        return self.read_request({self.history_key: items}).messages

    def is_from_model(self, item: Any) -> bool:
        return mapping(item).get("role") == "assistant"

    def tools(self, body: Body) -> dict[str, Body]:
        """Returns the definitions of a request's tools, by name. One of the provider's own kinds may go by its type."""
        found, waiting = {}, [body, *mappings(body.get(self.history_key))]
        while waiting:
            holder = waiting.pop(0)
            for tool in (tool for key in _HOLD_TOOLS for tool in mappings(holder.get(key))):
                definition = mapping(tool.get("function") or tool.get("custom")) or tool
                found[str(definition.get("name") or tool.get("type"))] = definition
                waiting.append(tool)  # a namespace holds more
        return found

    def with_tools(self, body: Body, change: Callable[[Body], Body | None]) -> Body:
        """`change` takes a definition, and gives another or None."""

        def changed(tool: Body) -> Body | None:
            if "function" not in tool:
                return change(tool)
            return (definition := change(tool["function"])) and {**tool, "function": definition}

        lists = {key: list(filter(None, map(changed, mappings(body[key])))) for key in _HOLD_TOOLS if body.get(key)}
        return {key: value for key, value in (body | lists).items() if key not in lists or value}

    def schema_of(self, definition: Body) -> Body:
        return mapping(definition.get(self.schema_key))

    def with_schema(self, definition: Body, schema: Body) -> Body:
        return {**definition, self.schema_key: schema}

    def forced_tools(self, body: Body) -> list[str]:
        """Returns the tools of which the model must call one, or none if it may also answer in text."""
        choice = body.get("tool_choice") or body.get("function_call")
        details = mapping(mapping(choice).get("allowed_tools")) or mapping(choice)
        if choice == "required" or details.get("type") == "any":
            return list(self.tools(body))
        chosen = mappings(details.get("tools")) if details.get("mode") == "required" else [details]
        names = (mapping(each.get("function") or each.get("custom") or each).get("name") for each in chosen)
        return [str(name) for name in names if name]

    def unforced(self, body: Body) -> Body:
        """Returns a request that has forced tools, with the model free to answer in text."""
        choice = mapping(body.get("tool_choice"))
        if "allowed_tools" in choice:
            return {**body, "tool_choice": {**choice, "allowed_tools": {**choice["allowed_tools"], "mode": "auto"}}}
        if "mode" in choice:
            return {**body, "tool_choice": {**choice, "mode": "auto"}}
        if "disable_parallel_tool_use" in choice:
            one_at_a_time = choice["disable_parallel_tool_use"]
            return {**body, "tool_choice": {"type": "auto", "disable_parallel_tool_use": one_at_a_time}}
        return {key: value for key, value in body.items() if key not in ("tool_choice", "function_call")}

    def reply_schema(self, body: Body) -> Body | None:
        """Returns the schema that the reply must fit, which is empty for any JSON, or None if it may be any text."""
        nested = (mapping(body.get(key)).get("format") for key in ("text", "output_config"))
        wanted = mapping(body.get("response_format") or body.get("output_format") or next(filter(None, nested), None))
        if wanted.get("type") not in ("json_schema", "json_object"):
            return None
        return mapping(mapping(wanted.get("json_schema") or wanted).get("schema"))

    def with_parameters(self, body: Body, parameters: Body) -> Body:
        """Returns the request with an experiment's parameters, under their names in this API."""
        defaults, written = (self.write_request(ModelRequest([], each)) for each in ({}, parameters))
        changes = {key: value for key, value in written.items() if defaults.get(key) != value or key in parameters}
        return body | {
            key: value if key in parameters else _added_to(body.get(key), value, key) for key, value in changes.items()
        }

    def with_system(self, body: Body, text: str) -> Body:
        items = self.items(body)
        opening = list(itertools.takewhile(lambda item: mapping(item).get("role") in SYSTEM_ROLES, items))
        first = {"role": opening[0]["role"] if opening else "system", "content": text}
        return {**body, self.history_key: [first, *items[len(opening) :]]}

    def with_system_rewritten(self, body: Body, rewrite: Callable[[str], str]) -> Body:
        """Rewrites each text of the system prompt where it stands, so that its messages and blocks stay as they are."""
        items = self.items(body)
        opening = list(itertools.takewhile(lambda item: mapping(item).get("role") in SYSTEM_ROLES, items))
        changed = {key: _rewritten(body[key], rewrite) for key in _HOLD_A_SYSTEM_PROMPT if key in body}
        if opening:
            changed[self.history_key] = [*(_rewritten(each, rewrite) for each in opening), *items[len(opening) :]]
        return body | changed


def _rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    """A block that loses all its text goes, since some servers refuse an empty one."""
    if isinstance(value, list):
        blocks = [(each, _rewritten(each, rewrite)) for each in value]
        return [new for old, new in blocks if new == old or str(mapping(new).get("text", new)).strip()]
    if isinstance(value, dict):
        return value | {key: _rewritten(value[key], rewrite) for key in ("text", "content", "parts") if key in value}
    return rewrite(value) if isinstance(value, str) else value


def _added_to(own: Any, value: Any, key: str) -> Any:
    """A parameter may share its field with others of the app's, as the effort does with the schema of the reply."""
    if isinstance(own, dict) and isinstance(value, dict):
        return own | {name: _added_to(own.get(name), each, name) for name, each in value.items()}
    return list(dict.fromkeys([*own, *value])) if key == "include" and isinstance(own, list) else value


@cache
def known_apis() -> dict[str, ModelAPI]:
    """Returns every API that a module of this package defines, by name."""
    kinds: list[type[ModelAPI]] = subclasses_in("harness.providers", ModelAPI, "name")
    return dict(sorted({kind.name: kind() for kind in kinds}.items()))


def api_of(model: ModelSettings) -> ModelAPI:
    """Returns the API that a model's settings name. Raises ConfigError if there is none of that name."""
    if model.api not in known_apis():
        raise ConfigError(model.at("api"), f'"api" cannot be "{model.api}". Choose from: {", ".join(known_apis())}.')
    return known_apis()[model.api]


def key_variable_of(model: ModelSettings, *, on_azure: bool = False) -> str:
    """Returns the name of the environment variable that holds the model's key."""
    if "api_key_env" in model.model_fields_set:
        return model.api_key_env
    names = (*(azure.KEY_VARIABLES if on_azure else ()), *api_of(model).key_variables)
    return next((name for name in names if os.environ.get(name)), names[0 if on_azure else -1])


@cache
def known_routes() -> dict[str, tuple[ModelAPI, Route[Reply | SideReply]]]:
    """Returns every route that the proxy serves and a cassette may hold, with its API, by path."""
    apis = known_apis()
    routes: list[tuple[ModelAPI, Route[Reply | SideReply]]] = [(api, api.route) for api in apis.values()]
    routes += [(api, route) for api in apis.values() for route in api.side_routes()]
    return {route.path: (api, route) for api, route in routes}


class RawRequest(NamedTuple):
    """Holds a request of the user's app, on its way to the model."""

    path: str
    body: Body
    headers: dict[str, str]
    query: dict[str, str]
    provider: str = ""  # the one whose address the app used, if that is neither OpenAI nor Anthropic
    deployment: str = ""  # the one in the path of a request to Azure
    round: int = 0  # how many messages of the user came before the one that the app is answering
    is_of_start_up: bool = False  # a service made it before its first episode

    @property
    def api(self) -> ModelAPI:
        return known_routes()[self.path][0]

    @property
    def route(self) -> Route[Reply | SideReply]:
        return known_routes()[self.path][1]

    @property
    def is_turn(self) -> bool:
        return self.path == self.api.path

    @property
    def is_streamed(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def steady_body(self) -> Body:
        """Returns the request as it is stored and matched."""
        steady: Body = without_credentials({key: value for key, value in self.body.items() if key not in _VARY_BY_RUN})
        return steady
