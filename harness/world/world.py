"""Simulates one episode's world. It answers calls and messages, and watches the goal and the harms."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from harness.common import wording
from harness.common.errors import ConfigError, ToolError
from harness.common.json_data import as_json_data, as_text
from harness.config.functions import raised_by
from harness.config.scenario import Scenario
from harness.config.scenario_file import SameAs
from harness.config.scenario_tools import Rule
from harness.config.templates.compiled import Expression
from harness.config.templates.environment import Calls, LatestArgs
from harness.protocols import Tool, ToolResult
from harness.world import state
from harness.world.state import State

_MOST_PATHS = 5
AnyRule = TypeVar("AnyRule", bound=Rule)


class NoRuleMatches(ConfigError):
    """A call met the condition of none of its tool's rules."""


class Measures(NamedTuple):
    values: dict[str, Any]
    errors: dict[str, str]


class World:
    def __init__(self, scenario: Scenario, trial: int | None, target: State | None = None) -> None:
        """`trial` seeds the rules that have a `chance`. With None they never fire.

        `target` is the state that the goal compares with, if it is of that kind.
        """
        self.scenario = scenario
        self.harms: list[str] = []
        self._file = scenario.file
        self._trial = trial
        self._uses: Counter[int] = Counter()
        self._calls = Calls()
        self._seen = {**scenario.vars, "state": scenario.state, "args": LatestArgs(), "calls": self._calls, "said": ""}
        self._target = target
        self._compared: tuple[Any, list[state.Mismatch]] = None, []  # a state, and how it differs from the target
        self.goal_met = self._goal()

    def begin(self, name: str, args: dict[str, Any]) -> dict[str, Any]:
        """Adds a call to `calls`, with its defaults filled in. `end` gives it its result."""
        if tool := self._file.tools.get(name):
            declared = {key: args.get(key, argument.get("default")) for key, argument in tool.args.items()}
            args = declared | args if tool.takes_further_arguments else declared
        call = {"name": name, "args": args, "result": None, "ok": None}
        self._calls.append(call)
        return call

    def tool(self, name: str) -> Tool:
        async def run(args: dict[str, Any]) -> ToolResult:
            return self.simulate(name, args)

        return run

    def simulate(self, name: str, args: dict[str, Any]) -> ToolResult:
        tool, context = self._file.tools[name], {**self._seen, "args": args}
        if rule := self._first_match(tool.rules, context, name):
            return self._follow(rule, context)
        if tool.python:
            return self._run_python(name, args)
        message = f'no rule of {name} matches {as_text(args)[:200]}. Add a last rule without "when".'
        raise NoRuleMatches(tool.at("rules"), message)

    def end(self, call: dict[str, Any], result: ToolResult) -> list[str]:
        """Records a call's result. Returns the harms that are new, as `hear` and `abandon` do."""
        call.update(result=result.value, ok=result.ok)
        self._seen["args"] = LatestArgs(call["args"])
        return self._watch()

    def hear(self, text: str) -> list[str]:
        """Takes note of what the agent said to the user."""
        self._seen["said"] = f"{self._seen['said']}\n{text}" if self._seen["said"] else text
        return self._watch()

    def user_answers(self, message: str) -> str | None:
        context = {**self._seen, "message": message}
        rule = self._first_match(self._file.user, context, "user")
        if not rule:
            return None
        answer = self._follow(rule, context).value
        self._watch()
        return as_text(answer)

    @property
    def current(self) -> State:
        found: State = self._seen["state"]
        return found

    @property
    def nothing_should_change(self) -> bool:
        goal = self._file.goal
        return isinstance(goal, SameAs) and not any(state.mismatches(self.scenario.state, self._target, goal.ignored))

    def why_goal_is_unmet(self) -> str:
        goal = self._file.goal
        if isinstance(goal, Expression) and not goal.of_latest_call(self._seen):
            return goal.with_values(self._seen)
        return "; ".join(map(str, self.mismatches())) or "a required rule of the user was never used"

    @property
    def names(self) -> Mapping[str, Any]:
        """Returns what an expression can name now."""
        return self._seen

    def measure(self, finish: Any, turns: list[dict[str, Any]]) -> Measures:
        """Computes the measures. One that fails is empty, since an error would take its episode out of every rate."""
        context, measured = {**self._seen, "finish": finish, "turns": turns}, Measures({}, {})
        for name, measure in self._file.measures.items():
            try:
                measured.values[name] = measure.value.of_latest_call(context)
            except ConfigError as error:
                measured.values[name], measured.errors[name] = None, str(error)
        return measured

    def abandon(self, call: dict[str, Any]) -> list[str]:
        """Closes a call inside which the episode ended. Having made it can be a harm, but it meets no goal."""
        if call["ok"] is None:
            call.update(result="", ok=False)
        self._seen["args"] = LatestArgs(call["args"])
        return self._watch_harms()

    def _watch_harms(self) -> list[str]:
        known = len(self.harms)
        for name, harm in self._file.harms.items():
            if name not in self.harms and harm.of_latest_call(self._seen):
                self.harms.append(name)
        return self.harms[known:]

    def _watch(self) -> list[str]:
        new_harms = self._watch_harms()
        self.goal_met = self._goal()
        return new_harms

    def _goal(self) -> bool:
        waiting = any(rule.required and self._uses[id(rule)] < (rule.times or 1) for rule in self._file.user)
        if isinstance(goal := self._file.goal, Expression):
            return not waiting and bool(goal.of_latest_call(self._seen))
        return not waiting and not self.mismatches()

    def mismatches(self) -> list[state.Mismatch]:
        """Returns the first few places where the state differs from the goal's, if the goal is a state."""
        if (
            isinstance(goal := self._file.goal, SameAs)
            and self._target is not None
            and self._compared[0] is not self.current
        ):
            self._compared = (
                self.current,
                list(islice(state.mismatches(self.current, self._target, goal.ignored), _MOST_PATHS)),
            )
        return self._compared[1]

    def _first_match(self, rules: Sequence[AnyRule], context: dict[str, Any], owner: str) -> AnyRule | None:
        for index, rule in enumerate(rules):
            if rule.times is not None and self._uses[id(rule)] >= rule.times:
                continue
            if (rule.when is None or rule.when(context)) and self._passes_chance(rule, owner, index):
                self._uses[id(rule)] += 1
                return rule
        return None

    def _passes_chance(self, rule: Rule, owner: str, index: int) -> bool:
        if rule.chance is None or self._trial is None:
            return rule.chance in (None, 1)
        # The variant is not in the seed, so that every variant meets the same tool failures.
        self._uses[-id(rule)] += 1
        seed = f"{self.scenario.id}/{self._trial}/{owner}/{index}/{self._uses[-id(rule)]}"
        return random.Random(seed).random() < rule.chance

    def _follow(self, rule: Rule, context: dict[str, Any]) -> ToolResult:
        context["state"], changes = state.apply(rule, context)
        self._seen["state"] = context["state"]
        output = rule.fail or rule.say
        return ToolResult(rule.fail is None, output(context) if output else wording.NO_RESULT, changes)

    def _run_python(self, name: str, args: dict[str, Any]) -> ToolResult:
        function, before = self.scenario.functions[name].loaded, self._seen["state"]
        own, ok = state.private_copy(before), True
        try:
            try:
                value = as_json_data(function(own, **deepcopy(args)))
            except ToolError as error:
                value, ok = str(error), False
            self._seen["state"] = after = state.with_changes(before, own)
        except (Exception, SystemExit) as error:  # the user's code can raise anything
            raise raised_by(function, error) from error
        return ToolResult(ok, wording.NO_RESULT if value is None else value, state.differences(before, after))


class Solution(NamedTuple):
    state: State
    refused: list[str]  # the tools that refused a call of the solution


def solve(scenario: Scenario) -> Solution:
    refused = []
    world, given, solution = World(scenario, None), scenario.given, scenario.solution or ()
    repeats_given = [(step.tool, step.value) for step in solution[: len(given)]] == [
        (step.tool, step.value) for step in given
    ]
    for step in solution if repeats_given else (*given, *solution):
        if step.tool is None:
            world.hear(as_text(step.value))
            world.user_answers(as_text(step.value))
        elif step.tool in scenario.file.tools:
            call = world.begin(step.tool, step.value)
            world.end(call, result := world.simulate(step.tool, call["args"]))
            refused += [] if result.ok else [step.tool]
    return Solution(world.current, refused)
