"""State is never changed in place, so that episodes can share the starting one and a trace can keep old values."""

from itertools import takewhile, zip_longest
from typing import Any

from harness.core.errors import BadFile
from harness.core.json_data import settled
from harness.core.trace import Change
from harness.project.rules import Rule
from harness.templates.compiled import Context

State = dict[Any, Any]


def apply(rule: Rule, context: Context) -> tuple[State, list[Change]]:
    """The state after a rule's `set`. Every path and value reads the state from before the rule."""
    state, changes = context["state"], []
    for path, value in rule.set.items():
        after = value(context)
        try:
            keys = settled(path.keys(context))
            state, before = _with(state, keys, after)
        except Exception as error:  # a path holds users' expressions
            problem = f"there is no {error}" if isinstance(error, KeyError) else str(error)
            raise BadFile(path.where, f'this path cannot be set: {problem}. Guard the rule with "when".') from error
        changes += differences(before, after, tuple(keys))
    return state, changes


def _with(holder: Any, keys: list[Any], value: Any) -> tuple[Any, Any]:
    key, *deeper = keys
    if not isinstance(holder, dict | list):
        raise TypeError(f"{holder!r} has no parts")
    copy = holder.copy()
    if deeper:
        copy[key], before = _with(holder[key], deeper, value)
    else:
        copy[key], before = value, holder.get(key) if isinstance(holder, dict) else holder[key]
    return copy, before


def differences(before: Any, after: Any, path: tuple[Any, ...] = ()) -> list[Change]:
    """The innermost places that differ, so that a trace grows with a change and not with the state."""
    if before is after or before == after:
        return []
    if isinstance(before, dict) and isinstance(after, dict):
        keys = dict.fromkeys([*before, *after])
        return [change for key in keys for change in differences(before.get(key), after.get(key), (*path, key))]
    if isinstance(before, list) and isinstance(after, list):
        return _differences_of_lists(before, after, path)
    return [Change(".".join(map(str, path)), before, after)]


def _differences_of_lists(before: list[Any], after: list[Any], path: tuple[Any, ...]) -> list[Change]:
    """An item that is added or removed does not count as a change of all that follow it."""
    start = _same_at_start(before, after)
    kept = _same_at_start(before[start:][::-1], after[start:][::-1])
    pairs = zip_longest(before[start : len(before) - kept], after[start : len(after) - kept])
    return [change for index, pair in enumerate(pairs, start) for change in differences(*pair, (*path, index))]


def _same_at_start(one: list[Any], other: list[Any]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))
