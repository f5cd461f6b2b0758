"""Runs that pile up at one number of turns, as they do when a limit cuts them off.

A fixed workflow piles up too. So the shorter runs must have three lengths or more, and the pile must fail at
least half as often as the agent does.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Final, NamedTuple

from steadyspan.analysis.problems.problem import Key

_FEWEST_RUNS: Final = 5
_FEWEST_TURNS: Final = 5  # Many agents always take two or three.
_NEIGHBOURS: Final = 3  # Shorter lengths that a pile must stand out from,
_TIMES: Final = 3  # by this factor.
_STRAYS: Final = 0.1  # Longer runs that may remain, for each run of the pile.


class Length(NamedTuple):
    """The runs of one agent on one model that took the same number of turns."""

    key: Key
    runs: int
    failed: int


def capped(lengths: Iterable[Length]) -> Iterator[Key]:
    """The lengths that look like a limit, of an agent or of its use of one model. They must come sorted."""
    for _, of_agent in groupby(lengths, lambda length: (length.key.service, length.key.agent)):
        models = [list(group) for _, group in groupby(of_agent, lambda length: length.key.model)]
        shared = set(_piles([length for group in models for length in group]))
        for group in models:
            caps = shared.union(_piles(group))
            yield from (length.key for length in group if length.key.turns in caps)


def _piles(lengths: list[Length]) -> Iterator[int]:
    runs, failed = Counter[int](), Counter[int]()
    for length in lengths:
        runs[length.key.turns or 0] += length.runs
        failed[length.key.turns or 0] += length.failed
    longer, failure_rate = runs.total(), failed.total() / runs.total()
    for shorter_lengths, (turns, pile) in enumerate(sorted(runs.items())):
        longer -= pile
        below = max(runs[turns - step] for step in range(1, _NEIGHBOURS + 1))
        is_pile = pile >= max(_FEWEST_RUNS, _TIMES * below) and longer <= _STRAYS * pile
        # A workflow has a fixed length too. Its other runs vary little, or are the ones that fail.
        is_workflow = shorter_lengths < _NEIGHBOURS or failed[turns] / pile < failure_rate / 2
        if is_pile and turns >= _FEWEST_TURNS and not is_workflow:
            yield turns
