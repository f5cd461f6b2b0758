"""Finds who, when and what for a run that failed."""

import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar, Final, NamedTuple

from steadyspan.attribution.features import TRUST, WEIGHTS, explain
from steadyspan.dialects.step import LENGTH_LIMIT, MODEL, OK, Step
from steadyspan.kernels import candidates as kernel
from steadyspan.kernels.candidates import (
    CUT_OFF,
    INFERRED_CALL,
    MISUSE,
    OUTAGE,
    Candidate,
    observe_call,
    observe_prompt,
    observe_turn,
)
from steadyspan.kernels.text import utf8
from steadyspan.verdict import Suspect, Verdict

SLOTS: Final = 24
_FIRST_SLOTS: Final = 4
_SHOWN: Final = 3
_WORTH_OF_WHO: Final = 0.25  # Of naming the right agent, where naming the right step is worth 1.
_TROUBLE_BEGINS: Final = frozenset({"starts_loop", "error_returns"})
_AT_FAULT: Final[dict[str | None, int]] = {
    **dict.fromkeys(("rate_limit", "unavailable", "timeout"), OUTAGE),
    **dict.fromkeys(("not_found", "invalid_input", "rejected", "check_failed"), MISUSE),
}
_CIRCLING: Final = ("action.repetition", "coordination.delegation")


class RankedSuspect(NamedTuple):
    """A step that may have decided a failure."""

    suspect: Suspect
    evidence: str
    confidence: float  # The chance that it did, given that the run failed.


class Candidates:
    """The turns of a run that are likeliest to explain a failure. Nothing is kept until one has text."""

    __slots__ = ("_agents", "_caller", "_kernel", "_slots", "_tools", "_weights")
    weights: ClassVar[Any] = kernel.new_weights(WEIGHTS)

    def __init__(self, slots: int = SLOTS) -> None:
        self._slots, self._weights = slots, self.weights  # The kernel points into the weights.
        self._kernel: Any = None
        self._agents: list[str | None] = []  # These two have an entry for each slot.
        self._tools: list[str | None] = []
        self._caller: object = None  # Who made the last step, if it was a call, which need not be inferred.

    @classmethod
    def weigh(cls, weights: Mapping[str, float]) -> None:
        """Use other weights from now on, as cross-validation must."""
        cls.weights = kernel.new_weights(weights)

    def observe(self, step: Step, span_id: int, owner: int, agent: str | None, turn: int) -> int:
        """Take in a step, and return the bytes that this took. `owner` is its agent's span."""
        if step.kind != MODEL:
            if self._kernel is None and not (step.result or step.error or step.arguments):
                return 0
            grown = self._grow() if len(self._agents) < self._slots else 0
            self._call(step, span_id, owner, agent, turn, 0)
            self._caller = owner, agent
            return grown
        user_input, output = step.user_input or b"", step.output or b""
        if not (output or user_input or step.error or step.inferred_calls or (step.flags and self._kernel)):
            return 0
        grown = self._grow() if len(self._agents) < self._slots else 0
        for call in step.inferred_calls if self._caller != (owner, agent) else ():
            self._call(call, span_id, owner, agent, turn, INFERRED_CALL)
        if step.prompt:
            observe_prompt(self._kernel, step.prompt, len(step.prompt))
        flags, fingerprint = (0, 0) if step.error is None else _failure(step)
        flags |= CUT_OFF if step.flags & LENGTH_LIMIT else 0
        slot = observe_turn(
            self._kernel, span_id, owner, _number(agent), turn, flags, fingerprint,
            user_input, len(user_input), output, len(output),
        )  # fmt: skip
        self._agents[slot], self._tools[slot], self._caller = agent, None, None
        return grown

    def _grow(self) -> int:
        """Make sure of room for one more turn: a few at first, then all."""
        old, room = self._kernel, len(self._agents)
        if old and kernel.turn_count(old) < room:
            return 0
        added = [None] * ((self._slots if old else min(_FIRST_SLOTS, self._slots)) - room)
        self._kernel = kernel.new_state(self._weights, self._slots, room + len(added), old)
        self._agents += added
        self._tools += added
        return kernel.size_of(self._kernel) - (kernel.size_of(old) if old else 0)

    def copy(self) -> "Candidates":
        twin = Candidates(self._slots)
        twin._agents, twin._tools = self._agents.copy(), self._tools.copy()
        twin._kernel = self._kernel and kernel.new_state(
            self._weights, self._slots, len(self._agents), self._kernel
        )
        return twin

    def _call(self, step: Step, span_id: int, owner: int, agent: str | None, turn: int, flags: int) -> None:
        error, arguments, result = step.error or b"", step.arguments or b"", step.result or b""
        at_fault, fingerprint = (0, 0) if step.outcome == OK else _failure(step)
        slot = observe_call(
            self._kernel, span_id, owner, _number(agent), turn, _number(step.tool),
            flags | at_fault, fingerprint,
            error, len(error), arguments, len(arguments), result, len(result),
        )  # fmt: skip
        if slot >= 0:
            self._agents[slot], self._tools[slot] = agent, step.tool

    def turns(self) -> list[Candidate]:
        """The turns that are kept, in order."""
        return [] if self._kernel is None else sorted(kernel.kept_turns(self._kernel))

    def suspect(self, owner: int | None = None, onset: Suspect | None = None) -> Suspect | None:
        """The likeliest cause of a failure now: of the whole run, or of the work under one agent span.

        An unstable pattern's `onset` stands, unless the candidates show where that trouble began.
        """
        if not (ranked := self._ranked(owner)):
            return onset
        best, chance = ranked[0]
        found = self._describe(best, chance).suspect
        if onset is None:
            return found
        if chance >= 0.5 and best.features & _TROUBLE_BEGINS:
            return onset if (onset.agent, onset.turn) == (found.agent, found.turn) else found
        # In a team, agents that repeat themselves are usually reacting to an earlier fault.
        circling = (
            onset.tool is None and onset.error_type in _CIRCLING and len({t.agent for t, _ in ranked}) > 1
        )
        return found if circling and (found.tool or found.error_type != "unknown") else onset

    def leads(self) -> list[RankedSuspect]:
        """The run's likeliest turns, best first."""
        return [self._describe(turn, chance) for turn, chance in self._ranked(None)]

    def _ranked(self, owner: int | None) -> list[tuple[Candidate, float]]:
        """Each turn with its chance. Between turns that are close, the likelier agent's comes first."""
        turns = [turn for turn in self.turns() if owner in (None, turn.agent_span)]
        by_agent = kernel.dropped_odds(self._kernel) if turns else {}
        for turn in turns:
            by_agent[turn.agent] = by_agent.get(turn.agent, 0) + turn.odds
        turns.sort(key=lambda turn: turn.odds + _WORTH_OF_WHO * by_agent[turn.agent], reverse=True)
        total = sum(by_agent.values())
        return [(turn, turn.odds / total) for turn in turns]

    def _describe(self, turn: Candidate, chance: float) -> RankedSuspect:
        """The suspect is the model's span, or the tool's if the environment was at fault."""
        explanation, tool = explain(turn.features), self._tools[turn.slot]
        span_id = (
            turn.call_span_id if tool and explanation.error_type.startswith("environment.") else turn.span_id
        )
        span = f"{span_id:016x}" if span_id else None
        suspect = Suspect(self._agents[turn.slot], tool, turn.turn, span, explanation.error_type)
        return RankedSuspect(
            suspect, explanation.evidence.format(call=tool or "The model call"), round(TRUST * chance, 3)
        )


def suspects(verdict: Verdict, candidates: Candidates | None) -> list[RankedSuspect]:
    """The three likeliest causes, supposing that the run failed. A failed run's verdict has the first."""
    ranked = candidates.leads() if candidates else []
    onset = verdict.suspect if verdict.state == "unstable" else None
    if ranked and (onset is None or ranked[0].suspect == onset):
        return ranked[:_SHOWN]
    if onset is None:
        evidence = "With no content and no error, the spans show no more than where the run ended or slowed."
        return (
            [RankedSuspect(verdict.suspect, evidence, round(1 / max(verdict.turns, 1), 3))]
            if verdict.suspect
            else []
        )
    # The onset competes as a turn that is as likely as the best of the others.
    others = [one for one in ranked if (one.suspect.agent, one.suspect.turn) != (onset.agent, onset.turn)]
    odds = max((one.confidence / TRUST for one in ranked), default=1.0)
    first = RankedSuspect(onset, verdict.evidence or "", TRUST * odds)
    return [
        one._replace(confidence=round(one.confidence / (1 + odds), 3)) for one in [first, *others][:_SHOWN]
    ]


def _failure(step: Step) -> tuple[int, int]:
    """The kernel's flag for who is at fault, and 32 bits of the fingerprint. Zeros if it did not fail."""
    return (_AT_FAULT.get(step.cause, 0), step.fingerprint & 0xFFFFFFFF | 1) if step.has_failed() else (0, 0)


@lru_cache(maxsize=4096)
def _number(name: str | None) -> int:
    return zlib.crc32(utf8(name)) if name else 0
