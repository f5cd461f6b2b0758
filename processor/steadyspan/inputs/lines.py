"""Reads a file of JSON lines."""

import codecs
from collections.abc import Callable, Iterator
from typing import TypeVar

import msgspec

from steadyspan.inputs import format
from steadyspan.inputs.compression import Stream
from steadyspan.inputs.format import BadRecord
from steadyspan.inputs.otlp_json import as_bad_request, mended
from steadyspan.inputs.raw import BadRequest

_T = TypeVar("_T")


def lines(stream: Stream) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number and its end. Raises `BadRequest` at a huge one."""
    limit = format.MAX_RECORD_BYTES
    for number, line in enumerate(iter(lambda: stream.readline(limit + 1), b""), 1):
        if len(line) > limit:
            raise BadRequest(f"{format.too_large()}. The rest of the file was not read")
        if (line := line.removeprefix(codecs.BOM_UTF8)) and not line.isspace():
            yield number, line


def rows(stream: Stream, decode: Callable[[bytes], _T], kind: str) -> Iterator[_T | BadRecord]:
    """What `decode` makes of each line. A last line that is still being written is passed over.

    `kind` says what a line should be, as in "a row of a Codex session".
    """
    for number, line in lines(stream):
        try:
            yield decoded(line, decode, kind)
        except BadRequest as error:
            if line.endswith(b"\n"):
                yield BadRecord(number, str(error))


def decoded(text: bytes, decode: Callable[[bytes], _T], kind: str) -> _T:
    """Calls a msgspec decoder. A character that was cut in two becomes U+FFFD. Raises `BadRequest`."""
    try:
        return decode(text)
    except (UnicodeDecodeError, msgspec.DecodeError, RecursionError):
        with as_bad_request(kind):
            return decode(bytes(mended(text)))
