"""Finds the files of traces in a folder, and tells a file's format from its first bytes."""

import codecs
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from steadyspan.inputs import otlp_files
from steadyspan.inputs.batch import STDIN
from steadyspan.inputs.compression import DAMAGE, Stream, decompressed
from steadyspan.inputs.exports import parquet
from steadyspan.inputs.format import HEAD_BYTES, MAX_RECORD_BYTES, Format
from steadyspan.inputs.formats import FORMATS, format_of
from steadyspan.inputs.raw import BadRequest
from steadyspan.inputs.unknown import describe
from steadyspan.inputs.workers import spread

_CHUNK = 2**18
_STRAY_LINES = re.compile(rb"\A(?:[^\[{\n].*\n|\n)*+")
_FILES_A_TASK, _FILES_A_WORKER = 32, 128


class UnknownFormat(BadRequest):
    """The message says what the file seems to be."""


class Found(NamedTuple):
    """What a first look at a file shows."""

    holds_traces: bool  # Rather than labels or notes. A damaged file counts, so that it is reported.
    place: int | None  # That of its format in `FORMATS`, if that is plain.
    real_path: str
    included: list[str]  # Real paths too.
    results: list[Path]

    @property
    def format(self) -> Format | None:
        return None if self.place is None else FORMATS[self.place]


def trace_files(folder: Path, locked: list[OSError], cores: int) -> dict[Path, Found]:
    """In order. What cannot be searched is added to `locked`."""
    files = sorted(_visible(folder, locked), key=lambda file: file.parts)
    found = {file: one for file, one in look_at(files, cores).items() if one.holds_traces}
    results = {inner for one in found.values() for inner in one.results}
    return {file: one for file, one in found.items() if not results or results.isdisjoint(file.parents)}


def has_file(folder: Path, file: Path) -> bool:
    """Under any name. It opens nothing, so it is much quicker than `trace_files`."""
    wanted = file.stat()
    for other in _visible(folder, []):
        with suppress(FileNotFoundError):  # It was only there for a moment.
            if os.path.samestat(other.stat(), wanted):
                return True
    return False


def look_at(files: list[Path], cores: int) -> dict[Path, Found]:
    """Pipes are not opened."""

    def look(start: int) -> Iterator[Found]:
        return map(_look, files[start : start + _FILES_A_TASK])

    seen = spread(look, range(0, len(files), _FILES_A_TASK), min(cores, len(files) // _FILES_A_WORKER))
    return dict(zip(files, seen, strict=True))


def without_included(files: Iterable[tuple[Path, Found]]) -> dict[Path, Found]:
    """Each file once, but for those that are read as a part of another of them, such as a sub-agent's."""
    kept = {found.real_path: (file, found) for file, found in files}
    for real_path, (_, found) in list(kept.items()):
        for other in found.included if real_path in kept else ():
            kept.pop(other, None)
    return dict(kept.values())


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


def _look(file: Path) -> Found:
    real_path = os.path.realpath(file)
    if file == STDIN or not file.is_file():
        return Found(False, None, real_path, [], [])
    holds_traces, found = _contents(file)
    possible = [found] if found else FORMATS  # Its start may be damaged.
    included = [os.path.realpath(other) for one in possible for other in one.included(file)]
    results = [folder for one in possible for folder in one.results(file)]
    return Found(holds_traces, FORMATS.index(found) if found else None, real_path, included, results)


def _contents(file: Path) -> tuple[bool, Format | None]:
    """Whether it holds traces, and its format."""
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
