"""What requests cost, and the cap on a job."""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Final
from urllib.parse import urlsplit

from steadyspan.analysis.judge.prompt import Request
from steadyspan.metrics.prices import Prices
from steadyspan.runs.report import Usage
from steadyspan.settings import Settings

_USUAL_ANSWER_TOKENS: Final = 300


class CapReached(Exception):
    pass


@dataclass
class Charge:
    """What one attempt counts as. It begins as the most that it could cost."""

    usage: Usage


class Spending:
    """An attempt begins only if the cap would hold even if all that are under way cost the most they can."""

    def __init__(self, settings: Settings, model: str, endpoint: str) -> None:
        self._prices, self._model, self._provider = Prices(settings), model, f"@{urlsplit(endpoint).hostname}"
        self.is_priced = self._prices.of(model, Usage(1, 1, 1), self._provider) is not None
        self.max_dollars = self.max_tokens = math.inf
        self.dollars, self.tokens = 0.0, 0  # Of the attempts that are over.
        self._under_way: dict[int, Usage] = {}
        self._waiting: list[asyncio.Event] = []

    def price(self, usage: Usage) -> float:
        return self._prices.of(self._model, usage, self._provider) or 0.0

    def likely_dollars(self, request_tokens: Sequence[int]) -> float:
        return sum(self.price(Usage(1, tokens, _USUAL_ANSWER_TOKENS)) for tokens in request_tokens)

    @asynccontextmanager
    async def attempt(self, request: Request) -> AsyncIterator[Charge]:
        """Waits for room under the cap. Raises `CapReached` if there will be none."""
        charge = Charge(request.largest_usage())
        while not self._has_room(charge.usage):
            if not self._under_way:
                raise CapReached
            self._waiting.append(settled := asyncio.Event())
            await settled.wait()
        self._under_way[id(charge)] = charge.usage
        try:
            yield charge
        finally:
            del self._under_way[id(charge)]
            self.dollars += self.price(charge.usage)
            self.tokens += _tokens(charge.usage)
            while self._waiting:
                self._waiting.pop(0).set()

    def _has_room(self, usage: Usage) -> bool:
        held = [usage, *self._under_way.values()]
        return (
            self.dollars + sum(map(self.price, held)) <= self.max_dollars
            and self.tokens + sum(map(_tokens, held)) <= self.max_tokens
        )


def _tokens(usage: Usage) -> int:
    return usage.input_tokens + usage.output_tokens
