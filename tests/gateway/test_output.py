"""`steadyspan serve --output`."""

import json
import resource
import socket

import pytest
from click.testing import CliRunner
from grpc import StatusCode

from gateway.otlp import logs_of, record, request_of
from gateway.runs import Script
from gateway.servers import Answer, Backend, Server
from steadyspan.cli import main
from steadyspan.gateway.protocol import LOGS
from steadyspan.inputs.convert import to_json


def stuck(trace_id):
    return request_of(Script(trace_id).storm().agent().spans)


def patterns_in(path):
    result = CliRunner().invoke(main, ["report", str(path), "--format", "json"])
    assert result.exit_code == 0, result.output
    return [run["pattern"] for run in json.loads(result.stdout)["runs"]]


def test_the_file_is_added_to_and_read_while_the_gateway_runs(tmp_path):
    path, logs = tmp_path / "traces.jsonl", logs_of([record("started", body="hello")])
    path.write_bytes(earlier := to_json(stuck(1)))  # With no end of line.
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    for_senders = {"OTEL_EXPORTER_OTLP_ENDPOINT": address, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}
    with Server("--output", path, "--http", address, **for_senders) as server:
        assert server.http(to_json(stuck(2)), content_type="application/json").status == 200
        assert server.grpc(stuck(3)) == server.grpc(logs, LOGS) == b""
        assert server.http(b"\n\0", "/v1/metrics").status == 200
        assert server.http(b"\n\3\x12\5\0", "/v1/logs").status == 400
        assert patterns_in(path) == ["retry_storm"] * 3
        lines = path.read_bytes().splitlines()
        assert (len(lines), lines[0], lines[3]) == (4, earlier, to_json(logs))
        assert b"steadyspan.pattern" in lines[1]

        path.unlink()
        server.grpc(request_of(Script(4).storm().spans))
        server.stop()
    assert (patterns_in(path), path.stat().st_mode & 0o777) == (["retry_storm"], 0o600)
    assert b"steadyspan.run.expired" in path.read_bytes()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limits another process's files")
def test_a_request_is_written_once_and_whole_through_a_full_disk_and_an_outage(tmp_path):
    path, backend = tmp_path / "traces.jsonl", Backend()
    with Server("--output", path, "--export", backend.urls["http/protobuf"]) as server:
        assert server.http(stuck(1)).status == 200
        before = path.read_bytes()
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (len(before) + 100, limits[1]))
        assert (server.http(stuck(2)).status, server.grpc(stuck(2)).code()) == (503, StatusCode.UNAVAILABLE)
        assert (path.read_bytes(), len(backend.bodies())) == (before, 1)

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
        backend.answer = lambda _: Answer(503)
        assert server.http(stuck(2)).status == server.http(stuck(2)).status == 503
        backend.answer = lambda _: Answer()
        assert server.http(stuck(2)).status == 200
        server.stop()
    backend.close()
    assert path.read_bytes().splitlines() == list(map(to_json, backend.bodies()))
    assert patterns_in(path) == ["retry_storm"] * 2
    assert "cannot write its output file" in server.log


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["notes.txt"], "something else"),
        (["absent/traces.jsonl"], "cannot write"),
        (["traces.jsonl.zst"], "not compressed"),
        (["-"], "must be a file"),
        (["state", "--state-file", "state"], "two files"),
        (["traces.jsonl", "--export", "http://127.0.0.1:14318"], "own address"),
    ],
)
def test_a_file_that_cannot_be_used_fails_the_start(flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (notes := tmp_path / "notes.txt").write_text("Keep me.\n")
    result = CliRunner().invoke(
        main, ["serve", "--output", *flags], env={"OTEL_EXPORTER_OTLP_ENDPOINT": None}
    )
    assert result.exit_code and message in result.output
    assert (notes.read_text(), list(tmp_path.iterdir())) == ("Keep me.\n", [notes])
