"""False alarms, caught and saved for any detector, and the caps that a detector has to beat."""

from collections.abc import Sequence
from typing import Final, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from steadyspan.analysis.bootstrap import Table
from steadyspan.analysis.evaluation.labelled import Course
from steadyspan.analysis.labels import Label

# For each run, how many turns it had taken at its first alarm. None if it had no alarm.
Alarms: TypeAlias = Sequence[int | None]

_DRAWS: Final = 1000
_CELLS: Final = 20_000  # Drawn at a time.
_TAIL: Final = 0.025


class Share(Struct, frozen=True):
    """`part` out of `whole`, with a 95% interval."""

    value: float
    low: float
    high: float
    part: int
    whole: int


class Score(Struct, frozen=True):
    """None where there is nothing to take a share of."""

    false_alarms: Share | None
    caught: Share | None
    saved: Share | None

    def cells(self) -> list[str]:
        """The three measures as text, each with its interval."""
        return cells(self.false_alarms, self.caught, self.saved)


class Cap(NamedTuple):
    limit: int
    alarms: Alarms


def score(courses: Sequence[Course], alarms: Alarms) -> Score:
    rows: list[tuple[Label, Sequence[float]]] = []
    for run, alarm in zip(courses, alarms, strict=True):
        flagged, saved = alarm is not None, 0 if alarm is None else run.tokens - run.spent[alarm]
        counts = (0, flagged, saved, 0, 1, run.tokens) if run.label.failed else (flagged, 0, 0, 1, 0, 0)
        rows.append((run.label, counts))
    return Score(*three_shares(rows))


def three_shares(runs: Sequence[tuple[Label, Sequence[float]]]) -> list[Share | None]:
    """From each run's three parts, followed by their three wholes.

    The intervals resample whole tasks, as the runs of one task tend to go the same way.
    """
    tasks: dict[str | int, int] = {}
    sums = np.zeros((len(runs), 6))
    for index, (label, counts) in enumerate(runs):
        sums[tasks.setdefault(label.task_id or index, len(tasks))] += counts
    sums = sums[: len(tasks)]
    draws = _resampled(sums)
    return [_share(sums[:, measure::3], draws[:, measure::3]) for measure in range(3)]


def cells(*shares: Share | None) -> list[str]:
    return [f"{s.value:.1%} ({s.low * 100:.1f}-{s.high * 100:.1f})" if s else "-" for s in shares]


def _resampled(rows: Table) -> Table:
    """The column sums of many draws of the rows."""
    random, size = np.random.default_rng(0), len(rows)  # The same input gives the same answer.
    at_once, draws = min(_DRAWS, max(1, _CELLS // size)), []
    for _ in range(0, _DRAWS, at_once):
        picks = random.integers(size, size=(at_once, size)) + size * np.arange(at_once)[:, None]
        draws.append(np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape) @ rows)
    return np.vstack(draws)[:_DRAWS]


def _share(tasks: Table, draws: Table) -> Share | None:
    part, whole = map(float, tasks.sum(axis=0))
    if not whole:
        return None
    draws = draws[draws[:, 1] > 0]
    low, high = map(float, np.quantile(draws[:, 0] / draws[:, 1], [_TAIL, 1 - _TAIL]))
    # Resampling cannot make an outcome that was never seen, so none or all gets the exact binomial bound.
    least = _TAIL ** (1 / int(np.count_nonzero(tasks[:, 1])))
    low, high = (0.0, 1 - least) if not part else (least, 1.0) if part == whole else (low, high)
    return Share(part / whole, low, high, round(part), round(whole))


def turn_cap(courses: Sequence[Course], false_alarms: int) -> Cap:
    """The lowest limit on turns that at most this many solved runs go over."""
    limit = _lowest_limit([run.turns for run in courses if not run.label.failed], false_alarms)
    return Cap(limit, [limit + 1 if run.turns > limit else None for run in courses])


def token_cap(courses: Sequence[Course], false_alarms: int) -> Cap:
    """The lowest limit on tokens that at most this many solved runs go over."""
    limit = _lowest_limit([round(run.tokens) for run in courses if not run.label.failed], false_alarms)
    over = (int(np.searchsorted(run.spent, limit + 0.5)) for run in courses)
    return Cap(limit, [turn if turn <= run.turns else None for run, turn in zip(courses, over, strict=True)])


def _lowest_limit(sizes: list[int], allowed: int) -> int:
    return sorted(sizes, reverse=True)[allowed] if allowed < len(sizes) else 0
