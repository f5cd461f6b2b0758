"""Agents keep passing the same work to one another."""

from typing import Final

from steadyspan.dialects.step import Step
from steadyspan.kernels.stability import HANDED_BACK
from steadyspan.patterns.stretches import Costs, History, Rule, Stretch, Words

NAME = "delegation_loop"
PRECEDENCE = 40
SIGNALS = HANDED_BACK


def _explain(stretch: Stretch, history: History) -> Words:
    return Words(
        f"The same work came back to {history.agent or 'the agent'} {stretch.count} times with nothing new.",
        f"Limit handoffs{f' through {stretch.tool}' if stretch.tool else ''}, and give one agent the last word.",
        "This work keeps being passed back and forth; finish it yourself or say what blocks it.",
        "coordination.delegation",
    )


SAME_WORK: Final = Rule(NAME, _explain, attempts=4, turns=4, costs=Costs(2, 2, 2, 2, 1))


def observe(history: History, step: Step, signals: int) -> None:
    history.attempt(SAME_WORK)
