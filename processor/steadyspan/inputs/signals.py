"""Tells whether a protobuf request holds traces, logs or metrics.

The Collector writes all three to one file, and nothing there says which is which. They nest alike, so only
the wire types of a span's, log record's or metric's own fields tell them apart.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, TypeAlias

from steadyspan.inputs.fields import fields

Signal: TypeAlias = Literal["traces", "logs", "metrics"]

# The first byte of a field is its number and its wire type.
_SPAN_TIMES = {7 << 3 | 1, 8 << 3 | 1}
_METRIC_NAME = 1 << 3 | 2  # A log record has its time there.


def signal_of(request: bytes) -> Signal:
    """A request that is empty or damaged counts as traces."""
    with suppress(IndexError, StopIteration):
        scopes = (scope for resource in _inside(memoryview(request), 1) for scope in _inside(resource, 2))
        tags = {
            whole[0] for _, whole, _ in fields(next(item for scope in scopes for item in _inside(scope, 2)))
        }
        if tags and tags.isdisjoint(_SPAN_TIMES):
            return "metrics" if _METRIC_NAME in tags else "logs"
    return "traces"


def _inside(message: memoryview, number: int) -> Iterator[memoryview]:
    return (inner for found, _, inner in fields(message) if found == number and inner is not None)
