"""Undoes gzip and zstd, which are told from their first bytes."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

from isal import igzip, isal_zlib

from steadyspan.inputs.raw import BadRequest

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["DAMAGE", "ENCODINGS", "Stream", "decompressed", "encoding_of", "unpack", "zstd"]

Stream: TypeAlias = "io.BufferedReader[Any]"

ENCODINGS: dict[str, Callable[[Any], Any]] = {"gzip": igzip.open, "zstd": zstd.open}
DAMAGE = (OSError, EOFError, zlib.error, zstd.ZstdError)

_FIRST_BYTES = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}  # No OTLP request or state file starts with these.


def encoding_of(data: bytes) -> str:
    """Empty if the data is not compressed."""
    return _FIRST_BYTES.get(data[:2], "")


def unpack(data: bytes, encoding: str, max_bytes: int = -1) -> bytes:
    """Decompress, and stop at `max_bytes`. Raises `BadRequest`."""
    try:
        with ENCODINGS[encoding](io.BytesIO(data)) as stream:
            return bytes(stream.read(max_bytes))
    except (*DAMAGE, isal_zlib.error):  # type: ignore[misc]  # Its stub says that it is no class.
        raise BadRequest(f"the data is damaged, or not valid {encoding}") from None


def decompressed(raw: Stream) -> Stream:
    """Reading it may raise any of `DAMAGE`."""
    if not (encoding := encoding_of(raw.peek())):
        return raw
    # isal is faster than gzip, but drops up to 128 KB before the end of a file that was cut short.
    return io.BufferedReader(_Eager(gzip.open(raw) if encoding == "gzip" else zstd.open(raw)), 2**17)


class _Eager(io.RawIOBase):
    """Hands on what is decompressed as it comes, so that a cut file yields everything before the cut."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._stream.readinto1(buffer)
