"""Metrics count each tool call once, by tool and cause, whatever happens to its run's reports."""

import random
from collections import Counter

import pytest

from gateway.otlp import marks_of, plain, spans_in
from gateway.runs import Gateway, words
from gateway.test_recorded_runs import requests_in, single_spans
from scripted import Agent, Call, Script
from steadyspan.inputs.convert import to_protobuf
from steadyspan.runs.calls import MAX_COUNTS, OTHER
from test_metrics import Meters
from whole import ends
from whole.test_across_traces import conversation

ERRORS = {
    "rate_limit": "429 Too Many Requests",
    "permission": "403 Forbidden",
    "missing_dependency": "ModuleNotFoundError: No module named 'yaml'",
}


def counted(meters):
    """By tool and cause. Under the cause None are all of a tool's calls."""
    found = Counter()
    for point in meters.points("calls") + meters.points("calls.failed"):
        labels = point.attributes
        found[labels.get("gen_ai.tool.name"), labels.get("steadyspan.error.cause")] += point.value
    return found


def requests_of(script):
    return list(single_spans(to_protobuf(script.otlp())))


def work(script, seed, turns=12):
    """Play a run with calls side by side and a failed model call. Gives what its calls should come to."""
    rng, truth = random.Random(seed), Counter()
    with script.agent() as agent:
        for turn in range(turns):
            calls = []
            for tool in rng.choices(["pay", "ship", "mail"], k=rng.randint(1, 3)):
                cause = rng.choice([None, None, *ERRORS])
                calls.append(Call(tool, {"item": turn}, words(turn, 9), ERRORS.get(cause)))
                truth.update({(tool, None), (tool, cause)})
            if turn == 5:
                agent.think(error="503 Service Unavailable")  # Its retry shows the same results again.
            agent.turn(*calls)
        agent.think("That is all.")
    return truth


def through_gateway(requests, after_each=lambda gateway: None):
    meters = Meters()
    gateway = Gateway(meters=meters)
    for request in requests:
        gateway.annotator.annotate(request)
        gateway = after_each(gateway) or gateway
    gateway.idle()
    assert not gateway.annotator.spans["unjudged",] and gateway.annotator.size == 0
    return counted(meters)


def collect(gateway):
    gateway.wait()
    gateway.metrics.flush()


@pytest.mark.parametrize("capture", ["full", "tools", "messages"])
@pytest.mark.parametrize("is_evicted", [False, True])
def test_in_the_processor(capture, is_evicted, monkeypatch):
    meters = Meters()
    script = Script(capture, meter_provider=meters.provider)
    if is_evicted:  # After each turn's calls, and so before the input that shows them again.
        turn = Agent.turn
        monkeypatch.setattr(Agent, "turn", lambda *args: (turn(*args), script.processor.force_flush()))
    truth = work(script, 1) + work(script, 2)
    assert counted(meters) == truth


@pytest.mark.parametrize("capture", ["full", "tools", "messages"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fate", ["in order", "sent twice", "root first", "expired", "restarted", "both"])
def test_in_the_gateway(capture, seed, fate, tmp_path):
    truth, requests = work(script := Script(capture), seed), requests_of(script)

    def restart(gateway):
        return ends.restarted(gateway, tmp_path / "state")

    def expire_and_restart(gateway):
        gateway.idle()
        return restart(gateway)

    requests = {"sent twice": requests * 2, "root first": requests[-1:] + requests[:-1]}.get(fate, requests)
    after_each = {"expired": Gateway.idle, "restarted": restart, "both": expire_and_restart}
    assert through_gateway(requests, after_each.get(fate, collect)) == truth


def test_a_span_without_content_gets_its_failure_from_the_next_input():
    meters = Meters()
    script = Script("messages", meter_provider=meters.provider)
    with script.agent() as agent:
        for turn in range(3):
            calls = (
                Call("lost", turn, error=ERRORS["permission"]),
                Call("pay", turn, error=ERRORS["rate_limit"]),
            )
            agent.turn(*calls)
            bare = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"}
            script.end(script.start("execute_tool pay", bare))
        agent.think("That is all.")
    keys = ("pay", None), ("pay", "rate_limit"), ("lost", None), ("lost", "permission")
    assert counted(meters) == dict.fromkeys(keys, 3)


@pytest.mark.parametrize("span_name", ["transfer_to_billing", "handoff to billing"])
def test_a_call_that_the_next_agent_is_shown_is_not_counted_again(span_name):
    meters = Meters()
    script = Script(meter_provider=meters.provider)
    with script.span("request"):
        with script.agent("triage") as first:
            first.think(calls=[call := Call("transfer_to_billing", result="Transferred.")])
            first.finish(first.begin(Call(span_name)), call)
        with script.agent("billing") as second:
            second.history = first.history
            second.think("Your bill is paid.")
    assert counted(meters) == {(span_name, None): 1}


@pytest.mark.parametrize("shape", ["bare", "history", "no content"])
def test_a_run_over_many_traces(shape):
    found = through_gateway(conversation(shape), collect)
    assert (found["fetch", None], found.total()) == (14, 28)


def test_endless_tools_lose_their_names_and_are_still_counted():
    script = Script("tools", meter_provider=(meters := Meters()).provider)
    with script.agent() as agent:
        for number in range(3 * MAX_COUNTS):
            agent.call(f"tool_{number}", error=ERRORS["permission"])
    assert (
        through_gateway(requests_of(script), Gateway.idle).total()
        == counted(meters).total()
        == 6 * MAX_COUNTS
    )
    assert len(counted(meters)) == MAX_COUNTS + 2
    assert counted(meters)[OTHER, "permission"] == 2.5 * MAX_COUNTS


@pytest.mark.parametrize("name", ["tau-airline", "swebench-java"])
def test_on_recorded_runs_the_counts_are_those_of_the_spans(data, name):
    gateway, truth = Gateway(meters=(meters := Meters())), Counter()
    for request, _ in zip(requests_in(data / f"runs/{name}.jsonl.zst"), range(20), strict=False):
        for span in spans_in(gateway.annotator.annotate(request)):
            if tool := plain(span.attributes).get("gen_ai.tool.name"):
                truth.update({(tool, None), (tool, marks_of(span).get("error.cause"))})
    gateway.idle()
    assert counted(meters) == truth and any(cause for _, cause in truth)


def test_the_counts_are_part_of_the_memory_that_a_run_holds():
    def held(tools):
        script = Script("none")
        with script.agent() as agent:
            for number in range(200):
                agent.call(f"{number % tools}".ljust(200, "x"))
            return script.processor.memory_bytes

    assert held(200) - held(100) > 100 * 2 * 200  # The names, in the run and in its report.
