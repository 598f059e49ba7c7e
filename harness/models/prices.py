"""What tokens cost."""

from datetime import UTC, datetime
from functools import lru_cache

from harness.project.settings import Price

_DAY = 86_400


def cost(price: Price | None, prompt_tokens: int | None, completion_tokens: int | None) -> float | None:
    if price is None or prompt_tokens is None or completion_tokens is None:
        return None
    return (prompt_tokens * price.input + completion_tokens * price.output) / 1e6


def list_price(model: str, when: int | None = None) -> Price | None:
    """The maker's price on the day of a reply, or today, so that a replay costs the same in any year."""
    return _on_day(model, when // _DAY if when else None)


@lru_cache(maxsize=1024)
def _on_day(model: str, day: int | None) -> Price | None:
    from genai_prices import Usage, calc_price

    noon = None if day is None else datetime.fromtimestamp((day + 0.5) * _DAY, UTC)
    try:
        found = calc_price(Usage(input_tokens=1000, output_tokens=1000), model, genai_request_timestamp=noon)
    except (LookupError, ValueError):
        return None
    return Price(input=float(found.input_price * 1000), output=float(found.output_price * 1000))
