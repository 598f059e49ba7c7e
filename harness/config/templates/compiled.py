"""Compiles Jinja: expressions, the templates and values in a YAML file, and prompt files."""

import re
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, TemplateError, TemplateSyntaxError, nodes

from harness.common.errors import ConfigError, MissingFile, Where, suggest
from harness.common.json_data import as_json_data, as_text, preview
from harness.common.yaml_files import NOWHERE, plain
from harness.config.templates import names
from harness.config.templates.environment import COLLECTOR, INLINE, NotThisCall, PromptFiles, TimeLimit, render
from harness.config.templates.wanted import BadTest
from harness.types import Message, from_system

Context = Mapping[str, Any]
_LONE = re.compile(r"\s*\{\{-?((?:(?!\{\{).)*?)-?\}\}\s*", re.DOTALL)


@contextmanager
def compiling(where: Where) -> Iterator[None]:
    try:
        with TimeLimit():  # Jinja works out constant expressions as it compiles
            yield
    except TemplateSyntaxError as error:
        message = f"this is not valid Jinja: {(error.message or '').rstrip('.')}."
        if "end of comment" in message:
            message += " For a plain {#, write {{ '{#' }}."
        raise ConfigError(where.below(error.lineno - 1), message) from None
    except (RecursionError, SyntaxError):
        raise ConfigError(where, "this nests too deeply for Jinja. Simplify it.") from None
    except ValueError:
        raise ConfigError(where, "a number here has too many digits. Put quotes around it.") from None


def evaluation_error(where: Where, error: Exception) -> ConfigError:
    if isinstance(error, BadTest):
        return ConfigError(where, str(error))
    problem = str(error).replace("'dict object' has no attribute", "there is no key").rstrip(".")
    return ConfigError(where, f"this could not be evaluated: {problem}. Correct it, or guard it with a condition.")


class Expression:
    """Evaluates a bare Jinja expression."""

    def __init__(self, source: Any, where: Where | None = None) -> None:
        if isinstance(source, dict | list) or source is None:
            raise ValueError("this must be an expression, such as state.orders > 1. Quote it if it starts with [ or {")
        self.where = where or getattr(source, "where", NOWHERE)
        self.source = str(source)
        if self.source.lstrip().startswith("{{"):
            raise ConfigError(self.where, "this is a bare expression. Remove the {{ }} around it.")
        with compiling(self.where), warnings.catch_warnings(action="ignore"):  # of an escape such as \d in a pattern
            INLINE.compile_expression(self.source)  # which words its errors for a bare expression
            tree = INLINE.parse("{{ " + self.source + " }}")
        self.node = next(tree.find_all(nodes.Expr))
        self._run = compile_node(self.node)
        self.uses = names.uses([(tree, self.where)])
        self._parts: dict[int, Callable[[Context], Any]] = {}

    def __call__(self, context: Context) -> Any:
        try:
            with TimeLimit():
                return as_json_data(self._run(context))
        except Exception as error:  # users' expressions can raise anything
            raise evaluation_error(self.where, error) from error

    def of_latest_call(self, context: Context) -> Any:
        """Returns the value, or None where it depends on an argument or a call that is not there."""
        try:
            return self(context)
        except ConfigError as error:
            if not isinstance(error.__cause__, NotThisCall):
                raise
        return self._despite_gaps(self.node, context)

    def with_values(self, context: Context) -> str:
        """Returns the expression's source, with the value of each name in it."""
        values = {}
        for text, node in names.paths_in(self.node):
            if id(node) not in self._parts:
                self._parts[id(node)] = compile_node(node)
            with suppress(Exception), TimeLimit():  # a name of Jinja's own, or a key that is not there
                value = self._parts[id(node)](context)
                values[text] = preview([{call["name"]: call["args"]} for call in value] if text == "calls" else value)
        shown = ", ".join(f"{text} = {value}" for text, value in values.items())
        return " ".join(self.source.split()) + (f", where {shown}" if shown else "")

    def _despite_gaps(self, node: nodes.Expr, context: Context) -> bool | None:
        """Evaluates around missing values: one true side decides an `or`, and one false side an `and`."""
        if isinstance(node, nodes.Not):
            return None if (inner := self._despite_gaps(node.node, context)) is None else not inner
        if isinstance(node, nodes.Or | nodes.And):
            deciding = isinstance(node, nodes.Or)
            if (left := self._despite_gaps(node.left, context)) is deciding:
                return deciding
            right = self._despite_gaps(node.right, context)
            return right if right is deciding or left is not None else None
        if id(node) not in self._parts:
            self._parts[id(node)] = compile_node(node)
        try:
            with TimeLimit():
                return bool(self._parts[id(node)](context))
        except BadTest as error:
            raise evaluation_error(self.where, error) from error
        except Exception:  # a gap, or what the missing side would have guarded against
            return None


def compile_node(node: nodes.Expr) -> Callable[[Context], Any]:
    tree = nodes.Template([nodes.Assign(nodes.Name("part_value", "store"), node, lineno=1)], lineno=1)
    template = INLINE.from_string(tree)

    def run(context: Context) -> Any:
        scope = INLINE.context_class(INLINE, {**INLINE.globals, **context}, None, {})
        for _ in template.root_render_func(scope):
            pass
        return scope.vars["part_value"]

    return run


class Template:
    """Renders text written in a YAML file, which may hold Jinja."""

    def __init__(self, source: Any) -> None:
        if not isinstance(source, str | int | float):
            raise ValueError('this must be text. Put quotes around it if it holds ": " or starts with a bracket')
        self.where: Where = getattr(source, "where", NOWHERE)
        self.source = as_text(source)
        self.uses: list[names.Use] = []
        self._compiled = None
        if re.search(r"\{[{%]", self.source):
            with compiling(self.where):
                self._compiled = INLINE.from_string(self.source)
                self.uses = names.uses([(INLINE.parse(self.source), self.where)])

    def __call__(self, context: Context) -> str:
        if self._compiled is None:
            return self.source
        try:
            return render(self._compiled, context)
        except Exception as error:
            raise evaluation_error(self.where, error) from error


class _Constant(NamedTuple):
    data: Any


class Value:
    """Renders data of any shape. Text in it is literal unless it holds {{ }}, and a lone expression keeps its type.

    A part that holds no {{ }} is the same object in every result, so a result must not be changed in place.
    """

    def __init__(self, source: Any) -> None:
        self.uses: list[names.Use] = []
        self.source = plain(source)
        self._shape = self._compile(source)

    def _compile(self, source: Any) -> Any:
        if isinstance(source, dict):
            fields = {plain(key): self._compile(item) for key, item in source.items()}
            return _Constant(_fill(fields, {})) if _are_constant(fields.values()) else fields
        if isinstance(source, list):
            items = [self._compile(item) for item in source]
            return _Constant(_fill(items, {})) if _are_constant(items) else items
        if not isinstance(source, str) or "{{" not in source:
            return _Constant(plain(source))
        part: Template | Expression = Template(source)
        if lone := _LONE.fullmatch(source):
            outputs = [node for output in INLINE.parse(source.strip()).body for node in output.iter_child_nodes()]
            if len(outputs) == 1:
                part = Expression(lone[1], part.where)
        self.uses += part.uses
        return part

    def __call__(self, context: Context) -> Any:
        return _fill(self._shape, context)


def _are_constant(shapes: Iterable[Any]) -> bool:
    return all(isinstance(shape, _Constant) for shape in shapes)


def _fill(shape: Any, context: Context) -> Any:
    if isinstance(shape, _Constant):
        return shape.data
    if isinstance(shape, dict):
        return {key: _fill(item, context) for key, item in shape.items()}
    if isinstance(shape, list):
        return [_fill(item, context) for item in shape]
    return shape(context)


class PromptFile:
    """Renders a role's template, with the files that it includes."""

    def __init__(self, environment: Environment, name: str, named_at: Where) -> None:
        self._trees: dict[str, tuple[nodes.Template, Where]] = {}
        self.may_include_more = False  # by a name that it computes, or of a file that may be missing
        self._load(environment, name, named_at)
        self._compiled = environment.get_template(name)
        self.where = self._trees[name][1]
        self.files = list(self._trees)  # from the prompt's folder
        self.uses = names.uses(list(self._trees.values()))
        self.mentions = {name.name for tree, _ in self._trees.values() for name in tree.find_all(nodes.Name)}
        self.builds_messages = any(tree.find(nodes.ExtensionAttribute) for tree, _ in self._trees.values())

    def _load(self, environment: Environment, name: str, named_at: Where) -> None:
        assert environment.loader
        try:
            source, file, _ = environment.loader.get_source(environment, name)
        except TemplateError as error:
            path = environment.loader.folder / name if isinstance(environment.loader, PromptFiles) else Path(name)
            raise MissingFile(named_at, f"{error.message}. Create it, or correct the name.", path) from None
        where = Where(file or name, 1)
        with compiling(where):
            environment.get_template(name)
            tree = environment.parse(source)
        self._trees[name] = tree, where
        for node in tree.find_all((nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)):
            other = getattr(vars(node)["template"], "value", None)
            if not isinstance(other, str) or getattr(node, "ignore_missing", False):
                self.may_include_more = True
            elif other not in self._trees:
                self._load(environment, other, where.below(node.lineno - 1))

    def validate_levels(self, factors: Mapping[str, Mapping[str, Any]]) -> None:
        for tree, start in self._trees.values():
            for factor, level, where in names.compared_levels(tree, start):
                if factor in factors and level not in factors[factor]:
                    hint = suggest(level, factors[factor]) if isinstance(level, str) else "Put quotes around it."
                    raise ConfigError(where, f'the factor "{factor}" has no level {level!r}. {hint}')

    def render(self, context: Context) -> list[Message]:
        """Returns the messages that its blocks build, or else its text as the system message."""
        messages: list[Message] = []
        try:
            text = render(self._compiled, {**context, COLLECTOR: messages})
        except Exception as error:
            files = {where.file for _, where in self._trees.values()}
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
            raise evaluation_error(
                Where(frames[-1].filename, frames[-1].lineno) if frames else self.where, error
            ) from error
        if not self.builds_messages:
            return [from_system(text)]
        if stray := text.strip():
            raise ConfigError(
                Where(self.where.file), f'"{stray[:40]}" is outside every message block. Move it into one.'
            )
        return messages
