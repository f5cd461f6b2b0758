"""What the gateway itself sends: metrics of runs and of its work, and log records of expired runs."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.metadata import version
from inspect import signature
from typing import Any, cast

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from prometheus_client import generate_latest

from steadyspan.gateway.annotator import Annotator
from steadyspan.gateway.exporter import Exporter
from steadyspan.gateway.log import warn
from steadyspan.gateway.protocol import LOGS, METRICS, ExportError, Signal
from steadyspan.gateway.relay import Relay
from steadyspan.gateway.workers import judging
from steadyspan.metrics.runs import RunMetrics
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings

try:
    from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
    from opentelemetry.sdk.logs import LoggerProvider, export
except ImportError:  # Before SDK 1.46.
    from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
    from opentelemetry.sdk._logs import LoggerProvider, export  # type: ignore[no-redef]

MAX_WAITING_RECORDS = 20_000
_BATCH = 500
_BATCHES_AT_ONCE = 8
_RETRY_SECONDS = 0.25


class Telemetry:
    """Records are made on the judging thread, and sent by one task at a time on the event loop."""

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
        self._emitted = export.InMemoryLogRecordExporter()
        loggers = LoggerProvider(resource, shutdown_on_exit=False)
        loggers.add_log_record_processor(export.SimpleLogRecordProcessor(self._emitted))
        self._logger = loggers.get_logger("steadyspan")
        self.runs = RunMetrics(settings, self._meters, loggers)
        self._expired: deque[RunReport] = deque()
        self._unsent: list[tuple[int, bytes]] = []  # Requests, each after its number of records.
        self._overflowed = self._refused = 0  # Records. Each count has one thread that writes it.

    @property
    def waiting(self) -> int:
        """How many log records the next hop has yet to take."""
        encoded = sum(count for count, _ in self._unsent)
        return encoded + len(self._expired) + len(self._emitted.get_finished_logs())

    @property
    def dropped(self) -> int:
        return self._overflowed + self._refused

    @property
    def is_backed_up(self) -> bool:
        """Whether runs should wait to expire, so that their records are sure to find room."""
        return self.waiting >= MAX_WAITING_RECORDS // 2

    def log_expiry(self, report: RunReport) -> None:
        """A run's root span never came, or has left already, so a log record carries its verdict."""
        if len(self._expired) < MAX_WAITING_RECORDS:
            self._expired.append(report)
        else:
            self._overflowed += 1

    def watch(self, relay: Relay, annotator: Annotator) -> None:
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
        level("requests.open", "{request}", lambda: [Observation(relay.requests_in_flight)])
        level("traces.open", "{trace}", lambda: [Observation(len(annotator.open))])
        level("step_logs.size", "By", lambda: [Observation(annotator.size)])

    @staticmethod
    def prometheus() -> bytes:
        return generate_latest()

    def close(self) -> None:
        self._meters.shutdown()

    async def send_metrics(self) -> None:
        """The totals are cumulative, so an export that fails is made good by the next."""
        if _is_wanted(METRICS) and (data := await asyncio.to_thread(self._reader.get_metrics_data)):
            try:
                await self._exporter.send(METRICS, encode_metrics(data).SerializeToString())
            except ExportError as refusal:
                _complain(METRICS, refusal)

    async def send_logs(self, patience_seconds: float = 0) -> bool:
        """Send the records that wait. False once the next hop has failed for longer than the patience."""
        deadline = time.monotonic() + patience_seconds
        while self.waiting:
            await judging.run(self._encode_records)
            if self._expired and len(self._unsent) < _BATCHES_AT_ONCE:
                continue
            settled = await asyncio.gather(*map(self._send_batch, self._unsent[:_BATCHES_AT_ONCE]))
            if any(settled) or not settled:
                deadline = time.monotonic() + patience_seconds
            elif time.monotonic() >= deadline:
                return False
            if not all(settled):
                await asyncio.sleep(_RETRY_SECONDS)
        return True

    def give_up(self) -> None:
        """Count the records that still wait as dropped, as nothing will send them."""
        self._refused += self.waiting

    async def _send_batch(self, batch: tuple[int, bytes]) -> bool:
        """False if it is worth another try."""
        count, request = batch
        try:
            response = await self._exporter.send(LOGS, request)
            self._refused += max(response.partial_success.rejected_log_records, 0)
        except ExportError as refusal:
            _complain(LOGS, refusal)
            if refusal.reason.retryable:
                return False
            self._refused += count
        self._unsent.remove(batch)
        return True

    def _encode_records(self) -> None:
        if len(self._unsent) < _BATCHES_AT_ONCE:
            for _ in range(min(len(self._expired), _BATCH)):
                self._emit(self._expired.popleft())
        records = self._emitted.get_finished_logs()  # With evaluation events, if those are on.
        self._emitted.clear()
        if not _is_wanted(LOGS):
            self._expired.clear()
            return
        for start in range(0, len(records), _BATCH):
            batch = records[start : start + _BATCH]
            if sum(count for count, _ in self._unsent) >= MAX_WAITING_RECORDS:
                self._overflowed += len(batch)
            else:
                self._unsent.append((len(batch), encode_logs(batch).SerializeToString()))

    def _emit(self, report: RunReport) -> None:
        verdict = report.verdict
        run = trace.SpanContext(report.trace_id, report.root_id or 0, is_remote=False)
        who = {"steadyspan.service": report.service, "gen_ai.agent.name": report.agent}
        cause = (
            "Spans of a run came after its root" if report.root_id else "A run expired without its root span"
        )
        self._logger.emit(
            event_name="steadyspan.run.expired",
            timestamp=report.end_ns,
            context=trace.set_span_in_context(trace.NonRecordingSpan(run)),
            severity_text="INFO" if verdict.state == "stable" else "WARN",
            body=f"{cause}. It was {verdict.state}: {verdict.pattern}.",
            attributes={**verdict.to_attributes(), **{key: name for key, name in who.items() if name}},
        )


def _is_wanted(signal: Signal) -> bool:
    return os.environ.get(f"OTEL_{signal.name.upper()}_EXPORTER", "").strip().lower() != "none"


def _complain(signal: Signal, refusal: ExportError) -> None:
    hint = "" if refusal.reason.retryable else f" (OTEL_{signal.name.upper()}_EXPORTER=none stops them)"
    warn(f"own {signal.name}", "could not send steadyspan's own %s%s: %s", signal.name, hint, refusal)
