"""Finds OTLP files, undoes their compression and cuts them into export requests."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from isal import igzip, isal_zlib

from steadyspan.inputs import otlp_json, otlp_protobuf
from steadyspan.inputs.raw import BadRequest, RawSpan

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["MAX_BATCH_BYTES", "STDIN", "Batch", "InputError", "Inputs", "zstd"]

MAX_BATCH_BYTES = 200 * 2**20
STDIN = Path("-")
ENCODINGS: dict[str, Callable[[Any], Any]] = {"gzip": igzip.open, "zstd": zstd.open}

_Stream: TypeAlias = "io.BufferedReader[Any]"
_T = TypeVar("_T")
_CHUNK = 2**20
_FIRST_BYTES = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}  # No OTLP request or state file starts with these.
_DAMAGE = (OSError, EOFError, zlib.error, zstd.ZstdError)
_TOO_LARGE = f"one request is over the limit of {MAX_BATCH_BYTES >> 20} MiB: split it into several"
# A length, then the start of a zstd frame, a protobuf request or a JSON one; or a length too low for text.
_FRAMED = re.compile(rb'\x00|[\x01-\x08]...(?:\x28\xb5|\n|\{")', re.DOTALL)
_OTLP_FIELD = re.compile(rb'"resource(?:Spans|Logs|Metrics)"')
_ONE_LINE_REQUEST = re.compile(rb"\{ ?" + _OTLP_FIELD.pattern)


class InputError(ValueError):
    """Input cannot be used. The message names the place and the cause."""


class Batch(NamedTuple):
    """One export request, as yet unread."""

    file: Path
    line: int  # Where it starts; in a length-prefixed file, its position.
    data: bytes
    framed: bool = False

    @property
    def place(self) -> str:
        return f"{_name(self.file)}: batch {self.line}" if self.framed else f"{_name(self.file)}:{self.line}"

    @property
    def key(self) -> bytes:
        """Identifies the batch from one reading to the next."""
        return b"%b:%d" % (bytes(self.file), self.line)

    def spans(self) -> Iterable[RawSpan]:
        """Raises `BadRequest`, now or as they are read."""
        data, is_json = self._unpacked()
        return otlp_json.read_spans(data) if is_json else otlp_protobuf.read_spans(data)

    def json(self) -> bytes:
        """The request as OTLP/JSON. Raises `BadRequest`."""
        data, is_json = self._unpacked()
        if is_json:
            return data
        from steadyspan.inputs.convert import to_json  # Protobuf is slow to load.

        return to_json(data)

    def _unpacked(self) -> tuple[bytes, bool]:
        data = self.data
        if self.framed and (encoding := encoding_of(data)):
            data = unpack(data, encoding, MAX_BATCH_BYTES + 1)
            if len(data) > MAX_BATCH_BYTES:
                raise BadRequest(_TOO_LARGE)
        return data, not self.framed or data.startswith(b"{")


def _refuse(problem: str) -> None:
    raise InputError(problem)


class Inputs:
    """The files, folders and standard input (`-`) that a command was given. They can be read repeatedly.

    `on_problem` hears of each part that cannot be read, in the first reading, which goes on if it returns.
    `on_progress` hears what is being done, and which share of it is done.
    """

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        on_problem: Callable[[str], None] = _refuse,
        on_progress: Callable[[str, float], None] = lambda stage, share: None,
    ) -> None:
        self.on_problem = on_problem
        self.on_progress = on_progress
        self.named = [Path(path) for path in paths]
        found = (file for path in self.named for file in _find(path))
        self.files = list({file.resolve(): file for file in found}.values())
        self._copies: dict[Path, int] = {}
        self._cleanup = ExitStack()

    def __str__(self) -> str:
        return ", ".join(map(_name, self.named))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def replaced_by(self, output: Path) -> list[Path]:
        """The inputs that are the file `output`: by name, through a link, or as redirected standard input."""
        if output == STDIN or not output.is_file():
            return []
        stats = ((file, os.fstat(0) if file == STDIN else file.stat()) for file in self.files)
        return [file for file, stat in stats if os.path.samestat(stat, output.stat())]

    def spans(self) -> Iterator[RawSpan]:
        """Every span, in the order of the files."""
        for _, spans in self.read(list[RawSpan]):
            yield from spans

    def read(self, reduce: Callable[[Iterable[RawSpan]], _T]) -> Iterator[tuple[Batch, _T]]:
        """What `reduce` makes of each request's spans. A request that cannot be read goes to `on_problem`."""
        for batch in self.batches():
            try:
                result = reduce(batch.spans())
            except BadRequest as error:
                self.on_problem(f"{batch.place}: {error}")
            else:
                yield batch, result

    def batches(
        self, stage: str = "Reading", on_problem: Callable[[str], None] | None = None
    ) -> Iterator[Batch]:
        """Every export request, in order."""
        report = on_problem or self.on_problem
        sizes = [os.stat(self._source(file)).st_size for file in self.files]  # noqa: PTH116  Or a descriptor.
        done, total = 0, sum(sizes) or 1
        for file, size in zip(self.files, sizes, strict=True):
            after = ""
            try:
                with _open(self._source(file)) as raw:
                    stream = _decompressed(raw)
                    for batch in (_frames if _FRAMED.match(stream.peek()) else _lines)(file, stream):
                        if len(batch.data) > MAX_BATCH_BYTES:
                            report(f"{batch.place}: {_TOO_LARGE}. The rest of the file was not read")
                            break
                        yield batch
                        after = f" after {'batch' if batch.framed else 'line'} {batch.line}"
                        self.on_progress(stage, (done + min(raw.tell(), size)) / total)
            except (*_DAMAGE, BadRequest) as error:
                report(f"{_name(file)}: cannot be read{after}: {getattr(error, 'strerror', None) or error}")
            done += size
        self.on_problem = lambda problem: None

    def _source(self, file: Path) -> Path | int:
        """The file, or the descriptor of a temporary copy if it is a pipe, which can be read only once."""
        if file != STDIN and file.is_file():
            return file
        if file not in self._copies:
            copy = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115  Closed on exit.
            pipe = sys.stdin.buffer if file == STDIN else self._cleanup.enter_context(file.open("rb"))
            shutil.copyfileobj(pipe, copy)
            copy.flush()
            self._copies[file] = copy.fileno()
        return self._copies[file]


def _open(source: Path | int) -> _Stream:
    raw = io.FileIO(source, closefd=isinstance(source, Path))
    raw.seek(0)
    return io.BufferedReader(raw, _CHUNK)


def _name(file: Path) -> str:
    return "standard input" if file == STDIN else str(file)


def _find(path: Path) -> list[Path]:
    if path != STDIN and not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path == STDIN or not path.is_dir():
        return [path]
    visible = (
        file for file in path.rglob("*") if not any(p.startswith(".") for p in file.relative_to(path).parts)
    )
    if files := [file for file in sorted(visible) if file.is_file() and _holds_otlp(file)]:
        return files
    raise InputError(f"{path}: the folder holds no OTLP files")


def _holds_otlp(file: Path) -> bool:
    """Folders also hold labels, notes and reports. A damaged file counts, so that it is reported."""
    if {".jsonl", ".ndjson"} & {suffix.lower() for suffix in file.suffixes}:
        return True
    try:
        with _open(file) as raw:
            head = _decompressed(raw).peek()
    except _DAMAGE:
        return True
    if _FRAMED.match(head):
        return head[4:].startswith((*_FIRST_BYTES, b"\n", b"{"))
    return head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{") and bool(_OTLP_FIELD.search(head))


class _Eager(io.RawIOBase):
    """Hands on what is decompressed as it comes, so that a cut file yields everything before the cut."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._stream.readinto1(buffer)


def encoding_of(data: bytes) -> str:
    """Empty if the data is not compressed."""
    return _FIRST_BYTES.get(data[:2], "")


def unpack(data: bytes, encoding: str, max_bytes: int = -1) -> bytes:
    """Decompress, and stop at `max_bytes`. Raises `BadRequest`."""
    try:
        with ENCODINGS[encoding](io.BytesIO(data)) as stream:
            return bytes(stream.read(max_bytes))
    except (*_DAMAGE, isal_zlib.error):  # type: ignore[misc]  # Its stub says that it is no class.
        raise BadRequest(f"the data is damaged, or not valid {encoding}") from None


def _decompressed(raw: _Stream) -> _Stream:
    if not (encoding := encoding_of(raw.peek())):
        return raw
    # isal is faster than gzip, but drops up to 128 KB before the end of a file that was cut short.
    return io.BufferedReader(_Eager(gzip.open(raw) if encoding == "gzip" else zstd.open(raw)), 2**17)


def _frames(file: Path, stream: _Stream) -> Iterator[Batch]:
    """The Collector's file exporter puts a big-endian length before each protobuf or compressed batch."""
    position = 0
    while prefix := stream.read(4):
        position += 1
        length = int.from_bytes(prefix)
        if length > MAX_BATCH_BYTES:
            raise BadRequest(_TOO_LARGE)
        data = stream.read(length)
        if len(prefix) < 4 or len(data) < length:
            raise BadRequest("the file ends in the middle of a batch")
        if data:
            yield Batch(file, position, data, framed=True)


def _lines(file: Path, stream: _Stream) -> Iterator[Batch]:
    """Requests on a line each, or spread over several."""
    if stream.peek().startswith((b"\xff\xfe{\x00", b"\xfe\xff\x00{")):
        raise BadRequest("the text is UTF-16: save it as UTF-8")
    document, start = bytearray(), 0
    for number, line in enumerate(iter(lambda: _line(stream), None), 1):
        if not line:
            continue
        # Inside a document, `{` never follows `}`. A line that was cut short ends where a request begins.
        if (
            document
            and line.startswith(b"{")
            and (document.endswith(b"}\n") or _ONE_LINE_REQUEST.match(line))
        ):
            yield Batch(file, start, _drain(document))
        if not document:
            if line.endswith(b"}") or not line.startswith((b"{", b"[")):
                yield Batch(file, number, line)
                continue
            start = number
        document += line
        document += b"\n"
        if len(document) > MAX_BATCH_BYTES + 1:
            break
    if document:
        yield Batch(file, start, _drain(document))


def _drain(document: bytearray) -> bytes:
    document.pop()
    data = bytes(document)
    document.clear()
    return data


def _line(stream: _Stream) -> bytes | None:
    line = stream.readline(MAX_BATCH_BYTES + 1)
    if len(line) > MAX_BATCH_BYTES:
        raise BadRequest(f"{_TOO_LARGE}. The rest of the file was not read")
    return line.removeprefix(codecs.BOM_UTF8).strip() if line else None
