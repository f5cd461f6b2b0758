"""Finds where in a text any of many regular expressions may match, in one pass."""

import struct
from collections.abc import Sequence
from typing import Any, Final

from steadyspan.kernels.automaton import Automaton
from steadyspan.kernels.native import ffi, lib

MARKS: Final = 64
_START_REACH: Final[int] = lib.SS_START_REACH
_USUAL_LENGTH: Final = 8192
_read_hits = struct.Struct("QQ").iter_unpack
_sift, _sift_start = lib.ss_sift, lib.ss_sift_start
_spare: list[tuple[int, Any, Any]] = []  # Room for hits. A thread takes one out for as long as it needs it.


class Sieve:
    """It may name an expression that does not match, but never misses one. Threads can share it.

    Marks have a bit for each expression: its number, modulo `MARKS`.
    """

    def __init__(self, expressions: Sequence[str], flags: int) -> None:
        self.expressions, self.flags = expressions, flags
        self._sieve: Any = None  # It is built for the first text, which may never come.

    def _build(self) -> Any:
        automaton = Automaton(self.expressions, self.flags)
        nodes, sets = automaton.nodes, automaton.sets
        if not (sieve := lib.ss_new_sieve(nodes, len(nodes), sets, len(sets))):
            raise MemoryError("not enough memory for the outcome tables")
        self._sieve = ffi.gc(sieve, lib.ss_free_sieve)
        return self._sieve

    def marks_at_start(self, text: str) -> int:
        text = text[:_START_REACH]
        marks: int = _sift_start(self._sieve or self._build(), text, len(text))
        return marks

    def hits(self, text: str) -> list[tuple[int, int]]:
        """Each place that has marks, in order, and its marks."""
        try:
            scratch = room, hits, view = _spare.pop()
        except IndexError:
            room = 0
        if room <= len(text):
            hits = ffi.new("ss_hit[]", room := max(len(text) + 1, _USUAL_LENGTH))
            scratch = room, hits, (view := ffi.buffer(hits))
        size = _sift(self._sieve or self._build(), text, len(text), hits)
        found = list(_read_hits(view[:size])) if size else []
        _spare.append(scratch)
        return found
