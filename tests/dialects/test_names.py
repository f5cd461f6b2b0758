import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from steadyspan import Guard, Tripped

FUNCTIONS = [
    "run_sql", "github.create_issue", "github/create-issue", "mcp__fs__read", "default_api:search",
    "db::query", "@acme/search", "$web_search", "查询订单", "खोजें", "ค้นหา", "поиск",
]  # fmt: skip
TITLES = [
    "Delegate work to coworker", "Read a file's content", "DALL-E Tool", "handoff to billing_agent",
    "Senior UI/UX Designer", "C++ Developer", "Researcher (EMEA)", "Senior Researcher\n", "Agent 2",
    "R&D Lead", "Tool: get_weather",
]  # fmt: skip
MADE_UP = [
    "lookup(ssn='SECRET')", 'lookup{"ssn": "SECRET"}', "lookup ssn=SECRET", "lookup<|channel|>SECRET",
    "lookup 'SECRET'", "lookup\nSECRET", "lookup（SECRET）", "lookup https://example.com/SECRET",
    "lookup SECRET@example.com", "lookup SECRET 123-45-6789", "lookup the number of SECRET.",
    "lookup is what I will now call for SECRET as asked", "look_up SECRET",
]  # fmt: skip
DESCRIBED = ["lookup: SECRET", "lookup /home/SECRET", "lookup SECRET.txt", "lookup?q=SECRET"]


def declared(app, name, **options):
    return app.tool(name, **options)


def in_span_name(app, name, **options):
    return app.span("execute_tool", name=name, **options)


def after_operation(app, name, **options):
    return app.span("execute_tool", name=f"execute_tool {name}", **options)


def in_messages(app, name, response=None):
    call = {"type": "tool_call", "id": "c", "name": name, "arguments": {}}
    result = {"type": "tool_call_response", "id": "c", "response": response or {"error": "no such tool"}}
    messages = [{"role": "assistant", "parts": [call]}, {"role": "tool", "parts": [result]}]
    return app.chat(attributes={"gen_ai.input.messages": json.dumps(messages)})


def storm(app, source, name):
    with app.span("invoke_agent"):
        for _ in range(15):
            with source(app, name) as span:
                if source is not in_messages:
                    span.set_attribute("error.type", "NoSuchTool")
    assert app.run["pattern"] == "retry_storm"
    return app.run


@pytest.mark.parametrize(
    ("source", "name"),
    [(source, name) for source in (declared, in_span_name) for name in FUNCTIONS + TITLES]
    + [(in_messages, name) for name in FUNCTIONS]
    + [(declared, "Gmail: Send Email"), (declared, "Search arxiv.org")],
)
def test_a_real_name_stays_as_it_is(app, source, name):
    assert storm(app, source, name)["suspect.tool"] == name


@pytest.mark.parametrize(
    ("source", "name"),
    [(declared, name) for name in MADE_UP]
    + [
        (source, name)
        for source in (in_span_name, after_operation, in_messages)
        for name in MADE_UP + DESCRIBED
    ]
    + [(in_messages, "lookup SECRET")],
)
def test_arguments_and_prose_are_cut_from_a_name(app, source, name):
    run = storm(app, source, name)
    assert "SECRET" not in str(run)
    assert run["suspect.tool"] in ("lookup", "look_up", "execute_tool lookup")


def test_a_task_is_cut_from_an_agent_s_span_name_and_from_a_coworker(read):
    assert (
        read({"gen_ai.operation.name": "invoke_agent"}, name="invoke_agent planner: SECRET").agent
        == "planner"
    )
    call = {
        "openinference.span.kind": "TOOL",
        "input.value": '{"coworker": "Writer, who should call SECRET."}',
    }
    assert read(call, scope="openinference.instrumentation.crewai").delegate == "Writer"


@pytest.mark.parametrize(
    ("name", "pattern"), [("save(item='{}')", "healthy"), ("save(item='a')", "tool_loop")]
)
def test_calls_are_still_told_apart_by_what_was_cut(app, name, pattern):
    with app.span("invoke_agent"):
        for item in "apple pear plum fig lime kiwi date yam leek kale corn bean rice oat rye".split():  # noqa: SIM905
            with in_messages(app, name.format(item), "Saved."):
                pass
    assert app.run["pattern"] == pattern


def test_a_cut_name_is_no_sign_of_a_loop_without_results(app):
    with app.span("invoke_agent"):
        for _ in range(30):
            with app.chat(), in_span_name(app, "Gmail: Send Email"):
                pass
    assert app.run["pattern"] == "healthy"


def test_half_an_emoji_in_a_name_does_not_cost_the_evidence_its_export(app):
    storm(app, in_messages, "look\ud83d")
    root = encode_spans(app.spans[-1:]).resource_spans[0].scope_spans[0].spans[0]
    exported = {pair.key: pair.value.string_value for pair in root.attributes}
    assert exported["steadyspan.suspect.tool"] == "look\ufffd"
    assert "look\ufffd" in exported["steadyspan.evidence"]


def test_the_guard_s_verdict_is_valid_text():
    guard = Guard()
    with pytest.raises(Tripped) as tripped:
        for _ in range(30):
            guard.record_tool("look\ud83d", {}, error="refused", agent="a\udc00")
    assert "a\ufffd".encode() in str(tripped.value.verdict).encode()


@given(
    st.text(st.sampled_from("a (.\ud83d\udc00é") | st.characters()), st.sampled_from(["chat", "execute_tool"])
)
def test_every_name_in_a_step_can_be_saved(read, name, operation):
    keys = ("agent.name", "tool.name", "request.model", "response.id", "provider.name")
    values = {f"gen_ai.{key}": name for key in keys} | {"steadyspan.tree.node": name, "server.address": name}
    for attributes in values, {}:
        assert msgspec.msgpack.encode(read(attributes | {"gen_ai.operation.name": operation}, name=name))


def test_only_the_host_of_a_url_is_kept(read):
    url = "https://me:SECRET@llm.example.com:8443/SECRET/v1?key=SECRET@x"
    call = {"gen_ai.request.model": "m", "gen_ai.system": "openai", "gen_ai.openai.api_base": url}
    assert read(call).provider == "openai@llm.example.com"
