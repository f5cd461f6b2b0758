"""Runs that cross processes and traces are one run, and are counted once."""

import json
from functools import partial

import pytest

from gateway.otlp import pairs, plain, spans_in
from gateway.runs import ROOT, Script, words
from gateway.test_recorded_runs import requests_in, single_spans
from whole.ends import REMOTE, files, gateway, one_each, processor, restarted

GATEWAYS = {
    "gateway": gateway,
    "gateway, collected": partial(gateway, collects=True),
    "gateway, by 7": partial(gateway, size=7),
    "gateway, at once": partial(gateway, size=10**6),
}
JOINING = {"files": files, **GATEWAYS}  # These see every process.
ENDS = {"processor": processor, "processor, collected": partial(processor, collects=True), **JOINING}
STORM, HEALTHY = {"unstable"}, {"stable"}


def tokens_in(requests):
    spans = spans_in(b"".join(requests))
    return sum(plain(one.attributes).get("gen_ai.usage.input_tokens", 0) for one in spans)


def captured(data, name):
    """A capture in the order that its spans ended, and the runs and tokens that it has."""
    name = f"{name}.jsonl.zst"
    truth = json.loads((data / "stacks/expected.json").read_text())[name]
    spans = [one for request in requests_in(data / "stacks" / name) for one in single_spans(request)]
    spans.sort(key=lambda one: spans_in(one)[0].end_time_unix_nano)
    return spans, (truth["runs"], truth["input_tokens"], HEALTHY if truth["pattern"] == "healthy" else STORM)


def message(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def conversation(shape, rest=1, turns=14):
    """A trace for each turn, or for each call, of an agent whose one tool always fails."""
    script, history = Script(), [message("user", "Fetch the page.")]
    for turn in range(turns):
        script.now += rest
        script.trace_id, script.start, parent = 2 * turn + 1, script.now, 0 if shape == "bare" else ROOT
        if shape == "new message":
            history.append(message("user", words(turn, 8)))
        if shape == "same task":
            del history[1:]
        model, reply = script.model(parent), message("assistant", "I will try again.")
        if shape not in ("bare", "no content"):
            content = {"gen_ai.input.messages": history, "gen_ai.output.messages": [reply]}
            model.attributes.extend(pairs({key: json.dumps(value) for key, value in content.items()}))
        history += reply, message("tool", "denied")
        script.trace_id += shape == "bare"
        script.tool("fetch", "page", parent=parent, error="denied")
        if parent:
            script.agent()
    for one in script.spans:
        one.attributes.extend(pairs({"gen_ai.conversation.id": "talk"}))
    return one_each(script.spans)


def queued(order, waits=True):
    """A producer, and a task in a worker for each turn of a storm. Unless it `waits`, its root ends first."""
    script, producer, worker = Script(), [], []
    for _ in range(14):
        sent, task, start = next(script.ids), next(script.ids), script.now
        producer.append(script.plain(sent, ROOT, start).spans[-1])
        worker += script.storm(1, task).plain(task, sent, start).spans[-3:]
        worker[-1].flags = REMOTE
    script.now = script.now if waits else script.start + 0.1
    producer.append(script.agent().spans[-1])
    orders = {"in time": script.spans, "worker first": worker + producer, "producer first": producer + worker}
    return one_each(orders[order])


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("name", ["healthy", "storm"])
def test_a_captured_conversation_has_its_true_runs(data, name, end):
    spans, truth = captured(data, f"conversation/{name}")
    assert ENDS[end](spans)[:3] == truth


@pytest.mark.parametrize("end", JOINING)
@pytest.mark.parametrize("order", ["in time", "worker first", "producer first"])
@pytest.mark.parametrize("name", ["healthy", "loop", "storm"])
def test_a_captured_celery_agent_is_one_run(data, name, order, end):
    spans, truth = captured(data, f"celery/{name}")
    if order != "in time":
        tasks = set()
        for one in reversed(spans_in(b"".join(spans))):
            if one.flags & 0x200 or one.parent_span_id in tasks:
                tasks.add(one.span_id)
        assert tasks
        spans.sort(key=lambda one: spans_in(one)[0].span_id in tasks, reverse=order == "worker first")
    assert JOINING[end](spans)[:3] == truth


def test_a_worker_alone_counts_each_token_once(data):
    spans, (_, tokens, _) = captured(data, "celery/storm")
    assert processor(spans).tokens == tokens


@pytest.mark.parametrize("end", JOINING)
@pytest.mark.parametrize(
    ("order", "waits"),
    [("in time", True), ("worker first", True), ("producer first", True), ("producer first", False)],
)
def test_a_queued_storm_is_one_unstable_run(order, waits, end):
    spans = queued(order, waits)
    assert JOINING[end](spans)[:3] == (1, tokens_in(spans), STORM)


def test_once_the_root_has_left_each_task_carries_the_verdict_so_far():
    roots = gateway(queued("producer first", waits=False)).roots
    assert ([root["turns"] for root in roots[-14:]], roots[-1]["state"]) == (list(range(1, 15)), "unstable")


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("shape", ["bare", "goes on"])
def test_a_storm_with_a_trace_for_each_turn_is_one_run(shape, end):
    spans = conversation(shape)
    found = ENDS[end](spans)
    assert (found.roots[-1]["state"], found.roots[-1]["turns"]) == ("unstable", 14)
    assert found[:2] == (1, tokens_in(spans))


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("shape", ["bare", "goes on"])
def test_a_storm_across_traces_is_counted_as_unstable(shape, end):
    assert ENDS[end](conversation(shape)).states == STORM


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize(
    ("shape", "rest"), [("new message", 1), ("no content", 1), ("same task", 300), ("bare", 300)]
)
def test_a_new_message_or_a_scheduled_job_is_a_new_run(shape, rest, end):
    spans = conversation(shape, rest)
    assert ENDS[end](spans)[:3] == (14, tokens_in(spans), HEALTHY)


@pytest.mark.parametrize("end", JOINING)
@pytest.mark.parametrize("kind", [2, 5], ids=["server", "consumer"])
def test_a_server_span_with_unset_flags_is_a_root(kind, end):
    spans = Script().storm().plain(ROOT, 999).spans
    spans[-1].kind = kind
    (root,) = JOINING[end](one_each(spans)).roots
    assert (root["state"], root["turns"], "partial" in root["signals"]) == ("unstable", 12, False)


@pytest.mark.parametrize("end", JOINING)
def test_a_server_span_whose_caller_is_present_is_part_of_its_run(end):
    script = Script().work(2)
    start = script.now
    script.storm(12, 500).plain(500, 501, start).spans[-1].kind = 2
    spans = one_each(script.plain(501, ROOT, start).agent().spans)
    assert JOINING[end](spans)[:3] == (1, tokens_in(spans), STORM)


STORIES = {
    "queue": partial(queued, "in time"),
    "queue, worker first": partial(queued, "worker first"),
    "queue, root has left": partial(queued, "producer first", waits=False),
    "conversation": partial(conversation, "goes on"),
    "bare roots": partial(conversation, "bare"),
}


@pytest.mark.parametrize("story", STORIES)
def test_a_restart_at_any_point_counts_the_run_and_its_tokens_once(tmp_path, story):
    spans = STORIES[story]()

    def counted(at):
        return gateway(spans, between=lambda index, old: index == at and restarted(old, tmp_path / "state"))[
            :2
        ]

    runs, tokens = map(set, zip(*map(counted, range(0, len(spans), 4)), strict=True))
    # Tasks that come before their producer pass for runs, and a gateway that stops counts all that it has.
    assert (tokens, runs == {1} or story == "queue, worker first") == ({tokens_in(spans)}, True)


@pytest.mark.parametrize("story", STORIES)
def test_expiry_at_any_point_counts_each_token_once(story):
    spans = STORIES[story]()

    def counted(at):
        return gateway(spans, between=lambda index, held: index == at and held.idle()).tokens

    assert {counted(at) for at in range(0, len(spans), 4)} == {tokens_in(spans)}
