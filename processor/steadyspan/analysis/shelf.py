"""Keeps bytes for later, where forked workers can add to them and read them."""

import fcntl
import os
import tempfile
from typing import IO

_MEMORY_BYTES = 2**18  # A small input needs no disk. For a large one, the page cache is as fast.


class Shelf:
    """It is in memory, until it outgrows that or is shared. Then it is a temporary file."""

    def __init__(self) -> None:
        self._held = bytearray()
        self._file: IO[bytes] | None = None

    def close(self) -> None:
        if self._file:
            self._file.close()

    def share(self) -> None:
        """Call this before forking workers that `put`."""
        if not self._file:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  Until `close`.
            self.put(self._held)
            self._held.clear()

    def put(self, data: bytes | bytearray) -> int:
        """Where it begins."""
        if len(self._held) + len(data) > _MEMORY_BYTES:
            self.share()
        if not (file := self._file):
            self._held += data
            return len(self._held) - len(data)
        fcntl.lockf(file, fcntl.LOCK_EX)
        try:
            start, rest = file.seek(0, os.SEEK_END), memoryview(data)
            while rest:
                rest = rest[file.write(rest) :]
        finally:
            fcntl.lockf(file, fcntl.LOCK_UN)
        return start

    def get(self, start: int, size: int) -> bytes | bytearray:
        return os.pread(self._file.fileno(), size, start) if self._file else self._held[start : start + size]
