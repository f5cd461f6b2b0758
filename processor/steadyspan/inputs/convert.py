"""OTLP/JSON to protobuf and back.

protobuf's own `json_format` misreads OTLP's hex ids as base64 and is several times slower, so this walks the
same descriptors itself.
"""

import base64
import re
from collections.abc import Callable
from functools import cache
from itertools import islice
from operator import methodcaller
from typing import Any, TypeAlias

import msgspec
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from msgspec import Raw, Struct
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from steadyspan.inputs.fields import nest
from steadyspan.inputs.otlp_json import as_bad_request, mended
from steadyspan.inputs.otlp_writer import double
from steadyspan.inputs.raw import BadRequest
from steadyspan.inputs.signals import signal_of
from steadyspan.kernels.wire import MAX_DEPTH, TooManyError

_Convert: TypeAlias = Callable[[Any], Any]
_REQUESTS = {
    "traces": ExportTraceServiceRequest.DESCRIPTOR,
    "logs": ExportLogsServiceRequest.DESCRIPTOR,
    "metrics": ExportMetricsServiceRequest.DESCRIPTOR,
}
_IDS = ("trace_id", "span_id", "parent_span_id")
_LONG = (Field.CPPTYPE_INT64, Field.CPPTYPE_UINT64)
_SHORT = (Field.CPPTYPE_INT32, Field.CPPTYPE_UINT32)
_AT_ONCE_BYTES = 2**20  # As Python objects, JSON can take a hundred times its size.
# Each object takes time and memory, so a request may have this many, or one for each so many bytes.
# Real ones are never that dense: even an integer in an array takes 17 bytes.
_MAX_OBJECTS, _BYTES_PER_OBJECT = 1_000_000, 16
_STRING_OR_OBJECT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(\{)')


def to_json(request: bytes) -> bytes:
    """A protobuf export request of any signal as one line of OTLP/JSON. Raises `BadRequest`.

    A character that an SDK has cut in two becomes U+FFFD.
    """
    try:
        return msgspec.json.encode(
            _document(_with_raw_text(_REQUESTS[signal_of(request)]).FromString(request))
        )
    except DecodeError as error:
        raise BadRequest(f"not a protobuf trace request: {error}") from None


def to_protobuf(request: bytes, kind: type[Message] = ExportTraceServiceRequest) -> bytes:
    """An OTLP/JSON export request as protobuf. Raises `BadRequest` or `TooManyError`.

    Unknown fields are ignored. A character that an SDK has cut in two becomes U+FFFD.
    """
    limit = max(_MAX_OBJECTS, len(request) // _BYTES_PER_OBJECT)
    objects = (match for match in _STRING_OR_OBJECT.finditer(request) if match[1])
    if request.count(b"{") > limit and next(islice(objects, limit, None), None):
        raise TooManyError(f"the request holds over {limit:,} JSON objects")
    with as_bad_request():
        try:
            return _encode_text(kind.DESCRIPTOR, request)
        except (UnicodeDecodeError, msgspec.DecodeError):
            return _encode_text(kind.DESCRIPTOR, mended(request))


def _encode_text(descriptor: Any, text: bytes | bytearray | Raw, depth: int = 0) -> bytes:
    """A large message is taken field by field, and a large list item by item."""
    if len(text) <= _AT_ONCE_BYTES:
        return _encode(descriptor, msgspec.json.decode(text))
    if depth > MAX_DEPTH:
        raise RecursionError
    outline, message = msgspec.json.decode(text, type=_outline(descriptor)), bytearray()
    for field in descriptor.fields:
        value = getattr(outline, field.json_name)
        if len(value) <= _AT_ONCE_BYTES or memoryview(value)[0] == ord('"'):
            message += _encode(descriptor, {field.json_name: msgspec.json.decode(value)})
        elif field.message_type:
            for item in _items(value) if _is_repeated(field) else [value]:
                message += nest(field.number, _encode_text(field.message_type, item, depth + 1))
        else:
            raise TooManyError(f"`{field.json_name}` is over {_AT_ONCE_BYTES:,} bytes, and is not text")
    return bytes(message)


def _items(array: Raw) -> list[Raw]:
    # Only objects have been counted, so anything else must fail before it takes up memory.
    msgspec.json.decode(array, type=list[_Object])
    return msgspec.json.decode(array, type=list[Raw])


class _Object(Struct, gc=False):
    """Any JSON object."""


@cache
def _outline(descriptor: Any) -> type[Struct]:
    """A message whose fields are left as text."""
    fields = [(field.json_name, Raw, Raw(b"null")) for field in descriptor.fields]
    return msgspec.defstruct(descriptor.name, fields)


def _encode(descriptor: Any, document: Any) -> bytes:
    try:
        return GetMessageClass(descriptor)(**_keywords(descriptor, document)).SerializeToString()
    except (AttributeError, TypeError, ValueError, OverflowError, DecodeError):
        # The library's message would quote the value, which may be a prompt.
        raise BadRequest("not OTLP/JSON: a field has the wrong type, or an id is not hex") from None


@cache
def _with_raw_text(request: Any) -> type[Message]:
    """A kind of request with its strings declared as bytes, as protobuf refuses one that is not UTF-8."""
    pool = DescriptorPool()

    def add(file: Any) -> None:
        for dependency in file.dependencies:
            add(dependency)
        copy = FileDescriptorProto.FromString(file.serialized_pb)
        for outer in copy.message_type:
            for field in (field for message in (outer, *outer.nested_type) for field in message.field):
                if field.type == field.TYPE_STRING:
                    field.type = field.TYPE_BYTES
        pool.Add(copy)

    add(request.file)
    return GetMessageClass(pool.FindMessageTypeByName(request.full_name))


def _document(message: Any) -> dict[str, Any]:
    document = {}
    for field, value in message.ListFields():
        name, convert = _writer(field)
        document[name] = convert(value) if convert else value
    return document


@cache
def _writer(field: Any) -> tuple[str, _Convert | None]:
    convert: _Convert | None = None
    if field.message_type:
        convert = _document
    elif field.name in _IDS:
        convert = bytes.hex
    elif field.type == Field.TYPE_BYTES and field.name != "bytes_value":
        convert = methodcaller("decode", "utf-8", "replace")
    elif field.cpp_type in _LONG:
        convert = str
    elif field.cpp_type == Field.CPPTYPE_DOUBLE:
        convert = double
    return field.json_name, _for_each(field, convert)


def _keywords(descriptor: Any, document: dict[str, Any]) -> dict[str, Any]:
    """A JSON object as the arguments of its message's constructor."""
    readers, keywords = _readers(descriptor), {}
    for key, value in document.items():
        if value is not None and key in readers:
            name, convert = readers[key]
            keywords[name] = convert(value) if convert else value
    return keywords


@cache
def _readers(descriptor: Any) -> dict[str, tuple[str, _Convert | None]]:
    return {field.json_name: (field.name, _for_each(field, _reader(field))) for field in descriptor.fields}


def _reader(field: Any) -> _Convert | None:
    if inner := field.message_type:
        return lambda document: _keywords(inner, document)
    if field.type == Field.TYPE_BYTES:
        return bytes.fromhex if field.name in _IDS else lambda text: base64.urlsafe_b64decode(text + "==")
    if field.cpp_type == Field.CPPTYPE_DOUBLE:
        return float
    return int if field.cpp_type in _LONG + _SHORT else None


def _for_each(field: Any, convert: _Convert | None) -> _Convert | None:
    if not _is_repeated(field):
        return convert
    return (lambda values: list(map(convert, values))) if convert else list


def _is_repeated(field: Any) -> bool:
    # protobuf 7 has only `is_repeated`, and protobuf 5 only `label`.
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == Field.LABEL_REPEATED)
