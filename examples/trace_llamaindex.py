"""A LlamaIndex agent.

Needs `llama-index-core`, `llama-index-llms-openai` and `openinference-instrumentation-llama-index`.
"""

import asyncio
import os

import incident
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

import steadyspan

trace.set_tracer_provider(TracerProvider(span_limits=SpanLimits(max_span_attributes=10_000)))
steadyspan.install(on_verdict=lambda verdict, _: print(verdict))
LlamaIndexInstrumentor().instrument()


async def ask_researcher(question: str) -> str:
    """Hand a question to the researcher."""
    return await ask("researcher", question)


async def ask(name: str, question: str) -> str:
    usage = {
        "stream_options": {"include_usage": True}
    }  # Agents stream, and a stream has no usage unless asked.
    llm = OpenAI(incident.MODEL, api_base=os.environ["OPENAI_BASE_URL"], additional_kwargs=usage)
    agent = FunctionAgent(name=name, llm=llm, tools=[incident.read_page, incident.run_sql, ask_researcher])
    return str(await agent.run(question))


def investigate() -> None:
    asyncio.run(ask("analyst", incident.TASK))


if __name__ == "__main__":
    incident.main(investigate)
