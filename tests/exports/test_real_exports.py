"""Each backend traces the scripted runs, and every way that it saves them is read. See make/exports.mk."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
import requests
from click.testing import CliRunner
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from pipeline.programs import Stack
from steadyspan.cli import main
from steadyspan.inputs.files import Inputs

pytestmark = pytest.mark.slow

FILES = {"phoenix": 6, "mlflow": 4, "sdk": 5, "langsmith": 2, "langfuse": 2}  # The slowest first.


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    if "EXPORTS_PYTHON" not in os.environ:
        pytest.skip("the backends are installed by `make test-exports`")
    folders = {backend: tmp_path_factory.mktemp(backend) for backend in FILES}

    def record(backend):
        command = [os.environ["EXPORTS_PYTHON"], Path(__file__).with_name("record.py"), backend]
        subprocess.run(command, cwd=folders[backend], check=True, timeout=900)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(record, FILES))
    return folders


def run(*arguments, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def check(path, folder):
    runs = json.loads(run("report", path, "--format=json"))["runs"]
    assert json.loads(run("report", "--format=json", stdin=run("enrich", path)))["runs"] == runs
    found = [
        [r["pattern"], (r["suspect"] or {}).get("tool"), r["turns"], r["input_tokens"], r["output_tokens"]]
        for r in runs
    ]
    assert sorted(found) == sorted(json.loads((folder / "played.json").read_text())), path
    assert all(r["signals"] == ["tokens", "tools", "content"] for r in runs), path


@pytest.mark.parametrize("backend", FILES)
def test_every_file_gives_the_runs_that_were_played(backend, recorded):
    files = Inputs([recorded[backend] / "exports"]).files
    assert len(files) == FILES[backend]
    for path in files:
        check(path, recorded[backend])


def test_jaeger_gives_back_the_runs_and_the_spans(recorded, tmp_path):
    sent = recorded["sdk"] / "exports/request.pb"

    def spans(path):
        fields = (
            (s.span_id, s.parent_id, s.name, s.scope, s.error, [*s.events]) for s in Inputs([path]).spans()
        )
        return sorted(fields)

    with Stack(tmp_path) as stack:
        otlp, query = stack.jaeger()
        with grpc.insecure_channel(otlp) as channel:
            request = ExportTraceServiceRequest.FromString(sent.read_bytes())
            TraceServiceStub(channel).Export(request, timeout=120)
        for api in "api", "api/v3":
            path = tmp_path / "traces.json"
            ids = {span.trace_id.hex() for span in Inputs([sent]).spans()}
            replies = [requests.get(f"http://{query}/{api}/traces/{i}", timeout=120) for i in ids]
            path.write_text("".join(reply.text for reply in replies))
            check(path, recorded["sdk"])
            assert spans(path) == spans(sent)
