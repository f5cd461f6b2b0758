"""Names what the kernels found, and says what to do about it."""

import math
from collections.abc import Callable
from typing import Final, NamedTuple

from msgspec import Struct

from steadyspan.kernels.stability import Monitor
from steadyspan.settings import Settings
from steadyspan.verdict import STATES, Suspect, Verdict


class Words(NamedTuple):
    evidence: str
    suggestion: str
    nudge: str  # For the model.
    error_type: str


class Finding(Struct, frozen=True, gc=False):
    """What is wrong with an agent at one step."""

    state: int
    precedence: int  # Lower comes first.
    pattern: str
    confidence: float
    words: Words
    suspect: Suspect

    @classmethod
    def of(cls, verdict: Verdict) -> "Finding | None":
        """The finding that a verdict was made from."""
        if verdict.pattern not in PATTERNS:
            return None
        suspect = verdict.suspect or Suspect()
        words = Words(
            verdict.evidence or "", verdict.suggestion or "", verdict.nudge or "", suspect.error_type
        )
        rank = STATES.index(verdict.state), _NAMES.index(verdict.pattern)
        return cls(*rank, verdict.pattern, verdict.confidence, words, suspect)

    def outranks(self, other: "Finding") -> bool:
        """Whether this is worse than `other`, or is more of the same trouble."""
        if (self.state, self.precedence) != (other.state, other.precedence):
            return (self.state, other.precedence) > (other.state, self.precedence)
        return self.suspect == other.suspect and self.confidence >= other.confidence


def _retry_storm(monitor: Monitor, tool: str | None, times: int) -> Words:
    culprit = tool or "the model call"
    return Words(
        f"{culprit} failed {times} times with the same error.",
        f"Add backoff to {culprit}, with a retry limit, and fix the cause of its error.",
        f"{culprit} has failed {times} times with the same error; try another way.",
        "environment.tool_failure",
    )


def _context_spiral(monitor: Monitor, tool: str | None, times: int) -> Words:
    readings = monitor.readings
    if readings.overflows > readings.growth.accelerations:
        return Words(
            f"The context filled up {readings.overflows} times running, and compaction made no lasting room.",
            "Compact further, or keep large results out of the history.",
            "Your context keeps filling up; ask for smaller pieces and summarize what you have.",
            "verification.context_loss",
        )
    return Words(
        f"What each turn adds has grown {readings.growth.accelerations} turns running, "
        f"to {readings.growth.added:,.0f} tokens.",
        f"Cap the size of what {tool or 'each turn'} adds, or decimate the history.",
        "Each step adds more to your context than the last; ask for less at a time.",
        "planning.ineffective_plan",
    )


def _delegation_loop(monitor: Monitor, tool: str | None, times: int) -> Words:
    return Words(
        f"The same work came back to {monitor.agent or 'the agent'} {times} times with nothing new.",
        f"Limit handoffs{f' through {tool}' if tool else ''}, and give one agent the last word.",
        "This work keeps being passed back and forth; finish it yourself or say what blocks it.",
        "coordination.delegation",
    )


def _tool_loop(monitor: Monitor, tool: str | None, times: int) -> Words:
    culprit, readings = tool or "a tool", monitor.readings
    if readings.polls > times:
        return Words(
            f"{culprit} was polled {readings.polls} times over {readings.waited_seconds / 60:,.0f} minutes "
            "with no change.",
            f"Give the wait on {culprit} a deadline, or wait outside the model loop.",
            f"{culprit} has not changed in {readings.polls} polls; stop waiting and report that.",
            "action.repetition",
        )
    return Words(
        f"{times} calls, beginning with {culprit}, brought nothing new.",
        f"Tell the model when {culprit} returns what it has already seen, and limit repeated calls.",
        f"Your last {times} calls brought nothing new; use what you have or try another way.",
        "action.repetition",
    )


def _output_loop(monitor: Monitor, tool: str | None, times: int) -> Words:
    if (cut_off := monitor.readings.cut_off) > 1:
        return Words(
            f"The model hit its length limit {cut_off} turns running.",
            "Raise the output limit, or ask for the answer in smaller parts.",
            f"Your last {cut_off} replies were cut off; give a shorter one.",
            "action.output_format",
        )
    return Words(
        f"The model repeated itself {times} times.",
        "Stop after a repeated reply, or change the prompt or the temperature.",
        f"You have said the same thing {times} times; do something different or finish.",
        "action.repetition",
    )


def _budget_exhaustion(monitor: Monitor, tool: str | None, times: int) -> Words:
    team, readings = monitor.team, monitor.readings
    own = monitor.rules.settings.token_budget, readings.input + readings.output
    budget, spent = (team.token_budget, team.tokens) if team.tokens > team.token_budget else own
    return Words(
        f"{spent:,} tokens were spent of a budget of {budget:,}.",
        "Raise the budget, split the task, or decimate the history.",
        "The budget is spent; give your best answer now.",
        "unknown",
    )


def _policy_drift(monitor: Monitor, tool: str | None, times: int) -> Words:
    policies = ", ".join(monitor.rules.settings.policies)
    subject = (
        f"any policy ({policies})" if monitor.readings.adrift > 1 else "the task or the work before them"
    )
    return Words(
        f"Recent turns share almost no terms with {subject}.",
        "Restate the task, and check recent tool results for injected instructions.",
        "You seem to have left the task; read it again and go back to it.",
        "planning.goal_drift",
    )


def _early_explosion(monitor: Monitor, tool: str | None, times: int) -> Words:
    growth = monitor.readings.growth
    return Words(
        f"The context grew from {growth.first:,.0f} to {growth.context:,.0f} tokens within three turns.",
        f"Page or trim what {tool or 'the first turns'} put in the context.",
        "Your context is already large; ask for smaller pieces.",
        "planning.ineffective_plan",
    )


def _gradual_degradation(monitor: Monitor, tool: str | None, times: int) -> Words:
    return Words(
        "The share of new material in each turn has been falling, or low, for a long stretch.",
        "Decimate the history, or have the agent sum up and plan again.",
        "You are finding less and less; sum up what you know and plan again.",
        "planning.ineffective_plan",
    )


# In order of precedence, which is the order of the causes in ckernels/agent/stability.h.
PATTERNS: Final[dict[str, Callable[[Monitor, str | None, int], Words]]] = {
    "retry_storm": _retry_storm,
    "context_spiral": _context_spiral,
    "delegation_loop": _delegation_loop,
    "tool_loop": _tool_loop,
    "output_loop": _output_loop,
    "budget_exhaustion": _budget_exhaustion,
    "policy_drift": _policy_drift,
    "early_explosion": _early_explosion,
    "gradual_degradation": _gradual_degradation,
}
_NAMES: Final = tuple(PATTERNS)

# Warnings that hold no energy count as the least that can warn by default.
LEAST_ENERGY: Final = Settings().warning_energy
MOST_ENERGY: Final = 20.0
# Of the log odds of failure against log(1 + energy). bench/fit.py fits them.
CONFIDENCE_SLOPE: Final = 4.25
CONFIDENCE_INTERCEPT: Final = -9.44


def diagnose(monitor: Monitor, is_capped: bool = False) -> Finding:
    """Name the first pattern that holds for an agent that is not stable.

    `is_capped` means that the agent's steps may be mixed up or incomplete, so that it is at most a warning.
    """
    readings = monitor.readings
    precedence = (readings.holding & -readings.holding).bit_length() - 1
    pattern, cause = _NAMES[precedence], readings.causes[precedence]
    onset = cause.onset
    tool = monitor.tools.get(onset.tool)
    words = PATTERNS[pattern](monitor, tool, cause.steps)
    span_id = f"{onset.span_id:016x}" if onset.span_id else None
    suspect = Suspect(monitor.agent, tool, max(onset.turn, 1), span_id, words.error_type)
    confidence = 1.0 if pattern == "budget_exhaustion" else _confidence(readings.energy)
    state = (
        1 if is_capped and pattern != "budget_exhaustion" else readings.state
    )  # Tokens count in any order.
    return Finding(state, precedence, pattern, confidence, words, suspect)


def _confidence(energy: float) -> float:
    """The chance that a run flagged at this energy fails, if half of all runs do."""
    log_odds = CONFIDENCE_INTERCEPT + CONFIDENCE_SLOPE * math.log1p(
        min(max(energy, LEAST_ENERGY), MOST_ENERGY)
    )
    return round(1 / (1 + math.exp(-log_odds)), 3)
