"""Verdicts from spans that come in pieces, twice, out of order, or not at all."""

import random
import time
from itertools import count

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gateway.otlp import marks_of, pairs, plain, request_of, span, spans_in
from gateway.runs import ROOT, Gateway, Script, expected, words
from steadyspan.dialects.reader import Reader
from steadyspan.gateway.annotator import LATE_SECONDS, MAX_TRACE_SPANS, RETRY_WINDOW
from steadyspan.runs.engine import Engine
from steadyspan.runs.run import MAX_OPEN


def states(marks):
    return {found["state"] for found in marks.values() if found}


def edits_and_tests(wrapped=False):
    """A healthy run, its edits, and the rest of it, which alone looks like a loop."""
    script, edits = Script(), []
    for turn in range(25):
        parent, start = (next(script.ids) if wrapped else ROOT), script.now
        edits += script.turn("edit", words(turn), words(100 + turn), parent=parent)
        if wrapped:
            script.plain(parent, ROOT, start)
        script.turn("test", "make test", f"all tests passed {words(999)}")
    spans = script.agent().spans
    rest = [one for one in spans if one not in edits]
    assert expected(spans)[ROOT]["state"] == "stable"
    assert expected(rest)[ROOT]["state"] == "unstable"
    return spans, edits, rest


@st.composite
def trees(draw):
    """Runs of agents, plain spans and delegating tools within one another, some stuck and some failed."""
    script = Script()

    def fill(span_id, parent, depth):
        start = script.now
        for part in draw(st.lists(st.sampled_from(["work", "work", "storm", "nest", "nest"]), max_size=4)):
            if part == "nest" and depth < 3:
                fill(next(script.ids), span_id, depth + 1)
            else:
                (script.storm if part == "storm" else script.work)(draw(st.sampled_from([1, 2, 10])), span_id)
        script.now += draw(st.sampled_from([0, 0.01]))
        error = draw(st.sampled_from([None, None, None, "gave up"]))
        kind = draw(st.sampled_from(["plain", "ann", "ann", "bob", "tool"]))
        if kind == "plain":
            script.plain(span_id, parent, start, error)
        elif kind == "tool":
            call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "ask"}
            script.add("execute_tool ask", call, parent, start, span_id, error)
        else:
            script.agent(kind, span_id, parent, start, error)

    fill(ROOT, 0, 0)
    return script.spans


@settings(max_examples=25)
@given(trees(), st.integers(1, 30), st.sampled_from([{}, {"agents": {"ann": {"unstable_energy": 500}}}]))
def test_in_order_any_split_gives_the_verdict_of_a_replay(spans, size, chosen):
    gateway, wanted = Gateway(**chosen), expected(spans, **chosen)
    marks = {}
    for start in range(0, len(spans), size):
        batch = spans[start : start + size]
        marks |= gateway.send(random.Random(start).sample(batch, len(batch)))
    assert marks[ROOT] == wanted.get(ROOT, {})
    assert "unstable" in states(wanted) or "unstable" not in states(marks)
    assert (len(gateway.runs), gateway.annotator.open) == (ROOT in wanted, {})
    gateway.wait(LATE_SECONDS)
    assert (len(gateway.runs), gateway.expiries, gateway.annotator.size) == (ROOT in wanted, [], 0)


def tokens_in(spans):
    return sum(plain(one.attributes).get("gen_ai.usage.input_tokens", 0) for one in spans)


@pytest.mark.parametrize("room", [10**8, 20_000, 1000])
@pytest.mark.parametrize("pause", [0, 3, LATE_SECONDS + 1, 4000])
@settings(max_examples=25, phases=[Phase.generate])
@given(trees(), st.integers(0, 1000))
def test_any_order_split_and_repetition_counts_each_run_and_token_once(room, pause, spans, seed):
    gateway, chance = Gateway(room), random.Random(seed)
    sent, size = chance.sample(spans * 2, 2 * len(spans)), chance.randint(1, 20)
    for start in range(0, len(sent), size):
        gateway.send(sent[start : start + size])
        if chance.random() < 0.2:
            gateway.wait(pause)
            gateway.meters.totals()
    gateway.idle()
    assert gateway.meters.totals() == (ROOT in expected(spans), tokens_in(spans))
    assert (gateway.annotator.open, gateway.annotator.done, gateway.annotator.size) == ({}, {}, 0)


@settings(max_examples=25, phases=[Phase.generate])
@given(trees(), st.integers(0, 1000))
def test_any_order_ends_in_the_state_and_turns_of_a_replay(spans, seed):
    gateway, chance, wanted = Gateway(), random.Random(seed), expected(spans).get(ROOT)
    gateway.send(chance.sample(spans, len(spans)), chance.randint(1, 20))
    gateway.idle()
    found = [(run.verdict.state, run.verdict.turns) for run in gateway.runs]
    assert found == ([(wanted["state"], wanted["turns"])] if wanted else [])


def test_steps_raise_the_alarm_before_their_owner_comes():
    spans = Script().work(3).storm().agent().spans
    assert Gateway().send(spans, 1) == expected(spans)


def test_a_worker_with_500_invocations_judges_each_span_a_few_times_at_most(monkeypatch):
    script = Script()
    for index in range(500):
        agent, start = next(script.ids), script.now
        (script.storm(12, agent) if index == 300 else script.work(2, agent)).agent(
            "worker", agent, ROOT, start
        )
    spans, gateway, ends = script.plain().spans, Gateway(), count()
    wanted, judge = expected(spans), Engine.judge
    monkeypatch.setattr(Engine, "judge", lambda *call: (next(ends), judge(*call))[1])
    marks = gateway.send(spans, 7)
    owners = [span_id for span_id, found in wanted.items() if "scope" in found]
    assert [marks[span_id] for span_id in owners] == [wanted[span_id] for span_id in owners]
    assert (len(owners), marks[ROOT]["pattern"]) == (501, "retry_storm")
    assert next(ends) <= 3 * len(spans)  # As it passes, with its agent, and with its root.


@pytest.mark.slow
def test_one_agents_5000_turns_get_their_true_verdict():
    spans = Script().work(5000).storm().agent().spans
    assert Gateway().send(spans, 512)[ROOT] == expected(spans)[ROOT]


def test_retries_get_the_same_marks_however_they_are_cut():
    spans, gateway = Script().work(15).plain().spans, Gateway()
    for one in spans[:-1]:
        assert gateway.send([one] * 2) == gateway.send([one] * 12, 1)
    first = gateway.marks.copy() | gateway.send(spans[-1:])
    assert first == expected(spans) == gateway.send(spans, 7) == gateway.send(spans[::-1], 1)
    gateway.idle()
    assert (len(gateway.runs), gateway.expiries) == (1, [])


@pytest.mark.slow
def test_the_window_is_as_stated_and_an_open_run_outlasts_it():
    done, going, gateway = Script(1).work(2).plain().spans, Script(2).work(15).agent().spans, Gateway()
    first = gateway.send(done)
    gateway.send(going[:-1])
    filler = request_of(
        [span(3, number, attributes={"gen_ai.operation.name": "x"}) for number in range(1, 1001)]
    )

    def fill(numbers):
        for number in numbers:
            gateway.annotator.annotate(filler.replace((3).to_bytes(16), (number + 10).to_bytes(16)))

    fill(range(RETRY_WINDOW // 1000))
    gateway.annotator.renew_watch()
    assert (gateway.send(done[-1:])[ROOT], len(gateway.runs)) == (first[ROOT], 1)
    fill(range(1000, 1000 + RETRY_WINDOW // 500))
    assert "unstable" not in states(gateway.send(going[:-1] * 3, 10))
    assert gateway.send(going[-1:])[ROOT] == expected(going)[ROOT]


@pytest.mark.parametrize("size", [1, 5, 100])
def test_steps_that_are_still_to_come_raise_no_alarm(size):
    spans, edits, rest = edits_and_tests()
    gateway = Gateway()
    assert "unstable" not in states(gateway.send(rest[:-1], size) | gateway.send(edits, size))
    assert gateway.send(spans[-1:])[ROOT] == expected(spans)[ROOT]


def test_a_root_that_overtakes_steps_is_partial_and_counted_once():
    spans, edits, rest = edits_and_tests()
    gateway = Gateway()
    gateway.send(rest[20:-1])
    gateway.send(rest[:20])
    marks = gateway.send(spans[-1:])[ROOT]
    assert (marks["state"], marks["turns"], marks["signals"][-1]) == ("warning", 25, "partial")
    gateway.send(edits, 5)
    gateway.wait()
    assert "unstable" not in states(gateway.marks)
    assert [(run.verdict.state, run.verdict.turns) for run in gateway.runs + gateway.expiries] == [
        ("stable", 50)
    ] * 2
    assert gateway.runs[0].agents == {("solver", "stable", "healthy"): 1}


def test_a_stuck_stretch_is_still_found_when_others_are_missing():
    spans, gateway = Script().work(10).storm().agent().spans, Gateway()
    gateway.send(spans[14:-1])
    gateway.send(spans[:4])
    marks = gateway.send(spans[-1:])[ROOT]
    assert (marks["pattern"], marks["signals"][-1]) == ("retry_storm", "partial")


def test_a_run_that_began_before_the_gateway_did_is_partial_only_if_its_start_is_missing():
    spans = Script(start=int(time.time()) - 200).work(100).agent().spans
    assert Gateway().send(spans, 50)[ROOT] == expected(spans)[ROOT]
    assert Gateway().send(spans[20:], 50)[ROOT]["signals"][-1] == "partial"


def test_missing_ancestors_give_partial_and_no_alarm():
    spans, _, _ = edits_and_tests(wrapped=True)
    marks = Gateway().send([one for one in spans if one.name != "handle"], 4)
    assert (marks[ROOT]["turns"], marks[ROOT]["signals"][-1]) == (50, "partial")
    assert "unstable" not in states(marks)


def test_an_open_span_may_hide_the_rest_of_an_agents_work():
    script = Script()
    for turn in range(25):
        script.tool("edit", words(turn), words(100 + turn), parent=999)
        script.now -= 0.99
        script.tool("test", "make test", f"all tests passed {words(999)}")
    spans = script.plain(999, ROOT).agent().spans
    marks = Gateway().send(spans, 3)
    assert (marks[ROOT], "unstable" in states(marks)) == (expected(spans)[ROOT], False)


def test_a_parent_that_ends_before_its_children_is_remembered():
    script = Script().plain(998, 999).plain(999, ROOT)
    spans = script.storm(12, 998).agent().spans
    assert Gateway().send(spans, 1)[ROOT] == expected(spans)[ROOT]


def test_another_services_root_leaves_the_callers_run_alone():
    script, gateway = Script().work(3), Gateway()
    gateway.send(script.spans, service="caller")
    callee = Script(start=script.now)
    callee.ids = count(500)
    callee.work(2, parent=499).agent("callee", 499, 77).spans[-1].flags = 0x301
    assert gateway.send(callee.spans, 1, service="callee")[499]["turns"] == 2
    script.now = callee.now
    assert gateway.send(script.agent().spans[-1:], service="caller")[ROOT] == expected(script.spans)[ROOT]
    assert [(run.service, run.verdict.turns) for run in gateway.runs] == [("callee", 2), ("caller", 3)]


@pytest.mark.parametrize("has_root", [True, False])
def test_tasks_that_overtake_the_spans_that_queued_them_wait_to_be_counted(has_root):
    script, gateway = Script(), Gateway()
    for _ in range(3):
        sent, task, start = next(script.ids), next(script.ids), script.now
        script.work(1, task).plain(task, sent, start).spans[-1].flags = 0x301
        script.plain(sent, ROOT, start)
    gateway.send(script.spans, 1)
    gateway.metrics.flush(time.monotonic() + 120)
    if has_root:
        gateway.send(script.agent().spans[-1:])
    gateway.idle()
    assert gateway.meters.totals() == (1 if has_root else 3, tokens_in(script.spans))


@pytest.mark.parametrize("size", [1, 100])
def test_background_work_is_reported_apart(size):
    gateway = Gateway()
    marks = gateway.send(Script().work(2).agent().storm().spans, size)
    gateway.idle()
    # A step that comes alone, after its agent's span has left, has only a guess for an owner.
    assert (marks[ROOT]["pattern"], "unstable" in states(marks)) == ("healthy", size > 1)
    assert "warning" in states(marks)
    assert [(run.root_id, run.verdict.pattern) for run in gateway.expiries] == [(None, "retry_storm")]


def test_a_run_expires_when_idle_and_is_not_counted_again_if_it_wakes():
    script, gateway = Script().storm(), Gateway()
    gateway.send(script.spans)
    gateway.now += gateway.settings.idle_seconds - 1
    assert not gateway.annotator.expire(10)
    gateway.idle()
    (run,) = gateway.expiries
    assert (run.verdict.pattern, run.verdict.signals[-1], run.failed) == ("retry_storm", "partial", False)
    marks = gateway.send(script.work(2).agent().spans[-5:])[ROOT]
    assert (marks["state"], marks["turns"], marks["signals"][-1]) == ("unstable", 14, "partial")
    gateway.idle()
    assert gateway.meters.totals() == (1, tokens_in(script.spans))


def test_the_longest_idle_run_makes_room():
    gateway, scripts = Gateway(max_runs=2), [Script(trace_id).work(2) for trace_id in (1, 2, 3)]
    for spans in scripts[0].spans[:2], scripts[1].spans, scripts[0].spans[2:], scripts[2].spans:
        gateway.send(spans)
    assert ([run.trace_id for run in gateway.expiries], gateway.annotator.closed) == ([2], {("evicted",): 1})


@pytest.mark.parametrize("room", [4000, 40_000])
def test_a_trace_that_outgrows_its_room_is_partial_and_keeps_its_totals_and_alarm(room):
    spans, gateway = Script().storm(30).work(60).agent().spans, Gateway(room)
    marks = gateway.send(spans, 30)[ROOT]
    assert (marks["pattern"], marks["turns"], marks["signals"][-1]) == ("retry_storm", 90, "partial")
    assert gateway.annotator.buffers_dropped
    gateway.idle()
    assert (gateway.annotator.size, gateway.meters.totals()) == (0, (1, tokens_in(spans)))


@pytest.mark.slow
def test_a_trace_of_too_many_spans_is_partial_and_keeps_its_totals_and_alarm():
    script, gateway = Script().storm(), Gateway()
    for _ in range(MAX_TRACE_SPANS + 1000):
        script.model()
    marks = gateway.send(script.agent().spans, 512)[ROOT]
    assert (marks["state"], marks["turns"]) == ("unstable", MAX_TRACE_SPANS + 1012)
    gateway.idle()
    assert (marks["signals"][-1], gateway.meters.totals()) == ("partial", (1, tokens_in(script.spans)))


@pytest.mark.parametrize("room", [3000, 70_000, 10**8])
def test_runs_that_take_turns_in_little_room_lose_no_step(room):
    scripts, gateway = [Script(number).storm().agent().spans for number in range(1, 7)], Gateway(room)
    for spans in zip(*scripts, strict=True):
        for one in spans:
            gateway.send([one])
            assert gateway.annotator.size <= max(room, 20_000)
    assert [run.verdict.turns for run in gateway.runs] == [12] * 6
    assert all(run.verdict.state == "unstable" or "partial" in run.verdict.signals for run in gateway.runs)
    gateway.idle()
    assert (gateway.annotator.size, gateway.meters.totals()) == (0, (6, 6 * tokens_in(scripts[0])))


def test_any_number_of_orphans_is_counted():
    script, gateway = Script(), Gateway()
    for parent in range(MAX_OPEN + 100):
        script.model(10**6 + parent)
    gateway.send(script.spans, 100)
    script.now += 1
    marks = gateway.send(script.agent().spans[-1:])[ROOT]
    assert (marks["turns"], marks["signals"][-1], len(gateway.runs)) == (MAX_OPEN + 100, "partial", 1)


@pytest.mark.parametrize("size", [1, 5000])
def test_cycles_and_endless_nesting_do_no_harm(size):
    script, gateway = Script(), Gateway()
    for span_id, parent in [(2, 2), (3, 4), (4, 3), *((level, level + 1) for level in range(10, 1300))]:
        script.model(parent).span_id = span_id.to_bytes(8)
    assert all(gateway.send(script.spans, size).values())
    gateway.idle()
    assert (len(gateway.runs), gateway.annotator.open) == (1, {})


def test_the_failure_attribute_is_read_from_a_plain_root():
    spans, gateway = Script().work(2).plain().spans, Gateway(failure_attribute="job.failed")
    spans[-1].attributes.extend(pairs({"job.failed": "yes"}))
    assert "suspect.error_type" in gateway.send(spans, 2)[ROOT]
    assert gateway.runs[0].failed


def test_a_second_hop_replaces_the_marks_of_the_first():
    once = Gateway().annotator.annotate(request_of(Script().storm().agent().spans))
    assert Gateway().annotator.annotate(once) == once
    assert "evidence" not in marks_of(
        spans_in(Gateway(warning_energy=500, unstable_energy=500).annotator.annotate(once))[-1]
    )


def test_a_fault_of_ours_lets_the_spans_through_unchanged(monkeypatch, caplog):
    def broken(*_):
        raise ValueError(words(1, 2))

    monkeypatch.setattr(Reader, "read", broken)
    gateway, request = Gateway(), request_of(Script().work(2).agent().spans)
    assert (gateway.annotator.annotate(request), gateway.annotator.spans["unjudged",]) == (request, 5)
    assert words(1, 2) not in caplog.text


def test_a_span_that_cannot_be_read_costs_only_its_own_trace_the_verdict(monkeypatch):
    def read(reader, one):
        if one.trace_id == (2).to_bytes(16):
            raise ValueError
        return whole(reader, one)

    whole, good = Reader.read, Script(1).work(2).storm().agent().spans
    wanted, gateway = expected(good)[ROOT], Gateway()
    monkeypatch.setattr(Reader, "read", read)
    out = spans_in(gateway.annotator.annotate(request_of([*Script(2).work(2).agent().spans, *good])))
    assert (marks_of(out[-1]), gateway.annotator.spans["unjudged",]) == (wanted, 5)
