"""The endpoint's own tool calls."""

from typing import Any

from harness.core.json_data import to_json
from harness.core.messages import Message
from harness.core.trace import Reply
from harness.replies import schemas
from harness.replies.base import Attempt, Draft, Format
from harness.replies.faults import Unreadable
from harness.replies.surroundings import one_value, without_thoughts


class NativeFormat(Format):
    finishes = ("tool", "label", "word", "text")
    default_finish = {"text": True}

    def extract(self, reply: Reply, draft: Draft) -> None:
        calls = reply.message.get("tool_calls")
        if not calls:
            draft.prose = without_thoughts(reply.text, draft.repairs)
            return
        # Servers close the brackets of arguments that the limit cut short, so they only look whole.
        if reply.finish_reason == "length":
            raise Unreadable("truncated")
        if len(calls) > 1 and not self.reply.parallel:
            raise Unreadable("two_calls")
        draft.thought = draft.narration = without_thoughts(reply.text, draft.notes).strip()
        for call in calls:
            args = call["function"].get("arguments")
            if isinstance(args, str):
                args = one_value(args, draft.repairs) if args.strip() else None
            elif args is not None:  # often the server's doing, so it is acted on even without repair
                (draft.repairs if self.reply.repair else draft.notes).append("args_wrong_shape")
            draft.attempts.append(Attempt(call["function"].get("name"), args, call.get("id")))

    def write_call(self, name: str, args: dict[str, Any], thought: str, fields: dict[str, Any]) -> Message:
        call = {"type": "function", "function": {"name": name, "arguments": to_json(args)}}
        carries_value = name == self.finish.tool and not self.finish.args
        return {"role": "assistant", "content": thought if carries_value else None, "tool_calls": [call]}

    def options(self) -> dict[str, Any]:
        tools = []
        for offer in self.offers.values():
            function: dict[str, Any] = {
                "name": offer.name,
                "description": offer.about,
                "parameters": schemas.parameters(offer),
            }
            if self.reply.constrain == "schema":
                function |= {"parameters": schemas.strict(schemas.parameters(offer)), "strict": True}
            tools.append({"type": "function", "function": function})
        serial = {} if self.reply.parallel else {"parallel_tool_calls": False}
        return {**super().options(), **({"tools": tools, **serial} if tools else {})}
