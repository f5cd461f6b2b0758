"""The context multiplies within the first turns, to a size that is large in itself. At most a warning."""

from typing import Final

from steadyspan.dialects.step import Step
from steadyspan.kernels.stability import JUMPS
from steadyspan.patterns.stretches import UNMOVED, History, Rule, Stretch, Words

NAME = "early_explosion"
PRECEDENCE = 90
SIGNALS = JUMPS

TURNS: Final = 3
FACTOR: Final = 5
LARGE_CONTEXT: Final = 40_000


def _explain(stretch: Stretch, history: History) -> Words:
    growth = history.readings.growth
    return Words(
        f"The context grew from {growth.first:,.0f} to {growth.context:,.0f} tokens within three turns.",
        f"Page or trim what {stretch.tool or 'the first turns'} put in the context.",
        "Your context is already large; ask for smaller pieces.",
        "planning.ineffective_plan",
    )


# The context grows fivefold within the first three turns, to 40,000 tokens or more.
EXPLODED: Final = Rule(NAME, _explain, costs=UNMOVED, lasts=1)


def observe(history: History, step: Step, signals: int) -> None:
    readings = history.readings
    if readings.turns <= TURNS and readings.growth.context >= max(
        LARGE_CONTEXT, FACTOR * readings.growth.first
    ):
        history.attempt(EXPLODED, onset=readings.source)
