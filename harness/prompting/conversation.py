"""What one role has heard and said, and the request that it makes of that."""

from collections.abc import Sequence
from typing import Any

from harness.common import wording
from harness.common.json_data import as_text, to_json
from harness.config.images import validate_places
from harness.config.prompt import Variant
from harness.config.scenario import Scenario
from harness.config.tips import Tip
from harness.parsing import loose_json
from harness.parsing.loose_json import Unreadable
from harness.parsing.surroundings import one_value
from harness.prompting.roles import PreparedEpisode, Role
from harness.types import Message, Reply, ToolCall, from_tool, from_user


class Conversation:
    def __init__(self, role: Role, tips: Sequence[Tip], args: dict[str, Any]) -> None:
        """`args` are those of the call that opened the conversation."""
        self.role = role
        self.context = role.context_for(tips, args)
        self.embedded: dict[str, dict[int, float]] = {}
        self._system = role.system_for(self.context)
        self.history: list[Message] = []
        self.steps: list[dict[str, Any]] = []

    def hear(self, text: str) -> None:
        self.history.append(from_user(text))

    def add(self, reply: Reply, results: list[tuple[str | None, str]], then: str | None = None) -> None:
        """Adds a reply, the result of each call under that call's id, and anything else that the role is told."""
        told = [] if then is None else [then]
        if self.role.format.native and (calls := reply.calls):
            by_id = dict(results)
            # Every id needs a message of its own, even that of a finish or of a call that was not made.
            answers = [from_tool(call.id, by_id.get(call.id, by_id.get(None, wording.NO_RESULT))) for call in calls]
            messages = [reply.message.with_calls([sendable(call) for call in calls]), *answers]
        else:
            messages = [reply.message.with_fields({"content": reply.text}).with_calls(())]
            told = [text for _, text in results] + told
        if told:
            messages.append(from_user("\n\n".join(told)))
        self.history += messages
        result = "\n\n".join(each.text for each in messages[1:])
        self.steps.append({"reply": reply.text, "result": result, "messages": messages})

    def request(self, recalled: list[dict[str, Any]]) -> list[Message]:
        template = self.role.template
        if not (template and template.builds_messages):
            return [*self._system, *self.history]
        return template.render({**self.context, "history": self.history, "steps": self.steps, "recalled": recalled})


def sendable(call: ToolCall) -> ToolCall:
    """Turns broken arguments into valid JSON, or some servers would fail every later turn."""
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


def prepare(variant: Variant, scenario: Scenario) -> PreparedEpisode:
    """Renders the variant for the scenario, so that a mistake shows before any model call."""
    prepared = PreparedEpisode(variant, scenario)
    for role in prepared.roles.values():
        # Only a real call can tell what another role's `input` holds.
        if role is prepared.start or not (role.template and "input" in role.template.mentions):
            chat = Conversation(role, [], prepared.first_input)
            chat.hear(prepared.first_message)
            validate_places(chat.request([]), scenario.images)
    for check in scenario.checks.values():
        check.validate(scenario)
    for step in scenario.given:
        prepared.start.write(step)
    return prepared
