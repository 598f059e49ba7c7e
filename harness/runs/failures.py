"""The episodes of a run that ended in error, as one message."""

from collections import Counter

from harness.cassettes.staleness import NO_RECORDING, mask_for, request_lines
from harness.common.errors import CouldNotRun, HarnessError
from harness.common.phrases import counted
from harness.prompting.conversation import Conversation
from harness.prompting.roles import PreparedEpisode
from harness.runner import FinishedEpisode, Runner
from harness.runs.estimate import Estimate
from harness.types import Ending, EpisodeId

_MOST = 3
_EPISODE = "episode"


class Failures:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._experiment = runner.experiment.name
        self._missing = Estimate(runner.experiment)
        self._counts: Counter[Ending] = Counter()
        self._examples: dict[Ending, EpisodeId] = {}

    def add(self, finished: FinishedEpisode) -> None:
        episode, ending = finished.trace.episode, finished.trace.ending
        if ending.kind == "error":
            self._counts[ending] += 1
            self._examples.setdefault(ending, episode)
        if ending.reason == "stale":
            self._missing.add(episode.model, self._runner.prepared_for(episode), finished.replayed, finished.unused)

    def as_error(self, command: str) -> HarnessError | None:
        """`command` is the one that records."""
        stale = Counter({ending: count for ending, count in self._counts.items() if ending.reason == "stale"})
        others = self._counts - stale
        lines = [
            f"{ending.detail} ({counted(count, _EPISODE)} could not be scored.)"
            for ending, count in others.most_common(_MOST)
        ]
        if rest := sum(count for _, count in others.most_common()[_MOST:]):
            lines.append(f"Other errors ended {counted(rest, _EPISODE)}.")
        if any(ending.reason in ("endpoint", "too_long", "cap") for ending in others):
            lines.append(f"What was paid for is kept. To go on:  {command}")
        if stale:
            lines += [
                *self._stale(stale),
                f"Record them (about {counted(self._missing.calls, 'model call')}):  {command}",
            ]
        if not lines:
            return None
        return (HarnessError if any(ending.reason == "file" for ending in others) else CouldNotRun)("\n".join(lines))

    def _stale(self, stale: Counter[Ending]) -> list[str]:
        total, lines = stale.total(), []
        if [ending.detail for ending in stale] == [NO_RECORDING]:
            example = self._examples[next(iter(stale))]
            return [
                f'The cassettes of "{self._experiment}" are stale or missing: '
                f"{counted(total, _EPISODE)} (such as {example}) {'has' if total == 1 else 'have'} no recording."
            ]
        for ending, count in stale.most_common(_MOST):
            example = self._examples[ending]
            file = _changed_file(self._runner.prepared_for(example), ending.diff) if ending.diff else None
            cause = f"{file} now renders differently" if file else ending.detail
            lines += [f"In {count:,} (such as {example}), {cause}{':' if ending.diff else '.'}"]
            lines += [f"  {line}" for line in ending.diff]
            if self._runner.prepared_for(example).variant.agent.writes_requests and ending.diff:
                pattern = mask_for(ending.diff) or "PATTERN"
                lines.append(f"If that varies from run to run, add this under \"agent\":  mask: ['{pattern}']")
        if rest := total - sum(count for _, count in stale.most_common(_MOST)):
            lines.append(f"In {rest:,} more, the change is another.")
        return [f'{counted(total, _EPISODE)} of "{self._experiment}" {"is" if total == 1 else "are"} stale.', *lines]


def _changed_file(prepared: PreparedEpisode, diff: tuple[str, ...]) -> str | None:
    """The template that a stale request's changed lines come from, if they all do."""
    if not (template := prepared.start.template):
        return None
    rendered = request_lines({"messages": Conversation(prepared.start, [], prepared.first_input).request([])})
    added = [line[2:].strip(".") for line in diff if line.startswith("+")]
    from_template = added and all(any(line in known for known in rendered) for line in added)
    from_task = any(line and line in prepared.first_message for line in added)
    return template.where.file if from_template and not from_task else None
