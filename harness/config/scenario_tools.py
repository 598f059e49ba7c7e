"""Defines a scenario's tools: their rules, and their definitions as the APIs and MCP write them."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from jinja2 import nodes
from pydantic import BeforeValidator, Field, model_validator

from harness.common.errors import ConfigError, Where
from harness.common.tables import Entry, read_json
from harness.common.yaml_files import NOWHERE, Map, locate, plain
from harness.config.arguments import Argument, ArgumentField, Parameters
from harness.config.places import Places
from harness.config.schema import ExpressionField, Name, OutputField, Spec, ValueField, as_list, compiled_by
from harness.config.templates.compiled import Context, Expression, compile_node
from harness.config.templates.names import Use


class StatePath:
    """Parses a key under `set`: a name, or a path such as orders[args.id].refunded."""

    def __init__(self, source: Any) -> None:
        text = str(source)
        self.where: Where = getattr(source, "where", NOWHERE)
        self.uses: list[Use] = []
        self._keys: list[Any] = [plain(source)]
        if "." in text or "[" in text:
            whole = Expression(f"state.{text}", self.where)
            self.uses = whole.uses
            self._keys = self._split(whole.node)
        self.root = self._keys[0]

    def _split(self, node: nodes.Node) -> list[Any]:
        match node:
            case nodes.Name():
                return []
            case nodes.Getattr():
                return [*self._split(node.node), node.attr]
            case nodes.Getitem() if not isinstance(node.arg, nodes.Slice):
                return [*self._split(node.node), compile_node(node.arg)]
        raise ConfigError(self.where, 'a key under "set" is a name, or a path such as orders[args.id].refunded.')

    def keys(self, context: Context) -> list[Any]:
        return [key(context) if callable(key) else key for key in self._keys]


class Rule(Spec):
    noun = "a rule"
    when: ExpressionField | None = None
    times: int | None = Field(None, ge=1)
    chance: float | None = Field(None, ge=0, le=1)
    set: dict[Annotated[StatePath, compiled_by(StatePath)], ValueField] = {}
    say: OutputField | None = None
    fail: OutputField | None = None
    default: bool = False  # it only stands in for rules that nobody has written yet

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        if self.say and self.fail:
            raise ConfigError(self.at("fail"), 'a rule has "say" or "fail", not both. Keep one.')
        return self

    @property
    def uses(self) -> list[Use]:
        parts: list[Any] = [self.when, self.say, self.fail, *self.set, *self.set.values()]
        return [use for part in parts if part for use in part.uses]


class UserRule(Rule):
    noun = "a rule of the user"
    times: int | None = Field(1, ge=1)
    required: bool = False

    @model_validator(mode="after")
    def _speaks(self) -> Self:
        if not self.say:
            raise ConfigError(self.at(), 'a rule of the user needs "say": what they answer.')
        return self


class ToolSettings(Spec):
    noun = "a tool"
    hidden: ClassVar[tuple[str, ...]] = (
        "source",
        "defined",
    )

    about: str = ""
    own_args: dict[Name, ArgumentField | None] = Field({}, alias="args")
    rules: Annotated[list[Rule], BeforeValidator(as_list)] = []
    python: str | None = None
    ends: bool = False
    defined: Parameters | None = None  # from `tool_definitions`

    @cached_property
    def parameters(self) -> Parameters | None:
        """Returns the tool's whole schema, if it has one."""
        try:
            return self.defined.patched(self.own_args) if self.defined else None
        except ValueError as error:
            raise ConfigError(self.at("args"), f"{error}.") from None

    @cached_property
    def args(self) -> dict[str, Argument]:
        if self.parameters:
            return self.parameters.args
        return {key: argument for key, argument in self.own_args.items() if argument is not None}

    @cached_property
    def as_shown(self) -> dict[str, Any]:
        """Returns what the model is told about the tool."""
        if self.parameters:
            return {"about": self.about, "schema": self.parameters.schema}
        return {
            "about": self.about,
            "args": self.args,
            "optional": [key for key, arg in self.args.items() if arg.optional],
        }

    @property
    def answers_every_call(self) -> bool:
        return bool(self.python) or any(not (rule.when or rule.times) and rule.chance is None for rule in self.rules)

    @property
    def has_only_a_default(self) -> bool:
        return not self.python and all(rule.default for rule in self.rules)

    @property
    def takes_further_arguments(self) -> bool:
        """Returns whether the schema invites undeclared arguments.

        One that is silent on them accepts them too, but then the tool does not get them.
        """
        return bool(self.parameters and self.parameters.invites_more)


_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_HOLD_NO_ARGUMENTS = {"name", "description", "type", "strict", "title", "annotations", "cache_control", "_meta"}


def tools_from(source: Any, places: Places, folder: Path, where: Where) -> Map:
    """Returns the tools that `source` defines. It lists definitions, or names JSON files that do."""
    tools = Map(where)
    for index, entry in enumerate(as_list(source)):
        at = locate(source, index) if isinstance(source, list) else where
        rows = read_json(places.file(folder, entry, at)) if isinstance(entry, str) else [Entry(plain(entry), at)]
        for cells, place in rows:
            for definition in _definitions_in(cells):
                name, tool = _tool(definition, place)
                if name in tools:
                    raise ConfigError(place, f'"{name}" is defined twice. Keep one.')
                tools.put(name, tool, at)
    return tools


def _definitions_in(data: Any) -> list[Any]:
    """Returns the definitions in a request, an MCP `tools/list` result or its response, or else the lone one."""
    if isinstance(data, dict) and "name" not in data:
        for key in ("tools", "functions"):
            if isinstance(data.get(key), list):
                return list(data[key])
        if isinstance(data.get("result"), dict):
            return _definitions_in(data["result"])
    return [data]


def _tool(definition: Any, where: Where) -> tuple[str, Map]:
    function = definition.get("function", definition) if isinstance(definition, dict) else None
    if not (isinstance(function, dict) and isinstance(name := function.get("name"), str)):
        shape = '{"name": ..., "description": ..., "parameters": ...}, or has "input_schema" or "inputSchema"'
        kind = f'"{definition["type"]}" names no tool. ' if isinstance(function, dict) and "type" in definition else ""
        raise ConfigError(where, f"{kind}A tool definition looks like {shape}.")
    tool = Map(where)
    tool.put("about", function.get("description") or "", where)
    try:
        tool.put("defined", _parameters(function, definition), where)
    except ValueError as error:
        raise ConfigError(where, f'the tool "{name}": {error}.') from None
    return name, tool


def _parameters(function: dict[str, Any], definition: dict[str, Any]) -> Parameters | None:
    schemas = [holder[key] for holder in (function, definition) for key in _SCHEMA_KEYS if holder.get(key)]
    if schemas:
        return Parameters(schemas[0])
    unknown = [key for key, value in function.items() if value and key not in _HOLD_NO_ARGUMENTS]
    if function.get("type", "function") != "function":
        unknown.append("type")
    if unknown and not any(key in function for key in _SCHEMA_KEYS):
        keys = ", ".join(f'"{key}"' for key in _SCHEMA_KEYS)
        raise ValueError(
            f'its arguments cannot be found, and "{unknown[0]}" is not understood. Put them under one of {keys}'
        )
    return None
