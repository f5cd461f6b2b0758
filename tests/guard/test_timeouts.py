"""Wherever an application's timeout strikes, in the guard or the processor, later calls still work."""

import random
import sys
from contextlib import contextmanager, nullcontext

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from guard.agents import fail, fresh, quiet, work
from steadyspan import StabilityProcessor

# Python drops what a finalizer raises, and some timeouts strike in one.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

AGENTS = ["analyst", "analyst", "analyst", "reader", "writer"]


class Timeout(BaseException):
    pass


class Timeouts:
    """Raises at random, where a signal's handler can: as a function begins, and as one in C returns."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def __call__(self, frame, event, _):
        is_ours = frame.f_globals["__name__"].startswith("steadyspan.")
        if is_ours and event in ("call", "c_return") and self.rng.random() < 0.005:
            raise Timeout

    @contextmanager
    def may_strike(self):
        before = sys.getprofile()
        try:
            sys.setprofile(self)
            yield
        except Timeout:
            pass
        finally:
            sys.setprofile(before)


@pytest.mark.parametrize("seed", range(2))
def test_a_guard_outlives_timeouts(seed):
    timeouts, rng = Timeouts(seed), random.Random(seed)
    for _ in range(20):
        guard = quiet(token_budget=rng.choice([None, 20_000]))
        fail(guard, 6, agent="analyst")
        for _ in range(40):
            agent = rng.choice([*AGENTS, None])
            with timeouts.may_strike():
                if rng.random() < 0.2:
                    guard.new_invocation()
                    guard.record_user(fresh(rng.randrange(2)))
                if rng.random() < 0.2:
                    guard.record_turn(1000, 50, fresh(0), agent=agent)
                elif rng.random() < 0.8:
                    fail(guard, agent=agent)
                else:
                    work(guard, [rng.randrange(9)], agent=agent)
            for twin in guard, guard.fork():
                assert (twin.nudge() is None) == (twin.state == "stable")
                assert twin.verdict.wasted_tokens >= 0
        assert fail(guard, 15, agent="analyst") == "unstable"


@pytest.mark.parametrize("seed", range(2))
def test_a_processor_outlives_timeouts(seed, caplog):
    timeouts, rng = Timeouts(seed), random.Random(seed)
    processor = StabilityProcessor(max_runs=3, token_budget=5000, on_verdict=lambda *_: None)
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(processor)
    tracer = provider.get_tracer("app")

    def start(operation, parent, **values):
        values = {f"gen_ai.{key}": value for key, value in {"operation.name": operation, **values}.items()}
        return tracer.start_span(operation, trace.set_span_in_context(parent), attributes=values)

    def turn(agent):
        usage = {"usage.input_tokens": 1000, "usage.output_tokens": 50}
        outer = start("chat", agent, **usage)
        with timeouts.may_strike() if sys.getprofile() else nullcontext():
            start("chat", outer, **usage).end()  # A second instrumentor's span for the same call.
        outer.end()
        tool = start("execute_tool", agent, **{"tool.name": "run_sql", "tool.call.result": "refused"})
        tool.set_status(trace.StatusCode.ERROR)
        tool.end()
        return tool.attributes

    agents = []
    for _ in range(800):
        with timeouts.may_strike():
            if not agents or rng.random() < 0.15:
                values = {"agent.name": rng.choice(AGENTS), "conversation.id": rng.choice(["", "a", "b"])}
                agents.append(start("invoke_agent", rng.choice([trace.INVALID_SPAN, *agents[-2:]]), **values))
            elif rng.random() < 0.18:
                agent = agents.pop(rng.choice([0, -1, -1]))
                agent.set_status(rng.choice(list(trace.StatusCode)))
                agent.end()
            elif rng.random() < 0.02:
                provider.force_flush()
            else:
                turn(rng.choice(agents[-2:]))
        for agent in agents[-2:]:
            processor.verdict(agent)
    agent = start("invoke_agent", trace.INVALID_SPAN)
    assert [turn(agent) for _ in range(10)][-1]["steadyspan.state"] == "unstable"
    provider.shutdown()
    assert (processor.errors, caplog.text, processor.runs_in_flight) == (0, "", 0)
