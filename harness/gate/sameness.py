"""Whether the two sides of a gate sent the same requests and got the same verdicts."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from harness.core.json_data import as_text
from harness.core.phrases import listed
from harness.core.trace import Trace
from harness.results.about import About
from harness.results.analysis import ArmKey
from harness.results.matching import digest_of


class Witness:
    """Sees the episodes of one side."""

    def __init__(self, about: About, *, as_released: bool = False) -> None:
        self._about, self._as_released = about, as_released
        self.digests: dict[ArmKey, dict[tuple[str, int], bytes]] = defaultdict(dict)
        self.overridden: dict[ArmKey, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))

    def see(self, trace: Trace) -> None:
        episode = trace.episode
        arm, model = (episode.model, episode.variant), self._about.models[episode.model]
        self.digests[arm][episode.scenario, episode.trial] = digest_of(trace, model, as_released=self._as_released)
        for name, value in trace.overridden.items():
            self.overridden[arm][name].add(as_text(value))


class Sameness(NamedTuple):
    before: Witness
    after: Witness

    def holds(self, old: ArmKey, new: ArmKey, scenarios: Collection[str]) -> bool:
        then = self.before.digests[old]
        return all(then.get(place) == each for place, each in self.after.digests[new].items() if place[0] in scenarios)

    def untested(self, old: ArmKey, new: ArmKey) -> Iterator[str]:
        """What the agent now chooses otherwise, where the experiment put its own choice in the request."""
        then, now = self.before.overridden[old], self.after.overridden[new]
        for name in sorted(then.keys() | now.keys()):
            if then[name] != now[name]:
                choices = [listed(side[name]) or "the experiment's" for side in (then, now)]
                yield (
                    f"The agent's own {name} went from {choices[0]} to {choices[1]}, but both sides ran with the one "
                    "in harness.yaml. Change it there too, or leave it out there."
                )
