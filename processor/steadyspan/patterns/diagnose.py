"""Shows an agent's stall signals to each pattern, and says what the worst of their stretches means."""

import math
from functools import lru_cache
from typing import Final, Protocol

from msgspec import Struct

from steadyspan.dialects.nudges import NUDGE_ENDING
from steadyspan.dialects.step import Step
from steadyspan.patterns import (
    budget_exhaustion,
    context_spiral,
    delegation_loop,
    early_explosion,
    gradual_degradation,
    output_loop,
    policy_drift,
    retry_storm,
    thrashing,
    tool_loop,
)
from steadyspan.patterns.stretches import History, Words
from steadyspan.verdict import STATES, Suspect, Verdict


class Pattern(Protocol):
    """What the file of a pattern defines."""

    NAME: str
    PRECEDENCE: int  # Where several hold, the lowest is named.
    SIGNALS: int  # It sees only the steps that show one of these.

    def observe(self, history: History, step: Step, signals: int) -> None: ...


_FILES: Final[tuple[Pattern, ...]] = (
    budget_exhaustion,
    context_spiral,
    delegation_loop,
    early_explosion,
    gradual_degradation,
    output_loop,
    policy_drift,
    retry_storm,
    thrashing,
    tool_loop,
)
PATTERNS: Final = {pattern.NAME: pattern for pattern in sorted(_FILES, key=lambda one: one.PRECEDENCE)}

MOST_ENERGY: Final = 20.0  # Or twice `unstable_energy`, if that is more.
# Of the log odds of failure against log(1 + energy), from 9 up. bench/stuck.py fits them.
CONFIDENCE_SLOPE: Final = 2.28
CONFIDENCE_INTERCEPT: Final = -4.61


class Finding(Struct, frozen=True, gc=False):
    """What is wrong with an agent at one step."""

    state: int
    pattern: str
    confidence: float
    words: Words
    suspect: Suspect
    cause: str | None
    fingerprint: str | None
    last_turn: int = 0  # Of its stretch.

    @classmethod
    def of(cls, verdict: Verdict) -> "Finding | None":
        """The finding that a verdict was made from."""
        if verdict.pattern not in PATTERNS:
            return None
        suspect, state = verdict.suspect or Suspect(), STATES.index(verdict.state)
        words = Words(
            verdict.evidence or "", verdict.suggestion or "", verdict.nudge or "", suspect.error_type
        )
        error = verdict.cause, verdict.fingerprint
        return cls(state, verdict.pattern, verdict.confidence, words, suspect, *error)

    def outranks(self, other: "Finding") -> bool:
        """Whether this is worse than `other`, or is more of the same trouble."""
        if (self.state, self.pattern) != (other.state, other.pattern):
            own, theirs = PATTERNS[self.pattern].PRECEDENCE, PATTERNS[other.pattern].PRECEDENCE
            return (self.state, theirs) > (other.state, own)
        return self.suspect == other.suspect


def assess(history: History, step: Step, signals: int) -> int:
    """Take in the signals of the agent's last step, and return its state, from 0 to 2."""
    for pattern in _woken_by(signals):
        pattern.observe(history, step, signals)
    readings, settings = history.readings, history.rules.settings
    now, energy, worst, last, trouble = readings.round, 0.0, (0, 0, 0), history.trouble, None
    if last and any(last.rule.costs) and last.has_lapsed(now):
        history.lapsed = last
    for stretch in history.stretches.values():
        rule = stretch.rule
        if (rule.attempts and not stretch.energy) or stretch.has_lapsed(now):
            continue
        if history.has_gone_on(stretch) or (rule.is_ended_by and rule.is_ended_by(stretch, step, signals)):
            stretch.energy = 0  # Until its next attempt.
            continue
        energy = max(energy, stretch.energy)
        if stretch.energy >= settings.unstable_energy or rule.is_limit:
            state = 2
        else:
            state = stretch.energy >= settings.warning_energy or not rule.attempts
        if state and (rank := (state, -PATTERNS[rule.pattern].PRECEDENCE, -stretch.first_round)) > worst:
            worst, trouble = rank, stretch
    readings.energy = min(energy, max(MOST_ENERGY, 2 * settings.unstable_energy))
    state = int(worst[0])
    history.trouble, readings.state = trouble, state  # With no call between, a timeout cannot part them.
    return state


@lru_cache(maxsize=1024)
def _woken_by(signals: int) -> list[Pattern]:
    return [pattern for pattern in PATTERNS.values() if pattern.SIGNALS & signals]


def diagnose(history: History, is_capped: bool = False) -> Finding:
    """Describe the stretch of an agent that is not stable.

    `is_capped` means that the agent's steps may be mixed up or incomplete, so that it is at most a warning.
    """
    stretch = history.trouble
    assert stretch is not None
    words, span_id = stretch.rule.explain(stretch, history), stretch.span_id
    words = words._replace(nudge=words.nudge + NUDGE_ENDING)
    suspect = Suspect(
        history.agent, stretch.tool, stretch.turn, f"{span_id:016x}" if span_id else None, words.error_type
    )
    if stretch.rule.is_limit:  # Tokens count in any order, so there is no cap.
        state, confidence = 2, 1.0
    else:
        state, confidence = 1 if is_capped else history.readings.state, _confidence(stretch.energy)
    error = stretch.cause, f"{stretch.fingerprint:016x}" if stretch.cause else None
    return Finding(state, stretch.rule.pattern, confidence, words, suspect, *error, stretch.last_turn)


def _confidence(energy: float) -> float:
    """The chance that a run flagged at this energy fails, if half of all runs do."""
    log_odds = CONFIDENCE_INTERCEPT + CONFIDENCE_SLOPE * math.log1p(min(max(energy, 9), MOST_ENERGY))
    return round(1 / (1 + math.exp(-log_odds)), 3)
