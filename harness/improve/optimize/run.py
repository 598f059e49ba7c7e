"""Runs an optimization from its plan to its verdict."""

from pathlib import Path
from typing import NamedTuple

from harness.common.errors import CouldNotRun
from harness.common.json_data import digest
from harness.common.phrases import counted
from harness.config.agent_files import agent_parts
from harness.config.experiment import Experiment
from harness.config.project import CASSETTES
from harness.config.templates.assertions import tokens
from harness.gate.rules import is_a_rate_of_every_episode
from harness.improve.optimize.attempts import Attempts
from harness.improve.optimize.editor import Candidate, Editor, NewFile
from harness.improve.optimize.episodes import Episodes
from harness.improve.optimize.held_out import OPTIMIZED, ORIGINAL, Confirmation, Verdict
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
_TOKENS_OF_EXAMPLES = 1_500


class Winner(NamedTuple):
    id: str  # a digest of both prompts, the model and the tests
    files: list[NewFile]
    verdict: Verdict


class OptimizeResult(NamedTuple):
    plan: Plan
    metric: Metric
    searched: Searched
    winner: Winner | None  # of the search, whether or not it was confirmed
    episodes: int
    live_calls: int
    writer_calls: int

    @property
    def verdict(self) -> Verdict | None:
        return self.winner.verdict if self.winner else None


class Optimization:
    def __init__(
        self, experiment: Experiment, folder: Path, config: RunConfig, budget: int | None, *, tools: bool
    ) -> None:
        """Raises if nothing could be confirmed. It asks no model."""
        self.experiment, self._folder, self._config = experiment, folder, config
        split = split_of(experiment)
        require_enough(experiment, split)
        self._attempts = Attempts(folder / ATTEMPTS, [each.key for group in split.held_out for each in group])
        self._plan, self._about = plan_for(experiment, split, budget), metadata_of(experiment)
        self._editor = Editor(experiment, self._plan.searched, tools=tools)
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
        calls, size = plan.most_rounds, tokens(self._editor.original)
        sent, written = calls * (size + _TOKENS_OF_EXAMPLES), calls * (size + 300)
        estimate.add_calls(calls, sent + written, cost_on(self._writer.settings, sent, written, calls))
        return estimate

    def outline(self) -> list[str]:
        plan, earlier = self._plan, len(self._attempts.on_this_split)
        lines = [
            f"It searches on {counted(len(plan.searched), 'scenario')} for better {self._metric.label}, with up to "
            f"{plan.for_search:,} episodes and {plan.most_rounds:,} calls of the writer. "
            f"{plan.budget - plan.for_search:,} more episodes are set aside to confirm the winner "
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

    def run(self) -> OptimizeResult:
        config = self._config
        for line in [*self.outline(), *([str(self.estimate())] if config.live else [])]:
            config.progress.say(line)
        config.progress.start(self._plan.budget)
        try:
            return self._run()
        except CouldNotRun as error:
            advice = "What was paid for is kept. To go on" if config.live else "To record them"
            raise CouldNotRun(f"{error}\n{advice}:  {config.command}") from None

    def _run(self) -> OptimizeResult:
        plan, writer, ran = self._plan, self._writer, [self._episodes]
        agent = sorted((str(part), text) for part, text in agent_parts(self.experiment).items())
        setting = digest([self._editor.original, agent, self._about.tests, list(plan.groups)])
        with self._episodes.recording():
            requests = self._folder / CASSETTES / "search" / f"requests-{setting}"
            search = Search(
                plan, self._editor, self._episodes, writer, self._about, self._metric, self._config, requests
            )
            searched, winner = search.run(), None
        if searched.winner:
            key = digest([setting, searched.winner])
            ran.append(Episodes(self.experiment, self._folder / CASSETTES / key, self._config))
            verdict = self._confirm(searched.winner, searched, ran[-1], key)
            winner = Winner(key, self._editor.files_for(searched.winner), verdict)
        episodes, live_calls = sum(each.count for each in ran), sum(each.live_calls for each in ran) + writer.live_calls
        return OptimizeResult(plan, self._metric, searched, winner, episodes, live_calls, writer.calls)

    def _confirm(self, winner: Candidate, searched: Searched, episodes: Episodes, key: str) -> Verdict:
        editor, budget = self._editor, self._plan.budget - self._episodes.count
        self._config.progress.say("Running the winner and the original on the held-out scenarios.")
        agents = {ORIGINAL: editor.agent_for(editor.original, ORIGINAL), OPTIMIZED: editor.agent_for(winner, OPTIMIZED)}
        with episodes.recording():
            return Confirmation(self.experiment, self._plan, agents, episodes, budget).run(
                self._metric,
                lambda: self._attempts.number_for(key, has_new_episodes=episodes.live_calls > 0),
                searched.rows,
            )
