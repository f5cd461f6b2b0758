"""A verdict is never `stable` and whole when it is not, and an alarm is never forgotten."""

import pytest
from opentelemetry.sdk.trace import SpanLimits, sampling

from gateway.runs import ROOT, Gateway, Meters, Script
from scripted import ours
from sdk.test_processor import AGENT, TOOL, App, chat
from steadyspan import StabilityProcessor
from steadyspan.gateway.annotator import LATE_SECONDS
from whole.ends import files, gateway, one_each, restarted
from whole.test_across_traces import ENDS, STORM, tokens_in


class DropsNodes(sampling.StaticSampler):
    def should_sample(self, context, trace_id, name, *rest, **more):
        kept = sampling.ALWAYS_OFF if name == "node" else sampling.ALWAYS_ON
        return kept.should_sample(context, trace_id, name, *rest, **more)


def fail(app, turns):
    for _ in range(turns):
        with app.tracer.start_as_current_span("node"):
            app.step(chat())
            app.step(TOOL | {"error.type": "Refused"})


def test_steps_under_spans_that_a_sampler_dropped_count_for_their_agent():
    app = App(sampler=DropsNodes(sampling.Decision.RECORD_AND_SAMPLE))
    with app.span(AGENT):
        fail(app, 15)
    root = ours(app.spans[-1])
    assert (len(app.spans), root["turns"], root["state"], root["signals"][-1]) == (
        31,
        15,
        "unstable",
        "partial",
    )
    assert (app.processor.runs_in_flight, app.processor.memory_bytes) == (0, 0)


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("root_ends_after", [0.001, 0])
def test_a_storm_whose_middle_spans_are_missing_is_one_partial_run(end, root_ends_after):
    script = Script()
    for node in range(500, 515):
        script.storm(1, node)
    script.now += root_ends_after
    spans = one_each(script.agent().spans)
    found = ENDS[end](spans)
    assert (*found[:3], found.roots[-1]["signals"][-1]) == (1, tokens_in(spans), STORM, "partial")


OVERTAKEN = {"first": (0, 6), "middle": (3, 3), "last": (6, 0), "all": (0, 0)}  # Turns around the storm.


def overtaken(late):
    """The steps that come before the root, the root, and a storm that comes after it."""
    before, after = OVERTAKEN[late]
    *steps, root = Script().work(before).storm().work(after).agent().spans
    storm = steps[2 * before :][:24]
    return [one for one in steps if one not in storm], root, storm


@pytest.mark.parametrize("late", OVERTAKEN)
def test_a_root_that_overtakes_a_storm_is_not_stable_and_whole(late):
    (early, root, _), held = overtaken(late), Gateway()
    assert "partial" in held.send([*early, root], 6)[ROOT]["signals"]


@pytest.mark.parametrize("late", OVERTAKEN)
def test_late_steps_get_a_corrected_verdict(late):
    (early, root, rest), held = overtaken(late), Gateway()
    held.send([*early, root], 12)
    held.send(rest, 12)
    held.wait()
    (run,) = held.expiries
    assert (run.root_id, run.verdict.state, run.verdict.turns, held.runs) == (
        ROOT,
        "unstable",
        len(early + rest) // 2,
        [run],
    )
    assert "partial" not in run.verdict.signals
    held.idle()
    assert (held.meters.by_state("runs"), held.expiries) == ({"unstable": 1}, [run])


@pytest.mark.parametrize("meanwhile", ["a collection", "a restart", "a long wait"])
@pytest.mark.parametrize("late", OVERTAKEN)
def test_late_steps_are_counted_once_whatever_happens_meanwhile(tmp_path, late, meanwhile):
    (early, root, rest), held = overtaken(late), Gateway()
    held.send([*early, root], 12)
    held.meters.totals()
    if meanwhile == "a restart":
        held = restarted(held, tmp_path / "state")
    held.wait(LATE_SECONDS if meanwhile == "a long wait" else 0)
    held.send(rest, 12)
    held.idle()
    assert held.meters.totals() == (1, tokens_in(one_each(early + rest)))
    assert (held.expiries[-1].verdict.turns, held.annotator.size) == (len(early + rest) // 2, 0)


@pytest.mark.parametrize("root", [Script.agent, Script.plain])
def test_steps_that_come_after_their_trace_was_closed_add_to_its_totals_and_alarm(root):
    *early, model, tool, last = root(Script().storm().work(1)).spans
    held = Gateway()
    held.send([*early, last])
    held.idle()
    held.send([model, tool])
    held.idle()
    assert [(run.verdict.state, run.verdict.turns) for run in held.runs] == [("unstable", 13)]
    assert held.meters.totals() == (1, tokens_in(one_each([*early, model])))


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("order", ["bac", "acb", "cba"])
@pytest.mark.parametrize("sleep", [1, 5, 20])
def test_swapped_batches_of_a_storm_that_sleeps_are_unstable(tmp_path, sleep, order, restarts):
    script = Script()
    for _ in range(15):
        script.storm(1).now += sleep
    script.now -= sleep
    *steps, root = one_each(script.agent().spans)
    batches = dict(zip("abc", (steps[:10], steps[10:20], steps[20:]), strict=True))
    spans = [*(one for name in order for one in batches[name]), root]
    found = gateway(spans, 10, between=lambda _, old: restarts and restarted(old, tmp_path / "state"))
    assert (*found[:3], found.roots[-1]["state"]) == (1, tokens_in(spans), STORM, "unstable")


@pytest.mark.parametrize("restarts", [False, True])
def test_the_gateway_keeps_an_alarm_through_any_number_of_expiries(tmp_path, restarts):
    def rest(_, held):
        held.idle()
        return restarts and restarted(held, tmp_path / "state")

    spans = one_each(Script().storm().work(24).agent().spans)
    found = gateway(spans, 24, between=rest)
    assert found[:3] == (1, tokens_in(spans), STORM)
    assert [(root["state"], root["turns"]) for root in found.roots] == [("unstable", 36)]


@pytest.mark.parametrize("cause", ["idle", "crowded"])
def test_the_processor_keeps_an_alarm_when_it_lets_a_run_go(cause):
    meters, limit = Meters(), {"idle_seconds": 1e-9} if cause == "idle" else {"max_runs": 1}
    app = App(StabilityProcessor(meter_provider=meters.provider, **limit))
    with app.span(AGENT):
        fail(app, 12)
        with app.span(context={}):
            app.step(chat())
        meters.totals()
        assert app.processor.evictions
        app.step(chat())
    root = ours(app.spans[-1])
    assert (root["state"], root["turns"], root["signals"][-1]) == ("unstable", 13, "partial")
    assert (meters.totals(), app.processor.memory_bytes) == ((2, 1400), 0)


@pytest.mark.parametrize("end", [files, gateway])
@pytest.mark.parametrize("dropped", [0, 3])
def test_a_count_that_is_absent_is_partial_only_if_attributes_were_dropped(end, dropped):
    spans = Script().work(3).agent().spans
    del spans[2].attributes[2:]
    spans[2].dropped_attributes_count = dropped
    assert ("partial" in end(one_each(spans)).roots[0]["signals"]) == bool(dropped)


def test_the_processor_says_when_the_attribute_limit_took_a_count():
    app = App(span_limits=SpanLimits(max_span_attributes=4))
    with app.span(AGENT):
        app.step(chat())
        # A count at each end, as SDKs differ in which attribute they drop.
        app.step({"gen_ai.usage.input_tokens": 100, "extra": 1} | chat())
    root = ours(app.spans[-1])
    assert (app.spans[1].dropped_attributes, root["turns"], root["signals"][-1]) == (1, 2, "partial")
