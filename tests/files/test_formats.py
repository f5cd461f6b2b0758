"""However the same spans are saved, the report is the same. What cannot be read is named."""

import gzip
import json
import os
import random
import threading
import time

import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from files.traces import PATTERNS, bare_requests, request_of, rewritten, spans_of
from steadyspan.analysis import load
from steadyspan.inputs import format, growing
from steadyspan.inputs.convert import to_json, to_protobuf
from steadyspan.inputs.files import Inputs, zstd
from steadyspan.inputs.raw import BadRequest


def lines(requests, end=b"\n", **style):
    return b"".join(json.dumps(request, **style).encode() + end for request in requests)


def framed(requests, encode):
    return b"".join(len(body).to_bytes(4) + body for body in (encode(lines([r])) for r in requests))


def merged(requests):
    return [{"resourceSpans": [group for request in requests for group in request["resourceSpans"]]}]


def respelt(requests):
    for span in spans_of(requests):
        span["traceId"], span["spanId"] = span["traceId"].upper(), span["spanId"].upper()
        span["endTimeUnixNano"] = int(span["endTimeUnixNano"])
        span["events"], span["futureField"] = None, {"a": [1]}
        span.setdefault("parentSpanId", "")
        if span.get("status", {}).get("code") == 2:
            span["status"]["code"] = "2" if span["parentSpanId"] else "STATUS_CODE_ERROR"
    return lines(requests)


FORMATS = {
    "Windows": lambda r: b"\xef\xbb\xbf" + lines(r, b"\r\n \r\n"),
    "CR alone": lambda r: lines(r, b"\r"),
    "CR alone in documents": lambda r: lines(r, indent=1).replace(b"\n", b"\r"),
    "no final newline": lambda r: lines(r)[:-1],
    "one document": lambda r: lines(merged(r), indent=2),
    "one document without indents": lambda r: lines(merged(r), indent=0),
    "several documents": lambda r: lines(r, indent="\t"),
    "gzip": lambda r: gzip.compress(lines(r[:2]), 1) + gzip.compress(lines(r[2:]), 1),
    "zstd": lambda r: zstd.compress(lines(r[:2])) + zstd.compress(lines(r[2:])),
    "Collector proto": lambda r: framed(r, to_protobuf),
    "Collector proto, zstd": lambda r: framed(r, lambda body: zstd.compress(to_protobuf(body))),
    "Collector JSON, zstd": lambda r: framed(r, zstd.compress),
    "Collector proto in a zstd stream": lambda r: zstd.compress(framed(r, to_protobuf)),
    "other signals between": lambda r: lines([{"resourceLogs": []}, *r, {}, {"resourceMetrics": [{}]}]),
    "every request twice": lambda r: lines(r + r),
    "other legal spellings": respelt,
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_report(name, requests, save, report, run):
    expected, saved = report(save(requests)), FORMATS[name](requests)
    assert [entry["pattern"] for entry in expected["runs"]] == PATTERNS
    assert report(save(saved, "folder/saved.out").parent) == expected
    assert report(stdin=run("enrich", "-", stdin=saved).stdout_bytes) == expected


def test_a_runs_spans_may_be_anywhere_in_any_file(requests, save, report, monkeypatch):
    expected, spans = report(save(requests)), spans_of(requests)
    random.Random(1).shuffle(spans)
    monkeypatch.setattr(load, "_MEMORY_KIB", 16)  # So that they go through the disk.
    parts = [save([request_of([span]) for span in spans[n::3]], f"{n}.jsonl") for n in range(3)]
    found = report(*parts)
    assert found["summary"] == expected["summary"]
    assert sorted(found["runs"], key=str) == sorted(expected["runs"], key=str)


def test_a_folder_is_searched_for_traces_and_nothing_else(requests, save, report, run, tmp_path):
    save(b"trace_id,outcome\n", "labels.csv")
    save(b'Lines look like\n{"resourceSpans": []}\n', "README.md")
    save(b'{"pattern": "healthy"}', "expected.json")
    save(b"\x00\x00\x00\x18ftypmp42", "film.mp4")
    save(b'{"display": "hello"}\n', "history.jsonl")
    save(b"broken", ".git/x.jsonl")
    assert "holds no trace files" in run("report", tmp_path, status=1).stderr
    nested = save(requests, "monday/traces.json")
    assert report(tmp_path, nested)["summary"]["runs"] == len(requests)
    assert report(save(requests, ".agent/session").parent)["summary"]["runs"] == len(requests)


def test_a_folder_that_cannot_be_searched_is_named(requests, save, run, tmp_path, monkeypatch):
    def scandir(path, scan=os.scandir):  # Root may search any folder.
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", str(path))
        return scan(path)

    save(requests, "locked/traces.jsonl")
    monkeypatch.setattr(os, "scandir", scandir)
    assert "locked: cannot be read: Permission denied" in run("report", tmp_path, status=1).stderr
    save(requests)
    result = run("report", tmp_path, status=1)
    assert "locked: cannot be read: Permission denied" in result.stderr
    assert result.stdout.startswith("5 runs")


def test_a_file_that_is_deleted_meanwhile_costs_only_itself(requests, save, tmp_path):
    old, problems = save(requests, "a.jsonl"), []
    save(requests, "b.jsonl")
    inputs = Inputs([tmp_path], problems.append)
    old.unlink()
    assert len(list(inputs.spans())) == len(spans_of(requests))
    assert problems == [f"{old}: cannot be read: No such file or directory"]


def test_a_named_pipe_can_be_enriched(requests, run, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[lines(requests)], daemon=True).start()
    assert run("enrich", pipe).stdout == run("enrich", stdin=lines(requests)).stdout


def test_a_span_whose_remote_parent_is_present_joins_its_run(requests, save, report):
    first, second = spans_of(requests[:1]), spans_of(requests[1:2])
    for span in second:
        span["traceId"] = first[0]["traceId"]
    second[-1] |= {"parentSpanId": first[0]["spanId"], "flags": 0x300}
    assert [entry["pattern"] for entry in report(save(requests[:2]))["runs"]] == PATTERNS[1:2]


@pytest.mark.parametrize("cut", [b"\\ud83d", b"\xf0\x9f"])
def test_text_cut_within_a_character_is_judged_and_copied(cut, requests, save, report, run):
    path = save(lines(requests).replace(b"orders-db", b"orders" + cut))
    assert [entry["pattern"] for entry in report(path)["runs"]] == PATTERNS
    assert run("enrich", path).stdout_bytes.count(b"orders" + cut) == 12


@pytest.mark.parametrize("cut", [b"\\ud83d", b"\xf0\x9f"])
@pytest.mark.parametrize(
    "text", [b'"steadyspan-demo', b'"service.name', b'"name": "', b'"stringValue": "chat']
)
@pytest.mark.parametrize("indent", [None, 1])
def test_a_cut_character_anywhere_is_read_as_a_replacement(cut, text, indent, requests, save, report, run):
    whole = lines(requests, indent=indent)
    path, mended = save(whole.replace(text, text + cut)), whole.replace(text, text + "\ufffd".encode())
    assert report(path) == report(stdin=mended)
    assert run("enrich", path).stdout_bytes.count(cut) == whole.count(text) > 0


@pytest.mark.parametrize("text", [b"orders-db", b"steadyspan-demo"])
def test_protobuf_text_cut_within_a_character_is_judged(text, requests, save, report):
    whole = framed(requests, to_protobuf)
    assert text in whole
    path = save(whole.replace(text, text[:-2] + b"\xf0\x9f"))
    assert [entry["pattern"] for entry in report(path)["runs"]] == PATTERNS


def logs(record):
    return {"resourceLogs": [{"scopeLogs": [{}, {"logRecords": [record]}]}]}, ExportLogsServiceRequest


def metrics(metric):
    return {"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]}, ExportMetricsServiceRequest


@pytest.mark.parametrize(
    ("other", "kind"),
    [
        logs({"timeUnixNano": "17", "traceId": "ab" * 16, "spanId": "cd" * 8, "flags": 1}),
        logs({"body": {"stringValue": "no time"}}),
        metrics({"name": "queue", "gauge": {"dataPoints": [{"asDouble": 0.5}]}}),
        metrics({"name": "as long as an id", "description": "this too", "sum": {"isMonotonic": True}}),
        metrics({"name": "time", "histogram": {"dataPoints": [{"count": "3", "bucketCounts": ["1", "2"]}]}}),
    ],
)
def test_protobuf_logs_and_metrics_are_passed_over_and_copied(other, kind, requests, save, report, run):
    batch = framed([other], lambda body: to_protobuf(body, kind))
    path = save(batch + framed(requests, to_protobuf) + batch, "collector/signals.pb")
    assert report(path.parent) == report(save(requests))
    run("enrich", path, "-o", path)
    first, *_, last = map(json.loads, path.read_bytes().splitlines())
    assert first == last == other


@pytest.mark.parametrize(
    ("other", "kind"),
    [
        logs({"severityText": "cut!!", "body": {"stringValue": "cut!!"}, "attributes": [{"key": "cut!!"}]}),
        metrics({"name": "cut!!", "gauge": {"dataPoints": [{"attributes": [{"key": "cut!!"}]}]}}),
    ],
)
def test_protobuf_logs_and_metrics_may_be_cut_within_a_character(other, kind, requests, save, report, run):
    batch = framed([other], lambda body: to_protobuf(body, kind)).replace(b"!!", "€".encode()[:2])
    path = save(batch + framed(requests, to_protobuf), "signals.pb")
    assert report(path) == report(save(requests))
    copied = json.loads(run("enrich", path).stdout_bytes.splitlines()[0])
    assert copied == json.loads(json.dumps(other).replace("!!", "\ufffd"))


def test_a_damaged_protobuf_log_batch_is_named(requests, save, run):
    other, kind = logs({"severityText": "info", "body": {"stringValue": "started"}})
    batch = framed([other], lambda body: to_protobuf(body, kind)).replace(b"\x07started", b"\x7fstarted")
    path = save(framed(requests, to_protobuf) + batch, "signals.pb")
    for command in "report", "enrich":
        assert "signals.pb" in run(command, path, status=1).stderr


def test_a_protobuf_time_past_the_limit_is_named(requests, save, run):
    end = int(spans_of(requests)[0]["endTimeUnixNano"]).to_bytes(8, "little")
    path = save(framed(requests, to_protobuf).replace(end, b"\xff" * 8))
    assert "after the year 2262" in run("report", path, status=1).stderr


def nested(depth):
    value = '{"arrayValue":{"values":[' * depth + "]}}" * depth
    span = spans_of(bare_requests())[0] | {"attributes": [{"key": "deep", "value": "@"}]}
    return lines([request_of([span])]).replace(b'"@"', value.encode()).strip()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (lambda good: good[:500], "not valid JSON"),
        (lambda good: b"\xff\xfe Traceback (most recent call last):", "not valid JSON"),
        (lambda good: b'{"name": "chat", "context": {}}', "no `resourceSpans`"),
        (lambda good: b'{"resourceSpans": 3}', "Expected `array"),
        (lambda good: good.replace(b'"spanId": "', b'"spanId": "g'), "hex digits"),
        (lambda good: good.replace(b'"endTimeUnixNano": "', b'"endTimeUnixNano": "-'), "endTimeUnixNano"),
        (lambda good: nested(100_000), "nested too deeply"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_is_read(line, cause, requests, save, run):
    path = save(lines(requests[:2]) + line(lines(requests[:1]).strip()) + b"\n" + lines(requests[2:]))
    result = run("report", path, "--format", "json", status=1)
    assert f"{path}:3: " in result.stderr and cause in result.stderr
    assert [entry["pattern"] for entry in json.loads(result.stdout)["runs"]] == PATTERNS


def test_values_may_nest_a_hundred_deep(save, run):
    assert run("enrich", save(nested(100))).stdout_bytes.strip() == nested(100)


@pytest.mark.parametrize("name", ["gzip", "zstd", "Collector proto"])
def test_a_file_that_was_cut_short_is_read_up_to_the_cut(name, requests, save, run):
    result = run("report", save(FORMATS[name](requests)[:-40]), "--format", "json", status=1)
    assert "cannot be read after" in result.stderr
    assert len(json.loads(result.stdout)["runs"]) >= 2


@pytest.mark.parametrize("write", [lines, FORMATS["Collector proto"]])
@pytest.mark.parametrize("written", [2, 900])
def test_a_request_that_is_being_written_is_waited_for(write, written, requests, save, report, monkeypatch):
    expected, whole, at = report(save(requests)), write(requests), len(write(requests[:-1])) + written
    path = save(whole[:at])

    def finish(seconds):
        with path.open("ab") as file:
            file.write(whole[path.stat().st_size :][: len(whole) // 20])

    monkeypatch.setattr(growing, "_PATIENCE_SECONDS", 600)
    monkeypatch.setattr(time, "sleep", finish)
    assert report(path) == expected


def test_a_last_line_that_nobody_is_writing_is_an_error_at_once(requests, save, run, monkeypatch):
    os.utime(path := save(cut := lines(requests)[:-40]), (0, 0))
    monkeypatch.setattr(time, "sleep", pytest.fail)
    assert ":5: not valid JSON" in run("report", path, status=1).stderr
    assert ":5: not valid JSON" in run("report", stdin=cut, status=1).stderr


@pytest.mark.parametrize("name", ["gzip", "one document", "Collector proto", "Collector JSON, zstd"])
def test_a_request_over_the_limit_is_refused(name, requests, save, run, monkeypatch):
    monkeypatch.setattr(format, "MAX_RECORD_BYTES", 20_000)
    assert "over the limit" in run("report", save(FORMATS[name](requests)), status=1).stderr


def test_utf16_is_refused_by_name(requests, save, run):
    assert "UTF-16" in run("report", save(lines(requests).decode().encode("utf-16")), status=1).stderr


@pytest.mark.parametrize("name", ["Windows", "one document", "Collector proto", "Collector JSON, zstd"])
def test_damage_anywhere_is_a_message_and_never_a_crash(name, requests, save):
    whole, chance, refused = FORMATS[name]([request_of(spans_of(requests[1:2])[-3:])]), random.Random(0), 0
    for _ in range(100):
        at, problems = chance.randrange(len(whole)), []
        path = save(whole[:at] + chance.randbytes(chance.randrange(3)) + whole[at + chance.randrange(3) :])
        os.utime(path, (0, 0))  # Or it would be waited for.
        list(Inputs([path], problems.append).spans())
        assert all(problem.startswith(str(path)) for problem in problems)
        refused += bool(problems)
    assert refused > 10


VALUES = st.recursive(
    st.one_of(
        st.fixed_dictionaries({"stringValue": st.text()}),
        st.fixed_dictionaries({"boolValue": st.booleans()}),
        st.fixed_dictionaries({"intValue": st.integers(-(2**63), 2**63 - 1).map(str)}),
        st.fixed_dictionaries(
            {"doubleValue": st.floats(-1e300, 1e300) | st.sampled_from(["NaN", "-Infinity"])}
        ),
        st.fixed_dictionaries({"bytesValue": st.sampled_from(["", "AA==", "+/8="])}),
    ),
    lambda inner: (
        st.lists(inner, min_size=1).map(lambda values: {"arrayValue": {"values": values}})
        | inner.map(lambda value: {"kvlistValue": {"values": [{"key": "k", "value": value}]}})
    ),
    max_leaves=5,
)


@given(VALUES)
def test_conversion_agrees_with_protobufs_own(value):
    document = request_of([{"name": "n", "kind": 2, "attributes": [{"key": "k", "value": value}]}])
    converted = to_protobuf(lines([document]))
    assert converted == json_format.ParseDict(document, ExportTraceServiceRequest()).SerializeToString()
    assert json.loads(to_json(converted)) == document


def test_conversion_reads_ids_as_hex_in_every_signal():
    ids = {"traceId": "Ab" * 16, "spanId": "01" * 8}
    linked = request_of([ids | {"links": [ids]}])
    assert json.loads(to_json(to_protobuf(lines([linked])))) == rewritten(linked, "Ab", "ab")
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [ids]}]}]}
    parsed = ExportLogsServiceRequest.FromString(to_protobuf(lines([logs]), ExportLogsServiceRequest))
    assert parsed.resource_logs[0].scope_logs[0].log_records[0].trace_id == b"\xab" * 16


@pytest.mark.parametrize(
    "span", [{"traceId": "secret"}, {"kind": "secret"}, {"name": ["secret"]}, {"status": "secret"}]
)
def test_conversion_refuses_wrong_types_without_quoting_them(span):
    with pytest.raises(BadRequest) as error:
        to_protobuf(lines([request_of([span])]))
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("field", ["traceId", "spanId", "parentSpanId"])
@pytest.mark.parametrize("encode", [bytes, to_protobuf])
def test_an_id_of_the_wrong_length_is_refused(field, encode, requests, save, run):
    requests[0]["resourceSpans"][0]["scopeSpans"][0]["spans"][0][field] = "abcdef"
    assert "span id" in run("report", save(framed(requests, encode)), status=1).stderr
