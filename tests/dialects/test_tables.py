"""Users' own dialects."""

import pytest

from steadyspan import Settings, SettingsError, StabilityProcessor
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.raw import RawSpan

TABLE = """
name: acme
kind_keys: [acme.kind]
kinds: {ask: model, act: tool}
fields:
  input_tokens: [{key: acme.usage, path: read}]
  tool: [acme.tool]
  result: [acme.result]
"""


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "acme.yaml").write_text(text, encoding)
    return (str(tmp_path / "acme.yaml"),)


@pytest.mark.parametrize(
    ("text", "encoding"), [(TABLE, "utf-8"), (TABLE.replace("\n", "\r\n"), "utf-8-sig"), (TABLE, "utf-16")]
)
def test_a_loop_is_found_in_a_dialect_of_the_users_own(make_app, tmp_path, text, encoding):
    app = make_app(dialects=saved(tmp_path, text, encoding))
    with app.tracer.start_as_current_span("job"):
        for _ in range(12):
            app.tracer.start_span("ask", attributes={"acme.kind": "ask", "acme.usage": '{"read": 50}'}).end()
            act = {"acme.kind": "act", "acme.tool": "grep", "acme.result": '{"error": "no such folder"}'}
            app.tracer.start_span("act", attributes=act).end()
    assert [app.run[key] for key in ("pattern", "suspect.tool", "tokens.input")] == [
        "retry_storm",
        "grep",
        600,
    ]


@pytest.mark.parametrize(("scopes", "elsewhere"), [("[]", "mine"), ("[acme]", "standard")])
def test_an_extension_goes_before_the_standard_keys(tmp_path, scopes, elsewhere):
    table = f"{{name: acme, extends: genai, scopes: {scopes}, fields: {{agent: [acme.agent]}}}}"
    read = Reader(Settings(dialects=saved(tmp_path, table))).read
    span = {"gen_ai.operation.name": "chat", "gen_ai.agent.name": "standard", "acme.agent": "mine"}
    span |= {"gen_ai.usage.input_tokens": 1, "gen_ai.usage.output_tokens": 1}
    agents = [read(RawSpan("chat", scope, span)).agent for scope in ("acme.llm", "other") * 2]
    assert agents == ["mine", elsewhere] * 2


def test_a_table_can_know_its_spans_by_markers_and_rules_alone(tmp_path):
    table = (
        "{name: acme, markers: [acme.step], rules: [{when: unmarked, span: 'do (?P<tool>.+)', kind: tool}]}"
    )
    read = Reader(Settings(dialects=saved(tmp_path, table))).read
    assert read(RawSpan("do grep", "app", {"acme.step": 1})).tool == "grep"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name: [", "line 1"),
        ("", "Expected `object`"),
        (TABLE.replace("result:", "outcome:"), "outcome"),
        (TABLE.replace("model", "llm"), "llm"),
        (TABLE + "extends: nothing", "must be one of"),
        (TABLE + "unwrap: [nothing]", "langchain_message"),
        (TABLE + "handoffs: ['(']", "not a regular expression"),
        (TABLE + "  input: [{key: acme.messages, layout: flattened}]", "needs a `\\*`"),
        (TABLE + "  model: [{key: acme.*, layout: flattened}]", "only `input` and `output`"),
        ("name: acme", "no span can match"),
        ("name: !!python/object/apply:os.getcwd []", "python/object"),
        ("#" * 300_000, "larger than"),
        ("[" * 2000, "acme.yaml"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_table_fails_at_the_start_and_says_why(tmp_path, text, cause):
    with pytest.raises(SettingsError, match=cause):
        StabilityProcessor(dialects=saved(tmp_path, text))


def test_a_missing_table_is_named():
    with pytest.raises(SettingsError, match=r"nowhere\.yaml"):
        StabilityProcessor(dialects=["nowhere.yaml"])
