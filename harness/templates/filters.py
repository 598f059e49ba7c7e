"""The filters and tests that templates and expressions get beyond Jinja's own."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from harness.core.json_data import JSON_TYPES, as_text, settled

_REPEAT_WORDS = 8


def tokens(value: Any) -> int:
    """An estimate that is the same on every machine: four characters a token, and four tokens a message."""
    value = settled(value)
    if isinstance(value, list):
        return sum(map(tokens, value))
    if isinstance(value, dict) and "messages" in value:
        return tokens(value["messages"])
    if isinstance(value, dict) and "role" in value:
        return 4 + sum(tokens(as_text(part)) for key, part in value.items() if key != "role" and part)
    return -(-len(as_text(value)) // 4)


def last_within(items: Sequence[Any], budget: int) -> list[Any]:
    """The longest tail of the items that fits in a number of tokens."""
    start = len(items)
    while start and (budget := budget - tokens(items[start - 1])) >= 0:
        start -= 1
    return list(items[start:])


def repeated(messages: Iterable[Mapping[str, Any]]) -> float:
    """The share of a request's words that lie in a run of eight which an earlier message already held."""
    earlier: set[tuple[str, ...]] = set()
    total = again = 0
    for message in messages:
        words = re.findall(r"\w+", message.get("content") or "")
        runs = [tuple(words[start : start + _REPEAT_WORDS]) for start in range(len(words) - _REPEAT_WORDS + 1)]
        again += len({start + step for start, run in enumerate(runs) if run in earlier for step in range(len(run))})
        total += len(words)
        earlier.update(runs)
    return again / total if total else 0.0


def fits(value: Any, shape: Any) -> bool:
    """Whether a value has a shape such as "number", "string[]", ["number"] or {"name": "string"}.

    A model may have written the shape, so one that cannot be understood asks for nothing.
    """
    shape = settled(shape)
    if isinstance(shape, str) and shape.endswith("[]"):
        shape = [shape[:-2]]
    if isinstance(shape, list):
        return isinstance(value, list) and all(fits(item, part) for item in value for part in shape[:1])
    if isinstance(shape, dict) and not isinstance(shape.get("type"), str):
        return isinstance(value, dict) and all(key in value and fits(value[key], part) for key, part in shape.items())
    name = str(shape["type"] if isinstance(shape, dict) else shape).strip().lower()
    return name not in JSON_TYPES or (dict if isinstance(value, dict) else type(value)) in JSON_TYPES[name]
