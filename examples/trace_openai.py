"""A loop over the plain OpenAI client. Needs `openai` and `opentelemetry-instrumentation-genai-openai`."""

import os

import incident
from openai import OpenAI
from opentelemetry import trace
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider

import steadyspan

trace.set_tracer_provider(TracerProvider())
steadyspan.install(on_verdict=lambda verdict, _: print(verdict))
# There are no tool spans here, so tool calls can be seen only in the messages.
os.environ.setdefault("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
OpenAIInstrumentor().instrument()
tracer = trace.get_tracer(__name__)


def ask(name: str, question: str) -> str:
    # Without a span around the loop, each call would be a trace of its own.
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    with tracer.start_as_current_span(f"invoke_agent {name}", attributes=attributes):
        return incident.chat(OpenAI().chat.completions.create, TOOLS, question)


TOOLS = {
    "read_page": incident.read_page,
    "run_sql": incident.run_sql,
    "ask_researcher": lambda question: ask("researcher", question),
}


def investigate() -> None:
    ask("analyst", incident.TASK)


if __name__ == "__main__":
    incident.main(investigate)
