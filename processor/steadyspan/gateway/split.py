"""Keeps our attributes from pushing a request over the backend's size limit, which would lose it."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from steadyspan.gateway.protocol import ExportError, Reason
from steadyspan.gateway.workers import repack
from steadyspan.inputs.fields import fields, nest

_Send: TypeAlias = Callable[[bytes], Awaitable[Any]]
_MAX_HALVINGS = 3
_PATH_TO_SPANS = (1, 2, 2)  # The numbers of the fields resource_spans, scope_spans and spans.


async def send_within_limit(send: _Send, original: bytes, annotated: bytes) -> Any:
    """Send `annotated`, in parts if it is too large. If those are too large as well, send `original`."""
    try:
        return await _send(send, annotated, _MAX_HALVINGS)
    except ExportError as error:
        if error.reason is not Reason.TOO_LARGE or len(original) >= len(annotated):
            raise
    return await send(original)


async def _send(send: _Send, request: bytes, halvings: int) -> Any:
    try:
        return await send(request)
    except ExportError as error:
        can_split = error.reason is Reason.TOO_LARGE and halvings
        if not can_split or not all(halves := await repack(_halves, request)):
            raise
    first, second = [await _send(send, half, halvings - 1) for half in halves]
    rejected = first.partial_success.rejected_spans + second.partial_success.rejected_spans
    first.MergeFrom(second)
    if rejected:
        first.partial_success.rejected_spans = rejected
    return first


def _halves(request: bytes) -> list[bytes]:
    """Two requests of about the same size that share out the spans. One is empty if that cannot be done."""
    middle = len(request) // 2
    return [_keep(memoryview(request), range(*half)) for half in ((0, middle), (middle, len(request)))]


def _keep(message: memoryview, wanted: range, at: int = 0, path: tuple[int, ...] = _PATH_TO_SPANS) -> bytes:
    """The message with only the spans whose middle byte is in `wanted`, or nothing if there are none.

    It starts at the offset `at` of its request. Parsing it instead could take a hundred times its size.
    """
    kept, has_spans = bytearray(), False
    for number, field, inner in fields(message):
        at += len(field)
        if number != path[0] or inner is None:
            kept += field
        elif path[1:] and (rest := _keep(inner, wanted, at - len(inner), path[1:])):
            kept += nest(number, rest)
            has_spans = True
        elif not path[1:] and at - len(field) // 2 in wanted:
            kept += field
            has_spans = True
    return bytes(kept) if has_spans else b""
