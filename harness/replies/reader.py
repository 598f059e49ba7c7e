"""Applies a role's policy to what its format found: repair or refuse, finish or call."""

from dataclasses import dataclass, field
from typing import Any

from harness.core.errors import BadFile
from harness.core.json_data import settled
from harness.core.trace import Finish, Reply, Status
from harness.project.offers import Offer
from harness.project.role import RoleSettings
from harness.replies import prose
from harness.replies.answer_formats import NameFormat, ObjectFormat, TextFormat
from harness.replies.base import WAYS, Draft, Format
from harness.replies.calls import ReadCall, resolve
from harness.replies.code_formats import CodeFormat, JavaScriptFormat
from harness.replies.faults import Unreadable
from harness.replies.json_format import JsonFormat
from harness.replies.native_format import NativeFormat
from harness.replies.react_format import ReactFormat

MAX_REPLY = 2_000_000
FORMATS: dict[str, type[Format]] = {
    "json": JsonFormat,
    "tool_calls": NativeFormat,
    "react": ReactFormat,
    "text": TextFormat,
    "object": ObjectFormat,
    "name": NameFormat,
    "javascript": JavaScriptFormat,
    "python": CodeFormat,
}


@dataclass(frozen=True, slots=True)
class Reading:
    status: Status
    faults: tuple[str, ...]
    calls: list[ReadCall] = field(default_factory=list)  # those to make, and the invalid ones
    dropped: list[ReadCall] = field(default_factory=list)
    finish: Finish | None = None
    program: str | None = None
    narration: str = ""  # text beside a call, or a message that does not finish
    problem: str = ""  # why it is unreadable, in the words that the model gets

    @property
    def mixed(self) -> bool:
        return "mixed_reply" in self.faults


class Reader:
    def __init__(self, role: RoleSettings, offers: list[Offer]) -> None:
        self.format = FORMATS[role.reply.format](role, offers)
        self.repair = role.reply.repair
        self.finish = self.format.finish
        _validate_settings(role, self.format)

    def read(self, reply: Reply) -> Reading:
        draft = Draft()
        try:
            return self._read(reply, draft)
        except Unreadable as error:
            faults = _distinct(draft.repairs, draft.notes, [error.kind])
            return Reading("unreadable", faults, problem=error.problem)

    def _read(self, reply: Reply, draft: Draft) -> Reading:
        native = reply.message.get("tool_calls") or ()
        if len(reply.text) + sum(len(str(call["function"].get("arguments"))) for call in native) > MAX_REPLY:
            raise Unreadable("too_large")
        self.format.extract(reply, draft)
        if draft.prose.strip() or not (draft.attempts or draft.finish or draft.program):
            self._read_prose(reply, draft)
        if draft.repairs and not self.repair:
            raise Unreadable(draft.repairs[0])

        calls = [resolve(attempt, self.format.offers, repair=self.repair) for attempt in draft.attempts]
        finishing = [call for call in calls if call.offer and call.offer.finishes and not call.problem]
        if len(finishing) > 1:
            raise Unreadable("two_calls")
        finish = self._finish_by_tool(finishing[0], draft) if finishing else draft.finish
        calls, dropped = [call for call in calls if call not in finishing], []
        if finish and calls:
            if self.finish.if_both == "reject":
                raise Unreadable("mixed_reply")
            draft.notes.append("mixed_reply")
            if self.finish.if_both == "stop":
                calls, dropped = [], calls

        acted_on = [*calls, *finishing]
        repaired = draft.repairs or any(call.faults for call in acted_on if not call.problem)
        faults = _distinct(draft.repairs, draft.notes, *(call.faults for call in acted_on))
        finish = Finish(settled(finish.value)) if finish else None
        return Reading(
            "repaired" if repaired else "clean", faults, calls, dropped, finish, draft.program, draft.narration
        )

    def _read_prose(self, reply: Reply, draft: Draft) -> None:
        """Looks for a finish or a stray call in the free text. Raises if the reply then still does nothing."""
        text, way = draft.prose, self.finish
        value = prose.after_label(text, way.label, draft.repairs) if way.label else None
        if value is None and way.word:
            value = prose.around_stop_word(text, way.word)
            if value is None and way.word in reply.text:
                draft.notes.append("stop_word_in_text")
        if not draft.attempts and self.format.offers and (value is None or isinstance(self.format, NativeFormat)):
            draft.attempts = prose.calls_in_content(text, self.format.offers, draft.repairs)
            if draft.attempts:
                draft.repairs.insert(0, "call_in_content")
                if reply.finish_reason == "length" and "invented_observation" not in draft.repairs:
                    raise Unreadable("truncated")  # a further call may have been on its way
                if len(draft.attempts) > 1 and not (
                    isinstance(self.format, NativeFormat) and self.format.reply.parallel
                ):
                    raise Unreadable("two_calls")
                return
        if draft.attempts and value is None:
            return
        if reply.finish_reason == "length":
            if not self.format.reply.partial:
                raise Unreadable("truncated")
            draft.notes.append("truncated")
        if value is not None:
            draft.finish = Finish(value)
        elif not text.strip() and not draft.structured:
            raise Unreadable("empty_reply")
        elif way.text and text.strip():
            draft.finish = Finish(text.strip())
        elif self.format.reply.format == "text" or (way.word and isinstance(self.format, NativeFormat)):
            draft.narration = text.strip()
        else:
            raise Unreadable("no_command" if draft.structured else "prose_only")

    def _finish_by_tool(self, call: ReadCall, draft: Draft) -> Finish:
        declared = self.finish.args
        args: dict[str, Any] = {key: call.args.get(key, argument.get("default")) for key, argument in declared.items()}
        return Finish(args if len(args) > 1 else next(iter(args.values()), draft.thought))


def _distinct(*groups: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(kind for group in groups for kind in group))


def _validate_settings(role: RoleSettings, format: Format) -> None:
    name, ways = role.reply.format, ", ".join(format.finishes)
    chosen = [way for way in WAYS if getattr(format.finish, way)]
    if format.finishes and not chosen:
        raise BadFile(role.at("finish"), f'nothing says how this role finishes. Under "finish", set one of: {ways}.')
    for way in chosen:
        if way not in format.finishes:
            mend = f"Use one of: {ways}." if ways else "It always finishes: set this to null."
            raise BadFile(role.finish.at(way), f'a {name} reply cannot finish by "{way}". {mend}')
    if role.reply.constrain == "schema" and name not in ("json", "object", "tool_calls"):
        raise BadFile(role.reply.at("constrain"), f"a {name} reply has no schema. Use the format json or tool_calls.")
    if role.reply.require and name not in ("json", "object"):
        raise BadFile(role.reply.at("require"), f'a {name} reply has no fields. Set "require" to null for it.')
    if role.finish.check and not isinstance(format, CodeFormat):
        raise BadFile(
            role.finish.at("check"), f'"check" tests the result of code, and a {name} reply is none. Remove it.'
        )
