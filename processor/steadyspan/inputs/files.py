"""Finds the files that a command was given, and reads each in its format."""

import codecs
import io
import os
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
from steadyspan.inputs.format import HEAD_BYTES, BadRecord, Request
from steadyspan.inputs.formats import format_of
from steadyspan.inputs.raw import BadRequest, RawSpan

__all__ = ["ENCODINGS", "STDIN", "Batch", "InputError", "Inputs", "encoding_of", "unpack", "zstd"]

_T = TypeVar("_T")
_CHUNK = 2**20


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
        found = (file for path in self.named for file in _find(path))
        self.files = list({file.resolve(): file for file in found}.values())
        self._copies: dict[Path, int] = {}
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
        sizes = [os.stat(self._source(file)).st_size for file in self.files]  # noqa: PTH116  Or a descriptor.
        done, total = 0, sum(sizes) or 1
        for file, size in zip(self.files, sizes, strict=True):
            after = ""
            try:
                read = (format_of(_head(self._source(file))) or otlp_files.FORMAT).read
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


def _head(source: Path | int) -> bytes:
    """What formats are told from. Damage within it is left for the reader to meet."""
    head = b""
    with _open(source) as raw:
        stream = decompressed(raw)
        stream.peek()
        with suppress(*DAMAGE):
            while more := stream.read1(HEAD_BYTES - len(head)):
                head += more
    return head.removeprefix(codecs.BOM_UTF8).lstrip()


def _find(path: Path) -> list[Path]:
    if path != STDIN and not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path == STDIN or not path.is_dir():
        return [path]
    visible = (
        file for file in path.rglob("*") if not any(p.startswith(".") for p in file.relative_to(path).parts)
    )
    if files := [file for file in sorted(visible) if file.is_file() and _holds_traces(file)]:
        return files
    raise InputError(f"{path}: the folder holds no trace files")


def _holds_traces(file: Path) -> bool:
    """Folders also hold labels, notes and reports. A damaged file counts, so that it is reported."""
    try:
        head = _head(file)
    except DAMAGE:
        return True
    is_lines = {".jsonl", ".ndjson"} & {suffix.lower() for suffix in file.suffixes}
    return bool(format_of(head) or (is_lines and not head.startswith((b"{", b"["))))
