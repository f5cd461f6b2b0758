"""OTLP export requests, in JSON or protobuf, as the Collector's file exporter and the SDKs write them.

A file may be read while it is written: its last request gets two seconds to be finished.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from steadyspan.inputs import format
from steadyspan.inputs.compression import Stream, encoding_of
from steadyspan.inputs.format import Format, Request
from steadyspan.inputs.growing import awaited, is_half_written
from steadyspan.inputs.lines import lines
from steadyspan.inputs.raw import BadRequest

# A length, then the start of a zstd frame, a protobuf request or a JSON one; or a length too low for text.
_FRAMED = re.compile(rb'\x00|[\x01-\x08]...(?:\x28\xb5|\n|\{")', re.DOTALL)
_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_OTLP_FIELD = re.compile(rb'"resource(?:Spans|Logs|Metrics)"')
ONE_LINE_REQUEST = re.compile(rb"\{ ?" + _OTLP_FIELD.pattern)
# A resource with its first attribute's key, or with none; and then its spans.
_BARE = re.compile(rb"\n%b(?:\n%b\n%b\n.[ -~]+\x12|(?:\n\x00)?\x12%b[\n\x12])" % ((_LENGTH,) * 4), re.DOTALL)


def _recognises(head: bytes) -> bool:
    if _FRAMED.match(head):
        return head[4:].startswith((b"\n", b"{")) or bool(encoding_of(head[4:]))
    return head.startswith(b"{") and bool(_OTLP_FIELD.search(head))


def _read(file: Path, stream: Stream) -> Iterator[Request]:
    return _frames(stream) if _FRAMED.match(stream.peek()) else _documents(stream)


def _read_bare(file: Path, stream: Stream) -> Iterator[Request]:
    """One protobuf request, as it would be posted."""
    data = stream.read(format.MAX_RECORD_BYTES + 1)
    if len(data) > format.MAX_RECORD_BYTES:
        raise BadRequest(format.too_large())
    yield Request(1, data, framed=True)


def _frames(stream: Stream) -> Iterator[Request]:
    """The Collector's file exporter puts a big-endian length before each protobuf or compressed batch."""
    position = 0
    while prefix := stream.read(4):
        position += 1
        length = int.from_bytes(_filled(stream, prefix, 4))
        if length > format.MAX_RECORD_BYTES:
            raise BadRequest(format.too_large())
        if data := _filled(stream, stream.read(length), length):
            yield Request(position, data, framed=True)


def _filled(stream: Stream, data: bytes, size: int) -> bytes:
    if len(data) < size:
        data = awaited(stream, data, lambda had: stream.read(size - len(had)) if len(had) < size else None)
    if len(data) < size:
        raise BadRequest("the file ends in the middle of a batch")
    return data


def _finished(stream: Stream, line: bytes) -> bytes:
    limit = format.MAX_RECORD_BYTES
    return awaited(stream, line, lambda had: None if had[-1:] == b"\n" else stream.readline(limit - len(had)))


def _documents(stream: Stream) -> Iterator[Request]:
    """Requests on a line each, or spread over several."""
    document, start = bytearray(), 0
    for number, line in lines(stream):
        if not document and is_half_written(line):
            yield Request(number, _finished(stream, line).strip())
            return  # A busy writer is always in the middle of a line.
        line = line.strip()
        # Inside a document, `{` never follows `}`. A line that was cut short ends where a request begins.
        if document and line.startswith(b"{") and (document.endswith(b"}\n") or ONE_LINE_REQUEST.match(line)):
            yield Request(start, _drain(document))
        if not document:
            if line.endswith(b"}") or not line.startswith((b"{", b"[")):
                yield Request(number, line)
                continue
            start = number
        document += line
        document += b"\n"
        if len(document) > format.MAX_RECORD_BYTES + 1:
            raise BadRequest(f"{format.too_large()}. The rest of the file was not read")
    if document:
        yield Request(start, _drain(document))


def _drain(document: bytearray) -> bytes:
    document.pop()
    data = bytes(document)
    document.clear()
    return data


FORMAT = Format("OTLP", _recognises, _read)
BARE_PROTOBUF = Format("OTLP", lambda head: bool(_BARE.match(head)), _read_bare)
