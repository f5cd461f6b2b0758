"""What the reader makes of single spans."""

import base64
import inspect
import json
import random
import re
import sys
from itertools import combinations

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from steadyspan import Settings
from steadyspan.dialects import envelopes, payload
from steadyspan.dialects import step as steps
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import Step
from steadyspan.dialects.table import built_in
from steadyspan.inputs.files import Inputs
from steadyspan.inputs.raw import RawSpan
from steadyspan.kernels.text import digest, identity

READER = Reader(Settings())
CHAT = {"gen_ai.operation.name": "chat"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
ASKED, FOUND, QUESTION, REPLY = {"q": "late export"}, "two pages match", "and the backup?", "I will look."
ECHO = Step(
    steps.TOOL, tool="search", arguments=digest('{"q":"late export"}'), result=digest(FOUND), outcome=steps.OK
)
PICTURE = base64.b64encode(b"a small picture").decode()


def text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def standard(result=FOUND):
    call = {"type": "tool_call", "id": "1", "name": "search", "arguments": ASKED}
    return [
        {"role": "assistant", "parts": [call]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": result}]},
        text("user", QUESTION),
    ]


OLD = {"role": "user", "content": "an old question"}
ASKS = {"role": "user", "content": QUESTION}
SHAPES = {
    "standard": standard(),
    "openai": [
        {
            "role": "assistant",
            "tool_calls": [{"id": "1", "function": {"name": "search", "arguments": json.dumps(ASKED)}}],
        },
        {"role": "tool", "tool_call_id": "1", "content": FOUND},
        ASKS,
    ],
    "responses": [
        {"role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {
            "type": "function_call",
            "call_id": "1",
            "id": "x",
            "name": "search",
            "arguments": json.dumps(ASKED),
        },
        {"type": "function_call_output", "call_id": "1", "output": FOUND},
        ASKS,
    ],
    "anthropic": [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "search", "input": ASKED}]},
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": FOUND}]},
                {"type": "text", "text": QUESTION},
            ],
        },
    ],
    "gemini": [
        {"parts": [{"function_call": {"name": "search", "args": ASKED}}], "role": "model"},
        {"parts": [{"function_response": {"name": "search", "response": {"result": FOUND}}}], "role": "user"},
        {"parts": [{"text": QUESTION}], "role": "user"},
    ],
    "bedrock": [
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "1", "name": "search", "input": ASKED}}]},
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": FOUND}]}}, {"text": QUESTION}],
        },
    ],
}
ENCODINGS = {
    "structured": tuple,
    "spaced": json.dumps,
    "compact": lambda value: json.dumps(value, separators=(",", ":")),
    "sorted": lambda value: json.dumps(value, sort_keys=True),
    "indented": lambda value: json.dumps(value, indent=2) + "\n",
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("shape", SHAPES)
def test_only_what_follows_the_last_turn_is_new(read, shape, encoding):
    step = read(CHAT | {"gen_ai.input.messages": ENCODINGS[encoding]([OLD, *SHAPES[shape] * 3])})
    assert (step.user_input, step.inferred_calls, step.flags) == (digest(QUESTION), (ECHO,), steps.FOLLOW_UP)


@pytest.mark.parametrize(
    ("scope", "key", "stored"),
    [
        ("app", "gen_ai.input.messages", json.dumps([OLD, *standard()])),
        ("app", "gen_ai.input.messages", json.dumps([OLD, *standard()], sort_keys=True)),
        ("ai", "ai.prompt.messages", json.dumps([OLD, *SHAPES["openai"]], separators=(",", ":"))),
        (
            "gcp.vertex.agent",
            "gcp.vertex.agent.llm_request",
            json.dumps({"contents": [OLD, *SHAPES["gemini"]]}),
        ),
        (
            "openinference.instrumentation.openai",
            "input.value",
            json.dumps({"messages": [OLD, *SHAPES["openai"]], "tools": []}),
        ),
    ],
)
def test_earlier_history_is_not_even_parsed(read, scope, key, stored):
    garbled = stored.replace('"an old question"', "not JSON")
    assert read(CHAT | {key: garbled}, scope=scope).inferred_calls == (ECHO,)


@pytest.mark.parametrize("size", [10, 100_000])
@pytest.mark.parametrize("is_enclosed", [False, True])
def test_a_history_of_calls_without_roles_is_not_parsed_either(read, size, is_enclosed):
    items = [OLD]
    for n in "abc":
        items += [
            {"type": "function_call", "call_id": n, "name": n, "arguments": "{}"},
            {"type": "function_call_output", "call_id": n, "output": n * size},
        ]
    key, stored = ("input.value", {"input": items}) if is_enclosed else ("gen_ai.input.messages", items)
    garbled = json.dumps(stored).replace('"an old question"', "not JSON")
    step = read(CHAT | {key: garbled}, scope="openinference.instrumentation.openai")
    assert [(echo.tool, echo.result) for echo in step.inferred_calls] == [("c", digest("c" * size))]


def test_a_result_that_holds_chat_messages_is_not_taken_for_the_history(read):
    transcript = [{"role": "assistant", "content": "hello"}, {"role": "user", "content": "goodbye"}]
    step = read(CHAT | {"gen_ai.input.messages": json.dumps([OLD, *standard(transcript)])})
    assert (step.user_input, [echo.arguments for echo in step.inferred_calls]) == (
        digest(QUESTION),
        [ECHO.arguments],
    )


@pytest.mark.parametrize("path", ["messages", "kwargs.messages"])
@pytest.mark.parametrize("role", ["assistant", "user"])
def test_nor_is_it_in_a_history_that_an_object_encloses(read, path, role):
    transcript = [{"role": "assistant", "content": "hello"}, {"role": role, "content": "goodbye"}]
    stored = messages = [OLD, *standard({"thread": transcript})]
    for key in reversed(path.split(".")):
        stored = {key: stored, "tools": [{"name": "]]]"}]}
    attributes = {"langfuse.observation.type": "generation", "langfuse.observation.input": json.dumps(stored)}
    step, bare = read(attributes, scope="langfuse-sdk"), read(CHAT | {"gen_ai.input.messages": messages})
    assert (step.user_input, step.inferred_calls) == (digest(QUESTION), bare.inferred_calls)


def test_parallel_calls_in_separate_messages_are_joined_by_id(read):
    calls = [{"role": "assistant", "parts": [{"type": "tool_call", "id": n, "name": n}]} for n in "ab"]
    results = [
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": n, "result": n * 2}]} for n in "ba"
    ]
    step = read(CHAT | {"gen_ai.input.messages": json.dumps([OLD, *calls, *results])})
    assert [(echo.tool, echo.result) for echo in step.inferred_calls] == [
        ("b", digest("bb")),
        ("a", digest("aa")),
    ]


def test_messages_cut_anywhere_are_unknown(read):
    whole = json.dumps([OLD, *standard() * 2])
    for length in range(len(whole)):
        step = read(
            CHAT | {"gen_ai.input.messages": whole[:length], "gen_ai.output.messages": whole[:length]}
        )
        assert step == Step(steps.MODEL, flags=steps.CUT), whole[:length]


def test_lone_surrogates_and_nan_do_not_hide_a_message(read):
    step = read(CHAT | {"gen_ai.input.messages": json.dumps([OLD, *standard({"\ud83d": float("nan")})])})
    assert step.user_input == digest(QUESTION)
    assert step.inferred_calls[0].result


def test_the_reply_is_its_text_and_reasoning_but_not_its_calls(read):
    call = standard()[0]
    parts = [{"type": "reasoning", "content": "Hmm."}, *text("", REPLY)["parts"], *call["parts"]]
    said = [
        read(CHAT | {"gen_ai.output.messages": json.dumps([m])}).output
        for m in (call | {"parts": parts}, call)
    ]
    assert said == [digest(f"Hmm.\n{REPLY}"), digest("")]


def test_older_names_flattened_keys_and_events(read):
    flattened = {
        "llm.request.type": "chat", "gen_ai.usage.prompt_tokens": 9, "llm.usage.completion_tokens": 2,
        "gen_ai.prompt.0.role": "assistant", "gen_ai.prompt.0.tool_calls.0.id": "1",
        "gen_ai.prompt.0.tool_calls.0.name": "search",
        "gen_ai.prompt.0.tool_calls.0.arguments": json.dumps(ASKED),
        "gen_ai.prompt.1.role": "tool", "gen_ai.prompt.1.tool_call_id": "1", "gen_ai.prompt.1.content": FOUND,
        "gen_ai.prompt.2.role": "user", "gen_ai.prompt.2.content": QUESTION,
        "gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.content": REPLY,
    }  # fmt: skip
    usage = {"gen_ai.usage.prompt_tokens": 9, "gen_ai.usage.completion_tokens": 2}
    events = [
        ("gen_ai.assistant.message", {"tool_calls": json.dumps(SHAPES["openai"][0]["tool_calls"])}),
        ("gen_ai.tool.message", {"id": "1", "content": FOUND}),
        ("gen_ai.user.message", {"content": QUESTION}),
        ("gen_ai.choice", {"message": json.dumps({"content": REPLY})}),
    ]
    whole = {
        "gen_ai.prompt": json.dumps(SHAPES["openai"]),
        "gen_ai.completion": json.dumps([text("assistant", REPLY)]),
    }
    expected = Step(
        steps.MODEL,
        9,
        2,
        flags=steps.FOLLOW_UP,
        user_input=digest(QUESTION),
        output=digest(REPLY),
        inferred_calls=(ECHO,),
    )
    assert read(flattened) == read(usage, events=events) == read(usage | whole) == expected


def test_a_span_is_read_the_same_whatever_was_read_before_it():
    chance, keys = random.Random(1), ["gen_ai.agent.name", "gen_ai.tool.name", "gen_ai.request.model"]
    values = ["a", "b", "b(1)", "b(2)", "embed", "", 1, 1.0, True, ["a"], "x" * 300]
    kinds = ["chat", "execute_tool", "invoke_agent", "other"]
    spans = []
    for _ in range(1500):
        attributes = {key: chance.choice(values) for key in keys if chance.random() < 0.5}
        attributes["gen_ai.operation.name"] = chance.choice(kinds)
        attributes["gen_ai.conversation.id"] = chance.choice("xyz")
        spans.append(RawSpan(chance.choice(["span", "invoke_agent c", "execute_tool d"]), "app", attributes))
    forwards, backwards = Reader(Settings()), Reader(Settings())
    assert list(map(forwards.read, spans)) == list(map(backwards.read, spans[::-1]))[::-1]


@pytest.mark.parametrize(
    "labels",
    [
        {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"},
        {"gen_ai.operation.name": "execute_tool"},
        {"gen_ai.operation.name": "invoke_agent"},
        {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "server.address": "me:hunter2@host"},
    ],
)
def test_no_name_or_address_that_holds_text_outlives_its_span(labels):
    reader, name = Reader(Settings()), f'{labels["gen_ai.operation.name"]} search("hunter2")'
    texts = [name, *(value for value in labels.values() if "hunter2" in value)]
    references = list(map(sys.getrefcount, texts))
    assert reader.read(RawSpan(name, "app", labels))
    assert list(map(sys.getrefcount, texts)) == references


def test_flattened_messages_at_the_attribute_limit(read):
    def messages(indexes):
        return {"openinference.span.kind": "LLM"} | {
            f"llm.input_messages.{n}.message.{key}": value
            for n in indexes
            for key, value in {
                "role": ("assistant", "user")[n % 2],
                "content": f"message {'abcdef'[n]}",
            }.items()
        }

    reply = {"llm.output_messages.0.message.role": "assistant"}
    assert read(messages(range(6)) | reply).user_input == digest("message f")
    assert read(messages(range(3, 6)) | reply).user_input == digest("message f")  # The oldest were evicted.
    assert read(messages(range(4))).user_input is None  # The newest were dropped.


@pytest.mark.parametrize(
    ("scope", "wrap"),
    [
        ("app", json.dumps),
        ("app", lambda found: json.dumps({"result": found})),
        ("app", lambda found: {"content": [{"type": "text", "text": found}], "isError": False}),
        ("app", lambda found: json.dumps({"type": "tool", "data": {"content": found, "tool_call_id": "c7"}})),
        (
            "traceloop.tracer",
            lambda found: json.dumps(
                {
                    "kwargs": {"tags": ["step:4"]},
                    "output": {
                        "lc": 1,
                        "type": "constructor",
                        "kwargs": {"content": found, "tool_call_id": "c7"},
                    },
                }
            ),
        ),
    ],
)
def test_envelopes_come_off_a_result(read, scope, wrap):
    step = read(TOOL | {"gen_ai.tool.call.result": wrap(FOUND)}, scope=scope)
    assert (step.result, step.error) == (digest(FOUND), None)


def test_the_order_of_arguments_does_not_matter(read):
    one, other = (
        read(TOOL | {"gen_ai.tool.call.arguments": given}) for given in ('{"a":1,"b":2}', '{"b": 2, "a": 1}')
    )
    assert one == other


@pytest.mark.parametrize(
    ("result", "cut"),
    [
        ('{"rows": [1, 2', True),
        ('"some te', True),
        ("[File: a.py]", False),
        ("字" * 100, True),
        ("字" * 101, False),
        ("字" * 99 + "。", False),
    ],
    ids=["object", "string", "brackets", "round length", "other length", "full stop"],
)
def test_a_result_that_is_cut_short_is_flagged(read, result, cut):
    assert bool(read(TOOL | {"gen_ai.tool.call.result": result}).flags & steps.CUT) == cut


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ({"isError": True, "content": []}, True),
        ({"status": "error", "message": "no"}, True),
        ({"error": {"code": 7}}, True),
        ({"result": {"error": "no"}}, True),
        ({"content": [{"type": "text", "text": '{"status": "error"}'}]}, True),
        ({"error": None, "rows": 3}, False),
        ({"isError": False, "content": []}, False),
        ([{"status": "error"}, {"status": "ok"}], False),
    ],
)
def test_a_result_can_report_a_failure(read, result, failed):
    assert (read(TOOL | {"gen_ai.tool.call.result": json.dumps(result)}).error is not None) == failed


@pytest.mark.parametrize("respell", [str.title, str.upper, " {} \n".format])
@pytest.mark.parametrize(
    ("key", "value", "kind"),
    [
        ("gen_ai.operation.name", "chat", steps.MODEL),
        ("gen_ai.operation.name", "execute_tool", steps.TOOL),
        ("gen_ai.operation.name", "embeddings", steps.OTHER),
        ("openinference.span.kind", "AGENT", steps.AGENT),
        ("ai.operationId", "ai.toolCall", steps.TOOL),
    ],
)
def test_a_kind_may_be_recased_or_padded(respell, key, value, kind):
    attributes = {key: respell(value)}
    assert READER.read(RawSpan("span", "app", attributes)).kind == kind
    assert READER.role("span", "app", attributes).kind == kind


def test_an_object_is_ordinary_only_if_nothing_would_open_it(monkeypatch):
    source = inspect.getsource(envelopes) + inspect.getsource(payload)
    keys = sorted(set(re.findall(r'"(\w+)"', source)))
    values = ["error", "tool", True, [{"type": "text", "text": "a"}], {"url": "a", "messages": ["b"]}]
    objects = [{key: value} for key in keys for value in values]
    objects += [dict.fromkeys(pair, value) for pair in combinations(keys, 2) for value in values]
    payloads = payload.Payloads(list(envelopes.UNWRAPPERS.values()), ())
    quickly = list(map(payloads.open, objects))
    monkeypatch.setattr(payload, "_is_ordinary", lambda value: False)
    assert list(map(payloads.open, objects)) == quickly


def test_an_error_is_known_by_its_most_specific_text(read):
    typed, answered = TOOL | {"error.type": "Timeout"}, {"gen_ai.tool.call.result": "the result"}
    raised = [("exception", {"exception.message": "the message"})]
    assert read(typed | answered, error="status", events=raised).error == digest("the message")
    assert read(typed | answered, error="status").error == digest("the result")
    assert read(typed, error="status Traceback (most recent call last): ...").error == digest("status")
    assert read(typed).error == digest("Timeout")
    assert read(TOOL | {"error.type": "_OTHER"}, error="").error == digest("")
    assert read(TOOL, events=raised).error is None  # It was caught.


@pytest.mark.parametrize(
    "marks",
    [
        {"attributes": TOOL | {"error.type": "langgraph.errors.GraphInterrupt"}, "error": ""},
        {"attributes": TOOL, "error": "ParentCommand(Command(goto='other'))"},
        {"attributes": TOOL, "events": [("exception", {"exception.type": "langgraph.errors.NodeInterrupt"})]},
    ],
)
def test_control_flow_is_not_a_failure(read, marks):
    assert read(**marks) == Step(steps.TOOL, tool="search", flags=steps.CONTROL_FLOW)


@pytest.mark.parametrize(
    ("reasons", "flag"),
    [
        (("length",), steps.LENGTH_LIMIT),
        (["MAX_TOKENS"], steps.LENGTH_LIMIT),
        ('["length"]', steps.LENGTH_LIMIT),
        (("compaction",), steps.COMPACTED),
        (("stop", "tool_calls"), 0),
    ],
)
def test_finish_reasons(read, reasons, flag):
    assert read(CHAT | {"gen_ai.response.finish_reasons": reasons}).flags == flag


@pytest.mark.parametrize(
    "part",
    [
        {"type": "blob", "modality": "video", "mime_type": "video/mp4", "content": PICTURE},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}},
        {"type": "input_audio", "input_audio": {"data": PICTURE, "format": "wav"}},
        {"type": "image", "source": {"type": "base64", "data": PICTURE}, "cache_control": {}},
        {"type": "image", "mimeType": "image/png", "data": PICTURE},
        {"inline_data": {"mime_type": "image/png", "data": PICTURE}},
        {"image": {"format": "png", "source": {"bytes": PICTURE}}},
        {"type": "text", "text": f"data:image/png;base64,{PICTURE}"},
    ],
)
def test_a_medium_is_one_word_in_messages_and_in_results(read, part):
    heard = read(CHAT | {"gen_ai.input.messages": json.dumps([{"role": "user", "parts": [part]}])}).user_input
    result = read(TOOL | {"gen_ai.tool.call.result": json.dumps([part])}).result
    assert heard == result == digest(identity(PICTURE))


def test_media_differ_by_address_and_withheld_ones_are_unknown(read):
    def result(**block):
        return read(TOOL | {"gen_ai.tool.call.result": json.dumps([{"modality": "image", **block}])}).result

    first, second = (f"https://shots.example/{n * 8}-1111-4111-8111-111111111111.png" for n in "12")
    assert result(type="uri", uri=first) != result(type="uri", uri=second)
    assert result(type="blob") is None


def test_a_listing_of_files_is_text(read):
    listing = '[{"name":"a.py","size":3,"type":"file"}]'
    assert read(TOOL | {"gen_ai.tool.call.result": listing}).result == digest(listing)


@pytest.mark.parametrize(
    ("scope", "name", "attributes", "expected"),
    [
        (
            "app",
            "tools/call search",
            {"mcp.method.name": "tools/call"},
            Step(steps.TOOL, tool="search", flags=steps.MCP),
        ),
        ("app", "tools/list", {"mcp.method.name": "tools/list"}, Step(steps.OTHER)),
        (
            "app",
            "x",
            TOOL | {"gen_ai.tool.name": "transfer_to_b"},
            Step(steps.TOOL, tool="transfer_to_b", flags=steps.HANDOFF),
        ),
        ("gcp.vertex.agent", "execute_tool (merged)", TOOL, Step(steps.OTHER)),
        ("app", "embeddings small", {"gen_ai.request.model": "small"}, Step(steps.OTHER)),
        (
            "app",
            "x",
            CHAT | {"steadyspan.tree.node": 4, "steadyspan.tree.parent": "a"},
            Step(steps.MODEL, node="4", parent_node="a"),
        ),
        ("app", "GET /", {"http.request.method": "GET"}, None),
    ],
)
def test_kinds_of_span(read, scope, name, attributes, expected):
    assert read(attributes, scope=scope, name=name) == expected


@pytest.mark.parametrize(
    ("scope", "name", "parent", "kind", "agent"),
    [
        ("app", "invoke_agent planner", "", steps.AGENT, "planner"),
        ("openinference.instrumentation.smolagents", "planner.run", "", steps.AGENT, "planner"),
        ("openinference.instrumentation.openai_agents", "planner", "Agent workflow", steps.AGENT, "planner"),
        ("openinference.instrumentation.langchain", "summarise", "tools", steps.TOOL, None),
    ],
)
def test_an_open_span_with_no_attributes_is_known_by_names(scope, name, parent, kind, agent):
    role = READER.role(name, scope, {}, parent)
    assert (role.kind, role.agent) == (kind, agent)


WORDS = st.sampled_from([
    "role", "parts", "content", "type", "text", "assistant", "user", "tool", "tool_call", "tool_calls", "id",
    "tool_call_response", "messages", "update", "goto", "kwargs", "data", "error", "image", "result", "chat",
    "LLM", "TOOL", "execute_tool", "length", "", "\ud83d",
])  # fmt: skip
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | WORDS
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3)
)
VALUES = JSON | JSON.map(json.dumps) | st.binary(max_size=3)
SCOPES = st.sampled_from(["app", *(scope for table in built_in() for scope in table.scopes)])
ATTRIBUTES = st.dictionaries(st.sampled_from(sorted(READER.keys)), VALUES, max_size=12)


@given(SCOPES, st.sampled_from([CHAT, TOOL, {"openinference.span.kind": "LLM"}, {}]), ATTRIBUTES, ATTRIBUTES)
@example("app", TOOL, {"gen_ai.tool.call.result": "[" * 100_000, "gen_ai.tool.call.arguments": 10**5000}, {})
@example("app", CHAT, {"gen_ai.input.messages": '{"role":"assistant",' * 20_000 + "]"}, {})
def test_no_value_raises_or_costs_the_span_its_kind(scope, kind, attributes, event):
    attributes |= kind
    step = READER.read(RawSpan("span", scope, attributes, [("exception", event), ("gen_ai.choice", event)]))
    role = READER.role("span", scope, attributes)
    if kind in (CHAT, TOOL) and "openinference" not in scope:
        assert step.kind == role.kind == (steps.MODEL if kind is CHAT else steps.TOOL)


def test_a_span_reads_the_same_with_only_the_keys_that_the_reader_lists(data):
    with Inputs(sorted(data.glob("captures/*/retry_storm.jsonl.zst"))) as inputs:
        for span in inputs.spans():
            kept = {
                k: v for k, v in span.attributes.items() if k in READER.keys or k.startswith(READER.prefixes)
            }
            whole, pruned = (
                READER.read(RawSpan(span.name, span.scope, a, span.events, span.error))
                for a in (span.attributes, kept)
            )
            assert whole == pruned


@pytest.mark.parametrize("kind", ["chat", "execute_tool", "invoke_agent"])
def test_an_attribute_without_a_value_is_as_good_as_absent(kind):
    reader = Reader(Settings())
    values = {"gen_ai.operation.name": kind, "gen_ai.usage.prompt_tokens": 7}
    expected = reader.read(RawSpan(f"{kind} search", "", values))
    for key in reader.keys - values.keys():
        assert reader.read(RawSpan(f"{kind} search", "", {**values, key: None})) == expected, key
