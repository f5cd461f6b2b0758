"""Coding agents and libraries, in the shapes that they were seen to emit."""

import json

import pytest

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
