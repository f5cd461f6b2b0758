import json

import pytest
from click.testing import CliRunner
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.trace import StatusCode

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
