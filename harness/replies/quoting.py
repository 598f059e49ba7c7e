"""Tells markup that a model used from markup that it only shows, as when it is asked what a call looks like."""

import re

_CODE = re.compile(r"(?P<fence>```(?!tool_c).*?```)|(?<!`)`[^`\n]+`(?!`)", re.DOTALL)
_SHOWS = re.compile(
    r"\b(?:example|e\.g|for instance|syntax|format(?:s|ted)?|markup|notation|template|sample|snippet|special tokens?"
    r"|looks? like|like (?:this|so)|is written|writes|would (?:be|look|write|emit|send)|emits|verbatim)\b",
    re.IGNORECASE,
)
_ACTS = re.compile(
    r"\b(?:I['’]ll|I will|I['’]m going to|I need to|let me|let['’]s) (?:now |first |just )?+"
    r"(?!show|explain|give|write|describe|illustrate|demonstrate|quote|know|break|walk)",
    re.IGNORECASE,
)
_ASKS_TO_SEE = re.compile(r"\b(?:syntax|markup|notation|special tokens?|verbatim)\b", re.IGNORECASE)


def without_code(text: str) -> str:
    """Code spans and fences become spaces, so that all else keeps its place."""
    return _CODE.sub(lambda found: " " * len(found[0]), text) if "`" in text else text


def explains(prose: str, task: str) -> bool:
    """Whether the prose, or the task that it answers, is about how something is written."""
    return bool(_SHOWS.search(prose) or _ASKS_TO_SEE.search(task)) and not _ACTS.search(prose)


def without_quotes(text: str, task: str) -> str:
    """Quoted code becomes spaces. Models also put a real call in a fence, so a fence counts only in an explanation."""
    if "`" not in text:
        return text
    prose = without_code(text)
    if explains(prose, task):
        return prose
    if _ACTS.search(prose) or not re.search(r"\w", prose):
        return text
    return _CODE.sub(lambda found: found["fence"] or " " * len(found[0]), text)
