"""Content in log records, from files and through the gateway."""

import json
import random
import re
from contextlib import ExitStack, suppress
from itertools import pairwise

import pytest
from click.testing import CliRunner

from gateway.otlp import logs_of, marks_of, pairs, plain, record, request_of, spans_in
from gateway.runs import ROOT, SECRET, Gateway, Script, replayed, words
from gateway.servers import Backend, Server, until
from steadyspan import Settings
from steadyspan.analysis import load
from steadyspan.cli import main
from steadyspan.dialects.logs import by_span, events, read_content
from steadyspan.dialects.payload import Payloads
from steadyspan.dialects.reader import Reader
from steadyspan.gateway import state
from steadyspan.gateway.protocol import LOGS, TRACES
from steadyspan.inputs.convert import to_json, to_protobuf
from steadyspan.inputs.files import Inputs, zstd
from steadyspan.inputs.otlp_logs import read_logs
from steadyspan.inputs.raw import BadRequest
from steadyspan.kernels.text import utf8

DETAILS = "gen_ai.client.inference.operation.details"
ERROR = f"Error: permission denied for {SECRET}"


def chat(turns=10, result=lambda turn: ERROR, trace_id=1):
    """Model spans without content, and the messages into and out of each. Each reply makes two calls."""
    script, history, calls = Script(trace_id), [{"role": "user", "content": f"Find the {SECRET} order."}], []
    for turn in range(turns):
        asked = [
            {"id": f"{name}{turn}", "function": {"name": name, "arguments": f'{{"id": "{SECRET}"}}'}}
            for name in ("fetch", "query")
        ]
        reply = {"role": "assistant", "content": "Let me look.", "tool_calls": asked}
        calls.append((script.model(), list(history), reply))
        history += [
            reply,
            *({"role": "tool", "tool_call_id": c["id"], "content": result(turn)} for c in asked),
        ]
    return script.agent().spans, calls


def details(calls):
    return [
        record(DETAILS, {"gen_ai.input.messages": history, "gen_ai.output.messages": [reply]}, of=span)
        for span, history, reply in calls
    ]


def one_by_one(calls, body=lambda fields: fields):
    records = []
    for span, history, reply in calls:
        for number, message in enumerate(history):
            fields = {"id" if key == "tool_call_id" else key: value for key, value in message.items()}
            records.append(record(f"gen_ai.{fields.pop('role')}.message", body=body(fields), of=span))
            records[-1].time_unix_nano = span.start_time_unix_nano + number
        records.append(record("gen_ai.choice", body=body({"index": 0, "message": reply}), of=span))
    return records


def as_json(calls):
    """With the event's name where it was before it had a field."""
    records = one_by_one(calls, json.dumps)
    for one in records:
        one.attributes.add(key="event.name", value={"string_value": one.event_name})
        one.event_name = ""
    return records


def on_spans(spans, calls):
    """The verdict that the same content gives on the spans themselves."""
    copies = {span.span_id: type(span).FromString(span.SerializeToString()) for span in spans}
    for one in details(calls):
        copies[one.span_id].attributes.extend(one.attributes)
    gateway = Gateway()
    gateway.send(list(copies.values()))
    return gateway.runs[0].verdict


def verdicts(*paths):
    with Inputs(paths) as inputs:
        return [run.verdict for run, _ in load.runs(inputs, Settings())]


def write(path, requests):
    framed = path.suffix == ".pb"
    path.write_bytes(b"".join(len(r).to_bytes(4) + r if framed else to_json(r) + b"\n" for r in requests))
    return path


def pieces(items, rng):
    cuts = sorted(rng.sample(range(1, len(items)), rng.choice([0, 3, len(items) - 1])))
    return [items[start:end] for start, end in pairwise([0, *cuts, len(items)])]


@pytest.mark.parametrize("form", [details, one_by_one, as_json])
@pytest.mark.parametrize("seed", range(6))
def test_files_in_any_order_give_the_verdict_of_content_on_spans(form, seed, tmp_path):
    rng, (spans, calls) = random.Random(seed), chat()
    requests = [*map(request_of, pieces(spans, rng)), *map(logs_of, pieces(form(calls), rng))]
    requests += rng.sample(requests, 2)  # Retries.
    rng.shuffle(requests)
    files = write(tmp_path / "a.jsonl", requests[::2]), write(tmp_path / "b.pb", requests[1::2])
    assert verdicts(*files) == [on_spans(spans, calls)]
    assert verdicts(*files)[0].pattern == "retry_storm"


@pytest.mark.parametrize("form", [details, one_by_one])
@pytest.mark.parametrize("seed", range(12))
def test_the_gateway_gives_it_however_logs_and_spans_interleave(form, seed, tmp_path):
    rng, (spans, calls), gateway = random.Random(seed), chat(), Gateway()
    queues = [pieces(spans, rng), pieces(form(calls), rng)]
    while any(queues):
        queue = rng.choice([queue for queue in queues if queue])
        if queue is queues[0]:
            gateway.send(queue.pop(0))
        else:
            gateway.annotator.take_logs(logs_of(queue.pop(0)))
    gateway.wait()
    assert [run.verdict for run in gateway.runs] == [on_spans(spans, calls)]
    assert gateway.annotator.waiting.size == 0
    gateway.idle()
    assert gateway.meters.totals() == (1, gateway.runs[0].verdict.input_tokens)


def test_steps_are_flagged_as_they_pass_even_if_their_content_lags():
    (spans, calls), gateway = chat(), Gateway()
    for span, logged in zip(spans, details(calls), strict=False):
        marks = gateway.send([span])[int.from_bytes(span.span_id)]
        gateway.annotator.take_logs(logs_of([logged]))
    assert (marks["state"], gateway.send(spans[-1:])[ROOT]["pattern"]) == ("unstable", "retry_storm")


def test_a_lone_call_in_a_conversation_counts_once_however_often_content_follows_it():
    (_, calls), gateway = chat(1), Gateway()
    (span, _, _), records = calls[0], one_by_one(calls)
    span.parent_span_id = b""
    span.attributes.extend(pairs({"gen_ai.conversation.id": "talk"}))
    tokens = gateway.send([span])[int.from_bytes(span.span_id)]["tokens.input"]
    for one in records:
        gateway.annotator.take_logs(logs_of([one]))
        gateway.wait()
    gateway.idle()
    assert [run.verdict.turns for run in gateway.runs] == [1]
    assert gateway.meters.totals() == (1, tokens)


@pytest.mark.parametrize("restarts", [False, True])
def test_content_after_the_root_reaches_metrics_the_file_and_the_webhook(restarts, tmp_path):
    slack, (spans, calls), path = Backend(), chat(), tmp_path / "traces.jsonl"
    flags = ("--output", path, "--state-file", tmp_path / "state")
    flags += ("--webhook", f"{slack.urls['http/protobuf']}/traces")
    with ExitStack() as stack:
        server = stack.enter_context(Server(*flags))
        server.grpc(logs_of(details(chat(1, trace_id=2)[1])), LOGS)  # From now on, metrics wait for content.
        server.grpc(request_of(spans))
        if restarts:
            server.stop()
            server = stack.enter_context(Server(*flags))
        server.grpc(logs_of(details(calls)), LOGS)
        until(lambda: slack.bodies() and b"retry_storm" in path.read_bytes())
        metrics = server.http(None, "/metrics").data.decode()
        server.stop()
    slack.close()
    (alarm,) = slack.bodies()
    assert b"fetch" in alarm or b"query" in alarm
    assert [verdict.pattern for verdict in verdicts(path)] == ["retry_storm"]
    # A process that stops counts its runs as they stand, and a counter cannot take one back.
    counted = re.findall(r'steadyspan_runs_total.*steadyspan_state="(\w+)".* (.*)', metrics)
    assert counted == ([] if restarts else [("unstable", "1.0")])


def test_content_that_is_put_off_in_a_long_trace_reaches_its_root():
    (spans, calls), gateway = chat(300, lambda turn: ERROR if turn > 280 else words(turn)), Gateway()
    gateway.send(spans[:-1])
    for span, history, reply in calls:
        gateway.annotator.take_logs(logs_of(details([(span, history[-3:], reply)])))
    assert gateway.annotator.waiting.size
    assert gateway.send(spans[-1:])[ROOT]["error.cause"] == "permission"


def test_records_without_their_text_are_no_empty_replies(tmp_path):
    script = Script()
    records = []
    for _ in range(12):
        span = script.model()
        records.append(record("gen_ai.user.message", body={"content": "<elided>"}, of=span))
        records.append(record("gen_ai.choice", body={"message": {"role": "assistant"}}, of=span))
    plain_file = write(tmp_path / "spans.jsonl", [request_of(script.agent().spans)])
    assert verdicts(plain_file, write(tmp_path / "logs.jsonl", [logs_of(records)])) == verdicts(plain_file)


def test_waiting_content_is_bounded_holds_no_text_and_outlives_a_restart(tmp_path):
    gateway = Gateway(max_bytes=1 << 20)
    for trace_id in range(1, 100):
        spans, calls = chat(trace_id=trace_id)
        gateway.annotator.take_logs(logs_of(one_by_one(calls)))
        assert 0 < gateway.annotator.size <= 1 << 20
    assert gateway.annotator.waiting.dropped
    gateway.annotator.take_logs(logs_of(one_by_one(chat(trace_id=100)[1])[:-3]))
    state.save(path := tmp_path / "state", gateway.annotator)
    assert SECRET.encode() not in path.read_bytes()

    after = Gateway()
    state.restore(path, after.annotator)
    assert after.send(spans)[ROOT]["pattern"] == "retry_storm"
    after.idle()
    assert after.annotator.size == 0


def test_a_damaged_record_costs_only_itself(tmp_path):
    spans, calls = chat()
    odd = [record(DETAILS, {"gen_ai.input.messages": value}, of=spans[-1]) for value in (7, "[{", [3], {})]
    odd += [
        record("gen_ai.choice", body=body, of=spans[-1]) for body in (7, {"message": 7}, {"tool_calls": 1})
    ]
    logs = logs_of([*odd, record(DETAILS, {"cut": "café"}), *details(calls)])
    gateway = Gateway()
    gateway.annotator.take_logs(logs.replace("é".encode(), b"e\xc3"))
    assert gateway.send(spans)[ROOT]["pattern"] == "retry_storm"
    path = write(tmp_path / "all.jsonl", [request_of(spans), logs])
    path.write_bytes(
        path.read_bytes().replace(b'"spanId":"0000000000000001","event', b'"spanId":"no","event')
    )
    result = CliRunner().invoke(main, ["report", str(path)])
    assert "retry_storm" in result.stdout and "all.jsonl:2: 7 log record(s)" in result.stderr


def test_any_bytes_are_passed_over_or_read_and_no_text_reaches_the_log(caplog):
    rng, (spans, calls), gateway = random.Random(1), chat(3), Gateway()
    reader = Reader(Settings())
    whole = logs_of([*details(calls), *one_by_one(calls)])
    for _ in range(500):
        request = bytearray(whole[: rng.choice([None, None, rng.randrange(len(whole))])])
        for _ in range(3 if request else 0):
            request[rng.randrange(len(request))] = rng.randrange(256)
        with suppress(BadRequest):
            for logs in by_span(read_logs(bytes(request), False, events())[0]):
                read_content(reader, logs)
        gateway.annotator.take_logs(bytes(request))
    assert gateway.send(spans)[ROOT]["turns"] == 3 and SECRET not in caplog.text


def test_enrich_leaves_content_in_its_records(tmp_path):
    spans, calls = chat()
    path = write(tmp_path / "in.jsonl", [request_of(spans), logs := logs_of(details(calls))])
    annotated, copied = CliRunner().invoke(main, ["enrich", str(path)]).stdout_bytes.splitlines()
    assert (b"retry_storm" in annotated, SECRET.encode() in annotated, copied) == (True, False, to_json(logs))


def test_doctor_counts_content_in_records(tmp_path):
    spans, calls = chat()
    files = (
        write(tmp_path / "a.jsonl", [request_of(spans)]),
        write(tmp_path / "b.jsonl", [logs_of(details(calls))]),
    )
    assert "have no messages" in CliRunner().invoke(main, ["doctor", str(files[0])]).stdout
    assert "Nothing is missing" in CliRunner().invoke(main, ["doctor", *map(str, files)]).stdout


def test_the_message_of_an_error_in_a_record_can_be_found(tmp_path):
    (spans, calls), reader, messages = chat(), Reader(Settings()), {}
    with Inputs(
        [path := write(tmp_path / "in.jsonl", [request_of(spans), logs_of(details(calls))])]
    ) as inputs:
        load.visit(inputs, reader, lambda span: messages.update(reader.error_messages(span)))
    assert "permission denied" in messages[int(verdicts(path)[0].fingerprint, 16)]


def test_a_reader_that_keeps_text_finds_it(tmp_path):
    class Verbatim(Payloads):
        digest = staticmethod(utf8)

    spans, calls = chat()
    with Inputs([write(tmp_path / "in.jsonl", [request_of(spans), logs_of(one_by_one(calls))])]) as inputs:
        ((_, steps),) = load.runs(inputs, Settings(), reader=Reader(Settings(), Verbatim))
    assert steps[-1].step.inferred_calls[0].result == ERROR.encode()


def test_logs_pass_unchanged_and_a_late_verdict_follows_them():
    backend, (spans, calls) = Backend(), chat()
    with Server("--export", backend.urls["http/protobuf"]) as server:
        assert server.grpc(request_of(spans)) == server.grpc(logs := logs_of(details(calls)), LOGS) == b""
        until(lambda: len(backend.bodies("logs")) == len(backend.bodies()) == 2)
        server.stop()
    backend.close()
    passed, late = backend.bodies("logs")
    (verdict,) = LOGS.request.FromString(late).resource_logs[0].scope_logs[0].log_records
    assert (passed, plain(verdict.attributes)["steadyspan.pattern"]) == (logs, "retry_storm")
    (*_, root), (added,) = map(spans_in, backend.bodies())
    assert (added.trace_id, added.parent_span_id) == (root.trace_id, root.span_id)
    assert (marks_of(root)["state"], marks_of(added)["state"]) == ("stable", "unstable")
    assert SECRET.encode() not in b"".join(backend.bodies()) + late + server.log.encode()

    # The added span is no run, to a second gateway or to the file commands.
    second = Gateway()
    assert [second.annotator.annotate(body) for body in backend.bodies()] == backend.bodies()
    second.idle()
    assert (second.meters.totals()[0], second.expiries) == (1, [])
    assert replayed(backend.bodies()) == replayed(backend.bodies()[:1])


@pytest.mark.parametrize(("result", "states"), [(lambda _: ERROR, ["unstable"]), (words, [])])
def test_a_span_is_added_only_when_the_state_of_a_run_rises_after_its_root(result, states):
    gateway, (spans, calls) = Gateway(), chat(12, result)
    gateway.send(spans)
    for part in calls[:10], calls[10:]:
        gateway.annotator.take_logs(logs_of(details(part)))
        gateway.wait()
    assert gateway.expiries
    assert [run.verdict.state for run in gateway.worse] == states


def codex(output, success="true", has_ids=True):
    """A turn whose model takes 3 s, of which its spans show the last 10 ms."""
    script, records, turn = Script(), [], 2
    next(script.ids)
    script.plain()  # The request that began the turn.
    for number in range(10):
        script.now += 3
        usage = {"gen_ai.usage.input_tokens": 1000 + 90 * number, "codex.usage.total_tokens": 1}
        script.add("handle_responses", usage, turn, script.now - 0.01)
        script.now += 0.1
        named = {"tool_name": "exec_command", "call_id": f"call_{number}", "conversation.id": "talk"}
        span = script.add("exec_command", named | {"codex.tool.phase": "dispatch"}, turn, script.now - 0.1)
        content = {
            "arguments": '{"cmd": "make"}',
            "output": f"Chunk ID: {number}f\n{output}",
            "success": success,
        }
        records.append(
            record("event main.rs:1", {"event.name": "codex.tool_result", **named, **content}, of=span)
        )
        records[-1].span_id, records[-1].trace_id = b"a child!" * has_ids, span.trace_id * has_ids
    totals = {"codex.turn.token_usage.total_tokens": 1, "model": "gpt-5.1"}
    script.add("session_task.turn", totals, ROOT, script.start, turn)
    return script.spans, records


@pytest.mark.parametrize(
    ("run", "pattern", "cause"),
    [
        (
            codex("Process exited with code 127\nOutput:\nmake: command not found"),
            "retry_storm",
            "missing_dependency",
        ),
        (codex("Permission denied", "false", has_ids=False), "retry_storm", "permission"),
        (codex("Process exited with code 0\nOutput:\n" + words(1)), "tool_loop", None),
    ],
)
def test_codex_results_find_their_calls(run, pattern, cause, tmp_path):
    (spans, records), gateway = run, Gateway()
    gateway.annotator.take_logs(logs_of(records))
    marks = gateway.send(spans, 3)
    assert marks[int.from_bytes(spans[-2].span_id)]["state"] == "unstable"
    assert (marks[2]["scope"], marks[2]["pattern"], marks[2].get("error.cause")) == ("run", pattern, cause)
    (report,) = gateway.runs
    assert [model for _, model, _ in report.usage] == ["gpt-5.1"]
    assert verdicts(write(tmp_path / "in.jsonl", [request_of(spans), logs_of(records)])) == [report.verdict]
    assert "partial" not in report.verdict.signals


@pytest.mark.parametrize(
    ("scope", "text", "pattern"),
    [
        ("com.anthropic.claude_code.events", words(1), "output_loop"),
        ("com.anthropic.claude_code.events", "<REDACTED>", "healthy"),
        ("another.program", words(1), "healthy"),
    ],
)
def test_claude_codes_replies_find_their_turns_by_time(scope, text, pattern, tmp_path):
    script = Script()
    records = [record("assistant_response", {"response": text}, of=script.model()) for _ in range(10)]
    for one in records:
        one.span_id, one.time_unix_nano = ROOT.to_bytes(8), one.time_unix_nano + 10**6
    requests = [request_of(script.agent().spans), logs_of(records, scope)]
    assert verdicts(write(tmp_path / "in.jsonl", requests))[0].pattern == pattern


def test_claude_codes_records_tell_calls_apart_that_its_spans_do_not(tmp_path):
    script, records = Script(), []
    for number in range(12):
        script.model()
        named = {"tool_name": "Read", "tool_use_id": f"toolu_{number}"}
        span = script.tool("Read")
        span.attributes.extend(pairs(named | {"file_path": "orders.csv"}))
        arguments = json.dumps({"file_path": "orders.csv", "offset": 100 * number})
        records.append(record("tool_result", named | {"tool_input": arguments}, of=span))
    scope = "com.anthropic.claude_code"
    requests = [
        request_of(script.agent().spans, scope=f"{scope}.tracing"),
        logs_of(records, f"{scope}.events"),
    ]
    with Inputs([write(tmp_path / "in.jsonl", requests)]) as inputs:
        ((_, steps),) = load.runs(inputs, Settings())
    assert len({step.step.arguments for step in steps if step.step.tool}) == 12


@pytest.mark.parametrize("script", ["healthy", "loop", "storm"])
def test_gemini_clis_records_stand_in_for_the_content_and_usage_of_its_spans(data, script, tmp_path):
    name, requests = f"gemini-cli/{script}.jsonl.zst", []
    for line in zstd.decompress((data / "stacks" / name).read_bytes()).splitlines():
        if b'"resourceSpans"' in line[:30]:
            line = re.sub(rb'"key": ?"gen_ai.(usage|input|output)', rb'"key":"gone', line)
        requests.append(line)
    (path := tmp_path / "in.jsonl").write_bytes(b"\n".join(requests))
    (found,), (whole,) = verdicts(path), verdicts(data / "stacks" / name)
    assert (found.pattern, found.input_tokens) == (whole.pattern, whole.input_tokens)


@pytest.mark.parametrize("stack", ["codex", "openai-log-content", "claude-code", "gemini-cli"])
@pytest.mark.parametrize("script", ["healthy", "loop", "storm"])
def test_recorded_stacks(data, stack, script):
    name, gateway = f"{stack}/{script}.jsonl.zst", Gateway()
    expected = json.loads((data / "stacks/expected.json").read_text())[name]
    (verdict,) = verdicts(data / "stacks" / name)
    counts = ["pattern", "turns", "input_tokens", "output_tokens"]
    assert [getattr(verdict, key) for key in counts] == [expected[key] for key in counts]
    assert not expected["tools"] or verdict.suspect.tool in expected["tools"]
    for line in zstd.decompress((data / "stacks" / name).read_bytes()).splitlines():
        if b'"resourceLogs"' in line[:30]:
            gateway.annotator.take_logs(to_protobuf(line, LOGS.request))
        else:
            gateway.annotator.annotate(to_protobuf(line, TRACES.request))
    gateway.idle()
    assert [run.verdict for run in gateway.runs] == [verdict]
    assert gateway.meters.by_state("runs") == {verdict.state: 1}
