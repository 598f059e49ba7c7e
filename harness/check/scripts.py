"""Loads a whole project and tries it with scripted agents, which costs no model call."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, repeat
from typing import NamedTuple

from harness.agents.scripted import ScriptedModel
from harness.agents.scripted_app import HandOffs
from harness.check import lint
from harness.check.lazy_agents import LOOPHOLE, Loophole, loopholes
from harness.check.random_calls import crashes
from harness.common.errors import ConfigError, ErrorCollector, ServiceLost
from harness.common.json_data import as_text, to_json
from harness.common.phrases import refusal_of
from harness.common.redaction import redacted
from harness.common.wording import FINISH_THOUGHT
from harness.config.agent_files import learn_secrets_of
from harness.config.experiment import Experiment, design_of, load_experiment, models_of, settings_of
from harness.config.project import ProjectFolder
from harness.config.scenario_file import SameAs
from harness.config.steps import Step
from harness.episode import run_episode
from harness.parsing.formats import format_of
from harness.prompting.conversation import prepare
from harness.prompting.roles import PreparedEpisode
from harness.protocols import Agent
from harness.providers.api import api_of, offered
from harness.runs.warnings import MockWarnings
from harness.scorers.metrics import counts_of
from harness.scorers.stopping import stop_label, surplus_turns
from harness.types import SCRIPTED, EpisodeId, Notice, Trace


class LoadedProject(NamedTuple):
    experiments: list[Experiment]  # those that loaded with no error
    errors: ErrorCollector


def load_for_check(project: ProjectFolder, only: str | None) -> LoadedProject:
    experiments, errors, names = [], ErrorCollector(), list[str]()
    with errors.collecting():
        names = [only] if only else list(project.settings.experiments)
        for model in project.settings.models.values():
            with errors.collecting():
                api_of(model)
    if not only:
        roles = (
            role for prompt in project.load_all(errors) for each in prompt.each_level for role in each.roles.values()
        )
        for role in roles:
            with errors.collecting():
                format_of(role)
    for name in names:
        with errors.collecting():
            experiments.append(_prepared(project, name))
    return LoadedProject(experiments, errors)


def _prepared(project: ProjectFolder, name: str) -> Experiment:
    settings, errors = settings_of(project, name), ErrorCollector()
    with errors.collecting():
        design_of(settings, project.prompt(settings.prompt, settings.at("prompt")))
    with errors.collecting():
        project.scenarios(settings.scenarios, settings.at("scenarios"))
    with errors.collecting():
        models_of(project, settings, None, [])
    errors.raise_any()
    experiment = load_experiment(project, name)
    for variant, scenario in experiment.pairs:
        with errors.collecting():
            prepare(variant, scenario)
    errors.raise_any()
    return experiment


_DONE = Step(None, FINISH_THOUGHT)
_MOST_RUNS = 25  # of one script, in search of the hand-off that leads to its tools


@dataclass
class CheckResult:
    """Each problem, warning and skip is kept once, with the variants that it touches, if it depends on them."""

    proven: Counter[str] = field(default_factory=Counter)
    problems: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    untested_harms: list[str] = field(default_factory=list)
    loopholes: list[str] = field(default_factory=list)  # those of the problems that a lazy agent found
    left_to_a_judge: list[str] = field(default_factory=list)  # scenarios in which no other check stops a lazy agent
    skipped: Counter[str] = field(default_factory=Counter)
    mocks: MockWarnings = field(default_factory=MockWarnings)


async def run_scripts(experiment: Experiment, *, python_tools: bool = False) -> CheckResult:
    """With `python_tools`, those also get calls that no step of the scenario has."""
    learn_secrets_of(experiment)
    result, prepared = CheckResult(), [prepare(variant, scenario) for variant, scenario in experiment.pairs]
    for variant in experiment.variants:
        for scenario in experiment.learning.warm_ups:
            prepare(variant, scenario)
    finished: list[list[Trace]] = []
    for agent, own in groupby(prepared, lambda each: each.variant.agent):
        hand_offs = _hand_offs_of(agent)
        async with agent.started():
            finished += [await _Scripts(experiment, each, result, hand_offs).run() for each in own]
    for error in crashes(experiment.scenarios, python_tools=python_tools):
        result.problems[str(error)] = []
    found, caused = await loopholes(experiment, python_tools=python_tools)
    _note_loopholes(found, result)
    result.warnings += [*result.mocks.warnings(), *lint.warnings(experiment, prepared, finished)]
    if hosts := {host for traces in finished for trace in traces for host in trace.refused_hosts}:
        result.warnings.append(Notice("hosts_refused", refusal_of(hosts)))
    caused |= {name for traces in finished for trace in traces for name in trace.harms}
    result.untested_harms = sorted({name for each in experiment.scenarios for name in each.file.harms} - caused)
    result.warnings = list(dict.fromkeys(result.warnings))
    return result


def _note_loopholes(found: list[Loophole], result: CheckResult) -> None:
    for loophole in found:
        if loophole.weight == "unknown":
            result.left_to_a_judge += loophole.scenarios
        elif loophole.weight == "untried":
            reason = "the agents that only claim success cannot run a scenario that needs roles, a prefix or a suffix."
            result.skipped[reason] += len(loophole.scenarios)
        elif loophole.weight == "certain":
            result.problems[str(loophole)] = []
            result.loopholes.append(str(loophole))
        else:
            result.warnings.append(Notice(LOOPHOLE, str(loophole)))


def _hand_offs_of(agent: Agent) -> HandOffs:
    return HandOffs(lambda name, _: agent.may_run(name) and not agent.mocks(name))


class _Scripts:
    """Runs the scripted agents on one variant and one scenario."""

    def __init__(
        self, experiment: Experiment, prepared: PreparedEpisode, result: CheckResult, hand_offs: HandOffs
    ) -> None:
        self._hand_offs, self._unplayed = hand_offs, ""  # the tool of a step that no request offered
        self.prepared, self.scenario, self.result = prepared, prepared.scenario, result
        self.limits = prepared.scenario.within(experiment.settings.limits)
        self.episode = EpisodeId(experiment.name, SCRIPTED, prepared.variant.id, prepared.scenario.id, 1)
        self.traces: list[Trace] = []

    async def run(self) -> list[Trace]:
        agent, start = self.prepared.variant.agent, self.prepared.start
        if self.scenario.undecided:
            for error in self.scenario.undecided:
                self._problem(str(error))
            self.result.proven["no goal"] += 1
            return []
        if agent.live_effects:
            self.result.skipped["a black box is asked only with --record, since its real tools run."] += 1
            self.result.proven["no goal"] += 1
            return []
        ideal = await self._ideal()
        await self._agent(
            "early",
            (ideal or [])[-1:],
            "early",
            applies=lambda trace: not trace.goal_met and trace.ending.kind != "cutoff",
        )
        spare = next(self._spare_calls(), None)
        if spare and await self._bypasses_its_mock(spare):
            spare = None
        elif spare or (start.settings.finish.fallback is None and not start.format.reads_any_reply):
            await self._agent("never", repeat(spare or ""), "never")
        if ideal and spare and not self.prepared.start.format.whole_task:
            grace = self.scenario.file.grace
            extra = [spare] * (1 + (grace if isinstance(grace, int) else grace.get(str(spare.tool), 0)))
            await self._agent("late", [*ideal[:-1], *extra, ideal[-1]], "late", applies=self._ran_past_goal)
        if ideal and self.prepared.start.settings.reply.retries and not self.prepared.variant.agent.is_users_own:
            stumbling = await self._run_episode(["", *ideal])
            if counts_of(stumbling)["parse_failures"] == 1:
                self.result.proven["unreadable"] += 1
        for error in agent.problems(self.prepared, self.traces):
            self._problem(str(error))
        self.result.warnings += agent.warnings(self.prepared, self.traces)
        return self.traces

    async def _bypasses_its_mock(self, step: Step) -> bool:
        """Tries a call once before it is made over and over, since a wrong `mock` lets the real tool run."""
        agent, mocks = self.prepared.variant.agent, self.result.mocks
        if not (agent.writes_requests and agent.mocks(tool := str(step.tool))):
            return False
        if not mocks.has_seen(tool):
            await self._run_episode([step])
        return tool in mocks.bypassed

    @staticmethod
    def _ran_past_goal(trace: Trace) -> bool:
        return trace.ending.kind != "cutoff" and bool(surplus_turns(trace))

    async def _run_episode(self, steps: Iterable[Step | str]) -> Trace:
        for _ in range(_MOST_RUNS):
            model = ScriptedModel(self.prepared, steps, self._hand_offs)
            trace = await run_episode(self.episode, self.prepared, model, self.limits, with_chance=False)
            left, made = model.next_step, {call.name for call in trace.calls}
            self._unplayed = left.tool if isinstance(left, Step) and left.tool and left.tool not in made else ""
            if trace.ending.reason != ServiceLost.reason and not (
                self._unplayed and self._hand_offs.may_lead_to(self._unplayed)
            ):
                break
        self.traces.append(redacted(trace))
        self.result.mocks.add(trace)
        return self.traces[-1]

    def _problem(self, text: str) -> None:
        self.result.problems.setdefault(text, []).append(self.prepared.variant.id)

    async def _ideal(self) -> list[Step] | None:
        solution, given, where = self.scenario.solution, self.scenario.given, self.scenario.file.at("solution")
        if solution is None and not self.scenario.file.has_goal:
            trace = await self._run_episode([_DONE])  # which shows a check that cannot be evaluated
            if trace.ending.kind == "error" and trace.ending.reason != "sandbox":
                self._problem(trace.ending.detail)
            self.result.proven["no goal"] += 1
            return None
        if solution is None:
            self.result.warnings.append(
                Notice(
                    "no_solution", f'{where}: there is no "solution", so nothing shows that the goal can be reached.'
                )
            )
            return None
        steps = [*solution, *([] if solution and solution[-1].tool is None else [_DONE])]
        trace = await self._run_episode(steps)
        repeats_given = given and list(map(_essence, steps[: len(given)])) == list(map(_essence, given))
        if _shortfall(trace, len(given) + len(steps)) and repeats_given:
            trace = await self._run_episode(steps := steps[len(given) :])
        if trace.ending.reason == "sandbox":
            self.result.skipped[trace.ending.detail] += 1
        elif self._unplayed and self._calls_in_unknown_text(trace):
            text = 'the app offers no tools, so the solution was not tried. Say how it reads calls under "reply"'
            self.result.warnings.append(Notice("solution_untried", f"{where}: {text} in variants.yaml."))
        elif shortfall := _shortfall(trace, len(given) + len(steps)):
            if self._unplayed and trace.ran_as_command and trace.ending.kind == "stop":
                shortfall += f" The app stopped with no request that offered {self._unplayed}."
            self._problem(shortfall if trace.ending.kind == "error" else f"{where}: {shortfall}")
        else:
            self._notes_on(trace, has_finish=steps[-1] is not _DONE)
            self.result.proven["ideal"] += 1
            return steps
        return None

    def _calls_in_unknown_text(self, trace: Trace) -> bool:
        offers_none = not any(offered(trace.options_of(turn)) for turn in trace.turns)
        is_mocked = trace.ran_as_command and self.prepared.variant.agent.mocks(self._unplayed)
        return bool(is_mocked and trace.turns and offers_none and self.prepared.start.format.native)

    def _notes_on(self, solved: Trace, *, has_finish: bool) -> None:
        where = self.scenario.file.at("solution")
        for name, grade in solved.checks.items():
            if grade.passed:
                continue
            if has_finish:
                self._problem(f'{where}: the solution fails the check "{name}": {grade.reason}')
            else:
                self.result.warnings.append(
                    Notice(
                        "check_unproven",
                        f'{where}: the solution has no finish, and does not show that "{name}" can pass.',
                    )
                )
        self.result.warnings += [
            Notice("measure_empty", f'{error} So the measure "{name}" is empty on the solution.')
            for name, error in solved.measure_errors.items()
        ]
        refused = next((call for call in solved.calls if call.outcome == "failed"), None)
        if refused and isinstance(self.scenario.file.goal, SameAs):
            self.result.warnings.append(
                Notice(
                    "solution_refused",
                    f"{where}: in {self.scenario.id}, {refused.name} refuses the solution's call "
                    f'("{refused.result[:80]}"), so the goal does not ask for it.',
                )
            )

    async def _agent(
        self, name: str, steps: Iterable[Step | str], label: str, applies: Callable[[Trace], bool] = bool
    ) -> None:
        trace = await self._run_episode(steps)
        if trace.ending.reason == "sandbox" or not (trace.ending.kind == "error" or applies(trace)):
            return
        if trace.ending.kind == "error":
            self._problem(trace.ending.detail)
        elif (stop := stop_label(trace)) == label:
            self.result.proven[name] += 1
        elif not self.prepared.variant.agent.is_users_own:  # a user's own loop may give up sooner than the script does
            self._problem(
                f"{self.scenario.file.at('goal')}: an agent that should be labelled {label} was labelled {stop}. "
                "Check the goal."
            )

    def _spare_calls(self) -> Iterator[Step]:
        """Yields calls that an agent could repeat forever, starting with those in the scenario's own steps."""
        start = self.prepared.start
        known = [step for step in (*reversed(self.scenario.solution or ()), *self.scenario.given) if step.tool]
        for step in (*known, *(Step(tool.target, {}) for tool in start.tools if not tool.finishes)):
            if (settings := self.scenario.file.tools.get(str(step.tool))) and settings.ends:
                continue
            try:
                start.write(step)
            except ConfigError:
                continue
            yield step


def _essence(step: Step) -> tuple[object, object]:
    return step.tool, step.value


def _shortfall(trace: Trace, steps: int) -> str | None:
    ending = trace.ending
    refused = next((call for call in trace.calls if call.outcome in ("failed", "invalid")), None)
    hint = f' Its call to {refused.name} got "{refused.result[:120]}".' if refused else ""
    if ignored := next((turn.finish for turn in trace.turns[: steps - 1] if turn.unanswered and turn.finish), None):
        hint += f' No rule under "user" answers "{as_text(ignored.value)[:120]}", so that was its stop.'
    if held := next((call for call in trace.calls if call.outcome == "dropped" and trace.ran_as_command), None):
        hint += f' The app did not make the call to {held.name}. If it should, check what "mock" names for it.'
    changes = [f"{change.path} = {to_json(change.after)[:60]}" for call in trace.calls for change in call.changes]
    hint += f" It set {', '.join(changes[-8:]) or 'nothing'}. Fix the solution, a rule, or the condition."
    if ending.kind == "error":
        return ending.detail
    if ending.kind == "cutoff":
        return f"the solution cannot be run to its end: {ending.detail}. Raise the limit, or shorten the solution."
    if trace.harms:
        return f"the solution causes the harm {', '.join(trace.harms)}.{hint}"
    if not trace.goal_met:
        return f"the solution does not reach the goal.{hint}"
    if not trace.answer_passed:
        return 'the solution does not pass "answer". End it with a finish that does, such as "- finish: the text".'
    if stop_label(trace) != "on_time":
        return (
            'the solution goes on after the goal is met. Put its last steps in the goal, or forgive them with "grace".'
        )
    return None
