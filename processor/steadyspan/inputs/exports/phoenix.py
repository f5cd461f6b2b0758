"""Phoenix's spans, from its API, `get_spans()`, or `get_spans_dataframe()` as JSON or Parquet.

Give `to_json` the arguments `date_format="iso", date_unit="us"`, as pandas rounds to milliseconds.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, convert

from steadyspan.inputs.exports.console import Event
from steadyspan.inputs.exports.export import Export, Record, unwrapped
from steadyspan.inputs.exports.values import from_json, mapping, new_span
from steadyspan.inputs.raw import FullSpan

# OpenInference writes these as JSON text, and Phoenix takes them apart.
_WHOLE = ("metadata", "tool.parameters", "prompt_template.variables")


class _Span(Struct, gc=False):
    start_time: Any
    end_time: Any = None
    name: str | None = None
    span_kind: str | None = None
    parent_id: str | None = None
    status_code: str | None = None
    status_message: str | None = None


def _split(value: Record) -> Iterator[Any]:
    if isinstance(rows := value.get("context.trace_id"), dict):  # pandas' default is column by column.
        return ({name: column.get(row) for name, column in value.items()} for row in rows)
    return unwrapped(value, "context", "context.trace_id")


def _span(record: Record) -> FullSpan:
    record = {key: value for key, value in record.items() if value is not None and value == value}  # Not NaN.
    span, context = convert(record, _Span), mapping(record.get("context"))
    given = {key[11:]: value for key, value in record.items() if key.startswith("attributes.")}
    attributes: dict[str, Any] = {}
    _flatten(given | mapping(record.get("attributes")), "", attributes)
    if parts := [key for key in attributes if key.startswith("metadata.")]:
        attributes["metadata"] = {key.removeprefix("metadata."): attributes.pop(key) for key in parts}
    if span.span_kind not in (None, "UNKNOWN"):
        attributes.setdefault("openinference.span.kind", span.span_kind)
    trace, own = (context.get(key) or record.get(f"context.{key}") for key in ("trace_id", "span_id"))
    events = convert(from_json(record.get("events")) or [], list[Event])
    return new_span(
        span.name,
        (trace, own, span.parent_id),
        (span.start_time, span.end_time),
        attributes,
        status=span.status_code,
        message=span.status_message,
        events=[(event.name, event.timestamp, event.attributes) for event in events],
    )


def _flatten(values: dict[str, Any], prefix: str, into: dict[str, Any]) -> None:
    """Undo Phoenix's nesting of keys such as `llm.input_messages.0.message.role`."""
    for name, value in values.items():
        key = prefix + name
        if isinstance(value, dict) and not key.endswith(_WHOLE):
            _flatten(value, key + ".", into)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            _flatten({str(index): item for index, item in enumerate(value)}, key + ".", into)
        elif isinstance(value, float) and "token" in key and value.is_integer():
            into[key] = int(value)  # A column with gaps holds floats.
        else:
            into[key] = value


EXPORT = Export(
    "Phoenix",
    (rb'"span_kind"\s*:\s*(?:"[A-Z]|\{\s*"[0-9a-f]+")', rb'"(?:context\.trace_id|context|parent_id)"\s*:'),
    _span,
    _split,
    column=b"context.trace_id",
)
