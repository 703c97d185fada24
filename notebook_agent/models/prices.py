"""What a model costs and how much it reads, from the offline data of genai-prices."""

from collections.abc import Callable
from dataclasses import dataclass

from .draft import Counts
from .providers import Endpoint


@dataclass(frozen=True, slots=True)
class Listing:
    """`price` is in US dollars."""

    window: int | None = None
    price: Callable[[Counts], float | None] = lambda counts: None


UNLISTED = Listing()
FREE = Listing(price=lambda counts: 0.0)


def look_up(endpoint: Endpoint, model: str) -> Listing:
    """Slow the first time, as it loads the data. A server on this machine needs none of it."""
    provider = endpoint.provider
    if provider.self_hosted:
        # Ollama relays its cloud models through the local server.
        return FREE if endpoint.loopback and not model.endswith("cloud") else UNLISTED
    if endpoint.loopback and not provider.catalog:
        return UNLISTED

    from genai_prices import Usage, calc_price

    try:
        if provider.catalog:
            found = calc_price(Usage(), model, provider_id=provider.catalog)
        else:
            found = calc_price(Usage(), model, provider_api_url=endpoint.url)
    except LookupError:
        return UNLISTED

    def price(counts: Counts) -> float | None:
        try:
            usage = Usage(
                input_tokens=counts.input,
                output_tokens=counts.output,
                cache_read_tokens=counts.cached,
                cache_write_tokens=counts.written,
            )
            return float(found.model.calc_price(usage, found.provider).total_price)
        except ValueError:  # The server's counts contradict each other.
            return None

    return Listing(found.model.context_window, price)
