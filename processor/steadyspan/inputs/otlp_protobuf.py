"""Reads the spans of an OTLP trace request in protobuf."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, TypeAlias

import msgspec

from steadyspan.inputs.raw import BadRequest, RawSpan
from steadyspan.inputs.signals import signal_of
from steadyspan.kernels.wire import TooManyError, Wire, WireError

MAX_SPANS = 100_000  # That the gateway reads of one request. Each takes about 1.4 KB until all are annotated.

_Scan: TypeAlias = tuple[list[RawSpan], list[RawSpan], int]


class Scanner(Wire):
    def scan(self, request: bytes, max_spans: int | None = MAX_SPANS) -> _Scan:
        """The spans that have a marker attribute; their ancestors among the others; and the count of others.

        Ancestors come without attributes, and their descendant may have come earlier. Raises WireError.
        """
        with suppress(UnicodeDecodeError, msgspec.DecodeError):
            return self.pack(request, _decoder(RawSpan, max_spans))
        try:  # An SDK may have cut a string inside a character, which the Collector allows.
            found: Any = self.pack(request, _decoder(Any, max_spans), raw_text=True)
        except msgspec.ValidationError:
            raise TooManyError(f"the request holds over {max_spans:,} GenAI spans, or ancestors") from None
        return [RawSpan(*span) for span in found[0]], [RawSpan(*span) for span in found[1]], found[2]

    def recall(self, trace_id: bytes, span_id: int) -> RawSpan | None:
        """The parent and times of a recent span that had no marker attribute."""
        known = self.recent(trace_id + span_id.to_bytes(8))
        return known and RawSpan("", "", {}, (), None, 0, trace_id, span_id, *known)


def read_spans(request: bytes) -> list[RawSpan]:
    """Every span, with all of its attributes. Raises `BadRequest`."""
    if signal_of(request) != "traces":
        from steadyspan.inputs.convert import to_json  # Protobuf is slow to load.

        to_json(request)  # Logs and metrics have no spans, but may be damaged too.
        return []
    try:
        spans = _whole().scan(request, None)[0]
    except WireError as error:
        raise BadRequest(f"not a protobuf trace request: {error}") from None
    if any((span.start_ns | span.end_ns) >> 63 for span in spans):  # OTLP/JSON is read with the same limit.
        raise BadRequest("a span starts or ends after the year 2262")
    for last, span in pairwise(spans):  # Only a resource's first span comes with it.
        if span.resource is None:
            span.resource = last.resource
    return spans


@cache
def _decoder(span: Any, max_spans: int | None) -> Callable[[Any], _Scan]:
    """It checks a list's length before it builds any span."""
    spans: Any = Annotated[list[span], msgspec.Meta(max_length=max_spans)]
    return msgspec.msgpack.Decoder(
        tuple[spans, spans, int], ext_hook=lambda _, text: str(text, "utf-8", "replace")
    ).decode


@cache
def _whole() -> Scanner:
    return Scanner(None, (), (), ())
