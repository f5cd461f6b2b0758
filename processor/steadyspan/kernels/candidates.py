"""Keeps the turns of a run that are likeliest to explain its failure."""

from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple

from steadyspan.kernels.native import ffi, lib

# The names of `ss_feature` in ckernels/agent/candidates.h, in the order of their bits.
FEATURES: Final[tuple[str, ...]] = tuple(
    name.removeprefix("SS_FEATURE_").lower()
    for _, name in sorted(ffi.typeof("ss_feature").elements.items())[:-1]
)

WEIGHT_NAMES: Final = (*FEATURES, "log_position")

LATE: Final[int] = lib.SS_LATE
OUTAGE: Final[int] = lib.SS_OUTAGE
MISUSE: Final[int] = lib.SS_MISUSE
CUT_OFF: Final[int] = lib.SS_CUT_OFF
INFERRED_CALL: Final[int] = lib.SS_INFERRED_CALL

_CANDIDATES = ffi.typeof("ss_candidates *")

observe_prompt = lib.ss_observe_prompt
observe_turn = lib.ss_observe_turn
observe_call = lib.ss_observe_call


class Candidate(NamedTuple):
    """A turn that the kernel has kept."""

    position: int  # In the run, from 1.
    slot: int
    turn: int
    agent_span: int
    agent: int
    span_id: int
    call_span_id: int
    features: frozenset[str]
    odds: float


def new_weights(weights: Mapping[str, float]) -> Any:
    """The weights as the kernel reads them. One that is left out weighs nothing."""
    return ffi.new("double[]", [weights.get(name, 0.0) for name in WEIGHT_NAMES])


def new_state(weights: Any, slots: int, room: int, earlier: Any = None) -> Any:
    """A run's state, which keeps up to `slots` turns and has memory for `room` of them so far.

    It starts as a copy of `earlier`, if that is given. It points into `weights`, which must live as long.
    """
    state = ffi.new(_CANDIDATES, {"weights": weights, "slots": slots, "kept": room})
    if earlier is not None:
        ffi.memmove(state, earlier, size_of(earlier))
    return state


def turn_count(state: Any) -> int:
    turns: int = state.turns
    return turns


def size_of(state: Any) -> int:
    size: int = ffi.sizeof(state[0])
    return size


def kept_turns(state: Any) -> Iterator[Candidate]:
    for slot in range(min(state.turns, state.slots)):
        kept = state.kept + slot
        bits = kept.features
        features = frozenset(name for bit, name in enumerate(FEATURES) if bits >> bit & 1)
        odds = lib.ss_odds(state, kept)
        ids = kept.agent_span, kept.agent, kept.span_id, kept.call_span_id
        yield Candidate(kept.index, slot, kept.turn, *ids, features, odds)


def dropped_odds(state: Any) -> dict[int, float]:
    """The odds of the turns that were not kept, by agent."""
    return {total.agent: total.odds for total in state.dropped if total.odds}
