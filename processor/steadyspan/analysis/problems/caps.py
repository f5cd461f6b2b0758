"""Runs that pile up at one number of turns, as they do when a limit cuts them off."""

from collections.abc import Iterator, Mapping
from typing import Final, NamedTuple

_FEWEST_RUNS: Final = 5
_FEWEST_TURNS: Final = 5  # Many agents always take two or three.
_NEIGHBOURS: Final = 3  # Shorter lengths that a pile must stand out from,
_TIMES: Final = 3  # by this factor.
_STRAYS: Final = 0.1  # Longer runs that may remain, for each run of the pile.


class Length(NamedTuple):
    """The runs of one agent that took the same number of turns."""

    runs: int
    failed: int


def caps(lengths: Mapping[int, Length]) -> Iterator[int]:
    """The numbers of turns that look like a limit."""
    runs, failed = (sum(counts) for counts in zip(*lengths.values(), strict=True))
    longer = runs
    for shorter_lengths, (turns, pile) in enumerate(sorted(lengths.items())):
        longer -= pile.runs
        if pile.runs < _FEWEST_RUNS or turns < _FEWEST_TURNS or longer > _STRAYS * pile.runs:
            continue
        below = max(lengths.get(turns - step, Length(0, 0)).runs for step in range(1, _NEIGHBOURS + 1))
        # A workflow has a fixed length too. Its other runs are few, or are the ones that failed.
        is_workflow = shorter_lengths < _NEIGHBOURS or pile.failed / pile.runs < failed / runs / 2
        if pile.runs >= _TIMES * below and not is_workflow:
            yield turns
