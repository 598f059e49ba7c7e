"""Simulated tools and the scripted user, which are both made of rules."""

from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

from jinja2 import nodes
from pydantic import BeforeValidator, Field, model_validator

from harness.core.errors import BadFile, Where
from harness.core.located import NOWHERE, plain
from harness.project.arguments import Argument, ArgumentField
from harness.project.parameters import Parameters
from harness.project.schema import ExpressionField, Name, OutputField, Spec, ValueField, as_list, compiled_by
from harness.templates.compiled import Context, Expression, compile_node
from harness.templates.names import Use


class StatePath:
    """A key under `set`: a name, or a path such as orders[args.id].refunded."""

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
        raise BadFile(self.where, 'a key under "set" is a name, or a path such as orders[args.id].refunded.')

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

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        if self.say and self.fail:
            raise BadFile(self.at("fail"), 'a rule has "say" or "fail", not both. Keep one.')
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
            raise BadFile(self.at(), 'a rule of the user needs "say": what they answer.')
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
        """Its whole schema, if it has one."""
        try:
            return self.defined.patched(self.own_args) if self.defined else None
        except ValueError as error:
            raise BadFile(self.at("args"), f"{error}.") from None

    @cached_property
    def args(self) -> dict[str, Argument]:
        if self.parameters:
            return self.parameters.args
        return {key: argument for key, argument in self.own_args.items() if argument is not None}

    @cached_property
    def as_shown(self) -> dict[str, Any]:
        """What the model is told of it."""
        if self.parameters:
            return {"about": self.about, "schema": self.parameters.schema}
        return {
            "about": self.about,
            "args": self.args,
            "optional": [key for key, arg in self.args.items() if arg.optional],
        }

    @property
    def takes_further_arguments(self) -> bool:
        """A schema that is silent on them accepts them too, but then the tool does not get them."""
        return bool(self.parameters and self.parameters.invites_more)
