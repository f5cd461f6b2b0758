"""What each feature in ckernels/agent/candidates.h weighs, and what it says of a turn."""

from typing import Final, NamedTuple

# Log odds that a turn decided the failure. bench/attribution.py fits these and prints them.
WEIGHTS: Final = {
    "opens": -0.57,
    "short": -1.06,
    "calls": 0.78,
    "follows_result": -0.85,
    "takes_over": 0.71,
    "claims": 1.4,
    "guesses": 0.94,
    "unsourced_argument": 1.24,
    "in_answer": 1.17,
    "carried": 1.99,
    "long_in_answer": 0.88,
    "miscalculates": 5.98,
    "misreads": 1.5,
    "first_error": 0.18,
    "unrecovered": 0.0,
    "stays_broken": 1.0,
    "error_returns": 2.45,
    "outage": 3.04,
    "own_fault": 0.79,
    "bad_argument": 2.58,
    "malformed": 5.58,
    "starts_loop": 6.95,
    "starts_over": 1.52,
    "leaves_task": 4.5,
    "drops_instruction": 3.0,
    "last": 0.14,
    "stops_after_error": 2.64,
    "hides_error": 3.55,
    "ignores_result": 5.4,
    "ignores_message": 4.07,
    "log_position": -0.32,
}
TRUST: Final = 0.64  # Scales confidence down to how often the first suspect is right on real failures.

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
EXPLANATIONS: Final = tuple(Explanation(*row) for row in (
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
    return next(row for row in EXPLANATIONS if features.issuperset(row.features.split()))
