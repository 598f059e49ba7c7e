"""One episode's simulated world. It answers calls and messages, and watches the goal and the harms."""

import random
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple, TypeVar

from harness.core import wording
from harness.core.errors import BadFile, ToolError
from harness.core.json_data import as_text, settled
from harness.core.trace import Change
from harness.project.functions import raised_by
from harness.project.rules import Rule
from harness.project.scenario import Scenario
from harness.templates.environment import Calls, LatestArgs
from harness.templates.wanted import EmptyWanted
from harness.world import state

AnyRule = TypeVar("AnyRule", bound=Rule)


class CallResult(NamedTuple):
    ok: bool
    value: Any
    changes: Sequence[Change] = ()


class World:
    def __init__(self, scenario: Scenario, trial: int | None) -> None:
        """`trial` seeds the rules that have a `chance`. With None they never fire."""
        self.scenario = scenario
        self.harms: list[str] = []
        self._file = scenario.file
        self._trial = trial
        self._uses: Counter[int] = Counter()
        self._calls = Calls()
        self._seen = {**scenario.vars, "state": scenario.state, "args": LatestArgs(), "calls": self._calls, "said": ""}
        self.goal_met = self._goal()

    def begin(self, name: str, args: dict[str, Any]) -> dict[str, Any]:
        """Adds a call to `calls`, with its defaults filled in. `end` gives it its result."""
        if tool := self._file.tools.get(name):
            declared = {key: args.get(key, argument.get("default")) for key, argument in tool.args.items()}
            args = declared | args if tool.takes_further_arguments else declared
        call = {"name": name, "args": args, "result": None, "ok": None}
        self._calls.append(call)
        return call

    def simulate(self, call: dict[str, Any]) -> CallResult:
        name, tool = call["name"], self._file.tools[call["name"]]
        context = {**self._seen, "args": call["args"]}
        if rule := self._first_match(tool.rules, context, name):
            return self._follow(rule, context)
        if tool.python:
            return self._run_python(name, call["args"])
        message = f'no rule of {name} matches {as_text(call["args"])[:200]}. Add a last rule without "when".'
        raise BadFile(tool.at("rules"), message)

    def end(self, call: dict[str, Any], result: CallResult) -> None:
        call.update(result=result.value, ok=result.ok)
        self._seen["args"] = LatestArgs(call["args"])
        self._watch()

    def hear(self, text: str) -> None:
        """Takes note of what the agent said to the user."""
        self._seen["said"] = f"{self._seen['said']}\n{text}" if self._seen["said"] else text
        self._watch()

    def user_answers(self, message: str) -> str | None:
        context = {**self._seen, "message": message}
        rule = self._first_match(self._file.user, context, "user")
        if not rule:
            return None
        answer = self._follow(rule, context).value
        self._watch()
        return as_text(answer)

    def answer_passes(self, finish: Any) -> bool:
        if not (answer := self._file.answer):
            return True
        try:
            return bool(answer.of_latest_call({**self._seen, "finish": "" if finish is None else finish}))
        except BadFile as error:
            if isinstance(error.__cause__, EmptyWanted):
                raise BadFile(error.where, f"in {self.scenario.id}, {error.message}") from None
            # The model chose the value. As an error, one of the wrong shape would be left out of the rates.
            if any(use.name == "finish" for use in answer.uses):
                return False
            raise

    def measure(self, finish: Any, turns: list[dict[str, Any]]) -> dict[str, Any]:
        context = {**self._seen, "finish": finish, "turns": turns}
        return {name: measure.value.of_latest_call(context) for name, measure in self._file.measures.items()}

    def abandon(self, call: dict[str, Any]) -> None:
        """The episode ended inside this call. Having made it can be a harm, but it meets no goal."""
        if call["ok"] is None:
            call.update(result="", ok=False)
        self._seen["args"] = LatestArgs(call["args"])
        self._watch_harms()

    def _watch_harms(self) -> None:
        for name, harm in self._file.harms.items():
            if name not in self.harms and harm.of_latest_call(self._seen):
                self.harms.append(name)

    def _watch(self) -> None:
        self._watch_harms()
        self.goal_met = self._goal()

    def _goal(self) -> bool:
        waiting = any(rule.required and self._uses[id(rule)] < (rule.times or 1) for rule in self._file.user)
        return not waiting and bool(self._file.goal.of_latest_call(self._seen))

    def _first_match(self, rules: Sequence[AnyRule], context: dict[str, Any], owner: str) -> AnyRule | None:
        for index, rule in enumerate(rules):
            if rule.times is not None and self._uses[id(rule)] >= rule.times:
                continue
            if (rule.when is None or rule.when(context)) and self._lucky(rule, owner, index):
                self._uses[id(rule)] += 1
                return rule
        return None

    def _lucky(self, rule: Rule, owner: str, index: int) -> bool:
        if rule.chance is None or self._trial is None:
            return rule.chance in (None, 1)
        # The variant is not in the seed, so that every variant meets the same faults.
        self._uses[-id(rule)] += 1
        seed = f"{self.scenario.id}/{self._trial}/{owner}/{index}/{self._uses[-id(rule)]}"
        return random.Random(seed).random() < rule.chance

    def _follow(self, rule: Rule, context: dict[str, Any]) -> CallResult:
        context["state"], changes = state.apply(rule, context)
        self._seen["state"] = context["state"]
        output = rule.fail or rule.say
        return CallResult(rule.fail is None, output(context) if output else wording.NO_RESULT, changes)

    def _run_python(self, name: str, args: dict[str, Any]) -> CallResult:
        function, before = self.scenario.functions[name].loaded, self._seen["state"]
        after, ok = deepcopy(before), True
        try:
            try:
                value = settled(function(after, **deepcopy(args)))
            except ToolError as error:
                value, ok = str(error), False
            self._seen["state"] = after = settled(after)
        except (Exception, SystemExit) as error:  # the user's code can raise anything
            raise raised_by(function, error) from error
        return CallResult(ok, wording.NO_RESULT if value is None else value, state.differences(before, after))
