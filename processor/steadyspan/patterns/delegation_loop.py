"""Agents keep passing the same work to one another."""

from typing import Final

from steadyspan.dialects.step import Step
from steadyspan.kernels.stability import HANDED_BACK, NESTED, PLEASANTRY
from steadyspan.patterns.stretches import Costs, History, Rule, Stretch, Words

NAME = "delegation_loop"
PRECEDENCE = 40
SIGNALS = HANDED_BACK | NESTED | PLEASANTRY


def _explain(stretch: Stretch, history: History) -> Words:
    through = f" through {stretch.tool}" if stretch.tool else ""
    return Words(
        f"The same work came back to {history.agent or 'the agent'} {stretch.count} times with nothing new.",
        f"Limit handoffs{through}, and give one agent the last word.",
        "This work keeps being passed back and forth; finish it yourself or say what blocks it.",
        "coordination.delegation",
    )


def _only_thanks(stretch: Stretch, history: History) -> Words:
    return Words(
        f"{stretch.score:.0f} of the latest replies thanked or agreed with another agent, and added little.",
        "End the conversation once the answer is given, and give one agent the last word.",
        "The others are only thanking and agreeing; give the final answer and end the conversation.",
        "coordination.delegation",
    )


def _nested(stretch: Stretch, history: History) -> Words:
    return Words(
        f"{history.agent or 'The agent'} was given its own task {stretch.count} times, each within the last.",
        "Limit how deep agents may nest, and do not let a sub-agent start a copy of itself.",
        "This task keeps being passed down unchanged; do it yourself.",
        "coordination.delegation",
    )


# An agent is given its own task, within a call that it is waiting for.
OWN_TASK: Final = Rule(NAME, _nested, attempts=4, turns=4, costs=Costs(0.25, 0.25, 0.25, 0))
# Agents only thank or agree with one another.
THANKS: Final = Rule(NAME, _only_thanks, attempts=6, turns=2, costs=Costs(9, 9, 9, 0, 0), ends_after=1)
# The work comes back from another agent, and neither has brought anything new.
SAME_WORK: Final = Rule(NAME, _explain, attempts=4, turns=4, costs=Costs(2, 2, 2, 2, 1))


def observe(history: History, step: Step, signals: int) -> None:
    if signals & NESTED:
        history.attempt(OWN_TASK)
    elif signals & HANDED_BACK:
        history.attempt(SAME_WORK)
    else:  # The replies of all the agents count, as each has only its share of the turns.
        stretch = history.attempt(THANKS)
        stretch.score = history.team.pleasantries
        stretch.rate()
