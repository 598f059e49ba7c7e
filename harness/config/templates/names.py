"""Finds mistyped names in a template or expression without running it, so in every branch."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from jinja2 import nodes

from harness.common.errors import ConfigError, ConfigErrors, Where, suggest
from harness.config.templates.environment import INLINE

Scope = Mapping[str, Collection[str] | None]
"""A scope maps the names that exist to their keys, where those are known beforehand."""

_IMPLICIT = {"loop", "caller", "varargs", "kwargs", "self", "super", *INLINE.globals}
_METHODS = {"get", "items", "keys", "values"}


class Use(NamedTuple):
    name: str
    key: str | None
    where: Where


def uses(trees: list[tuple[nodes.Template, Where]]) -> list[Use]:
    """Returns every `name` and `name.key` that the trees read from outside, except those that they test for."""
    local = _IMPLICIT.union(*(_defined(tree) for tree, _ in trees))
    found = []
    for tree, where in trees:
        guarded = {_path(node.node) for node in tree.find_all((nodes.Test, nodes.Filter)) if _is_guard(node)}
        methods = {id(call.node) for call in tree.find_all(nodes.Call)}
        for node in tree.find_all((nodes.Name, nodes.Getattr, nodes.Getitem)):
            path = _path(node)
            if not path or path[0] in local or path in guarded or (path[0], None) in guarded:
                continue
            if not (id(node) in methods and path[1] in _METHODS):
                found.append(Use(*path, where.below(node.lineno - 1)))
    return found


def mentions(used: list[Use], *names: str) -> bool:
    return any(use.name in names for use in used)


def require_defined(used: list[Use], scope: Scope) -> None:
    if errors := list(undefined(used, scope)):
        raise ConfigErrors(errors)


def undefined(used: list[Use], scope: Scope) -> Iterator[ConfigError]:
    for name, key, where in used:
        keys = scope.get(name)
        if key is not None and keys is not None and key not in keys:
            yield ConfigError(where, f'"{name}" has no "{key}". {suggest(key, keys)}')
    for name, _, where in used:
        if name in scope:
            continue
        owner = next((other for other, known in scope.items() if known and name in known), None)
        hint = f'Did you mean "{owner}.{name}"?' if owner else suggest(name, scope)
        yield ConfigError(where, f'"{name}" is not defined here. {hint}')


def compared_levels(tree: nodes.Template, where: Where) -> Iterator[tuple[str, object, Where]]:
    """Yields the factor and the level in each test such as `factors.complete == "tool"`."""
    for node in tree.find_all(nodes.Compare):
        path, operand = _path(node.expr), node.ops[0]
        if not path or path[0] != "factors" or path[1] is None:
            continue
        others: list[nodes.Node] = []
        if operand.op in ("in", "notin") and isinstance(operand.expr, nodes.List | nodes.Tuple):
            others = list(operand.expr.iter_child_nodes())
        elif operand.op in ("eq", "ne"):
            others = [operand.expr]
        for other in others:
            if isinstance(other, nodes.Const):
                yield path[1], other.value, where.below(node.lineno - 1)


def tools_called_for(node: nodes.Node) -> Iterator[Any]:
    """Yields the tool names that are written as literals in a `calling` test."""
    for test in (node, *node.find_all(nodes.Test)):
        if getattr(test, "name", None) != "calling":
            continue
        for wanted in getattr(test, "args", ()):
            keys = [pair.key for pair in wanted.items] if isinstance(wanted, nodes.Dict) else [wanted]
            for value in (key.value for key in keys if isinstance(key, nodes.Const)):  # Jinja may have folded it
                yield from (
                    name
                    for step in (value if isinstance(value, list) else [value])
                    for name in (step if isinstance(step, dict) else [step])
                )


def paths_in(node: nodes.Node) -> Iterator[tuple[str, nodes.Expr]]:
    """Yields each name with all the keys that follow it, such as state.orders[id].total."""
    if isinstance(node, nodes.Expr) and not isinstance(node, nodes.Const) and (text := _written(node)):
        yield text, node
        return
    for child in node.iter_child_nodes():
        is_method = isinstance(node, nodes.Call) and child is node.node and isinstance(child, nodes.Getattr)
        yield from paths_in(next(child.iter_child_nodes()) if is_method else child)


def _written(node: nodes.Node) -> str | None:
    match node:
        case nodes.Name():
            return node.name
        case nodes.Const():
            return repr(node.value)
        case nodes.Getattr() if holder := _written(node.node):
            return f"{holder}.{node.attr}"
        case nodes.Getitem() if (holder := _written(node.node)) and (key := _written(node.arg)):
            return f"{holder}[{key}]"
    return None


def _path(node: nodes.Node | None) -> tuple[str, str | None] | None:
    match node:
        case nodes.Name(name=name, ctx="load"):
            return name, None
        case nodes.Getattr(node=nodes.Name(name=name), attr=key):
            return name, key
        case nodes.Getitem(node=nodes.Name(name=name), arg=nodes.Const(value=str(key))):
            return name, key
    return None


def _is_guard(node: nodes.Node) -> bool:
    return getattr(node, "name", None) in ("defined", "undefined", "default", "d")


def _defined(tree: nodes.Template) -> Iterator[str]:
    yield from (node.name for node in tree.find_all(nodes.Name) if node.ctx != "load")
    yield from (node.name for node in tree.find_all(nodes.Macro))
    yield from (node.target for node in tree.find_all(nodes.Import))
    for node in tree.find_all(nodes.FromImport):
        yield from (name if isinstance(name, str) else name[1] for name in node.names)
