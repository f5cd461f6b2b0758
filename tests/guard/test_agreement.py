"""The guard and the span processor, step for step, on the recorded runs."""

import json
from itertools import groupby, islice

import msgspec
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from steadyspan import Guard, StabilityProcessor
from steadyspan.inputs.files import Inputs


def through_the_processor(tracer, spans):
    """Each span's attributes, as an exporter would see them."""
    by_id, live = {span.span_id: span for span in spans}, {}

    def started(span):
        if span.span_id not in live:
            context = trace.set_span_in_context(started(by_id[span.parent_id])) if span.parent_id else None
            live[span.span_id] = tracer.start_span(
                span.name, context, attributes=span.attributes, start_time=span.start_ns
            )
        return live[span.span_id]

    for span in spans:
        if span.error is not None:
            started(span).set_status(trace.StatusCode.ERROR, span.error)
        started(span).end(span.end_ns)
    return {span_id: span.attributes for span_id, span in live.items()}


def texts(values, key):
    return [
        "\n".join(p["content"] for p in m["parts"] if "content" in p)
        for m in json.loads(values.get(key, "[]"))
    ]


def record(guard, span, agent):
    values, when = span.attributes, {"agent": agent, "at": span.end_ns / 1e9}
    if "gen_ai.tool.name" in values:
        return guard.record_tool(
            values["gen_ai.tool.name"],
            values.get("gen_ai.tool.call.arguments"),
            values.get("gen_ai.tool.call.result"),
            error=span.error is not None,
            **when,
        )
    for text in texts(values, "gen_ai.input.messages"):
        guard.record_user(text, **when)
    said = texts(values, "gen_ai.output.messages")
    return guard.record_turn(
        values.get("gen_ai.usage.input_tokens"),
        values.get("gen_ai.usage.output_tokens"),
        "\n".join(said) if said else None,
        cache_read_tokens=values.get("gen_ai.usage.cache_read.input_tokens"),
        **when,
    )


@pytest.mark.parametrize("runs_a_set", [12, pytest.param(None, marks=pytest.mark.slow)])
def test_the_guard_and_the_processor_agree(data, runs_a_set):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(StabilityProcessor())
    tracer, states, differing = provider.get_tracer("test"), set(), []
    for file in sorted((data / "runs").glob("*.jsonl.zst")):
        with Inputs([file]) as inputs:
            for trace_id, found in islice(groupby(inputs.spans(), lambda s: s.trace_id), runs_a_set):
                spans = list(found)
                judged = through_the_processor(tracer, spans)
                guard, ours, theirs = Guard(on_trip=lambda verdict: None), [], []
                for span in spans:
                    if "steadyspan.turn" in judged[span.span_id]:
                        ours.append(record(guard, span, judged[span.parent_id]["gen_ai.agent.name"]))
                        theirs.append(judged[span.span_id]["steadyspan.state"])
                root = next(judged[span.span_id] for span in spans if not span.parent_id)
                verdict = msgspec.structs.replace(guard.verdict, suspect=None).to_attributes()
                if ours != theirs or verdict != {key: root.get(key) for key in verdict}:
                    differing.append(f"{file.name} {trace_id.hex()}")
                states.update(ours)
    assert not differing
    assert states >= {"stable", "warning"}
