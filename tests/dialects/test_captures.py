"""Spans that real frameworks emitted, judged from the file and again as the SDK ends them."""

import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from gateway.test_recorded_runs import requests_in, single_spans, through
from steadyspan import Settings, StabilityProcessor
from steadyspan.analysis import load
from steadyspan.inputs.files import Inputs
from steadyspan.inputs.signals import signal_of


def from_file(path):
    with Inputs([path]) as inputs:
        return [run.verdict.to_attributes() for run, _ in load.runs(inputs, Settings())]


def through_the_sdk(path):
    with Inputs([path]) as inputs:
        ended = list(inputs.spans())
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(processor := StabilityProcessor(Settings()))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    recorded, started = {span.span_id: span for span in ended}, {}

    def start(span):
        if span.span_id not in started:
            parent = recorded.get(span.parent_id)
            context = trace.set_span_in_context(start(parent)) if parent else None
            started[span.span_id] = provider.get_tracer(span.scope).start_span(
                span.name, context, attributes=span.attributes, start_time=span.start_ns
            )
        return started[span.span_id]

    for span in ended:
        live = start(span)
        for name, attributes in span.events:
            live.add_event(name, attributes)
        if span.error is not None:
            live.set_status(trace.StatusCode.ERROR, span.error)
        live.end(span.end_ns)
    assert processor.errors == 0
    finished = [span.attributes for span in exporter.get_finished_spans()]
    return [attributes for attributes in finished if attributes.get("steadyspan.scope") == "run"]


def through_the_gateway(path, size=10**6):
    requests = [request for request in requests_in(path) if signal_of(request) == "traces"]
    gateway, _ = through([span for request in requests for span in single_spans(request)], size)
    return [run.verdict.to_attributes() for run in gateway.runs]


def span_by_span(path):
    return through_the_gateway(path, 1)


def faults(name, expected, runs):
    """How the verdicts on a capture's runs differ from what its script did."""
    runs = [{key.removeprefix("steadyspan."): value for key, value in run.items()} for run in runs]
    if name.startswith("langgraph-openinference-plus-openai/"):  # Spans of strays can have verdicts.
        runs = [max(runs, key=lambda run: run["turns"])]
    if (turns := sum(run["turns"] for run in runs)) != expected["turns"]:
        yield f"{turns} turns, not {expected['turns']}"
    for side in ("input", "output"):
        tokens, counted = sum(run[f"tokens.{side}"] for run in runs), expected[f"{side}_tokens"]
        if not (0 < tokens <= counted if expected["usage_dropped"] else tokens == counted):
            yield f"{tokens} {side} tokens, not {counted}"
    if any("content" in run["signals"] for run in runs) != expected["content"]:
        yield f"signals {runs[0]['signals']}"
    unstable = [run for run in runs if run["state"] == "unstable"]
    if not unstable and expected["pattern"] != "healthy" and expected["visible"]:
        yield f"{runs[0]['state']} {runs[0]['pattern']}, not unstable {expected['pattern']}"
    for run in unstable:
        if run["pattern"] != expected["pattern"]:
            yield f"unstable {run['pattern']}, not {expected['pattern']}"
        if expected["agent"] and run.get("suspect.agent") != expected["agent"]:
            yield f"agent {run.get('suspect.agent')}, not {expected['agent']}"
        if (
            expected["tools"]
            and "tools" in run["signals"]
            and run.get("suspect.tool") not in expected["tools"]
        ):
            yield f"tool {run.get('suspect.tool')}, not one of {expected['tools']}"


@pytest.mark.parametrize("judge", [from_file, through_the_sdk])
def test_every_capture_gets_its_scripted_verdict(data, judge):
    captures = json.loads((data / "captures" / "expected.json").read_text())
    found = [
        f"{name}: {fault}"
        for name, expected in captures.items()
        for fault in faults(name, expected, judge(data / "captures" / f"{name}.jsonl.zst"))
    ]
    assert captures
    assert not found, "\n".join(found)


STACKS = [
    "anthropic", "anthropic-openinference", "anthropic-openllmetry", "celery", "claude-code",
    "claude-code-default", "conversation", "copilot-cli", "gemini-cli", "langfuse", "litellm", "llamaindex",
    "mlflow", "openai-previous-response", "opencode",
]  # fmt: skip


@pytest.mark.parametrize("judge", [from_file, through_the_gateway, span_by_span])
@pytest.mark.parametrize("stack", STACKS)
def test_every_stack_gets_its_scripted_verdict(data, stack, judge):
    scripted = json.loads((data / "stacks" / "expected.json").read_text())
    names = [name for name in scripted if name.startswith(f"{stack}/")]
    assert names
    for name in names:
        expected, runs = scripted[name], judge(data / "stacks" / name)
        totals = [
            sum(run[f"steadyspan.{key}"] for run in runs)
            for key in ("turns", "tokens.input", "tokens.output")
        ]
        assert len(runs) == expected["runs"], name
        assert totals == [expected[key] or 0 for key in ("turns", "input_tokens", "output_tokens")], name
        unstable = [run for run in runs if run["steadyspan.state"] == "unstable"]
        found = [(run["steadyspan.pattern"], run["steadyspan.suspect.tool"]) for run in unstable]
        assert found == [(expected["pattern"], tool) for tool in expected["tools"] if expected["visible"]], (
            name
        )


@pytest.mark.parametrize("judge", [from_file, through_the_gateway, span_by_span, through_the_sdk])
def test_a_run_whose_calls_litellm_wrote_over_one_another_is_partial(data, judge):
    (run,) = judge(data / "stacks" / "litellm-default" / "storm.jsonl.zst")
    assert "partial" in run["steadyspan.signals"]


def test_a_capture_that_lost_token_counts_is_partial(data):
    short = {}
    for name, expected in json.loads((data / "captures" / "expected.json").read_text()).items():
        runs = from_file(data / "captures" / f"{name}.jsonl.zst") if expected["usage_dropped"] else []
        if runs and sum(run["steadyspan.tokens.input"] for run in runs) < expected["input_tokens"]:
            short[name] = any("partial" in run["steadyspan.signals"] for run in runs)
    assert short
    assert [name for name, is_partial in short.items() if not is_partial] == []


@pytest.mark.parametrize(
    "stack", sorted({*STACKS, "codex", "openai-log-content"} - {"conversation", "opencode"})
)
def test_each_of_a_stacks_tool_calls_counts_once(data, stack):
    with Inputs([data / "stacks" / stack / "storm.jsonl.zst"]) as inputs:
        ((run, _),) = load.runs(inputs, Settings())
    counts = run.calls.counts
    assert [(cause is None, count) for (_, cause), count in counts.items()] == [(True, 14), (False, 14)]
