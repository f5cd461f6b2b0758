"""Spans that repeat, lose or garble things, through the real SDK."""

import base64
import json
import random

import pytest
from opentelemetry import trace
from opentelemetry.trace import NonRecordingSpan, SpanContext, StatusCode, TraceFlags

TOTAL = {"gen_ai.usage.input_tokens": 300, "gen_ai.usage.output_tokens": 30}
MCP_CALL = {"mcp.method.name": "tools/call"}


def under(trace_id, span_id, *, remote):
    return trace.set_span_in_context(NonRecordingSpan(SpanContext(trace_id, span_id, remote, TraceFlags(1))))


def fail(span):
    span.set_status(StatusCode.ERROR, "the database refused the connection")


@pytest.mark.parametrize("tokens", [(100, 10), ()], ids=["children have usage", "only the agent has"])
def test_usage_that_the_agent_repeats_counts_once(app, tokens):
    with app.span("invoke_agent", TOTAL):
        for _ in range(3):
            with app.chat(tokens):
                pass
    assert (app.run["turns"], app.run["tokens.input"], app.run["tokens.output"]) == (3, 300, 30)


@pytest.mark.parametrize("shared", [{"gen_ai.response.id": "one"}, {}], ids=["same id", "same usage"])
def test_two_instrumentors_record_one_turn(app, shared):
    with app.span("invoke_agent"), app.chat(attributes=shared), app.chat(attributes=shared):
        pass
    assert (app.run["turns"], app.run["tokens.input"]) == (1, 100)


@pytest.mark.parametrize(
    ("inner_tokens", "ids"), [((100, 10), ("outer", "inner")), ((70, 5), ("", ""))], ids=["ids", "usage"]
)
def test_unlike_calls_nested_by_mistake_are_two_turns(app, inner_tokens, ids):
    outer, inner = ({"gen_ai.response.id": response_id} for response_id in ids)
    with app.span("invoke_agent"), app.chat(attributes=outer), app.chat(inner_tokens, inner):
        pass
    assert (app.run["turns"], app.run["tokens.input"]) == (2, 100 + inner_tokens[0])


@pytest.mark.parametrize("remote", [True, False])
def test_framework_client_and_server_spans_are_one_tool_call(app, remote):
    with app.span("invoke_agent"):
        for _ in range(10):
            with app.chat():
                pass
            with app.tool("run_sql") as framework, app.tool("run_sql", MCP_CALL) as client:
                caller = client.get_span_context()
                context = under(caller.trace_id, caller.span_id, remote=True) if remote else None
                with app.tool("run_sql", MCP_CALL, context=context) as server:
                    for span in (framework, client, server):
                        fail(span)
    assert app.run["pattern"] == "retry_storm"
    assert "10 times" in app.run["evidence"]


def test_steps_whose_parent_never_arrives_are_judged_and_no_failure_is_inferred(app):
    for _ in range(10):
        with app.chat(context=under(7, 8, remote=False)):
            pass
        with app.tool("run_sql", context=under(7, 8, remote=False)) as span:
            fail(span)
    assert app.spans[-1].attributes["steadyspan.pattern"] == "retry_storm"
    assert app.spans[-1].attributes["steadyspan.turn"] == 10
    assert "steadyspan.pattern" not in app.spans[0].attributes
    app.provider.shutdown()
    assert app.processor.runs_in_flight == 0


def test_the_state_of_a_root_that_never_ends_expires(make_app):
    app = make_app(idle_seconds=1e-9)
    with app.span("invoke_agent", end_on_exit=False), app.chat():
        pass
    app.provider.force_flush()
    assert (app.processor.runs_in_flight, app.processor.evictions) == (0, 1)
    assert app.spans[0].attributes["steadyspan.state"] == "stable"


def test_a_full_span_keeps_every_attribute_and_its_lost_usage_is_unknown(app):
    filler = {f"app.{n}": n for n in range(127)}
    with app.span("invoke_agent"):
        with app.chat():
            pass
        with app.span("chat", filler):
            pass
    full = app.spans[1].attributes
    assert filler.items() <= dict(full).items()
    assert (full["steadyspan.turn"], app.run["tokens.input"]) == (2, 100)
    assert "steadyspan.growth_ratio" not in full


@pytest.mark.parametrize(
    ("given", "counted"),
    [("120", 120), (" 120 ", 120), ("1.2e2", 120), (120.0, 120), (-5, 0), ("-5", 0), (10**12, 0), ("many", 0),
     (float("nan"), 0), (float("inf"), 0), (True, 0), ([120], 0)],
)  # fmt: skip
def test_token_counts_of_any_type(app, given, counted):
    with app.chat((given, 10)):
        pass
    assert (app.run["tokens.input"], app.run["tokens.output"]) == (counted, 10)


@pytest.mark.parametrize("name", ["create_agent", "fetch_response", "embeddings", "invoke_workflow"])
def test_other_operations_are_not_turns(app, name):
    with app.span("invoke_agent"), app.span(name, TOTAL):
        pass
    assert (app.run["turns"], app.run["tokens.input"]) == (0, 0)
    assert not any(key.startswith("steadyspan.") for key in app.spans[0].attributes)


@pytest.mark.parametrize(("changes", "pattern"), [(True, "healthy"), (False, "tool_loop")])
def test_the_same_screenshot_again_is_nothing_new(app, changes, pattern):
    with app.span("invoke_agent"):
        for turn in range(14):
            picture = base64.b64encode(random.Random(turn * changes).randbytes(3000)).decode()
            result = json.dumps([{"type": "image", "mimeType": "image/png", "data": picture}])
            with app.chat((100 + 50 * turn, 10)):
                pass
            with app.tool("scroll", {"gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": result}):
                pass
    assert app.run["pattern"] == pattern
