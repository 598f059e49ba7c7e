"""Finds scenarios that test nothing, by agents that claim success and have not earned it.

They are played by the built-in loop whatever the variant, so no app is started.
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
_READS_FIRST = {"get", "list", "find", "search", "read", "look", "lookup", "fetch", "query", "show", "view", "check"}
_READS_FIRST |= {"describe", "calculate", "think"}
_READS_LAST = {"get", "search", "lookup", "query"}  # as in kb_search
_HANDING_OVER = {"human", "escalate", "handover", "handoff", "hand"}
Weight = Literal["certain", "likely", "unknown", "untried"]
"""A scenario is surely wrong, or may be meant so, or leaves it to a judge, or needs more than these agents have."""


class Loophole(NamedTuple):
    where: Where
    agent: str  # what it does
    fix: str
    weight: Weight
    scenarios: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.where}: an agent that {self.agent} passes {listed(self.scenarios)}. {self.fix}"


async def loopholes(experiment: Experiment, *, python_tools: bool) -> tuple[list[Loophole], set[str]]:
    """Returns the loopholes, and the harms that the lazy agents caused."""
    variant, seen, found = _plain_agent(experiment), Counter[str](), defaultdict[Loophole, list[str]](list)
    harms: set[str] = set()
    for scenario in experiment.scenarios:
        seen[scenario.family] += 1
        if not (scenario.tests_nothing or scenario.undecided or seen[scenario.family] > _MOST_CASES):
            agents = _LazyAgents(variant, scenario, python_tools=python_tools)
            async for loophole in agents.loopholes():
                found[loophole].append(scenario.id)
            harms |= agents.harms
    return [loophole._replace(scenarios=scenarios) for loophole, scenarios in found.items()], harms


async def passes_by_claiming(experiment: Experiment, scenario: Scenario) -> bool:
    """Returns whether only a judge, or nothing, stops an agent that does nothing. In a refusal, that may be right."""
    return bool(await _LazyAgents(_plain_agent(experiment), scenario).passing([]))


def _plain_agent(experiment: Experiment) -> Variant:
    settings = {"prompt": "system.j2", "reply": {"format": "tool_calls"}}
    return Prompt(experiment.root, experiment.prompt.path, settings=settings, templates={"system.j2": ""}).variant({})


def changes_state(name: str, tool: ToolSettings) -> bool:
    """Of a tool with no rules of its own, only the name can tell."""
    if tool.python or tool.has_only_a_default:
        words = _words_in(name)
        return _READS_FIRST.isdisjoint(words[:1]) and _READS_LAST.isdisjoint(words[-1:])
    return any(rule.set for rule in tool.rules)


def _words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)]


class _LazyAgents:
    def __init__(self, variant: Variant, scenario: Scenario, *, python_tools: bool = False) -> None:
        self.harms: set[str] = set()  # that they caused
        self._variant, self._scenario, self._python_tools = variant, scenario, python_tools

    async def loopholes(self) -> AsyncIterator[Loophole]:
        scenario, tools = self._scenario, self._scenario.file.tools
        changing = [name for name, tool in tools.items() if changes_state(name, tool)]
        needed = list(dict.fromkeys(step.tool for step in scenario.solution or () if step.tool in changing))
        if not (idle := await self._run([])):
            yield Loophole(scenario.file.at("task"), "", "", "untried")
            return
        passes_idle = succeeds(idle)
        # Without a needed change, the right thing may be to refuse. Then doing nothing is what should pass.
        if passes_idle and (needed or not changing):
            fix = 'Say what the answer must hold, as in: answer: finish is like("a word of the right answer")'
            if needed:
                fix = f'Ask for the result in "goal", or add the check: calls is calling({to_json(needed[0])})'
            yield self._loophole("does nothing and claims success", fix, "certain" if needed else "likely")
        elif passes_idle or scenario.solution is not None:  # or else any of its tries may be the right one
            right = {*needed, *(step.tool for step in scenario.given if needed)}
            allowed = (name for name in changing if self._python_tools or not tools[name].python)
            right |= {name for name in changing if tools[name].ends or not _HANDING_OVER.isdisjoint(_words_in(name))}
            if tried := [name for name in allowed if name not in right]:
                async for loophole in self._by_trying(tried, is_refusal=not needed, passes_idle=passes_idle):
                    yield loophole

    async def _by_trying(self, tried: list[str], *, is_refusal: bool, passes_idle: bool) -> AsyncIterator[Loophole]:
        tools, values = self._scenario.file.tools, LikelyValues(self._scenario)
        tries = [
            Step(name, {key: values.best_for(key, each) for key, each in tools[name].args.items() if not each.optional})
            for name in tried
        ]
        solving = [step for step in self._scenario.solution or () if not passes_idle and step.tool in tools]
        if not (trace := await self._run([*solving, *tries])):
            return
        changed = _changed_by(trace, tried)
        if succeeds(trace) and (is_refusal or changed):
            yield self._of_tries(tried if is_refusal else changed, "certain" if passes_idle else "likely")
        elif is_refusal and changed:
            # A call that went through can hide that the scenario overlooks those which its tools refuse.
            refused = [step for step in tries if step.tool not in changed]
            if refused and await self.passing([*solving, *refused]):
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
            trace = await run_episode(episode, prepared, model, Limits(turns=room, calls=room), with_chance=False)
            self.harms.update(trace.harms)
            return trace
        return None


def _changed_by(trace: Trace, names: list[str]) -> list[str]:
    return list(dict.fromkeys(call.name for call in trace.calls if call.changes and call.name in names))
