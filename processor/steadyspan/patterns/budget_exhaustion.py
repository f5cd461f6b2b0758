"""The budget that the user set is spent."""

from typing import Final

from steadyspan.dialects.step import Step
from steadyspan.kernels.stability import OVER_BUDGET
from steadyspan.patterns.stretches import History, Rule, Stretch, Words

NAME = "budget_exhaustion"
PRECEDENCE = 70
SIGNALS = OVER_BUDGET


def _explain(stretch: Stretch, history: History) -> Words:
    team, readings = history.team, history.readings
    own = history.rules.settings.token_budget, readings.input + readings.output
    budget, spent = (team.token_budget, team.tokens) if team.tokens > team.token_budget else own
    return Words(
        f"{spent:,} tokens were spent of a budget of {budget:,}.",
        "Raise the budget, split the task, or decimate the history.",
        "The budget is spent; give your best answer now.",
        "unknown",
    )


SPENT: Final = Rule(NAME, _explain, is_limit=True)


def observe(history: History, step: Step, signals: int) -> None:
    history.attempt(SPENT)
