"""Finds the values that an agent would probably pass to a scenario's tools, such as the ids in its state."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from harness.config.arguments import Argument
from harness.config.scenario import Scenario

_MOST_OF_A_STATE = 20_000


def _scalars(data: Any) -> Iterator[Any]:
    if isinstance(data, dict):
        yield from data
        data = list(data.values())
    if isinstance(data, list):
        for part in data:
            yield from _scalars(part)
    elif data is not None:
        yield data


class LikelyValues:
    def __init__(self, scenario: Scenario) -> None:
        steps = [step.value for step in (*(scenario.solution or ()), *scenario.given) if step.tool]
        self._by_name = {name: value for args in reversed(steps) for name, value in args.items()}
        said = " ".join([scenario.task, scenario.opening, scenario.persona or ""])
        words = set(re.findall(r"[\w#@-]+(?:\.[\w-]+)*", said))
        self.in_state: list[Any] = list(dict.fromkeys(islice(_scalars(scenario.state), _MOST_OF_A_STATE)))
        # An id has a digit more often than a word that the task and the state share by chance.
        self.mentioned: list[Any] = sorted(
            (value for value in self.in_state if str(value) in words),
            key=lambda value: not re.search(r"\d", str(value)),
        )
        self.mentioned += _scalars(list(self._by_name.values()))

    def best_for(self, name: str, argument: Argument) -> Any:
        own = [self._by_name[name]] if name in self._by_name else []
        return next((value for value in (*own, *self.mentioned) if not argument.misfit(value)), argument.sample())
