"""Microsoft agent-framework. Needs `agent-framework-core` and `agent-framework-openai`.

It writes its own spans, which hold no content unless ENABLE_SENSITIVE_DATA=true.
"""

import asyncio

import incident
from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import steadyspan

trace.set_tracer_provider(TracerProvider())
steadyspan.install(on_verdict=lambda verdict, _: print(verdict))


def investigate() -> None:
    client = OpenAIChatCompletionClient(model=incident.MODEL)
    client.function_invocation_configuration["max_consecutive_errors_per_request"] = 20
    tools = [incident.read_page, incident.run_sql]

    async def ask_researcher(question: str) -> str:
        return (await Agent(client, name="researcher", tools=tools).run(question)).text

    asyncio.run(Agent(client, name="analyst", tools=[*tools, ask_researcher]).run(incident.TASK))


if __name__ == "__main__":
    incident.main(investigate)
