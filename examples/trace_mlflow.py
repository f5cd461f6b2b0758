"""MLflow's decorator and its autologging of the OpenAI client. Needs `mlflow-tracing` and `openai`."""

import os

import incident
import mlflow
from openai import OpenAI
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from scripted_model import discard_exports

import steadyspan

# With a tracking server of your own, leave these out.
os.environ.update(
    MLFLOW_TRACKING_URI=(nowhere := discard_exports()),
    MLFLOW_USE_DEFAULT_TRACER_PROVIDER="false",
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=nowhere,
    OTEL_EXPORTER_OTLP_TRACES_PROTOCOL="http/protobuf",
)
trace.set_tracer_provider(TracerProvider())
steadyspan.install(on_verdict=lambda verdict, _: print(verdict))
mlflow.openai.autolog()


def ask_researcher(question: str) -> str:
    return ask("researcher", question)


def ask(name: str, question: str) -> str:
    functions = incident.read_page, incident.run_sql, ask_researcher
    tools = {tool.__name__: mlflow.trace(tool, span_type="TOOL") for tool in functions}
    with mlflow.start_span(name, span_type="AGENT"):
        return incident.chat(OpenAI().chat.completions.create, tools, question)


def investigate() -> None:
    ask("analyst", incident.TASK)


if __name__ == "__main__":
    incident.main(investigate)
