"""Finds the files that a command was given, and reads each in its format."""

import codecs
import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self, TypeVar

from steadyspan.inputs import otlp_files
from steadyspan.inputs.batch import STDIN, Batch, name_of
from steadyspan.inputs.compression import DAMAGE, ENCODINGS, Stream, decompressed, encoding_of, unpack, zstd
from steadyspan.inputs.exports import parquet
from steadyspan.inputs.format import HEAD_BYTES, MAX_RECORD_BYTES, BadRecord, Format, Request
from steadyspan.inputs.formats import format_of, readable
from steadyspan.inputs.raw import BadRequest, RawSpan
from steadyspan.inputs.transcripts import without_included, without_results
from steadyspan.inputs.unknown import describe

__all__ = ["ENCODINGS", "STDIN", "Batch", "InputError", "Inputs", "encoding_of", "unpack", "zstd"]

_T = TypeVar("_T")
_CHUNK = 2**20
_STRAY_LINES = re.compile(rb"\A(?:[^\[{\n].*\n|\n)*+")


class InputError(ValueError):
    """Input cannot be used. The message names the place and the cause."""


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
        self._locked: list[OSError] = []  # From folders that could not be searched.
        found = (file for path in self.named for file in _find(path, self._locked))
        self.files = without_included(found)
        self._copies: dict[Path, int] = {}
        self._first_unknown: Path | None = None
        self._must_be_readable = False
        self._cleanup = ExitStack()

    def __str__(self) -> str:
        return ", ".join(map(name_of, self.named))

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
        if self._must_be_readable:
            self._check_readable()
        while self._locked:
            error = self._locked.pop(0)
            report(f"{error.filename}: cannot be read: {error.strerror}")
        sizes = list(map(self._size, self.files))
        done, total = 0, sum(sizes) or 1
        for file, size in zip(self.files, sizes, strict=True):
            after = ""
            try:
                read = self._format(file).read
                with _open(self._source(file)) as raw:
                    for number, part in enumerate(read(file, decompressed(raw))):
                        if isinstance(part, BadRecord):
                            report(f"{name_of(file)}:{part.line}: {part.reason}")
                        elif isinstance(part, Request):
                            yield Batch(file, number, *part)
                            after = f" after {'batch' if part.framed else 'line'} {part.line}"
                        elif part:
                            yield Batch(file, number, made=part)
                            after = " to its end"
                        self.on_progress(stage, (done + min(raw.tell(), size)) / total)
            except (*DAMAGE, BadRequest) as error:
                report(f"{name_of(file)}: cannot be read{after}: {getattr(error, 'strerror', None) or error}")
            done += size
        self.on_problem = lambda problem: None

    def refuse_if_unreadable(self) -> None:
        """Have reading raise `InputError` if no file is of a known format. An empty report would mislead.

        It waits for the reading, so that a command learns that it cannot write before it drains a pipe.
        """
        self._must_be_readable = True

    def _check_readable(self) -> None:
        problems = []
        for file in self.files:
            try:
                self._format(file)
                return
            except DAMAGE:
                return  # Reading it will say so.
            except BadRequest as error:
                problems.append(f"{name_of(file)}: cannot be read: {error}")
        *earlier, last = problems
        for problem in earlier:
            self.on_problem(problem)
        raise InputError(last)

    def _format(self, file: Path) -> Format:
        """Raises `BadRequest`, which says what the file seems to be."""
        source = self._source(file)
        head = _head(source)
        # A file may begin with a stray line, or with the end of one that was cut.
        if found := format_of(head) or format_of(_STRAY_LINES.sub(b"", _head(source, skip_line=True), 1)):
            return found
        if not head.replace(b"{}", b"").strip():  # An empty request is `{}`.
            return otlp_files.FORMAT
        self._first_unknown = self._first_unknown or file
        raise BadRequest(
            f"it seems to be {describe(head)}. {readable() * (file == self._first_unknown)}".strip()
        )

    def _size(self, file: Path) -> int:
        try:
            return os.stat(self._source(file)).st_size  # noqa: PTH116  Or a descriptor.
        except FileNotFoundError:  # Agents and the Collector delete old files. Reading it will say so.
            return 0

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


def _open(source: Path | int) -> Stream:
    raw = io.FileIO(source, closefd=isinstance(source, Path))
    raw.seek(0)
    return io.BufferedReader(raw, _CHUNK)


def _head(source: Path | int, skip_line: bool = False) -> bytes:
    """What formats are told from. Damage within it is left for the reader to meet."""
    head = b""
    with _open(source) as raw:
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


def _find(path: Path, locked: list[OSError]) -> list[Path]:
    if path != STDIN and not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path == STDIN or not path.is_dir():
        return [path]
    if files := without_results(list(filter(_holds_traces, sorted(_visible(path, locked))))):
        return files
    if locked:
        raise InputError(f"{locked[-1].filename}: cannot be read: {locked[-1].strerror}")
    raise InputError(f"{path}: the folder holds no trace files. {readable()}")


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


def _holds_traces(file: Path) -> bool:
    """Folders also hold labels, notes and reports. A damaged file counts, so that it is reported."""
    try:
        head = _head(file)
    except FileNotFoundError:  # It was only there for a moment.
        return False
    except DAMAGE:
        return True
    is_lines = {".jsonl", ".ndjson"} & {suffix.lower() for suffix in file.suffixes}
    return bool(format_of(head) or (is_lines and not head.startswith((b"{", b"["))))
