import json

import pytest
from click.testing import CliRunner
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.trace import StatusCode

from gateway.otlp import logs_of, record
from gateway.runs import Script
from steadyspan.cli import main
from steadyspan.inputs.convert import to_json

REPLY = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "the secret plan"}]}])


def doctor(path):
    result = CliRunner().invoke(main, ["doctor", str(path)])
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def examine(app, tmp_path):
    def examine():
        (tmp_path / "spans.json").write_bytes(to_json(encode_spans(app.spans).SerializeToString()))
        return doctor(tmp_path / "spans.json")

    return examine


@pytest.mark.parametrize(
    ("capture", "told"),
    [
        ("pydantic-ai/healthy", ["dialect pydantic-ai", "Nothing is missing"]),
        ("pydantic-ai-plus-openai/healthy", ["Nothing is missing"]),
        ("google-adk/healthy", ["dialect google-adk", "tool_loop", "CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"]),
        ("openai-v2-default/healthy", ["gen_ai_latest_experimental"]),
        ("openai-otel-noparent/healthy", ["traces of their own", "one span around"]),
        ("smolagents/tool_loop", ["attribute limit", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "context_spiral"]),
        ("openai-agents-openinference/retry_storm", ["9 of 9 failed spans", "failure_error_function"]),
    ],
)
def test_each_stack_gets_its_own_fix(data, capture, told):
    output = doctor(data / "captures" / f"{capture}.jsonl.zst")
    assert [words for words in told if words not in output] == []


def test_gaps_are_counted_and_no_content_is_shown(app, examine):
    with app.span("invoke_agent"):
        for tokens, messages in [((9, 9), REPLY), ((9, 9), REPLY[:-9]), ((), REPLY), ((9, 9), "")]:
            with app.chat(tokens, {"gen_ai.output.messages": messages}):
                pass
        with app.tool("search"):
            pass
        with app.tool("search") as span:
            span.set_status(StatusCode.ERROR)
    output = examine()
    for problem in ("have no token counts", "have no messages"):
        assert f"1 of 4 model spans {problem}" in output
    assert "1 of 6 model and tool spans have content that is cut short" in output
    assert "1 of 2 tool spans have no result" in output
    assert "1 of 1 failed spans" in output
    assert "secret" not in output


def test_an_unknown_dialect_is_pointed_out_and_its_keys_stay_text(app, examine):
    app.tracer.start_span("ask", attributes={"acme.prompt\x1b[2J": "the secret plan"}).end()
    output = examine()
    assert "acme.prompt\\x1b[2J" in output
    assert "STEADYSPAN_DIALECTS" in output
    assert "secret" not in output


def test_spans_with_no_agent_in_them(app, examine):
    app.tracer.start_span("GET /").end()
    assert "None is a GenAI span" in examine()


@pytest.mark.parametrize(
    ("stack", "told", "untold"),
    [
        ("litellm-default", "USE_OTEL_LITELLM_REQUEST_SPAN=true", "No dialect"),
        ("litellm", "Nothing is missing", "No dialect"),
        ("claude-code", "14 of 14 failed spans do not say what went wrong", "have no result"),
        ("claude-code-default", "OTEL_LOG_TOOL_DETAILS=1", "cut short"),
        ("gemini-cli", "Nothing is missing", "traces of their own"),
        ("anthropic-openllmetry", "Nothing is missing", "have no messages"),
        ("anthropic-openinference", "attribute limit", "have no token counts"),
        ("llamaindex", "15 of 15 model spans have no token counts", "cut short"),
        ("llamaindex", "attribute limit", "OPENINFERENCE_HIDE"),
        ("opencode", "their runs are partial", "Nothing is missing"),
    ],
)
def test_what_is_said_of_each_stack_is_true(data, stack, told, untold):
    output = doctor(data / "stacks" / stack / "storm.jsonl.zst")
    assert told in output
    assert untold not in output


def test_a_span_that_comes_twice_counts_once(app, tmp_path):
    with app.span("invoke_agent"), app.chat():
        pass
    line = to_json(encode_spans(app.spans).SerializeToString()).strip() + b"\n"
    (tmp_path / "spans.jsonl").write_bytes(line * 3)
    output = doctor(tmp_path / "spans.jsonl")
    assert "Read 2 spans, and skipped 4 copies" in output
    assert "1 of 1 model spans have no messages" in output


def test_our_own_keys_need_no_dialect(app, examine):
    with app.tracer.start_as_current_span("request"), app.chat():
        pass
    assert "steadyspan.tokens.input" in app.spans[-1].attributes
    assert "No dialect" not in examine()


@pytest.mark.parametrize(
    ("results", "is_cut"),
    [
        (["a" * 200, "b" * 200, "short"], True),
        (["a" * 200, "b" * 200, "c" * 201], False),
        (['{"rows": [1, 2'], True),
        (['{"row": 1}\n{"row": 2}'], False),
    ],
)
def test_content_is_called_cut_only_on_evidence(app, examine, results, is_cut):
    with app.span("invoke_agent"):
        with app.chat() as span:
            span.add_event("first chunk")
        for result in results:
            with app.tool("search", {"gen_ai.tool.call.result": result}):
                pass
    assert ("cut short" in examine()) == is_cut


def test_steps_without_their_parent_are_a_gap(app, examine):
    with app.span("invoke_agent"):
        with app.chat():
            pass
        assert "1 of 1 model and tool spans are under a span that is not in these files" in examine()


def test_prompts_without_replies_are_a_gap(app, examine):
    asked = json.dumps([{"role": "user", "content": "Count the orders"}])
    with app.span("invoke_agent"):
        with app.chat((9, 9), {"gen_ai.input.messages": asked}):
            pass
        with app.tool("search", {"gen_ai.tool.call.arguments": "late", "gen_ai.tool.call.result": "7"}):
            pass
    assert "1 of 1 model spans have no messages, or none from the model" in examine()


@pytest.mark.parametrize("has_span", [False, True])
def test_calls_that_show_only_in_messages_need_their_results(app, examine, has_span):
    history = [
        {"role": "assistant", "tool_calls": [{"id": "1", "name": "search", "arguments": "late"}]},
        {"role": "tool", "tool_call_id": "1"},
    ]
    with app.span("invoke_agent"):
        if has_span:
            with app.tool("search", {"gen_ai.tool.call.arguments": "late", "gen_ai.tool.call.result": "7"}):
                pass
        with app.chat(
            (9, 9), {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": REPLY}
        ):
            pass
    assert ("Nothing is missing" if has_span else "show tool calls without their results") in examine()


def test_a_file_of_log_records_is_no_reason_to_turn_tracing_on(tmp_path):
    logs = logs_of([record("gen_ai.user.message", body={"content": "Hello"}, of=Script().model())])
    (tmp_path / "logs.jsonl").write_bytes(to_json(logs))
    output = doctor(tmp_path / "logs.jsonl")
    assert "Name the files of spans too" in output
    assert "Turn on" not in output
