"""The episodes of a run that ended in error, as one message."""

from collections import Counter
from collections.abc import Callable

from harness.core.errors import CouldNotRun, HarnessError
from harness.core.phrases import counted
from harness.core.trace import Ending, Episode
from harness.models.recorder import NO_RECORDING
from harness.runs.estimate import Estimate
from harness.runs.player import Played

_MOST = 3
_EPISODE = "episode"


class Failures:
    def __init__(self, experiment: str, changed_file: Callable[[Episode, tuple[str, ...]], str | None]) -> None:
        self._experiment = experiment
        self._changed_file = changed_file
        self._counts: Counter[Ending] = Counter()
        self._examples: dict[Ending, Episode] = {}

    def add(self, played: Played) -> None:
        if (ending := played.trace.ending).kind == "error":
            self._counts[ending] += 1
            if self._counts[ending] == 1:
                self._examples[ending] = played.trace.episode

    def as_error(self, estimate: Estimate, command: str) -> HarnessError | None:
        """`command` is the one that records."""
        stale = Counter({ending: count for ending, count in self._counts.items() if ending.reason == "stale"})
        others = self._counts - stale
        lines = [
            f"{ending.detail} ({counted(count, _EPISODE)} could not be scored.)"
            for ending, count in others.most_common(_MOST)
        ]
        if rest := sum(count for _, count in others.most_common()[_MOST:]):
            lines.append(f"Other errors ended {counted(rest, _EPISODE)}.")
        if any(ending.reason == "endpoint" for ending in others):
            lines.append(f"What was paid for is kept. To go on:  {command}")
        if stale:
            lines += [*self._stale(stale), f"Record them (about {estimate.calls:,} model calls):  {command}"]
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
            file = self._changed_file(example, ending.diff) if ending.diff else None
            cause = f"{file} now renders differently" if file else ending.detail
            lines += [f"In {count:,} (such as {example}), {cause}{':' if ending.diff else '.'}"]
            lines += [f"  {line}" for line in ending.diff]
        if rest := total - sum(count for _, count in stale.most_common(_MOST)):
            lines.append(f"In {rest:,} more, the change is another.")
        return [f'{counted(total, _EPISODE)} of "{self._experiment}" {"is" if total == 1 else "are"} stale.', *lines]
