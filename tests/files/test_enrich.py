import gzip
import json
import os
import re
import subprocess
import sys
from itertools import groupby

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from files.traces import annotated_requests, our_attributes, pair, request_of, spans_of
from steadyspan import StabilityProcessor
from steadyspan.analysis import enrich
from steadyspan.inputs.files import Inputs, zstd


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def test_it_writes_what_the_span_processor_wrote(requests, save, run):
    assert our_attributes(parsed(run("enrich", save(requests)).stdout)) == our_attributes(
        annotated_requests()
    )


@pytest.mark.slow
def test_it_agrees_with_the_span_processor_on_every_recorded_run(data, run, tmp_path):
    def ours(attributes):
        items = ((key, value) for key, value in attributes.items() if key.startswith("steadyspan."))
        return {key: list(value) if isinstance(value, tuple) else value for key, value in items}

    run("enrich", data / "runs", "-o", enriched := tmp_path / "enriched.zst")
    provider = TracerProvider(id_generator=(ids := RandomIdGenerator()))
    provider.add_span_processor(StabilityProcessor())
    tracer = provider.get_tracer("replay")
    for _, group in groupby(Inputs([enriched]).spans(), lambda span: span.trace_id):
        spans, live = list(group), {0: trace.INVALID_SPAN}
        for span in sorted(spans, key=lambda span: (span.start_ns, -span.end_ns)):
            ids.generate_span_id = span.span_id.__int__
            theirs = {
                key: value for key, value in span.attributes.items() if not key.startswith("steadyspan.")
            }
            parent = trace.set_span_in_context(live[span.parent_id])
            live[span.span_id] = tracer.start_span(
                span.name, parent, attributes=theirs, start_time=span.start_ns
            )
        for span in sorted(spans, key=lambda span: span.end_ns):
            if span.error is not None:
                live[span.span_id].set_status(trace.StatusCode.ERROR, span.error)
            live[span.span_id].end(span.end_ns)
            assert ours(live[span.span_id].attributes) == ours(span.attributes) != {}


def test_the_portable_path_writes_the_same_bytes(requests, save, run):
    path, portable = save(requests), os.environ | {"STEADYSPAN_SIMD": "portable"}
    command = [sys.executable, "-c", "from steadyspan.cli import main; main()"]
    assert b"portable" in subprocess.check_output([*command, "--version"], env=portable)
    assert (
        subprocess.check_output([*command, "enrich", path], env=portable) == run("enrich", path).stdout_bytes
    )


def test_nothing_changes_but_our_attributes(requests, save, run):
    requests[0] |= {"unknown": {"spans": [1]}, "spans": [1]}
    requests[0]["resourceSpans"][0] |= {"spans": [1], "resourceSpans": 1}
    for span in spans_of(requests):
        span["attributes"].insert(0, pair("steadyspan.my_own_key", "é"))
        span["future"] = "NUMBERS"
    plain = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "GET /"}
    text = json.dumps(request_of([plain])).encode() + b"\n" + save(requests).read_bytes()
    text = text.replace(b'"NUMBERS"', numbers := b"[1.50,1e2,123456789012345678901234567890]")
    written = run("enrich", save(text)).stdout_bytes
    assert written.splitlines()[0] == text.splitlines()[0]
    assert written.count(numbers) == written.count(b'"\\u00e9"') == len(spans_of(requests))
    before, after = parsed(text), parsed(written)
    for old, new in zip(spans_of(before[1:]), spans_of(after[1:]), strict=True):
        del new["attributes"][len(old["attributes"]) :]
    assert json.dumps(after) == json.dumps(before)


def test_a_root_without_attributes_gets_the_verdict(requests, save, run):
    for spelling in {}, {"attributes": None}, {"attributes": []}:
        *steps, root = spans_of(requests[1:2])
        root = {key: value for key, value in root.items() if key != "attributes"} | spelling
        written = our_attributes(parsed(run("enrich", save([request_of([*steps, root])])).stdout))
        assert written[root["spanId"]]["steadyspan.pattern"] == {"stringValue": "retry_storm"}


def test_only_the_spans_own_attributes_are_added_to(requests, save, run):
    for span in spans_of(requests):
        own = span.pop("attributes")
        span |= {"links": [{"spanId": span["spanId"], "attributes": own}], "attributes": own}
    requests[0]["resourceSpans"][0]["resource"]["attributes"] += [
        {"key": "a", "value": {"boolValue": "true"}}
    ]
    for spelling in {}, {"indent": 1}, {"separators": (" , ", " : ")}:
        text = "\n".join(json.dumps(request, **spelling) for request in requests)
        text = re.sub(r'(?<!\\)"}}]', '"}} ]', text, count=9)
        written = parsed(run("enrich", save(text.encode())).stdout)
        assert our_attributes(written) == our_attributes(annotated_requests())
        assert [span["links"] for span in spans_of(written)] == [span["links"] for span in spans_of(requests)]


def test_enriching_again_replaces_our_attributes(requests, save, run):
    path = save(requests)
    once, strict = run("enrich", path).stdout_bytes, run("enrich", path, "--token-budget", 1).stdout_bytes
    assert strict != once
    assert run("enrich", stdin=once).stdout_bytes == run("enrich", stdin=strict).stdout_bytes == once


@pytest.mark.parametrize(
    ("suffix", "unpack"), [("", bytes), (".gz", gzip.decompress), (".zst", zstd.decompress)]
)
def test_the_output_may_be_the_input(suffix, unpack, requests, save, run):
    path = save(requests, f"traces.jsonl{suffix}")
    path.chmod(0o600)
    expected = run("enrich", path).stdout_bytes
    run("enrich", path, "-o", path)
    assert unpack(path.read_bytes()) == expected
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_bad_line_is_kept_only_where_it_would_be_lost(requests, save, run):
    good = run("enrich", save(requests)).stdout_bytes
    path = save(b"oops\n" + save(requests).read_bytes())
    result = run("enrich", path, status=1)
    assert result.stdout_bytes == good
    assert result.stderr.count(f"{path}:1: ") == 1
    assert run("enrich", stdin=path.read_bytes(), status=1).stdout_bytes == b"oops\n" + good
    run("enrich", path, "-o", path, status=1)
    assert path.read_bytes() == b"oops\n" + good


def test_a_damaged_input_is_never_replaced(requests, save, run):
    path = save(damaged := gzip.compress(save(requests).read_bytes())[:-99], "cut.gz")
    assert "left as it was" in run("enrich", path, "-o", path, status=1).stderr
    assert path.read_bytes() == damaged


def test_a_failure_midway_leaves_the_old_output(requests, save, run, monkeypatch, tmp_path):
    def full(*_):
        yield b"{"
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(enrich, "annotate", full)
    path, output = save(requests), save(b"old", "out.jsonl")
    assert "No space left" in run("enrich", path, "-o", output, status=1).stderr
    assert output.read_bytes() == b"old"
    assert sorted(tmp_path.iterdir()) == [output, path]


def test_an_earlier_output_in_the_folder_is_not_doubled(requests, save, run, tmp_path):
    save(requests)
    run("enrich", tmp_path, "-o", tmp_path / "out.jsonl")
    assert "twice" in run("enrich", tmp_path, "-o", tmp_path / "out.jsonl", status=1).stderr


@pytest.mark.parametrize("comma", [",", ", ", " ,"])
def test_enriching_again_keeps_the_spacing(comma, requests, save, run):
    text = "".join(json.dumps(request, separators=(comma, ": ")) + "\n" for request in requests)
    once = run("enrich", save(text.replace('"steadyspan.', '"app.').encode())).stdout_bytes
    assert once.count(f"}}{comma}{{".encode()) >= text.count(f"}}{comma}{{")
    assert run("enrich", save(once)).stdout_bytes == once
