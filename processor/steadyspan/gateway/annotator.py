"""Requests in, requests with marks out. Holds the traces in flight, within their limits."""

import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Final

import msgspec

from steadyspan.dialects.step import Record
from steadyspan.gateway.fragment import Bench, Marks
from steadyspan.gateway.log import warn
from steadyspan.gateway.recent import Recent
from steadyspan.gateway.records import RecordReader
from steadyspan.gateway.trace import Context, Trace
from steadyspan.kernels.wire import WireSpan
from steadyspan.settings import Settings
from steadyspan.verdict import Attributes, RunReport

RETRY_WINDOW: Final = 100_000  # GenAI spans whose marks are remembered.
_CLOSED_TRACES: Final = 50_000
_MAX_AWAKE: Final = 5000  # The engine's state for a run is larger than a small log, which can rebuild it.
_SMALL_LOG_BYTES: Final = 8192
_LOG_SHARES: Final = 4  # One trace may take this part of the room for logs.

_encode = msgspec.msgpack.Encoder().encode
_decode_marks = msgspec.msgpack.Decoder(dict[bytes, msgspec.Raw]).decode


class Judge:
    """For one thread. `on_run` hears of each run once, `on_expiry` of each verdict that no span carries."""

    def __init__(
        self,
        settings: Settings,
        on_run: Callable[[RunReport], None],
        on_expiry: Callable[[RunReport], None],
        max_log_bytes: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.open: OrderedDict[bytes, Trace] = OrderedDict()  # The longest idle comes first.
        self.marked = Recent[bytes](RETRY_WINDOW)  # By span: the marks of the request that it came in.
        self.ended = Recent[int](_CLOSED_TRACES)  # By trace: when its last run ended, negated if it expired.
        self.spans = Counter[tuple[str]]()
        self.closed = Counter[tuple[str]]()
        self.log_bytes = self.logs_dropped = 0
        self.clock = clock
        self.context = Context(Bench(settings), self._earlier, self._report, time.time_ns())
        self._settings, self._max_log_bytes = settings, max_log_bytes
        self._on_run, self._on_expiry = on_run, on_expiry
        self._reader = RecordReader(settings)
        self._logged: OrderedDict[bytes, Trace] = OrderedDict()  # Those of `open` that have a log.
        self._awake: OrderedDict[bytes, Trace] = OrderedDict()  # Those that could be parked, and are not.
        self._fragments = 0

    def mark(self, request: bytes) -> bytes:
        """The request with our attributes. Raises WireError if it cannot be read, and nothing else."""
        wire = self._reader.wire
        spans, others, other_count = wire.scan(request)
        self.spans["other",] += other_count
        try:
            marks = self._marks({span.key: span for span in spans}, others)
            if wire.watches_too_many:
                self.renew_watch()
            return wire.annotate(request, marks) if marks else request
        except Exception as error:
            self._pass_over(len(spans), error)
            return request

    def _pass_over(self, count: int, error: Exception) -> None:
        self.spans["unjudged",] += count
        warn("marks", "passed spans on without marks", failure=error)

    def renew_watch(self) -> None:
        """Of the spans that are not GenAI spans, only awaited ones and retried roots need to be seen."""
        awaited = (trace.id + above.to_bytes(8) for trace in self.open.values() for above in trace.awaited)
        self._reader.wire.watch_only(chain(awaited, self.marked.entries()))

    def _marks(self, spans: dict[bytes, WireSpan], others: dict[bytes, WireSpan]) -> bytes:
        repeated = self._repeated(spans, others)
        self.spans["judged",] += len(spans)
        has_others = bool(others)
        traces: dict[bytes, list[WireSpan]] = defaultdict(list)
        for span in spans.values():
            traces[span.trace_id].append(span)
        for trace_id in {span.trace_id for span in others.values()}:
            self._add_ancestors(trace_id, traces[trace_id], others)

        marks: dict[bytes, Attributes] = {}
        now, read = self.clock(), self._reader.records
        for trace_id, own in traces.items():
            trace = self.open.get(trace_id) or self._begin(trace_id)
            try:
                found = self.take(trace, read(own), own, now)
            except Exception as error:  # The request's other traces need not suffer.
                self._pass_over(len(own), error)
                continue
            for span in own:
                if span.span_id in found:
                    marks[span.key] = found[span.span_id]
        packed = _encode(marks)
        self.marked.add(
            dict.fromkeys(chain(spans, marks) if has_others else spans, packed), max(len(spans), len(marks))
        )
        if repeated:
            return _encode(repeated | marks)
        return packed if marks else b""

    def _add_ancestors(self, trace_id: bytes, spans: list[WireSpan], others: dict[bytes, WireSpan]) -> None:
        trace = self.open.get(trace_id)
        wanted = [*{span.parent_id for span in spans}, *(trace.awaited if trace else ())]
        for span_id in wanted:
            if ancestor := others.pop(trace_id + span_id.to_bytes(8), None):
                spans.append(ancestor)
                wanted.append(ancestor.parent_id)

    def _repeated(self, spans: dict[bytes, WireSpan], others: dict[bytes, WireSpan]) -> dict[bytes, object]:
        """Take out the spans that have been here before, and give the marks that they got then."""
        found: dict[bytes, object] = {}
        requests: dict[bytes, dict[bytes, msgspec.Raw]] = {}
        for key in self.marked.among(spans) | self.marked.among(others):
            spans.pop(key, None)
            others.pop(key, None)
            self.spans["repeated",] += 1
            packed = self.marked.get(key) or b""
            if packed not in requests:
                requests[packed] = _decode_marks(packed)
            if key in requests[packed]:
                found[key] = requests[packed][key]
        return found

    def _begin(self, trace_id: bytes) -> Trace:
        trace = Trace(trace_id)
        trace.disordered = (self.ended.get(trace_id) or 0) < 0  # Its earlier steps are gone.
        return trace

    def take(self, trace: Trace, records: list[Record], spans: list[WireSpan], now: float) -> Marks:
        """Add records, read from `spans`, to a trace that is new or open."""
        fragments, log_bytes = len(trace.awaited), trace.log_bytes
        try:
            return trace.take(self.context, records, spans) if records else {}
        finally:
            self._fragments += len(trace.awaited) - fragments
            self.log_bytes += trace.log_bytes - log_bytes
            self._unlist(trace.id)
            if trace.awaited or trace.remains:
                trace.touched = now
                self._keep(trace)
            self.context.bench.runs.clear()  # Only fragments keep runs alive.

    def _unlist(self, trace_id: bytes) -> None:
        if self.open.pop(trace_id, None):
            self._logged.pop(trace_id, None)
            self._awake.pop(trace_id, None)

    def _keep(self, trace: Trace) -> None:
        """List a trace as the newest, and keep within the limits."""
        self.open[trace.id] = trace
        if trace.log_bytes > self._max_log_bytes // _LOG_SHARES:
            self._drop_log(trace)
        elif trace.log_bytes:
            self._logged[trace.id] = trace
        if trace.fragments and trace.log_bytes <= _SMALL_LOG_BYTES:
            self._awake[trace.id] = trace
        while self.log_bytes > self._max_log_bytes:
            self._drop_log(self._logged.popitem(last=False)[1])
        while len(self._awake) > _MAX_AWAKE:
            self._shrink(self._awake.popitem(last=False)[1], Trace.park)
        # Each fragment is a run to the engine. The newest trace stays, as its own cap bounds it.
        limit = self._settings.max_runs
        while (self._fragments > limit or len(self.open) > limit) and len(self.open) > 1:
            self._close_oldest("evicted")

    def _drop_log(self, trace: Trace) -> None:
        self.logs_dropped += 1
        self._shrink(trace, Trace.drop_log)
        if trace.fragments:
            self._awake[trace.id] = trace

    def _shrink(self, trace: Trace, how: Callable[[Trace, Context], None]) -> None:
        fragments, log_bytes = len(trace.awaited), trace.log_bytes
        how(trace, self.context)
        self._fragments += len(trace.awaited) - fragments
        self.log_bytes += trace.log_bytes - log_bytes

    def expire(self, at_most: int, idle_seconds: float | None = None) -> int:
        """Report and drop traces that have been idle for too long. Gives their number."""
        cutoff = self.clock() - (self._settings.idle_seconds if idle_seconds is None else idle_seconds)
        for count in range(at_most):
            if not self.open or next(iter(self.open.values())).touched > cutoff:
                return count
            self._close_oldest("expired")
        return at_most

    def _close_oldest(self, outcome: str) -> None:
        trace_id, trace = next(iter(self.open.items()))
        self._unlist(trace_id)
        self._fragments -= len(trace.awaited)
        self.log_bytes -= trace.log_bytes
        ended_ns = self.ended.get(trace_id) or 0
        is_late = ended_ns > 0 and trace.end_ns() <= ended_ns
        trace.disordered |= is_late
        self.closed["late" if is_late else outcome,] += 1
        for report in trace.expire(self.context):
            report.root_id = None  # If it came at all, it has left without a verdict.
            self._report(trace_id, report)

    def _earlier(self, trace_id: bytes, span_id: int) -> Record | None:
        parent_id = self._reader.wire.recall_parent(trace_id + span_id.to_bytes(8))
        return None if parent_id is None else Record(span_id, parent_id, "", 0, 0, None)

    def _report(self, trace_id: bytes, report: RunReport) -> None:
        """Count a run, unless these are more steps of one that has ended or expired."""
        ended_ns = self.ended.get(trace_id) or 0
        end_ns = min(report.end_ns or 1, 2**63 - 1)
        if report.root_id is None:
            self._on_expiry(report)
            if not 0 <= ended_ns < end_ns:
                return
        self.ended.add({trace_id: end_ns if report.root_id else -end_ns}, 1)
        if report.start_ns >= -ended_ns:
            self._on_run(report)
