"""The trail kernel, which keeps the turns of a run that are likeliest to explain its failure."""

from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple

from steadyspan.kernels.native import ffi, lib

# The names of `ss_sign` in ckernels/trail.h, in the order of their bits.
SIGNS: Final[tuple[str, ...]] = tuple(
    name.removeprefix("SS_SIGN_").lower() for _, name in sorted(ffi.typeof("ss_sign").elements.items())[:-1]
)

FEATURES: Final = (*SIGNS, "log_position")

LATE: Final[int] = lib.SS_LATE
CUT_OFF: Final[int] = lib.SS_TRAIL_CUT
ECHO: Final[int] = lib.SS_TRAIL_ECHO

_TRAIL = ffi.typeof("ss_trail *")

take_turn = lib.ss_trail_turn
take_call = lib.ss_trail_call


class Kept(NamedTuple):
    """A turn that the kernel has kept."""

    position: int  # In the run, from 1.
    slot: int
    turn: int
    owner: int
    agent: int
    span_id: int
    call_span_id: int
    signs: frozenset[str]
    odds: float


def new_weights(weights: Mapping[str, float]) -> Any:
    """The weights of `FEATURES`, as the kernel reads them. One that is left out weighs nothing."""
    return ffi.new("double[]", [weights.get(name, 0.0) for name in FEATURES])


def new_trail(weights: Any, slots: int, room: int, earlier: Any = None) -> Any:
    """A trail of `slots` turns with memory for the first `room`, or a copy of `earlier` with that much.

    A trail points into its weights, so they must live as long.
    """
    trail = ffi.new(_TRAIL, {"weights": weights, "slots": slots, "leads": room})
    if earlier is not None:
        ffi.memmove(trail, earlier, size_of(earlier))
    return trail


def turn_count(trail: Any) -> int:
    turns: int = trail.turns
    return turns


def size_of(trail: Any) -> int:
    size: int = ffi.sizeof(trail[0])
    return size


def kept_turns(trail: Any) -> Iterator[Kept]:
    for slot in range(min(trail.turns, trail.slots)):
        lead = trail.leads + slot
        bits = lead.signs
        signs = frozenset(sign for bit, sign in enumerate(SIGNS) if bits >> bit & 1)
        odds = lib.ss_odds(trail, lead)
        ids = lead.owner, lead.agent, lead.span_id, lead.call_span_id
        yield Kept(lead.index, slot, lead.turn, *ids, signs, odds)


def dropped_odds(trail: Any) -> dict[int, float]:
    """The odds of the turns that were not kept, by agent."""
    return {rest.agent: rest.odds for rest in trail.rest if rest.odds}
