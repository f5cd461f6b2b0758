"""smolagents. Needs `smolagents`, `openai` and `openinference-instrumentation-smolagents`."""

import incident
from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from scripted_model import Reply
from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool

import steadyspan

trace.set_tracer_provider(TracerProvider())
steadyspan.install(on_verdict=lambda verdict, _: print(verdict))
SmolagentsInstrumentor().instrument()


def investigate() -> None:
    tools = [tool(incident.read_page), tool(incident.run_sql)]
    shared = {"model": OpenAIModel(incident.MODEL), "verbosity_level": LogLevel.OFF}
    researcher = ToolCallingAgent(tools, name="researcher", description="Queries data.", **shared)
    ToolCallingAgent(tools, name="analyst", managed_agents=[researcher], **shared).run(incident.TASK)


def script(run: str) -> list:
    return incident.script(
        run,
        delegate=lambda task: {"researcher": {"task": task}},
        finish=lambda answer: Reply("", {"final_answer": {"answer": answer}}),
    )


if __name__ == "__main__":
    incident.main(investigate, script)
