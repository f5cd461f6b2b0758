"""Files that another program is still writing."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from steadyspan.inputs.compression import Stream
from steadyspan.inputs.otlp_json import mask_surrogates

_PATIENCE_SECONDS = 2.0  # The Collector's file exporter empties its buffer every second.
_POLL_SECONDS = 0.05


def is_half_written(line: bytes) -> bool:
    """Whether a file's last line is sound JSON so far, but lacks its end."""
    if line.endswith((b"\n", b"\r")) or not line.startswith((b"{", b"[")):
        return False
    try:
        # msgspec takes a number that stops at its sign or point for a bad one.
        msgspec.json.decode(mask_surrogates(line.rstrip(b"-+.eE")), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        return "truncated" in str(error)
    return False


def awaited(stream: Stream, data: bytes, read: Callable[[bytes], bytes | None]) -> bytes:
    """`data` and its rest, if that comes soon. Only a file that has just been written to is waited for.

    `read` is given the data so far. It reads on from `stream`, or gives None if the data is whole.
    """
    with suppress(OSError):  # A decompressed stream has no descriptor.
        status = os.fstat(stream.fileno())
        is_fresh = abs(time.time() - status.st_mtime) < _PATIENCE_SECONDS
        # The copy of a pipe has no name, and cannot grow.
        for _ in range(int(_PATIENCE_SECONDS / _POLL_SECONDS) if is_fresh and status.st_nlink else 0):
            if (more := read(data)) is None:
                break
            data += more
            if not more:
                time.sleep(_POLL_SECONDS)
    return data
