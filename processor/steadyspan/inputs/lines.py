"""Reads a file of JSON lines."""

import codecs
import fcntl
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

import msgspec

from steadyspan.inputs import format
from steadyspan.inputs.compression import Stream
from steadyspan.inputs.otlp_json import as_bad_request, mended
from steadyspan.inputs.raw import BadRequest

_T = TypeVar("_T")
_LINE_FEED = ord("\n")
_CR_BETWEEN_ROWS = re.compile(rb"(?<=[\]}]\r)(?=\r*+[\[{])")  # It cannot be within one JSON value.


def lines(stream: Stream) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number and its end. Raises `BadRequest` at a huge one."""
    limit = format.MAX_RECORD_BYTES
    for number, line in enumerate(iter(partial(stream.readline, limit + 1), b""), 1):
        if not (is_ended := line[-1] == _LINE_FEED):
            line += _rest(stream, max(limit + 1 - len(line), 0))
            is_ended = line[-1] == _LINE_FEED
        if len(line) > limit:
            raise BadRequest(f"{format.too_large()}. The rest of the file was not read")
        if not (line := line.removeprefix(codecs.BOM_UTF8)) or line.isspace():
            continue
        if is_ended or b"\r" not in line:
            yield number, line
        else:
            yield from _ended_by_cr(number, line)


def _ended_by_cr(number: int, text: bytes) -> Iterator[tuple[int, bytes]]:
    for piece in _CR_BETWEEN_ROWS.split(text):
        line = piece.lstrip(b"\r")
        yield number + len(piece) - len(line), line
        number += piece.count(b"\r")


def _rest(stream: Stream, size: int) -> bytes:
    """`serve --output` locks its file while it writes a line."""
    with suppress(OSError):  # A decompressed stream has no lock.
        fcntl.flock(stream, fcntl.LOCK_SH)
        try:
            return stream.readline(size)
        finally:
            fcntl.flock(stream, fcntl.LOCK_UN)
    return b""


def decoded(text: bytes, decode: Callable[[bytes], _T], kind: str) -> _T:
    """Calls a msgspec decoder. A character that was cut in two becomes U+FFFD. Raises `BadRequest`."""
    try:
        return decode(text)
    except (UnicodeDecodeError, msgspec.DecodeError, RecursionError):
        with as_bad_request(kind):
            return decode(bytes(mended(text)))
