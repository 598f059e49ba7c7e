"""Simulated tools and the scripted user: rules, and the steps that scripts are made of."""

import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

from jinja2 import nodes
from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from harness.errors import BadFile, Where, suggest
from harness.spec.arguments import ArgumentField
from harness.spec.jinja import INLINE
from harness.spec.names import Use
from harness.spec.schema import BUILT_IN, Name, Spec, as_list, locate, without_nulls
from harness.spec.source import inside, plain, shown
from harness.spec.templates import Context, Expression, ExpressionField, OutputField, Value, ValueField


class StatePath:
    """A key under `set`: a name, or a path such as orders[args.id].refunded."""

    def __init__(self, source: Any) -> None:
        text = str(source)
        self.where: Where = getattr(source, "where", BUILT_IN)
        self.uses: list[Use] = []
        self._keys: list[Any] = [plain(source)]
        if "." in text or "[" in text:
            whole = Expression(f"state.{text}", self.where)
            self.uses = whole.uses
            self._keys = self._split(whole.tree.body[0].nodes[0])  # type: ignore[attr-defined]
        self.root = self._keys[0]

    def _split(self, node: nodes.Node) -> list[Any]:
        match node:
            case nodes.Name():
                return []
            case nodes.Getattr():
                return [*self._split(node.node), node.attr]
            case nodes.Getitem() if not isinstance(node.arg, nodes.Slice):
                return [*self._split(node.node), self._compile(node.arg)]
        raise BadFile(self.where, 'a key under "set" is a name, or a path such as orders[args.id].refunded.')

    @staticmethod
    def _compile(key: nodes.Expr) -> Callable[[Context], Any]:
        tree = nodes.Template([nodes.Assign(nodes.Name("key", "store"), key, lineno=1)], lineno=1)
        template = INLINE.from_string(tree)
        return lambda context: vars(template.make_module(dict(context)))["key"]

    def keys(self, context: Context) -> list[Any]:
        return [key(context) if callable(key) else key for key in self._keys]


class Rule(Spec):
    noun = "a rule"
    when: ExpressionField | None = None
    times: int | None = Field(None, ge=1)
    chance: float | None = Field(None, ge=0, le=1)
    set: dict[Annotated[StatePath, PlainValidator(lambda key: StatePath(key))], ValueField] = {}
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


class Tool(Spec):
    noun = "a tool"
    about: str = ""
    args: Annotated[dict[Name, ArgumentField], BeforeValidator(without_nulls)] = {}
    rules: Annotated[list[Rule], BeforeValidator(as_list)] = []
    python: str | None = None


def load_function(root: Path, reference: str, where: Where) -> Callable[..., Any]:
    """The function that `tools.py:refund` names. The path starts at the project's root."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise BadFile(where, '"python" names a file and a function in it, such as tools.py:refund.')
    path = inside(root, root, file, where)
    members = _run_module(path, path.stat().st_mtime_ns)
    functions = [key for key, member in members.items() if callable(member)]
    if name not in functions:
        raise BadFile(where, f'{file} has no function "{name}". {suggest(name, functions)}')
    return members[name]  # type: ignore[no-any-return]


@cache
def _run_module(path: Path, _modified: int) -> dict[str, Any]:
    spec = importlib.util.spec_from_file_location(f"harness_tools_{abs(hash(path))}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise python_error(path, error) from error
    return vars(module)


def python_error(path: Path, error: Exception) -> BadFile:
    """An exception in the user's Python, at the last line of theirs that it passed."""
    line, frame = getattr(error, "lineno", None), error.__traceback__
    while frame:
        if frame.tb_frame.f_code.co_filename == str(path):
            line = frame.tb_lineno
        frame = frame.tb_next
    return BadFile(Where(shown(path), line), f"this raised {type(error).__name__}: {error}")


@dataclass(frozen=True)
class Step:
    """One scripted reply: a call, or with no tool a finish. `answers` are those of the roles that it asks."""

    tool: str | None
    value: Any
    thought: str | None = None
    answers: tuple[Any, ...] = ()
    where: Where = BUILT_IN


def read_steps(source: list[Any], tools: dict[str, Tool], context: Context) -> tuple[Step, ...]:
    return tuple(_step(item, locate(source, index), tools, context) for index, item in enumerate(source))


def _step(item: Any, where: Where, tools: dict[str, Tool], context: Context) -> Step:
    entry = Value(item)(context)
    if not isinstance(entry, dict):
        return Step(entry, {}, where=where) if str(entry) in tools else Step(None, entry, where=where)
    notes = {key: entry.pop(key) for key in ("thought", "answer") if key in entry and len(entry) > 1}
    if len(entry) != 1:
        raise BadFile(where, 'a step is one call, such as "- CLICK: {button: Pay}", or "- finish: the answer".')
    [(name, args)] = entry.items()
    if name == "finish" and name not in tools:
        return Step(None, args, where=where)
    if name not in tools:
        raise BadFile(where, f'this scenario has no tool "{name}". {suggest(name, [*tools, "finish"])}')
    args, declared = {} if args is None else args, tools[name].args
    if not isinstance(args, dict):
        raise BadFile(where, f"give the arguments of {name} by name: {{{', '.join(f'{k}: ...' for k in declared)}}}.")
    for key, value in args.items():
        if key not in declared:
            raise BadFile(where, f'{name} has no argument "{key}". {suggest(key, declared)}')
        if misfit := declared[key].misfit(value):
            raise BadFile(where, f'"{key}" of {name} {misfit}. Quote a number that is meant as text.')
    for key, argument in declared.items():
        if key not in args and not argument.optional:
            raise BadFile(where, f'this call to {name} lacks "{key}". Add it.')
    answers = tuple(as_list(notes["answer"])) if "answer" in notes else ()
    return Step(name, args, notes.get("thought"), answers, where)
