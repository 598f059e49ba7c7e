"""Replies that are a program. Running it makes the calls, and its result is the finish value."""

import json
import re
from typing import Any

from harness.core import wording
from harness.core.json_data import as_text
from harness.core.messages import Message, from_assistant
from harness.core.trace import Execution, Reply
from harness.replies.calls import ReadCall, resolve
from harness.replies.draft import Attempt, Draft
from harness.replies.faults import Unreadable
from harness.replies.format import Format, Machine
from harness.replies.reasoning import without_thoughts
from harness.replies.surroundings import describe

_FENCE_LINE = re.compile(r"^[ \t]{0,8}```[\w+-]{0,20}[ \t]*+$", re.MULTILINE)


class CodeFormat(Format):
    """One fence around the code is no fault, since that is how models are trained to write it."""

    is_code = True

    def extract(self, reply: Reply, draft: Draft) -> None:
        parts = _FENCE_LINE.split(without_thoughts(reply.text, draft.repairs))
        if len(parts) == 2 or (len(parts) == 1 and reply.finish_reason == "length"):
            raise Unreadable("truncated")
        if len(parts) > 3:
            raise Unreadable("two_calls")
        if len(parts) == 3:
            describe(parts[0] + parts[2], draft.repairs)
        draft.program = parts[len(parts) // 2].strip("\n")
        if not draft.program.strip():
            raise Unreadable("empty_reply")


class PythonFormat(CodeFormat):
    name = "python"

    async def execute(self, program: str, machine: Machine) -> Execution:
        return await machine.run_python(program)

    def write_finish(self, value: Any, thought: str, fields: dict[str, Any]) -> Message:
        return from_assistant(f"print({as_text(value)!r})")


class JavaScriptFormat(CodeFormat):
    """The body of an async function, in which every tool and role that may be called is an async function."""

    name = "javascript"
    whole_task = True

    async def execute(self, program: str, machine: Machine) -> Execution:
        return await machine.run_javascript(program, self._read_call)

    def write_call(self, name: str, args: dict[str, Any], thought: str, fields: dict[str, Any]) -> Message:
        declared = self.offers[name].args if name in self.offers else args
        given = next(iter(args.values())) if len(args) == len(declared) == 1 else args
        callee = name if name.isidentifier() else f"globalThis[{json.dumps(name)}]"
        return from_assistant(f"await {callee}({json.dumps(given) if args else ''});")

    def write_finish(self, value: Any, thought: str, fields: dict[str, Any]) -> Message:
        return from_assistant(f"return {json.dumps(value)};")

    def _read_call(self, name: str, given: list[Any]) -> ReadCall:
        """A call that the running code made, with one object of arguments or with their values in order."""
        declared = self.offers[name].args if name in self.offers else {}
        names = [
            *declared,
            *(wording.EXTRA_ARGUMENT.format(number=number + 1) for number in range(len(declared), len(given))),
        ]
        args = dict(zip(names, given, strict=False))
        if (
            len(given) == 1
            and isinstance(given[0], dict)
            and (len(declared) != 1 or declared[names[0]].misfit(given[0]))
        ):
            args = given[0]
        return resolve(Attempt(name, args), self.offers, repair=False)
