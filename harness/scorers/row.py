"""An episode as a row of figures, and a metric as a way to read one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct

Better = Literal["higher", "lower"]


class Row(Struct, frozen=True, kw_only=True, gc=False):
    """A row of episodes.csv, which docs/reference/metrics.md explains. What a log or a table cannot tell is None."""

    experiment: str = ""
    model: str = ""
    variant: str = ""
    scenario: str
    trial: int | str = 1
    stop: str | None = None
    success: float | None = None
    goal_met: float | None = None
    harms: tuple[str, ...] | None = None
    end_reason: str = ""
    fault_kinds: tuple[str, ...] = ()  # once for each reply that had it
    cost: float | None = None
    family: str = ""  # of a case, its scenario file
    trials_are_copies: bool = False
    cause: str = ""
    further_causes: tuple[str, ...] = ()
    user_kept_talking: bool = False  # so `never` is not the agent's doing
    latency: float | None = None
    label: str | None = None  # of a labelled case, its class
    predicted: str | None = None  # and the class that was answered, which is empty if the answer is none
    counts: dict[str, int | None] = {}  # the columns that metrics.py declares
    others: dict[str, Any] = {}  # the checks and measures of a run, or the further columns of a table

    @property
    def causes(self) -> tuple[str, ...]:
        return (self.cause, *self.further_causes) if self.cause else ()

    @property
    def ending(self) -> str:
        """Returns the stop label, with `never` split by whose doing it was, and by whether the goal was met."""
        if self.stop != "never":
            return self.stop or "unknown"
        return "unended" if self.user_kept_talking else "overran" if self.goal_met else "lost"

    def cell(self, column: str) -> Any:
        if column in self.others:
            return self.others[column]
        return getattr(self, column) if column in FIELDS else self.counts.get(column)


FIELDS = frozenset(Row.__struct_fields__) - {"counts", "others"}


@dataclass(frozen=True)
class Metric:
    """A rate is 0 or 1 in each episode, and a score lies between. Only counts are compared as a ratio."""

    name: str
    label: str
    kind: Literal["rate", "score", "count", "number"]
    better: Better | None
    read: Callable[[Row], float | None]
    guessed: bool = False  # its kind and direction come from the name of a column
    quantile: float | None = None  # it stands for this quantile of the episodes, and not for their mean

    def values(self, rows: Iterable[Row]) -> list[float]:
        return [value for row in rows if (value := self.read(row)) is not None]
