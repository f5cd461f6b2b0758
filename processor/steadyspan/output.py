"""Writes a file so that it is either whole or as it was before."""

import gzip
import io
import os
import secrets
import signal
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from steadyspan.inputs.files import STDIN, InputError, zstd

_BUFFER = 2**18
_OPEN_FILES = Path("/proc/self/fd")
_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".zst": lambda file: zstd.ZstdFile(file, "wb"),
}
_stops: list[int] = []  # The exit status for each signal that has asked the command to stop.


def unwind_when_stopped() -> None:
    """From here on, being told to stop unwinds as Ctrl-C does, which removes a half-written output."""

    def stop(number: int, _: object) -> None:
        _stops.append(128 + number)
        sys.exit(_stops[0])

    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:  # Under nohup, SIGHUP stays ignored.
            signal.signal(number, stop)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream that takes the place of `path` if the block ends well. `.gz` and `.zst` are compressed."""
    if path == STDIN:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if path.exists() and not path.is_file():  # A pipe or a device.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".steadyspan-{secrets.token_hex(8)}")
    try:
        with _created(draft, path) as file:
            if target.exists():
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            if compress := _COMPRESSORS.get(path.suffix):
                with io.BufferedWriter(compress(file), _BUFFER) as packed:
                    yield packed
            else:
                yield file
            file.flush()
            os.fsync(file.fileno())
            if not draft.exists():  # Only with a `src_dir_fd` does Python follow the link in /proc.
                os.link(_OPEN_FILES / str(file.fileno()), draft, src_dir_fd=file.fileno())
        if _stops:  # Python drops an exception that is raised in a finalizer, and so may a library.
            sys.exit(_stops[0])
        draft.replace(target)
    finally:
        with suppress(OSError):  # It has been moved, or could not be made.
            draft.unlink()


def _created(draft: Path, path: Path) -> BinaryIO:
    """Where it can be, the file is without a name until it is whole, so not even `kill -9` leaves it."""
    if hasattr(os, "O_TMPFILE") and _OPEN_FILES.is_dir():
        with suppress(OSError):  # Not every file system has such files.
            return os.fdopen(os.open(draft.parent, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb", _BUFFER)
    try:
        return draft.open("xb", _BUFFER)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def replacing_text(path: Path) -> Iterator[TextIO]:
    """The same for UTF-8 text."""
    with replacing(path) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
        try:
            yield text
        finally:
            text.detach()
