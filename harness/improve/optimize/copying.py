"""Finds a candidate that has learnt cases by heart."""

import re
from collections.abc import Iterator, Sequence

from harness.common.json_data import as_text
from harness.config.scenario import Scenario

_LONG_SPAN, _SHORT_CASE = 40, 20  # characters


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _spans(text: str) -> set[str]:
    return {text[at : at + _LONG_SPAN] for at in range(len(text) - _LONG_SPAN + 1)}


def _texts_of(scenario: Scenario) -> Iterator[str]:
    cells = [value for name, value in scenario.vars["vars"].items() if name != scenario.file.label]
    texts = (_plain(as_text(each)) for each in (scenario.task, scenario.opening, scenario.persona or "", *cells))
    return (text for text in texts if len(text) >= _SHORT_CASE)


class Cases:
    def __init__(self, scenarios: Sequence[Scenario], original: str) -> None:
        """`original` is the prompt, whose own words a candidate may keep."""
        self._cases = [set(_texts_of(each)) for each in scenarios]
        labels = {as_text(each.vars["vars"][each.file.label]) for each in scenarios if each.file.label}
        self._allowed = " | ".join(map(_plain, [original, *labels]))

    def are_copied_by(self, candidate: str) -> bool:
        """Returns whether it holds a long span of a case, or all of a short one. What most cases share is allowed."""
        text = _plain(candidate)
        spans, sharing = _spans(text) - _spans(self._allowed), dict[str, int]()
        for case in self._cases:
            whole = {each for each in case if each in text and each not in self._allowed}
            for span in whole.union(*(_spans(each) & spans for each in case)):
                sharing[span] = sharing.get(span, 0) + 1
        return any(2 * count <= len(self._cases) for count in sharing.values())
