"""Roughly what recording will take, from the recordings that exist and else from each scenario's solution."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from harness.cassettes.exchange import Store
from harness.common.errors import HarnessError
from harness.common.phrases import counted
from harness.config.experiment import Experiment
from harness.config.images import IMAGE_TOKENS, shown_in
from harness.config.templates.assertions import tokens
from harness.models.prices import cost_on
from harness.prompting.conversation import Conversation
from harness.prompting.roles import PreparedEpisode
from harness.runner import FinishedEpisode, FixedPlan, PlannedEpisode, RunConfig, Runner, evaluate, plan_of
from harness.scorers.stopping import succeeds
from harness.types import JUDGE, USER

_REPLY_TOKENS = 80
_TURN_TOKENS = 120  # what a reply and its result add to the next request


class Estimate:
    def __init__(self, experiment: Experiment, verb: str = "record") -> None:
        self._verb = verb
        self.episodes = self.calls = self.tokens = 0
        self.unchecked = 0  # episodes of a command that have a recording, which only running it could show to be stale
        self.remark = ""
        self._experiment = experiment
        self._first_request: dict[int, int] = {}
        self.dollars: float | None = 0.0
        self.successes: dict[str, list[bool]] = defaultdict(list)  # of each scenario's recorded episodes

    def add(self, model: str, prepared: PreparedEpisode, replayed: int = 0, unused: int = 0) -> None:
        """Counts an episode that its cassette could take only so far."""
        most = prepared.scenario.within(self._experiment.settings.limits).turns
        has_next_turn = prepared.scenario.file.user or prepared.start.next_roles or prepared.start.format.is_code
        has_tools = any(not tool.finishes for tool in prepared.start.tools)
        likely = (
            len(prepared.scenario.solution or (None,) * 3) + 1
            if has_tools or has_next_turn or prepared.scenario.persona
            else 1
        )
        calls = max(1, min(most - replayed, unused or likely - replayed))
        if id(prepared) not in self._first_request:
            chat = Conversation(prepared.start, [], prepared.first_input)
            chat.hear(prepared.first_message)
            messages = chat.request([])
            for_images = IMAGE_TOKENS * len(shown_in(messages, prepared.scenario.images))
            self._first_request[id(prepared)] = tokens(messages) + tokens(prepared.start.options) + for_images
        sent = calls * self._first_request[id(prepared)] + _TURN_TOKENS * sum(range(replayed, replayed + calls))
        dollars = cost_on(self._experiment.models[model], sent, calls * _REPLY_TOKENS, calls)
        self._count(1, calls, sent + calls * _REPLY_TOKENS, dollars)
        asked = {
            USER: 0 if prepared.scenario.persona is None else (calls + 1) // 2,
            JUDGE: len(prepared.scenario.rubrics),
        }
        for channel, count in ((channel, count) for channel, count in asked.items() if count):
            sent, written = count * _TURN_TOKENS * (replayed + calls + 1), count * _REPLY_TOKENS
            self._count(0, count, sent + written, cost_on(self._experiment.auxiliary[channel], sent, written, count))

    def add_calls(self, calls: int, tokens: int, dollars: float | None) -> None:
        """Counts calls that belong to no episode."""
        self._count(0, calls, tokens, dollars)

    def include(self, other: "Estimate") -> None:
        self.unchecked += other.unchecked
        self._count(other.episodes, other.calls, other.tokens, other.dollars)

    def _count(self, episodes: int, calls: int, tokens: int, dollars: float | None) -> None:
        self.episodes += episodes
        self.calls += calls
        self.tokens += tokens
        self.dollars = None if dollars is None or self.dollars is None else self.dollars + dollars

    def as_json(self) -> dict[str, Any]:
        return {"episodes": self.episodes, "calls": self.calls, "tokens": self.tokens, "dollars": self.dollars}

    def __str__(self) -> str:
        more = (
            f" {self.unchecked:,} have a recording, and are recorded anew if that is stale." if self.unchecked else ""
        )
        if not self.episodes:
            return f"Episodes:{more}" if more else "Nothing needs recording."
        if self.dollars is None:
            money = "cost unknown"
        else:
            money = f"${self.dollars:,.2f}" if self.dollars >= 0.01 else "under $0.01"
        size = f"about {self.calls:,} model calls and {self.tokens:,} tokens"
        return f"To {self._verb}: {counted(self.episodes, 'episode')}, {size} ({money}).{more}{self.remark}"


async def estimate_for(
    experiment: Experiment,
    store: Store,
    warm_up_store: Store,
    *,
    plan: Iterable[PlannedEpisode] | None = None,
    runs_commands: bool = True,
) -> Estimate:
    """Replays what exists, which also finds a damaged cassette before any money is spent."""
    runner, estimate = Runner(experiment, store, RunConfig(), warm_up_store), Estimate(experiment)

    def recorded() -> Iterator[PlannedEpisode]:
        for planned in plan_of(experiment) if plan is None else plan:
            prepared, recordings = runner.prepared_for(planned.episode), store.load(planned.episode, unfinished=False)
            if recordings and (not prepared.variant.agent.writes_requests or runs_commands):
                yield planned
            elif not recordings:
                estimate.add(planned.episode.model, prepared)
            else:
                estimate.unchecked += 1

    def count(_: Runner, finished: FinishedEpisode) -> None:
        episode, ending = finished.trace.episode, finished.trace.ending
        if ending.reason == "file":
            raise HarnessError(ending.detail)
        if ending.reason == "stale":
            estimate.add(episode.model, runner.prepared_for(episode), finished.replayed, finished.unused)
        elif ending.kind != "error":
            estimate.successes[episode.scenario].append(succeeds(finished.trace))

    await evaluate(FixedPlan(recorded()), [runner], RunConfig(), count)
    return estimate
