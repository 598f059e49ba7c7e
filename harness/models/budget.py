"""The spending cap. A call is charged at an estimate before it is sent, and the difference is settled after."""

from typing import NamedTuple, Protocol


class Spend(NamedTuple):
    calls: float = 0
    tokens: float = 0
    dollars: float = 0

    def plus(self, other: "Spend", times: float = 1) -> "Spend":
        return Spend(*(mine + times * theirs for mine, theirs in zip(self, other, strict=True)))


class Budget(Protocol):
    def reserve(self, amount: Spend) -> str | None:
        """Charges the amount, or else names the cap that it would pass."""

    def settle(self, difference: Spend) -> None: ...


class Ledger:
    def __init__(self, cap: dict[str, float]) -> None:
        self.cap = cap
        self.spent = Spend()
        self._reached: str | None = None

    def reserve(self, amount: Spend) -> str | None:
        after = self.spent.plus(amount)
        for unit, most in self.cap.items():
            if getattr(after, unit) > most:
                self._reached = self._reached or f"{most:,.10g} {unit}"
        if not self._reached:
            self.spent = after
        return self._reached

    def settle(self, difference: Spend) -> None:
        self.spent = self.spent.plus(difference)
