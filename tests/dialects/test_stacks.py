"""Coding agents and libraries, in the shapes that they were seen to emit."""

import json

import pytest
from opentelemetry.trace import StatusCode

from steadyspan.dialects.step import AGENT, MODEL, OTHER
from steadyspan.kernels.text import digest

USAGE = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}


def test_a_span_with_usage_is_a_model_call_whatever_it_calls_its_operation(app):
    with app.tracer.start_as_current_span("job"):
        for _ in range(3):
            with app.span("call_llm", USAGE):
                pass
    assert (app.run["turns"], app.run["tokens.input"]) == (3, 300)


@pytest.mark.parametrize("inside", ["step", "invoke_agent"])
def test_an_unknown_operation_that_sums_up_the_calls_in_it_is_no_call(app, inside):
    with app.span("run_team", {"gen_ai.usage.input_tokens": 200, "gen_ai.usage.output_tokens": 20}):
        for _ in range(2):
            with app.span(inside), app.chat():
                pass
    assert (app.run["turns"], app.run["tokens.input"]) == (2, 200)


@pytest.mark.parametrize("operation", ["embeddings", "embed_many", "invoke_workflow", "generate_image"])
def test_other_operations_with_usage_are_not_turns(read, operation):
    assert read({"gen_ai.operation.name": operation, **USAGE}, name=operation).kind == OTHER


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        ("amazon.titan-embed-text-v2:0", OTHER),
        ("amazon.titan-image-generator-v2:0", OTHER),
        ("text-embedding-3-small", OTHER),
        ("Qwen/Qwen3-Embedding-8B", OTHER),
        ("stability.sd3-5-large-v1:0", OTHER),
        ("cohere.rerank-v3-5:0", OTHER),
        ("gpt-4o", MODEL),
        ("embedded-assistant", MODEL),
        ("watts-chat", MODEL),
    ],
)
@pytest.mark.parametrize("marked", [{}, {"gen_ai.operation.name": "text_completion"}])
def test_a_call_of_a_model_for_embeddings_or_images_is_not_a_turn(read, marked, model, kind):
    assert read({"gen_ai.request.model": model, **marked}, name="InvokeModel").kind == kind


def observation(kind, **fields):
    return {f"langfuse.observation.{key}": value for key, value in ({"type": kind} | fields).items()}


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 30}},
        {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 30}},
        {"input_tokens": 70, "output_tokens": 10, "cache_read_input_tokens": 30},
        {"input": 70, "input_cache_read": 30, "output": 4, "output_reasoning": 6, "total": 110},
    ],
)
def test_langfuse_usage_in_each_of_its_shapes(read, usage):
    step = read(observation("generation", usage_details=json.dumps(usage)))
    assert (step.input_tokens, step.cache_read_tokens, step.output_tokens) == (100, 30, 10)


ASKED = [{"role": "user", "content": "Count the orders"}]


@pytest.mark.parametrize(
    "given",
    [
        ASKED,
        {"tools": [], "messages": ASKED},
        {"input": ASKED},
        {"input": "Count the orders"},
        {"args": [], "kwargs": {"messages": ASKED}},
    ],
)
@pytest.mark.parametrize("reply", ["Seven.", '{"role": "assistant", "content": "Seven."}'])
def test_langfuse_messages_in_each_of_their_shapes(read, given, reply):
    step = read(observation("generation", input=json.dumps(given), output=reply))
    assert (step.user_input, step.output) == (digest("Count the orders"), digest("Seven."))


def test_a_langfuse_observation_fails_by_its_level(read):
    step = read(observation("tool", level="ERROR", status_message="Permission denied"), name="save")
    assert (step.tool, step.cause) == ("save", "permission")


def test_mlflow_values_lose_their_quotes(read):
    values = {"spanType": "CHAT_MODEL", "llm.model": "gpt-4o", "chat.tokenUsage": {"input_tokens": 9}}
    step = read({f"mlflow.{key}": json.dumps(value) for key, value in values.items()})
    assert (step.kind, step.model, step.input_tokens) == (MODEL, "gpt-4o", 9)
    agent = read({"mlflow.spanType": '"AGENT"'}, name="analyst")
    assert (agent.kind, agent.agent) == (AGENT, "analyst")


def end(app, scope, name, attributes, start, stop, events=(), error=None):
    """One span under the current one, with its times in seconds."""
    span = app.provider.get_tracer(scope).start_span(name, attributes=attributes, start_time=int(start * 1e9))
    for event in events:
        span.add_event(*event)
    if error is not None:
        span.set_status(StatusCode.ERROR, error)
    span.end(int(stop * 1e9))


def messages(role, *parts):
    return json.dumps([{"role": role, "parts": list(parts)}])


def chat(**more):
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", **USAGE} | {
        f"gen_ai.{key.replace('_', '.')}": value for key, value in more.items()
    }


def suspect(run):
    return run["state"], run["pattern"], run.get("suspect.tool")


CLAUDE = "com.anthropic.claude_code.tracing"


def claude_code(app, tool, phase, attributes=None, events=(), error=None):
    with app.span("invoke_agent"):
        for turn in range(1, 11):
            end(app, CLAUDE, "claude_code.llm_request", chat(), turn, turn + 0.5)
            call = {"tool_name": tool, "gen_ai.tool.call.id": f"call {turn}"}
            own = call | {"gen_ai.operation.name": "execute_tool"} | (attributes or {})
            with app.provider.get_tracer(CLAUDE).start_as_current_span(
                "claude_code.tool", attributes=own
            ) as span:
                end(app, CLAUDE, phase[0], call | phase[1], turn + 0.6, turn + 0.7, error=error)
                for event in events:
                    span.add_event(*event)


@pytest.mark.parametrize(
    ("phase", "error", "cause"),
    [
        (("claude_code.tool.execution", {"success": False}), "connection refused", "unavailable"),
        (("claude_code.tool.execution", {"success": False, "error": "ShellError"}), "ShellError", "other"),
        (("claude_code.tool.blocked_on_user", {"decision": "reject"}), None, "permission"),
    ],
)
def test_a_claude_code_call_fails_in_the_span_of_one_of_its_phases(app, phase, error, cause):
    claude_code(app, "mcp__db__sql", phase, error=error)
    assert suspect(app.run) == ("unstable", "retry_storm", "mcp__db__sql")
    causes = [(span.name, span.attributes.get("steadyspan.error.cause")) for span in app.spans]
    assert [pair for pair in causes if pair[0].startswith("claude") and pair[1]] == [
        ("claude_code.tool", cause)
    ] * 10


def test_a_claude_code_result_is_in_an_event(app):
    output = (
        "tool.output",
        {"content": "Flooding closed the ring road for six hours, so two vans turned back."},
    )
    claude_code(app, "Read", ("claude_code.tool.execution", {"success": True}), {"file_path": "/a"}, [output])
    assert suspect(app.run) == ("unstable", "tool_loop", "Read")


def test_claude_code_tokens_without_the_standard_keys(read):
    counts = {"input_tokens": 70, "cache_read_tokens": 20, "cache_creation_tokens": 10, "output_tokens": 5}
    step = read({"gen_ai.request.model": "m", **counts}, scope=CLAUDE)
    assert (step.kind, step.input_tokens, step.cache_read_tokens, step.output_tokens) == (MODEL, 100, 20, 5)


def gemini_request(app, start, history):
    """Six turns, each of which is two traces. Every command's output ends with a new process id."""
    session = {"gen_ai.conversation.id": "session", "gen_ai.agent.name": "gemini-cli"}
    history.append({"role": "user", "parts": [{"text": f"Count the orders of day {start}"}]})
    for turn in range(start, start + 6):
        reply = {
            "role": "model",
            "parts": [{"functionCall": {"name": "shell", "args": {"command": "cat a"}}}],
        }
        exchange = {
            "gen_ai.input.messages": json.dumps(history),
            "gen_ai.output.messages": json.dumps([reply]),
        }
        end(
            app,
            "gemini-cli",
            "llm_call",
            session | exchange | {"gen_ai.operation.name": "llm_call"},
            turn,
            turn + 0.5,
        )
        output = f"Output: Flooding closed the ring road for six hours.\nProcess Group PGID: {turn}"
        parts = [{"functionResponse": {"name": "shell", "response": {"output": output}}}]
        call = {
            "gen_ai.operation.name": "tool_call",
            "gen_ai.tool.name": "shell",
            "gen_ai.input.messages": json.dumps({"callId": turn, "args": {"command": "cat a"}}),
            "gen_ai.output.messages": json.dumps({"status": "success", "response": {"responseParts": parts}}),
        }
        with app.span("schedule_tool_calls", session):
            end(app, "gemini-cli", "tool_call", session | call, turn + 0.6, turn + 0.7)
        history += reply, {"role": "user", "parts": parts}
    history.append({"role": "model", "parts": [{"text": "Seven."}]})


def test_each_request_to_gemini_cli_is_one_run_over_many_traces(app):
    history = []
    gemini_request(app, 1, history)
    gemini_request(app, 11, history)
    roots = [span.attributes for span in app.spans if span.name == "schedule_tool_calls"]
    assert [root["steadyspan.turns"] for root in roots] == [1, 2, 3, 4, 5, 6] * 2
    assert (roots[-1]["steadyspan.pattern"], roots[-1]["steadyspan.suspect.tool"]) == ("tool_loop", "shell")


@pytest.mark.parametrize("history", [None, '[{"role":"user","parts":[{"text":"Cut at its lim'])
def test_gemini_clis_prompt_ids_part_requests_whose_messages_do_not_show(app, history):
    call = {"gen_ai.operation.name": "llm_call", "gen_ai.conversation.id": "session"}
    call |= {"gen_ai.input.messages": history} if history else {}
    prompts = ["summary", "s########0", "s########0", "helper#1", "s########0", "s########1", "s########1"]
    for turn, prompt in enumerate(prompts, 1):
        end(app, "gemini-cli", "llm_call", call | {"gen_ai.prompt.name": prompt}, turn, turn + 0.5)
    assert [span.attributes["steadyspan.turns"] for span in app.spans] == [1, 2, 3, 4, 5, 1, 2]


def test_a_request_to_gemini_cli_stays_one_run_when_it_prompts_the_model_itself(app):
    call = {"gen_ai.operation.name": "llm_call", "gen_ai.conversation.id": "session"}
    history = [{"role": role, "parts": [{"text": "Please go on."}]} for role in ("user", "model", "user")]
    call |= {"gen_ai.prompt.name": "s########0", "gen_ai.input.messages": json.dumps(history)}
    for turn in range(1, 4):
        end(app, "gemini-cli", "llm_call", call, turn, turn + 0.5)
    assert app.spans[-1].attributes["steadyspan.turns"] == 3


@pytest.mark.parametrize("output", ["ok", "a line of the file\n" * 100])
def test_copilots_shell_id_is_no_part_of_a_result(read, output):
    def result(shell, code):
        text = f"{output}\n<shellId: {shell} completed with exit code {code}>"
        return read(
            {"gen_ai.tool.name": "bash", "gen_ai.tool.call.result": text}, scope="github.copilot"
        ).result

    assert result(1, 0) == result(2, 0) != result(2, 1)


def test_an_opencode_command_fails_by_the_code_in_its_metadata(read):
    result = json.dumps({"title": "make", "metadata": {"exit": 2}, "output": "No rule for it"})
    call = {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "bash", "ai.toolCall.result": result}
    step = read(call, scope="opencode")
    assert (step.has_failed(), step.result) == (True, digest("No rule for it"))


@pytest.mark.parametrize(
    ("spans", "turns"),
    [
        ([("sdk", "a", 2, 3), ("wrapper", "a", 1, 4)], 1),
        ([("app", "a", 2, 3), ("app", "a", 1, 4)], 1),
        ([("sdk", "a", 2, 3), ("wrapper", None, 1, 4)], 1),
        ([("sdk", "a", 2, 3), ("sdk", "b", 2, 4), ("wrapper", "a", 1, 5), ("wrapper", "b", 1, 6)], 2),
        ([("sdk", "a", 2, 3), ("wrapper", "b", 1, 4)], 2),
        ([("sdk", None, 2, 3), ("sdk", None, 1, 4)], 2),
        ([("sdk", "cached", 1, 2), ("sdk", "cached", 3, 4)], 2),
    ],
)
def test_spans_side_by_side_count_once_if_they_record_one_call(app, spans, turns):
    with app.span("invoke_agent"):
        for scope, response, start, stop in spans:
            end(app, scope, "chat", chat(response_id=response) if response else chat(), start, stop)
    assert (app.run["turns"], app.run["tokens.input"]) == (turns, 100 * turns)


def responses(app, names, result, second_span=False, tool="send"):
    """The server keeps the history, so each input is only the last call's result."""
    given = messages("user", {"type": "text", "content": "Send the invoices"})
    with app.span("invoke_agent"):
        for turn, name in enumerate(names, 1):
            call = {
                "type": "tool_call",
                "id": f"call {turn}",
                "name": tool.format(name),
                "arguments": {"to": name},
            }
            if second_span:
                end(app, "sdk", "chat", chat(), turn + 0.1, turn + 0.4)
            end(
                app,
                "app",
                "chat",
                chat(input_messages=given, output_messages=messages("assistant", call)),
                turn,
                turn + 0.5,
            )
            given = messages("tool", {"type": "tool_call_response", "id": call["id"], "response": result})


@pytest.mark.parametrize("second_span", [False, True])
def test_a_result_that_comes_without_its_call_is_joined_to_the_last_reply(app, second_span):
    responses(app, ["ana"] * 11, "Error: connection refused", second_span)
    assert suspect(app.run) == ("unstable", "retry_storm", "send")
    assert "10 times" in app.run["evidence"]


def test_chained_calls_of_different_tools_that_fail_once_are_no_storm(app):
    responses(app, "abcdefghi", "Error: connection refused", tool="tool_{}")
    assert app.run["pattern"] != "retry_storm"


def test_chained_calls_with_other_arguments_are_no_loop(app):
    responses(app, [letter * 5 for letter in "abcdefghijklmnopqrst"], '{"ok": true}')
    assert app.run["state"] == "stable"


def test_a_call_that_ends_while_its_turn_is_streamed_counts_once(app):
    history = [{"role": "user", "content": "Send it"}]
    with app.span("invoke_agent"):
        for turn in range(1, 10):
            if turn < 9:
                call = {"gen_ai.tool.name": "send", "gen_ai.tool.call.result": "Error: refused"}
                end(app, "app", "send", call, turn + 0.2, turn + 0.3)
            sent = chat(input_messages=json.dumps(history), output_messages=messages("assistant"))
            end(app, "app", "chat", sent | {"gen_ai.usage.input_tokens": 100 + turn}, turn, turn + 0.5)
            history += (
                {"role": "assistant", "tool_calls": [{"id": "call", "name": "send"}]},
                {"role": "tool", "tool_call_id": "call", "content": "Error: refused"},
            )
    assert "8 times" in app.run["evidence"]


def test_an_agent_span_without_a_name_takes_that_of_the_one_around_it(app):
    with app.span("invoke_agent", {"gen_ai.agent.name": "analyst"}):
        responses(app, ["ana"] * 11, "Error: connection refused")
    assert app.run["suspect.agent"] == "analyst"


@pytest.mark.parametrize(("name", "is_partial"), [("handle_request", True), ("litellm_request", False)])
@pytest.mark.parametrize("operation", ["chat", "acompletion"])
def test_a_span_that_litellm_wrote_on_makes_its_run_partial(app, operation, name, is_partial):
    with app.span(operation, USAGE | {"litellm.call_id": "1"}, name):
        pass
    assert (app.run["turns"], "partial" in app.run["signals"]) == (1, is_partial)


def test_llamaindex_building_a_request_is_no_call(read):
    def kind(name):
        return read(
            {"openinference.span.kind": "LLM"}, name=name, scope="openinference.instrumentation.llama_index"
        ).kind

    assert (kind("OpenAI._prepare_chat_with_tools"), kind("OpenAI.achat")) == (OTHER, MODEL)
