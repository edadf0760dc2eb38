"""Prices and context windows, from the genai-prices package. It is never updated over the network."""

import genai_prices
from genai_prices.types import PriceCalculation

from protocol.backends import Endpoint
from protocol.conversation import Usage
from protocol.jobs import Ask
from protocol.models import Price

# Few enough to be in the lowest tier of a price that rises with the request.
_SAMPLE_TOKENS = 1000


def cost(ask: Ask, used: Usage) -> float | None:
    """Works out a cost that the server did not report. None if the price is unknown."""
    own = ask.model_settings
    if own.price:
        uncached = max(used.input_tokens - used.cached_tokens - used.cache_write_tokens, 0)
        read_price = own.price.input if own.cache_read_usd is None else own.cache_read_usd
        write_price = own.price.input if own.cache_write_usd is None else own.cache_write_usd
        cache_cost = used.cached_tokens * read_price + used.cache_write_tokens * write_price
        return own.price.of(uncached, used.output_tokens) + cache_cost / 1e6
    if ask.endpoint.backend.is_free:
        return 0.0
    counts = genai_prices.Usage(
        input_tokens=used.input_tokens,
        output_tokens=used.output_tokens,
        cache_read_tokens=used.cached_tokens,
        cache_write_tokens=used.cache_write_tokens,
    )
    if calculated := _look_up(ask.endpoint, ask.model, counts):
        return float(calculated.total_price)
    return ask.info.price.of(used.input_tokens, used.output_tokens) if ask.info.price else None


def listed(endpoint: Endpoint, model: str) -> Price | None:
    if endpoint.backend.is_free:
        return Price(0, 0)
    counts = genai_prices.Usage(input_tokens=_SAMPLE_TOKENS, output_tokens=_SAMPLE_TOKENS)
    sample = _look_up(endpoint, model, counts)
    scale = 1e6 / _SAMPLE_TOKENS
    return Price(float(sample.input_price) * scale, float(sample.output_price) * scale) if sample else None


def window(endpoint: Endpoint, model: str) -> int | None:
    sample = _look_up(endpoint, model, genai_prices.Usage(input_tokens=0))
    return sample.model.context_window if sample else None


def _look_up(endpoint: Endpoint, model: str, counts: genai_prices.Usage) -> PriceCalculation | None:
    try:
        if endpoint.backend.priced_as:
            return genai_prices.calc_price(counts, model, provider_id=endpoint.backend.priced_as)
        return genai_prices.calc_price(counts, model, provider_api_url=endpoint.base_url)
    except (LookupError, ValueError):
        return None
