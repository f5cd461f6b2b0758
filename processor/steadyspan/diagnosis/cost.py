"""Dollars for tokens, from the user's prices or else the list prices that genai-prices ships."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from steadyspan.diagnosis.verdict import RunReport, Usage
from steadyspan.settings import Price, Settings

_TIER_WIDTH = 4000  # Long-context prices begin at multiples of this: 32k, 100k, 128k, 200k, 272k.


class Prices:
    """Thread-safe. The first model that the user has not priced loads genai-prices, which takes 0.3 s."""

    def __init__(self, settings: Settings) -> None:
        self._own = {model.lower(): price for model, price in settings.prices.items()}

    def of(self, model: str | None, usage: Usage, provider: str | None = None) -> float | None:
        """What `usage` cost, or None if the model or the token counts are unknown."""
        if not model or not (usage.input_tokens or usage.output_tokens):
            return None
        price = self._own.get(model.lower()) or _list_price(model, tier(usage))
        if price is None:
            return None
        fresh = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        return (
            fresh * price.input
            + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
            + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
            + usage.output_tokens * price.output
        ) / 1e6

    def of_run(self, report: RunReport) -> tuple[float, float] | None:
        """Dollars spent and wasted on those of the run's models that have a price, or None if none has."""
        each = (self.of(key[1], usage, key[0]) for key, usage in report.usage.items() if key)
        costs = [cost for cost in each if cost is not None]
        return (sum(costs), sum(costs) * wasted_share(report)) if costs else None


def wasted_share(report: RunReport) -> float:
    """The part of a run's cost that counts as wasted: the same as of its tokens."""
    verdict = report.verdict
    return verdict.wasted_tokens / max(1, verdict.wasted_tokens, verdict.input_tokens + verdict.output_tokens)


def tier(usage: Usage) -> int:
    """Usages of one model and one tier have the same rates, so their sum costs what they do apart.

    Long-context prices apply to a request, not to a sum of them, so this goes by the mean call.
    """
    return int((usage.input_tokens - 1) // (_TIER_WIDTH * (usage.calls or 1))) if usage.input_tokens else 0


@lru_cache(maxsize=4096)
def _list_price(model: str, tier: int) -> Price | None:
    import genai_prices
    from genai_prices.types import calc_unit_price

    try:
        listed = genai_prices.calc_price(
            genai_prices.Usage(),
            model,
            provider_id="litellm",  # Reads "provider/model" as well as a bare name.
            # A fixed hour, so that an off-peak discount does not make a report depend on when it is run.
            genai_request_timestamp=datetime.now(UTC).replace(hour=12),
        ).model_price
    except LookupError:
        return None

    def rate(price: Any) -> float | None:
        return None if price is None else float(calc_unit_price(price, 1, tier * _TIER_WIDTH + 1, 1))

    if (per_input := rate(listed.input_mtok)) is None:
        return None
    per_output = rate(listed.output_mtok) or 0.0
    return Price(per_input, per_output, rate(listed.cache_read_mtok), rate(listed.cache_write_mtok))
