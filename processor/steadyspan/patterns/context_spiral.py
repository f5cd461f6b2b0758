"""What each turn adds keeps accelerating, or compaction keeps failing to make room."""

from typing import Final

from steadyspan.dialects.step import Step
from steadyspan.kernels.stability import ACCELERATES, NO_ROOM
from steadyspan.patterns.stretches import UNMOVED, History, Rule, Stretch, Words

NAME = "context_spiral"
PRECEDENCE = 30
SIGNALS = ACCELERATES | NO_ROOM

LARGE_SHARE: Final = 0.3  # Of the context. Smaller additions do little harm, so they need two more rises.


def _growth(stretch: Stretch, history: History) -> Words:
    growth = history.readings.growth
    return Words(
        f"What each turn adds has grown {growth.accelerations} turns running, to {growth.added:,.0f} tokens.",
        f"Cap the size of what {stretch.tool or 'each turn'} adds, or decimate the history.",
        "Each step adds more to your context than the last; ask for less at a time.",
        "planning.ineffective_plan",
    )


def _no_room(stretch: Stretch, history: History) -> Words:
    return Words(
        f"The context filled up {stretch.count} times running, and compaction made no lasting room.",
        "Compact further, or keep large results out of the history.",
        "Your context keeps filling up; ask for smaller pieces and summarize what you have.",
        "verification.context_loss",
    )


# A turn adds 1.5 times as much as the last. New material is what drives a spiral, so it cancels nothing.
# It takes eight such turns while they add under 30% of the context.
GROWTH: Final = Rule(NAME, _growth, attempts=6, turns=6, costs=UNMOVED, lasts=1)
# The context overflows, or is compacted and stays full, within a few turns of the last time.
FULL: Final = Rule(NAME, _no_room, attempts=6, turns=6, costs=UNMOVED, lasts=4)


def observe(history: History, step: Step, signals: int) -> None:
    readings = history.readings
    if signals & NO_ROOM:
        history.attempt(FULL)
    else:
        growth, stretch = readings.growth, history.attempt(GROWTH, onset=readings.rise_began)
        rises = growth.accelerations
        stretch.score = (
            rises if growth.added >= LARGE_SHARE * growth.context else max(min(rises, 5), rises - 2)
        )
        stretch.rate()
