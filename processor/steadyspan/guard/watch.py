"""What the framework adapters share."""

from collections.abc import Iterable
from typing import Any, TypeVar

from steadyspan.guard.decimation import BudgetTooSmall, decimate
from steadyspan.guard.guard import Guard, Listener, Tripped, checked_listener
from steadyspan.runs.totals import merged_verdict
from steadyspan.settings import Settings
from steadyspan.verdict import Verdict

_Message = TypeVar("_Message")


class Watch:
    """One run of a framework. Work that goes on side by side has a guard each, and all share the budgets.

    A framework may swallow what a tool or a listener raises, so a trip is kept and raised at every `check`.
    """

    def __init__(self, settings: Settings, on_trip: Listener | None, on_warning: Listener | None) -> None:
        self._blank = Guard(
            settings, on_trip=checked_listener("on_trip", on_trip) or self._trip, on_warning=on_warning
        )
        self._guards: dict[Any, Guard] = {}
        self._tripped: Verdict | None = None

    def guard(self, key: Any) -> Guard:
        """The guard for one line of work."""
        return self._guards.get(key) or self._guards.setdefault(key, self._blank.fork())

    def check(self) -> None:
        """Raise `Tripped` if any agent has tripped."""
        if self._tripped:
            raise Tripped(merged_verdict(*self._verdicts(), now=self._tripped))

    @property
    def verdict(self) -> Verdict:
        """The worst state reached, with the whole run's totals."""
        return merged_verdict(*self._verdicts())

    def _trip(self, verdict: Verdict) -> None:
        self._tripped = self._tripped or verdict

    def _verdicts(self) -> list[Verdict]:
        return [guard.verdict for guard in list(self._guards.values())]


def shortened(messages: Iterable[_Message], history_budget: int | None) -> list[_Message]:
    """`decimate`, except that one large result must not end a run: it then keeps only what it must."""
    given = list(messages)
    try:
        return given if history_budget is None else decimate(given, history_budget)
    except BudgetTooSmall as error:
        return decimate(given, error.needed)
