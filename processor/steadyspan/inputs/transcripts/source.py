"""The lines of a transcript. Files may have been joined with `cat`, so another agent's can follow."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from steadyspan.inputs import format
from steadyspan.inputs.compression import Stream
from steadyspan.inputs.format import BadRecord, Part
from steadyspan.inputs.growing import is_half_written
from steadyspan.inputs.lines import decoded, lines
from steadyspan.inputs.otlp_files import ONE_LINE_REQUEST
from steadyspan.inputs.raw import BadRequest

_T = TypeVar("_T")
_TWO_ROWS = re.compile(rb"[\[{].*[\]}]\r?\n[\[{]")  # Within a document, a comma would part them.


class Kind(NamedTuple):
    """A kind of transcript. The fields are those of a `Format`, but it reads a `Source`."""

    name: str
    recognises: Callable[[bytes], bool]
    read: Callable[[Path, "Source"], Iterable[Part]]
    included: Callable[[Path], list[Path]] = format.no_files
    results: Callable[[Path], list[Path]] = format.no_files


class Source:
    """Its rows end at one of another of the `kinds`. Then `kind` is that one, and they go on from there."""

    def __init__(self, stream: Stream, kind: Kind | None = None, kinds: Sequence[Kind] = ()) -> None:
        self.kind = kind
        self._stream, self._lines, self._kinds = stream, lines(stream), kinds
        self._number = 0  # Of the last line.
        self._held: deque[tuple[int, bytes]] = deque()  # Lines that have been read too soon.

    def rows(
        self, decode: Callable[[bytes], _T], noun: str, is_own: Callable[[_T], object]
    ) -> Iterator[_T | BadRecord]:
        """What `decode` makes of each line. A last line that is still being written is passed over.

        `noun` says what a line should be, as in "a row of a Codex session".
        Unless a row has the marks that `is_own` looks for, it may be of another kind.
        """
        return self._decoded(decode, noun, is_own)

    def documents(
        self, decode: Callable[[bytes], _T], noun: str, is_own: Callable[[_T], object] = lambda _: True
    ) -> Iterator[tuple[int, _T] | BadRecord]:
        """The one document of a file, or one for each line, with the line on which it begins."""
        texts = self._rest()
        if (first := next(texts, None)) is None:
            return
        is_open = first[1].rstrip().endswith((b"{", b"[", b","))
        ahead = list(islice(texts, 2 if is_open else 0))
        start = b"".join(text for _, text in ahead)
        if is_open and not _TWO_ROWS.match(start):  # Or else the first line was only cut short.
            first, ahead = (
                (first[0], b"".join([first[1], start, self._stream.read(format.MAX_RECORD_BYTES)])),
                [],
            )
            if len(first[1]) > format.MAX_RECORD_BYTES:
                raise BadRequest(format.too_large())
        self._held.extendleft(reversed([first, *ahead]))
        for found in self._decoded(decode, noun, is_own, must_be_whole=first[0]):
            yield found if isinstance(found, BadRecord) else (self._number, found)

    def _rest(self) -> Iterator[tuple[int, bytes]]:
        return chain((self._held.popleft() for _ in range(len(self._held))), self._lines)

    def _decoded(
        self, decode: Callable[[bytes], _T], noun: str, is_own: Callable[[_T], object], must_be_whole: int = 0
    ) -> Iterator[_T | BadRecord]:
        for number, line in self._rest():
            self._number = number
            try:
                row = decoded(line, decode, noun)
            except BadRequest as error:
                if self._ends_at(line):
                    return
                if number == must_be_whole or not is_half_written(line):
                    yield BadRecord(number, str(error))
                continue
            if is_own(row):
                yield row
            elif self._ends_at(line):
                return
            elif ONE_LINE_REQUEST.match(line):
                yield BadRecord(number, f"not {noun}, but OTLP: give that in a file of its own")
            else:
                yield row

    def _ends_at(self, line: bytes) -> bool:
        head = line[: format.HEAD_BYTES].lstrip()
        kind = next((kind for kind in self._kinds if kind.recognises(head)), self.kind)
        if kind is self.kind:
            return False
        self.kind = kind
        self._held.appendleft((self._number, line))
        return True
