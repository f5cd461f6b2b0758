"""Tool or model calls keep failing in the same way."""

from typing import Final, NamedTuple

from steadyspan.dialects.step import GENERIC_ERROR, Step
from steadyspan.kernels.stability import FAILS, OLD_RESULT, REFUSED, SAME_CALL, SHOWS_NEWS
from steadyspan.patterns.stretches import Costs, History, Rule, Stretch, Words

NAME = "retry_storm"
PRECEDENCE = 10
SIGNALS = FAILS | SAME_CALL | REFUSED

BACKOFF_SECONDS: Final = 60  # A retry after this long a pause counts for a quarter.


class Advice(NamedTuple):
    kind: str  # Of error, in words that follow "with".
    suggestion: str
    nudge: str
    error_type: str


_OUTSIDE, _OWN, _PLAN = "environment.tool_failure", "action.tool_parameters", "planning.ineffective_plan"
_BACK_OFF: Final = "Add backoff to {tool}, with a retry limit."
ADVICE: Final = {
    "rate_limit": Advice("the same rate limit error", _BACK_OFF, "wait before you try again", _OUTSIDE),
    "unavailable": Advice(
        "the same error, that its service is unavailable", _BACK_OFF, "try another way, or report that", _OUTSIDE
    ),
    "timeout": Advice(
        "the same timeout",
        "Give {tool} a longer time limit, or have the agent make a smaller call or run it in the background.",
        "make a smaller call, or try another way",
        _OUTSIDE,
    ),
    "permission": Advice(
        "the same permission error",
        "Give the agent the credentials or access that {tool} needs, and tell it not to retry a denial.",
        "retrying will not help, so report what access you need",
        _OUTSIDE,
    ),
    "missing_dependency": Advice(
        "the same error, that a program or package is missing",
        "Install the program or package that {tool} lacks in the agent's environment.",
        "install it, or work without it",
        _OUTSIDE,
    ),
    "not_found": Advice(
        "the same error, that what it named does not exist",
        "Let the agent list or search for what exists before it calls {tool}.",
        "stop guessing, and list or search for what exists",
        _OWN,
    ),
    "invalid_input": Advice(
        "the same error, that the call is not valid",
        "Make the description and the error message of {tool} say what a valid call looks like.",
        "read the error, and write the call differently",
        _OWN,
    ),
    "rejected": Advice(
        "the same refusal",
        "Tell the model the rule by which {tool} refuses this call.",
        "a rule forbids this call, so do something else or explain why you cannot",
        _PLAN,
    ),
    "check_failed": Advice(
        "the same failure of the code that it ran",
        "Have the agent step back or hand over when {tool} fails again in the same way.",
        "running it again will not help, so find the cause first",
        _PLAN,
    ),
    "context_overflow": Advice(
        "the same error, that the prompt is too long",
        "Compact or decimate the history before {tool} is tried again.",
        "ask for less at a time",
        "verification.context_loss",
    ),
    "other": Advice(
        "the same error",
        "Limit the retries of {tool}, and fix the cause of its error.",
        "try another way",
        _OUTSIDE,
    ),
}


def _explain(stretch: Stretch, history: History, culprit: str = "the model call") -> Words:
    tool, advice = stretch.tool or culprit, ADVICE.get(stretch.cause or "", ADVICE["other"])
    return Words(
        f"{tool} failed {stretch.count} times with {advice.kind}.",
        advice.suggestion.format(tool=tool),
        f"{tool} has failed {stretch.count} times with {advice.kind}; {advice.nudge}.",
        advice.error_type,
    )


def _refused(stretch: Stretch, history: History) -> Words:
    if stretch.cause != "invalid_input":
        words = _explain(stretch, history, "what the model wrote")
        return words._replace(evidence=f"{stretch.count} replies were answered with the same error.")
    return Words(
        f"{stretch.count} replies were refused as not valid.",
        "Show the model what a valid reply looks like, and limit the retries after a refusal.",
        f"{stretch.count} of your replies have been refused as not valid; read the error, and change the format.",
        "action.output_format",
    )


REFUSED_REPLY: Final = Rule(NAME, _refused, attempts=6, turns=6, costs=Costs(3, 3, 3, 3), ends_after=1)
# An error that comes with each new item is friction, so any progress cancels an attempt with new arguments.
SAME_ERROR: Final = Rule(NAME, _explain, attempts=4, turns=6, costs=Costs())
# The very same call is a retry even after other work,
_RETRY: Final = Costs(results=0.25, changes=0.1, rewrites=0.1, messages=0.1)
# unless it checks the agent's own changes. That is `thrashing`.
_RECHECK: Final = Costs(results=0.25, messages=0.1)


def observe(history: History, step: Step, signals: int) -> None:
    if signals & REFUSED and step.complaint:
        cause, fingerprint = step.complaint
        # A validator names other faults in each draft, and the draft is refused all the same.
        stretch = history.attempt(REFUSED_REPLY, cause if cause == "invalid_input" else fingerprint)
        stretch.cause, stretch.fingerprint = step.complaint
    if not signals & FAILS:
        history.end(SAME_ERROR)
        return
    if signals & SHOWS_NEWS:
        return
    costs = None
    if signals & SAME_CALL and not step.flags & GENERIC_ERROR:
        costs = _RECHECK if step.cause in ("check_failed", "other", None) else _RETRY
    elif signals & OLD_RESULT or step.arguments is None:
        costs = Costs(messages=0.25)
    is_patient = history.readings.idle_seconds >= BACKOFF_SECONDS
    is_patient |= step.tool in history.rules.settings.polling_tools
    key = step.fingerprint or step.tool  # A step from an old state file has no fingerprint.
    stretch = history.attempt(SAME_ERROR, key, weight=0.25 if is_patient else 1, costs=costs)
    stretch.cause, stretch.fingerprint = step.cause, step.fingerprint
