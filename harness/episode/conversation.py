"""What one speaker has heard and said, and the request that it makes of that."""

from collections.abc import Sequence
from typing import Any

from harness.core import wording
from harness.core.json_data import as_text, to_json
from harness.core.messages import Message, ToolCall, from_tool, from_user, text_of, with_calls
from harness.core.trace import Reply
from harness.episode.cast import Cast, Speaker
from harness.project.functions import PythonFunction
from harness.project.prompt import Variant
from harness.project.scenario import Scenario
from harness.project.tips import Tip
from harness.replies import loose_json
from harness.replies.faults import Unreadable
from harness.replies.surroundings import one_value
from harness.world.grading import parameters_of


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
        self.history.append(from_user(text))

    def add(self, reply: Reply, results: list[tuple[str | None, str]], then: str | None = None) -> None:
        """Adds a reply, the result of each call under that call's id, and anything else that the speaker is told."""
        told = [] if then is None else [then]
        if self.speaker.format.native and (calls := reply.calls):
            by_id = dict(results)
            # Every id needs a message of its own, even that of a finish or of a call that was not made.
            answers = [from_tool(call.id, by_id.get(call.id, by_id.get(None, wording.NO_RESULT))) for call in calls]
            messages = [with_calls(reply.message, [sendable(call) for call in calls]), *answers]
        else:
            messages = [with_calls({**reply.message, "content": reply.text}, ())]
            told = [text for _, text in results] + told
        if told:
            messages.append(from_user("\n\n".join(told)))
        self.history += messages
        result = "\n\n".join(map(text_of, messages[1:]))
        self.steps.append({"reply": reply.text, "result": result, "messages": messages})

    def request(self, recalled: list[dict[str, Any]]) -> list[Message]:
        template = self.speaker.template
        if not (template and template.builds_messages):
            return [*self._system, *self.history]
        return template.render({**self.context, "history": self.history, "steps": self.steps, "recalled": recalled})


def sendable(call: ToolCall) -> ToolCall:
    """Broken arguments go back as valid JSON, or some servers fail every later turn."""
    args = call.arguments
    repairs: list[str] = []
    try:
        value = one_value(args, repairs) if isinstance(args, str) else args
    except Unreadable:
        value = None
    if not isinstance(value, dict) or loose_json.is_doubtful(value):
        args = "{}"
    elif repairs or not isinstance(args, str):
        args = to_json(value)
    return call._replace(name=as_text(call.name or wording.UNNAMED_TOOL), arguments=args)


def prepare(variant: Variant, scenario: Scenario) -> Cast:
    """Renders the variant for the scenario, so that a mistake shows before any model call."""
    cast = Cast(variant, scenario)
    for speaker in cast.speakers.values():
        # Only a real call can tell what another role's `input` holds.
        if speaker is cast.start or not (speaker.template and "input" in speaker.template.mentions):
            chat = Conversation(speaker, [], cast.first_input)
            chat.hear(cast.first_message)
            chat.request([])
    for check in (each for each in scenario.checks.values() if isinstance(each, PythonFunction)):
        parameters_of(check, scenario)
    for step in scenario.given:
        cast.start.write(step)
    return cast
