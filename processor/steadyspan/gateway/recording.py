"""Adds what passes to a file, as OTLP/JSON with one request on each line."""

import fcntl
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from steadyspan.gateway.protocol import ExportError, Reason
from steadyspan.gateway.workers import repack, writing
from steadyspan.inputs.convert import to_json
from steadyspan.inputs.files import STDIN
from steadyspan.inputs.format import MAX_RECORD_BYTES
from steadyspan.settings import SettingsError

_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\Z|\{ ?"resource(?:Spans|Logs|Metrics)")')
_RETRY_SECONDS = 5


class Recording:
    """The file is opened for each request, so it can be moved or removed at any time, and shared."""

    def __init__(self, path: Path) -> None:
        """Raises SettingsError if lines cannot be added to this file."""
        self.path = path
        if path == STDIN or path.is_fifo():
            raise SettingsError("--output must be a file: a pipe cannot confirm that spans are kept")
        if path.suffix.lower() in (".gz", ".zst"):
            raise SettingsError(f"--output is not compressed: name it {path.with_suffix('')}")
        try:
            with self._open() as file:
                if os.fstat(file.fileno()).st_size and not _START.match(os.pread(file.fileno(), 256, 0)):
                    raise SettingsError(
                        f"{path} holds something else than OTLP/JSON lines: choose another name"
                    )
        except OSError as error:
            raise SettingsError(f"cannot write {path}: {error.strerror}") from None

    async def add(self, request: bytes) -> None:
        """Returns once the request is on the disk. Raises ExportError, or BadRequest if it is not OTLP."""
        line = await repack(to_json, request) + b"\n"
        if len(line) > MAX_RECORD_BYTES:  # No command would read past it.
            raise ExportError(Reason.TOO_LARGE, f"as JSON, the request is over {MAX_RECORD_BYTES:,} bytes")
        try:
            await writing.run(self._append, line)
        except OSError as error:
            message = f"steadyspan cannot write its output file: {error.strerror}"
            raise ExportError(Reason.UNAVAILABLE, message, _RETRY_SECONDS) from None

    def _append(self, line: bytes) -> None:
        with self._open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = os.fstat(file.fileno()).st_size
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # A crash has cut the last line.
                line = b"\n" + line
            try:
                rest = memoryview(line)
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                with suppress(OSError):
                    file.truncate(size)
                raise

    def _open(self) -> BinaryIO:
        """Only its owner may read a new file, as what passes may hold prompts."""
        return open(self.path, "a+b", 0, opener=lambda name, flags: os.open(name, flags | os.O_DSYNC, 0o600))
