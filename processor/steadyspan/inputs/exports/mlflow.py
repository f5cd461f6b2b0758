"""MLflow's traces, in versions 2 and 3.

Save them with `Trace.to_json()`, `mlflow traces search --output json`, or `search_traces()` and then
`to_json(orient="records")`.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, convert

from steadyspan.inputs.exports.export import Export, Record, unwrapped
from steadyspan.inputs.exports.values import from_json, mapping, new_span
from steadyspan.inputs.raw import FullSpan

_SCOPE = "mlflow.tracing.provider"


class _Ids(Struct, gc=False):
    trace_id: str | None = None
    span_id: str | None = None
    attributes: dict[str, Any] | None = None


class _Status(Struct, gc=False):
    code: str | int | None = None
    message: str | None = None


class _Event(Struct, gc=False):
    name: str
    time_unix_nano: int | None = None
    timestamp: int | None = None
    attributes: dict[str, Any] | None = None


class _Span(_Ids, gc=False, kw_only=True):
    name: str
    kind: str | None = None
    parent_span_id: str | None = None
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    status: _Status | None = None
    events: list[_Event] | None = None
    links: list[_Ids] | None = None
    info: dict[str, Any] | None = None  # Its trace's.
    # Version 2 has these in place of some above.
    context: _Ids | None = None
    parent_id: str | None = None
    start_time: int | None = None
    end_time: int | None = None
    status_code: str | None = None
    status_message: str | None = None


def _split(value: Record) -> Iterator[Any]:
    for trace in unwrapped(value, "info", "trace_id", "request_id", "name"):
        trace = mapping(trace.get("trace")) or trace  # A row of the dataframe holds it as text.
        for span in unwrapped(trace, "name"):
            yield span | {"info": trace.get("info")} if isinstance(span, dict) else span


def _span(record: Record) -> FullSpan:
    span = convert(record, _Span, strict=False)
    ids, status = span.context or span, span.status or _Status(span.status_code, span.status_message)
    # Every value is JSON text. MLflow's own stay so, as they are in the spans that it sends live.
    attributes = {
        k: v if k.startswith("mlflow.") else _decoded(v) for k, v in (span.attributes or {}).items()
    }
    parent, info = span.parent_span_id or span.parent_id, span.info or {}
    if session := mapping(info.get("trace_metadata")).get("mlflow.trace.session"):
        attributes["session.id"] = session
    if info and not parent:
        attributes["mlflow.traceInfo"] = info
    return new_span(
        span.name,
        (ids.trace_id, ids.span_id, parent),
        (span.start_time_unix_nano or span.start_time, span.end_time_unix_nano or span.end_time),
        attributes,
        kind=span.kind,
        status=status.code,
        message=status.message,
        events=[(e.name, e.time_unix_nano or e.timestamp, e.attributes) for e in span.events or ()],
        links=[(link.trace_id, link.span_id, link.attributes) for link in span.links or ()],
        scope=_SCOPE,
    )


def _decoded(value: Any) -> Any:
    return value if isinstance(value, str) and value.startswith("{") else from_json(value)


EXPORT = Export(
    "MLflow",
    (
        rb'"mlflow\.(?:spanType|traceRequestId|traceName|trace_schema\.version)\\?"\s*:',
        rb'"(?:spans"\s*:\s*\[|info\\?"\s*:\s*\{|start_time_unix_nano")',
    ),
    _span,
    _split,
)
