"""The base class of every reply format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, ClassVar, Protocol

from harness.common import wording
from harness.common.errors import ConfigError, HarnessError
from harness.common.json_data import as_text
from harness.config.role import RoleSettings
from harness.config.tools import ToolDef
from harness.parsing.calls import NO_TOOL, Draft, ParsedCall
from harness.parsing.loose_json import Unreadable
from harness.parsing.schemas import is_a_schema
from harness.parsing.surroundings import objects_with_keys
from harness.providers.api import JSON_MODE
from harness.providers.chat import read_message
from harness.types import Execution, Message, Reply, from_assistant


def lookup(data: Any, path: str, default: Any = None) -> Any:
    for key in path.split("."):
        if isinstance(data, dict) and key in data:
            data = data[key]
        elif isinstance(data, list) and key.isdecimal() and int(key) < len(data):
            if len(data) > int(key) + 1 and isinstance(data[-1], dict):
                raise Unreadable("two_calls")
            data = data[int(key)]
        else:
            return default
    return data


def nested(fields: dict[str, Any]) -> Any:
    """Builds an object from dotted paths. A step that is a number is a place in a list."""
    root: dict[str, Any] = {}
    for path, value in fields.items():
        *parents, last = path.split(".")
        holder = root
        for key in parents:
            if not isinstance(holder.get(key), dict):
                holder[key] = _Parent()
            holder = holder[key]
        holder[last] = deepcopy(value)
    return _with_lists(root)


class _Parent(dict[str, Any]):
    pass


def _with_lists(holder: dict[str, Any]) -> Any:
    built = {key: _with_lists(value) if isinstance(value, _Parent) else value for key, value in holder.items()}
    return list(built.values()) if isinstance(holder, _Parent) and all(map(str.isdecimal, built)) else built


class Machine(Protocol):
    """Runs the program of one reply."""

    async def run_python(self, code: str) -> Execution: ...

    async def run_javascript(self, body: str, read_call: Callable[[str, list[Any]], ParsedCall]) -> Execution: ...


class Format(ABC):
    """A subclass with a `name`, in any file under formats/, is a reply format. Nothing else needs to know of it."""

    name: ClassVar[str]
    finishes: ClassVar[tuple[str, ...]] = ()
    """The keys of `finish` that work in this format. With none, every reply that can be read finishes."""
    default_finish: ClassVar[dict[str, Any]] = {}
    sentences: ClassVar[dict[str, str]] = wording.SENTENCES
    has_fields: ClassVar[bool] = False
    has_schema: ClassVar[bool] = False
    takes_own_schema: ClassVar[bool] = False
    reads_any_reply: ClassVar[bool] = False
    is_code: ClassVar[bool] = False
    native: ClassVar[bool] = False
    """Its calls travel beside the text, so each gets a message of its own back, and none belongs in the text."""
    whole_task: ClassVar[bool] = False
    """One reply makes all the calls and the finish, and can catch the failure of a role that it calls."""

    def __init__(self, role: RoleSettings, tools: list[ToolDef]) -> None:
        self.reply = role.reply
        self.finish = role.finish
        if not any(getattr(role.finish, way) for way in WAYS) and role.finish.text is None:
            self.finish = role.finish.model_copy(update=self.default_finish)
        self.tools = {tool.name: tool for tool in tools}
        self._validate(role)

    @property
    def calls_tools(self) -> bool:
        """Returns whether a reply in this format can call a tool."""
        return "tool" in self.finishes

    @property
    def several_calls(self) -> bool:
        """Returns whether a reply may hold more than one."""
        return False

    @property
    def may_just_talk(self) -> bool:
        """Returns whether text that neither calls nor finishes is a message to the user, and no parse error."""
        return False

    @property
    def any_answer(self) -> Any:
        """Returns a final answer for a scripted step that gives none."""
        return wording.SCRIPTED_ANSWER

    @abstractmethod
    def extract(self, reply: Reply, draft: Draft) -> None:
        """Fills in the draft, or raises Unreadable."""

    def write_call(self, name: str, args: dict[str, Any], thought: str, fields: dict[str, Any]) -> Message:
        raise HarnessError(f"a reply in the {self.reply.format} format cannot call {name}")

    def write_finish(self, value: Any, thought: str, fields: dict[str, Any]) -> Message:
        if self.finish.tool:
            declared = self.finish.args
            if len(declared) > 1 and isinstance(value, dict):
                return self.write_call(self.finish.tool, value, thought, fields)
            args = {key: value if arg.misfit(value) is None else arg.sample() for key, arg in declared.items()}
            return self.write_call(self.finish.tool, args, thought if declared else str(value), fields)
        if self.finish.label:
            return from_assistant(f"{self.finish.label}: {value}")
        return from_assistant(f"{value}\n{self.finish.word}" if self.finish.word else str(value))

    def options(self) -> dict[str, Any]:
        """Returns what the format adds to each request."""
        return dict(JSON_MODE) if self.reply.constrain == "json" else {}

    async def execute(self, program: str, machine: Machine) -> Execution:
        """Runs what `extract` gave as the draft's program."""
        raise NotImplementedError

    def logged_message(self, logged: Any) -> Message:
        """Reads a reply from a log, which holds its text or a whole message."""
        if isinstance(logged, dict) and "role" in logged:
            return read_message(logged)
        return from_assistant("" if logged is None else as_text(logged))

    def examples_in(self, prompt: str) -> Iterator[str]:
        """Returns the replies that a prompt seems to show."""
        return iter(())

    def _json_calls_in(self, prompt: str) -> Iterator[str]:
        return objects_with_keys(prompt, (self.reply.tool, self.reply.thought, self.finish.flag, "tool", "command"))

    def is_blank_form(self, example: str) -> bool:
        """Returns whether an example only shows where things go, so that it need not be readable."""
        return False

    def names_no_tool(self, name: Any) -> bool:
        if isinstance(name, str):
            return name not in self.tools and name.strip().lower() in NO_TOOL
        return not name

    def _validate(self, role: RoleSettings) -> None:
        name, ways = self.name, ", ".join(self.finishes)
        chosen = [way for way in WAYS if getattr(self.finish, way)]
        if self.finishes and not chosen:
            raise ConfigError(
                role.at("finish"), f'nothing says how this role finishes. Under "finish", set one of: {ways}.'
            )
        for way in chosen:
            if way not in self.finishes:
                hint = f"Use one of: {ways}." if ways else "It always finishes: set this to null."
                raise ConfigError(role.finish.at(way), f'a {name} reply cannot finish by "{way}". {hint}')
        if role.reply.constrain == "schema" and not self.has_schema:
            raise ConfigError(
                role.reply.at("constrain"), f"a {name} reply has no schema. Use the format json or tool_calls."
            )
        if role.reply.json_schema is not None and not self.takes_own_schema:
            raise ConfigError(role.reply.at(), f'a {name} reply takes no "schema". Use the format object.')
        if is_a_schema(role.reply.require, is_sent=role.reply.constrain == "schema"):
            hint = 'Put a JSON Schema under "schema", as in {format: object, schema: answer.json}.'
            raise ConfigError(role.reply.at("require"), f'"require" takes samples of fields, and no schema. {hint}')
        if role.reply.require and not self.has_fields:
            raise ConfigError(role.reply.at("require"), f'a {name} reply has no fields. Set "require" to null for it.')
        if role.finish.check and not self.is_code:
            raise ConfigError(
                role.finish.at("check"), f'"check" tests the result of code, and a {name} reply is none. Remove it.'
            )


WAYS = ("flag", "tool", "label", "word", "text")
