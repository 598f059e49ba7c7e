"""A reply on which nothing can be done. `wording.FAULTS` lists the kinds."""

from harness.core.wording import FAULTS


class Unreadable(Exception):
    def __init__(self, kind: str, detail: str = "") -> None:
        super().__init__(kind)
        self.kind = kind
        self.problem = f"{FAULTS[kind]} ({detail})" if detail else FAULTS[kind]
