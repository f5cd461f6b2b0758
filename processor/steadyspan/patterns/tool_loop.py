"""Calls bring nothing new."""

from typing import Final

from steadyspan.dialects.step import Step
from steadyspan.kernels.stability import (
    CONFIRMS,
    FAILS,
    FINDS_NOTHING,
    MAY_WAIT,
    OLD_RESULT,
    SAME_RESULT,
    SAME_SIZES,
)
from steadyspan.patterns.stretches import History, Rule, Stretch, Words

NAME = "tool_loop"
PRECEDENCE = 50
SIGNALS = SAME_RESULT | OLD_RESULT | SAME_SIZES | FINDS_NOTHING

SLOW_POLL_SECONDS: Final = 60  # Polls this far apart cost little, and are never a loop.
LEAST_POLL_SECONDS: Final = 5  # Each poll counts as at least this long, so that patience runs out.
LONG_WAIT_POLLS: Final = 20


def _same_call(stretch: Stretch, history: History) -> Words:
    tool = stretch.tool or "a tool"
    return Words(
        f"The same call of {tool} was repeated {stretch.count} times, with the same result.",
        f"Tell the model when {tool} returns what it has already seen, and limit repeated calls.",
        f"You have repeated the same call of {tool} {stretch.count} times and got the same result; "
        "use what you have or try another way.",
        "action.repetition",
    )


def _nothing_new(stretch: Stretch, history: History) -> Words:
    tool = stretch.tool or "a tool"
    return Words(
        f"{stretch.count} calls, beginning with {tool}, brought nothing new.",
        f"Tell the model when {tool} returns what it has already seen, and limit repeated calls.",
        f"{stretch.count} of your calls, beginning with {tool}, brought nothing new; use what "
        "you have or try another way.",
        "action.repetition",
    )


def _same_sizes(stretch: Stretch, history: History) -> Words:
    evidence = (
        f"The token counts of {stretch.count} turns repeated earlier ones exactly, as in a loop of calls."
    )
    nudge = "Your last calls seem to repeat earlier ones; use what you have or try another way."
    return _nothing_new(stretch, history)._replace(evidence=evidence, nudge=nudge)


def _long_wait(stretch: Stretch, history: History) -> Words:
    tool, minutes = stretch.tool or "a tool", f"{stretch.seconds / 60:,.0f} minutes"
    return Words(
        f"{tool} was polled for {minutes} with no change.",
        f"Give the wait on {tool} a deadline, or wait outside the model loop.",
        f"{tool} has not changed in {minutes}; stop waiting and report that.",
        "action.repetition",
    )


# A call is repeated, and gives the same result. Only repeats count, so this takes four calls.
SAME_CALL: Final = Rule(NAME, _same_call, attempts=3, turns=5)
# Any calls bring only what was seen before, or searches for guesses find nothing. An empty search counts for
# half, as it may be part of an audit, unless the agent has lately met an error.
NOTHING_NEW: Final = Rule(NAME, _nothing_new, attempts=6, turns=6)
# Without content, the token counts repeat exactly, in an agent whose counts have varied.
SAME_SIZE: Final = Rule(NAME, _same_sizes, attempts=4, turns=4, ends_after=1, lasts=1)
WAIT: Final = Rule(NAME, _long_wait, attempts=1, turns=1)
# A wait has taken twenty polls, and longer than `patience_seconds`.
LONG_WAIT: Final = Rule(NAME, _long_wait, ends_after=1)


def observe(history: History, step: Step, signals: int) -> None:
    readings = history.readings
    if signals & SAME_SIZES:
        history.attempt(SAME_SIZE, onset=readings.source)
    if signals & FAILS:
        # An old error keeps a stretch going, though errors alone are a storm.
        if (NOTHING_NEW, None) in history.stretches and readings.idle_seconds < SLOW_POLL_SECONDS:
            history.attempt(NOTHING_NEW)
        return
    if signals & MAY_WAIT and _waits(history, step):
        return
    # An audit, or a row of key presses, gets empty answers too. After an error they are a hunt for a way out.
    may_be_work = signals & FINDS_NOTHING and not _has_met_error(history)
    if signals & SAME_RESULT:
        last = history.stretches.get((SAME_CALL, readings.exchange))
        has_worked = last is not None and last.progress[:4] != history.progress()[:4]
        history.attempt(SAME_CALL, readings.exchange, weight=0.25 if may_be_work else 1)
        if signals & CONFIRMS and has_worked:
            return  # Each piece of work may be followed by any number of the same checks.
    if signals & (OLD_RESULT | MAY_WAIT | FINDS_NOTHING):
        onset = None if step.tool else readings.source
        history.attempt(NOTHING_NEW, weight=0.5 if may_be_work else 1, onset=onset)


def _has_met_error(history: History) -> bool:
    now = history.readings.round
    return any(one.cause and not one.has_lapsed(now) for one in history.stretches.values())


def _waits(history: History, step: Step) -> bool:
    """Whether an unchanged answer is part of a wait that has not gone on for too long."""
    readings, settings = history.readings, history.rules.settings
    wait = history.attempt(WAIT)
    wait.score, wait.energy = 1, 0  # It only keeps the time, until any progress ends it.
    wait.count -= step.tool != wait.tool  # A sleep between polls is no poll.
    wait.seconds += max(readings.pause_seconds, LEAST_POLL_SECONDS)
    if wait.seconds <= settings.patience_seconds:
        return True
    if wait.count >= LONG_WAIT_POLLS and step.tool == wait.tool:
        history.attempt(LONG_WAIT).seconds = wait.seconds
    return step.tool in settings.polling_tools or readings.longer_pause_seconds >= SLOW_POLL_SECONDS
