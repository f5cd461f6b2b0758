"""The command, over real sockets."""

import asyncio
import gzip
import json
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import aiohttp
import grpc
import pytest
from click.testing import CliRunner
from google.rpc.status_pb2 import Status
from grpc import StatusCode
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from gateway.otlp import marks_of, plain, request_of, span, spans_in
from gateway.runs import SECRET, Script
from gateway.servers import Answer, Backend, Server, until
from steadyspan import Settings
from steadyspan.cli import main
from steadyspan.gateway.annotator import Annotator
from steadyspan.gateway.exporter import Exporter
from steadyspan.gateway.protocol import (
    LOGS,
    METRICS,
    PROTOBUF,
    STATUS_DETAILS,
    TRACES,
    ExportError,
    Reason,
    retry_delay,
)
from steadyspan.gateway.receivers import listen_http
from steadyspan.gateway.relay import MAX_REQUESTS, Relay
from steadyspan.gateway.workers import repack
from steadyspan.inputs.convert import to_json
from steadyspan.inputs.files import zstd
from steadyspan.inputs.otlp_protobuf import MAX_SPANS
from steadyspan.kernels.wire import WireError

MIB = 1 << 20
trace_ids = count(1)


def stuck():
    return request_of(Script(next(trace_ids)).storm().agent().spans)


def verdict_in(request):
    (marks,) = [marks for marks in map(marks_of, spans_in(request)) if marks.get("scope") == "run"]
    return marks


@pytest.fixture(scope="module")
def shared_backend():
    backend = Backend()
    yield backend
    backend.close()


@pytest.fixture
def backend(shared_backend):
    shared_backend.reset()
    return shared_backend


@pytest.fixture(scope="module", params=["grpc", "http/protobuf"])
def server(request, shared_backend):
    export = ("--export", shared_backend.urls[request.param], "--export-protocol", request.param)
    flags = (*export, "--export-compression", "gzip", "--export-header", "X-Key=a=b", "--max-request-mib", 1)
    flags += (
        "--forward-header",
        "X-Team",
        "--forward-header",
        "x-tenant",
        "--export-header",
        f"X-Api={SECRET}",
    )
    with Server(*flags, OTEL_EXPORTER_OTLP_HEADERS="x-team=a%20b,x-key=old") as running:
        yield running
        running.stop()
        assert SECRET not in running.log
        assert "Traceback" not in running.log


def test_each_way_in_gives_the_verdict(server, backend):
    assert server.grpc(stuck()) == b""
    assert server.grpc(stuck(), compression=grpc.Compression.Gzip) == b""
    assert server.http(stuck()).status == 200
    assert server.http(gzip.compress(stuck()), content_encoding="gzip").status == 200
    assert server.http(zstd.compress(stuck()), content_encoding="zstd").status == 200
    reply = server.http(
        gzip.compress(to_json(stuck())),
        content_type="application/json; charset=utf-8",
        content_encoding="GZIP",
    )
    assert (reply.status, reply.headers["Content-Type"], reply.data) == (200, "application/json", b"{}")
    assert [verdict_in(body)["pattern"] for body in backend.bodies()] == ["retry_storm"] * 6
    assert backend.received[0].headers.items() >= {"x-key": "a=b", "x-team": "a b"}.items()


def test_named_headers_are_sent_on_and_no_others(server, backend):
    sent = {"x-team": "red", "x-tenant": "7", "x-key": "theirs", "cookie": "c"}
    assert server.http(stuck(), **{name.upper(): value for name, value in sent.items()}).status == 200
    assert server.grpc(stuck(), metadata=[*sent.items()]) == b""
    assert server.http(b"\n\0", "/v1/logs", **sent).status == server.http(stuck()).status == 200
    assert [[one.headers.get(name) for name in sent] for one in backend.received] == [
        *[["red", "7", "a=b", None]] * 3,
        ["a b", None, "a=b", None],
    ]
    reply = server.http(stuck(), x_tenant="é")
    assert (reply.status, b"x-tenant is not printable" in reply.data) == (400, True)


def test_half_an_emoji_in_json_goes_on_as_a_replacement_character(server, backend):
    request = to_json(request_of([span(1, 1, name="NAME")])).replace(b"NAME", rb"look\ud83d")
    assert server.http(request, content_type="application/json").status == 200
    assert spans_in(backend.bodies()[0])[0].name == "look\ufffd"


def test_the_sdks_own_exporter_works_span_by_span(server, backend):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"http://127.0.0.1:{server.grpc_port}")))
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("job"):
        for _ in range(3):
            tracer.start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()
    provider.shutdown()
    assert verdict_in(backend.bodies()[-1])["turns"] == 3


def test_other_spans_logs_and_metrics_pass_byte_for_byte(server, backend):
    unknown = b"\xf8\x07\x01"
    logs = LOGS.request(resource_logs=[{"scope_logs": [{"log_records": [{"trace_id": b"\xab" * 16}]}]}])
    metrics = METRICS.request(resource_metrics=[{"scope_metrics": [{"metrics": [{"name": "m"}]}]}])
    sent = {
        TRACES: request_of([span(9, 9)]),
        LOGS: logs.SerializeToString(),
        METRICS: metrics.SerializeToString(),
    }
    for signal, body in sent.items():
        assert server.grpc(body + unknown, signal) == b""
        assert server.http(body + unknown, f"/v1/{signal.name}").status == 200
        assert backend.bodies(signal.name) == [body + unknown] * 2
    as_json = json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"traceId": "AB" * 16}]}]}]})
    assert server.http(as_json, "/v1/logs", content_type="application/json").status == 200
    assert backend.bodies("logs")[-1] == sent[LOGS]


def test_an_empty_request_succeeds_and_goes_no_further(server, backend):
    assert server.grpc(b"") == b""
    assert server.http(b"").status == server.http(b"{}", content_type="application/json").status == 200
    assert not backend.bodies()


def test_partial_success_is_passed_back(server, backend):
    partial = TRACES.response(partial_success={"rejected_spans": 2, "error_message": "too old"})
    backend.answer = lambda _: Answer(body=partial.SerializeToString())
    assert server.grpc(stuck()) == server.http(stuck()).data == partial.SerializeToString()
    reply = server.http(to_json(stuck()), content_type="application/json")
    assert json.loads(reply.data) == {"partialSuccess": {"rejectedSpans": "2", "errorMessage": "too old"}}


@pytest.mark.parametrize(
    ("answer", "status", "code"),
    [
        (Answer(503, StatusCode.UNAVAILABLE), 503, StatusCode.UNAVAILABLE),
        (Answer(504, StatusCode.DEADLINE_EXCEEDED), 503, StatusCode.UNAVAILABLE),
        (Answer(401, StatusCode.UNAUTHENTICATED), 503, StatusCode.UNAVAILABLE),
        (Answer(404, StatusCode.UNIMPLEMENTED), 503, StatusCode.UNAVAILABLE),
        (Answer(400, StatusCode.INVALID_ARGUMENT), 400, StatusCode.INVALID_ARGUMENT),
        (Answer(413, StatusCode.RESOURCE_EXHAUSTED), 413, StatusCode.RESOURCE_EXHAUSTED),
        (Answer(500, StatusCode.INTERNAL), 500, StatusCode.INTERNAL),
    ],
)
def test_a_failure_is_retryable_unless_the_data_is_at_fault(server, backend, answer, status, code):
    backend.answer = lambda _: answer
    reply = server.http(stuck())
    assert (reply.status, server.grpc(stuck()).code()) == (status, code)
    assert "backend" in Status.FromString(reply.data).message


def test_a_wish_to_slow_down_is_passed_back(server, backend):
    advice = ExportError(Reason.THROTTLED, "slow down", 7).status().SerializeToString()
    headers = (("Retry-After", "7"), (STATUS_DETAILS, advice))
    backend.answer = lambda _: Answer(429, StatusCode.RESOURCE_EXHAUSTED, headers=headers)
    reply, error = server.http(stuck()), server.grpc(stuck())
    assert (reply.status, reply.headers["Retry-After"]) == (429, "7")
    assert (error.code(), retry_delay(dict(error.trailing_metadata())[STATUS_DETAILS])) == (
        StatusCode.UNAVAILABLE,
        7,
    )
    assert server.http(to_json(stuck()), content_type="application/json").status == 429


def test_a_retried_root_still_has_its_verdict_and_counts_once(server, backend):
    def counted():
        lines = server.http(path="/metrics").data.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("steadyspan_runs_total"))

    request, before = stuck(), counted()
    backend.answer = lambda _: Answer(503, StatusCode.UNAVAILABLE)
    assert [server.http(request).status for _ in range(3)] == [503] * 3
    backend.reset()
    assert server.http(request).status == 200
    assert (verdict_in(backend.bodies()[0])["turns"], counted() - before) == (12, 1)


@pytest.mark.parametrize("spans", [25, 1])
def test_attributes_never_push_a_request_over_the_backends_limit(server, backend, spans):
    made = Script(next(trace_ids)).storm().agent().spans[-spans:]
    request = request_of(made)
    backend.answer = lambda body: (
        Answer(413, StatusCode.RESOURCE_EXHAUSTED) if len(body) > len(request) else Answer()
    )
    assert server.http(request).status == 200
    arrived = [one for body in backend.bodies() for one in spans_in(body)]
    assert [one.span_id for one in arrived] == [one.span_id for one in made]
    assert all(map(marks_of, arrived)) == (spans > 1)


def test_parts_keep_their_envelopes_and_every_byte_of_their_spans(server, backend):
    unknown = b"\xf8\x07\x81\x01\xfd\x07abcd"
    parts = [
        request_of([span(2**99, 1, name="cut!!" * 99), span(2**99, 2)], service).replace(b"!!", b"\xe2\x82")
        + unknown
        for service in "ab"
    ]
    request = parts[0].removesuffix(unknown) + parts[1]
    backend.answer = lambda body: Answer(413, StatusCode.RESOURCE_EXHAUSTED) if body == request else Answer()
    assert server.http(request).status == 200
    assert backend.bodies() == parts


def test_bad_input_is_refused_with_its_cause(server, backend):
    deep = b'{"resourceSpans":[{"resource":{"attributes":[{"value":' + b'{"arrayValue":{"values":[' * 5000
    deep += b"{}" + b"]}}" * 5000 + b"}]}}]}"
    as_json = {"content_type": "application/json"}
    for body, headers, status, cause in [
        (stuck()[:-1], {}, 400, b"not an OTLP trace request"),
        (b"\x0b" * 1000, {}, 400, b"nested"),
        (b"{" + SECRET.encode(), as_json, 400, b"not valid JSON"),
        (deep, as_json, 400, b"nested"),
        (gzip.compress(stuck())[:-9], {"content_encoding": "gzip"}, 400, b"not valid gzip"),
        (b"junk", {"content_encoding": "zstd"}, 400, b"not valid zstd"),
        (b"x", {"content_encoding": "br"}, 415, b"gzip"),
        (b"x", {"content_type": "text/plain"}, 415, b"application/json"),
        (bytes(2 * MIB), {}, 413, b"1,048,576"),
        (iter([bytes(MIB)] * 2), {}, 413, b"1,048,576"),
        (gzip.compress(bytes(MIB)) * 900, {"content_encoding": "gzip"}, 413, b"1,048,576"),
    ]:
        reply = server.http(body, **headers)
        assert (reply.status, cause in reply.data) == (status, True), reply.data
    assert server.http(b"\xff", "/v1/logs").status == 400
    assert server.grpc(b"\xff").code() == StatusCode.INVALID_ARGUMENT
    for compression in None, grpc.Compression.Gzip:
        assert server.grpc(bytes(2 * MIB), compression=compression).code() == StatusCode.RESOURCE_EXHAUSTED
    assert not backend.bodies()


def test_it_pushes_back_when_full(server, backend):
    held, release = [], threading.Event()
    backend.answer = lambda body: held.append(body) or (release.wait(60) and Answer())
    large = request_of([span(1, 1, name="x" * (MIB - 200))])
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(server.http, large) for _ in range(4)]
        until(lambda: len(held) == 4)
        reply, error = server.http(stuck()), server.grpc(stuck())
        until(lambda: server.http(stuck()).status == 503 and server.http(path="/readyz").data == b"full\n")
        release.set()
    assert (reply.status, reply.headers["Retry-After"], error.code()) == (503, "1", StatusCode.UNAVAILABLE)
    assert [future.result().status for future in waiting] == [200] * 4
    assert server.http(stuck()).status == 200
    until(lambda: server.http(path="/readyz").status == 200)


@pytest.mark.parametrize(("senders", "sent"), [(4, 1), (4, MIB - 1), (MAX_REQUESTS, 1)])
def test_stalled_senders_do_not_keep_others_out(server, backend, senders, sent):
    def are_open(count):
        return f"steadyspan_gateway_requests_open {count}.0".encode() in server.http(path="/metrics").data

    head = f"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: {PROTOBUF}\r\nContent-Length: {MIB}\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(senders):
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", server.http_port)))
            stalled.sendall(head.encode() + bytes(sent))
        until(lambda: are_open(senders))
        time.sleep(0.3)  # Until they count as slow.
        assert (server.http(stuck()).status, server.grpc(stuck())) == (200, b"")
    until(lambda: are_open(0))


@pytest.mark.parametrize("slow", ["a large request", "a long trace"])
def test_health_checks_are_answered_while_a_request_is_annotated(slow):
    annotating, checked = threading.Event(), threading.Event()
    annotator, script = Annotator(Settings(), print, print, 256 * MIB), Script()
    for _ in range(1100):
        script.model()
    body = request_of(script.spans)
    if slow == "a long trace":
        annotator.annotate(body)
        body = request_of(script.agent().spans[-1:])

    def annotate(_):
        annotating.set()
        raise WireError("answered" if checked.wait(10) else "blocked")

    annotator.annotate = annotate

    async def run():
        runner, port = await listen_http(Relay(annotator, Exporter({}), MIB, None), "127.0.0.1", 0, None)
        async with aiohttp.ClientSession(
            f"http://127.0.0.1:{port}", headers={"Content-Type": PROTOBUF}
        ) as web:
            posting = asyncio.create_task(web.post("/v1/traces", data=body))
            await asyncio.to_thread(annotating.wait, 60)
            assert (await web.get("/healthz")).ok
            checked.set()
            assert b"answered" in await (await posting).read()
        await runner.cleanup()

    asyncio.run(run())


def test_a_web_page_is_not_delivery_but_a_bare_ok_is(backend):
    with Server("--export", backend.urls["http/protobuf"]) as server:
        for kind, body, status in [
            ("text/html; charset=utf-8", b"<!doctype html><title>UI</title>", 503),
            ("text/html", b'Please <a href="/login">sign in</a>', 503),
            ("text/plain", b"\xef\xbb\xbf\n<html>", 503),
            ("text/html", b"Please sign in", 503),
            ("text/html", "请先登录".encode(), 503),
            ("text/plain", b"Unauthorized\n", 503),
            ("text/html", b"OK", 200),
            ("text/html", b"", 200),
            ("text/plain", b'{"partialSuccess":{}}', 200),
            ("text/plain", b"\n\0", 200),
            (
                "text/plain",
                TRACES.response(partial_success={"error_message": "old"}).SerializeToString(),
                200,
            ),
            ("application/json", b"{}", 200),
            (PROTOBUF, TRACES.response(partial_success={"error_message": "x" * 58}).SerializeToString(), 200),
        ]:
            answer = Answer(body=body, headers=[("Content-Type", kind)])
            backend.answer = lambda _, answer=answer: answer
            reply = server.http(stuck())
            assert (reply.status, b"web page" in reply.data) == (status, status == 503), body


@pytest.mark.parametrize("fault", ["not HTTP", "repeats the URL", "repeats the header over gRPC"])
def test_keys_for_the_backend_reach_neither_the_log_nor_the_sender(backend, fault):
    protocol, path = "grpc" if "gRPC" in fault else "http/protobuf", f"/{SECRET}-a/?key={SECRET}-b"
    backend.answer = lambda _: {
        "not HTTP": Answer(42),
        "repeats the URL": Answer(404, body=Status(message=f"no route {path}").SerializeToString()),
    }.get(fault, Answer(401, StatusCode.UNAUTHENTICATED, f"bad key {SECRET}-c".encode()))
    export = ("--export", backend.urls[protocol] + path, "--export-protocol", protocol)
    with Server(*export, "--export-header", f"Authorization=Bearer {SECRET}-c") as server:
        reply = server.http(stuck())
        server.stop()
    assert (reply.status, "did not take the traces" in server.log) == (503, True)
    assert SECRET not in server.log + repr(reply.data)


def test_keys_for_the_backend_do_not_reach_the_sender_in_a_partial_success(server, backend):
    said = TRACES.response(
        partial_success={"rejected_spans": 1, "error_message": f"quota of {SECRET} is low"}
    )
    unknown = b"\x7a%c%b" % (len(SECRET), SECRET.encode())
    backend.answer = lambda _: Answer(body=said.SerializeToString() + unknown)
    hidden = TRACES.response(partial_success={"rejected_spans": 1, "error_message": "quota of *** is low"})
    for reply in server.grpc(stuck()), server.http(stuck()).data:
        assert reply == hidden.SerializeToString()


def test_a_request_with_too_many_spans_to_annotate_passes_unchanged(backend):
    chat = {"gen_ai.operation.name": "chat"}
    request = request_of([span(1, number, attributes=chat) for number in range(1, 101)]) * (
        MAX_SPANS // 100 + 1
    )
    with Server("--export", backend.urls["http/protobuf"]) as server:
        assert server.http(request).status == server.http(stuck()).status == 200
        server.stop()
    assert (backend.bodies()[0] == request, "over 100,000 GenAI spans" in server.log) == (True, True)
    assert verdict_in(backend.bodies()[1])["pattern"] == "retry_storm"


def test_a_small_body_does_not_wait_for_large_ones():
    async def run():
        answered = threading.Event()
        large = asyncio.gather(*(repack(lambda _: answered.wait(10), bytes(2 * MIB)) for _ in range(8)))
        await asyncio.gather(repack(lambda _: answered.set(), b"small"))
        assert all(await large)

    asyncio.run(run())


@pytest.mark.parametrize(("failures", "lost"), [(2, 0), (10**9, 1200)])
def test_a_stop_reports_every_run_or_says_how_many_are_lost(backend, failures, lost):
    tries = count()
    backend.answer_logs = lambda _: Answer(503 if next(tries) < failures else 200)
    with Server("--export", backend.urls["http/protobuf"], "--export-timeout", 2) as server:
        assert server.http(request_of([Script(number).model() for number in range(1, 1201)])).status == 200
        server.stop()
    requests = map(LOGS.request.FromString, backend.bodies("logs"))
    scopes = [scope for sent in requests for one in sent.resource_logs for scope in one.scope_logs]
    assert sum(len(scope.log_records) for scope in scopes) == 1200 - lost
    assert re.findall(r"WARNING (\d+) record", server.log) == ([str(lost)] if lost else [])
    assert b"steadyspan.runs" in backend.bodies("metrics")[-1]


def test_a_stop_does_not_repeat_a_record_that_is_on_its_way(backend):
    tries = []

    def answer_slowly(body):
        tries.append(body)
        until(lambda: "draining" in server.log)
        time.sleep(0.2)
        return Answer()

    backend.answer_logs = answer_slowly
    with Server("--export", backend.urls["http/protobuf"], STEADYSPAN_IDLE_SECONDS="0.1") as server:
        server.http(request_of([Script(next(trace_ids)).model()]))
        until(lambda: tries)
        server.stop()
    assert len(tries) == 1


def test_a_stop_drains_and_a_restart_goes_on(backend, tmp_path):
    spans, state = Script(next(trace_ids)).storm().agent().spans, tmp_path / "state"
    flags = ("--export", backend.urls["http/protobuf"], "--state-file", state)
    held, release = threading.Event(), threading.Event()
    backend.answer = lambda _: held.set() or (release.wait(60) and Answer())
    with Server(*flags) as server, ThreadPoolExecutor(1) as pool:
        assert server.http(path="/readyz").status == 200
        waiting = pool.submit(server.grpc, request_of(spans[:9]))
        assert held.wait(60)
        server.process.terminate()
        until(lambda: server.http(path="/readyz").status == 503)
        assert (server.http(path="/healthz").status, server.http(stuck()).status) == (200, 503)
        assert not waiting.done()
        release.set()
        assert (waiting.result(), server.wait()) == (b"", 0)
    assert not backend.bodies("logs")

    with Server(*flags) as server:
        assert not state.exists()
        server.http(request_of(spans[7:]))
        marks = verdict_in(backend.bodies()[-1])
        assert (marks["pattern"], marks["turns"], "partial" in marks["signals"]) == ("retry_storm", 12, False)
        server.stop()
    assert b"steadyspan.runs" in backend.bodies("metrics")[-1]


def test_a_run_without_a_root_ends_as_a_log_record(backend):
    script = Script(next(trace_ids)).storm()
    environment = {"STEADYSPAN_IDLE_SECONDS": "0.1", "STEADYSPAN_TOKEN": "open-sesame"}
    with Server(
        **environment, OTEL_EXPORTER_OTLP_ENDPOINT=f"{backend.urls['http/protobuf']}/otel/"
    ) as server:
        request = request_of(script.spans)
        assert server.http(request).status == server.http(request, authorization="Bearer open").status == 401
        assert server.grpc(request).code() == StatusCode.UNAUTHENTICATED
        assert (server.http(path="/metrics").status, server.http(path="/healthz").status) == (401, 200)
        assert server.grpc(request, metadata=[("authorization", "bearer open-sesame")]) == b""
        until(lambda: backend.bodies("logs"))
        scraped = server.http(path="/metrics", authorization="Bearer open-sesame").data.decode()
        server.stop()

    (record,) = LOGS.request.FromString(backend.bodies("logs")[0]).resource_logs[0].scope_logs[0].log_records
    found = plain(record.attributes)
    assert (record.event_name, record.trace_id) == ("steadyspan.run.expired", script.spans[0].trace_id)
    assert (found["steadyspan.pattern"], found["steadyspan.service"]) == ("retry_storm", "app")
    assert "partial" in found["steadyspan.signals"]
    assert 'steadyspan_gateway_traces_closed_total{steadyspan_gateway_outcome="expired"} 1' in scraped
    assert [one.headers["path"] for one in backend.received] == [
        f"/otel/v1/{kind}" for kind in ("traces", "logs", "metrics")
    ]
    assert "authorization" not in backend.received[0].headers
    assert SECRET not in scraped + server.log + repr(backend.received[1:])


@pytest.mark.parametrize(
    ("flags", "environment", "message"),
    [
        ([], {}, "--export URL"),
        (["--export", "ftp://127.0.0.1"], {}, "http://HOST:PORT"),
        (["--export", "http://localhost:14318"], {}, "own address"),
        (["--export", f"http://me:{SECRET}@127.0.0.1:1"], {}, "credentials"),
        (["--export", "127.0.0.1:1", "--export-header", f"a={SECRET}\nb"], {}, "NAME=VALUE"),
        (["--export", "127.0.0.1:1"], {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "grpc or http/protobuf"),
        (["--export", "127.0.0.1:1"], {"OTEL_EXPORTER_OTLP_TIMEOUT": "soon"}, "milliseconds"),
        (["--export", "127.0.0.1:1"], {"OTEL_METRIC_EXPORT_INTERVAL": "0"}, "above 0"),
        (["--export", f"http://127.0.0.1:{SECRET}"], {}, "http://HOST:PORT"),
        (["--export", "127.0.0.1:1", "--forward-header", f"a={SECRET}"], {}, "name alone"),
        (["--export", "127.0.0.1:1", "--forward-header", "Content-Length"], {}, "one connection"),
        (
            ["--export", "127.0.0.1:1", "--forward-header", "Authorization"],
            {"STEADYSPAN_TOKEN": "t"},
            "own token",
        ),
        (["--export", "127.0.0.1:1"], {"STEADYSPAN_TOKEN": " "}, "token"),
        (["--export", "127.0.0.1:1", "--export-cert", __file__], {}, "together"),
        (["--export", "http://127.0.0.1:1", "--export-ca", __file__], {}, "not https"),
        (["--export", "127.0.0.1:1", "--tls-cert", __file__], {}, "--tls-key"),
        (["--export", "127.0.0.1:1", "--grpc", "nowhere"], {}, "HOST:PORT"),
    ],
)
def test_bad_settings_fail_at_the_start(flags, environment, message):
    result = CliRunner().invoke(
        main, ["serve", *flags], env={"OTEL_EXPORTER_OTLP_ENDPOINT": None} | environment
    )
    assert result.exit_code and message in result.output
    assert SECRET not in result.output


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_a_backend_that_is_down_or_silent_is_retryable(protocol):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        export = ("--export", f"127.0.0.1:{silent.getsockname()[1]}", "--export-protocol", protocol)
        with Server(*export, "--export-timeout", 0.3) as server:
            assert server.http(stuck()).status == 503
            silent.listen()
            assert (server.http(stuck()).status, server.grpc(stuck()).code()) == (503, StatusCode.UNAVAILABLE)
            server.stop()


@pytest.mark.slow
def test_a_start_that_fails_says_why_and_keeps_the_state(backend, tmp_path):
    taken = backend.urls["http/protobuf"].removeprefix("http://")
    state = tmp_path / "state"
    flags = ("--export", backend.urls["grpc"], "--export-protocol", "grpc", "--state-file", state)
    with Server(*flags) as first:
        first.stop()
    for more, message in [
        (("--grpc", taken), "cannot listen for gRPC"),
        (("--http", taken), "cannot listen for HTTP"),
        (("--tls-cert", __file__, "--tls-key", __file__), "cannot use the certificate"),
        (("--state-file", tmp_path / "absent" / "state"), "cannot write"),
    ]:
        with pytest.raises(AssertionError, match=f"Error: {message}"):
            Server(*flags, *more)
        assert state.exists()
