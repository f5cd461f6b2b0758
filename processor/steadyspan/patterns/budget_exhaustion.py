"""The budget that the user set is spent."""

from typing import Final

from steadyspan.dialects.step import Step
from steadyspan.kernels.stability import OVER_BUDGET
from steadyspan.patterns.stretches import History, Rule, Stretch, Words

NAME = "budget_exhaustion"
PRECEDENCE = 70
SIGNALS = OVER_BUDGET

_ADVICE: Final = {
    "tokens": "Raise the budget, split the task, or decimate the history.",
    "turns": "Raise the budget, or split the task.",
}


def _explain(stretch: Stretch, history: History) -> Words:
    rules, readings = history.rules, history.readings
    own = (readings.input + readings.output, rules.token_budget), (readings.turns, rules.turn_budget)
    uses = zip(("tokens", "turns") * 2, history.team.use_of_budgets() + own, strict=True)
    unit, (spent, budget) = max(uses, key=lambda use: use[1][0] > use[1][1])
    return Words(
        f"{spent:,} {unit} were spent of a budget of {budget:,}.",
        _ADVICE[unit],
        "The budget is spent; give your best answer now.",
        "unknown",
    )


# A turn takes the run or the agent past its budget.
SPENT: Final = Rule(NAME, _explain, is_limit=True)


def observe(history: History, step: Step, signals: int) -> None:
    history.attempt(SPENT)
