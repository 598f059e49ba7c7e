"""The filters and tests that templates and expressions get beyond Jinja's own."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from harness.core.json_data import JSON_TYPES, as_text, settled

_REPEAT_WORDS = 8
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")


@lru_cache(maxsize=4096)
def _loosely(text: str) -> re.Pattern[str]:
    words = text.casefold().split()
    joined = r"\s*".join(map(re.escape, words))
    # Spaces inside a word count only for whole words, or "in order" would be like "no".
    split = r"\s*".join(map(re.escape, "".join(words)))
    return re.compile(rf"{joined}|(?<!\w){split}(?!\w)")


def like(value: Any, *texts: Any) -> bool:
    """Whether the value contains any of the texts, whatever the case and spacing."""
    if value is None:
        return False
    folded = as_text(value).casefold()
    return any(_loosely(as_text(text)).search(folded) for text in texts)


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
    return name not in JSON_TYPES or type(value) in JSON_TYPES[name]


def mentioning(value: Any, wanted: Any) -> bool:
    """Whether the value holds a number, however it is written, or else a text. "18" does not hold 8."""
    if not isinstance(wanted, int | float):
        return like(value, wanted)
    found = _NUMBER.findall("" if value is None else as_text(value).replace("\\n", " "))
    return any(math.isclose(float(number.replace(",", "")), wanted) for number in found)
