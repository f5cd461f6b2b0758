"""Differences between two samples on several measures at once, with one error rate for them all."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A row for each independent unit (a task, or a run) and a column for each measure. NaN is unknown.
Table: TypeAlias = NDArray[np.float64]

_DRAWS = 2000
_CELLS = 2_000_000  # Weights held at a time.
_PLENTY = 20  # Units. So many all move one way by chance less than once in 500,000 times.


class Differences(NamedTuple):
    """For each measure, b minus a."""

    estimate: Table
    low: Table
    high: Table
    real: NDArray[np.bool_]


def differences(a: Table, b: Table, *, paired: bool, error_rate: float) -> Differences:
    """With no true difference, the chance that any measure is called real is at most about `error_rate`.

    The intervals are simultaneous bootstrap intervals. These are too narrow for rare events and few units,
    so a real difference must also pass a permutation test, which is exact there.
    """
    random = np.random.default_rng(0)  # The same input gives the same answer, which a CI job needs.

    def resample(table: Table) -> Table:
        size = len(table)
        return _draws(size, lambda n: _mean(table, random.multinomial(size, np.full(size, 1 / size), n)))

    if paired:
        change = b - a
        estimate, resampled = _mean(change, np.ones((1, len(a))))[0], resample(change)
        shuffled = _draws(len(a), lambda n: _mean(change, random.choice([-1.0, 1.0], (n, len(a)))))
    else:
        both, in_b = np.vstack([a, b]), np.repeat([0.0, 1.0], [len(a), len(b)])

        def gap(sides: Table) -> Table:
            return _mean(both, sides) - _mean(both, 1 - sides)

        estimate, resampled = gap(in_b[None])[0], resample(b) - resample(a)
        shuffled = _draws(len(both), lambda n: gap(random.permuted(np.tile(in_b, (n, 1)), axis=1)))
    margin = _margin(resampled - estimate, error_rate)
    # Equal sums differ in their last bits, and a tie must not count as beyond.
    real = np.abs(estimate) > np.maximum(margin, _margin(shuffled, error_rate)) * (1 + 1e-9)
    return Differences(estimate, estimate - margin, estimate + margin, real)


def can_tell(a: Table, b: Table, *, paired: bool, error_rate: float) -> NDArray[np.bool_]:
    """For each measure, whether the plainest change would be found: from 0 to 1 wherever it is known."""
    if all(np.all(np.sum(~np.isnan(side), axis=0) >= _PLENTY) for side in (a, b)):
        return np.full(a.shape[1], True)
    return differences(a * 0, b * 0 + 1, paired=paired, error_rate=error_rate).real


def fewest_units(*, paired: bool, error_rate: float) -> int:
    """How many units each side needs before any change can be found."""
    tables = (np.zeros((units, 1)) for units in count(1))
    return next(
        len(table) for table in tables if can_tell(table, table, paired=paired, error_rate=error_rate)
    )


def _draws(units: int, draw: Callable[[int], Table]) -> Table:
    step = max(1, _CELLS // units)
    return np.vstack([draw(min(step, _DRAWS - done)) for done in range(0, _DRAWS, step)])


def _mean(table: Table, weights: NDArray[np.float64] | NDArray[np.int64]) -> Table:
    """Column means under each row of weights. A negative weight flips its unit's sign."""
    counts = np.abs(weights).astype(np.float64) @ ~np.isnan(table)
    means: Table = weights.astype(np.float64) @ np.nan_to_num(table) / np.maximum(counts, 1)
    return means


def _margin(errors: Table, error_rate: float) -> Table:
    """Bounds that hold all columns at once in all but `error_rate` of the rows (the max-T method)."""
    spread = np.sqrt(np.mean(errors**2, axis=0))
    worst = np.max(np.abs(errors) / np.where(spread > 0, spread, 1), axis=1)
    margin: Table = np.quantile(worst, 1 - error_rate, method="higher") * spread
    return margin
