"""Real frameworks' spans and real runs, cut into requests in many ways."""

import random
from collections import Counter
from itertools import islice

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gateway.otlp import marks_of, spans_in
from gateway.runs import Gateway, replayed, traces_in
from steadyspan import Settings
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.convert import to_protobuf
from steadyspan.inputs.files import Inputs
from steadyspan.runs.strays import strays_among


@pytest.fixture(autouse=True)
def one_reader(monkeypatch):
    """These tests make thousands of gateways. A reader remembers no span, and is slow to set up."""
    reader = Reader(Settings())
    for module in "steadyspan.gateway.annotator", "gateway.runs":
        monkeypatch.setattr(f"{module}.Reader", lambda _: reader)


def single_spans(request):
    """One request for each span. Joined end to end, they are a request again."""
    for resource in ExportTraceServiceRequest.FromString(request).resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                one = ExportTraceServiceRequest()
                one.resource_spans.add(resource=resource.resource).scope_spans.add(
                    scope=scope.scope, spans=[span]
                )
                yield one.SerializeToString()


def requests_in(path):
    with Inputs([path]) as inputs:
        for batch in inputs.batches():
            yield to_protobuf(batch.json())


def through(spans, size):
    gateway, marks = Gateway(), {}
    for start in range(0, len(spans), size):
        for span in spans_in(gateway.annotator.annotate(b"".join(spans[start : start + size]))):
            if found := marks_of(span):
                marks[span.trace_id, int.from_bytes(span.span_id)] = found
    gateway.idle()
    assert not gateway.annotator.spans["unjudged",]
    return gateway, marks


def check(name, spans, sizes):
    wanted = replayed(spans)
    verdicts = {key: marks for key, marks in wanted.items() if marks.get("scope") == "run"}
    was_unstable = any(marks["state"] == "unstable" for marks in wanted.values())
    strays = set(strays_among(traces_in(spans, Settings())))
    for size in sizes:
        gateway, marks = through(spans, size)
        # A stray passes for a run unless the call that it repeats is in the same request.
        marks = {key: found for key, found in marks.items() if key[0] not in strays}
        runs = [run for run in gateway.runs if run.trace_id.to_bytes(16) not in strays]
        assert {key: found for key, found in marks.items() if found.get("scope") == "run"} == verdicts, name
        assert len(runs) == len(verdicts), (name, size)
        assert marks.keys() >= wanted.keys(), (name, size)
        assert was_unstable or all(found["state"] != "unstable" for found in marks.values()), (name, size)
    assert through(spans, len(spans))[1] == wanted, name

    if not was_unstable:
        shuffled = random.Random(name).sample(spans, len(spans))
        batches = [b"".join(spans[start : start + 5]) for start in range(0, len(spans), 5)]
        for pieces, size in (shuffled, 3), (random.Random(name).sample(batches, len(batches)), 1):
            gateway, marks = through(pieces, size)
            states = [found["state"] for found in marks.values()]
            assert "unstable" not in states + [run.verdict.state for run in gateway.expiries], name


def test_captures_get_the_verdicts_of_a_replay_in_any_split(data):
    paths = sorted((data / "captures").glob("*/*.zst"))
    assert len(paths) > 50
    for path in paths:
        check(f"{path.parent.name}/{path.name}", list(requests_in(path)), (1, 7))


@pytest.mark.slow
def test_recorded_runs_get_the_verdicts_of_a_replay_in_any_split(data):
    """Every fifth run. tests/pipeline sends them all, in one way."""
    for path in sorted([*(data / "runs").glob("*.zst"), *(data / "blame").glob("*.zst")]):
        for line, request in islice(enumerate(requests_in(path)), 0, None, 5):
            spans = sorted(single_spans(request), key=lambda one: spans_in(one)[0].end_time_unix_nano)
            check(f"{path.name}:{line}", spans, (9,))


def test_steps_sent_one_a_request_leave_with_nearly_the_states_of_a_replay(data):
    pairs = Counter()
    for path in sorted((data / "captures").glob("*/*.zst")):
        spans = [one for request in requests_in(path) for one in single_spans(request)]
        marks = through(spans, 1)[1]
        pairs.update(
            (wanted["state"], marks[key]["state"])
            for key, wanted in replayed(spans).items()
            if "turn" in wanted
        )
    steps = Counter(wanted for wanted, _ in pairs.elements())
    assert steps["unstable"] > 400
    assert pairs["unstable", "stable"] <= 0.05 * steps["unstable"]
    assert pairs["stable", "unstable"] <= 0.002 * steps["stable"]
