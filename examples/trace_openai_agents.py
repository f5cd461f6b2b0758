"""The OpenAI Agents SDK. Needs `openai-agents` and the instrumentor that $INSTRUMENTOR names:

openinference (default)  openinference-instrumentation-openai-agents
otel                     opentelemetry-instrumentation-genai-openai-agents and -genai-openai
"""

import os

import incident
from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool, set_trace_processors
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import steadyspan

trace.set_tracer_provider(TracerProvider())
steadyspan.install(on_verdict=lambda verdict, _: print(verdict))
set_trace_processors([])  # Upload no traces to OpenAI.

if os.environ.get("INSTRUMENTOR") == "otel":
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
    from opentelemetry.instrumentation.genai.openai_agents import OpenAIAgentsInstrumentor

    os.environ.setdefault("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    OpenAIAgentsInstrumentor().instrument(disable_openai_trace_export=True)
    OpenAIInstrumentor().instrument()
else:
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    OpenAIAgentsInstrumentor().instrument()


def investigate() -> None:
    config = RunConfig(model=incident.MODEL, model_provider=OpenAIProvider())
    tools = [function_tool(incident.read_page), function_tool(incident.run_sql)]
    researcher = Agent("researcher", tools=tools)
    colleague = researcher.as_tool("ask_researcher", "Pass on a question.", max_turns=20, run_config=config)
    Runner.run_sync(
        Agent("analyst", tools=[*tools, colleague]), incident.TASK, max_turns=20, run_config=config
    )


def script(run: str) -> list:
    return incident.script(run, lambda task: {"ask_researcher": {"input": task}})


if __name__ == "__main__":
    incident.main(investigate, script)
