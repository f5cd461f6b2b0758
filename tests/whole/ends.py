"""Plays one list of requests, each of one span, through the processor, the gateway and the file commands."""

import json
from typing import NamedTuple
from unittest.mock import Mock

from click.testing import CliRunner
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider

from gateway.otlp import marks_of, plain, request_of, spans_in
from gateway.runs import Gateway, Meters
from scripted import ours, unseen
from steadyspan import StabilityProcessor
from steadyspan.cli import main
from steadyspan.gateway import state
from steadyspan.inputs.convert import to_json

REMOTE = 0x301


class Outcome(NamedTuple):
    runs: int  # These two are as metrics, or the report, count them.
    tokens: int
    states: set[str]  # That the runs are counted under.
    roots: list[dict]  # The verdicts that spans carried. For files, the runs of the report.


def one_each(spans):
    return [request_of([one]) for one in spans]


def processor(requests, collects=False):
    """Spans end in the order given. If it `collects`, a metric reader does so after each."""
    meters, ids, recorded, started, roots = Meters(), Mock(), {}, {}, []
    provider = TracerProvider(shutdown_on_exit=False, id_generator=ids)
    provider.add_span_processor(judge := StabilityProcessor(meter_provider=meters.provider))
    for request in requests:
        scope = ExportTraceServiceRequest.FromString(request).resource_spans[0].scope_spans[0]
        recorded[scope.spans[0].trace_id + scope.spans[0].span_id] = scope.scope.name, scope.spans[0]

    def start(key):
        if key not in started:
            scope, span = recorded[key]
            trace_id, above, parent = int.from_bytes(span.trace_id), span.trace_id + span.parent_span_id, None
            if span.parent_span_id:
                is_remote = bool(span.flags & 0x200)
                parent = unseen(trace_id, int.from_bytes(span.parent_span_id), is_remote=is_remote)
                parent = start(above) if above in recorded and not is_remote else parent
            ids.generate_trace_id.return_value = trace_id
            ids.generate_span_id.return_value = int.from_bytes(span.span_id)
            started[key] = provider.get_tracer(scope).start_span(
                span.name,
                parent and trace.set_span_in_context(parent),
                attributes=plain(span.attributes),
                start_time=span.start_time_unix_nano,
            )
        return started[key]

    waiting = sorted(recorded, key=lambda key: -recorded[key][1].start_time_unix_nano)
    for key, (_, span) in recorded.items():
        while waiting and recorded[waiting[-1]][1].start_time_unix_nano < span.end_time_unix_nano:
            start(waiting.pop())
        live = start(key)
        for event in span.events:
            live.add_event(event.name, plain(event.attributes))
        if span.status.code == 2:
            live.set_status(trace.StatusCode.ERROR, span.status.message)
        live.end(span.end_time_unix_nano)
        roots.append(ours(live))
        if collects:
            meters.totals()
    provider.shutdown()
    assert (judge.errors, judge.runs_in_flight, judge.memory_bytes) == (0, 0, 0)
    return _outcome(meters, roots)


def gateway(requests, size=1, collects=False, between=None):
    """`between(index, gateway)` runs after each request, and may give a gateway to go on with."""
    current, roots = Gateway(), []
    for index, start in enumerate(range(0, len(requests), size)):
        out = spans_in(current.annotator.annotate(b"".join(requests[start : start + size])))
        assert len(out) == len(requests[start : start + size])
        assert not current.annotator.spans["unjudged",]
        roots += map(marks_of, out)
        current = (between and between(index, current)) or current
        if collects:
            current.meters.totals()
    current.idle()
    assert current.annotator.size == 0
    return _outcome(current.meters, roots)


def restarted(old, path):
    """A gateway that takes over from another after a clean stop. Their metrics add up."""
    state.save(path, old.annotator)
    old.metrics.flush()
    new = Gateway(meters=old.meters)
    state.restore(path, new.annotator)
    return new


def files(requests):
    lines = b"\n".join(map(to_json, requests))
    result = CliRunner().invoke(main, ["report", "--format=json", "-"], lines, catch_exceptions=False)
    runs = json.loads(result.stdout)["runs"]
    return Outcome(len(runs), sum(run["input_tokens"] for run in runs), {run["state"] for run in runs}, runs)


def _outcome(meters, spans):
    roots = [found for found in spans if found.get("scope") == "run"]
    return Outcome(*meters.totals(), set(meters.by_state("runs")), roots)
