"""State is never changed in place, so that episodes can share the starting one and a trace can keep old values."""

from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import takewhile, zip_longest
from typing import Any

from harness.core.errors import BadFile
from harness.core.json_data import preview, settled
from harness.core.trace import Change
from harness.project.rules import Rule
from harness.templates.compiled import Context

State = dict[Any, Any]


class Derived(dict[Any, Any]):
    """A changed copy that knows in which keys it may differ from its origin, so that none need be searched for."""

    __slots__ = ("changed", "origin")

    def __init__(self, base: dict[Any, Any], changes: dict[Any, Any], removed: Collection[Any] = ()) -> None:
        super().__init__(base)
        for key in removed:
            self.pop(key, None)
        self.update(changes)
        self.origin: dict[Any, Any] = getattr(base, "origin", base)
        self.changed: dict[Any, None] = dict.fromkeys([*getattr(base, "changed", ()), *removed, *changes])


def _keys_that_may_differ(one: dict[Any, Any], other: dict[Any, Any]) -> Iterable[Any]:
    if getattr(one, "origin", one) is getattr(other, "origin", other):
        return dict.fromkeys([*getattr(one, "changed", ()), *getattr(other, "changed", ())])
    return () if one == other else dict.fromkeys([*one, *other])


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
    if not isinstance(holder, (dict, list)):
        raise TypeError(f"{holder!r} has no parts")
    if deeper:
        value, before = _with(holder[key], deeper, value)
    else:
        before = holder.get(key) if isinstance(holder, dict) else holder[key]
    if isinstance(holder, dict):
        return Derived(holder, {key: value}), before
    copy = holder.copy()
    copy[key] = value
    return copy, before


def differences(before: Any, after: Any, path: tuple[Any, ...] = ()) -> list[Change]:
    """The innermost places that differ, so that a trace grows with a change and not with the state."""
    if before is after:
        return []
    if isinstance(before, dict) and isinstance(after, dict):
        keys = _keys_that_may_differ(before, after)
        return [change for key in keys for change in differences(before.get(key), after.get(key), (*path, key))]
    if before == after:
        return []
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


_NOTHING = object()


def mismatches(found: Any, wanted: Any, ignored: list[list[str]], path: tuple[str, ...] = ()) -> Iterator[str]:
    """Where a state differs from the wanted one, in words."""
    if found is wanted or any(_is_path(path, globs) for globs in ignored):
        return
    if isinstance(found, dict) and isinstance(wanted, dict):
        for key in _keys_that_may_differ(wanted, found):
            yield from mismatches(found.get(key, _NOTHING), wanted.get(key, _NOTHING), ignored, (*path, str(key)))
    elif found == wanted:
        return
    elif isinstance(found, list) and isinstance(wanted, list):
        for index, (one, other) in enumerate(zip_longest(found, wanted, fillvalue=_NOTHING)):
            if one is not other:
                yield from mismatches(one, other, ignored, (*path, str(index)))
    else:
        is_, should = ("absent" if value is _NOTHING else preview(value, 80) for value in (found, wanted))
        yield f"{'.'.join(path)} is {is_}, and should be {should}"


def _is_path(path: tuple[str, ...], globs: list[str]) -> bool:
    return len(path) == len(globs) and all(map(fnmatchcase, path, globs))
