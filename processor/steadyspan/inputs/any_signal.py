"""Reads a protobuf request that may hold traces, logs or metrics.

The Collector writes all three to one file, and nothing there says which is which. They nest alike, so only
the wire types of a span's, log record's or metric's own fields tell them apart.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from steadyspan.inputs.convert import _document, to_json

_FIXED64, _BYTES = 1, 2
_SPAN_TIMES = {(7, _FIXED64), (8, _FIXED64)}
_METRIC_NAME = (1, _BYTES)  # A log record has its time there.


def signal_to_json(request: bytes) -> bytes:
    """The request as one line of OTLP/JSON. Raises `BadRequest`."""
    with suppress(DecodeError):
        scopes = (scope for resource in _inside(request, 1) for scope in _inside(resource, 2))
        first = next((item for scope in scopes for item in _inside(scope, 2)), b"")
        fields = {(field.field_number, field.wire_type) for field in _fields(first)}
        if fields and fields.isdisjoint(_SPAN_TIMES):
            kind = ExportMetricsServiceRequest if _METRIC_NAME in fields else ExportLogsServiceRequest
            return msgspec.json.encode(_document(kind.FromString(request)))
    return to_json(request)


def _fields(message: bytes) -> Any:
    return UnknownFieldSet(Empty.FromString(message))


def _inside(message: bytes, number: int) -> Iterator[bytes]:
    return (
        field.data for field in _fields(message) if (field.field_number, field.wire_type) == (number, _BYTES)
    )
