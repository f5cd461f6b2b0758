"""Jaeger's own JSON, from its page's download button or from `/api/traces`."""

import base64
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, convert, field

from steadyspan.inputs.exports.export import Export, Record, unwrapped
from steadyspan.inputs.exports.tags import take_fields
from steadyspan.inputs.exports.values import Exact, new_span, trace_id
from steadyspan.inputs.raw import FullSpan


class _Tag(Struct, gc=False):
    key: str
    type: str = ""
    value: Any = None


class _Log(Struct, gc=False):
    timestamp: int = 0
    fields: list[_Tag] | None = None


class _Reference(Struct, gc=False):
    trace: str = field(name="traceID")
    span: str = field(name="spanID")
    type: str = field(name="refType", default="CHILD_OF")


class _Process(Struct, gc=False, rename="camel"):
    service_name: str | None = None
    tags: list[_Tag] | None = None


class _Span(Struct, gc=False, rename="camel"):
    trace: str = field(name="traceID")
    id: str = field(name="spanID")
    operation_name: str
    start_time: int
    duration: int = 0
    parent: str | None = field(name="parentSpanID", default=None)
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None
    process: _Process | None = None
    warnings: list[str] | None = None
    trace_warnings: list[str] | None = None  # Its trace's, if it is the first span of that.


def _split(value: Record) -> Iterator[Any]:
    for trace in unwrapped(value, "processes", "spanID"):
        processes = trace.get("processes") or {}
        about = {"traceWarnings": trace.get("warnings")} if "spans" in trace else {}
        for span in unwrapped(trace, "spanID"):
            if isinstance(span, dict):
                span, about = {"process": processes.get(span.get("processID"))} | about | span, {}
            yield span


def _span(record: Record) -> FullSpan:
    span = convert(record, _Span, strict=False)
    tags, process, references = _values(span.tags), span.process or _Process(), span.references or []
    if warnings := (span.trace_warnings or []) + (span.warnings or []):
        tags["jaeger.warnings"] = warnings
    # As in Jaeger itself, a span that is no one's child goes under the span that it follows.
    near = (other for other in references if trace_id(other.trace) == trace_id(span.trace))
    parent = min(near, key=lambda other: other.type != "CHILD_OF", default=None)
    logs = [(_values(log.fields), Exact(log.timestamp * 1000)) for log in span.logs or ()]
    return new_span(
        span.operation_name,
        (span.trace, span.id, parent.span if parent else span.parent),
        (Exact(span.start_time * 1000), Exact((span.start_time + span.duration) * 1000)),
        tags,
        kind=tags.pop("span.kind", None),
        events=[(str(fields.pop("event", "")), time, fields) for fields, time in logs],
        links=[(other.trace, other.span, None) for other in references if other is not parent],
        resource={"service.name": process.service_name} | _values(process.tags),
        **take_fields(tags),
    )


def _values(tags: list[_Tag] | None) -> dict[str, Any]:
    return {tag.key: _FROM_TEXT[tag.type](tag.value) if _is_text(tag) else tag.value for tag in tags or ()}


def _is_text(tag: _Tag) -> bool:
    return tag.type in _FROM_TEXT and isinstance(tag.value, str)


_FROM_TEXT: dict[str, Any] = {
    "int64": int,
    "float64": float,
    "bool": "true".__eq__,
    "binary": base64.b64decode,
}

EXPORT = Export("Jaeger", (rb'"spanID"\s*:\s*"', rb'"operationName"\s*:\s*"'), _span, _split)
