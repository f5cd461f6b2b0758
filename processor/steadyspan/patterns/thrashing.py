"""The agent keeps changing things, the changes are accepted, and the same check gives the same bad result."""

from typing import Final

from steadyspan.dialects.step import Step
from steadyspan.kernels.stability import CONFIRMS, FAILS, SAME_RESULT
from steadyspan.patterns.stretches import Costs, History, Rule, Stretch, Words

NAME = "thrashing"
PRECEDENCE = 20
SIGNALS = SAME_RESULT


def _explain(stretch: Stretch, history: History) -> Words:
    tool, outcome = stretch.tool or "a tool", "failure" if stretch.rule is SAME_FAILURE else "result"
    return Words(
        f"{tool} gave the same {outcome} {stretch.count} more times, although the agent made changes in between.",
        f"When changes do not move the result of {tool}, have the agent step back and find the cause, or hand over.",
        f"{tool} has given the same {outcome} {stretch.count} more times after your changes; stop editing, and "
        "find out why they have no effect.",
        "planning.ineffective_plan",
    )


# The first time that a check gives its result is no repeat, so three repeats are four attempts.
SAME_FAILURE: Final = Rule(NAME, _explain, attempts=3, turns=5, costs=Costs(0.05, 0, 0), ends_after=4)
# A check that does not fail may be right not to move, unless the agent keeps rewriting the same text.
SAME_OUTPUT: Final = Rule(NAME, _explain, attempts=3, turns=5, costs=Costs(0.15, 0.25, 0), ends_after=4)


def observe(history: History, step: Step, signals: int) -> None:
    if signals & CONFIRMS:
        return
    rule, readings = SAME_FAILURE if signals & FAILS else SAME_OUTPUT, history.readings
    last = history.stretches.get((rule, readings.outcome))
    _, changes, rewrites, *_ = history.progress()
    _, changes_then, rewrites_then, *_ = last.progress if last else (0, 0, 0)
    if rewrites > rewrites_then or (rule is SAME_FAILURE and changes > changes_then):
        stretch = history.attempt(rule, readings.outcome)
        stretch.cause, stretch.fingerprint = step.cause, step.fingerprint
