"""Counts runs by pattern and time, in stretches that widen as the runs spread."""

from collections import Counter, defaultdict
from datetime import UTC, datetime

_MAX_STRETCHES = 48
_DAY = 86_400
# In seconds. Each divides the next, so that stretches merge exactly.
_WITHIN_A_DAY = (1, 5, 15, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, _DAY)
_WIDTHS = (*_WITHIN_A_DAY, *(7 * _DAY << n for n in range(10)))


class Timeline:
    def __init__(self) -> None:
        self._widths = iter(_WIDTHS)
        self.width = next(self._widths)
        self.first: datetime | None = None  # When the first run started, and the last.
        self.last: datetime | None = None
        self._counts: dict[int, Counter[str]] = defaultdict(Counter)

    def add(self, start: datetime, pattern: str) -> None:
        second = int(start.timestamp())
        self.first, self.last = min(self.first or start, start), max(self.last or start, start)
        self._counts[second - second % self.width][pattern] += 1
        while max(self._counts) - min(self._counts) >= _MAX_STRETCHES * self.width:
            self.width = next(self._widths)
            narrow, self._counts = self._counts, defaultdict(Counter)
            for begins, counts in narrow.items():
                self._counts[begins - begins % self.width] += counts

    def stretches(self) -> list[tuple[datetime, Counter[str]]]:
        """Each stretch from the first run to the last, empty ones too."""
        seconds = range(min(self._counts, default=0), max(self._counts, default=-1) + 1, self.width)
        return [(datetime.fromtimestamp(at, UTC), self._counts.get(at, Counter())) for at in seconds]

    def end(self) -> datetime:
        """Of the last stretch."""
        return datetime.fromtimestamp(max(self._counts) + self.width, UTC)

    def unit(self) -> str:
        """The width in words, such as "15 minutes"."""
        units = ((_DAY, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
        size, name = next(unit for unit in units if unit[0] <= self.width)
        return name if size == self.width else f"{self.width // size} {name}s"

    def peak(self) -> int:
        """The most flagged runs in one stretch."""
        return max((counts.total() - counts["healthy"] for counts in self._counts.values()), default=0)
