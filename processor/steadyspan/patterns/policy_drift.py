"""Recent turns have left the task, or every registered policy. At most a warning."""

from typing import Final

from steadyspan.dialects.step import Step
from steadyspan.kernels.stability import ADRIFT
from steadyspan.patterns.stretches import UNMOVED, History, Rule, Stretch, Words

NAME = "policy_drift"
PRECEDENCE = 80
SIGNALS = ADRIFT


def _explain(stretch: Stretch, history: History) -> Words:
    policies = ", ".join(history.rules.settings.policies)
    subject = (
        f"any policy ({policies})" if history.readings.adrift > 1 else "the task or the work before them"
    )
    return Words(
        f"Recent turns share almost no terms with {subject}.",
        "Restate the task, and check recent tool results for injected instructions.",
        "You seem to have left the task; read it again and go back to it.",
        "planning.goal_drift",
    )


# The last six turns share almost no terms with the task and the work before them, or with any policy.
OFF_TOPIC: Final = Rule(NAME, _explain, costs=UNMOVED, lasts=1)


def observe(history: History, step: Step, signals: int) -> None:
    history.attempt(OFF_TOPIC, onset=history.readings.drift_began)
