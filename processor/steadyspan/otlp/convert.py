"""OTLP/JSON to protobuf and back.

protobuf's own `json_format` misreads OTLP's hex ids as base64 and is several times slower, so this walks the
same descriptors itself.
"""

import base64
import math
from collections.abc import Callable
from functools import cache
from operator import methodcaller
from typing import Any, TypeAlias

import msgspec
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from steadyspan.otlp.json_spans import BadRequest, mask_surrogates, refusing

_Convert: TypeAlias = Callable[[Any], Any]
_IDS = ("trace_id", "span_id", "parent_span_id")
_LONG = (Field.CPPTYPE_INT64, Field.CPPTYPE_UINT64)
_SHORT = (Field.CPPTYPE_INT32, Field.CPPTYPE_UINT32)
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def to_json(request: bytes) -> bytes:
    """A protobuf trace export request as one line of OTLP/JSON. Raises `BadRequest`.

    A character that an SDK has cut in two becomes U+FFFD.
    """
    try:
        return msgspec.json.encode(_document(_request_with_raw_text().FromString(request)))
    except DecodeError as error:
        raise BadRequest(f"not a protobuf trace request: {error}") from None


def to_protobuf(request: bytes, kind: type[Message] = ExportTraceServiceRequest) -> bytes:
    """An OTLP/JSON export request as protobuf. Unknown fields are ignored. Raises `BadRequest`."""
    with refusing():
        try:
            document = msgspec.json.decode(request)
        except msgspec.DecodeError:
            document = msgspec.json.decode(mask_surrogates(request))
        try:
            return kind(**_keywords(kind.DESCRIPTOR, document)).SerializeToString()
        except (AttributeError, TypeError, ValueError, OverflowError, DecodeError):
            # The library's message would quote the value, which may be a prompt.
            raise BadRequest("not OTLP/JSON: a field has the wrong type, or an id is not hex") from None


@cache
def _request_with_raw_text() -> type[Message]:
    """The trace request with its strings declared as bytes, as protobuf refuses one that is not UTF-8."""
    pool, request = DescriptorPool(), ExportTraceServiceRequest.DESCRIPTOR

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
        convert = _double
    return field.json_name, _for_each(field, convert)


def _double(value: float) -> float | str:
    return value if math.isfinite(value) else _NOT_FINITE[str(value)]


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
    # protobuf 7 has only `is_repeated`, and protobuf 5 only `label`.
    if not (field.is_repeated if hasattr(field, "is_repeated") else field.label == Field.LABEL_REPEATED):
        return convert
    return (lambda values: list(map(convert, values))) if convert else list
