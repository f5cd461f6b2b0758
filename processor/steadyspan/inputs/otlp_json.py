"""Reads the spans of one OTLP/JSON export request."""

import re
import struct
from binascii import unhexlify
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any, Generic, TypeAlias, TypeVar

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from steadyspan.inputs.raw import BadRequest, RawSpan, origin_of

_S = TypeVar("_S")
_AT_ONCE_BYTES = 8 * 2**20
_unpack_ids = struct.Struct(">16sQQ").unpack
_NO_PARENT = "0" * 16
_KNOWS_IF_REMOTE, _REMOTE_PARENT = 0x100, 0x200
_ENTRY_KINDS = {2, "2", "SPAN_KIND_SERVER", 5, "5", "SPAN_KIND_CONSUMER"}
_OTHER_SIGNALS = {"resourceLogs", "resourceMetrics"}
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")
# An escaped backslash, a surrogate pair, or (captured) half of a pair.
_ESCAPES = re.compile(rb"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|u([dD][89a-fA-F][0-9a-fA-F]{2}))")
_MASKED = re.compile(rb"\\ufdd0([dD][89a-fA-F]..)")

Nanoseconds: TypeAlias = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class _Message(Struct, gc=False, rename="camel"):
    """As in protobuf's JSON, null stands for an absent field."""


class Value(_Message):
    string_value: str | None = None
    int_value: int | float | str | None = None
    double_value: float | str | None = None
    bool_value: bool | None = None
    array_value: "Array | None" = None
    kvlist_value: "Map | None" = None
    bytes_value: bytes | None = None


class Pair(_Message):
    key: str = ""
    value: Value | None = None


class Array(_Message):
    values: list[Value] | None = None


class Map(_Message):
    values: list[Pair] | None = None


class Event(_Message):
    name: str | None = None
    attributes: list[Pair] | None = None


class Status(_Message):
    code: int | str | None = None
    message: str | None = None


class Span(_Message):
    """The fields of a span that steadyspan reads, spelt as in the file."""

    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    flags: int | None = None
    name: str | None = None
    kind: int | str | None = None
    dropped_attributes_count: int | None = None
    start_time_unix_nano: Nanoseconds | None = None
    end_time_unix_nano: Nanoseconds | None = None
    attributes: list[Pair] | None = None
    events: list[Event] | None = None
    status: Status | None = None

    def raw(self, scope: str, service: str | None, resource: dict[str, Any], process: int) -> RawSpan:
        try:
            if len(self.trace_id) != 32 or len(self.span_id) != 16:
                raise ValueError
            ids = _unpack_ids(unhexlify(self.trace_id + self.span_id + (self.parent_span_id or _NO_PARENT)))
        except (ValueError, struct.error):
            raise BadRequest(
                "not OTLP/JSON: a trace id must be 32 hex digits and a span id 16, not base64"
            ) from None
        trace_id, span_id, parent_id = ids
        flags, status = self.flags or 0, self.status
        is_remote = flags & _REMOTE_PARENT or (not flags & _KNOWS_IF_REMOTE and self.kind in _ENTRY_KINDS)
        return RawSpan(
            self.name or "",
            scope,
            plain(self.attributes),
            [(event.name or "", plain(event.attributes)) for event in self.events] if self.events else (),
            (status.message or "") if status and status.code in _ERROR_CODES else None,
            self.dropped_attributes_count or 0,
            trace_id,
            span_id,
            parent_id,
            bool(parent_id and is_remote),
            self.start_time_unix_nano or 0,
            self.end_time_unix_nano or 0,
            service,
            resource,
            process,
        )


class _Scope(_Message):
    name: str | None = None


class _ScopeSpans(_Message, Generic[_S]):
    scope: _Scope | None = None
    spans: list[_S] | None = None


class _Resource(_Message):
    attributes: list[Pair] | None = None


class _ResourceSpans(_Message, Generic[_S]):
    resource: _Resource | None = None
    scope_spans: list[_ScopeSpans[_S]] | None = None


class _Request(_Message, Generic[_S]):
    """An export request, with its spans decoded as the given type."""

    resource_spans: list[_ResourceSpans[_S]] | UnsetType | None = UNSET


# Not strict, as 64-bit integers come as strings.
_decode_whole = msgspec.json.Decoder(_Request[Span], strict=False).decode
_decode_outline = msgspec.json.Decoder(_Request[Raw], strict=False).decode
_decode_span = msgspec.json.Decoder(Span, strict=False).decode


def read_spans(request: bytes) -> Iterator[RawSpan]:
    """Raises `BadRequest`."""
    with as_bad_request():
        resources, decoded = _resources(request)
        for group in resources:
            resource = plain(group.resource.attributes if group.resource else None)
            service, process = origin_of(resource)
            for scoped in group.scope_spans or ():
                scope = (scoped.scope and scoped.scope.name) or ""
                for span in scoped.spans or ():
                    yield (span if decoded else _span(span)).raw(scope, service, resource, process)


def _resources(request: bytes) -> tuple[list[_ResourceSpans[Any]], bool]:
    """Also whether their spans are decoded. In a large or flawed request, each is left as text."""
    if len(request) <= _AT_ONCE_BYTES:
        with suppress(UnicodeDecodeError, msgspec.DecodeError):
            if whole := _decode_whole(request).resource_spans:
                return whole, True
    try:
        resources = _decode_outline(request).resource_spans
    except (UnicodeDecodeError, msgspec.DecodeError):
        request = bytes(mended(request))
        resources = _decode_outline(request).resource_spans
    # The Collector writes all three signals to one file, and an empty request is `{}`.
    if resources is UNSET and msgspec.json.decode(request, type=dict[str, Raw]).keys() - _OTHER_SIGNALS:
        raise BadRequest("not OTLP/JSON: there is no `resourceSpans` field")
    return resources or [], False


def _span(raw: Raw) -> Span:
    try:
        return _decode_span(raw)
    except (UnicodeDecodeError, msgspec.DecodeError):
        return _decode_span(mended(bytes(raw)))


def mended(text: bytes) -> bytearray:
    """Some SDKs cut text within a character. What is left of it becomes U+FFFD."""
    whole = bytearray(text.decode(errors="replace"), "utf-8")
    for escape in _ESCAPES.finditer(whole):
        if escape[1]:
            whole[escape.start(1) : escape.end(1)] = b"fffd"
    return whole


@contextmanager
def as_bad_request(kind: str = "OTLP/JSON") -> Iterator[None]:
    """Turns every way in which decoding can fail into a `BadRequest`."""
    try:
        yield
    except msgspec.ValidationError as error:
        raise BadRequest(f"not {kind}: {error}") from None
    except msgspec.DecodeError as error:
        raise BadRequest(f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
    except UnicodeError:
        raise BadRequest("the text is not UTF-8") from None
    except RecursionError:
        raise BadRequest("values are nested too deeply") from None


def plain(pairs: list[Pair] | None) -> dict[str, Any]:
    """Attributes as Python values."""
    values = {}
    for pair in pairs or ():  # Before Python 3.12, a comprehension would cost a call more.
        values[pair.key] = None if (value := pair.value) is None else value.string_value or _plain(value)
    return values


def _plain(value: Value) -> Any:
    try:
        if value.int_value is not None:
            return int(value.int_value)
        if value.double_value is not None:
            return float(value.double_value)
    except ValueError:
        return None
    if value.string_value is not None:
        return value.string_value
    if value.array_value:
        return list(map(_plain, value.array_value.values or ()))
    if value.kvlist_value:
        return plain(value.kvlist_value.values)
    return value.bytes_value if value.bool_value is None else value.bool_value


def mask_surrogates(request: bytes) -> bytes:
    """Hide half surrogate pairs, which the decoder refuses. SDKs leave them when they cut an emoji."""
    return _ESCAPES.sub(lambda match: rb"\ufdd0" + match[1] if match[1] else match[0], request)


def unmask_surrogates(request: bytes) -> bytes:
    return _MASKED.sub(rb"\\u\1", request)
