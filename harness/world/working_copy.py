"""A state that a Python tool may change in place. Only the parts that it reaches are copied."""

import itertools
import operator
from collections.abc import ItemsView, Iterator, ValuesView
from typing import Any

from harness.core.json_data import as_text, settled
from harness.world.state import Derived

_ABSENT = object()
_SHORT = 500  # items


def working_copy(value: Any) -> Any:
    return _Dict(value) if type(value) in (dict, Derived) else _List(value) if type(value) is list else value


def frozen(value: Any) -> Any:
    """As plain data again. Every part that did not change is the very object that it was."""
    if isinstance(value, _Dict):
        base, reached = value.base, {key: frozen(dict.get(value, key)) for key in value.touched if key in value}
        changes = {
            key if type(key) is int else as_text(key): item
            for key, item in reached.items()
            if key in value.removed or base.get(key, _ABSENT) is not item
        }
        return Derived(base, changes, value.removed) if changes or value.removed else base
    if isinstance(value, _List):
        items = [item if id(item) in value.shared else frozen(item) for item in list.__iter__(value)]
        return value.base if len(items) == len(value.base) and all(map(operator.is_, items, value.base)) else items
    if isinstance(value, dict):
        return {key if type(key) is int else as_text(key): frozen(item) for key, item in value.items()}
    return list(map(frozen, value)) if isinstance(value, list | tuple) else settled(value)


class _Values(ValuesView[Any]):
    def __reversed__(self) -> Iterator[Any]:
        yield from reversed(list(self))


class _Items(ItemsView[Any, Any]):
    def __reversed__(self) -> Iterator[Any]:
        yield from reversed(list(self))


class _Dict(dict[Any, Any]):
    """Every way to a value leads through `__getitem__`, which swaps a shared one for a copy.

    Every change leads through `__setitem__` or `__delitem__`.
    """

    __slots__ = ("base", "removed", "touched")

    def __init__(self, base: dict[Any, Any]) -> None:
        super().__init__(base)
        self.base = base
        self.touched: dict[Any, None] = {}
        self.removed: set[Any] = set()

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        self.touched[key] = None

    def __delitem__(self, key: Any) -> None:
        super().__delitem__(key)
        self.touched.pop(key, None)
        self.removed.add(key)

    def update(self, *others: Any, **named: Any) -> None:
        for key, value in dict(*others, **named).items():
            self[key] = value

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        self.update(other)
        return self

    def clear(self) -> None:
        for key in list(self):
            del self[key]

    def __getitem__(self, key: Any) -> Any:
        value = super().__getitem__(key)
        if type(value) in (dict, Derived, list) and self.base.get(key) is value:
            value = self[key] = working_copy(value)
        return value

    def __iter__(self) -> Iterator[Any]:
        return super().__iter__()  # being overridden, it keeps dict(x) and {**x} from reading the values directly

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: Any, *default: Any) -> Any:
        if key not in self:
            return super().pop(key, *default)
        value = self[key]
        del self[key]
        return value

    def popitem(self) -> tuple[Any, Any]:
        key = next(reversed(self), None)
        return key, self.pop(key)

    def values(self) -> Any:
        return _Values(self)

    def items(self) -> Any:
        return _Items(self)

    def __reduce__(self) -> Any:
        return dict, (dict(self),)

    def __deepcopy__(self, memo: Any) -> Any:
        return working_copy(frozen(self))


class _List(list[Any]):
    def __init__(self, base: list[Any]) -> None:
        super().__init__(base)
        self.base, self.shared = base, set(map(id, base))
        # heapq reads items directly, so they are copied at once. A long table is spared: mappings cannot be ordered.
        if len(base) <= _SHORT or type(base[0]) is list:
            self.copy()

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[at] for at in range(len(self))[place]]
        value = super().__getitem__(place)
        if type(value) in (dict, Derived, list) and id(value) in self.shared:
            value = self[place] = working_copy(value)
        return value

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in itertools.takewhile(lambda at: at < len(self), itertools.count()))

    def __reversed__(self) -> Iterator[Any]:
        return (self[at] for at in reversed(range(len(self))))

    def pop(self, place: Any = -1) -> Any:
        value = self[place]
        del self[place]
        return value

    def copy(self) -> Any:
        return self[:]

    def __add__(self, other: Any) -> Any:
        return [*self, *other]

    def __radd__(self, other: Any) -> Any:
        self.copy()  # which swaps every item, so that the other list may read them directly
        return NotImplemented

    def __mul__(self, times: Any) -> Any:
        return self[:] * times

    __rmul__ = __mul__

    def __reduce__(self) -> Any:
        return list, (self[:],)

    def __deepcopy__(self, memo: Any) -> Any:
        return working_copy(frozen(self))
