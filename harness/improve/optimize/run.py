"""Runs an optimization from its plan to its verdict."""

from pathlib import Path
from typing import NamedTuple

from harness.common.concurrency import wait_for
from harness.common.errors import CouldNotRun
from harness.common.json_data import digest
from harness.common.phrases import counted
from harness.config.agent_files import agent_parts
from harness.config.experiment import Experiment
from harness.config.project import CASSETTES
from harness.config.templates.assertions import tokens
from harness.gate.rules import is_a_rate_of_every_episode
from harness.improve.optimize.attempts import Attempts
from harness.improve.optimize.confirmation import OPTIMIZED, ORIGINAL, Confirmation, Verdict
from harness.improve.optimize.editor import Editor, NewFile
from harness.improve.optimize.episodes import Episodes
from harness.improve.optimize.plan import Plan, command_to_generate, plan_for, require_enough, split_of
from harness.improve.optimize.search import Search, Searched
from harness.improve.writer import Writer
from harness.models.prices import cost_on
from harness.prompting.conversation import prepare
from harness.runner import RunConfig
from harness.runs.collector import metadata_of
from harness.runs.estimate import Estimate
from harness.scorers.metrics import SUCCESS, metric_named
from harness.scorers.row import Metric
from harness.stats.confirmation import ENOUGH_HELD_OUT

ATTEMPTS = "confirmations.json"
_EPISODES_A_CANDIDATE, _TOKENS_OF_EXAMPLES = 20, 1_500


class Optimized(NamedTuple):
    plan: Plan
    metric: Metric
    searched: Searched
    files: list[NewFile]  # of the winner, whether or not it was confirmed
    verdict: Verdict | None  # None if there was no winner to confirm
    attempt: int
    key: str  # of the confirmation
    episodes: int
    live_calls: int
    writer_calls: int


class Optimization:
    def __init__(
        self, experiment: Experiment, folder: Path, config: RunConfig, budget: int | None, *, tools: bool
    ) -> None:
        """Raises if nothing could be confirmed. It asks no model."""
        self.experiment, self._folder, self._config = experiment, folder, config
        split = split_of([each for each in experiment.scenarios if not each.tests_nothing])
        require_enough(experiment, split)
        self._attempts = Attempts(folder / ATTEMPTS, [each.key for group in split.held_out for each in group])
        self._plan, self._about = plan_for(experiment, split, budget), metadata_of(experiment)
        self._editor = wait_for(Editor.of(experiment, self._plan.searched, tools=tools))
        self._episodes = Episodes(experiment, folder / CASSETTES / "search", config)
        self._writer = Writer(experiment, self._episodes.store, config)
        main = metric_named(self._about.main_metric, [], self._about.measures)
        self._metric = main if main.better and is_a_rate_of_every_episode(main.name, experiment) else SUCCESS

    def estimate(self) -> Estimate:
        """Returns the most that it takes, if the candidates are as long as the original."""
        plan, experiment = self._plan, self.experiment
        estimate = Estimate(experiment, "optimize, at most")
        prepared = [prepare(experiment.variants[0], each) for each in plan.ranking]
        for number in range(plan.budget):
            estimate.add(next(iter(experiment.models)), prepared[number % len(prepared)])
        calls, size = max(1, plan.for_search // _EPISODES_A_CANDIDATE), tokens(self._editor.original)
        sent, written = calls * (size + _TOKENS_OF_EXAMPLES), calls * (size + 300)
        estimate.add_calls(calls, sent + written, cost_on(self._writer.settings, sent, written, calls))
        return estimate

    def outline(self) -> list[str]:
        plan, earlier = self._plan, len(self._attempts.on_this_split)
        lines = [
            f"It searches on {counted(len(plan.searched), 'scenario')} for a better {self._metric.label}, with up to "
            f"{plan.for_search:,} episodes. {plan.budget - plan.for_search:,} more are set aside to confirm the winner "
            f"on {len(plan.held_out):,} others, which the writer never sees."
        ]
        if plan.unrelated < ENOUGH_HELD_OUT:
            lines += [
                f"Only {plan.unrelated} unrelated scenarios are held out, too few to confirm any but a very large "
                f"gain. {ENOUGH_HELD_OUT} confirm most gains of 15 points.",
                f"To write more:  {command_to_generate(self.experiment)}",
            ]
        if earlier:
            lines.append(f"This split has had {counted(earlier, 'confirmation')}, so a new one needs more evidence.")
        return lines

    def run(self) -> Optimized:
        progress = self._config.progress
        for line in [*self.outline(), *([str(self.estimate())] if self._config.live else [])]:
            progress.say(line)
        progress.start(self._plan.budget)
        try:
            return self._run()
        except CouldNotRun as error:
            raise CouldNotRun(f"{error}\nWhat was paid for is kept. To go on:  {self._config.command}") from None

    def _run(self) -> Optimized:
        plan, editor, search, writer = self._plan, self._editor, self._episodes, self._writer
        with search.recording():
            searched = Search(plan, editor, search, writer, self._about, self._metric, self._config.progress).run()
        live_calls = search.live_calls + writer.live_calls
        found = Optimized(plan, self._metric, searched, [], None, 0, "", search.count, live_calls, writer.calls)
        if not (winner := searched.winner):
            return found
        agent = sorted((str(part), text) for part, text in agent_parts(self.experiment).items())
        key = digest([editor.original, winner, agent, self._about.tests, list(plan.groups)])
        attempt = self._attempts.begin(key)
        self._config.progress.say("Running the winner and the original on the held-out scenarios.")
        agents = {ORIGINAL: editor.agent_for(editor.original, ORIGINAL), OPTIMIZED: editor.agent_for(winner, OPTIMIZED)}
        held_out = Episodes(self.experiment, self._folder / CASSETTES / key, self._config)
        with held_out.recording():
            confirmation = Confirmation(self.experiment, plan, agents, held_out, plan.budget - search.count)
            verdict = confirmation.run(self._metric, attempt, searched.rows)
        return found._replace(
            files=editor.files_for(winner),
            verdict=verdict,
            attempt=attempt,
            key=key,
            episodes=search.count + held_out.count,
            live_calls=live_calls + held_out.live_calls,
        )
