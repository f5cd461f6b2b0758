"""Requests in, requests with our attributes out. Holds the traces in flight, within their limits."""

import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Final, TypeAlias

import msgspec

from steadyspan.dialects.logs import by_span, events, read_content
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import Record
from steadyspan.gateway.alarms import Alarm, Alarms
from steadyspan.gateway.log import warn
from steadyspan.gateway.packed import pack, unpack
from steadyspan.gateway.recent import Recent
from steadyspan.gateway.trace import Context, Trace
from steadyspan.gateway.waiting import Waiting
from steadyspan.inputs.otlp_logs import read_logs
from steadyspan.inputs.otlp_protobuf import Scanner
from steadyspan.inputs.raw import RawSpan
from steadyspan.runs.engine import Engine
from steadyspan.runs.link import by_end
from steadyspan.runs.report import RunReport, Update
from steadyspan.runs.strays import strays_among
from steadyspan.settings import Settings
from steadyspan.verdict import OUR_KEYS, STATES, Attributes

RETRY_WINDOW: Final = 100_000  # GenAI spans whose attributes are remembered.
LATE_SECONDS: Final = 300  # A trace is kept this long after its root, as senders retry for as long.
QUIET_SECONDS: Final = 2  # Late spans get a new verdict once no more have come for this long.
MAX_TRACE_SPANS: Final = 50_000  # A replay unpacks them all at once.
_QUICK_BYTES: Final = 2**15  # A request of this size,
_QUICK_SPANS: Final = 1000  # or a replay of this many spans, takes milliseconds.
_CLOSED_TRACES: Final = 50_000
_ENTRY_BYTES: Final = 250  # In those two windows, a larger entry counts as several.
_SHARES: Final = 4  # One trace may take this part of the memory, and live runs are sure of as much.

_Traces: TypeAlias = OrderedDict[bytes, Trace]  # The longest idle comes first.
_encode = msgspec.msgpack.Encoder().encode
_decode_attributes = msgspec.msgpack.Decoder(dict[bytes, msgspec.Raw]).decode


class Annotator:
    """For one thread at a time.

    `on_run` hears of each report with the earlier ones that it replaces, and `on_expiry` of each verdict that
    no span carries. `on_alarm` hears once of each run that becomes `unstable`, and `on_worse` of each run
    whose state has risen since its root left.
    """

    def __init__(
        self,
        settings: Settings,
        on_run: Callable[[RunReport, tuple[RunReport, ...]], None],
        on_expiry: Callable[[RunReport], None],
        max_bytes: int,
        clock: Callable[[], float] = time.monotonic,
        on_alarm: Callable[[Alarm], None] | None = None,
        on_worse: Callable[[RunReport], None] = lambda _: None,
    ) -> None:
        self.open: _Traces = OrderedDict()  # These have steps that no report covers.
        self.done: _Traces = OrderedDict()  # These are kept for spans that come late.
        self.annotated = Recent[bytes](RETRY_WINDOW)  # By span: the attributes of its whole request.
        self.last_reports = Recent[bytes](_CLOSED_TRACES)  # By trace, and packed.
        self.spans = Counter[tuple[str]]()
        self.closed = Counter[tuple[str]]()
        self.buffers_dropped = 0
        self.clock = clock
        self.waiting, self.alarms = Waiting(clock), Alarms(on_alarm) if on_alarm else None
        engines = (Engine(settings, clock, is_limited=False) for _ in range(3))
        live, arrival, correction = self._engines = tuple(engines)
        self.context = Context(
            live, arrival, correction, self._recall, self._publish, time.time_ns(), self.waiting, self.alarms
        )
        self._settings, self._max_bytes, self._trace_bytes = settings, max_bytes, 0
        self._on_run, self._on_expiry, self._on_worse = on_run, on_expiry, on_worse
        self._reader = reader = Reader(settings)
        failure = {settings.failure_attribute} if settings.failure_attribute else set()
        self.scanner = Scanner(reader.markers | failure, reader.keys | failure, reader.prefixes, OUR_KEYS)
        self._live: _Traces = OrderedDict()  # Those of `open` that have a live run.
        self._changed: _Traces = OrderedDict()  # Those that have had spans after a root.
        self._long: set[bytes] = set()  # Those that are slow to replay.

    @property
    def size(self) -> int:
        """The bytes that are held for runs."""
        live, arrival, correction = self._engines
        metered = live.meter.bytes + arrival.meter.bytes + correction.meter.bytes
        return self._trace_bytes + self.waiting.size + metered

    def is_quick(self, request: bytes) -> bool:
        return len(request) <= _QUICK_BYTES and not self._long

    def annotate(self, request: bytes) -> bytes:
        """The request with our attributes. Raises WireError if it cannot be read, and nothing else."""
        spans, ancestors, other_count = self.scanner.scan(request)
        self.spans["other",] += other_count
        try:
            attributes = self._attributes(spans, ancestors)
            if self.scanner.watches_too_many:
                self.renew_watch()
            return self.scanner.annotate(request, attributes) if attributes else request
        except Exception as error:
            self._pass_over(len(spans), error)
            return request

    def take_logs(self, request: bytes) -> None:
        """Take in the content of log records, whose spans may come before or after them. Never raises."""
        try:
            owners: dict[bytes, None] = {}
            for logs in by_span(read_logs(request, False, events())[0]):
                earlier = self.waiting.get(logs[0].trace_id, ("span", logs[0].span_id))
                if content := read_content(self._reader, logs, earlier):
                    self.waiting.add(content)
                    owners[content.owner] = None
            for owner in owners:
                if trace := self._unlist(owner):
                    try:
                        trace.catch_up(self.context)
                    finally:
                        self.keep(trace, self.clock())
        except Exception as error:
            warn("content", "passed log records on without reading them", failure=error)
        self._make_room()

    def _pass_over(self, count: int, error: Exception) -> None:
        self.spans["unjudged",] += count
        warn("attributes", "passed spans on without attributes", failure=error)

    def renew_watch(self) -> None:
        """Of the spans that are not GenAI spans, only awaited ones and retried roots need to be seen."""
        traces = chain(self.open.values(), self.done.values())
        awaited = (trace.id + above.to_bytes(8) for trace in traces for above in trace.buffer.awaited)
        self.scanner.watch_only(chain(awaited, self.annotated.entries()))

    def _attributes(self, genai: list[RawSpan], ancestors: list[RawSpan]) -> bytes:
        """{key: attributes} in MessagePack, or nothing. A span's key is its trace id and then its span id."""
        spans = {span.trace_id + span.span_id.to_bytes(8): span for span in chain(genai, ancestors)}
        repeated = self._take_repeated(spans)
        traces: dict[bytes, dict[bytes, RawSpan]] = defaultdict(dict)
        for key, span in spans.items():
            if span.attributes or span.trace_id in traces or self._knows(span.trace_id):
                traces[span.trace_id][key] = span

        attributes: dict[bytes, Attributes] = {}
        now, read = self.clock(), self._reader.record
        records: dict[bytes, list[Record]] = {}
        for trace_id, own in traces.items():
            try:
                records[trace_id] = sorted(map(read, own.values()), key=by_end)
            except Exception as error:  # The request's other traces need not suffer.
                self._pass_over(len(own), error)
        strays = {trace_id for trace_id in strays_among(records) if not self._knows(trace_id)}
        for trace_id in records:
            own = traces[trace_id]
            try:
                self.spans["judged",] += len([span for span in own.values() if span.attributes])
                found = {} if trace_id in strays else self._take(trace_id, records[trace_id], now)
            except Exception as error:
                self._pass_over(len(own), error)
                continue
            for key, span in own.items():
                if span.span_id in found:
                    attributes[key] = found[span.span_id]
        packed = _encode(attributes)
        keys = dict.fromkeys(chain.from_iterable(traces.values()), packed)
        self.annotated.add(keys, max(len(keys), len(packed) // _ENTRY_BYTES))
        if repeated:
            return _encode(repeated | attributes)
        return packed if attributes else b""

    def _knows(self, trace_id: bytes) -> bool:
        return trace_id in self.open or trace_id in self.done or self.last_reports.get(trace_id) is not None

    def _take_repeated(self, spans: dict[bytes, RawSpan]) -> dict[bytes, object]:
        """Take out the spans that have been here before, and give the attributes that they got then."""
        found: dict[bytes, object] = {}
        requests: dict[bytes, dict[bytes, msgspec.Raw]] = {}
        for key in self.annotated.among(spans):
            del spans[key]
            self.spans["repeated",] += 1
            packed = self.annotated.get(key) or b""
            if packed not in requests:
                requests[packed] = _decode_attributes(packed)
            if key in requests[packed]:
                found[key] = requests[packed][key]
        return found

    def _take(self, trace_id: bytes, records: list[Record], now: float) -> dict[int, Attributes]:
        trace = self._unlist(trace_id) or Trace(trace_id, unpack(trace_id, self.last_reports.get(trace_id)))
        try:
            return trace.take(self.context, records)
        finally:
            self.keep(trace, now)

    def keep(self, trace: Trace, touched: float) -> None:
        """List a trace as the newest, and keep within the limits."""
        trace.touched = touched
        self._list(trace)
        if trace.buffer.count > MAX_TRACE_SPANS or trace.buffer.size > self._max_bytes // _SHARES:
            self._close(trace.id, "evicted")
        if len(self.open) > self._settings.max_runs:
            self._close(next(iter(self.open)), "evicted")
        self._make_room()

    def _make_room(self) -> None:
        while self.size > self._max_bytes and self._free_some():
            pass

    def _free_some(self) -> bool:
        """Free what is needed least: finished runs, then what can be built again, then runs in flight."""
        live, arrival, correction = self._engines
        if correction.free_conversation() or live.free_conversation():  # Copies of runs.
            pass
        elif self.waiting.size > self._max_bytes // _SHARES:
            self.waiting.drop_oldest()
        elif self.done and (arrival.meter.bytes < self._max_bytes // _SHARES or not arrival.conversations):
            self._close(next(iter(self.done)))
        elif arrival.free_conversation():
            pass
        elif len(self._live) > 1 and live.meter.bytes > self._max_bytes // _SHARES:
            trace = self._live.popitem(last=False)[1]
            self._trace_bytes -= trace.size
            trace.sleep()
            self._trace_bytes += trace.size
        elif len(self.open) > 1:
            self._close(next(iter(self.open)), "evicted")
        else:
            return False
        return True

    def _list(self, trace: Trace) -> None:
        self._trace_bytes += trace.size
        (self.open if trace.is_open else self.done)[trace.id] = trace
        if trace.is_live:
            self._live[trace.id] = trace
        if trace.is_changed:
            self._changed[trace.id] = trace
        if trace.buffer.count > _QUICK_SPANS:
            self._long.add(trace.id)

    def _unlist(self, trace_id: bytes) -> Trace | None:
        if trace := self.open.pop(trace_id, None) or self.done.pop(trace_id, None):
            self._trace_bytes -= trace.size
            self._live.pop(trace_id, None)
            self._changed.pop(trace_id, None)
            self._long.discard(trace_id)
        return trace

    def expire(self, at_most: int, idle_seconds: float | None = None) -> int:
        """Correct the verdicts that late spans have changed, and close idle traces. Gives how many it did."""
        idle_seconds = self._settings.idle_seconds if idle_seconds is None else idle_seconds
        now, count = self.clock(), 0
        for engine in self._engines:
            engine.expire(at_most)
        for traces, seconds in (
            (self._changed, QUIET_SECONDS),
            (self.open, idle_seconds),
            (self.done, LATE_SECONDS),
        ):
            while count < at_most and traces:
                trace = next(iter(traces.values()))
                if trace.touched > now - min(seconds, idle_seconds):
                    break
                count += 1
                if traces is self._changed:
                    self._correct(trace)
                else:
                    self._close(trace.id, "expired")
        if count < at_most:  # Every trace that is as idle has had its content.
            self.waiting.expire(now - idle_seconds)
        return count

    def _correct(self, trace: Trace) -> None:
        self._unlist(trace.id)
        try:
            trace.correct(self.context)
        finally:
            self._list(trace)
            self._changed.pop(trace.id, None)

    def _close(self, trace_id: bytes, outcome: str = "") -> None:
        if trace_id in self.open:
            self.closed[outcome,] += 1
            self.buffers_dropped += outcome == "evicted"
        if (trace := self._unlist(trace_id)) and (last := trace.close(self.context)):
            self.remember(trace_id, pack(last))

    def restore(self, trace: Trace, records: list[Record], idle_seconds: float) -> None:
        """Take in a trace from before a restart."""
        trace.add(self.context, records)
        trace.is_behind = trace.id in self.waiting
        trace.resume_conversation(self.context)
        self.keep(trace, self.clock() - idle_seconds)

    def trust_earlier_start(self) -> None:
        """The last process stopped cleanly, so no spans were lost to it."""
        self.context = self.context._replace(started_ns=0)

    def remember(self, trace_id: bytes, packed_report: bytes) -> None:
        self.last_reports.add({trace_id: packed_report}, 1 + len(packed_report) // _ENTRY_BYTES)

    def _recall(self, trace_id: bytes, span_id: int) -> Record | None:
        span = self.scanner.recall(trace_id, span_id)
        return self._reader.record(span) if span else None

    def _publish(self, update: Update, is_carried: bool) -> None:
        report, replaced = update
        self._on_run(report, replaced)
        if self.alarms and report.verdict.state == "unstable":
            agent = (report.verdict.suspect and report.verdict.suspect.agent) or report.agent
            alarm = Alarm(report.trace_id, report.service, agent, report.verdict)
            self.alarms.note(alarm, (earlier.trace_id for earlier in replaced))
        if not is_carried:
            if report.root_id:
                self.closed["late",] += 1
                before = max((STATES.index(earlier.verdict.state) for earlier in replaced), default=0)
                if STATES.index(report.verdict.state) > before:
                    self._on_worse(report)
            self._on_expiry(report)
