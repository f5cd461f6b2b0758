"""Tells whether a protobuf request holds traces, logs or metrics.

The Collector writes all three to one file, and nothing there says which is which. They nest alike, so only
the fields of the first span, log record or metric tell them apart.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, TypeAlias

from steadyspan.inputs.fields import fields

Signal: TypeAlias = Literal["traces", "logs", "metrics"]

# The first byte of a field is its number and its wire type.
_ONLY_IN_SPANS = {6 << 3 | 0, 7 << 3 | 1, 8 << 3 | 1}  # The kind, and the two times.
_NAME_OR_ID = 1 << 3 | 2  # A metric's name, or a span's trace id. A log record has its time there.


def signal_of(request: bytes) -> Signal:
    """A request that is empty or damaged counts as traces."""
    with suppress(IndexError, StopIteration):
        scopes = (scope for resource in _inside(memoryview(request), 1) for scope in _inside(resource, 2))
        first = next(item for scope in scopes for item in _inside(scope, 2))
        tags = {whole[0]: inner for _, whole, inner in fields(first)}
        name = bytes(tags.get(_NAME_OR_ID) or b"")
        is_trace_id = len(name) == 16 and not (name.isascii() and name.decode().isprintable())
        if tags and _ONLY_IN_SPANS.isdisjoint(tags) and not is_trace_id:
            return "metrics" if _NAME_OR_ID in tags else "logs"
    return "traces"


def _inside(message: memoryview, number: int) -> Iterator[memoryview]:
    return (inner for found, _, inner in fields(message) if found == number and inner is not None)
