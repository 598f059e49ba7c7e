"""Calls written as a JSON object with a name and arguments: bare, or in the <tool_call> tags of Hermes."""

import re
from collections.abc import Collection
from typing import Any

from harness.replies.draft import Attempt
from harness.replies.faults import Unreadable
from harness.replies.surroundings import find_objects

ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "action_input", "tool_input")
NAME_KEYS = ("name", "tool", "function", "action", "tool_name")
_HAS_ARGUMENTS = re.compile(rf"""["'](?:{"|".join(ARGUMENT_KEYS)})["']\s*:""")


def json_calls(text: str, tools: Collection[str], repairs: list[str]) -> list[Attempt]:
    tagged = "<tool_call>" in text
    if not tagged and not ("{" in text and (_HAS_ARGUMENTS.search(text) or any(f'"{t}"' in text for t in tools))):
        return []
    around: list[str] = []
    objects = find_objects(text, lambda data: as_attempt(data, tools) is not None, around)
    attempts = [attempt for data in objects if (attempt := as_attempt(data, tools))]
    if tagged and (not attempts or text.count("<tool_call>") > len(attempts)) and "invented_observation" not in around:
        raise Unreadable("call_in_content")
    if len(attempts) > 1 and not tagged:
        raise Unreadable("two_calls")
    if attempts:
        repairs += [kind for kind in around if not (tagged and kind == "trailing_junk")]
    return attempts


def as_attempt(data: dict[str, Any], tools: Collection[str]) -> Attempt | None:
    if isinstance(data.get("function"), dict):
        data = data["function"]
    names = [data[key] for key in NAME_KEYS if isinstance(data.get(key), str)]
    keys = (*ARGUMENT_KEYS, "input") if names and names[0] in tools else ARGUMENT_KEYS
    args = [data[key] for key in keys if key in data]
    if len(names) == 1 and (len(args) == 1 or (len(data) == 1 and names[0] in tools)):
        return Attempt(names[0], args[0] if args else None)
    return None
