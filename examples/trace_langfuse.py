"""Langfuse's decorator and its wrapper for the OpenAI client. Needs `langfuse` and `openai`."""

import incident
from langfuse import Langfuse, observe
from langfuse.openai import OpenAI
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import steadyspan

# With your own keys, and without the exporter, the spans go to Langfuse.
Langfuse(
    public_key="unused",
    secret_key="unused",
    base_url="http://127.0.0.1",
    span_exporter=InMemorySpanExporter(),
)
steadyspan.install(on_verdict=lambda verdict, _: print(verdict))


def ask_researcher(question: str) -> str:
    return ask("researcher", question)


def ask(name: str, question: str) -> str:
    functions = incident.read_page, incident.run_sql, ask_researcher
    tools = {tool.__name__: observe(as_type="tool")(tool) for tool in functions}

    @observe(name=name, as_type="agent")
    def agent(question: str) -> str:
        return incident.chat(OpenAI().chat.completions.create, tools, question)

    return agent(question)


def investigate() -> None:
    ask("analyst", incident.TASK)


if __name__ == "__main__":
    incident.main(investigate)
