"""Measures and bounds the depth of JSON. See ckernels/text/nesting.h."""

from collections.abc import Callable
from typing import Final

from steadyspan.kernels.native import ffi, lib

json_length: Final[Callable[[bytes, int, int], int]] = lib.ss_json_length


def flatten_json(data: bytes, limit: int) -> bytes:
    """JSON in which each array or object below `limit` levels has become a string of its words."""
    flat = bytearray(data)
    lib.ss_flatten_json(ffi.from_buffer(flat), len(flat), limit)
    return bytes(flat)
