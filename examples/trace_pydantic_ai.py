"""pydantic-ai, which writes its own spans. Needs `pydantic-ai-slim[openai]`."""

import incident
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent, ModelRetry

import steadyspan

trace.set_tracer_provider(TracerProvider())
steadyspan.install(on_verdict=lambda verdict, _: print(verdict))
Agent.instrument_all()


def run_sql(query: str) -> str:
    """Query the job database."""
    try:
        return incident.run_sql(query)
    except ConnectionError as error:
        raise ModelRetry(str(error)) from error


def investigate() -> None:
    model, tools = f"openai:{incident.MODEL}", [incident.read_page, run_sql]
    researcher = Agent(model, name="researcher", tools=tools, retries=20)
    analyst = Agent(model, name="analyst", tools=tools, retries=20)

    @analyst.tool_plain
    async def ask_researcher(question: str) -> str:
        return (await researcher.run(question)).output

    analyst.run_sync(incident.TASK)


if __name__ == "__main__":
    incident.main(investigate)
