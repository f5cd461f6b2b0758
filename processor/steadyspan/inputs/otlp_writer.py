"""Writes raw spans as an OTLP/JSON export request."""

import math
from collections.abc import Iterable, Mapping
from itertools import groupby, repeat
from typing import Any

import msgspec

from steadyspan.inputs.raw import FullSpan, RawSpan

_INTERNAL, _OK, _ERROR = 1, 1, 2
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def request(spans: Iterable[RawSpan]) -> bytes:
    resources = [
        {
            "resource": {"attributes": _pairs(resource)},
            "scopeSpans": [
                {"scope": scope, "spans": list(map(_span, scoped))}
                for scope, scoped in groupby(group, _scope)
            ],
        }
        for resource, group in groupby(spans, _resource)
    ]
    return msgspec.json.encode({"resourceSpans": resources})


def _resource(span: RawSpan) -> dict[str, Any]:
    return {"service.name": span.service} | (span.resource or {})


def _scope(span: RawSpan) -> dict[str, Any]:
    return _set({"name": span.scope, "version": isinstance(span, FullSpan) and span.scope_version})


def _span(span: RawSpan) -> dict[str, Any]:
    times = span.event_times if isinstance(span, FullSpan) else ()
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
            {"timeUnixNano": str(time or span.end_ns), "name": name, "attributes": _pairs(attributes)}
            for (name, attributes), time in zip(span.events, times or repeat(0), strict=False)
        ],
        "status": span.error is not None and {"code": _ERROR, "message": span.error},
    }
    if isinstance(span, FullSpan):
        fields |= {
            "flags": 0,  # Only its kind suggested that its parent is remote.
            "kind": span.kind or _INTERNAL,
            "traceState": span.trace_state,
            "droppedEventsCount": span.dropped_events,
            "links": [
                {
                    "traceId": to.trace_id.hex(),
                    "spanId": f"{to.span_id:016x}",
                    "attributes": _pairs(to.attributes),
                }
                for to in span.links
            ],
            "droppedLinksCount": span.dropped_links,
            "status": {"code": _OK} if span.ok else fields["status"],
        }
    return _set(fields)


def _set(fields: dict[str, Any]) -> dict[str, Any]:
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
