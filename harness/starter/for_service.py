"""Works out the `http` of a service: its port, the fields of its request, and where its answer is."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from harness.common.errors import HarnessError
from harness.common.json_data import to_json
from harness.common.redaction import with_texts
from harness.starter.probe import ANSWER, TASK

WHOLE_RESPONSE = "{'response': response, 'events': events}"
_TASK_KEYS = (
    "message",
    "text",
    "query",
    "input",
    "prompt",
    "question",
    "content",
    "user_input",
    "user_message",
    "task",
)
_SESSION_KEYS = tuple(
    spelling for name in ("session", "thread", "conversation", "chat") for spelling in (f"{name}_id", f"{name}Id", name)
)
_TALK = "{{ history + [{'role': 'user', 'content': task}] }}"
_KIND_KEYS = ("type", "event", "kind")
Place = tuple[str | int, ...]


def as_templates(text: str) -> str:
    """Turns the {task} of a command line into {{ task }}."""
    return re.sub(r"\{\{? *(task|history|session|port|backend_url|mcp_url|base_url) *\}\}?", r"{{\1}}", text)


def spaced(text: str) -> str:
    return re.sub(r"\{\{(\w+)\}\}", r"{{ \1 }}", text)


def with_free_port(words: list[str], url: str) -> tuple[list[str], str]:
    """Puts {{ port }} for the URL's port wherever the command names it, so that several can run at once."""
    found = re.search(r"//[^/]*:(\d+)(?:/|$)", url)
    changed = [re.sub(rf"(?<![^:=]){found[1]}$", "{{ port }}", word) for word in words] if found else words
    if found and any("{{ port }}" in word for word in changed):
        url = url.replace(f":{found[1]}", ":{{ port }}", 1)
    return changed, url


def require_url(url: str) -> None:
    if urlsplit(url.replace("{{ port }}", "1")).scheme not in ("http", "https"):
        raise HarnessError("--url: give the whole address, as in http://127.0.0.1:8000/chat.")


def stated_body(text: str) -> Any:
    try:
        body = json.loads(text)
    except ValueError as error:
        raise HarnessError(f'--body: this is no JSON ({error}). Write it as in \'{{"text": "{{task}}"}}\'.') from None
    if "{task}" not in text.replace(" ", ""):
        raise HarnessError('--body: say where the user\'s message goes, as in \'{"text": "{task}"}\'.')
    return with_texts(body, lambda each: spaced(as_templates(each)))


def every_usual_field() -> dict[str, Any]:
    """Returns a body in which each field for the task has a text of its own, so a request shows which is read."""
    tasks = {key: f"{{{{ task }}}} ({key})" for key in _TASK_KEYS}
    talk = [{"role": "user", "content": "{{ task }} (messages)"}]
    return tasks | {"messages": talk} | dict.fromkeys((*_SESSION_KEYS, "user_id", "id"), "{{ session }}")


def body_from(sent: str, source: str) -> dict[str, Any] | None:
    """`sent` is what reached the model from `every_usual_field`. No request shows the session's, so the source must."""
    key = next((key for key in (*_TASK_KEYS, "messages") if f"{TASK} ({key})" in sent), None)
    if not key:
        return None
    named = [
        each
        for each in (*_SESSION_KEYS, "user_id")
        if re.search(rf"""["']{each}["']|\b{each}\b *[:,}}]|\.{each}\b""", source)
    ]
    named = [each for each in named if each.endswith(("_id", "Id"))] or named
    sessions = named or (["id"] if re.search(r"""["']id["']|\bid *:""", source) else [])
    task = {key: _TALK} if key == "messages" else {key: "{{ task }}"}
    return dict.fromkeys(sessions, "{{ session }}") | task


def answer_from(whole: Any) -> str | None:
    """Returns the expression that finds the scripted answer in a value of WHOLE_RESPONSE."""
    if not isinstance(whole, dict):
        return None
    if not whole["events"]:
        holding = [(len(text), path) for path, text in _texts_in(whole["response"]) if ANSWER in text]
        return _expression(whole["response"], min(holding, key=lambda each: each[0])[1]) if holding else None
    if _is_the_answer(each for each in whole["events"] if isinstance(each, str)):
        return "events | select('string') | join"
    objects = [each for each in whole["events"] if isinstance(each, dict)]
    start = "events" if len(objects) == len(whole["events"]) else "events | select('mapping')"
    for event in objects:
        key = next((key for key in _KIND_KEYS if all(key in each for each in objects)), None)
        alike = [dict(_texts_in(each)) for each in objects if not key or each[key] == event[key]]
        for path, _ in _texts_in(event):
            if _is_the_answer(each.get(path, "") for each in alike):
                chosen = f"{start} | selectattr('{key}', 'eq', {to_json(event[key])})" if key else start
                return f"{chosen} | map(attribute={'.'.join(map(str, path))!r}, default='') | select | join"
    return None


def _is_the_answer(pieces: Iterator[str]) -> bool:
    return "".join(pieces).strip() == ANSWER


def _texts_in(data: Any, path: Place = ()) -> Iterator[tuple[Place, str]]:
    if isinstance(data, str):
        yield path, data
    for key, value in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        yield from _texts_in(value, (*path, key))


def _expression(data: Any, path: Place) -> str:
    """The last of several messages is the answer, however many there come to be."""
    text = "response"
    for key in path:
        is_plain = isinstance(key, str) and key.isidentifier() and not hasattr(dict, key)
        text += f".{key}" if is_plain else f"[{to_json(-1 if key == len(data) - 1 else key)}]"
        data = data[key]
    return text
