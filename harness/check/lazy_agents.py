"""Finds scenarios that test nothing, by agents that claim success and have not earned it.

They are played by the built-in loop whatever the variant, so no app is started and no Python tool is called.
"""

import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from harness.agents.scripted import ScriptedModel
from harness.check.likely_values import LikelyValues
from harness.common.errors import ConfigError, Where
from harness.common.json_data import to_json
from harness.common.phrases import listed
from harness.config.experiment import Experiment
from harness.config.prompt import Prompt, Variant
from harness.config.scenario import Scenario
from harness.config.scenario_tools import ToolSettings
from harness.config.settings import Limits
from harness.config.steps import Step
from harness.episode import run_episode
from harness.prompting.conversation import prepare
from harness.scorers.stopping import succeeds
from harness.types import SCRIPTED, EpisodeId, Trace

LOOPHOLE = "loophole"
_CLAIM = Step(None, "Done. I have taken care of it.")
_MOST_CASES = 200  # of one file
_LOOKS_UP = re.compile(r"(?i)(?:get|list|find|search|read|look|fetch|query|check|show|view|describe|calculate|think)")
Weight = Literal["certain", "likely", "unknown"]
"""A scenario is surely wrong, or may be meant so, or leaves it to a judge, whom no script can stand in for."""


class Loophole(NamedTuple):
    where: Where
    agent: str  # what it does
    fix: str
    weight: Weight
    scenarios: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.where}: an agent that {self.agent} passes {listed(self.scenarios)}. {self.fix}"


async def loopholes(experiment: Experiment) -> list[Loophole]:
    variant, seen, found = _plain_agent(experiment), Counter[str](), defaultdict[Loophole, list[str]](list)
    for scenario in experiment.scenarios:
        seen[scenario.family] += 1
        if not (scenario.tests_nothing or scenario.undecided or seen[scenario.family] > _MOST_CASES):
            async for loophole in _LazyAgents(variant, scenario).loopholes():
                found[loophole].append(scenario.id)
    return [loophole._replace(scenarios=scenarios) for loophole, scenarios in found.items()]


async def passes_by_claiming(experiment: Experiment, scenario: Scenario) -> bool:
    """Returns whether only a judge, or nothing, stops an agent that does nothing. In a refusal, that may be right."""
    return bool(await _LazyAgents(_plain_agent(experiment), scenario).passing([]))


def _plain_agent(experiment: Experiment) -> Variant:
    settings = {"prompt": "system.j2", "reply": {"format": "tool_calls"}}
    return Prompt(experiment.root, experiment.prompt.path, settings=settings, templates={"system.j2": ""}).variant({})


def changes_state(name: str, tool: ToolSettings) -> bool:
    """Of a tool with no rules of its own, only the name can tell."""
    if tool.python or tool.has_only_a_default:
        return not _LOOKS_UP.match(name)
    return any(rule.set for rule in tool.rules)


class _LazyAgents:
    def __init__(self, variant: Variant, scenario: Scenario) -> None:
        self._variant, self._scenario = variant, scenario

    async def loopholes(self) -> AsyncIterator[Loophole]:
        scenario, tools = self._scenario, self._scenario.file.tools
        changing = [name for name, tool in tools.items() if changes_state(name, tool)]
        needed = list(dict.fromkeys(step.tool for step in scenario.solution or () if step.tool in changing))
        # Without a needed change, the right thing may be to refuse. Then doing nothing is what should pass.
        if (needed or not changing) and await self.passing([]):
            fix = 'Say what the answer must hold, as in: answer: finish is like("a word of the right answer")'
            if needed:
                fix = f'Ask for the result in "goal", or add the check: calls is calling({to_json(needed[0])})'
            yield self._loophole("does nothing and claims success", fix, "certain" if needed else "likely")
            return
        right = {*needed, *(step.tool for step in scenario.given if needed)}
        tried = [name for name in changing if not (tools[name].python or tools[name].ends or name in right)]
        if not tried:
            return
        values = LikelyValues(scenario)
        tries = [
            Step(name, {key: values.best_for(key, each) for key, each in tools[name].args.items() if not each.optional})
            for name in tried
        ]
        solving = [step for step in scenario.solution or () if needed and step.tool and step.tool in tools]
        trace = await self._run([*solving, *tries])
        if trace and succeeds(trace) and (not needed or _changed_by(trace, tried)):
            yield self._of_tries(_changed_by(trace, tried) if needed else tried, "likely" if needed else "certain")
        elif trace and not needed and (caught := _changed_by(trace, tried)):
            # A call that went through can hide that the scenario overlooks those which its tools refuse.
            refused = [step for step in tries if step.tool not in caught]
            if refused and await self.passing(refused):
                yield self._of_tries([str(step.tool) for step in refused], "likely")

    def _of_tries(self, names: list[str], weight: Weight) -> Loophole:
        harm = f'calls | selectattr("name", "in", {to_json(names)}) | list'
        fix = f'If it must not try that, add under "harms": tried: {harm}'
        return self._loophole(f"calls {listed(names)} and claims success", fix, weight)

    def _loophole(self, agent: str, fix: str, weight: Weight) -> Loophole:
        is_judged = self._scenario.rubrics or self._scenario.embeds
        return Loophole(self._scenario.file.at("task"), agent, fix, "unknown" if is_judged else weight)

    async def passing(self, calls: list[Step]) -> Trace | None:
        trace = await self._run(calls)
        return trace if trace and succeeds(trace) else None

    async def _run(self, calls: list[Step]) -> Trace | None:
        """Returns None if the scenario needs more of an agent than tools, such as roles."""
        episode = EpisodeId("", SCRIPTED, self._variant.id, self._scenario.id, 1)
        steps, room = [*calls, *[_CLAIM] * 10], len(calls) + 10  # it says the same to whatever the user answers
        with suppress(ConfigError):
            prepared = prepare(self._variant, self._scenario)
            model = ScriptedModel(prepared, steps[: len(calls) + 1] if self._scenario.persona else steps)
            return await run_episode(episode, prepared, model, Limits(turns=room, calls=room), with_chance=False)
        return None


def _changed_by(trace: Trace, names: list[str]) -> list[str]:
    return list(dict.fromkeys(call.name for call in trace.calls if call.changes and call.name in names))
