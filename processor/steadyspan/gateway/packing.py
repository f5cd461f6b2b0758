"""The kinds of compression that requests and state files come in."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

from isal import igzip, isal_zlib

from steadyspan.inputs.files import zstd

ENCODINGS: dict[str, Callable[[BytesIO], Any]] = {"gzip": igzip.open, "zstd": zstd.open}
_FIRST_BYTES = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}  # No OTLP request or state file starts with these.
_DAMAGE: Any = (OSError, EOFError, isal_zlib.error, zstd.ZstdError)


def encoding_of(data: bytes) -> str:
    """Empty if the data is not compressed."""
    return _FIRST_BYTES.get(data[:2], "")


def unpack(data: bytes, encoding: str, max_bytes: int = -1) -> bytes:
    """Raises ValueError."""
    try:
        with ENCODINGS[encoding](BytesIO(data)) as stream:
            return bytes(stream.read(max_bytes))
    except _DAMAGE:
        raise ValueError(f"it is damaged, or not valid {encoding}") from None
