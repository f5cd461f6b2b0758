"""What the gateway itself sends: metrics of runs and of its work, and the verdicts that no span carries."""

import asyncio
import os
import random
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.metadata import version
from inspect import signature
from itertools import chain
from typing import Any, cast

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource

from steadyspan.gateway.annotator import Annotator
from steadyspan.gateway.exporter import Exporter
from steadyspan.gateway.log import warn
from steadyspan.gateway.protocol import LOGS, METRICS, TRACES, ExportError, Signal
from steadyspan.gateway.relay import Relay
from steadyspan.gateway.webhook import Webhook
from steadyspan.inputs import otlp_writer
from steadyspan.inputs.convert import to_protobuf
from steadyspan.inputs.raw import RawSpan
from steadyspan.metrics.runs import RunMetrics
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings

try:
    from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
    from opentelemetry.sdk.logs import LoggerProvider, LogRecordProcessor
except ImportError:  # Before SDK 1.46.
    from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
    from opentelemetry.sdk._logs import LoggerProvider, LogRecordProcessor

MAX_WAITING_RECORDS = 20_000
_BATCH = 500
_BATCHES_AT_ONCE = 8
_RETRY_SECONDS = 0.25


class _Queue:
    """Records of one signal that wait for export. Each is a whole OTLP request, as those can be joined."""

    def __init__(self, signal: Signal) -> None:
        self.signal = signal
        self.records: list[bytes] = []
        self.overflowed = 0

    def add(self, request: bytes) -> None:
        if len(self.records) < MAX_WAITING_RECORDS:
            self.records.append(request)
        else:
            self.overflowed += 1


class _ToQueue(LogRecordProcessor):
    def __init__(self, queue: _Queue) -> None:
        self._queue = queue

    def on_emit(self, log_record: Any) -> None:
        self._queue.add(encode_logs([log_record]).SerializeToString())

    def shutdown(self, *_: object, **__: object) -> None:
        pass

    def force_flush(self, timeout_millis: float = 0) -> bool:
        return not self._queue.records


class Telemetry:
    """Records are made on the annotating thread, and sent by one task at a time on the event loop."""

    def __init__(self, settings: Settings, exporter: Exporter) -> None:
        self._exporter = exporter
        name = os.environ.get("OTEL_SERVICE_NAME") or "steadyspan"
        resource = Resource.create({"service.name": name, "service.version": version("steadyspan")})
        self._reader = InMemoryMetricReader()
        # Newer exporters label every series with its scope, unless told not to.
        plain = dict.fromkeys(
            signature(PrometheusMetricReader).parameters.keys() & {"scope_info_enabled"}, False
        )
        readers = [self._reader, PrometheusMetricReader(**cast(Any, plain))]
        self._meters = MeterProvider(readers, resource, shutdown_on_exit=False)
        self._logs, self._spans = _Queue(LOGS), _Queue(TRACES)
        self._sending = asyncio.Lock()
        self._rejected = 0  # Records that the backend would not take.
        loggers = LoggerProvider(resource, shutdown_on_exit=False)
        if _is_wanted(LOGS):
            loggers.add_log_record_processor(_ToQueue(self._logs))
        self._logger = loggers.get_logger("steadyspan")
        self.runs = RunMetrics(settings, self._meters, loggers)

    @property
    def dropped(self) -> int:
        return self._logs.overflowed + self._spans.overflowed + self._rejected

    @property
    def is_backed_up(self) -> bool:
        """Whether runs should wait to expire, so that their records are sure to find room."""
        return len(self._logs.records) >= MAX_WAITING_RECORDS // 2

    def log_expiry(self, report: RunReport) -> None:
        """A run's root span never came, or has left already, so a log record carries its verdict."""
        verdict = report.verdict
        run = trace.SpanContext(report.trace_id, report.root_id or 0, is_remote=False)
        who = {"steadyspan.service": report.service, "gen_ai.agent.name": report.agent}
        cause = (
            "Spans or content of a run came after its root"
            if report.root_id
            else "A run expired without its root span"
        )
        self._logger.emit(
            event_name="steadyspan.run.expired",
            timestamp=report.end_ns,
            context=trace.set_span_in_context(trace.NonRecordingSpan(run)),
            severity_text="INFO" if verdict.state == "stable" else "WARN",
            body=f"{cause}. It was {verdict.state}: {verdict.pattern}.",
            attributes={**verdict.to_attributes(), **{key: name for key, name in who.items() if name}},
        )

    def add_verdict_span(self, report: RunReport) -> None:
        """A root has left with too mild a verdict. Samplers and searches see only spans, so add one."""
        if _is_wanted(TRACES):
            span = RawSpan(
                name="steadyspan.verdict",
                scope="steadyspan",
                attributes=report.verdict.to_attributes("run"),
                trace_id=report.trace_id.to_bytes(16),
                span_id=random.randrange(1, 2**64),
                parent_id=report.root_id or 0,
                start_ns=report.end_ns,
                end_ns=report.end_ns,
                service=report.service,
            )
            self._spans.add(to_protobuf(otlp_writer.request([span])))

    def watch(self, relay: Relay, annotator: Annotator, webhook: Webhook | None = None) -> None:
        """Declare the gateway's own metrics, as in semconv/registry/gateway.yaml."""
        meter = self._meters.get_meter("steadyspan.gateway")

        def declare(
            create: Callable[..., object], name: str, unit: str, read: Callable[[], Iterable[Observation]]
        ) -> None:
            create(f"steadyspan.gateway.{name}", [lambda _: read()], unit)

        def labelled(counts: Mapping[Any, int], *keys: str) -> list[Observation]:
            names = [f"steadyspan.gateway.{key}" for key in keys]
            return [
                Observation(n, dict(zip(names, labels, strict=True))) for labels, n in dict(counts).items()
            ]

        total = partial(declare, meter.create_observable_counter)
        level = partial(declare, meter.create_observable_gauge)
        total("requests", "{request}", lambda: labelled(relay.outcomes, "signal", "outcome"))
        total("spans", "{span}", lambda: labelled(annotator.spans, "outcome"))
        total("traces.closed", "{trace}", lambda: labelled(annotator.closed, "outcome"))
        total("records.dropped", "{record}", lambda: [Observation(self.dropped)])
        total("step_logs.dropped", "{log}", lambda: [Observation(annotator.buffers_dropped)])
        total("content.dropped", "{record}", lambda: [Observation(annotator.waiting.dropped)])
        total("alarms.dropped", "{alarm}", lambda: [Observation(webhook.left_out if webhook else 0)])
        level("requests.open", "{request}", lambda: [Observation(relay.requests_in_flight)])
        level("traces.open", "{trace}", lambda: [Observation(len(annotator.open))])
        level("step_logs.size", "By", lambda: [Observation(annotator.size)])

    def close(self) -> None:
        self._meters.shutdown()

    async def send_metrics(self) -> None:
        """The totals are cumulative, so an export that fails loses nothing."""
        if _is_wanted(METRICS) and (data := await asyncio.to_thread(self._reader.get_metrics_data)):
            try:
                await self._exporter.send(METRICS, encode_metrics(data).SerializeToString())
            except ExportError as error:
                _complain(METRICS, error)

    async def send_records(self, patience_seconds: float = 0) -> bool:
        """Send the records that wait. False once the backend has failed for longer than the patience."""
        async with self._sending:
            queues = self._spans, self._logs
            sending = (self._send_all(queue, patience_seconds) for queue in queues if queue.records)
            return all(await asyncio.gather(*sending))

    async def _send_all(self, queue: _Queue, patience_seconds: float) -> bool:
        send = partial(self._send_batch, queue.signal)
        deadline = time.monotonic() + patience_seconds
        while taken := queue.records[: _BATCH * _BATCHES_AT_ONCE]:
            batches = [taken[start : start + _BATCH] for start in range(0, len(taken), _BATCH)]
            to_retry = list(chain(*await asyncio.gather(*map(send, batches))))
            queue.records[: len(taken)] = to_retry
            if len(to_retry) < len(taken):
                deadline = time.monotonic() + patience_seconds
            elif time.monotonic() >= deadline:
                return False
            if to_retry:
                await asyncio.sleep(_RETRY_SECONDS)
        return True

    def give_up(self) -> None:
        """Count the records that still wait as dropped, as nothing will send them."""
        self._rejected += len(self._logs.records) + len(self._spans.records)

    async def _send_batch(self, signal: Signal, records: list[bytes]) -> list[bytes]:
        """Gives the records back if they are worth another try."""
        try:
            said = (await self._exporter.send(signal, b"".join(records))).partial_success
            self._rejected += max(said.rejected_log_records if signal is LOGS else said.rejected_spans, 0)
        except ExportError as error:
            _complain(signal, error)
            if error.reason.retryable:
                return records
            self._rejected += len(records)
        return []


def _is_wanted(signal: Signal) -> bool:
    return os.environ.get(f"OTEL_{signal.name.upper()}_EXPORTER", "").strip().lower() != "none"


def _complain(signal: Signal, error: ExportError) -> None:
    hint = "" if error.reason.retryable else f" (OTEL_{signal.name.upper()}_EXPORTER=none stops them)"
    warn(f"own {signal.name}", "could not send steadyspan's own %s%s: %s", signal.name, hint, error)
