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


def select(texts: list[bytes], layout: list[int], costs: list[int], claims: bytearray, room: int) -> None:
    """Raise to KEPT the claims of the turns that are worth most and fit in `room`.

    `layout` holds each text's turn, source and length. `costs` and `claims` go by turn.
    """
    view = ffi.from_buffer(_CLAIMS, claims)
    if lib.ss_select(b"".join(texts), layout, len(texts), costs, view, len(claims), room):
        raise MemoryError("not enough memory to index the history")
