"""Places in a JSON reply, such as `command.name`."""

from copy import deepcopy
from typing import Any

from harness.replies.faults import Unreadable


def lookup(data: Any, path: str, default: Any = None) -> Any:
    for key in path.split("."):
        if isinstance(data, dict) and key in data:
            data = data[key]
        elif isinstance(data, list) and key.isdecimal() and int(key) < len(data):
            if len(data) > int(key) + 1 and isinstance(data[-1], dict):
                raise Unreadable("two_calls")
            data = data[int(key)]
        else:
            return default
    return data


def nested(fields: dict[str, Any]) -> Any:
    """An object from dotted paths. A step that is a number is a place in a list."""
    root: dict[str, Any] = {}
    for path, value in fields.items():
        *parents, last = path.split(".")
        holder = root
        for key in parents:
            if not isinstance(holder.get(key), dict):
                holder[key] = _Parent()
            holder = holder[key]
        holder[last] = deepcopy(value)
    return _with_lists(root)


class _Parent(dict[str, Any]):
    pass


def _with_lists(holder: dict[str, Any]) -> Any:
    built = {key: _with_lists(value) if isinstance(value, _Parent) else value for key, value in holder.items()}
    return list(built.values()) if isinstance(holder, _Parent) and all(map(str.isdecimal, built)) else built
