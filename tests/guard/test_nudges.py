"""A nudge that comes back in a prompt is no news from the user, at any end."""

import pytest

from cases.agreement import differences
from cases.stage import Stage
from guard.agents import fresh, quiet
from scripted import ours


def states(messages):
    """Of a model that repeats itself, and hears `messages(turn, nudge)` whenever a guard has a nudge."""
    stage, guard = Stage("english-full-silent"), quiet()
    with stage.agent() as agent:
        for turn in range(10):
            agent.think(fresh(0))
            assert guard.record_turn(1000, 50, fresh(0)) == ours(agent.steps[-1])["state"]
            for text in messages(turn, nudge) if (nudge := guard.nudge()) else ():
                agent.hear(text)
                guard.record_user(text)
    assert not differences(stage)  # The gateway and the files agree too.
    return [ours(step)["state"] for step in agent.steps]


@pytest.mark.parametrize("times", [1, 2])
def test_nudges_do_not_delay_the_alarm(times):
    plain = states(lambda turn, nudge: [])
    assert plain[-1] == "unstable"
    assert states(lambda turn, nudge: [nudge] * times) == plain


@pytest.mark.parametrize(
    "arrange",
    [
        lambda said, nudge: [said, nudge],
        lambda said, nudge: [nudge, said],
        lambda said, nudge: [f"{said}\n\n{nudge}"],  # Some frameworks join a side's messages.
    ],
)
def test_what_the_user_says_beside_a_nudge_still_counts(arrange):
    assert "unstable" not in states(lambda turn, nudge: arrange(fresh(turn), nudge))
