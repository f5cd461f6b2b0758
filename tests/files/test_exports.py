"""What a backend exports gives the same verdicts as OTLP, and `enrich` turns it into OTLP."""

import gzip
import io
import json
import random
import sys

import pyarrow
import pyarrow.parquet
import pytest
from click.testing import CliRunner
from google.protobuf.json_format import MessageToJson
from hypothesis import example, given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from files.backends import WRITERS, jaeger, langfuse, langsmith, phoenix, raw_spans, zipkin
from files.traces import PATTERNS, spans_of
from steadyspan.cli import main
from steadyspan.inputs import format, json_stream
from steadyspan.inputs.convert import to_json
from steadyspan.inputs.files import Inputs
from steadyspan.inputs.raw import BadRequest

LAYOUTS = {
    "lines": lambda records: "".join(json.dumps(record) + "\n" for record in records),
    "indented": lambda records: "".join(json.dumps(record, indent=2) + "\n" for record in records),
    "a list": json.dumps,
    "a list, sorted and indented": lambda records: json.dumps(records, indent=1, sort_keys=True),
    "a page": lambda records: json.dumps({"data": records, "meta": {"next": None}, "total": 123}),
    "Windows": lambda records: "\ufeff" + "\r\n\r\n".join(map(json.dumps, records)),
}
each_backend = pytest.mark.parametrize("backend", WRITERS)


@pytest.fixture
def storm(requests):
    return raw_spans(requests[1:2])


def saved(backend, spans, layout="lines"):
    return LAYOUTS[layout](list(map(WRITERS[backend], spans))).encode()


def verdicts(report):
    keys = "trace_id", "agent", "pattern", "turns", "input_tokens", "output_tokens", "cause"
    return [[*map(run.get, keys), (run["suspect"] or {}).get("tool")] for run in report["runs"]]


def read(path):
    problems = []
    return list(Inputs([path], problems.append).spans()), problems


def parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), out := io.BytesIO(), row_group_size=7)
    return out.getvalue()


@each_backend
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_export_gives_the_same_verdicts(backend, layout, requests, save, report, run):
    expected, text = verdicts(report(save(requests))), saved(backend, raw_spans(requests), layout)
    assert [verdict[2] for verdict in expected] == PATTERNS
    found = report(save(text, "folder/download").parent)
    assert verdicts(found) == expected
    assert report(stdin=run("enrich", stdin=text).stdout_bytes) == found


@each_backend
def test_explain_quotes_an_export_and_doctor_finds_nothing_missing(backend, storm, save, run):
    path = save(saved(backend, storm))
    assert "orders-db" in run("explain", path, "--content").stdout
    assert "Nothing is missing" in run("doctor", path).stdout


@pytest.mark.parametrize("writer", [phoenix, langfuse, langsmith])
def test_parquet_is_read_and_other_tables_are_passed_over(writer, requests, save, report):
    save(parquet([{"trace_id": "a", "score": 1}]), "folder/scores.parquet")
    path = save(parquet(list(map(writer, raw_spans(requests)))), "folder/spans")
    assert verdicts(report(path.parent)) == verdicts(report(stdin=path.read_bytes()))
    assert verdicts(report(path)) == verdicts(report(save(requests)))


def test_parquet_says_what_it_needs(storm, save, run, monkeypatch):
    path = save(parquet(list(map(phoenix, storm))), "folder/spans.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install 'steadyspan[parquet]'" in run("report", path.parent, status=1).stderr


def test_the_samples_give_their_expected_runs(data, report, run):
    for name, expected in json.loads((data / "exports/expected.json").read_text()).items():
        path = data / "exports" / name
        runs = report(path)["runs"]
        assert report(stdin=run("enrich", path).stdout_bytes)["runs"] == runs, name
        counts = "turns", "input_tokens", "output_tokens"
        found = [len(runs), *(sum(entry[key] for entry in runs) for key in counts)]
        assert found == [expected[key] or 0 for key in ("runs", *counts)], name
        assert {entry["pattern"] for entry in runs} == {expected["pattern"]}, name
        assert not expected["tools"] or runs[0]["suspect"]["tool"] in expected["tools"], name


@pytest.fixture
def rich_span():
    """A real span that has every field."""
    tracer = TracerProvider(resource=Resource({"service.name": "shop", "host.name": "a"})).get_tracer(
        "db", "2"
    )
    caller = trace.SpanContext(5 << 64, 6, False, trace.TraceFlags(1), trace.TraceState([("k", "v")]))
    span = tracer.start_span(
        "query",
        trace.set_span_in_context(trace.NonRecordingSpan(caller)),
        trace.SpanKind.CLIENT,
        {"text": "é", "count": 2**60, "share": 0.5, "flag": False, "list": ["a", "b"]},
        [trace.Link(trace.SpanContext(7, 8, False), {"why": "retry"})],
        start_time=1_700_000_000_000_001_000,
    )
    span.add_event("sent", {"bytes": 3}, 1_700_000_000_250_000_000)
    span.set_status(trace.StatusCode.ERROR, "refused")
    span.end(1_700_000_000_500_000_000)
    return span


def as_otlp(span):
    request = json.loads(to_json(encode_spans([span]).SerializeToString()))
    (written,) = spans_of([request])
    for message in written, *written["links"]:
        del message["flags"]
    return request


def test_nothing_is_lost_from_the_console(rich_span, run):
    out = io.StringIO("")
    print("Starting {'debug': True}\n[INFO] ready\n" + json.dumps({"level": "info"}), end="", file=out)
    ConsoleSpanExporter(out=out).export([rich_span])
    print("Done.", file=out)
    written, expected = json.loads(run("enrich", stdin=out.getvalue()).stdout), as_otlp(rich_span)
    assert spans_of([written]) == spans_of([expected])
    assert written["resourceSpans"][0]["resource"] == expected["resourceSpans"][0]["resource"]


@pytest.mark.parametrize(
    "spell",
    [
        lambda request: request.SerializeToString(),
        lambda request: gzip.compress(request.SerializeToString()),
        MessageToJson,
        lambda request: MessageToJson(request, preserving_proto_field_name=True),
        lambda request: f'{{"trace": {MessageToJson(request)}, "metrics": {{}}}}',
        lambda request: b'{"result":%b}' % to_json(request.SerializeToString()),
        lambda request: b"[%b]" % to_json(request.SerializeToString()),
    ],
)
def test_a_variant_of_otlp_becomes_standard_otlp(spell, rich_span, run):
    request = encode_spans([rich_span])
    assert json.loads(run("enrich", stdin=spell(request)).stdout) == json.loads(
        to_json(request.SerializeToString())
    )


@pytest.mark.parametrize("event", ['{"sent": {"n": 3}}', '"sent":{"n":3}', 'sent: {"n":3}', 'sent|{"n":3}|0'])
def test_zipkins_tags_and_annotations_become_fields_again(event, storm, run):
    span = zipkin(storm[0]) | {"kind": "CLIENT", "annotations": [{"timestamp": 17, "value": event}]}
    span["tags"] = {"otel.scope.name": "db", "otel.scope.version": "2", "otel.status_code": "OK"}
    span["tags"]["otlp.link.0"] = f"{7:032x}|{8:016x}||{{}}|0"
    (scoped,) = json.loads(run("enrich", stdin=json.dumps([[span]])).stdout)["resourceSpans"][0]["scopeSpans"]
    (written,) = scoped["spans"]
    assert scoped["scope"] == {"name": "db", "version": "2"}
    assert (written["kind"], written["status"], written["links"][0]["spanId"]) == (
        3,
        {"code": 1},
        f"{8:016x}",
    )
    attributes = [{"key": "n", "value": {"intValue": "3"}}]
    assert written["events"] == [{"timeUnixNano": "17000", "name": "sent", "attributes": attributes}]


def test_zipkins_addresses_are_kept(storm, run):
    local, remote = {"serviceName": "a", "ipv4": "192.0.2.1"}, {"ipv6": "2001:db8::1", "port": 443}
    span = zipkin(storm[0]) | {"localEndpoint": local, "remoteEndpoint": remote}
    (written,) = raw_spans([json.loads(run("enrich", stdin=json.dumps([span])).stdout)])
    assert {key: value for key, value in written.attributes.items() if key.startswith("network.")} == {
        "network.local.address": "192.0.2.1",
        "network.peer.address": "2001:db8::1",
        "network.peer.port": 443,
    }


def test_jaegers_warnings_are_kept(storm, run):
    trace = jaeger(storm[0]) | {"warnings": ["incomplete"]}
    trace["spans"] = [jaeger(span)["spans"][0] for span in storm[:3]]
    trace["spans"][1]["warnings"] = ["clock skew"]
    written = raw_spans([json.loads(run("enrich", stdin=json.dumps({"data": [trace]})).stdout)])
    warnings = [span.attributes.get("jaeger.warnings") for span in written]
    assert [found and list(found) for found in warnings] == [["incomplete"], ["clock skew"], None]


def test_a_run_that_has_not_ended_is_judged_whole(storm, report):
    runs = [langsmith(span) | ({} if span.parent_id else {"end_time": None}) for span in reversed(storm)]
    found = report(stdin=json.dumps(runs))
    assert verdicts(found) == verdicts(report(stdin=saved("langsmith", storm)))
    assert "partial" not in found["runs"][0]["signals"]


@pytest.mark.parametrize("in_a_trace", [False, True])
def test_an_older_langfuse_trace_is_one_run_though_it_has_no_root(in_a_trace, storm, report):
    own = {"traceId": "order 17", "parent_observation_id": None}
    steps = [langfuse(span) | own | {"id": f"step {n}"} for n, span in enumerate(storm) if span.parent_id]
    text = json.dumps({"id": "order 17", "name": "shop", "observations": steps} if in_a_trace else steps)
    (run,) = report(stdin=text)["runs"]
    assert (run["pattern"], run["turns"]) == (
        "retry_storm",
        report(stdin=saved("langfuse", storm))["runs"][0]["turns"],
    )
    assert "partial" not in run["signals"]


def test_mlflows_version_2_is_read(storm, report):
    def older(span):
        (new,) = WRITERS["mlflow"](span)["data"]["spans"]
        old = {key: WRITERS["console"](span)[key] for key in ("context", "parent_id")}
        times = {"start_time": span.start_ns, "end_time": span.end_ns}
        status = {"status_code": "ERROR" if span.error else "OK", "status_message": span.error}
        return {"name": new["name"], **old, **times, **status, "attributes": new["attributes"]}

    text = json.dumps({"info": {"request_id": "tr-1"}, "data": {"spans": list(map(older, storm))}})
    assert report(stdin=text) == report(stdin=saved("mlflow", storm))


@each_backend
@pytest.mark.parametrize("layout", ["lines", "indented", "a list", "a page"])
@pytest.mark.parametrize("fault", ["syntax", "type"])
def test_a_bad_record_costs_only_itself(backend, layout, fault, storm, save):
    records = list(map(WRITERS[backend], storm))
    if fault == "type":
        records[3] = json.loads(json.dumps(records[3]).replace('ame": "', 'ame": ["secret"], "x": "'))
    else:
        records[3] = records[3] | {"fault": "HERE"}
    spans, problems = read(path := save(LAYOUTS[layout](records).replace('"HERE"', "secret").encode()))
    assert len(spans) >= len(storm) - 1
    assert problems and all(p.startswith(f"{path}:") and "secret" not in p for p in problems)
    assert layout != "lines" or [problem.split(": ")[0] for problem in problems] == [f"{path}:4"]


@each_backend
def test_a_file_may_begin_in_the_middle_of_a_line(backend, storm, save):
    spans, problems = read(path := save(saved(backend, storm)[9:]))
    assert len(spans) >= len(storm) - 1
    assert {problem.split(": ")[0] for problem in problems} == {f"{path}:1"}


@pytest.mark.parametrize("layout", ["lines", "a list", "a page"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_export_that_was_cut_short_is_read_up_to_the_cut(layout, pack, storm, save):
    whole = pack(saved("langfuse", storm, layout))
    spans, problems = read(save(whole[: len(whole) * 9 // 10]))
    assert len(spans) > len(storm) // 2 and len(problems) == 1


def test_a_list_that_is_never_closed_is_named(storm, save):
    spans, (problem,) = read(save(saved("zipkin", storm, "a list")[:-1]))
    assert len(spans) == len(storm) and "ends in the middle of a list" in problem


@each_backend
def test_only_a_record_has_a_limit_and_not_a_list(backend, storm, save, monkeypatch):
    monkeypatch.setattr(format, "MAX_RECORD_BYTES", 9_000)
    records = list(map(WRITERS[backend], storm * 3))
    assert read(save(LAYOUTS["a page"](records).encode()))[1] == []
    records[-1] = records[-1] | {"padding": "x" * 10_000}
    spans, (problem,) = read(save(LAYOUTS["a page"](records).encode()))
    assert len(spans) >= len(records) - 1 and "over the limit" in problem


@each_backend
@pytest.mark.parametrize(
    "value", ["[" * 500 + "]" * 500, "[" * 100_000, '"\\ud83d"', "NaN", "9" * 5000, "1e999"]
)
def test_whatever_a_value_holds_enrich_writes_what_can_be_read(backend, value, storm, save, report):
    text = saved(backend, storm).replace(b'"gpt-4o"', value.encode(), 1)
    text = text.replace(b'"level": "DEFAULT"', b'"tags": %b' % value.encode(), 1)
    text = text.replace(b'"error": null', b'"tags": %b' % value.encode(), 1)
    written = CliRunner().invoke(main, ["enrich", str(save(text))], catch_exceptions=False).stdout_bytes
    assert report(stdin=written)["runs"][0]["pattern"] == "retry_storm"


@each_backend
def test_damage_anywhere_is_a_message_and_never_a_crash(backend, storm, save):
    whole, chance, refused = saved(backend, storm[-3:], "a page"), random.Random(0), 0
    for _ in range(100):
        at = chance.randrange(len(whole))
        path = save(whole[:at] + chance.randbytes(chance.randrange(3)) + whole[at + chance.randrange(3) :])
        problems = read(path)[1]
        assert all(problem.startswith(str(path)) for problem in problems)
        refused += bool(problems)
    assert refused > 5


def with_one_value_replaced(value, odd):
    """Each copy of a JSON value in which one part is `odd`."""
    yield odd
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for inner in with_one_value_replaced(value[key], odd):
            (copy := value.copy())[key] = inner
            yield copy


@each_backend
def test_a_value_of_any_type_anywhere_gives_a_message_or_valid_otlp(backend, storm, save):
    record = WRITERS[backend](storm[-2])
    odd = None, True, -1, 2**70, 0.5, float("nan"), "", "x", [], [None], [{}], {}, {"a": {"b": 1}}
    records = [record, *(copy for value in odd for copy in with_one_value_replaced(record, value))]
    problems, written = [], 0
    for batch in Inputs([save(records)], problems.append).batches():
        try:
            spans = list(batch.spans())
        except BadRequest as error:
            problems.append(error)
            continue
        again = raw_spans([json.loads(batch.json())])
        assert [(s.span_id, s.end_ns, s.error) for s in again] == [
            (s.span_id, s.end_ns, s.error) for s in spans
        ]
        written += len(spans)
    assert problems and written > 1


TEXTS = st.text('a"\\{}[],\né😀', max_size=20)
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS, lambda v: st.lists(v) | st.dictionaries(TEXTS, v), max_leaves=6
)


@given(st.lists(st.fixed_dictionaries({"id": VALUES})), st.sampled_from(list(LAYOUTS)), st.integers(1, 50))
@example([], "a page", 1)
def test_objects_are_the_same_wherever_the_reads_end(records, layout, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_CHUNK", chunk)
        patch.setattr(json_stream, "_LOOK_AHEAD", 24)
        found = list(json_stream.objects(io.BufferedReader(io.BytesIO(LAYOUTS[layout](records).encode()))))
    assert [value for _, value in found] == records


@pytest.mark.parametrize(
    ("content", "seems"),
    [
        (b"trace_id,name,tokens\n" * 50, "CSV"),
        (b'{"event": "click"}\n' * 50, "JSON of another kind"),
        (b"It was a dark night.\n" * 50, "plain text"),
        (b"<!DOCTYPE html><title>Sign in</title>", "a web page"),
        (b"PK\x03\x04\x14\x00", "an archive"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "binary data"),
        (b"PAR1", "Parquet that is cut short"),
        (b'{"data":null,"errors":[{"code":404}]}', "an API's reply that holds no traces"),
    ],
)
@pytest.mark.parametrize("command", ["report", "doctor", "enrich"])
def test_an_unknown_file_gets_one_message_and_no_report(content, seems, command, save, run):
    result = run(command, save(content), status=1)
    (message,) = result.stderr.splitlines()
    assert f"it seems to be {seems}" in message and "Jaeger" in message
    assert not result.stdout


def test_unknown_files_do_not_stop_the_others(requests, save, run):
    result = run("report", save(b"a", "a"), save(requests), save(b"b", "b"), "--format=json", status=1)
    assert (result.stderr.count("seems to be"), result.stderr.count("Jaeger")) == (2, 1)
    assert len(json.loads(result.stdout)["runs"]) == len(requests)


def test_a_folder_of_langfuse_exports_also_holds_traces_and_scores(storm, save, report):
    save([{"id": "a", "project_id": "p", "timestamp": "2026-01-01", "bookmarked": False}], "traces/1.jsonl")
    save([{"id": "b", "project_id": "p", "trace_id": "a", "data_type": "NUMERIC"}], "scores/1.jsonl")
    assert report(save(saved("langfuse", storm), "observations/1.jsonl").parents[1])["summary"]["runs"] == 1


def test_enrich_does_not_replace_what_is_not_otlp(storm, save, run):
    path = save(text := saved("langfuse", storm))
    assert "choose another name" in run("enrich", path, "-o", path, status=1).stderr
    assert path.read_bytes() == text


@pytest.mark.parametrize(("backend", "field"), [("langsmith", "run_type"), ("langfuse", "type")])
def test_a_type_that_the_backend_does_not_have_is_reported_and_its_span_kept(backend, field, storm, save):
    records = list(map(WRITERS[backend], storm))
    records[2][field] = "lmm"
    records[3][field] = f" {records[3][field].title()} "
    spans, (problem,) = read(save(records))
    assert f":3: it counts as no step, as its {field} is none of " in problem
    assert len(spans) == len(storm)


@each_backend
def test_a_trace_in_two_formats_counts_once(backend, requests, save, report, run):
    otlp, other = save(requests), save(saved(backend, raw_spans(requests)), "other")
    assert verdicts(report(otlp, other)) == verdicts(report(other, otlp)) == verdicts(report(otlp))
    assert verdicts(report(save(run("enrich", otlp, other).stdout_bytes, "both"))) == verdicts(report(otlp))


def test_an_export_from_before_a_run_was_over_changes_nothing(storm, save, report):
    records = sorted(map(langsmith, storm), key=lambda record: record["start_time"])[:7]
    for record in records[0], records[-1]:
        record.update(end_time=None, outputs=None, error=None)
    earlier, whole = save(records, "earlier"), save(saved("langsmith", storm))
    assert report(whole, earlier) == report(earlier, whole) == report(whole)


@pytest.mark.parametrize(("later_ns", "runs"), [(0, 1), (5 * 10**6, 2)])
def test_roots_of_one_trace_are_copies_only_if_their_times_agree(later_ns, runs, storm, save, report):
    first = save(saved("zipkin", storm))
    for span in storm:
        span.span_id, span.parent_id = span.span_id ^ 1, span.parent_id and span.parent_id ^ 1
        span.end_ns += later_ns
    assert len(report(first, save(saved("zipkin", storm), "second"))["runs"]) == runs


@pytest.mark.parametrize("exports", [1, 2])
def test_a_stray_is_no_run_however_many_exports_have_it(exports, requests, save, report):
    (stray,) = json.loads(json.dumps(requests[0]))["resourceSpans"]
    call = next(span for span in stray["scopeSpans"][0]["spans"] if span["name"].startswith("chat"))
    call.update(traceId="ab" * 16, spanId="cd" * 8, parentSpanId="")
    stray["scopeSpans"] = [{"scope": {"name": "another"}, "spans": [call]}]
    copies = [save([{"resourceSpans": [stray]}], f"{number}.jsonl") for number in range(exports)]
    assert report(save(requests[:1]), *copies)["summary"]["runs"] == 1
