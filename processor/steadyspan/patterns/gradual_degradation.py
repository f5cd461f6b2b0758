"""The share of new material in each turn has long been low, or falling. At most a warning."""

from typing import Final

from steadyspan.dialects.step import Step
from steadyspan.kernels.stability import LOW_YIELD
from steadyspan.patterns.stretches import UNMOVED, History, Rule, Stretch, Words

NAME = "gradual_degradation"
PRECEDENCE = 100
SIGNALS = LOW_YIELD

LOW_TURNS: Final = 18
FALLS_IN_32: Final = 27
FALLEN_TO: Final = 0.66  # Of its best yield.


def _explain(stretch: Stretch, history: History) -> Words:
    return Words(
        "The share of new material in each turn has been falling, or low, for a long stretch.",
        "Decimate the history, or have the agent sum up and plan again.",
        "You are finding less and less; sum up what you know and plan again.",
        "planning.ineffective_plan",
    )


# The share of new words in a turn has been far below its best for 18 turns, or has fallen in 27 of 32.
DECLINE: Final = Rule(NAME, _explain, costs=UNMOVED, lasts=1)


def observe(history: History, step: Step, signals: int) -> None:
    readings = history.readings
    is_sliding = (
        readings.falls.bit_count() >= FALLS_IN_32 and readings.yield_now < FALLEN_TO * readings.best_yield
    )
    if is_sliding or readings.low_turns >= LOW_TURNS:
        history.attempt(DECLINE, onset=readings.decline_began)
