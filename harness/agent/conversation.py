"""What one speaker has heard and said, and the request that it makes of that."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from harness.agent.cast import Cast, Speaker
from harness.core.json_data import as_text, to_json
from harness.core.messages import Message
from harness.core.trace import Reply
from harness.project.prompt import Variant
from harness.project.scenario import Scenario
from harness.project.tips import Tip
from harness.replies import loose_json
from harness.replies.faults import Unreadable
from harness.replies.surroundings import one_value

_NOT_RUN = "OK"


class Conversation:
    def __init__(self, speaker: Speaker, tips: Sequence[Tip], args: dict[str, Any]) -> None:
        """`args` are those of the call that opened the conversation."""
        self.speaker = speaker
        self.context = speaker.context_for(tips, args)
        self.embedded: dict[str, dict[int, float]] = {}
        self._system = speaker.system_for(self.context)
        self.history: list[Message] = []
        self.steps: list[dict[str, Any]] = []

    def hear(self, text: str) -> None:
        self.history.append({"role": "user", "content": text})

    def add(self, reply: Reply, results: list[tuple[str | None, str]], then: str | None = None) -> None:
        """Adds a reply, the result of each call under that call's id, and anything else that the speaker is told."""
        message = {**reply.message, "content": reply.text}
        calls = message.pop("tool_calls", ())
        native = calls if self.speaker.settings.reply.format == "tool_calls" else ()
        messages, texts = [message], [text for _, text in results]
        if native:
            message |= {"content": reply.message["content"], "tool_calls": [_sendable(call) for call in native]}
            by_id = dict(results)
            # Every id needs a message of its own, even that of a finish or of a call that was not made.
            messages += [
                {
                    "role": "tool",
                    "tool_call_id": call["id"],
                    "content": by_id.get(call["id"], by_id.get(None, _NOT_RUN)),
                }
                for call in native
            ]
        told = [*([] if native else texts), *([] if then is None else [then])]
        if told:
            messages.append({"role": "user", "content": "\n\n".join(told)})
        self.history += messages
        result = "\n\n".join(message["content"] for message in messages[1:])
        self.steps.append({"reply": reply.text, "result": result, "messages": messages})

    def request(self, recalled: list[dict[str, Any]]) -> list[Message]:
        template = self.speaker.template
        if not (template and template.builds_messages):
            return [*self._system, *self.history]
        return template.render({**self.context, "history": self.history, "steps": self.steps, "recalled": recalled})


def with_call_ids(reply: Reply, turn: int) -> Reply:
    """The reply with an id of its own on every native call, since servers leave ids out or repeat them."""
    calls = reply.message.get("tool_calls") or ()
    if len({call.get("id") for call in calls} - {None}) == len(calls):
        return reply
    named = [{**call, "id": f"c{turn:05d}{index:03d}"} for index, call in enumerate(calls)]
    return replace(reply, message={**reply.message, "tool_calls": named})


def _sendable(call: dict[str, Any]) -> dict[str, Any]:
    """Broken arguments go back as valid JSON, or some servers fail every later turn."""
    name, args = call["function"].get("name"), call["function"].get("arguments")
    repairs: list[str] = []
    try:
        value = one_value(args, repairs) if isinstance(args, str) else args
    except Unreadable:
        value = None
    if not isinstance(value, dict) or loose_json.is_doubtful(value):
        args = "{}"
    elif repairs or not isinstance(args, str):
        args = to_json(value)
    return {**call, "function": {"name": as_text(name or "unnamed"), "arguments": args}}


def prepare(variant: Variant, scenario: Scenario) -> Cast:
    """Renders the variant for the scenario, so that a mistake shows before any model call."""
    cast = Cast(variant, scenario)
    for speaker in cast.speakers.values():
        # Only a real call can tell what another role's `input` holds.
        if speaker is cast.start or not (speaker.template and "input" in speaker.template.mentions):
            chat = Conversation(speaker, [], cast.first_input)
            chat.hear(cast.first_message)
            chat.request([])
    for step in scenario.given:
        cast.start.write(step)
    return cast
