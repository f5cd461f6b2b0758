"""Anthropic's tool runner. Needs `anthropic`, which makes spans by itself.

Set INSTRUMENTOR to `openllmetry` or `openinference` to add `opentelemetry-instrumentation-anthropic` or
`openinference-instrumentation-anthropic`. Each call then has two spans, and still counts once.
"""

import os

import incident
from anthropic import Anthropic, beta_tool
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import steadyspan

trace.set_tracer_provider(TracerProvider())
steadyspan.install(on_verdict=lambda verdict, _: print(verdict))
os.environ.setdefault("ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE", "content")
match os.environ.get("INSTRUMENTOR"):
    case "openllmetry":
        from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

        AnthropicInstrumentor().instrument()
    case "openinference":
        from openinference.instrumentation.anthropic import AnthropicInstrumentor

        AnthropicInstrumentor().instrument()
tracer = trace.get_tracer(__name__)


def ask_researcher(question: str) -> str:
    """Hand a question to the researcher."""
    return ask("researcher", question)


def ask(name: str, question: str) -> str:
    tools = [beta_tool(tool) for tool in (incident.read_page, incident.run_sql, ask_researcher)]
    messages = [{"role": "user", "content": question}]
    # The runner's own span has no name for the agent.
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    with tracer.start_as_current_span(f"invoke_agent {name}", attributes=attributes):
        runner = Anthropic().beta.messages.tool_runner(
            model="claude-haiku-4-5", max_tokens=500, tools=tools, messages=messages
        )
        return runner.until_done().content[0].text


def investigate() -> None:
    ask("analyst", incident.TASK)


if __name__ == "__main__":
    incident.main(investigate)
