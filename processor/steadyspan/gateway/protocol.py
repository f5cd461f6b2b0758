"""What the receivers and the exporter share of OTLP: its three signals, and its errors."""

from enum import Enum
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from grpc import StatusCode
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

PROTOBUF = "application/x-protobuf"
STATUS_DETAILS = "grpc-status-details-bin"
_MAX_DELAY_SECONDS = 3600


class Signal(NamedTuple):
    name: str
    service: str
    request: Any
    response: Any


TRACES = Signal(
    "traces",
    "opentelemetry.proto.collector.trace.v1.TraceService",
    traces.ExportTraceServiceRequest,
    traces.ExportTraceServiceResponse,
)
LOGS = Signal(
    "logs",
    "opentelemetry.proto.collector.logs.v1.LogsService",
    logs.ExportLogsServiceRequest,
    logs.ExportLogsServiceResponse,
)
METRICS = Signal(
    "metrics",
    "opentelemetry.proto.collector.metrics.v1.MetricsService",
    metrics.ExportMetricsServiceRequest,
    metrics.ExportMetricsServiceResponse,
)
SIGNALS = (TRACES, LOGS, METRICS)


class Reason(Enum):
    """Why a request was not accepted, as an HTTP status and a gRPC code. Senders retry the first two."""

    UNAVAILABLE = (503, StatusCode.UNAVAILABLE)
    THROTTLED = (429, StatusCode.UNAVAILABLE)
    INVALID = (400, StatusCode.INVALID_ARGUMENT)
    UNAUTHENTICATED = (401, StatusCode.UNAUTHENTICATED)
    UNIMPLEMENTED = (404, StatusCode.UNIMPLEMENTED)
    TOO_LARGE = (413, StatusCode.RESOURCE_EXHAUSTED)
    UNSUPPORTED = (415, StatusCode.INVALID_ARGUMENT)
    FAILED = (500, StatusCode.INTERNAL)

    def __init__(self, http: int, grpc: StatusCode) -> None:
        self.http, self.grpc = http, grpc
        self.retryable = grpc is StatusCode.UNAVAILABLE


class ExportError(Exception):
    """A request was not accepted. `delay_seconds` is how long its sender should wait, if that is known."""

    def __init__(self, reason: Reason, message: str, delay_seconds: float | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.delay_seconds = delay_seconds and min(max(delay_seconds, 0), _MAX_DELAY_SECONDS)

    def status(self) -> Status:
        status = Status(code=self.reason.grpc.value[0], message=str(self))
        if self.delay_seconds:
            advice = RetryInfo()
            advice.retry_delay.FromMilliseconds(round(self.delay_seconds * 1000))
            status.details.add().Pack(advice)
        return status


def retry_delay(status: bytes) -> float | None:
    """The seconds in the RetryInfo of a google.rpc.Status, if it has one."""
    advice = RetryInfo()
    try:
        found = any(detail.Unpack(advice) for detail in Status.FromString(status).details)
    except DecodeError:
        return None
    return advice.retry_delay.ToMilliseconds() / 1000 if found else None
