"""What the Python SDK's `ConsoleSpanExporter` prints, and anything else made with `span.to_json()`.

The program's other output may lie between the spans.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, convert

from steadyspan.inputs.compression import Stream
from steadyspan.inputs.exports.export import Export, Record, unwrapped
from steadyspan.inputs.exports.values import new_span
from steadyspan.inputs.format import Format, Part
from steadyspan.inputs.json_stream import objects_among_text
from steadyspan.inputs.raw import FullSpan

_OPENING = r'\{\s*"name": ?"(?:[^"\\\n]|\\.)*+",\s*"context": ?\{\s*"trace_id": ?"0x'
_KIND = r'"kind"\s*:\s*"SpanKind\.'
_STATE = re.compile(r"key=(.*?), value=(.*?)\}")


class Context(Struct, gc=False):
    trace_id: str
    span_id: str
    trace_state: str | None = None


class _Status(Struct, gc=False):
    status_code: str | None = None
    description: str | None = None


class Event(Struct, gc=False):
    name: str
    timestamp: Any = None
    attributes: dict[str, Any] | None = None


class _Link(Struct, gc=False):
    context: Context
    attributes: dict[str, Any] | None = None


class _Scope(Struct, gc=False):
    name: str = ""
    version: str | None = None


class _Span(Struct, gc=False):
    name: str
    context: Context
    start_time: Any
    end_time: Any = None
    kind: str | None = None
    parent_id: str | None = None
    status: _Status | None = None
    attributes: dict[str, Any] | None = None
    events: list[Event] | None = None
    links: list[_Link] | None = None
    resource: dict[str, Any] | None = None
    instrumentation_scope: _Scope | None = None


def _span(record: Record) -> FullSpan:
    span = convert(record, _Span)
    status, scope, resource = span.status or _Status(), span.instrumentation_scope or _Scope(), span.resource
    return new_span(
        span.name,
        (span.context.trace_id, span.context.span_id, span.parent_id),
        (span.start_time, span.end_time),
        span.attributes,
        kind=span.kind,
        status=status.status_code,
        message=status.description,
        events=[(event.name, event.timestamp, event.attributes) for event in span.events or ()],
        links=[(link.context.trace_id, link.context.span_id, link.attributes) for link in span.links or ()],
        resource=resource and resource.get("attributes", resource),  # Old SDKs print just the attributes.
        scope=scope.name,
        scope_version=scope.version or "",
        trace_state=",".join(map("=".join, _STATE.findall((span.context.trace_state or "")[:1024]))),
    )


def _is_printed(head: bytes) -> bool:
    return bool(re.search(_KIND.encode(), head) and re.search(_OPENING.encode(), head))


def _read_printed(file: Path, stream: Stream) -> Iterator[Part]:
    return _EXPORT.parts(objects_among_text(stream, _OPENING, _KIND))


_EXPORT = Export(
    "the Python SDK's console exporter",
    (rb'"trace_id"\s*:\s*"0x', _KIND.encode()),
    _span,
    lambda value: unwrapped(value, "context"),
)

FORMATS = (
    # As it was printed, among the program's other output; or as another program has saved it since.
    Format(_EXPORT.name, _is_printed, _read_printed),
    Format(_EXPORT.name, _EXPORT.recognises, _EXPORT.read),
)
