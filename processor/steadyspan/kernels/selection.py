"""The decimation kernel's choice of which turns to keep."""

from typing import Final

from steadyspan.kernels.native import ffi, lib

# Who wrote a text.
FROM_TOOL: Final[int] = lib.SS_FROM_TOOL
FROM_SPEAKER: Final[int] = lib.SS_FROM_SPEAKER
FROM_CALL: Final[int] = lib.SS_FROM_CALL

# A turn's claim to stay.
PREFERRED: Final[int] = lib.SS_PREFERRED
KEPT: Final[int] = lib.SS_KEPT

_CLAIMS: Final = ffi.typeof("uint8_t[]")
_CHARACTERS: Final = ffi.typeof("char32_t[]")
_POINTS: Final = ffi.typeof("uint32_t *")
_COUNTS: Final = ffi.typeof("uint32_t[]")


class Texts:
    """A history's texts, as code points. `sizes` are the bytes that each would take as UTF-8."""

    __slots__ = ("_characters", "_kernel_form", "sizes")

    def __init__(self, texts: list[str]) -> None:
        self._characters = ffi.new(_CHARACTERS, "".join(texts))  # The cast below does not keep it alive.
        points, count = ffi.cast(_POINTS, self._characters), len(texts)
        lengths, sizes = ffi.new(_COUNTS, [*map(len, texts)]), ffi.new(_COUNTS, count)
        lib.ss_utf8_sizes(points, lengths, count, sizes)
        self._kernel_form = points, lengths, sizes
        self.sizes: list[int] = ffi.unpack(sizes, count)

    def select(self, layout: list[int], costs: list[int], claims: bytearray, room: int) -> None:
        """Raise to KEPT the claims of the turns that are worth most and fit in `room`.

        `layout` holds each text's turn and source. `costs` and `claims` go by turn.
        """
        view = ffi.from_buffer(_CLAIMS, claims)
        if lib.ss_select(*self._kernel_form, layout, len(self.sizes), costs, view, len(claims), room):
            raise MemoryError("not enough memory to index the history")
