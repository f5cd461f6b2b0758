"""The SDK's spans as OTLP, as if there had been no processor, and our attributes out of OTLP again.

The SDK's encoder and a conversion to JSON would be several times slower, over some 100,000 spans.
"""

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from scripted import PREFIX

PROTOBUF_TYPES = {str: "string_value", int: "int_value", float: "double_value", bool: "bool_value"}
JSON_TYPES = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}


def protobuf_request(span):
    request = ExportTraceServiceRequest()
    scope = request.resource_spans.add().scope_spans.add()
    scope.scope.name = "scripted"
    made = scope.spans.add(
        trace_id=span.context.trace_id.to_bytes(16),
        span_id=span.context.span_id.to_bytes(8),
        parent_span_id=span.parent.span_id.to_bytes(8) if span.parent else b"",
        flags=_flags(span),
        name=span.name,
        start_time_unix_nano=span.start_time,
        end_time_unix_nano=span.end_time,
        status=_status(span),
    )
    for part, source in (made, span), *((made.events.add(name=one.name), one) for one in span.events):
        for key, value in _theirs(source):
            _to_protobuf(value, part.attributes.add(key=key).value)
    return request.SerializeToString()


def ours_in_protobuf(request):
    """Our attributes by span id, without their prefix."""
    return {
        int.from_bytes(span.span_id): {
            key.removeprefix(PREFIX): _from_protobuf(pair.value)
            for pair in span.attributes
            if (key := pair.key).startswith(PREFIX)
        }
        for span in ExportTraceServiceRequest.FromString(request).resource_spans[0].scope_spans[0].spans
    }


def json_line(spans):
    scope = {"scope": {"name": "scripted"}, "spans": list(map(_json_span, spans))}
    return msgspec.json.encode({"resourceSpans": [{"scopeSpans": [scope]}]}) + b"\n"


def ours_in_json(lines):
    """Our attributes by span id, without their prefix."""
    return {
        int(span["spanId"], 16): {
            pair["key"].removeprefix(PREFIX): _from_json(pair["value"])
            for pair in span["attributes"]
            if pair["key"].startswith(PREFIX)
        }
        for line in lines.splitlines()
        for span in msgspec.json.decode(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    }


def _theirs(source):
    """The application's attributes on a span or an event."""
    return [pair for pair in source.attributes.copy().items() if not pair[0].startswith(PREFIX)]


def _flags(span):
    """0x100 says that 0x200, "the parent is remote", is known."""
    return 0x300 if span.parent and span.parent.is_remote else 0x100


def _status(span):
    return {"code": span.status.status_code.value, "message": span.status.description or ""}


def _json_span(span):
    return {
        "traceId": f"{span.context.trace_id:032x}",
        "spanId": f"{span.context.span_id:016x}",
        "parentSpanId": f"{span.parent.span_id:016x}" if span.parent else "",
        "flags": _flags(span),
        "name": span.name,
        "startTimeUnixNano": str(span.start_time),
        "endTimeUnixNano": str(span.end_time),
        "attributes": _json_pairs(span),
        "events": [{"name": one.name, "attributes": _json_pairs(one)} for one in span.events],
        "status": _status(span),
    }


def _json_pairs(source):
    return [{"key": key, "value": _to_json(value)} for key, value in _theirs(source)]


def _to_json(value):
    if isinstance(value, tuple):
        return {"arrayValue": {"values": list(map(_to_json, value))}}
    return {JSON_TYPES[type(value)]: str(value) if type(value) is int else value}


def _from_json(value):
    ((kind, held),) = value.items()
    if kind == "arrayValue":
        return tuple(map(_from_json, held.get("values", ())))
    return int(held) if kind == "intValue" else held


def _to_protobuf(value, into):
    if isinstance(value, tuple):
        for item in value:
            _to_protobuf(item, into.array_value.values.add())
    else:
        setattr(into, PROTOBUF_TYPES[type(value)], value)


def _from_protobuf(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return tuple(map(_from_protobuf, value.array_value.values))
    return getattr(value, kind)
