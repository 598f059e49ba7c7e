"""Adapts an experiment to GEPA, which does the search. It is given the searched scenarios, and no others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import msgspec
from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch, GEPAAdapter
from gepa.core.result import GEPAResult

from harness.common.concurrency import wait_for
from harness.common.errors import ConfigError, CouldNotRun, RequestTooLong, Stale, Where
from harness.common.files import read_text, shown, write_text
from harness.common.json_data import digest, to_json
from harness.common.phrases import counted
from harness.config.scenario import Scenario
from harness.improve.optimize import feedback
from harness.improve.optimize.editor import Candidate, Editor
from harness.improve.optimize.episodes import NOT_RECORDED, Episodes, Wanted
from harness.improve.optimize.plan import Plan
from harness.improve.optimize.prose import Rejected
from harness.improve.writer import Writer
from harness.runner import RunConfig
from harness.runs.metadata import RunMetadata
from harness.runs.rows import row_of
from harness.scorers.row import Metric, Row
from harness.types import Trace, from_user

_MOST_IDLE_CALLS = 6  # of the writer in a row, after which no episode was run
_MOST_IDLE_ROUNDS = 200


class Outcome(NamedTuple):
    scenario: Scenario
    trace: Trace
    row: Row


class Searched(NamedTuple):
    winner: Candidate | None  # None if no candidate ranked above the original
    rows: tuple[dict[str, Row], dict[str, Row]]  # of the original and of the winner, by scenario
    candidates: int  # those that were run
    rejected: Counter[str]  # the others, by the reason
    original_is_perfect: bool


class _Silence:
    def log(self, message: str) -> None: ...


class Search(GEPAAdapter[Scenario, Outcome, None]):
    def __init__(
        self,
        plan: Plan,
        editor: Editor,
        episodes: Episodes,
        writer: Writer,
        about: RunMetadata,
        metric: Metric,
        config: RunConfig,
        requests: Path,
    ) -> None:
        """The writer's requests are kept under `requests`."""
        self._plan, self._editor, self._episodes, self._writer = plan, editor, episodes, writer
        self._about, self._metric, self._config, self._requests = about, metric, config, requests
        self._outcomes: dict[str, dict[str, Outcome]] = {}  # by candidate and scenario; none is run twice
        self._rejected = Counter[str]()
        self._last_rejection: Rejected | None = None
        self._idle_calls = self._idle_rounds = 0
        self._error: Exception | None = None
        self.propose_new_texts = self._propose

    def run(self) -> Searched:
        plan, original = self._plan, self._editor.original
        result: GEPAResult[None, int] = optimize(
            seed_candidate=original,
            trainset=plan.searched,
            valset=plan.ranking,
            adapter=self,
            reflection_minibatch_size=plan.minibatch,
            stop_callbacks=self._should_stop,
            logger=_Silence(),
            track_best_outputs=False,
        )
        if self._error:
            raise self._error
        best = result.candidates[result.best_idx]
        before, after = ({name: each.row for name, each in self._known(side).items()} for side in (original, best))
        return Searched(
            winner=None if best == original else best,
            rows=(before, after),
            candidates=sum(map(bool, self._outcomes.values())) - 1,
            rejected=self._rejected,
            original_is_perfect=result.val_aggregate_scores[0] >= 1,
        )

    def _should_stop(self, gepa_state: Any) -> bool:
        """Stops before a round that the budget could not finish, and once further rounds would learn nothing."""
        plan, self._idle_rounds = self._plan, self._idle_rounds + 1
        is_spent = self._episodes.count + 2 * plan.minibatch + len(plan.ranking) > plan.for_search
        is_spent = is_spent or self._writer.calls >= plan.most_rounds
        is_idle = self._idle_calls >= _MOST_IDLE_CALLS + len(self._editor.original) - 1
        is_perfect = max(gepa_state.program_full_scores_val_set) >= 1
        return bool(self._error) or is_spent or is_idle or is_perfect or self._idle_rounds > _MOST_IDLE_ROUNDS

    def _known(self, candidate: Candidate) -> dict[str, Outcome]:
        return self._outcomes.setdefault(digest(candidate), {})

    def evaluate(
        self, batch: list[Scenario], candidate: Candidate, capture_traces: bool = False
    ) -> EvaluationBatch[Outcome, None]:
        known, name = self._known(candidate), f"candidate {digest(candidate)}"
        if new := list({each.id: each for each in batch if each.id not in known}.values()):
            agents = {name: self._editor.agent_for(candidate, name)}
            try:
                finished = self._episodes.run(agents, [Wanted(name, each) for each in new])
            except RequestTooLong:
                if candidate == self._editor.original:
                    raise
                self._reject(Rejected("too_long", "It does not fit into the model's context."))
                return EvaluationBatch([None] * len(batch), [0.0] * len(batch))
            for scenario, episode in zip(new, finished, strict=True):
                known[scenario.id] = Outcome(scenario, episode.trace, row_of(episode.trace, self._about))
            self._idle_rounds = 0
            if candidate != self._editor.original and len(known) == len(new):
                self._idle_calls = 0
        outcomes = [known[each.id] for each in batch]
        return EvaluationBatch([None] * len(batch), [self._score(each.row) for each in outcomes], outcomes)

    def _score(self, row: Row) -> float:
        if (value := self._metric.read(row)) is None:
            return 0.0
        return float(value if self._metric.better == "higher" else 1 - value)

    def make_reflective_dataset(
        self, candidate: Candidate, eval_batch: EvaluationBatch[Outcome, None], components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        """Passes the outcomes on to `_propose`, which words them."""
        return {name: [{"outcome": each} for each in eval_batch.trajectories or ()] for name in components_to_update}

    def _propose(
        self,
        candidate: Candidate,
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> Candidate:
        """GEPA would swallow an error here and ask again, so it is kept until the search has stopped."""
        [component] = components_to_update
        self._idle_calls += 1
        try:
            request = self._request(candidate, component, [each["outcome"] for each in reflective_dataset[component]])
            reply = wait_for(self._writer.ask([from_user(request)]))
            text = self._editor.accepted(candidate, component, feedback.text_in(reply))
        except Rejected as rejection:
            self._reject(rejection)
            return {}
        except Exception as error:
            self._error = CouldNotRun(NOT_RECORDED) if isinstance(error, Stale) else error
            return {}
        self._last_rejection = None
        which = "a text that was tried before" if self._known(candidate | {component: text}) else "a new text"
        self._say(f"Trying {which} for {PurePosixPath(component).name}, of {counted(len(text.split()), 'word')}.")
        return {component: text}

    def _request(self, candidate: Candidate, component: str, outcomes: Sequence[Outcome]) -> str:
        """A resumed search sends what it sent before, although a replayed app may print the time of day anew."""
        state = [self._writer.calls, candidate, component, [(each.scenario.id, each.row.causes) for each in outcomes]]
        path, prompt = self._requests / f"{digest(state)}.json", "\n".join(candidate.values())
        if not path.exists():
            examples = [feedback.example_of(each.trace, each.scenario, prompt) for each in outcomes]
            prose = self._editor.components[component]
            request = feedback.request_for(candidate, component, prose, examples, self._last_rejection)
            if not self._config.live:
                return request
            write_text(path, to_json(request))
        try:
            return msgspec.json.decode(read_text(path), type=str)
        except msgspec.DecodeError:
            raise ConfigError(Where(shown(path)), "this request to the writer is damaged. Delete it.") from None

    def _reject(self, rejection: Rejected) -> None:
        self._last_rejection = rejection
        self._rejected[rejection.reason] += 1
        self._say(f"Rejected. {rejection.detail}")

    def _say(self, text: str) -> None:
        spent = f"{self._episodes.count:,} of the search's {self._plan.for_search:,} episodes"
        self._config.progress.say(f"Round {self._writer.calls}, after {spent}: {text}")
