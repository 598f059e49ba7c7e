"""Calls written as Python: `name(key="value")`, or a list of them. Nothing is ever run."""

import ast
import json
import re
import warnings
from typing import Any

from harness.replies import loose_json
from harness.replies.draft import Attempt
from harness.replies.faults import Unreadable

_LONGEST = 200_000
_PART = re.compile(
    r"""\"{3}(?:[^\\]|\\.)*?\"{3}|'{3}(?:[^\\]|\\.)*?'{3}|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[][(){}"']""", re.DOTALL
)
_JSON_WORDS = {"true": True, "false": False, "null": None}
_NAMESPACES = ("default_api", "functions", "tools")


def python_calls(text: str, start: int) -> tuple[list[Attempt], int]:
    """The calls in the expression that starts here, and where it ends."""
    end = _end(text, start)
    try:
        with warnings.catch_warnings(action="error"):  # a doubtful escape has no single reading
            tree = ast.parse(text[start:end].strip(), mode="eval").body
        return [_call(node) for node in (tree.elts if isinstance(tree, ast.List) else [tree])], end
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Unreadable("call_in_content") from None


def _end(text: str, start: int) -> int:
    depth = 0
    for part in _PART.finditer(text, start, start + _LONGEST):
        if part[0] in ('"', "'"):
            break
        if part[0] in ("(", "[", "{"):
            depth += 1
        elif part[0] in (")", "]", "}"):
            depth -= 1
        if depth == 0:
            return part.end()
        if depth > loose_json.MAX_DEPTH:
            raise Unreadable("too_large")
    raise Unreadable("truncated")


def _call(node: ast.expr) -> Attempt:
    match node:
        case ast.Call(func=ast.Name("print"), args=[ast.Call() as inner], keywords=[]):
            return _call(inner)
        case ast.Call(func=ast.Name(name)) | ast.Call(func=ast.Attribute(ast.Name(name), "call")):
            return Attempt(name, _arguments(node))
        case ast.Call(func=ast.Attribute(ast.Name(namespace), name)) if namespace in _NAMESPACES:
            return Attempt(name, _arguments(node))
    raise ValueError("not a call")


def _arguments(call: ast.Call) -> Any:
    if len(call.args) == 1 and not call.keywords:
        return _literal(call.args[0])
    named = {keyword.arg: _literal(keyword.value) for keyword in call.keywords}
    if call.args or None in named or len(named) < len(call.keywords):
        raise ValueError("not one value for each name")
    return named


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Name(word) if word in _JSON_WORDS:
            return _JSON_WORDS[word]
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
        case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) and type(key.value) is str for key in keys):
            found = {_literal(key): _literal(value) for key, value in zip(keys, values, strict=True) if key}
            if len(found) == len(keys):
                return found
        case ast.Constant() | ast.UnaryOp():
            value = ast.literal_eval(node)
            if isinstance(value, str | int | float | None):
                json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # raises unless it can be stored
                return value
    raise ValueError("not JSON data")
