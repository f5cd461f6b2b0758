"""The agent keeps changing things, the changes are accepted, and the same check gives the same bad result."""

from typing import Final

from steadyspan.dialects.step import GENERIC_ERROR, NO_OUTPUT, Step
from steadyspan.kernels.stability import CONFIRMS, FAILS, OTHER_WORDS, SAME_RESULT
from steadyspan.patterns.stretches import Costs, History, Rule, Stretch, Words

NAME = "thrashing"
PRECEDENCE = 20
SIGNALS = SAME_RESULT | FAILS

CHECK_CAUSES: Final = ("check_failed", "other")  # Failures that a change might mend.


def _explain(stretch: Stretch, history: History) -> Words:
    tool, times = stretch.tool or "a tool", f"{stretch.count} times"
    seen = (
        f"failed {times} in the same way" if stretch.rule is SAME_FAILURE else f"repeated its result {times}"
    )
    return Words(
        f"{tool} {seen}, although the agent made changes in between.",
        f"When changes do not move the result of {tool}, have the agent step back, or hand over.",
        f"{tool} has {seen} in spite of your changes; stop editing, and find out why they have no effect.",
        "planning.ineffective_plan",
    )


# A check fails in the same way, with accepted changes in between. Reading between edits is part of the same
# effort, so it cancels little.
SAME_FAILURE: Final = Rule(NAME, _explain, attempts=4, turns=6, costs=Costs(0.1, 0, 0), ends_after=4)
# A check that does not fail repeats its output, while the agent keeps rewriting the same text. Without such
# rewrites it may be right not to move. Only repeats count, so this takes four checks.
SAME_OUTPUT: Final = Rule(NAME, _explain, attempts=3, turns=5, costs=Costs(0.15, 0.25, 0), ends_after=4)


def observe(history: History, step: Step, signals: int) -> None:
    if not (signals & (FAILS | CONFIRMS) or step.flags & NO_OUTPUT):
        rule, key = SAME_OUTPUT, history.readings.exchange
    elif signals & FAILS and step.cause in CHECK_CAUSES and not step.flags & GENERIC_ERROR:
        rule, key = SAME_FAILURE, step.fingerprint
    else:
        return
    last, now = history.stretches.get((rule, key)), history.progress()
    if last is None:
        counts = rule is SAME_FAILURE or now.rewrites > 0
    elif signals & OTHER_WORDS:  # A fingerprint leaves out names, and another name is another failure.
        counts = False
    else:
        counts = now.rewrites > last.progress.rewrites
        counts |= rule is SAME_FAILURE and now.changes > last.progress.changes
    if counts:
        stretch = history.attempt(rule, key)
        stretch.cause, stretch.fingerprint = step.cause, step.fingerprint
    elif last:  # It is no attempt, but the evidence tells of every time.
        last.count += 1
