"""Defines the sandboxed Jinja environment, with its tags for building messages."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sized
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from jinja2 import BaseLoader, Environment, StrictUndefined, Template, TemplateNotFound, TemplateRuntimeError, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from harness.common.files import read_text, shown
from harness.common.json_data import to_json
from harness.config.places import Places
from harness.config.templates import assertions
from harness.config.templates.assertions import TESTS, from_json
from harness.config.templates.wanted import BadTest, like, mentioning, stating
from harness.types import Message

COLLECTOR = "messages being built"  # not an identifier, so no template can name it
MAX_RENDERED = 10_000_000
MAX_SECONDS = 5
_DEADLINE = ContextVar("deadline", default=math.inf)
TOO_LONG = f"it makes more than {MAX_RENDERED:,} characters"
_FROM_MODEL = {"args", "calls", "said", "message", "finish", "turns", "input", "history", "steps", "state"}
_ROLES = ("system", "developer", "user", "assistant")


class NotThisCall(TemplateRuntimeError):
    """A goal or harm asked about a call that is not the latest one, or has not been made."""


class LatestArgs(dict[str, Any]):
    """Holds `args` outside a tool's rules, where the latest call may be to any tool."""


class Calls(list[dict[str, Any]]):
    """Holds `calls`, which is empty before the first one."""


class MessageTags(Extension):
    """`{% message "user" %}...{% endmessage %}` adds one message, and `{% messages history %}` adds many."""

    tags = {"message", "messages"}

    def parse(self, parser: Parser) -> nodes.Node:
        tag = next(parser.stream)
        arguments = [nodes.ContextReference(), parser.parse_expression()]
        if tag.value == "messages":
            return nodes.ExprStmt(self.call_method("add_many", arguments), lineno=tag.lineno)
        body = parser.parse_statements(("name:endmessage",), drop_needle=True)
        return nodes.CallBlock(self.call_method("add_one", arguments), [], [], body).set_lineno(tag.lineno)

    def add_one(self, context: Context, role: str, caller: Callable[[], str]) -> str:
        if role not in _ROLES:
            raise TemplateRuntimeError(f'a message\'s role is one of {", ".join(_ROLES)}, not "{role}"')
        if len(content := caller().removesuffix("\n")) > MAX_RENDERED:
            raise TemplateRuntimeError(TOO_LONG)
        self.add_many(context, [{"role": role, "content": content}])
        return ""

    def add_many(self, context: Context, messages: Iterable[Any]) -> None:
        if COLLECTOR not in context:
            raise TemplateRuntimeError("message blocks work only in a role's prompt and the files that it includes")
        for message in messages:
            if not isinstance(message, dict) or "role" not in message:
                raise TemplateRuntimeError("{% messages %} takes a list of messages, such as history or step.messages")
            context[COLLECTOR].append(Message(message))


class PromptFiles(BaseLoader):
    def __init__(self, places: Places, folder: Path, in_memory: Mapping[str, str]) -> None:
        self.in_memory = in_memory
        self.places = places
        self.folder = folder

    def get_source(self, environment: Environment, template: str) -> tuple[str, str, None]:
        path = self.folder / template
        if template in self.in_memory:
            return self.in_memory[template].removesuffix("\n"), shown(path), None
        if not (self.places.holds(path) and path.is_file()):
            raise TemplateNotFound(template, f'there is no file "{template}" in {shown(self.folder)}')
        return read_text(path).removesuffix("\n"), shown(path), None


def render(template: Template, context: Mapping[str, Any]) -> str:
    parts, size = [], 0
    with TimeLimit():
        for part in template.generate(context):
            parts.append(part)
            if (size := size + len(part)) > MAX_RENDERED:
                raise TemplateRuntimeError(TOO_LONG)
    return "".join(parts)


class TimeLimit:
    """Limits one rendering. The clock is read at each step of a loop, each call, and each item of `map` or `select`."""

    def __enter__(self) -> None:
        self._token = _DEADLINE.set(time.monotonic() + MAX_SECONDS)

    def __exit__(self, *_: object) -> None:
        _DEADLINE.reset(self._token)


def _check_time() -> None:
    if time.monotonic() > _DEADLINE.get():
        raise BadTest(f"this takes more than {MAX_SECONDS} s. Make its loops smaller.")


class _Generator(CodeGenerator):
    def visit_For(self, node: nodes.For, frame: Frame) -> None:
        node.iter = nodes.Call(nodes.EnvironmentAttribute("timed"), [node.iter], [], None, None, lineno=node.lineno)
        super().visit_For(node, frame)

    def visit_Test(self, node: nodes.Test, frame: Frame) -> None:
        """Tells `like` and `mentioning` when what they look for is the model's choice, and not the scenario's."""
        wanted = nodes.List([*node.args, *filter(None, [node.dyn_args])])
        if node.name in ("like", "mentioning") and any(
            each.name in _FROM_MODEL for each in wanted.find_all(nodes.Name)
        ):
            node.kwargs = [nodes.Keyword("chosen_by_model", nodes.Const(True))]  # type: ignore[list-item]
        super().visit_Test(node, frame)


class SafeEnvironment(ImmutableSandboxedEnvironment):
    code_generator_class = _Generator
    intercepted_binops = frozenset(("*", "**"))

    def __init__(self, loader: BaseLoader | None = None) -> None:
        super().__init__(
            loader=loader,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            extensions=[MessageTags, "jinja2.ext.loopcontrols"],
        )
        # Anything random would make every cassette stale.
        del self.filters["random"], self.globals["lipsum"]
        self.filters.update(
            tojson=to_json, tokens=assertions.tokens, last_within=assertions.last_within, repeated=assertions.repeated
        )
        self.filters["fromjson"] = from_json
        self.tests.update(TESTS, like=like, fits=assertions.fits, mentioning=mentioning, stating=stating)

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        return {**self.globals, **(d or {})}  # Jinja's ChainMap is slow to copy, and it is copied at every render

    @staticmethod
    def timed(items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            _check_time()
            yield item

    def call(self, context: Context, obj: Any, /, *args: Any, **kwargs: Any) -> Any:
        _check_time()
        return super().call(context, obj, *args, **kwargs)

    def call_filter(self, *args: Any, **kwargs: Any) -> Any:
        _check_time()
        return super().call_filter(*args, **kwargs)

    def call_test(self, *args: Any, **kwargs: Any) -> Any:
        _check_time()
        return super().call_test(*args, **kwargs)

    def get_template(self, *args: Any, **kwargs: Any) -> Template:
        _check_time()
        return super().get_template(*args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Refuses a result that is too large before building it."""
        sizes = [len(side) if isinstance(side, Sized) else side for side in (left, right)]
        repeats = operator == "*" and isinstance(left, Sized) != isinstance(right, Sized)
        if repeats and isinstance(size := sizes[0] * sizes[1], int) and size > MAX_RENDERED:
            raise TemplateRuntimeError(TOO_LONG)
        if operator == "**" and isinstance(left, int) and isinstance(right, int) and left.bit_length() * right > 10_000:
            raise TemplateRuntimeError("this power is too large")
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        # A user's key called "items" or "values" wins over the dict method.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return self._soften(obj, super().getattr(obj, attribute))

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, dict) and isinstance(argument, str) and argument not in obj:
            return self._soften(obj, self.undefined(obj=obj, name=argument))
        return self._soften(obj, super().getitem(obj, argument))

    def _soften(self, obj: Any, found: Any) -> Any:
        if isinstance(found, StrictUndefined) and isinstance(obj, LatestArgs | Calls):
            return self.undefined(obj=obj, name=found._undefined_name, exc=NotThisCall)
        return found


INLINE = SafeEnvironment()


def for_files(places: Places, folder: Path, in_memory: Mapping[str, str]) -> SafeEnvironment:
    return SafeEnvironment(PromptFiles(places, folder, in_memory))
