"""The agent keeps changing things, the changes are accepted, and the same check gives the same bad result."""

from typing import Final

from steadyspan.dialects.step import GENERIC_ERROR, Step
from steadyspan.kernels.stability import CONFIRMS, FAILS, OTHER_WORDS, SAME_RESULT
from steadyspan.patterns.stretches import Costs, History, Rule, Stretch, Words

NAME = "thrashing"
PRECEDENCE = 20
SIGNALS = SAME_RESULT | FAILS


_ADVICE: Final = "When changes do not move the result of {}, have the agent step back and find the cause, or hand over."


def _explain(stretch: Stretch, history: History) -> Words:
    tool, count = stretch.tool or "a tool", stretch.count
    seen = f"failed {count} times in the same way" if stretch.rule is SAME_FAILURE else f"repeated its result {count} times"
    return Words(
        f"{tool} {seen}, although the agent made changes in between.",
        _ADVICE.format(tool),
        f"{tool} has {seen} in spite of your changes; stop editing, and find out why they have no effect.",
        "planning.ineffective_plan",
    )



SAME_FAILURE: Final = Rule(NAME, _explain, attempts=4, turns=6, costs=Costs(0.1, 0, 0), ends_after=4)
# A check that does not fail may be right not to move, unless the agent keeps rewriting the same text.
SAME_OUTPUT: Final = Rule(NAME, _explain, attempts=3, turns=5, costs=Costs(0.15, 0.25, 0), ends_after=4)


def observe(history: History, step: Step, signals: int) -> None:
    if not signals & FAILS:
        rule, key = SAME_OUTPUT, history.readings.exchange
    elif step.cause in ("check_failed", "other") and not step.flags & GENERIC_ERROR:
        rule, key = SAME_FAILURE, step.fingerprint
    else:
        return
    last = history.stretches.get((rule, key))
    if last and signals & OTHER_WORDS:  # A fingerprint leaves out names, and another name is another failure.
        return
    _, changes, rewrites, *_ = history.progress()
    _, changes_then, rewrites_then, *_ = last.progress if last else (0, -1, 0)
    has_changed = rewrites > rewrites_then or (rule is SAME_FAILURE and changes > changes_then)
    if has_changed and not signals & CONFIRMS:
        stretch = history.attempt(rule, key)
        stretch.cause, stretch.fingerprint = step.cause, step.fingerprint
