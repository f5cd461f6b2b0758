"""The files that a command was given, each read in its format, on all the cores that it may use."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias, TypeVar

from steadyspan.inputs import shares
from steadyspan.inputs.batch import STDIN, Batch, name_of
from steadyspan.inputs.compression import DAMAGE, ENCODINGS, decompressed, encoding_of, unpack, zstd
from steadyspan.inputs.folders import (
    Found,
    UnknownFormat,
    format_in,
    look_at,
    opened,
    trace_files,
    without_included,
)
from steadyspan.inputs.format import BadRecord, Format, Request
from steadyspan.inputs.formats import readable
from steadyspan.inputs.raw import BadRequest, RawSpan
from steadyspan.inputs.workers import MAX_WORKERS, spread

__all__ = ["ENCODINGS", "STDIN", "Batch", "InputError", "Inputs", "encoding_of", "unpack", "zstd"]

_T = TypeVar("_T")
_Task = TypeVar("_Task")
# A few batches that follow each other in one file. The same input always gives the same bundles.
Bundle: TypeAlias = list[Batch]
Report: TypeAlias = Callable[[str], None]

_IN_MEMORY = Path("the given spans")
_BUNDLE_BYTES = 2**18
_BUNDLES_A_TASK = 4
_COMPRESSION = {".gz": 8, ".zst": 12}  # How many times larger such a file usually is inside.


class _Problem(NamedTuple):
    text: str
    is_unknown_format: bool = False


_Piece: TypeAlias = tuple[float, Bundle | _Problem]  # With the share of the input that is done after it.


class InputError(ValueError):
    """Input cannot be used. The message names the place and the cause."""


def _refuse(problem: str) -> None:
    raise InputError(problem)


class Inputs:
    """The files, folders and standard input (`-`) that a command was given. They can be read repeatedly.

    `on_problem` hears of each part that cannot be read, in the first reading, which goes on if it returns.
    `on_progress` hears what is being done, and which share of it is done.
    With several `cores`, it forks workers. That is for a command, and not for a part of another's program.
    `requests` of OTLP/JSON are read from memory, after the files.
    """

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        on_problem: Report = _refuse,
        on_progress: Callable[[str, float], None] = lambda stage, share: None,
        cores: int = 1,
        requests: Sequence[bytes] = (),
    ) -> None:
        self.on_problem = on_problem
        self.on_progress = on_progress
        self.cores = min(cores, MAX_WORKERS)
        self.named = [Path(path) for path in paths]
        self._locked: list[OSError] = []  # From folders that could not be searched.
        files = look_at([path for path in self.named if path == STDIN or not path.is_dir()], self.cores)
        found = without_included(pair for path in self.named for pair in self._find(path, files).items())
        self.files, self._requests = [*found, _IN_MEMORY] if requests else list(found), requests
        self._formats = {file: one.format for file, one in found.items()}
        self._copies: dict[Path, int] = {}
        self._has_listed_formats = self._must_be_readable = False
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
        for spans in self.read(list[RawSpan], alone=True):
            yield from spans

    def read(self, reduce: Callable[[Iterable[RawSpan]], _T], *, alone: bool = False) -> Iterator[_T]:
        """What `reduce` makes of each batch's spans. It runs in workers, unless this is `alone`."""

        def each(bundle: Bundle, report: Report) -> list[_T]:
            results = []
            for batch in bundle:
                try:
                    results.append(reduce(batch.spans()))
                except BadRequest as error:
                    report(f"{batch.place}: {error}")
            return results

        return (result for results in self.bundles(each, alone=alone) for result in results)

    def batches(self) -> Iterator[Batch]:
        """Every export request, in order."""
        return (batch for bundle in self.bundles(lambda bundle, _: bundle, alone=True) for batch in bundle)

    def bundles(
        self,
        reduce: Callable[[Bundle, Report], _T],
        *,
        alone: bool = False,
        before_forking: Callable[[], object] = lambda: None,
        meanwhile: Callable[[], object] = lambda: None,
        stage: str = "Reading",
        on_problem: Report | None = None,
    ) -> Iterator[_T]:
        """What `reduce` makes of each bundle, in order. It is also given a way to report a problem."""
        report = on_problem or self.on_problem
        if self._must_be_readable:
            self._check_readable()
        while self._locked:
            error = self._locked.pop(0)
            report(f"{error.filename}: cannot be read: {error.strerror}")
        sizes = [self._size(file) * _COMPRESSION.get(file.suffix, 1) for file in self.files]
        total = sum(sizes) or 1
        marks = [done / total for done in accumulate(sizes, initial=0)]
        workers = 1 if alone else min(self.cores, total // shares.WORKER_BYTES)

        def pieces(files: range) -> Iterator[_Piece]:
            return (piece for at in files for piece in self._pieces(self.files[at], marks[at], marks[at + 1]))

        def tasks() -> Iterator[range | list[_Piece]]:
            for files, is_cut in shares.shares(sizes, workers):
                yield from _in_lists(pieces(files), _BUNDLES_A_TASK) if is_cut else [files]

        def work(task: range | list[_Piece]) -> Iterator[tuple[float, list[_Problem], list[_T]]]:
            for done, piece in pieces(task) if isinstance(task, range) else task:
                if isinstance(piece, _Problem):
                    yield done, [piece], []
                else:
                    problems: list[str] = []
                    result = reduce(piece, problems.append)
                    yield done, list(map(_Problem, problems)), [result]

        if workers > 1:
            before_forking()
        outcomes = self.spread(work, tasks(), workers, meanwhile) if workers > 1 else work(range(len(sizes)))
        for done, problems, results in outcomes:
            for problem in problems:
                report(self._worded(problem))
            yield from results
            self.on_progress(stage, done)
        self.on_problem = lambda problem: None

    def spread(
        self,
        work: Callable[[_Task], Iterable[_T]],
        tasks: Iterable[_Task],
        workers: int,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Iterator[_T]:
        """As `workers.spread`, but no worker outlives the `with` block of these inputs."""
        return self._cleanup.enter_context(closing(spread(work, tasks, min(workers, self.cores), meanwhile)))

    def _pieces(self, file: Path, start: float, end: float) -> Iterator[_Piece]:
        """`start` and `end` are the shares of the input that are done before this file and after it."""
        bundle, held, done = Bundle(), 0, start
        for share, part in self._parts(file):
            if bundle and isinstance(part, _Problem):
                yield done, bundle
                bundle, held = [], 0
            done = start + share * (end - start)
            if isinstance(part, _Problem):
                yield done, part
                continue
            bundle.append(part)
            if part.made or (held := held + len(part.data)) >= _BUNDLE_BYTES:
                yield done, bundle
                bundle, held = [], 0
        if bundle:
            yield end, bundle

    def _parts(self, file: Path) -> Iterator[tuple[float, Batch | _Problem]]:
        """Each with the share of the file that has been read."""
        if file is _IN_MEMORY:
            yield from ((1, Batch(file, at, at + 1, data)) for at, data in enumerate(self._requests))
            return
        last: Batch | None = None
        try:
            read = self._format(file).read
            with opened(self._source(file)) as raw:
                size = os.fstat(raw.fileno()).st_size or 1
                for number, part in enumerate(read(file, decompressed(raw))):
                    share = min(raw.tell() / size, 1)
                    if isinstance(part, BadRecord):
                        yield share, _Problem(f"{name_of(file)}:{part.line}: {part.reason}")
                    elif isinstance(part, Request):
                        yield share, (last := Batch(file, number, *part))
                    elif part:
                        yield share, (last := Batch(file, number, made=part))
        except (*DAMAGE, BadRequest) as error:
            yield 1, _unreadable(file, error, last)

    def _worded(self, problem: _Problem) -> str:
        """The formats are listed once."""
        if not problem.is_unknown_format or self._has_listed_formats:
            return problem.text
        self._has_listed_formats = True
        return f"{problem.text} {readable()}"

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
                problems.append(_unreadable(file, error))
        *earlier, last = map(self._worded, problems)
        for problem in earlier:
            self.on_problem(problem)
        raise InputError(last)

    def _find(self, path: Path, named_files: dict[Path, Found]) -> dict[Path, Found]:
        if path != STDIN and not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if path in named_files:
            return {path: named_files[path]}
        if files := trace_files(path, self._locked, self.cores):
            return files
        if self._locked:
            raise InputError(f"{self._locked[-1].filename}: cannot be read: {self._locked[-1].strerror}")
        raise InputError(f"{path}: the folder holds no trace files. {readable()}")

    def _format(self, file: Path) -> Format:
        """Raises `BadRequest`, which says what the file seems to be."""
        found = self._formats[file] = self._formats.get(file) or format_in(self._source(file))
        return found

    def _size(self, file: Path) -> int:
        if file is _IN_MEMORY:
            return sum(map(len, self._requests))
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


def _unreadable(file: Path, error: Exception, last: Batch | None = None) -> _Problem:
    after = ""
    if last:
        after = " to its end" if last.made else f" after {'batch' if last.framed else 'line'} {last.line}"
    reason = getattr(error, "strerror", None) or error
    return _Problem(f"{name_of(file)}: cannot be read{after}: {reason}", isinstance(error, UnknownFormat))


def _in_lists(items: Iterator[_T], size: int) -> Iterator[list[_T]]:
    return iter(lambda: list(islice(items, size)), [])
