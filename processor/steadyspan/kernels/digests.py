"""Reads a stored digest."""

import struct

from steadyspan.kernels.native import ffi
from steadyspan.kernels.text import Digest

_read_words = struct.Struct(f"{ffi.offsetof('ss_digest', 'words')}xI").unpack_from


def word_count(digest: Digest) -> int:
    """How many words its text had."""
    words: int = _read_words(digest)[0]
    return words
