"""Recorded runs as the protobuf export requests of an application that has many of them going on at once."""

from collections.abc import Iterable, Iterator
from itertools import count, cycle
from operator import attrgetter
from pathlib import Path
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from recorded import Trace, read_traces
from steadyspan import Settings
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.convert import to_protobuf
from steadyspan.inputs.otlp_writer import request
from steadyspan.inputs.raw import RawSpan

BATCH = 512  # As the SDK's batch processor sends them, when it is busy.
_BATCH_BYTES = 4_000_000  # Most gRPC servers refuse more, so spans with content need smaller batches.
_WINDOW_NS = 300 * 10**9  # The runs begin within this time, which is about as long as the average one takes.
_EPOCH_NS = 1_700_000_000 * 10**9
_ID_PREFIX = b"\xfeRUN\xfe"  # The start of each trace id, which is replaced so that no span is sent twice.
_passes = count(1)


class Traffic(NamedTuple):
    requests: list[bytes]
    spans: int

    def fresh(self) -> list[bytes]:
        prefix = next(_passes).to_bytes(len(_ID_PREFIX))
        return [request.replace(_ID_PREFIX, prefix) for request in self.requests]


def runs(data: Path, per_set: int) -> list[Trace]:
    return read_traces([*data.glob("runs/*.zst"), *data.glob("recent/*.zst")], per_set)


def captures(data: Path) -> list[Trace]:
    """What real frameworks and coding agents emit, in all their dialects."""
    return read_traces([*data.glob("captures/*/*.zst"), *data.glob("stacks/*/*.zst")])


def with_other_spans(traces: list[Trace], source: list[Trace], each: int) -> list[Trace]:
    """Below every span go `each` of the spans in `source` that are not GenAI spans."""
    markers, chance = Reader(Settings()).markers, Random(1)
    others = [span for spans in source for span in spans.values() if markers.isdisjoint(span.attributes)]
    supply = cycle(chance.sample(others, len(others)))

    def family(span: RawSpan) -> Iterator[RawSpan]:
        place = {"trace_id": span.trace_id, "parent_id": span.span_id, "remote": False}
        share_ns = (span.end_ns - span.start_ns) // (each + 1)
        for start_ns in (span.start_ns + index * share_ns for index in range(each)):
            times = {"start_ns": start_ns, "end_ns": start_ns + share_ns}
            yield replace(next(supply), span_id=chance.getrandbits(64), **place, **times)
        yield span

    return [{one.span_id: one for span in spans.values() for one in family(span)} for spans in traces]


def traffic(traces: list[Trace], batch: int = BATCH) -> Traffic:
    """Each trace keeps its own pace, and spans are sent in the order that they end."""
    spans, chance = [], Random(1)
    for trace in traces:
        shift_ns = _EPOCH_NS + chance.randrange(_WINDOW_NS) - min(span.start_ns for span in trace.values())
        spans += (_moved(span, shift_ns) for span in trace.values())
    batches = _batches(sorted(spans, key=attrgetter("end_ns")), batch)
    by_scope = (sorted(one, key=attrgetter("scope")) for one in batches)
    return Traffic([to_protobuf(request(one)) for one in by_scope], len(spans))


def _moved(span: RawSpan, shift_ns: int) -> RawSpan:
    times = {"start_ns": span.start_ns + shift_ns, "end_ns": span.end_ns + shift_ns}
    trace_id = _ID_PREFIX + span.trace_id[len(_ID_PREFIX) :]
    return replace(span, trace_id=trace_id, service="agent-app", resource=None, **times)


def _batches(spans: Iterable[RawSpan], most: int) -> Iterator[list[RawSpan]]:
    batch, size = [], 0
    for span in spans:
        own = sum(len(value) for value in span.attributes.values() if isinstance(value, str))
        if batch and (len(batch) == most or size + own > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(span)
        size += own
    yield batch
