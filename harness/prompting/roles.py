"""A variant's roles, made ready for one scenario. Its episodes share them."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

from harness.common.errors import ConfigError, HarnessError, suggest
from harness.common.json_data import as_json_data, as_text, to_json
from harness.common.wording import CALL_THOUGHT, FINISH_THOUGHT
from harness.config.prompt import Variant
from harness.config.role import HandOver, ToolPatch
from harness.config.scenario import Scenario
from harness.config.scenario_file import SameAs
from harness.config.steps import Step
from harness.config.templates import names
from harness.config.templates.compiled import Template
from harness.config.tips import Tip
from harness.config.tools import ToolDef, role_as_tool, tools_for
from harness.config.written_prompt import PREFIX, SUFFIX, WrittenPrompt
from harness.parsing.calls import ParsedCall
from harness.parsing.parser import Parser
from harness.protocols import ToolResult
from harness.types import Message
from harness.world.world import Solution, solve

_WORDING_SEES = {
    "result": ("name", "args", "result", "ok"),
    "invalid": ("name", "problem"),
    "correction": ("problem", "faults"),
    "failure": ("problem",),
    "nudge": (),
}
_compiled = cache(Template)
_PER_CONVERSATION = ("input", "tips")
_MAY_BE_IDLE = ("input", "opening", "tools", "tips")
PER_TURN = ("history", "steps", "recalled")


class Role:
    def __init__(self, variant: Variant, name: str, scenario: Scenario) -> None:
        self.name, self._is_start = name, name == variant.start
        self.settings = variant.roles[name]
        self.tools = tools_for(variant, name, scenario)
        self.next_roles: list[ToolDef] = []
        if self.settings.hand_over:
            self.next_roles, self.tools = self.tools, []
            self._prepare_hand_over(variant, self.settings.hand_over)
        self.reader = Parser(self.settings, self.tools, scenario.task)
        self.format = self.reader.format
        self.options = self.format.options() | self.settings.parameters
        self.template = variant.templates.get(name)
        self.context: dict[str, Any] = {
            **scenario.vars,
            "task": scenario.task,
            "opening": scenario.opening,
            "tools": [{"name": tool.name, "about": tool.about, "args": tool.args} for tool in self.tools],
            "factors": variant.levels,
            "as_reply": self._as_reply,
            "as_finish": self._as_finish,
        }
        if variant.agent.writes_requests:
            self.context["original"] = ""  # the app's own system prompt, which each request gives
        self._own_columns = self._columns_that_win(scenario)
        self.context |= self._own_columns
        self._wording = {
            key: getattr(self.settings.wording, key) or _compiled(default)
            for key, default in self.format.sentences.items()
        }
        if isinstance(self.template, WrittenPrompt):
            self.template.validate_columns(scenario.columns, scenario.file.task.uses)
        elif scenario.vars.get(PREFIX) or scenario.vars.get(SUFFIX):
            problem = f"{scenario.id} has a prefix or a suffix, which only a prompt that is sent as written takes"
            raise ConfigError(scenario.file.at("cases"), f"{problem}. Put it in the task.")
        self._validate_names({**dict.fromkeys(self.context), **scenario.scope, "factors": variant.levels})
        self._system: list[Message] | None = None

    def _columns_that_win(self, scenario: Scenario) -> dict[str, Any]:
        """Returns the columns that are named like a built-in which means nothing here, such as `tools` with none."""
        if not self.template or scenario.file.cases is None or scenario.vars.keys().isdisjoint(_MAY_BE_IDLE):
            return {}
        uses = self.template.uses
        is_idle = {
            "input": self._is_start and not any(use[:2] == ("input", "task") for use in uses),
            "opening": not scenario.opening,
            "tools": not self.tools,
            "tips": not self.settings.tips,
        }
        return {name: scenario.vars[name] for name in _MAY_BE_IDLE if name in scenario.vars and is_idle[name]}

    def context_for(self, tips: Sequence[Tip], args: dict[str, Any]) -> dict[str, Any]:
        """Returns what a conversation's templates see. `input` is the arguments, or a sole one that is an object."""
        only = next(iter(args.values())) if len(args) == 1 else None
        texts = [tip.text for tip in tips] if self.settings.tips else []
        return {**self.context, "input": only if isinstance(only, dict) else args, "tips": texts, **self._own_columns}

    def system_for(self, context: dict[str, Any]) -> list[Message]:
        if not self.template or self.template.builds_messages:
            return []
        if self._system is not None:
            return self._system
        if self.template.mentions.isdisjoint(_PER_CONVERSATION):
            self._system = self.template.render(context)
        return self._system or self.template.render(context)

    def _prepare_hand_over(self, variant: Variant, how: HandOver) -> None:
        if not self.next_roles or any(tool.simulated for tool in self.next_roles):
            raise ConfigError(how.at(), 'list the roles that can speak next, and no tools, under "may_call".')
        if how.chooser and not how.rule:
            if how.chooser not in variant.roles:
                raise ConfigError(
                    how.at("chooser"), f'there is no role "{how.chooser}". {suggest(how.chooser, variant.roles)}'
                )
            self.chooser = role_as_tool(how.chooser, variant.roles[how.chooser], ToolPatch())
        elif len(self.next_roles) > 1 and not how.rule:
            raise ConfigError(how.at(), 'several roles can speak next. Give a "rule", or name a role as "chooser".')

    def say(self, sentence: str, **facts: Any) -> str:
        return self._wording[sentence]({**self.context, **facts})

    def shown(self, call: ParsedCall, result: ToolResult) -> str:
        return self.say("result", name=call.name, args=call.args, result=as_text(result.value), ok=result.ok)

    def tool_for(self, target: str) -> ToolDef | None:
        return next((tool for tool in self.tools if tool.target == target and not tool.finishes), None)

    def write(self, step: Step) -> Message:
        """Writes a scripted step as this role would reply it."""
        if step.tool is None:
            return self.format.write_finish(step.value, step.thought or FINISH_THOUGHT, {})
        tool = self.tool_for(step.tool)
        if not tool:
            raise ConfigError(
                step.where, f'the role "{self.name}" cannot call {step.tool}. Offer it, or drop this step.'
            )
        args = {
            key: step.value[key] if key in step.value else argument.sample()
            for key, argument in tool.args.items()
            if key in step.value or not argument.optional
        }
        if tool.parameters and tool.parameters.invites_more:
            args |= {key: value for key, value in step.value.items() if key not in args}
        try:
            return self.format.write_call(tool.name, args, step.thought or CALL_THOUGHT, {})
        except HarnessError as error:
            raise ConfigError(step.where, f"{error}. Use another format, or drop this step.") from None

    def _as_reply(self, name: str, args: Any = None, thought: str = CALL_THOUGHT, fields: Any = None) -> str:
        return _as_example(self.format.write_call(name, as_json_data(args or {}), thought, as_json_data(fields or {})))

    def _as_finish(self, value: Any = FINISH_THOUGHT, thought: str = FINISH_THOUGHT, fields: Any = None) -> str:
        return _as_example(self.format.write_finish(as_json_data(value), thought, as_json_data(fields or {})))

    def _validate_names(self, scope: names.Scope) -> None:
        for sentence, template in self._wording.items():
            names.require_defined(template.uses, {**scope, **dict.fromkeys(_WORDING_SEES[sentence])})
        scope = {**scope, **dict.fromkeys(_PER_CONVERSATION)}
        if self.template and not isinstance(self.template, WrittenPrompt):
            per_turn = dict.fromkeys(PER_TURN if self.template.builds_messages else ())
            names.require_defined(self.template.uses, {**scope, **per_turn})
        finish, hand_over = self.settings.finish, self.settings.hand_over
        for part, sees in (
            (finish.check, "finish"),
            (finish.fallback, "problem"),
            (hand_over and hand_over.rule, "finish"),
        ):
            names.require_defined(part.uses if part else [], {**scope, sees: None})
        for ask in (tool.ask for tool in self.tools if tool.ask):
            seen = {**scope, "args": None, "result": None}
            names.require_defined([use for part in (ask.chat, *ask.messages) if part for use in part.uses], seen)
            names.require_defined(ask.say.uses if ask.say else [], {**seen, "answer": None, "answers": None})


def _as_example(message: Message) -> str:
    if calls := message.calls:
        return f'{{"name": {to_json(calls[0].name)}, "arguments": {calls[0].arguments}}}'
    return message.text


class PreparedEpisode:
    def __init__(self, variant: Variant, scenario: Scenario) -> None:
        self.variant = variant
        self.scenario = scenario
        self.roles = {name: Role(variant, name, scenario) for name in variant.roles}
        self.start = self.roles[variant.start]
        self.first_message = "\n\n".join(filter(None, (scenario.task, scenario.opening)))
        self.first_input = {"task": self.first_message}
        variant.agent.validate(self)
        if variant.agent.is_users_own and (
            scenario.given or (self.start.template and self.start.template.builds_messages)
        ):
            problem = f'the "given" steps of {scenario.id}' if scenario.given else "message blocks"
            raise ConfigError(
                self.start.settings.at("agent"), f"an agent of your own cannot take {problem}. Leave them out."
            )
        if variant.agent.is_users_own and any(
            each.placeholder in self.first_message for each in scenario.images.values()
        ):
            problem = f"an agent of your own cannot be given the image of {scenario.id}"
            raise ConfigError(scenario.file.at("task"), f'{problem}. Give it the path, without "file://".')
        if scenario.given and self.start.format.whole_task:
            raise ConfigError(
                scenario.given[0].where, 'a program has no earlier steps. Leave out "given", or this scenario.'
            )

    @cached_property
    def solved(self) -> Solution | None:
        """Returns what the solution makes of the state, if the goal compares with that."""
        return solve(self.scenario) if isinstance(self.scenario.file.goal, SameAs) else None
