"""What free text can hold in any format: a label, or a stop word."""

import re
from collections.abc import Iterator
from functools import cache


@cache
def keyword_pattern(*words: str) -> re.Pattern[str]:
    """Any of the words at the start of a line, with a colon, a step number or Markdown around it."""
    choices = "|".join(re.escape(word.removesuffix(":")).replace(r"\ ", "[ _]") for word in words)
    return re.compile(
        rf"^(?P<marks>[ \t*#_]{{0,8}})(?P<word>{choices})(?: ?\d{{1,4}})?[*_]{{0,3}} ?:"
        r"(?P<after>(?<![*_]:)\*{2}(?=\s))?",
        re.MULTILINE | re.IGNORECASE,
    )


def outside_fences(pattern: re.Pattern[str], text: str, start: int = 0) -> Iterator[re.Match[str]]:
    fences, counted = 0, start
    for found in pattern.finditer(text, start):
        fences += text.count("```", counted, found.start())
        counted = found.start()
        if fences % 2 == 0:
            yield found


def after_label(text: str, label: str, repairs: list[str]) -> str | None:
    found = next(outside_fences(keyword_pattern(label), text), None)
    if found and (found["marks"].strip() or found["word"] != label.removesuffix(":")):
        repairs.append("bold_keywords")
    return text[found.end() :].strip() if found else None


@cache
def _stop_word(word: str) -> re.Pattern[str]:
    marked = rf"\**{re.escape(word)}[*.!]{{0,4}}"
    return re.compile(rf"^[ \t]{{0,8}}{marked}[ \t]*+$|(?<=[.!?)\d]) {{1,3}}{marked}\s*+\Z", re.MULTILINE)


def around_stop_word(text: str, word: str) -> str | None:
    """The rest of the text, if the word has a line to itself or follows the last sentence."""
    found = next(outside_fences(_stop_word(word), text), None)
    return (text[: found.start()] + text[found.end() :]).strip() if found else None
