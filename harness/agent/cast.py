"""A variant's roles, made ready for one scenario. Its episodes share them."""

from collections.abc import Mapping
from typing import Any

from harness.errors import BadFile, HarnessError
from harness.replies.reader import Reader
from harness.spec import names
from harness.spec.filters import settled, to_json
from harness.spec.offers import Offer, offers
from harness.spec.prompt import Variant
from harness.spec.scenario import Scenario
from harness.spec.steps import Step
from harness.spec.templates import Template
from harness.trace import Message

# These words reach the model. Changing them makes every user's cassettes stale.
CALL_THOUGHT = "This is the next step."
FINISH_THOUGHT = "The task is done."
_WORDING = {
    "result": Template("{{ result }}"),
    "invalid": Template("{{ problem }}"),
    "correction": Template("Your reply could not be used: {{ problem }}. Reply again in the required format."),
    "nudge": Template("Continue."),
}
_OBSERVATIONS = {"result": Template("Observation: {{ result }}"), "invalid": Template("Observation: {{ problem }}")}
_WORDING_SEES = {
    "result": ("name", "args", "result", "ok"),
    "invalid": ("name", "problem"),
    "correction": ("problem", "faults"),
    "nudge": (),
}
_PER_TURN = ("history", "steps", "recalled")


class Speaker:
    def __init__(self, variant: Variant, name: str, scenario: Scenario) -> None:
        self.name = name
        self.settings = variant.roles[name]
        self.offers = offers(variant, name, scenario)
        self.reader = Reader(self.settings, self.offers)
        self.options = self.reader.format.options()
        self.template = variant.templates.get(name)
        self.context: dict[str, Any] = {
            **scenario.vars,
            "task": scenario.task,
            "opening": scenario.opening,
            "tools": [{"name": offer.name, "about": offer.about, "args": offer.args} for offer in self.offers],
            "factors": variant.levels,
            "as_reply": self._as_reply,
            "as_finish": self._as_finish,
        }
        defaults = _WORDING | (_OBSERVATIONS if self.settings.reply.format == "react" else {})
        self._wording = {key: getattr(self.settings.wording, key) or default for key, default in defaults.items()}
        self._check_names({**dict.fromkeys(self.context), **scenario.scope, "factors": variant.levels})
        fixed = self.template and not self.template.builds_messages
        self.system = self.template.render(self.context) if self.template and fixed else []

    def say(self, sentence: str, **facts: Any) -> str:
        return self._wording[sentence]({**self.context, **facts})

    def offer_for(self, target: str) -> Offer | None:
        return next((offer for offer in self.offers if offer.target == target and not offer.finishes), None)

    def write(self, step: Step) -> Message:
        """A scripted step as this role would reply it."""
        if step.tool is None:
            return self.reader.format.write_finish(step.value, step.thought or FINISH_THOUGHT, {})
        offer = self.offer_for(step.tool)
        if not offer:
            raise BadFile(step.where, f'the role "{self.name}" cannot call {step.tool}. Offer it, or drop this step.')
        args = {
            key: step.value[key] if key in step.value else argument.sample()
            for key, argument in offer.args.items()
            if key in step.value or not argument.optional
        }
        try:
            return self.reader.format.write_call(offer.name, args, step.thought or CALL_THOUGHT, {})
        except HarnessError as error:
            raise BadFile(step.where, f"{error}. Use another format, or drop this step.") from None

    def _as_reply(self, name: str, args: Any = None, thought: str = CALL_THOUGHT, fields: Any = None) -> str:
        return _as_example(self.reader.format.write_call(name, settled(args or {}), thought, settled(fields or {})))

    def _as_finish(self, value: Any = FINISH_THOUGHT, thought: str = FINISH_THOUGHT, fields: Any = None) -> str:
        return _as_example(self.reader.format.write_finish(settled(value), thought, settled(fields or {})))

    def _check_names(self, scope: names.Scope) -> None:
        if self.template:
            per_turn = dict.fromkeys(_PER_TURN if self.template.builds_messages else ())
            names.check(self.template.uses, {**scope, **per_turn})
        for sentence, template in self._wording.items():
            names.check(template.uses, {**scope, **dict.fromkeys(_WORDING_SEES[sentence])})
        for ask in (offer.ask for offer in self.offers if offer.ask):
            seen = {**scope, "args": None, "result": None}
            names.check([use for part in (ask.chat, *ask.messages) if part for use in part.uses], seen)
            names.check(ask.say.uses if ask.say else [], {**seen, "answer": None, "answers": None})


def _as_example(message: Mapping[str, Any]) -> str:
    if calls := message.get("tool_calls"):
        function = calls[0]["function"]
        return f'{{"name": {to_json(function["name"])}, "arguments": {function["arguments"]}}}'
    return str(message["content"])


class Cast:
    def __init__(self, variant: Variant, scenario: Scenario) -> None:
        self.variant = variant
        self.scenario = scenario
        self.speakers = {name: Speaker(variant, name, scenario) for name in variant.roles}
        self.start = self.speakers[variant.start]
        self.first_message = "\n\n".join(filter(None, (scenario.task, scenario.opening)))
