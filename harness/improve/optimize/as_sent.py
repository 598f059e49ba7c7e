"""Finds the fixed words of a prompt that code puts together, by what several of its requests have in common."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from harness.cassettes.matching import MASKED
from harness.common.errors import HarnessError
from harness.improve.optimize.prose import Prose, placeholders
from harness.improve.rewriting import Rewrite

_PLACEHOLDER = r"\{\{ ?value_\d+ ?\}\}"
_TOKEN = re.compile(rf"{MASKED}|\w+(?:[-.@:/']\w+)*|\s+|.")
_FEWEST_WORDS = 3  # in a row, since fewer may be shared by chance


def _fixed_runs(samples: Sequence[str]) -> list[str]:
    """Returns the stretches of the first sample that every other has too, in order."""
    tokens = _TOKEN.findall(samples[0])
    shared = {at for at, token in enumerate(tokens) if token != MASKED}
    starts = set[int]()
    for sample in set(samples) - {samples[0]}:
        blocks = SequenceMatcher(None, tokens, _TOKEN.findall(sample), autojunk=False).get_matching_blocks()
        shared &= {at for start, _, size in blocks for at in range(start, start + size)}
        starts |= {start for start, _, _ in blocks}
    runs = [""]
    for at, token in enumerate(tokens):
        if at in starts or at not in shared:
            runs.append("")
        if at in shared:
            runs[-1] += token
    if len(samples[0]) == max(map(len, runs)):
        return [samples[0]] if samples[0].strip() else []
    return [run for run in runs if len(re.findall(r"\w+", run)) >= _FEWEST_WORDS]


class SentText:
    """Is the fixed text, with a numbered placeholder wherever the requests differ within it."""

    def __init__(self, samples: Sequence[str], *, is_system: bool) -> None:
        if not (runs := _fixed_runs(samples)):
            raise HarnessError("The prompt has no words that stay the same for all scenarios, so none to rewrite.")
        runs[0] = runs[0].lstrip()
        runs[-1] = runs[-1].rstrip()
        text = runs[0] + "".join(f"{{{{ value_{number} }}}}{run}" for number, run in enumerate(runs[1:], 1))
        self.prose, self.is_system, self._runs = Prose(text, placeholders(_PLACEHOLDER)), is_system, runs

    def rewrite_to(self, text: str) -> Rewrite:
        """Returns a function that puts the text in place. It leaves a prompt that lacks the fixed words alone."""

        def rewrite(sent: str) -> str:
            values, position = [], 0
            for run in self._runs:
                if (start := sent.find(run, position)) < 0:
                    return sent
                values.append(sent[position:start])
                position = start + len(run)
            filled = re.sub(_PLACEHOLDER, lambda found: values[int(re.sub(r"\D", "", found[0]))], text)
            return values[0] + filled + sent[position:]

        return rewrite
