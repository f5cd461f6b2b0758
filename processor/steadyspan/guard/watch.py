"""What the framework adapters share."""

from collections.abc import Callable, Iterable
from operator import is_
from typing import Any, Final, NamedTuple, TypeVar

from steadyspan.guard.decimation import BudgetTooSmall, cut
from steadyspan.guard.guard import Guard, Listener, Tripped, checked_listener
from steadyspan.runs.totals import merged_verdict
from steadyspan.settings import Settings
from steadyspan.verdict import Verdict

_Message = TypeVar("_Message")

_BUDGETS_A_SHORTLIST: Final = 8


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


def shortened(
    messages: Iterable[_Message], history_budget: int | None, *, keeps_first_reply: bool = False
) -> list[_Message]:
    """`decimate`, except that one large result must not end a run: it then keeps only what it must."""
    given = list(messages)
    if history_budget is None:
        return given
    try:
        return cut(given, history_budget, keeps_first_reply=keeps_first_reply)
    except BudgetTooSmall as error:
        return cut(given, error.needed, keeps_first_reply=keeps_first_reply)


class Shortlist(NamedTuple):
    """The part of a growing history that prompts are chosen from, so that late turns cost as early ones do.

    It holds several prompts' worth, so a message that one prompt leaves out can come back in a later one.
    """

    seen: tuple[Any, ...] = ()
    messages: tuple[Any, ...] = ()
    budget: int | None = None
    cut_to: int = 0  # How many messages its last cut left.

    def after(
        self, history: Iterable[Any], budget: int | None, prepare: Callable[[Iterable[Any]], Iterable[Any]]
    ) -> "Shortlist":
        """With what `prepare` makes of the new messages. Any other change to the history begins it afresh."""
        seen = tuple(history)
        # Not `==`, which raises for a message that holds an array.
        has_grown = len(seen) >= len(self.seen) and all(map(is_, seen, self.seen))
        last = self if has_grown and budget == self.budget else Shortlist()
        messages, cut_to = (*last.messages, *prepare(seen[len(last.seen) :])), last.cut_to
        if budget is not None and last.seen and len(messages) > 1.5 * cut_to:
            messages = tuple(shortened(messages, _BUDGETS_A_SHORTLIST * budget, keeps_first_reply=True))
            cut_to = len(messages)
        return Shortlist(seen, messages, budget, cut_to)
