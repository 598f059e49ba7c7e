"""State is never changed in place, so that episodes can share the starting one and a trace can keep old values."""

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
        if before != after:
            changes.append(Change(".".join(map(str, keys)), before, after))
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


def differences(before: State, after: State) -> list[Change]:
    keys = dict.fromkeys([*before, *after])
    return [Change(str(key), before.get(key), after.get(key)) for key in keys if before.get(key) != after.get(key)]
