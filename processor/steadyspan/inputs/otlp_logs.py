"""Reads the wanted events among the log records of an OTLP request, and passes over the rest quickly."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from steadyspan.inputs import otlp_protobuf
from steadyspan.inputs.fields import fields, nest
from steadyspan.inputs.lines import decoded
from steadyspan.inputs.otlp_json import Nanoseconds, Pair, Value, plain
from steadyspan.inputs.raw import BadRequest
from steadyspan.inputs.raw_log import RawLog, event_of
from steadyspan.inputs.signals import _inside

_BODY = "\0"  # The key under which a body is read with the attributes.
_KIND = "an OTLP/JSON log record"
# The first byte of a field is its number and its wire type.
_TIME, _OBSERVED_TIME, _LOG_BODY, _LOG_ATTRIBUTE = 1 << 3 | 1, 11 << 3 | 1, 5 << 3 | 2, 6 << 3 | 2
_TRACE_ID, _SPAN_ID, _EVENT_NAME = 9 << 3 | 2, 10 << 3 | 2, 12 << 3 | 2
_SPAN_ATTRIBUTE = bytes([9 << 3 | 2])
_ANY_IDS = nest(1, b"\1" * 16) + nest(2, b"\1" * 8)


def read_logs(request: bytes, is_json: bool, events: Collection[str]) -> tuple[list[RawLog], int]:
    """The records with these event names, and how many more were damaged. Raises `BadRequest`."""
    if not (names := [name for name in map(str.encode, events) if name in request]):
        return [], 0
    found, damaged = [], 0
    try:
        for scope, record in _json_records(request) if is_json else _protobuf_records(request):
            if any(name in record for name in names):
                try:
                    found.append((_from_json if is_json else _from_protobuf)(scope, record))
                except (ValueError, IndexError, OverflowError, RecursionError):
                    damaged += 1
    except IndexError:
        raise BadRequest("not a protobuf request of log records") from None
    return [log for log in found if log.event in events], damaged


def _log(
    scope: str,
    attributes: dict[str, Any],
    event_name: str | None,
    trace_id: bytes,
    span_id: bytes,
    time_ns: int,
) -> RawLog:
    trace_id = trace_id if len(trace_id) == 16 and any(trace_id) else b""
    span = int.from_bytes(span_id) if trace_id and len(span_id) == 8 else 0
    body = attributes.pop(_BODY, None)
    return RawLog(event_of(attributes, event_name), scope, attributes, body, trace_id, span, time_ns)


class _Record(Struct, gc=False, rename="camel"):
    event_name: str | None = None
    attributes: list[Pair] | None = None
    body: Value | None = None
    trace_id: str | None = None
    span_id: str | None = None
    time_unix_nano: Nanoseconds | None = None
    observed_time_unix_nano: Nanoseconds | None = None


class _Scope(Struct):
    name: str | None = None


class _ScopeLogs(Struct, rename="camel"):
    scope: _Scope | None = None
    log_records: list[Raw] | None = None


class _ResourceLogs(Struct, rename="camel"):
    scope_logs: list[_ScopeLogs] | None = None


class _Request(Struct, rename="camel"):
    resource_logs: list[_ResourceLogs] | None = None


_decode_request = msgspec.json.Decoder(_Request).decode
_decode_record = msgspec.json.Decoder(_Record, strict=False).decode  # 64-bit integers come as strings.


def _json_records(request: bytes) -> Iterator[tuple[str, bytes]]:
    for resource in decoded(request, _decode_request, _KIND).resource_logs or ():
        for scoped in resource.scope_logs or ():
            scope = (scoped.scope and scoped.scope.name) or ""
            yield from ((scope, bytes(record)) for record in scoped.log_records or ())


def _from_json(scope: str, text: bytes) -> RawLog:
    record = decoded(text, _decode_record, _KIND)
    return _log(
        scope,
        plain([*(record.attributes or ()), Pair(_BODY, record.body)]),
        record.event_name,
        bytes.fromhex(record.trace_id or ""),
        bytes.fromhex(record.span_id or ""),
        record.time_unix_nano or record.observed_time_unix_nano or 0,
    )


def _protobuf_records(request: bytes) -> Iterator[tuple[str, bytes]]:
    for resource in _inside(memoryview(request), 1):
        for scoped in _inside(resource, 2):
            names = (name for scope in _inside(scoped, 1) for name in _inside(scope, 1))
            scope = str(next(names, b""), "utf-8", "replace")
            yield from ((scope, bytes(record)) for record in _inside(scoped, 2))


def _from_protobuf(scope: str, record: bytes) -> RawLog:
    """The attributes, which may hold a whole history, are handed to the C scanner as those of a span."""
    span, others = bytearray(_ANY_IDS), {}
    for _, field, inner in fields(memoryview(record)):
        if field[0] == _LOG_ATTRIBUTE:
            span += _SPAN_ATTRIBUTE
            span += field[1:]
        elif field[0] == _LOG_BODY:
            span += nest(9, nest(1, _BODY.encode()) + nest(2, bytes(inner or b"")))
        else:
            others[field[0]] = bytes(field[1:] if inner is None else inner)
    (read,) = otlp_protobuf.read_spans(nest(1, nest(2, nest(2, span))))
    time_ns, observed_ns = (int.from_bytes(others.get(tag, b""), "little") for tag in (_TIME, _OBSERVED_TIME))
    name = others.get(_EVENT_NAME, b"").decode(errors="replace")
    ids = others.get(_TRACE_ID, b""), others.get(_SPAN_ID, b"")
    return _log(scope, read.attributes, name, *ids, time_ns or observed_ns)
