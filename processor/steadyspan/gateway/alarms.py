"""Tells each run's first alarm from its later ones."""

from collections.abc import Callable, Iterable
from typing import Final, NamedTuple

from steadyspan.gateway.recent import Recent
from steadyspan.verdict import Verdict

_REMEMBERED: Final = 50_000


class Alarm(NamedTuple):
    trace_id: int
    service: str | None
    agent: str | None
    verdict: Verdict


class Alarms:
    """A run is known by its traces."""

    def __init__(self, on_first: Callable[[Alarm], None]) -> None:
        self.traces = Recent[bool](_REMEMBERED)
        self._on_first = on_first

    def note(self, alarm: Alarm, earlier_trace_ids: Iterable[int] = ()) -> None:
        """Take in a verdict that is `unstable`."""
        keys = dict.fromkeys((one.to_bytes(16) for one in (alarm.trace_id, *earlier_trace_ids)), True)
        known = self.traces.among(keys)
        self.traces.add(keys, len(keys) - len(known))
        if not known:
            self._on_first(alarm)
