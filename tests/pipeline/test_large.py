"""A span or log record that is too large for the backend arrives with its texts cut, and others whole."""

import json
import math
import stat

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ResourceLogs, ScopeLogs

from pipeline.programs import Hop, Stack, address, receiver, until
from pipeline.traffic import Span, agent_run, request, send

pytestmark = pytest.mark.slow

MB, HISTORY = 10**6, "gen_ai.input.messages"


def text(size):
    return AnyValue(string_value="x" * size)


def array(*values):
    return AnyValue(array_value=ArrayValue(values=values))


def pairs(values):
    return [KeyValue(key=key, value=value) for key, value in values.items()]


def event(size):
    return Span.Event(name="gen_ai.content.prompt", attributes=pairs({"gen_ai.prompt": text(size)}))


# These fit, though they would not as JSON.
PAGE = AnyValue(string_value='<a href="/">\n' * 140_000)
SMALL = AnyValue(double_value=-1 / 300)
FITTING_SPANS = {
    "markup": Span(attributes=pairs({HISTORY: array(PAGE), "page": PAGE})),
    "markup in events": Span(
        attributes=pairs({"page": PAGE}), events=[{"attributes": pairs({"page": PAGE})}]
    ),
    "numbers": Span(attributes=pairs({"embedding.vector": array(*[SMALL] * 200_000)})),
    "close to the limit": Span(attributes=pairs({HISTORY: text(4 * MB)})),
}
FITTING_RECORDS = {
    "markup": LogRecord(body=array(PAGE), attributes=pairs({HISTORY: array(PAGE)})),
    "markup without a body": LogRecord(attributes=pairs({HISTORY: array(PAGE, PAGE)})),
}
SPANS = FITTING_SPANS | {
    "digits": Span(
        attributes=pairs(
            {HISTORY: AnyValue(string_value="0.123456789012345678," * 210_000), "list": array(SMALL)}
        )
    ),
    "whole": Span(attributes=pairs({HISTORY: text(2 * MB)}), events=[event(MB + 1), *[event(5000)] * 20]),
    "one text": Span(attributes=pairs({HISTORY: text(5 * MB), "note": text(5000)})),
    "many texts": Span(
        attributes=pairs({f"llm.input_messages.{n}.content": text(50_000) for n in range(90)})
    ),
    "structure": Span(attributes=pairs({HISTORY: array(text(5 * MB))})),
    "other structure": Span(attributes=pairs({"pages": array(text(5 * MB))})),
    "events": Span(attributes=pairs({HISTORY: text(2 * MB)}), events=[event(MB)] * 3),
    "not a number": Span(attributes=pairs({"score": AnyValue(double_value=math.nan)}), events=[event(5000)]),
    "status": Span(status={"message": "x" * 5 * MB}),
}
RECORDS = FITTING_RECORDS | {
    "whole": LogRecord(body=text(2 * MB), attributes=pairs({HISTORY: array(text(MB + 1))})),
    "structure": LogRecord(attributes=pairs({HISTORY: array(text(5 * MB))})),
    "other structure": LogRecord(attributes=pairs({"pages": array(text(5 * MB))})),
    "text": LogRecord(body=text(5 * MB)),
    "body": LogRecord(body=array(text(5 * MB))),
}


def backend(stack, path, limit_mib):
    """A Collector that writes spans and log records to `path`."""
    otlp = receiver(grpc=(endpoint := address()))
    otlp["protocols"]["grpc"]["max_recv_msg_size_mib"] = limit_mib
    pipeline = {"receivers": ["otlp"], "exporters": ["file"]}
    settings = {
        "receivers": {"otlp": otlp},
        "exporters": {"file": {"path": str(path), "flush_interval": "100ms"}},
        "service": {"pipelines": {"traces": pipeline, "logs": pipeline}},
    }
    return stack.collector([], endpoint, settings).endpoint


def written(path):
    """Spans by their name and log records by their event's, with their attributes as a dict."""
    found = {}
    for line in path.read_bytes().split(b"\n")[:-1]:
        ((signal, resources),) = json.loads(line).items()
        scopes, items = ("scopeSpans", "spans") if signal == "resourceSpans" else ("scopeLogs", "logRecords")
        for item in (item for one in resources for scope in one[scopes] for item in scope[items]):
            item["attributes"] = {pair["key"]: pair["value"] for pair in item.get("attributes", [])}
            found[items, item.get("name") or item.get("eventName")] = item
    return found


def large_root(number, name):
    *steps, root = agent_run(number, 10, stuck=True)
    root.MergeFrom(SPANS[name])
    root.name = name
    return request([*steps, root])


def large_record(name, record):
    resource = ResourceLogs(scope_logs=[ScopeLogs(log_records=[record])])
    resource.scope_logs[0].log_records[0].event_name = name
    return ExportLogsServiceRequest(resource_logs=[resource]).SerializeToString()


@pytest.fixture(scope="module")
def piped(tmp_path_factory):
    """What a backend with gRPC's usual limit has got, and the modes of the Collector's queue files."""
    folder = tmp_path_factory.mktemp("large")
    with Stack(folder) as stack:
        hop = Hop(stack, backend(stack, folder / "out.jsonl", 4), "tail-sampling.yaml")
        for number, name in enumerate(SPANS, 1):
            send(hop.url, large_root(number, name))
        for name, record in RECORDS.items():
            send(hop.url.replace("traces", "logs"), large_record(name, record))
        wanted = {("spans", name) for name in SPANS} | {("logRecords", name) for name in RECORDS}
        until(lambda: wanted <= written(folder / "out.jsonl").keys())
        queues = hop.collector.log.with_name("otelcol-queue").iterdir()
        return written(folder / "out.jsonl"), {stat.S_IMODE(file.stat().st_mode) for file in queues}


@pytest.mark.parametrize("name", SPANS)
def test_a_large_span_arrives_with_its_verdict(piped, name):
    attributes = piped[0]["spans", name]["attributes"]
    assert attributes["steadyspan.pattern"] == {"stringValue": "retry_storm"}
    assert attributes["steadyspan.turns"] == {"intValue": "10"}
    assert attributes["gen_ai.agent.name"] == {"stringValue": "analyst"}


@pytest.mark.parametrize("name", RECORDS)
def test_a_large_log_record_arrives(piped, name):
    assert ("logRecords", name) in piped[0]


def test_only_the_longest_texts_are_cut_and_they_say_so(piped):
    attributes = piped[0]["spans", "one text"]["attributes"]
    assert attributes["note"]["stringValue"] == "x" * 5000
    assert attributes[HISTORY]["stringValue"] == "x" * (MB - 5) + "[cut]"
    for items in "spans", "logRecords":
        assert piped[0][items, "structure"]["attributes"][HISTORY]["stringValue"].endswith("x[cut]")


def test_what_fits_is_not_cut(piped):
    span, record = piped[0]["spans", "whole"], piped[0]["logRecords", "whole"]
    assert len(span["attributes"][HISTORY]["stringValue"]) == len(record["body"]["stringValue"]) == 2 * MB
    assert [len(one["attributes"][0]["value"]["stringValue"]) for one in span["events"]] == [
        MB + 1,
        *[5000] * 20,
    ]
    assert piped[0]["spans", "not a number"]["events"] == span["events"][-1:]
    assert record["attributes"][HISTORY] == {"arrayValue": {"values": [{"stringValue": "x" * (MB + 1)}]}}


@pytest.mark.parametrize(
    ("items", "name"), [*(("spans", n) for n in FITTING_SPANS), *(("logRecords", n) for n in FITTING_RECORDS)]
)
def test_size_is_that_of_otlp_and_not_of_json(piped, items, name):
    sent, arrived = MessageToDict((SPANS if items == "spans" else RECORDS)[name]), piped[0][items, name]
    changed = [
        one["key"] for one in sent.pop("attributes") if arrived["attributes"].get(one["key"]) != one["value"]
    ]
    assert changed + [field for field in sent if arrived[field] != sent[field]] == []


def test_only_their_owner_can_read_the_queues(piped):
    assert piped[1] == {0o600}


def test_a_backend_that_takes_more_gets_the_whole_span(tmp_path):
    with Stack(tmp_path) as stack:
        hop = Hop(stack, backend(stack, tmp_path / "out.jsonl", 16), BACKEND_MAX_BYTES="16000000")
        send(hop.url, large_root(1, "one text"))
        span = until(lambda: written(tmp_path / "out.jsonl").get(("spans", "one text")))
    assert len(span["attributes"][HISTORY]["stringValue"]) == 5 * MB
