"""Keeps our attributes from pushing a request over the next hop's size limit, which would lose it."""

from collections.abc import Awaitable, Callable, Iterator
from itertools import count
from typing import Any, TypeAlias

from steadyspan.gateway.protocol import ExportError, Reason
from steadyspan.gateway.workers import repacking
from steadyspan.inputs.fields import fields, nest

_Send: TypeAlias = Callable[[bytes], Awaitable[Any]]
_MAX_HALVINGS = 3
_PATH_TO_SPANS = (1, 2, 2)  # The numbers of the fields resource_spans, scope_spans and spans.


async def send_within_limit(send: _Send, original: bytes, annotated: bytes) -> Any:
    """Send `annotated`, in parts if it is too large. Failing that, the spans are worth more than their attributes."""
    try:
        return await _send(send, annotated, _MAX_HALVINGS)
    except ExportError as refusal:
        if refusal.reason is not Reason.TOO_LARGE or len(original) >= len(annotated):
            raise
    return await send(original)


async def _send(send: _Send, request: bytes, halvings: int) -> Any:
    try:
        return await send(request)
    except ExportError as refusal:
        can_split = refusal.reason is Reason.TOO_LARGE and halvings
        if not can_split or not all(halves := await repacking.run(_halves, request)):
            raise
    first, second = [await _send(send, half, halvings - 1) for half in halves]
    rejected = first.partial_success.rejected_spans + second.partial_success.rejected_spans
    first.MergeFrom(second)
    if rejected:
        first.partial_success.rejected_spans = rejected
    return first


def _halves(request: bytes) -> list[bytes]:
    """Two requests that share out the spans. One is empty if there is only one span."""
    whole = memoryview(request)
    middle = _count(whole, _PATH_TO_SPANS) // 2
    return [
        _keep(whole, _PATH_TO_SPANS, (index < middle for index in count())),
        _keep(whole, _PATH_TO_SPANS, (index >= middle for index in count())),
    ]


def _count(message: memoryview, path: tuple[int, ...]) -> int:
    return sum(
        _count(inner, path[1:]) if path[1:] else 1
        for number, _, inner in fields(message)
        if number == path[0] and inner is not None
    )


def _keep(message: memoryview, path: tuple[int, ...], wanted: Iterator[bool]) -> bytes:
    """The message with only the spans that `wanted` picks, or nothing if it picks none."""
    kept, has_spans = bytearray(), False
    for number, field, inner in fields(message):
        if number != path[0] or inner is None:
            kept += field
        elif not path[1:]:
            if next(wanted):
                kept += field
                has_spans = True
        elif rest := _keep(inner, path[1:], wanted):
            kept += nest(number, rest)
            has_spans = True
    return bytes(kept) if has_spans else b""
