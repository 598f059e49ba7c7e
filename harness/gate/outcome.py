"""What a gate found, and the exit status that follows from it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from harness.core.errors import HarnessError
from harness.gate.changes import Changes
from harness.gate.rules import Ruling, Sides, overall
from harness.results.about import About
from harness.results.folder import Results
from harness.run.execute import Finished

GateVerdict = Literal["regressed", "no_regression", "inconclusive", "error"]
_EXIT_STATUS = {"no_regression": 0, "pass": 0, "regressed": 1, "fail": 1, "exit_4": 4}


class LeftOut(NamedTuple):
    """Something that differs between the two sides, and that the gate does not judge."""

    name: str
    why: str


@dataclass
class Gate:
    against: str
    before: Results
    after: Finished
    error: HarnessError | None
    changes: Changes
    ran_before: bool  # the baseline was played now, and not read from a run folder
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sides: list[Sides] = field(default_factory=list)
    rulings: list[Ruling] = field(default_factory=list)
    on_inconclusive: str = "exit_4"
    accepts_test_changes: bool = False

    @property
    def played(self) -> list[About]:
        """The sides that this gate played."""
        return [self.after.results.about, self.before.about] if self.ran_before else [self.after.results.about]

    @property
    def is_blocked(self) -> bool:
        """Whatever the rules say, a pass would not be earned."""
        return self.changes.rule_out_a_pass and not self.accepts_test_changes

    @property
    def verdict(self) -> GateVerdict:
        if self.error:
            return "error"
        decision = overall(self.rulings)
        return "inconclusive" if decision == "no_regression" and self.is_blocked else decision

    @property
    def exit_status(self) -> int:
        if self.error:
            return self.error.exit_status
        if self.verdict != "inconclusive":
            return _EXIT_STATUS[self.verdict]
        return _EXIT_STATUS["exit_4" if self.is_blocked else self.on_inconclusive]
