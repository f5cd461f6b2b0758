"""Finds the files of traces in a folder, and tells a file's format from its first bytes."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from steadyspan.inputs import otlp_files
from steadyspan.inputs.compression import DAMAGE, Stream, decompressed
from steadyspan.inputs.exports import parquet
from steadyspan.inputs.format import HEAD_BYTES, MAX_RECORD_BYTES, Format
from steadyspan.inputs.formats import FORMATS, format_of
from steadyspan.inputs.raw import BadRequest
from steadyspan.inputs.transcripts import without_results
from steadyspan.inputs.unknown import describe
from steadyspan.inputs.workers import spread

_CHUNK = 2**18
_STRAY_LINES = re.compile(rb"\A(?:[^\[{\n].*\n|\n)*+")
_FILES_A_TASK, _FILES_A_WORKER = 32, 128


class UnknownFormat(BadRequest):
    """The message says what the file seems to be."""


def trace_files(folder: Path, locked: list[OSError], cores: int) -> dict[Path, Format | None]:
    """In order, each with its format if that was plain. What cannot be searched is added to `locked`."""
    files = sorted(_visible(folder, locked), key=lambda file: file.parts)

    def look(start: int) -> Iterator[tuple[int, int | None]]:
        for at, file in enumerate(files[start : start + _FILES_A_TASK], start):
            holds_traces, found = _look(file)
            if holds_traces:
                yield at, FORMATS.index(found) if found else None

    seen = spread(look, range(0, len(files), _FILES_A_TASK), min(cores, len(files) // _FILES_A_WORKER))
    formats = {files[at]: None if place is None else FORMATS[place] for at, place in seen}
    return {file: formats[file] for file in without_results(list(formats))}


def format_in(source: Path | int) -> Format:
    """Of a file or a descriptor. Raises `UnknownFormat`."""
    head = _head(source)
    # A file may begin with a stray line, or with the end of one that was cut.
    if found := format_of(head) or format_of(_STRAY_LINES.sub(b"", _head(source, skip_line=True), 1)):
        return found
    if not head.replace(b"{}", b"").strip():  # An empty request is `{}`.
        return otlp_files.FORMAT
    raise UnknownFormat(f"it seems to be {describe(head)}.")


def opened(source: Path | int) -> Stream:
    raw = io.FileIO(source, closefd=isinstance(source, Path))
    raw.seek(0)
    return io.BufferedReader(raw, _CHUNK)


def _head(source: Path | int, skip_line: bool = False) -> bytes:
    """What formats are told from. Damage within it is left for the reader to meet."""
    head = b""
    with opened(source) as raw:
        if raw.peek().startswith(parquet.MAGIC):
            return parquet.head_of(raw)
        stream = decompressed(raw)
        stream.peek()
        with suppress(*DAMAGE):
            for _ in range(MAX_RECORD_BYTES // _CHUNK if skip_line else 0):
                if stream.readline(_CHUNK)[-1:] in b"\n":
                    break
            while more := stream.read1(HEAD_BYTES - len(head)):
                head += more
    # A protobuf request begins with the byte for a new line.
    return head if otlp_files.BARE_PROTOBUF.recognises(head) else head.removeprefix(codecs.BOM_UTF8).lstrip()


def _visible(top: Path, locked: list[OSError]) -> Iterator[Path]:
    """The files at any depth that are not hidden. Links to folders are not followed."""
    for folder, inner, names in os.walk(top, onerror=locked.append):
        inner[:] = (name for name in inner if not name.startswith("."))
        for file in (Path(folder, name) for name in names if not name.startswith(".")):
            try:
                if file.is_file():
                    yield file
            except OSError as error:
                locked.append(error)


def _look(file: Path) -> tuple[bool, Format | None]:
    """Whether it holds traces, rather than labels or notes. A damaged file counts, so that it is reported."""
    try:
        head = _head(file)
    except FileNotFoundError:  # It was only there for a moment.
        return False, None
    except DAMAGE:
        return True, None
    if found := format_of(head):
        return True, found
    is_lines = not {".jsonl", ".ndjson"}.isdisjoint(suffix.lower() for suffix in file.suffixes)
    return is_lines and not head.startswith((b"{", b"[")), None
