"""What free text can hold in any format: a label, a stop word, or a call that was meant for another channel."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

from harness.replies.draft import Attempt
from harness.replies.faults import Unreadable
from harness.replies.surroundings import Untyped, find_objects, one_value

ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "action_input", "tool_input")
NAME_KEYS = ("name", "tool", "function", "action", "tool_name")
_HAS_ARGUMENTS = re.compile(rf"""["'](?:{"|".join(ARGUMENT_KEYS)})["']\s*:""")
_FUNCTION = re.compile(r"<function=([^<>\n]{1,200})>")
_TAG = re.compile(
    r"<function=(?P<name>[^<>\n]{1,200})>|<tool_call>|<(?P<think>think|thinking)>|(?P<result><tool_response>|^Observation:)",
    re.MULTILINE,
)
_PARAMETER = re.compile(r"\s*+<parameter=([^<>\n]{1,200})>\n?")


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


def calls_in_content(text: str, tools: Collection[str], repairs: list[str]) -> list[Attempt]:
    """Calls written the way models are trained to write native ones."""
    if _FUNCTION.search(text):
        return _tagged_calls(text, repairs)
    tagged = "<tool_call>" in text
    if not tagged and not ("{" in text and (_HAS_ARGUMENTS.search(text) or any(f'"{t}"' in text for t in tools))):
        return []
    around: list[str] = []
    objects = find_objects(text, lambda data: _as_attempt(data, tools) is not None, around)
    attempts = [attempt for data in objects if (attempt := _as_attempt(data, tools))]
    if tagged and (not attempts or text.count("<tool_call>") > len(attempts)) and "invented_observation" not in around:
        raise Unreadable("call_in_content")
    if len(attempts) > 1 and not tagged:
        raise Unreadable("two_calls")
    if attempts:
        repairs += [kind for kind in around if not (tagged and kind == "trailing_junk")]
    return attempts


def _as_attempt(data: dict[str, Any], tools: Collection[str]) -> Attempt | None:
    if isinstance(data.get("function"), dict):
        data = data["function"]
    names = [data[key] for key in NAME_KEYS if isinstance(data.get(key), str)]
    args = [data[key] for key in ARGUMENT_KEYS if key in data]
    if len(names) == 1 and (len(args) == 1 or (len(data) == 1 and names[0] in tools)):
        return Attempt(names[0], args[0] if args else None)
    return None


def _tagged_calls(text: str, repairs: list[str]) -> list[Attempt]:
    attempts: list[Attempt] = []
    position = wrappers = 0
    while found := _TAG.search(text, position):
        position = found.end()
        if found["think"]:
            repairs.append("think_tags")
            position = end if (end := text.find(f"</{found['think']}>", position)) >= 0 else len(text)
        elif found["result"]:
            if attempts:
                repairs.append("invented_observation")
                break
        elif not found["name"]:
            wrappers += 1
        else:
            if (position := text.find("</function>", position)) < 0:
                raise Unreadable("truncated")
            body = text[found.end() : position]
            args = _parameters(body) if _PARAMETER.match(body) else one_value(body, repairs) if body.strip() else None
            attempts.append(Attempt(found["name"].strip("\"' "), args))
    if wrappers > len(attempts):  # one holds a call in another form, or was cut off
        raise Unreadable("call_in_content")
    return attempts


def _parameters(body: str) -> dict[str, Any]:
    args: dict[str, Any] = {}
    position = 0
    while opening := _PARAMETER.match(body, position):
        end = body.find("</parameter>", opening.end())
        value = body[opening.end() : end]
        if end < 0 or opening[1] in args or "<parameter=" in value:
            raise Unreadable("call_in_content")
        args[opening[1]] = Untyped(value.removesuffix("\n"))
        position = end + len("</parameter>")
    if body[position:].strip():
        raise Unreadable("call_in_content")
    return args
