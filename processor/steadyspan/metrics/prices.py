"""Dollars for tokens, from the user's prices or else the list prices that genai-prices ships."""

import math
from bisect import bisect_left
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from steadyspan.runs.report import SIZE_BANDS, RunReport, Usage
from steadyspan.settings import Price, Settings


class Prices:
    """Thread-safe. The first model that the user has not priced loads genai-prices, which takes 0.3 s."""

    def __init__(self, settings: Settings) -> None:
        self._own = {model.lower(): price for model, price in settings.prices.items()}

    def of(self, model: str | None, usage: Usage, provider: str | None = None) -> float | None:
        """What `usage` cost, or None if the model or the token counts are unknown."""
        if not model or not (usage.input_tokens or usage.output_tokens):
            return None
        own = self._own.get(model.lower())
        price, fee = (own, 0.0) if own else _list_price(provider, model, tier(usage))
        if price is None:
            return None
        fresh = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        return (
            fee * (usage.calls or 1)
            + (
                fresh * price.input
                + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
                + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
                + usage.output_tokens * price.output
            )
            / 1e6
        )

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
    """The least size of a request that has the same rates as the mean call of `usage`.

    Long-context prices apply to a request, not to a sum of them. Usages of one model and one tier have the
    same rates, so their sum costs what they do apart.
    """
    size = math.ceil(round(usage.input_tokens / (usage.calls or 1), 6))
    band = bisect_left(SIZE_BANDS, size)
    return SIZE_BANDS[band - 1] + 1 if band else 0


@lru_cache(maxsize=4096)
def _list_price(provider: str | None, model: str, tier: int) -> tuple[Price | None, float]:
    """The rates for tokens, and the fee for a request."""
    from genai_prices.types import calc_unit_price

    from steadyspan.metrics.providers import find_model

    if (found := find_model(provider, model)) is None:
        return None, 0.0
    # A fixed hour, so that an off-peak discount does not make a report depend on when it is run.
    listed = found.get_prices(datetime.now(UTC).replace(hour=12))
    if listed.input_mtok is None and listed.requests_kcount is None and any(vars(listed).values()):
        return None, 0.0  # It is paid by the hour, the page or the like, which spans do not show.

    def rate(price: Any) -> float:
        return float(calc_unit_price(price, 1, tier, 1))

    cached = (
        None if price is None else rate(price) for price in (listed.cache_read_mtok, listed.cache_write_mtok)
    )
    fee = rate(listed.requests_kcount) / 1000
    return Price(rate(listed.input_mtok), rate(listed.output_mtok), *cached), fee
