"""The stability kernel's growth ratio and energy, and the agreement of all vector paths."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyspan import Settings
from steadyspan.dialects.step import MODEL, TOOL, Step
from steadyspan.kernels import VECTOR_PATH
from steadyspan.kernels.stability import Meter, Rules, Team
from steadyspan.kernels.text import digest
from steadyspan.runs.sequence import Sequence

TEXTS = st.sampled_from([b"", *map(digest, ["ok", "Error: denied", "pending", "a long page of text " * 20])])
STEPS = st.lists(st.tuples(st.integers(0, 10**8), st.integers(0, 10**4), TEXTS, TEXTS, TEXTS), max_size=60)


def monitor(meter=None):
    return Sequence(None, Rules(Settings()), Team(Settings(), meter or Meter()), Step(MODEL))


def play(agent, steps):
    """Its steps have an error and no outcome, as those in the first release's state files do."""
    for number, (input_tokens, output_tokens, error, arguments, result) in enumerate(steps, 1):
        now = agent.readings.turns * 10**9
        agent.model_step(Step(MODEL, input_tokens, output_tokens, output=arguments), number, now, now, 0)
        call = Step(TOOL, tool="run", error=error or None, arguments=arguments, result=result)
        state = agent.tool_step(call, number, now, now + 10**8, 0)
        yield state, agent.readings.energy, agent.take_waste()[1] if state else 0


@given(st.integers(100, 10**5), st.integers(1, 5000))
def test_steady_growth_has_a_ratio_of_one_and_no_energy(start, step):
    readings = (agent := monitor()).readings
    states = [agent.model_step(Step(MODEL, start + turn * step, 50), 1, 0, 0, 0) for turn in range(300)]
    assert (set(states), readings.energy, readings.growth_ratio) == ({0}, 0, pytest.approx(1))


def test_the_baseline_moves_after_a_jump_and_after_compaction():
    agent, ratios = monitor(), []
    for context in (1000, 1100, 1200, 6500, 6600, 6700, 2000, 2100):
        agent.turn(1, context, 50, 0, b"", b"")
        ratios.append(agent.readings.growth_ratio)
    assert ratios[2:] == pytest.approx([1, 5, 1, 1, 0.3, 1], abs=0.03)


@given(STEPS)
def test_energy_and_waste_stay_in_bounds(steps):
    agent, waste = monitor(), 0
    for state, energy, wasted in play(agent, steps):
        assert energy >= (Settings().unstable_energy if state == 2 else 0)
        waste += wasted
        assert 0 <= wasted <= waste <= agent.readings.input + agent.readings.output


@given(STEPS, STEPS)
def test_a_fork_goes_on_as_the_original_would_and_leaves_it_alone(before, after):
    agent = monitor()
    list(play(agent, before))
    assert list(play(agent.fork(agent.team.copy()), after)) == list(play(agent, after))


@given(STEPS)
def test_new_results_bring_any_agent_back(steps):
    agent = monitor()
    list(play(agent, steps))
    pages = [" ".join(f"w{page}x{word}" for word in range(60)) for page in range(30)]
    *_, (state, _, _) = play(agent, [(1000, 50, b"", digest(page[:9]), digest(page)) for page in pages])
    assert state == 0


def test_an_agent_starts_small_grows_to_a_cap_and_gives_its_bytes_back():
    agent, sizes = monitor(meter := Meter()), [meter.bytes]
    for turn in range(100):
        page = digest(" ".join(f"w{turn}x{word}" for word in range(200)))
        agent.turn(turn, 1000, 50, 0, page, page)
        sizes.append(meter.bytes)
    assert sizes[0] < 2500 < sizes[1] < sizes[50] == sizes[-1] < 60_000
    del agent
    assert meter.bytes == 0


@pytest.mark.skipif(VECTOR_PATH == "portable", reason="this processor, or STEADYSPAN_SIMD, rules out AVX2")
def test_the_vector_path_gives_exactly_what_the_portable_one_does():
    def results(chosen):
        script = Path(__file__).with_name("exercise.py")
        printed = subprocess.check_output(
            [sys.executable, script], env=os.environ | {"STEADYSPAN_SIMD": chosen}
        )
        used, *rest = printed.decode().splitlines()
        assert used == chosen
        return rest

    assert results("avx2") == results("portable")
