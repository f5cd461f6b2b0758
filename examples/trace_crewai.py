"""CrewAI.

Needs `crewai`, `openinference-instrumentation-crewai` and `openinference-instrumentation-openai`.
"""

import incident
from crewai import Agent, Crew, Task
from crewai.tools import tool
from openinference.instrumentation.crewai import CrewAIInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import steadyspan

trace.set_tracer_provider(TracerProvider())
steadyspan.install(on_verdict=lambda verdict, _: print(verdict))
CrewAIInstrumentor().instrument()
OpenAIInstrumentor().instrument()  # CrewAI's instrumentor writes no model spans.


def investigate() -> None:
    tools = [tool(incident.read_page), tool(incident.run_sql)]
    shared = {"goal": "Explain incidents.", "backstory": "You are on call.", "llm": incident.MODEL}
    analyst = Agent(role="analyst", tools=tools, allow_delegation=True, **shared)
    researcher = Agent(role="researcher", tools=tools, **shared)
    task = Task(description=incident.TASK, expected_output="A short answer.", agent=analyst)
    Crew(agents=[analyst, researcher], tasks=[task], cache=False).kickoff()


def script(run: str) -> list:
    coworker = {"coworker": "researcher", "context": "The export is late."}
    return incident.script(run, lambda task: {"delegate_work_to_coworker": {"task": task, **coworker}})


if __name__ == "__main__":
    incident.main(investigate, script)
