"""Enforces the spending cap. A call is charged at an estimate before it is sent, and at its real cost afterwards."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from harness.common.errors import CapReached, CouldNotRun, HarnessError
from harness.common.phrases import counted
from harness.config.experiment import Experiment
from harness.config.images import IMAGE_TOKENS
from harness.config.settings import Price
from harness.models.prices import cost, is_listed, provider_of
from harness.providers.routes import Answer, Content, SideReply
from harness.types import Notice, Reply, Usage


class Spend(NamedTuple):
    calls: float = 0
    tokens: float = 0
    dollars: float = 0
    estimated_calls: float = 0  # those whose reply held no usage

    def plus(self, other: "Spend", times: float = 1) -> "Spend":
        return Spend(*(mine + times * theirs for mine, theirs in zip(self, other, strict=True)))


class Budget(Protocol):
    cap: dict[str, float]

    def reserve(self, amount: Spend) -> str | None:
        """Charges the amount, or else names the cap that it would pass."""

    def adjust(self, difference: Spend) -> None: ...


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
        return self._reached and f"{self._reached}{', by an estimate' if self.spent.estimated_calls else ''}"

    def warnings(self) -> list[Notice]:
        if not (self.spent.estimated_calls and self.cap.keys() - {"calls"}):
            return []
        calls = counted(round(self.spent.estimated_calls), "call")
        return [
            Notice(
                "tokens_estimated",
                f"The server gave no token counts for {calls}, "
                "so the cap counted an estimate from the length of the text.",
            )
        ]

    def adjust(self, difference: Spend) -> None:
        self.spent = self.spent.plus(difference)


def ledger_for(experiment: Experiment, overrides: Mapping[str, float | None], base_url: str | None) -> Ledger | None:
    """`overrides` holds the caps that the command gives, by unit."""
    stated = experiment.settings.cap.model_dump(exclude={"source"}, exclude_none=True)
    cap = stated | {unit: most for unit, most in overrides.items() if most is not None}
    for key, model in (*experiment.models.items(), *experiment.auxiliary.items()):
        is_priced = model.price or is_listed(model.name, provider_of(model, base_url))
        if "dollars" in cap and model.name and not is_priced:  # an app's own choice shows only when it asks
            raise HarnessError(
                f'A cap in dollars needs the price of "{key}". Give the model a "price", or cap calls or tokens.'
            )
    return Ledger(cap) if cap else None


_BYTES_A_TOKEN = 4
_IMAGE = re.compile(rb'(?:;base64,|"data":")[A-Za-z0-9+/_=-]{256,}')


def _size_as_text(request: dict[str, Any]) -> int:
    """Returns the size in bytes, with each image counted as a usual one costs, and not by its length."""
    text, images = _IMAGE.subn(b"", msgspec.json.encode(request))
    return len(text) + images * IMAGE_TOKENS * _BYTES_A_TOKEN


class Meter:
    def __init__(self, budget: Budget, provider: str | None, prices: Mapping[str, Price]) -> None:
        """`prices` are those that harness.yaml states, by the name of the model."""
        self._budget, self._provider, self._prices = budget, provider, prices
        self._replies = self._completion_tokens = 0
        self._tokens_a_byte = 0.0  # in the latest request
        self._first_call = asyncio.Lock()

    async def charged(
        self, request: dict[str, Any], send: Callable[[], Awaitable[Answer[Content]]], *, writes_text: bool
    ) -> Answer[Content]:
        """Until one reply has shown how large they are, calls go one at a time, or they could all pass the cap."""
        if writes_text and self._budget.cap.keys() - {"calls"}:
            async with self._first_call:
                if not self._replies:
                    return await self._charged(request, send)
        return await self._charged(request, send)

    async def _charged(
        self, request: dict[str, Any], send: Callable[[], Awaitable[Answer[Content]]]
    ) -> Answer[Content]:
        model = str(request.get("model"))
        if "dollars" in self._budget.cap and model not in self._prices and not is_listed(model, self._provider):
            raise CouldNotRun(
                f'A cap in dollars needs the price of "{model}". Give it under "models" in harness.yaml, as in '
                f"{{name: {model}, price: {{input: 1, output: 4}}}}, or cap calls or tokens."
            )
        size, typical = _size_as_text(request), self._completion_tokens // max(1, self._replies)
        tier = {key: request[key] for key in ("service_tier", "speed") if isinstance(request.get(key), str)}
        guess = Usage(
            model, self._provider, None, round(size * max(1 / _BYTES_A_TOKEN, self._tokens_a_byte)), typical, tier=tier
        )
        estimate, spent = Spend(calls=1).plus(self._spend(guess, model)), Spend()
        if cap := self._budget.reserve(estimate):
            raise CapReached(f"The run reached its cap of {cap}.")
        try:
            answer = await send()
            read = answer.content
            spent = self._spent_on(read, guess) if isinstance(read, Reply | SideReply) else estimate
            if isinstance(read, Reply) and read.prompt_tokens:
                self._tokens_a_byte = min(1.0, read.prompt_tokens / size)
            return answer
        finally:
            self._budget.adjust(spent.plus(estimate, -1))

    def _spent_on(self, read: Reply | SideReply, guess: Usage) -> Spend:
        spent = Spend(calls=1)
        for usage in read.usages:
            if not usage.prompt_tokens or usage.completion_tokens is None:  # some gateways send zeros
                written = len(msgspec.json.encode(read.message)) // _BYTES_A_TOKEN if isinstance(read, Reply) else 0
                usage = replace(
                    usage,
                    prompt_tokens=usage.prompt_tokens or guess.prompt_tokens,
                    completion_tokens=usage.completion_tokens or written,
                )
                spent = spent._replace(estimated_calls=1)
            spent = spent.plus(self._spend(usage, guess.model or ""))
            self._completion_tokens += usage.completion_tokens or 0
        self._replies += isinstance(read, Reply)
        return spent

    def _spend(self, usage: Usage, asked_for: str) -> Spend:
        """The model that answered sets the price, or else the one that was asked for."""
        nearest = usage, replace(usage, model=asked_for), replace(usage, model=asked_for, tier={}, other_units={})
        costs = (cost(each, self._prices.get(asked_for)) for each in nearest)
        dollars = next((each for each in costs if each is not None), 0)
        return Spend(0, (usage.prompt_tokens or 0) + (usage.completion_tokens or 0), dollars)
