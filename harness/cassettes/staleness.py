"""Shows how a request differs from its recording."""

import difflib
import json
import re
from itertools import takewhile
from typing import Any

from harness.common.json_data import as_text
from harness.common.redaction import redacted

NO_RECORDING = "there is no recording"
_MOST_LINES = 12
_WIDTH = 200


def diff(before: dict[str, Any], now: dict[str, Any]) -> tuple[str, ...]:
    changes = list(
        difflib.unified_diff(request_lines(redacted(before)), request_lines(redacted(now)), n=0, lineterm="")
    )[2:]
    marked = [(line[0], line[1:]) for line in changes if not line.startswith("@@")]
    removed, added = (next((text for sign, text in marked if sign == side), "") for side in "-+")
    # A long line is shown from just before the place where it changed.
    same = next(
        (at for at, pair in enumerate(zip(removed, added, strict=False)) if pair[0] != pair[1]),
        min(len(removed), len(added)),
    )
    lines = [f"{sign} {_excerpt(text, same if text in (removed, added) else 0)}" for sign, text in marked]
    if len(lines) > _MOST_LINES:
        return (*lines[:_MOST_LINES], f"  ... and {len(lines) - _MOST_LINES} more lines")
    return tuple(lines)


def _excerpt(text: str, at: int) -> str:
    start = max(0, at - 60) if len(text) > _WIDTH else 0
    before = "..." if start else ""
    after = "..." if len(text) > start + _WIDTH else ""
    return before + text[start : start + _WIDTH] + after


def request_lines(request: dict[str, Any]) -> list[str]:
    lines = []
    for key, value in sorted(request.items(), key=lambda item: (item[0] in ("messages", "input", "contents"), item[0])):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and isinstance(item.get("parts"), list):  # as Gemini has it
                lines.append(f"[{item.get('role', key)}]")
                lines += [line for part in item["parts"] for line in as_text(_only_text(part)).split("\n")]
            elif isinstance(item, dict) and "role" in item:
                rest = {name: part for name, part in item.items() if name not in ("role", "content", "type")}
                lines += [f"[{item['role']}]", *str(item.get("content") or "").split("\n")]
                lines += [json.dumps(rest, ensure_ascii=False)] if rest else []
            else:
                lines.append(f"{key}: {json.dumps(item, ensure_ascii=False)}")
    return lines


def _only_text(part: Any) -> Any:
    return part["text"] if isinstance(part, dict) and list(part) == ["text"] else part


def mask_for(changes: tuple[str, ...]) -> str | None:
    """Returns a pattern for the first word that differs, if that looks like an id or a time."""
    old, new = (next((line for line in changes if line.startswith(sign)), "").split()[1:] for sign in "-+")
    for pair in zip(old, new, strict=False):
        if pair[0] != pair[1]:
            if not all(re.search(r"\d", word) for word in pair):
                return None
            shared = "".join(one for one, _ in takewhile(lambda both: both[0] == both[1], zip(*pair, strict=False)))
            head = re.sub(r"\w*$", "", re.split(r"\d", shared)[0])
            before = "" if head else " ".join(old[: old.index(pair[0])][-1:]) + " "
            return re.escape((before + head).lstrip()).replace("\\ ", " ").replace("\\-", "-") + r"[\w:.+-]+"
    return None
