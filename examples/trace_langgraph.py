"""LangGraph. Needs `langchain`, `langchain-openai` and the instrumentor that $INSTRUMENTOR names:

openinference (default)  openinference-instrumentation-langchain
openllmetry              opentelemetry-instrumentation-langchain
otel                     opentelemetry-instrumentation-genai-langchain
"""

import os

import incident
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import steadyspan

trace.set_tracer_provider(TracerProvider())
steadyspan.install(on_verdict=lambda verdict, _: print(verdict))

match os.environ.get("INSTRUMENTOR"):
    case "openllmetry":
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
    case "otel":
        os.environ.setdefault("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
        from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor as Instrumentor
    case _:
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
Instrumentor().instrument()


@wrap_tool_call
def tell_the_model(request, handler):
    try:
        return handler(request)
    except ConnectionError as error:
        return ToolMessage(str(error), tool_call_id=request.tool_call["id"], status="error")


def ask(name: str, tools: list, question: str) -> str:
    agent = create_agent(f"openai:{incident.MODEL}", tools, name=name, middleware=[tell_the_model])
    return agent.invoke({"messages": [("user", question)]})["messages"][-1].text


def ask_researcher(question: str) -> str:
    """Pass a question to a colleague."""
    return ask("researcher", [incident.run_sql], question)


def investigate() -> None:
    ask("analyst", [incident.read_page, incident.run_sql, ask_researcher], incident.TASK)


if __name__ == "__main__":
    incident.main(investigate)
