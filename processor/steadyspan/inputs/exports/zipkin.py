"""Zipkin's JSON, version 2: what exporters post, and what its API and its page give back.

Python's exporter cuts tags to 128 characters unless you raise `max_tag_value_length`.
"""

import re
from typing import Any

from msgspec import Struct, convert

from steadyspan.inputs.exports.export import Export, Record, unwrapped
from steadyspan.inputs.exports.tags import take_fields
from steadyspan.inputs.exports.values import Exact, mapping, new_span
from steadyspan.inputs.raw import FullSpan

_EVENT = re.compile(r"([^{|]*)(?:: |\|)(\{.*\})(?:\|\d+)?", re.DOTALL)  # From Go, and from the Collector.
_LINK = re.compile(r"(\w+)\|(\w+)\|[^|]*\|(.*)\|\d+", re.DOTALL)
_RESOURCE = ("service.", "telemetry.", "deployment.", "host.", "k8s.", "container.", "cloud.", "os.")


class _Endpoint(Struct, gc=False, rename="camel"):
    service_name: str | None = None
    ipv4: str | None = None
    ipv6: str | None = None
    port: int | None = None


class _Annotation(Struct, gc=False):
    timestamp: int
    value: str


class _Span(Struct, gc=False, rename="camel"):
    trace_id: str
    id: str
    parent_id: str | None = None
    name: str | None = None
    kind: str | None = None
    timestamp: int | None = None
    duration: int | None = None
    local_endpoint: _Endpoint | None = None
    remote_endpoint: _Endpoint | None = None
    annotations: list[_Annotation] | None = None
    tags: dict[str, Any] | None = None


def _span(record: Record) -> FullSpan:
    span = convert(record, _Span, strict=False)
    tags, start = span.tags or {}, span.timestamp or 0
    resource, links = {"service.name": span.local_endpoint and span.local_endpoint.service_name}, []
    if span.remote_endpoint:
        tags.setdefault("peer.service", span.remote_endpoint.service_name)
    for side, endpoint in ("local", span.local_endpoint), ("peer", span.remote_endpoint):
        if endpoint:
            tags.setdefault(f"network.{side}.address", endpoint.ipv4 or endpoint.ipv6)
            tags.setdefault(f"network.{side}.port", endpoint.port or None)
    for key, value in list(tags.items()):
        if key.startswith(_RESOURCE):
            resource[key] = tags.pop(key)
        elif key.startswith("otlp.link.") and (link := _LINK.fullmatch(value)):
            links.append((link[1], link[2], mapping(link[3])))
            del tags[key]
        elif "token" in key and isinstance(value, str) and value.isdecimal() and len(value) < 10:
            tags[key] = int(value)  # Every tag is text.
    return new_span(
        span.name,
        (span.trace_id, span.id, span.parent_id),
        (Exact(start * 1000), Exact((start + (span.duration or 0)) * 1000)),
        tags,
        kind=span.kind or tags.pop("span.kind", "internal"),
        events=map(_event, span.annotations or ()),
        links=links,
        resource=resource,
        **take_fields(tags),
    )


def _event(annotation: _Annotation) -> tuple[str, int, dict[str, Any]]:
    """Python's exporter writes `{"NAME": {...}}`, Java's the same without the outer braces."""
    text, time = annotation.value, Exact(annotation.timestamp * 1000)
    if len(named := mapping(text if text.startswith("{") else f"{{{text}}}")) == 1:
        ((name, values),) = named.items()
        if isinstance(values, dict):
            return name, time, values
    match = _EVENT.fullmatch(text)
    return (match[1], time, mapping(match[2])) if match else (text, time, {})


EXPORT = Export(
    "Zipkin",
    (
        rb'"traceId"\s*:\s*"[0-9a-fA-F]{16}',
        rb'"id"\s*:\s*"',
        rb'"(?:localEndpoint"\s*:\s*\{|timestamp"\s*:\s*\d{16}\b)',
    ),
    _span,
    lambda value: unwrapped(value, "id"),
)
