"""Builds and reads protobuf requests with the protobuf library."""

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

_FIELDS = {
    str: "string_value",
    bool: "bool_value",
    int: "int_value",
    float: "double_value",
    bytes: "bytes_value",
}


def any_value(value):
    if isinstance(value, list | tuple):
        return AnyValue(array_value={"values": [any_value(item) for item in value]})
    if isinstance(value, dict):
        return AnyValue(kvlist_value={"values": pairs(value)})
    return AnyValue() if value is None else AnyValue(**{_FIELDS[type(value)]: value})


def pairs(attributes):
    return [KeyValue(key=key, value=any_value(value)) for key, value in attributes.items()]


def plain(attributes):
    return {pair.key: _plain(pair.value) for pair in attributes}


def _plain(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_plain(item) for item in value.array_value.values]
    return plain(value.kvlist_value.values) if kind == "kvlist_value" else kind and getattr(value, kind)


def span(trace_id, span_id, parent_id=0, name="work", attributes=None, start=1, end=2):
    """Times are in seconds."""
    return Span(
        trace_id=trace_id.to_bytes(16),
        span_id=span_id.to_bytes(8),
        parent_span_id=parent_id.to_bytes(8) if parent_id else b"",
        name=name,
        attributes=pairs(attributes or {}),
        start_time_unix_nano=int(start * 1e9),
        end_time_unix_nano=int(end * 1e9),
    )


def request_of(spans, service="app", scope="test"):
    request = ExportTraceServiceRequest()
    resource = request.resource_spans.add(resource={"attributes": pairs({"service.name": service})})
    resource.scope_spans.add(scope={"name": scope}, spans=spans)
    return request.SerializeToString()


def record(event, attributes=None, body=None, of=None):
    """A log record that was written in the span `of`."""
    ids = (
        {"trace_id": of.trace_id, "span_id": of.span_id, "time_unix_nano": of.end_time_unix_nano}
        if of
        else {}
    )
    return LogRecord(event_name=event, attributes=pairs(attributes or {}), body=any_value(body), **ids)


def logs_of(records, scope="test"):
    request = ExportLogsServiceRequest()
    request.resource_logs.add().scope_logs.add(scope={"name": scope}, log_records=records)
    return request.SerializeToString()


def spans_in(request):
    resources = ExportTraceServiceRequest.FromString(request).resource_spans
    return [span for resource in resources for scope in resource.scope_spans for span in scope.spans]


def marks_of(span):
    """Our attributes, without their prefix."""
    ours = {key: value for key, value in plain(span.attributes).items() if key.startswith("steadyspan.")}
    return {key.removeprefix("steadyspan."): value for key, value in ours.items()}
