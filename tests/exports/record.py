"""Has a real backend trace the scripted runs, and saves them in each way that it offers.

python record.py BACKEND

The files go to `exports/` in the working folder, and what was played to `played.json`.
"""

import contextlib
import json
import os
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

os.environ.update(
    OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT="10000",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    PHOENIX_TELEMETRY_ENABLED="false",
    PHOENIX_ALLOW_EXTERNAL_RESOURCES="false",
    PHOENIX_ALLOWED_SANDBOX_PROVIDERS="NONE",
    PHOENIX_DISABLE_AGENT_ASSISTANT="true",
)

import scripts
from openai import OpenAI

OUT = Path("exports")


def save(name, text):
    (OUT / name).write_text(text)


def serve(keep):
    """The address of a server on loopback that hands each JSON body to `keep`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            keep(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        do_PATCH = do_POST

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def traced_spans():
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    scripts.play(scripts.graph)
    return exporter.get_finished_spans()


def sdk():
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.exporter.zipkin.json.v2 import JsonV2Encoder
    from opentelemetry.exporter.zipkin.node_endpoint import NodeEndpoint
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter

    spans = traced_spans()
    with (OUT / "console.log").open("w") as out:
        print("Starting the agent", file=out)
        ConsoleSpanExporter(out=out).export(spans)
    save("zipkin.json", JsonV2Encoder(max_tag_value_length=0).serialize(spans, NodeEndpoint()))
    save("protobuf.json", MessageToJson(request := encode_spans(spans)))
    save("protobuf-names.json", MessageToJson(request, preserving_proto_field_name=True))
    (OUT / "request.pb").write_bytes(request.SerializeToString())


def phoenix():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    os.environ.update(PHOENIX_HOST="127.0.0.1", PHOENIX_PORT=str(port), PHOENIX_WORKING_DIR=str(Path.cwd()))
    import httpx
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from phoenix.client import Client
    from phoenix.server import app
    from phoenix.server.main import main

    app.GrpcServer = lambda *_, **__: contextlib.nullcontext()  # It would listen on every interface.
    sys.argv[1:] = ["serve"]
    (server := threading.Thread(target=main, daemon=True)).start()
    url, spans = f"http://127.0.0.1:{port}", traced_spans()
    while server.is_alive():
        with contextlib.suppress(httpx.TransportError):
            httpx.get(f"{url}/healthz", timeout=120)
            break
        time.sleep(0.2)
    OTLPSpanExporter(f"{url}/v1/traces", timeout=120).export(spans)
    wanted = {"project_identifier": "default", "limit": 1000, "timeout": 120}
    stored = Client(base_url=url).spans
    while len(listed := stored.get_spans(**wanted)) < len(spans):
        time.sleep(0.5)
    save("client.json", json.dumps(listed))
    for name, path in ("api.json", "spans"), ("api-otlp.json", "spans/otlpv1"):
        save(name, httpx.get(f"{url}/v1/projects/default/{path}?limit=1000", timeout=120).text)
    frame = stored.get_spans_dataframe(**wanted)
    frame.to_json(OUT / "frame.jsonl", orient="records", lines=True, date_format="iso", date_unit="us")
    frame.to_json(OUT / "frame.json", orient="records")
    frame.drop(columns="attributes.metadata").to_parquet(OUT / "frame.parquet")  # Its types are mixed.


def mlflow():
    import mlflow
    from mlflow.cli.traces import commands

    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    experiment = mlflow.set_experiment("incident").experiment_id
    mlflow.openai.autolog()
    scripts.play(mlflow.trace(scripts.loop(OpenAI, mlflow.trace(span_type="TOOL")), span_type="AGENT"))
    mlflow.openai.autolog(disable=True)
    mlflow.langchain.autolog()
    scripts.play(scripts.graph)
    mlflow.flush_trace_async_logging()
    traces = mlflow.search_traces(return_type="list")
    save("traces.jsonl", "".join(trace.to_json() + "\n" for trace in traces))
    save("traces.json", json.dumps([trace.to_dict() for trace in traces], indent=2))
    mlflow.search_traces().to_json(OUT / "frame.jsonl", orient="records", lines=True, default_handler=str)
    with (OUT / "search.json").open("w") as out, contextlib.redirect_stdout(out):
        commands(["search", "--experiment-id", experiment, "--output", "json"], standalone_mode=False)


def langsmith():
    """Its server is not public, so one on loopback keeps the runs as the real client sends them."""
    import langsmith
    from langsmith.schemas import Run
    from langsmith.wrappers import wrap_openai

    runs = {}
    url = serve(lambda run: runs.setdefault(run["id"], {}).update({k: v for k, v in run.items() if v}))
    client = langsmith.Client(url, api_key="unused", auto_batch_tracing=False, info={})
    with langsmith.tracing_context(enabled=True, client=client):
        tool = langsmith.traceable(run_type="tool")
        scripts.play(langsmith.traceable(scripts.loop(lambda: wrap_openai(OpenAI()), tool)))
        scripts.play(scripts.graph)
    listed = {name: Run(**run | {"child_runs": []}) for name, run in runs.items()}
    save("runs.jsonl", "".join(run.model_dump_json() + "\n" for run in listed.values()))
    for run in listed.values():
        if run.parent_run_id:
            listed[str(run.parent_run_id)].child_runs.append(run)
    roots = [run.model_dump() for run in listed.values() if not run.parent_run_id]
    save("trees.json", json.dumps(roots, default=str, indent=1))


def langfuse():
    """Its server needs several databases, so the real SDK's spans are put into its API's own classes."""
    from langfuse import Langfuse, observe
    from langfuse.api import ObservationV2
    from langfuse.langchain import CallbackHandler
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter = InMemorySpanExporter()
    client = Langfuse(public_key="a", secret_key="b", base_url=serve(print), span_exporter=exporter)
    scripts.play(lambda task: scripts.graph(task, [CallbackHandler()]))
    from langfuse.openai import OpenAI

    scripts.play(observe(scripts.loop(OpenAI, observe(as_type="tool")), as_type="agent"))
    client.flush()
    observations = []
    for span in exporter.get_finished_spans():
        given = {key.removeprefix("langfuse.observation."): value for key, value in span.attributes.items()}
        usage = json.loads(given.get("usage_details", "{}"))
        names = {"prompt_tokens": "input", "completion_tokens": "output", "total_tokens": "total"}
        observation = ObservationV2(
            id=f"{span.context.span_id:016x}",
            trace_id=f"{span.context.trace_id:032x}",
            parent_observation_id=span.parent and f"{span.parent.span_id:016x}",
            project_id="incident",
            type=given["type"].upper(),
            name=span.name,
            start_time=span.start_time / 1e9,
            end_time=span.end_time / 1e9,
            model=given.get("model.name"),
            usage_details={names.get(k, k): v for k, v in usage.items() if isinstance(v, int)},
            metadata={k.removeprefix("metadata."): v for k, v in given.items() if k.startswith("metadata.")},
            **{name: given.get(name) for name in ("level", "status_message", "input", "output")},
        )
        observations.append(observation)
    save("api.json", json.dumps({"data": [json.loads(o.json()) for o in observations], "meta": {}}))
    save("client.jsonl", "".join(o.model_dump_json(by_alias=False) + "\n" for o in observations))


if __name__ == "__main__":
    OUT.mkdir()
    {backend.__name__: backend for backend in (sdk, phoenix, mlflow, langsmith, langfuse)}[sys.argv[1]]()
    Path("played.json").write_text(json.dumps(scripts.PLAYED))
