import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from steadyspan import Guard, Tripped

FUNCTIONS = [
    "run_sql", "github.create_issue", "github/create-issue", "mcp__fs__read", "default_api:search",
    "db::query", "@acme/search", "$web_search", "查询订单", "खोजें", "ค้นหา", "поиск", "aws/route53",
    "crm:office365_search_mail", "hash:sha256", "aws:DescribeEC2Instances", "tools/3d_render",
]  # fmt: skip
TITLES = [
    "Delegate work to coworker", "Read a file's content", "DALL-E Tool", "handoff to billing_agent",
    "Senior UI/UX Designer", "C++ Developer", "Researcher (EMEA)", "Senior Researcher\n", "Agent 2",
    "R&D Lead", "Tool: get_weather", "Search: web", "Gmail: Send Email", "Search arxiv.org", "Sr. Analyst",
    "Agent #1", "Senior Node.js Developer", "Tax 2026 Agent", "Research Agent [EU]", "billing_agent v2",
    "Get the weather.", "Support | Tier 1", "Search issues/PRs", "Café 🤖",
]  # fmt: skip
MADE_UP = [
    "lookup(ssn='SECRET')", 'lookup{"ssn": "SECRET"}', "lookup ssn=SECRET", "lookup<|channel|>SECRET",
    "lookup 'SECRET'", "lookup\nSECRET", "lookup（SECRET）", "lookup https://example.com/SECRET",
    "lookup SECRET@example.com", "lookup is what I will now call for SECRET as asked", "lookup /home/SECRET",
    "lookup?q=SECRET", "lookup:/home/SECRET.txt", "lookup:~/SECRET", "lookup home/SECRET/taxes.txt",
    "lookup/123-45-6789", "lookup 123-45-6789 SECRET", "lookup:42/SECRET", "lookup:sk-live-SECRET123",
    "lookup/a50e8400-e29b-41d4", "lookup_SECRET@example.com", 'lookup ["SECRET"]',
]  # fmt: skip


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
    + [(in_messages, name) for name in FUNCTIONS],
)
def test_a_real_name_stays_as_it_is(app, source, name):
    assert storm(app, source, name)["suspect.tool"] == name


@pytest.mark.parametrize(
    ("source", "name"),
    [(source, name) for source in (declared, in_span_name, after_operation, in_messages) for name in MADE_UP]
    + [(in_messages, "lookup SECRET")],
)
def test_arguments_and_prose_are_cut_from_a_name(app, source, name):
    run = storm(app, source, name)
    assert "SECRET" not in str(run)
    assert run["suspect.tool"].removeprefix("execute_tool ") == "lookup"


def test_tools_whose_names_begin_alike_are_not_one_tool(app):
    with app.span("invoke_agent"):
        for place in "web docs news wiki mail drive slack jira code chat maps books".split():  # noqa: SIM905
            with app.chat(), after_operation(app, f"Search: {place}", attributes={"error.type": "NotFound"}):
                pass
    assert app.run["pattern"] != "retry_storm"


@pytest.mark.parametrize(
    ("name", "kept"),
    [(name, name) for name in (*TITLES[4:7], *TITLES[8:], "Analyst of the news on AI in banks and in shops")]
    + [("planner(task='SECRET')", "planner"), ('planner {"task": "SECRET"}', "planner")],
)
def test_only_a_call_is_cut_from_an_agent_s_span_name(app, name, kept):
    with app.span("invoke_agent", name=f"invoke_agent {name}"):
        for _ in range(15):
            with app.tool("t", {"error.type": "Refused"}):
                pass
    assert app.run["suspect.agent"] == kept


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
            with app.chat(), in_span_name(app, "GET /inbox"):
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
