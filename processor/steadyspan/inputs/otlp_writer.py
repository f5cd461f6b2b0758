"""Writes raw spans as an OTLP/JSON export request."""

import math
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

import msgspec

from steadyspan.inputs.raw import RawSpan

_INTERNAL, _ERROR = 1, 2
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def request(spans: Iterable[RawSpan]) -> bytes:
    resources = [
        {
            "resource": {"attributes": _pairs(resource)},
            "scopeSpans": [
                {"scope": {"name": scope}, "spans": list(map(_span, scoped))}
                for scope, scoped in groupby(group, lambda span: span.scope)
            ],
        }
        for resource, group in groupby(spans, _resource)
    ]
    return msgspec.json.encode({"resourceSpans": resources})


def _resource(span: RawSpan) -> dict[str, Any]:
    return {"service.name": span.service} | (span.resource or {})


def _span(span: RawSpan) -> dict[str, Any]:
    fields = {
        "traceId": span.trace_id.hex(),
        "spanId": f"{span.span_id:016x}",
        "parentSpanId": span.parent_id and f"{span.parent_id:016x}",
        "flags": span.remote and 0x300,
        "name": span.name,
        "kind": _INTERNAL,
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": str(span.end_ns),
        "attributes": _pairs(span.attributes),
        "droppedAttributesCount": span.dropped_attributes,
        "events": [
            {"timeUnixNano": str(span.end_ns), "name": name, "attributes": _pairs(attributes)}
            for name, attributes in span.events
        ],
        "status": span.error is not None and {"code": _ERROR, "message": span.error},
    }
    return {name: value for name, value in fields.items() if value}


def _pairs(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": any_value(item)} for key, item in attributes.items() if item is not None]


def any_value(value: object) -> dict[str, Any]:
    """A Python value as OTLP's `AnyValue`."""
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue" if -(2**63) <= value < 2**63 else "stringValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": double(value)}
    if isinstance(value, list | tuple):
        return {"arrayValue": {"values": list(map(any_value, value))}}
    if isinstance(value, Mapping):
        return {"kvlistValue": {"values": [{"key": k, "value": any_value(v)} for k, v in value.items()]}}
    return {} if value is None else {"bytesValue": value}


def double(value: float) -> float | str:
    return value if math.isfinite(value) else _NOT_FINITE[str(value)]
