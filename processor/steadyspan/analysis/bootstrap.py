"""Differences between two samples on several measures at once, with one error rate for them all.

The intervals come from 2,000 resamples of tasks, and are widened to hold together (max-T). They are too
narrow for rare patterns and few tasks, so a difference must also pass a permutation test.

A measure may be worse if that test passes in the worse direction alone, or if about three tasks or more got
worse and none got better.
"""

import math
from collections.abc import Callable
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A row for each independent unit (a task, or a run) and a column for each measure. NaN is unknown.
Table: TypeAlias = NDArray[np.float64]

_DRAWS = 2000
_CELLS = 2_000_000  # Weights held at a time.
# Three tasks that all move one way do so by chance one time in 8, and two do one time in 4.
_ONE_SIDED_CHANCE = 0.18


class Differences(NamedTuple):
    """For each measure, b minus a."""

    estimate: Table
    low: Table
    high: Table
    real: NDArray[np.bool_]
    likely: NDArray[np.bool_]  # Too much on one side to dismiss. Units that did not change have no say.


def differences(a: Table, b: Table, *, paired: bool, error_rate: float) -> Differences:
    """With no true difference, the chance that any measure is called real is at most about `error_rate`.

    The intervals are simultaneous bootstrap intervals. These are too narrow for rare events and few units,
    so a real difference must also pass a permutation test, which is exact there. An interval leaves out zero
    only if the difference is real.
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
    # Equal sums differ in their last bits, and a tie must not count as beyond.
    size, close = np.abs(estimate), 1 + 1e-9
    margin = _margin(resampled - estimate, error_rate)
    needed = np.maximum(margin, _margin(shuffled, error_rate)) * close
    margin = np.where(real := size > needed, margin, needed)
    along = shuffled * np.sign(estimate)
    is_extreme = (along.max(axis=0) <= size * close) & (
        np.mean(along * close >= size, axis=0) < _ONE_SIDED_CHANCE
    )
    # Twice the rate for both directions is the rate itself for one.
    likely = is_extreme | (size > _margin(shuffled, 2 * error_rate) * close)
    return Differences(estimate, estimate - margin, estimate + margin, real, likely)


def can_tell(a: int, b: int, *, paired: bool, error_rate: float) -> bool:
    """Whether, with so many units, even the plainest change is rarer by chance than `error_rate`."""
    arrangements = 2**a if paired else math.comb(a + b, a)
    return bool((2 if a == b else 1) / arrangements < error_rate)


def fewest_units(*, paired: bool, error_rate: float) -> int:
    """How many units each side needs before any change can be found."""
    return next(units for units in count(1) if can_tell(units, units, paired=paired, error_rate=error_rate))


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
