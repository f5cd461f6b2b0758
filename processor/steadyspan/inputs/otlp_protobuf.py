"""Reads the spans of an OTLP trace request in protobuf."""

from functools import cache
from itertools import pairwise
from typing import Any, TypeAlias

import msgspec

from steadyspan.inputs.raw import BadRequest, RawSpan
from steadyspan.inputs.signals import signal_of
from steadyspan.kernels.wire import Wire, WireError

_Scan: TypeAlias = tuple[list[RawSpan], list[RawSpan], int]
_decode = msgspec.msgpack.Decoder(_Scan).decode
_decode_mended = msgspec.msgpack.Decoder(ext_hook=lambda _, text: str(text, "utf-8", "replace")).decode


class Scanner(Wire):
    def scan(self, request: bytes) -> _Scan:
        """The spans that are read; those of the rest that are above one; and the number of the rest.

        The second list has no attributes. Its spans may be above one of an earlier request. Raises WireError.
        """
        try:
            return self.pack(request, _decode)
        except (UnicodeDecodeError, msgspec.DecodeError):
            # An SDK has cut a string inside a character, which the Collector allows.
            found: Any = self.pack(request, _decode_mended, raw_text=True)
            return [RawSpan(*span) for span in found[0]], [RawSpan(*span) for span in found[1]], found[2]

    def recall(self, trace_id: bytes, span_id: int) -> RawSpan | None:
        """The place and times of a span that was not read, if it came not long ago."""
        known = self.recent(trace_id + span_id.to_bytes(8))
        return known and RawSpan("", "", {}, (), None, 0, trace_id, span_id, *known)


def read_spans(request: bytes) -> list[RawSpan]:
    """Every span, with all of its attributes. Raises `BadRequest`."""
    try:
        spans = _whole().scan(request)[0] if signal_of(request) == "traces" else []
    except WireError as error:
        raise BadRequest(f"not a protobuf trace request: {error}") from None
    for last, span in pairwise(spans):  # Only a resource's first span comes with it.
        if span.resource is None:
            span.resource = last.resource
    return spans


@cache
def _whole() -> Scanner:
    return Scanner(None, (), (), ())
