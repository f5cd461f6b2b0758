"""The model keeps repeating itself, or keeps hitting its length limit."""

from typing import Final

from steadyspan.dialects.step import LENGTH_LIMIT, Step
from steadyspan.kernels.stability import OLD_REPLY, REPLY_CUT_OFF, REPLY_REPEATS
from steadyspan.patterns.stretches import UNMOVED, Costs, History, Rule, Stretch, Words

NAME = "output_loop"
PRECEDENCE = 60
SIGNALS = OLD_REPLY | REPLY_CUT_OFF | REPLY_REPEATS


def _same_reply(stretch: Stretch, history: History) -> Words:
    return Words(
        f"{stretch.count} replies were empty or repeated earlier ones, with nothing new in between.",
        "Stop after a repeated reply, or change the prompt or the note that keeps asking for another.",
        f"{stretch.count} of your replies have said nothing new; do something different or finish.",
        "action.repetition",
    )


def _cut_off(stretch: Stretch, history: History) -> Words:
    return Words(
        f"The model hit its length limit {stretch.count} turns running.",
        "Raise the output limit, or ask for the answer in smaller parts.",
        f"Your last {stretch.count} replies were cut off; give a shorter one.",
        "action.output_format",
    )


def _within_reply(stretch: Stretch, history: History) -> Words:
    return Words(
        "A long reply said the same few words over and over.",
        "Lower the output limit, and change the prompt, the temperature or the repetition penalty.",
        "Your reply repeated the same words over and over; say it once, and take the next step.",
        "action.repetition",
    )


# After a turn without a call, the reply is empty or was said before.
SAME_REPLY: Final = Rule(NAME, _same_reply, attempts=5, turns=5, costs=Costs(3, 3, 3, 3, 1))
# The reply is cut off at the length limit, and is not a new part that the user asked for.
CUT_OFF: Final = Rule(NAME, _cut_off, attempts=6, turns=6, costs=UNMOVED, lasts=1)
# One reply says the same few words until it is cut off. One such reply counts as four attempts.
ENDLESS_REPLY: Final = Rule(NAME, _within_reply, attempts=4, turns=1, costs=Costs(replies=1))
# The same, but the reply ends by itself, so it may be data that is all alike.
REPETITIVE_REPLY: Final = Rule(NAME, _within_reply, costs=Costs(replies=1), ends_after=1)


def observe(history: History, step: Step, signals: int) -> None:
    if signals & REPLY_REPEATS:
        history.attempt(ENDLESS_REPLY if step.flags & LENGTH_LIMIT else REPETITIVE_REPLY, weight=4)
    elif signals & REPLY_CUT_OFF:
        history.attempt(CUT_OFF)
    else:
        history.attempt(SAME_REPLY)
