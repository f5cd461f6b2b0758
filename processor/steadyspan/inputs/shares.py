"""Divides files among workers, so that all of them finish at about the same time."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

WORKER_BYTES = 2 * 2**20  # Less input than this does not pay for starting a worker.

_LEAST_BYTES, _MOST_BYTES = 2**18, 2**25
_SLACK = 1.05


class Share(NamedTuple):
    files: range  # Their places in the list.
    is_cut: bool  # It would keep one worker busy after the others have finished, so its batches go round.


def shares(sizes: Sequence[int], workers: int) -> Iterator[Share]:
    """In the order of the files. They shrink towards the end, where a long one would be waited for."""
    loads, start, left = [0.0] * workers, 0, sum(sizes)
    finish = _SLACK * left / workers
    while start < len(sizes):
        wanted = min(max(left / (2 * workers), _LEAST_BYTES), _MOST_BYTES)
        end, size = start + 1, sizes[start]
        while end < len(sizes) and size + sizes[end] <= wanted:
            end, size = end + 1, size + sizes[end]
        if is_cut := size > wanted and loads[0] + size > finish:
            loads = [load + size / workers for load in loads]
        else:
            heapq.heapreplace(loads, loads[0] + size)
        yield Share(range(start, end), is_cut)
        start, left = end, left - size
