"""`install()` beside each tracing backend's real client, which exports to a mock of its server."""

import gzip
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

pytestmark = pytest.mark.slow

APP = """
import os, steadyspan
from opentelemetry import trace
URL = os.environ["URL"]

def chat(tracer):
    for _ in range(3):
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}
        tracer.start_span("chat", attributes=attributes).end()

def work(provider=None):
    tracer = trace.get_tracer("app", tracer_provider=provider)
    with tracer.start_as_current_span("request"):
        chat(tracer)
"""
PHOENIX = """
from phoenix.otel import register
options = dict(endpoint=URL + "/v1/traces", verbose=False)
"""
LOGFIRE = """
import logfire
def configure(**more):
    advanced = logfire.AdvancedOptions(base_url=URL, compression="gzip")
    logfire.configure(token="unused", console=False, metrics=False, advanced=advanced, **more)
"""
LANGFUSE = """
from langfuse import Langfuse
def connect(**more):
    Langfuse(public_key="unused", secret_key="unused", base_url=URL, **more)
"""
MLFLOW = """
import mlflow
from mlflow.tracing import get_bridged_tracer_provider as its_provider
mlflow.set_experiment("test")
def work_and_flush():
    work(its_provider()); mlflow.flush_trace_async_logging()
"""
INSTALL = "steadyspan.install(token_budget=200)"
BY_HAND = "additional_span_processors=[processor]"
SET_UPS = {
    "phoenix": f"{PHOENIX}register(**options); {INSTALL}; work()",
    "phoenix, not global": f"""{PHOENIX}
provider = register(**options, batch=True, set_global_tracer_provider=False)
steadyspan.install(provider, token_budget=200); work(provider)""",
    "logfire": f"{LOGFIRE}configure(); {INSTALL}; work()",
    "logfire, configured again": f"{LOGFIRE}configure(); {INSTALL}; configure(); work()",
    "logfire, by hand": f"""{LOGFIRE}
processor = steadyspan.StabilityProcessor(token_budget=200)
configure({BY_HAND}); logfire.info("started"); configure({BY_HAND}); work()""",
    "logfire, by hand and installed": f"""{LOGFIRE}
processor = steadyspan.StabilityProcessor()
configure({BY_HAND}); assert {INSTALL} is processor; work()""",
    "langfuse": f"{LANGFUSE}connect(); {INSTALL}; work()",
    "langfuse, imported later": f"""
from opentelemetry.sdk.trace import TracerProvider
trace.set_tracer_provider(TracerProvider()); {INSTALL}
{LANGFUSE}connect(); work()""",
    "mlflow, before another backend": f"import mlflow; {INSTALL}{PHOENIX}register(**options); work()",
    "mlflow, before logfire": f"import mlflow; {INSTALL}{LOGFIRE}configure(); work()",
    "mlflow": f"{MLFLOW}assert steadyspan.install() is {INSTALL}; work_and_flush()",
    "mlflow, in a new experiment": f"""{MLFLOW}
steadyspan.install(its_provider(), token_budget=200)
mlflow.set_experiment("another"); work_and_flush()""",
    "mlflow, under its own span": f"""os.environ["MLFLOW_TRACE_PROPAGATE_TO_OTEL_CONTEXT"] = "true"
{MLFLOW}{INSTALL}
mlflow.trace(chat, name="request")(its_provider().get_tracer("app")); mlflow.flush_trace_async_logging()""",
    "mlflow, on the global provider": f"""os.environ["MLFLOW_USE_DEFAULT_TRACER_PROVIDER"] = "false"
{MLFLOW}its_provider(); {INSTALL}; work(); mlflow.flush_trace_async_logging()""",
}


class Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        logfire = {"project_name": "test", "project_url": "unused"}
        mlflow = {"experiment": {"experiment_id": "1", "name": "test", "lifecycle_stage": "active"}}
        self.answer(b"3.19.0" if self.path == "/version" else json.dumps(logfire | mlflow).encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/v1/traces"):
            body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
            self.answer(b"")
        else:  # MLflow wants its record of the trace back, with word that the spans were stored.
            record = json.loads(body)
            record["trace"]["trace_info"]["tags"]["mlflow.trace.spansLocation"] = "TRACKING_STORE"
            self.answer(json.dumps(record).encode())

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def exported(installed, tmp_path):
    """Runs a program, and gives the name and attributes of each span that reached the backend."""

    def run(program):
        with ThreadingHTTPServer(("127.0.0.1", 0), Backend) as server:
            server.spans, url = [], f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            variables = {"URL": url, "MLFLOW_TRACKING_URI": url}
            variables |= {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1", "HOME": str(tmp_path)}
            done = subprocess.run(
                [installed / "venv-backends/bin/python", "-c", APP + program],
                env={"PATH": os.environ["PATH"], **variables},
                cwd=tmp_path,
                capture_output=True,
                text=True,
                timeout=120,
            )
            server.shutdown()
        assert done.returncode == 0, done.stderr
        assert "steadyspan" not in done.stderr
        spans = [(span.name, {pair.key: pair.value for pair in span.attributes}) for span in server.spans]
        return [span for span in spans if "logfire.pending_parent_id" not in span[1] and span[0] != "started"]

    return run


@pytest.mark.parametrize("set_up", SET_UPS)
def test_its_own_export_goes_on_and_carries_the_verdict(exported, set_up):
    spans = exported(SET_UPS[set_up])
    (root,) = [attributes for name, attributes in spans if name in ("request", "steadyspan run")]
    assert root["steadyspan.pattern"].string_value == "budget_exhaustion"
    assert root["steadyspan.tokens.input"].int_value == 300
    assert sorted(each["steadyspan.turn"].int_value for name, each in spans if name == "chat") == [1, 2, 3]


def test_langfuse_still_drops_a_trace_with_no_agent_in_it(exported):
    spans = exported(f"{SET_UPS['langfuse']}; trace.get_tracer('app').start_span('health check').end()")
    assert {name for name, _ in spans} == {"steadyspan run", "chat"}


def test_langfuse_gets_only_the_verdict_of_a_root_that_it_would_drop(exported):
    spans = exported(f"""{LANGFUSE}connect(); {INSTALL}
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(other := InMemorySpanExporter()))
tracer = trace.get_tracer("http")
with tracer.start_as_current_span("GET /SECRET", attributes={{"url.full": "/?token=SECRET"}}):
    chat(tracer)
assert other.get_finished_spans()[-1].attributes["url.full"]""")
    assert "SECRET" not in str(spans)
    assert dict(spans)["steadyspan run"]["steadyspan.pattern"].string_value == "budget_exhaustion"


def test_a_langfuse_filter_of_the_applications_own_has_the_last_word(exported):
    spans = exported(f"{LANGFUSE}connect(should_export_span=lambda s: s.name == 'chat'); {INSTALL}; work()")
    assert [name for name, _ in spans] == ["chat"] * 3
