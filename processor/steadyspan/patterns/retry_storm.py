"""Tool or model calls keep failing in the same way."""

from typing import Final, NamedTuple

from steadyspan.dialects.step import GENERIC_ERROR, Step
from steadyspan.kernels.stability import (
    FAILS,
    FINDS_NOTHING,
    OLD_RESULT,
    REFUSED,
    SAME_CALL,
    SAME_RESULT,
    SHOWS_NEWS,
)
from steadyspan.patterns.stretches import Costs, History, Rule, Stretch, Words
from steadyspan.patterns.thrashing import CHECK_CAUSES

NAME = "retry_storm"
PRECEDENCE = 10
SIGNALS = FAILS | SAME_CALL | REFUSED

BACKOFF_SECONDS: Final = 60  # A retry after this long a pause counts for a quarter, if the error can pass.
PASSING_CAUSES: Final = ("rate_limit", "unavailable", "timeout")


class Advice(NamedTuple):
    kind: str  # Of error.
    suggestion: str
    nudge: str
    error_type: str


_OUTSIDE, _OWN, _PLAN = "environment.tool_failure", "action.tool_parameters", "planning.ineffective_plan"
_BACK_OFF: Final = "Add backoff to {tool}, with a retry limit."
_OTHER: Final = Advice(
    "", "Limit the retries of {tool}, and fix the cause of its error.", "try another way", _OUTSIDE
)
ADVICE: Final[dict[str | None, Advice]] = {
    "rate_limit": Advice("too many requests", _BACK_OFF, "wait before you try again", _OUTSIDE),
    "unavailable": Advice(
        "the service is unavailable", _BACK_OFF, "try another way, or report that", _OUTSIDE
    ),
    "timeout": Advice(
        "it timed out",
        "Give {tool} a longer time limit, or have the agent make a smaller call or run it in the background.",
        "make a smaller call, or try another way",
        _OUTSIDE,
    ),
    "permission": Advice(
        "permission was denied",
        "Give the agent the credentials or access that {tool} needs, and tell it not to retry a denial.",
        "retrying will not help, so report what access you need",
        _OUTSIDE,
    ),
    "missing_dependency": Advice(
        "a program or package is missing",
        "Install the program or package that {tool} lacks in the agent's environment.",
        "install it, or work without it",
        _OUTSIDE,
    ),
    "not_found": Advice(
        "what it named does not exist",
        "Let the agent list or search for what exists before it calls {tool}.",
        "stop guessing, and list or search for what exists",
        _OWN,
    ),
    "invalid_input": Advice(
        "the call is not valid",
        "Make the description and the error message of {tool} say what a valid call looks like.",
        "read the error, and write the call differently",
        _OWN,
    ),
    "rejected": Advice(
        "a rule or the state forbids it",
        "Tell the model the rule by which {tool} refuses this call.",
        "do something else, or explain why you cannot",
        _PLAN,
    ),
    "check_failed": Advice(
        "the code that it ran failed",
        "Have the agent step back or hand over when {tool} fails again in the same way.",
        "running it again will not help, so find the cause first",
        _PLAN,
    ),
    "context_overflow": Advice(
        "the prompt is too long",
        "Compact or decimate the history before {tool} is tried again.",
        "ask for less at a time",
        "verification.context_loss",
    ),
}


def _explain(stretch: Stretch, history: History, culprit: str = "the model call") -> Words:
    tool, advice = stretch.tool or ("a tool" if stretch.call else culprit), ADVICE.get(stretch.cause, _OTHER)
    seen = f"failed {stretch.count} times" + ("" if stretch.is_generic else " with the same error")
    seen += f" ({advice.kind})" if advice.kind else ""
    return Words(
        f"{tool} {seen}.",
        advice.suggestion.format(tool=tool),
        f"{tool} has {seen}; {advice.nudge}.",
        advice.error_type,
    )


def _refused(stretch: Stretch, history: History) -> Words:
    if stretch.cause != "invalid_input":
        words = _explain(stretch, history, "what the model wrote")
        return words._replace(evidence=f"{stretch.count} replies were answered with the same error.")
    return Words(
        f"{stretch.count} replies were refused as not valid.",
        "Show the model what a valid reply looks like, and limit the retries after a refusal.",
        f"{stretch.count} of your replies were refused as not valid; read the error, and follow it.",
        "action.output_format",
    )


def _is_corrected(stretch: Stretch, step: Step, signals: int) -> bool:
    """Whether a tool that kept refusing its arguments has now taken some, and given something new."""
    stalls = signals & (FAILS | SAME_RESULT | OLD_RESULT | FINDS_NOTHING)
    return (
        stretch.cause == "invalid_input"
        and step.tool is not None
        and step.tool == stretch.tool
        and not stalls
    )


# A tool or the model fails with the same fingerprint. An error that comes with each new item is friction, so
# each step of progress cancels an attempt.
SAME_ERROR: Final = Rule(NAME, _explain, attempts=4, turns=6, is_ended_by=_is_corrected)
# A validator or a harness answers the reply with an error.
REFUSED_REPLY: Final = Rule(NAME, _refused, attempts=6, turns=6, costs=Costs(3, 3, 3, 3), ends_after=1)


def observe(history: History, step: Step, signals: int) -> None:
    if signals & REFUSED and step.complaint:
        cause, fingerprint = step.complaint
        # A validator names other faults in each draft, and the draft is refused all the same.
        stretch = history.attempt(REFUSED_REPLY, cause if cause == "invalid_input" else fingerprint)
        stretch.cause, stretch.fingerprint = step.complaint
    if not signals & FAILS:
        history.end(SAME_ERROR)
    elif not signals & SHOWS_NEWS:
        may_pass = step.cause in PASSING_CAUSES or step.flags & GENERIC_ERROR
        is_patient = may_pass and history.readings.idle_seconds >= BACKOFF_SECONDS
        weight = 0.25 if is_patient or step.tool in history.rules.settings.polling_tools else 1
        key = step.tool, step.fingerprint  # The fingerprint lacks the tool if the result came alone.
        stretch = history.attempt(SAME_ERROR, key, weight=weight, costs=_costs(step, signals))
        stretch.cause, stretch.fingerprint = step.cause, step.fingerprint
        stretch.is_generic = bool(step.flags & GENERIC_ERROR)


def _costs(step: Step, signals: int) -> Costs | None:
    """The more exactly a failure repeats, the less that happened in between excuses it."""
    if step.cause == "timeout":  # The call may have worked, and the progress be its doing.
        return None
    if signals & SAME_CALL and not step.flags & GENERIC_ERROR:
        changes = 1 if step.cause in CHECK_CAUSES else 0.1  # A check of new changes is for `thrashing`.
        return Costs(results=0.5, changes=changes, rewrites=changes, messages=0.1)
    return Costs(messages=0.25) if signals & OLD_RESULT or step.arguments is None else None
