"""Defines `like` and `mentioning`, which look for a text or a number however a model chose to write it."""

import math
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

from harness.common.json_data import as_text

_PLAIN = str.maketrans(
    {
        **dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u2032\u00b4", "'"),
        **dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb\u2033", '"'),
        **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-"),
        **dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"),  # invisible
    }
)
_CURRENCY = "$€£¥₹"
_GROUP_MARK = "[,'\u2019\u00a0\u202f\u2009]"
_NUMBER = re.compile(
    rf"""(?P<sign>
        (?<![\w)%-])[-\u2010-\u2013\u2212](?:[A-Z]{{0,3}}[{_CURRENCY}]\s?)?
      | \b(?i:minus|negative)\ [{_CURRENCY}]?
    )?
    (?<![\w.])(?:
        (?P<european>[1-9]\d{{0,2}}(?:(?:\.\d{{3}})+,\d+|(?:\.\d{{3}}){{2,}}(?!\.?\d)))
      | (?P<grouped>[1-9]\d{{0,2}}(?:(?:{_GROUP_MARK}\d{{3}})+|(?:,\d\d)+,\d{{3}})(?!\d)(?:\.\d+)?)
      | (?P<spaced>[1-9]\d{{0,2}}(?:\ \d{{3}})+(?!\d)(?:\.\d+)?)
      | (?P<plain>(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{{1,3}}\b)?)
    )""",
    re.VERBOSE | re.ASCII,
)
_LATEX_MARK = re.compile(r"(?<=\d)(?:\\*\{([,.])\}|(,)\\+!\ ?|\\+[,;:]\ ?)(?=\d)")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")


class BadTest(Exception):
    """Reports a test that is wrong whatever the answer, and so a mistake of the scenario."""


class EmptyWanted(BadTest):
    def __str__(self) -> str:
        return "this looks for an empty text, which any answer holds. Fill in the case's value."


def like(value: Any, *texts: Any, chosen_by_model: bool = False) -> bool:
    """Returns whether the value contains any of the texts, whatever the case, spacing and typography.

    An empty text that the model chose is no mistake of the scenario. It matches nothing.
    """
    patterns = [None if text is None else _loosely(as_text(text)) for text in texts]
    if None in patterns and not chosen_by_model:
        raise EmptyWanted
    if value is None:
        return False
    folded = _folded(as_text(value))
    return any(pattern.search(folded) for pattern in patterns if pattern)


def _folded(text: str) -> str:
    return (text if text.isascii() else unicodedata.normalize("NFKC", text.translate(_PLAIN))).casefold()


@lru_cache(maxsize=4096)
def _loosely(text: str) -> re.Pattern[str] | None:
    if not (words := _folded(text).split()):
        return None
    joined = r"\s*".join(map(re.escape, words))
    # Spaces inside a word count only for whole words, or "in order" would be like "no".
    split = r"\s*".join(map(re.escape, "".join(words)))
    return re.compile(rf"{joined}|(?<!\w){split}(?!\w)")


def mentioning(value: Any, wanted: Any, *, chosen_by_model: bool = False) -> bool:
    """Returns whether the value holds a number, however it is written, or else a text. "18" does not hold 8."""
    number = as_wanted_number(wanted)
    if number is None:
        return like(value, wanted, chosen_by_model=chosen_by_model)
    text = "" if value is None else _without_latex(as_text(value).replace("\\n", " "))
    if isinstance(wanted, str) and "," in wanted:  # a decimal comma, which is read only where it is looked for
        text = re.sub(rf"(?<![\d.,]){re.escape(wanted.strip())}(?![.,]?\d)", str(number), text)
    return any(_is_same(found, number) for match in _NUMBER.finditer(text) for found in _readings(match))


def stating(value: Any, wanted: Any) -> bool:
    """Returns whether the value holds a number, or else a text as whole words. "I know" does not state "no"."""
    if as_wanted_number(wanted) is not None or not like(value, wanted):
        return mentioning(value, wanted)
    words = r"\s*".join(map(re.escape, _folded(as_text(wanted)).split()))
    return bool(re.search(rf"(?<![a-z0-9]){words}(?![a-z0-9])", _folded(as_text(value))))


def as_wanted_number(wanted: Any) -> Decimal | None:
    """Returns the wanted value as a number, or None. A table's cell is text, even where it holds a number."""
    if isinstance(wanted, int | float):
        return Decimal(wanted)
    if not isinstance(wanted, str):
        return None
    text = _without_latex(wanted).strip().lstrip(f"+{_CURRENCY}").rstrip(f"% {_CURRENCY}")
    if match := _NUMBER.fullmatch(text):
        return next(_readings(match))
    return Decimal(text.replace(",", ".")) if _DECIMAL_COMMA.fullmatch(text) else None


def numbers_in(text: str) -> list[Decimal]:
    return list(dict.fromkeys(next(_readings(match)) for match in _NUMBER.finditer(_without_latex(text))))


def _without_latex(text: str) -> str:
    r"""Writes 1{,}250 and 1\,250 with plain marks, and \$ as $."""
    return _LATEX_MARK.sub(lambda found: found[1] or found[2] or "\N{THIN SPACE}", text).replace("\\$", "$")


def _readings(match: re.Match[str]) -> Iterator[Decimal]:
    sign = "-" if match["sign"] else ""
    if match["european"]:
        yield Decimal(sign + match["european"].replace(".", "").replace(",", "."))
    else:
        yield Decimal(sign + (match["plain"] or re.sub(r"[^\d.]", "", match["grouped"] or match["spaced"])))
    if match["spaced"] and " 0" not in match["spaced"]:  # "2 500 ml bottles" may be two numbers
        yield from map(Decimal, (sign + match["spaced"]).split())


def _is_same(found: Decimal, wanted: Decimal) -> bool:
    """Fractions may differ by a float's rounding. Whole numbers, which may be long ids, may not."""
    if wanted == wanted.to_integral_value():
        return found == wanted
    return math.isclose(found, wanted)
