"""An A/B that stops as soon as the evidence allows."""

from harness.core.trace import Record
from harness.stats import methods


class Evidence(Record, frozen=True):
    """The pairs in which only one side succeeded, taken in an order that was fixed beforehand."""

    baseline: str
    candidate: str
    pairs: int = 0
    wins: int = 0
    losses: int = 0

    @property
    def e_value(self) -> float:
        return methods.e_value(self.wins, self.losses)

    @property
    def decided(self) -> bool:
        return self.e_value >= methods.DECISIVE

    def after(self, baseline: bool, candidate: bool) -> "Evidence":
        won, lost = candidate > baseline, candidate < baseline
        return Evidence(self.baseline, self.candidate, self.pairs + 1, self.wins + won, self.losses + lost)
