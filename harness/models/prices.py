"""What tokens cost."""

import os
import re
from datetime import UTC, datetime
from functools import lru_cache

from harness.project.settings import ModelSettings, Price

_DAY = 86_400
_SAMPLE = 1000  # tokens, which is below any higher price for long contexts


def cost(
    price: Price | None, prompt_tokens: int | None, completion_tokens: int | None, cached: int | None = 0
) -> float | None:
    if price is None or prompt_tokens is None or completion_tokens is None:
        return None
    cached = min(cached or 0, prompt_tokens)
    cached_price = price.input if price.cached_input is None else price.cached_input
    return ((prompt_tokens - cached) * price.input + cached * cached_price + completion_tokens * price.output) / 1e6


def price_of(model: ModelSettings, base_url: str | None = None) -> Price | None:
    """Today's, for a model that is about to be asked."""
    return model.price or list_price(model.name, provider=provider_of(model, base_url))


def provider_of(model: ModelSettings, base_url: str | None = None) -> str | None:
    """Who serves the model, as the price list names them. An address that it does not know may be a gateway to them."""
    variable = "ANTHROPIC_BASE_URL" if model.api == "messages" else "OPENAI_BASE_URL"
    return provider_at(base_url) or provider_at(model.base_url or os.environ.get(variable))


@lru_cache(maxsize=64)
def provider_at(url: str | None) -> str | None:
    if not url:
        return None
    from genai_prices.data_snapshot import get_snapshot

    address = re.sub(r"^\w+://(?:[^/]*@)?", "https://", url)
    return next((each.id for each in get_snapshot().providers if re.match(each.api_pattern, address)), None)


def list_price(model: str, when: int | None = None, provider: str | None = None) -> Price | None:
    """The provider's price, or else the maker's, on the day of a reply, so that a replay costs the same in any year."""
    return _on_day(model, when // _DAY if when else None, provider)


@lru_cache(maxsize=1024)
def _on_day(model: str, day: int | None, provider: str | None) -> Price | None:
    from genai_prices import Usage, calc_price

    noon = None if day is None else datetime.fromtimestamp((day + 0.5) * _DAY, UTC)
    usages = (
        Usage(input_tokens=_SAMPLE),
        Usage(output_tokens=_SAMPLE),
        Usage(input_tokens=_SAMPLE, cache_read_tokens=_SAMPLE),
    )
    try:
        found = [calc_price(usage, model, provider_id=provider, genai_request_timestamp=noon) for usage in usages]
    except (LookupError, ValueError):
        return None
    read, written, cached = (float((each.input_price + each.output_price) * 1_000_000 / _SAMPLE) for each in found)
    return Price(input=read, output=written, cached_input=cached)
