"""The live protocol with the real LangGraph, and a scripted model that goes by what it is sent."""

from scripted_model import Reply, ScriptedModel  # isort: skip (it turns off the framework's calls home)

import json
import re

import inject_langgraph as shop
import pytest
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from blame.commands import inject, scores, steadyspan
from steadyspan.inputs.convert import to_json

(QUESTION,) = shop.ANSWERS
LIVE = ("--agent", "inject_langgraph:trial")


def clerk(request, wary=False):
    """Looks up what it lacks. Unless wary, it gives up at an error and believes what it said before."""
    known, said = {}, []
    for message in request["messages"]:
        if message["role"] == "tool":
            result = json.loads(message["content"]) if message["content"].startswith("{") else {"error": 1}
            if "error" in result and not wary:
                return Reply("I cannot get that.")
            known |= result
        elif message["role"] == "assistant":
            said += re.findall(r"\d+", message["content"] or "")
    if "price" not in known:
        return Reply("First the order.", {"get_order": {"order": "48213"}})
    if "fee" not in known:
        return Reply("Now its fee.", {"get_fee": {"parcel": known["parcel"]}})
    return Reply(
        f"With shipping it costs {said[-1] if said and not wary else known['price'] + known['fee']}."
    )


@pytest.fixture
def recorded(tmp_path):
    """A successful run, as OpenInference records it."""
    exporter, provider, instrumentor = InMemorySpanExporter(), TracerProvider(), LangChainInstrumentor()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrumentor.instrument(tracer_provider=provider)
    with ScriptedModel(clerk):
        assert "1385" in shop.ask(QUESTION)
    instrumentor.uninstrument()
    path = tmp_path / "solved.jsonl"
    path.write_bytes(to_json(encode_spans(exporter.get_finished_spans()).SerializeToString()))
    return path


@pytest.mark.parametrize(
    "fault", ["action.tool_parameters", "reasoning.hallucination", "environment.tool_failure"]
)
def test_the_live_agent_fails_from_the_planted_step(recorded, fault):
    with ScriptedModel(clerk) as model:
        cases = inject(recorded, *LIVE, "--fault", fault, "--per-run", 6)
    assert model.requests
    assert not any(len(request["messages"]) == 1 for request in model.requests)  # Turn 1 is always served.
    for case in cases:
        assert (case.label["verified"], case.label["agent"], case.label["error_type"]) == (
            "true",
            "clerk",
            fault,
        )
        assert not case.contents()[-1][0].endswith("1385.")
        if fault != "reasoning.hallucination":
            assert case.contents()[-1] == ("I cannot get that.",)  # No recording holds this.
    found = scores(recorded.with_name("cases.jsonl"), recorded.with_name("cases.labels.csv"))
    assert found["steadyspan"]["all"]["top_three"] == 1


def test_a_fault_that_the_agent_survives_makes_no_case(recorded):
    options = "-o", recorded.with_name("cases.jsonl"), "--fault", "action.tool_parameters", "--per-run", 3
    with ScriptedModel(lambda request: clerk(request, wary=True)):
        assert "in all 3 tries" in steadyspan("inject", recorded, *LIVE, *options, status=1).output


def test_an_agent_that_fails_anyway_makes_no_case(recorded):
    options = "-o", recorded.with_name("cases.jsonl"), "--fault", "action.tool_parameters"
    with ScriptedModel([Reply("No idea.")]):
        steadyspan("inject", recorded, *LIVE, *options, status=1)
    assert not recorded.with_name("cases.jsonl").exists()
