"""What it takes to read a kind of file. Each kind is one module, and is listed in `formats.py`."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from steadyspan.inputs.compression import Stream
from steadyspan.inputs.raw import RawSpan

HEAD_BYTES = 2**18
MAX_RECORD_BYTES = 200 * 2**20


class BadRecord(NamedTuple):
    """A part of a file that cannot be read. The reason quotes none of its text."""

    line: int
    reason: str


class Request(NamedTuple):
    """An OTLP export request, as yet unread."""

    line: int  # Where it starts; in a length-prefixed file, its position.
    data: bytes
    framed: bool = False


Part: TypeAlias = Sequence[RawSpan] | Request | BadRecord


def no_files(file: Path) -> list[Path]:
    return []


class Format(NamedTuple):
    """A kind of file.

    `recognises` is given the first `HEAD_BYTES` of the decompressed file, without any byte-order mark or
    white space at the start. They may end anywhere, and may be anything.

    `read` is given the file's path (`-` for standard input) and its decompressed bytes. It yields spans a few
    at a time, and the same ones each time, as some commands read a file twice. It yields a `BadRecord` where
    it can go on, and raises `BadRequest` where it cannot.

    `included` gives the files that `read` takes in too, such as a sub-agent's. `results` gives the folders in
    which the file's program keeps what its tools returned, which may be anything, even traces.
    """

    name: str  # As it is shown to users.
    recognises: Callable[[bytes], bool]
    read: Callable[[Path, Stream], Iterable[Part]]
    included: Callable[[Path], list[Path]] = no_files
    results: Callable[[Path], list[Path]] = no_files


def too_large() -> str:
    return f"one record is over the limit of {MAX_RECORD_BYTES >> 20} MiB: split it into several"
