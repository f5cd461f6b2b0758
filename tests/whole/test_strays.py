"""A call that a second instrumentor repeats as a trace of its own counts once, at every end."""

from functools import partial

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from whole import ends

SECOND = 10**9
TURNS = 3
ENDS = {"processor": ends.processor, "gateway": partial(ends.gateway, size=100), "files": ends.files}


def chat(tokens, **more):
    return {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": tokens, **more}


def requests(scope="client", tokens=100, begins=1, response="same", failing=None):
    """An agent's calls, each with a lone call that ends while it is open. `failing` gives their models."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    start = provider.get_tracer("framework").start_span
    root = start("agent", attributes={"gen_ai.operation.name": "invoke_agent"}, start_time=SECOND)
    for turn in range(1, TURNS + 1):
        now, inside = 10 * turn * SECOND, trace.set_span_in_context(root)
        own = chat(100, **{"gen_ai.response.id": f"same {turn}"})
        other = chat(tokens, **{"gen_ai.response.id": f"{response} {turn}"})
        if failing:
            own, other = (chat(0, **{"gen_ai.request.model": m, "error.type": "Timeout"}) for m in failing)
        call = start("chat", inside, attributes=own, start_time=now)
        lone = provider.get_tracer(scope).start_span(
            "chat", attributes=other, start_time=now + begins * SECOND
        )
        start("POST", trace.set_span_in_context(lone), start_time=now + SECOND).end(now + 2 * SECOND)
        lone.end(now + 3 * SECOND)
        call.end(now + 4 * SECOND)
    root.end(100 * SECOND)
    return [encode_spans([span]).SerializeToString() for span in exporter.get_finished_spans()]


@pytest.mark.parametrize("end", ENDS)
def test_a_copy_is_no_run(end):
    assert ENDS[end](requests())[:2] == (1, TURNS * 100)


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize(
    "difference", [{"scope": "framework"}, {"tokens": 101}, {"begins": -1}, {"response": "other"}], ids=str
)
def test_another_call_at_the_same_time_is_a_run(end, difference):
    tokens = TURNS * (100 + difference.get("tokens", 100))
    assert ENDS[end](requests(**difference))[:2] == (1 + TURNS, tokens)


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize(("model", "runs"), [("openai/gpt-4o", 1), ("claude-sonnet-4", 1 + TURNS)])
def test_in_an_outage_only_a_call_to_the_same_model_is_a_copy(end, model, runs):
    assert ENDS[end](requests(failing=("gpt-4o", model))).runs == runs
