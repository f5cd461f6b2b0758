"""What each feature in ckernels/agent/candidates.h weighs, and what it says of a turn."""

from typing import Final, NamedTuple

# Log odds that a turn decided the failure. bench/attribution.py fits these and prints them.
WEIGHTS: Final = {
    "opens": -0.73,
    "short": -0.83,
    "calls": 0.47,
    "follows_result": -0.53,
    "takes_over": 0.51,
    "claims": 0.88,
    "guesses": 0.74,
    "unsourced_argument": 1.23,
    "in_answer": 0.93,
    "carried": 2.21,
    "long_in_answer": 1.09,
    "miscalculates": 5.87,
    "misreads": 1.5,
    "first_error": 0.55,
    "unrecovered": 0.25,
    "stays_broken": 1.77,
    "error_returns": 2.8,
    "outage": 2.35,
    "bad_argument": 2.17,
    "malformed": 5.57,
    "starts_loop": 7.14,
    "starts_over": 1.57,
    "leaves_task": 4.0,
    "drops_instruction": 3.0,
    "last": 0.14,
    "stops_after_error": 2.58,
    "hides_error": 3.19,
    "ignores_result": 4.59,
    "ignores_message": 3.85,
    "log_position": -0.4,
}
TRUST: Final = 0.67  # Scales confidence down to how often the first suspect is right on real failures.

# After Who&When Pro (Liu et al.), with the environment added.
_GROUPS: Final = {
    "perception": "misidentification grounding",
    "reasoning": "hallucination inference calculation task_misunderstanding",
    "planning": "ineffective_plan goal_drift",
    "action": "tool_parameters output_format premature_termination repetition",
    "verification": "context_loss inadequate_check",
    "coordination": "delegation communication over_reliance",
    "environment": "tool_failure",
}
ERROR_TYPES: Final = tuple(f"{group}.{name}" for group, names in _GROUPS.items() for name in names.split())


class Explanation(NamedTuple):
    features: str  # All of these must hold.
    error_type: str
    evidence: str


# The first that fits describes a turn.
_EXPLANATIONS: Final = tuple(Explanation(*row) for row in (
    ("passes_back", "coordination.delegation", "From here the agents passed the same work back and forth."),
    ("starts_loop starts_over", "verification.context_loss", "The run began again from its first call."),
    ("miscalculates", "reasoning.calculation", "A sum in this reply does not check."),
    ("malformed", "action.output_format", "The reply was cut off, or its call could not be parsed."),
    ("unrecovered outage", "environment.tool_failure", "{call} met an outage, and never recovered."),
    ("bad_argument", "action.tool_parameters", "{call} failed on an argument that has no source."),
    ("starts_loop", "action.repetition", "From here the turns repeated earlier ones."),
    ("drops_instruction", "coordination.communication", "The handoff left out a value from the task."),
    ("misreads", "perception.misidentification", "A value in this reply has no source but an image."),
    ("carried", "reasoning.hallucination", "A value in the last reply first appeared here, with no source."),
    ("unrecovered misuse", "action.tool_parameters", "{call} refused this call, which was never put right."),
    ("unrecovered", "environment.tool_failure", "{call} failed, and never recovered."),
    ("leaves_task", "planning.goal_drift", "From here the replies share almost no terms with the task."),
    ("claims", "reasoning.hallucination", "This reply gives a value that no message or result holds."),
    ("hides_error", "verification.inadequate_check", "The run ended after an error, with no word of it."),
    ("stops_after_error", "action.premature_termination", "The run stopped straight after an error."),
    ("ignores_result", "action.premature_termination", "The run stopped without using its last result."),
    ("ignores_message", "action.premature_termination", "The run stopped without answering the user."),
    ("in_answer", "reasoning.hallucination", "A name or value in the last reply began here, with no source."),
    ("unsourced_argument", "action.tool_parameters", "{call} was given a value that has no source."),
    ("guesses", "reasoning.inference", "This reply goes by an assumption or by made-up data."),
    ("starts_over", "verification.context_loss", "The run's first call was made again."),
    ("fails", "unknown", "{call} failed here, though a later try worked."),
    ("", "unknown", "No fault shows here; it ranks by its place in the run and the kind of turn that it is."),
))  # fmt: skip


def explain(features: frozenset[str]) -> Explanation:
    """The kind of error that a turn's features point to, and the sentence that says why."""
    return next(row for row in _EXPLANATIONS if features.issuperset(row.features.split()))
