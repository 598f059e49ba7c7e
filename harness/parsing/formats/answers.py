"""Formats that call no tool: plain text, the reply as it came, one JSON object, and the name of a choice."""

import re
from collections.abc import Iterator
from typing import Any

from harness.common.json_data import to_json
from harness.config.role import RoleSettings
from harness.config.tools import ToolDef
from harness.parsing import schemas
from harness.parsing.calls import Draft
from harness.parsing.format import Format, lookup, nested
from harness.parsing.loose_json import Unreadable
from harness.parsing.reasoning import without_thoughts
from harness.parsing.samples import fitting
from harness.parsing.surroundings import find_objects, objects_with_keys
from harness.types import Finish, Message, Reply, from_assistant


class TextFormat(Format):
    name = "text"
    finishes = ("label", "word", "text")
    default_finish = {"text": True}

    @property
    def may_just_talk(self) -> bool:
        return True

    def extract(self, reply: Reply, draft: Draft) -> None:
        draft.prose = without_thoughts(reply.text, draft.repairs)


class VerbatimFormat(Format):
    """Any reply is the final answer just as it came, even an empty or a cut-off one, or else its native calls are."""

    name = "verbatim"
    reads_any_reply = True

    def extract(self, reply: Reply, draft: Draft) -> None:
        calls = [call.as_data() for call in reply.calls]
        draft.finish = Finish(dict(reply.message) if calls and reply.text else calls or reply.text)


class ObjectFormat(Format):
    """The object is the final answer, or else its field at `finish.value`."""

    name = "object"
    has_fields = has_schema = takes_own_schema = True

    def __init__(self, role: RoleSettings, tools: list[ToolDef]) -> None:
        super().__init__(role, tools)
        given = self.reply.json_schema
        self._own = None if given is None else schemas.own_schema(given, self.reply.at("schema"))

    def extract(self, reply: Reply, draft: Draft) -> None:
        text = without_thoughts(reply.text, draft.repairs)
        objects = find_objects(text, self._is_whole, draft.repairs)
        if len(objects) != 1:
            raise Unreadable("two_calls" if objects else "prose_only" if text.strip() else "empty_reply")
        [data] = objects
        if not self._is_whole(data) and len(data) == 1 and self._is_whole(inner := next(iter(data.values()))):
            draft.repairs.append("extra_wrapper")
            data = inner
        if missing := self._missing(data):
            raise Unreadable("missing_field", ", ".join(missing))
        if self._own:
            data = self._own.fitted(data)
        draft.finish = Finish(lookup(data, self.finish.value) if self.finish.value else data)

    def _is_whole(self, data: Any) -> bool:
        return not self._missing(data)

    def _missing(self, data: Any) -> list[str]:
        paths = dict.fromkeys((*self.reply.require, self.finish.value))
        return [path for path in paths if path and lookup(data, path) is None]

    def write_finish(self, value: Any, thought: str, fields: dict[str, Any]) -> Message:
        own = {self.finish.value: value} if self.finish.value else value if isinstance(value, dict) else {}
        data = nested(self.reply.require | own | fields)
        return from_assistant(to_json(fitting(self._own.schema, data) if self._own else data))

    def examples_in(self, prompt: str) -> Iterator[str]:
        return objects_with_keys(prompt, (*self.reply.require, self.finish.value))

    def options(self) -> dict[str, Any]:
        if self._own and (self.reply.constrain == "schema" or "constrain" not in self.reply.model_fields_set):
            return self._own.options
        if self.reply.constrain != "schema":
            return super().options()
        return schemas.response_format(
            nested(({self.finish.value: ""} if self.finish.value else {}) | self.reply.require)
        )


class NameFormat(Format):
    """Any text that names exactly one of the role's choices, and not to refuse it. The final answer is that name."""

    name = "name"

    @property
    def any_answer(self) -> Any:
        return next(iter(self.tools.values())).target

    def extract(self, reply: Reply, draft: Draft) -> None:
        text = without_thoughts(reply.text, draft.repairs)
        spellings = {name: re.escape(name).replace("_", r"(?:\\?_| )") for name in self.tools}
        named = [name for name, spelling in spellings.items() if re.search(rf"(?i)(?<!\w){spelling}(?!\w)", text)]
        if len(named) != 1 or re.search(rf"(?i)(?:\bnot|n't|\bnever)\W+(?:the\W+)?{spellings[named[0]]}", text):
            raise Unreadable("no_single_choice" if text.strip() else "empty_reply")
        draft.finish = Finish(self.tools[named[0]].target)

    def write_finish(self, value: Any, thought: str, fields: dict[str, Any]) -> Message:
        return from_assistant(next((name for name, tool in self.tools.items() if tool.target == value), str(value)))
