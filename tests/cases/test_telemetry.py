"""Spans that repeat, lose or garble things. The guard hears of each call once, from the agent's own loop."""

import random

import pytest
from opentelemetry import trace

from cases.stage import NO_CONTENT, played
from scripted import Agent, Call, ours, unseen, worst

pytestmark = played(["english-full-fresh"], NO_CONTENT)

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}


def usage(input_tokens, output_tokens):
    return {"gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.output_tokens": output_tokens}


def totals(run):
    return run["turns"], run["tokens.input"], run["tokens.output"]


def test_usage_that_the_agent_span_repeats_counts_once(stage):
    with stage.agent(attributes=usage(3000, 150)) as agent:
        stage.work(agent, 3, usage={"input_tokens": 1000, "output_tokens": 50})
    assert totals(stage.script.run) == (3, 3000, 150)


def test_usage_on_the_agent_span_counts_if_no_step_has_any(stage):
    stage.guard_cannot_know("tokens.input", "tokens.output", "signals", because="it takes usage only by turn")
    with stage.agent(attributes=usage(3000, 150)) as agent:
        stage.work(agent, 3, usage={})
    assert totals(stage.script.run) == (3, 3000, 150)


@pytest.mark.parametrize("shared", ["response id", "usage"])
def test_two_instrumentors_record_each_model_call(stage, shared):
    with stage.agent() as agent:
        for n in range(10):
            call = Call("run_sql", {"query": "select 1"}, error=stage.says.unavailable)
            response = {"gen_ai.response.id": f"response-{n}"} if shared == "response id" else {}
            with stage.script.span("chat gpt-4o", CHAT | response) as outer:
                inner = agent.think(calls=[call], attributes=response)
                if shared == "usage":
                    outer.set_attributes({key: inner.attributes[key] for key in usage(0, 0)})
            agent.finish(agent.begin(call), call)
    stage.adds_up(agent)
    assert (stage.script.run["state"], stage.script.run["pattern"]) == ("unstable", "retry_storm")


def test_model_calls_that_are_nested_by_mistake_are_separate_turns(stage):
    with stage.agent() as agent:
        for _ in range(3):
            outer = stage.script.start("chat gpt-4o", CHAT)
            with trace.use_span(outer):
                agent.think(stage.write.sentence())
            agent.think(stage.write.sentence(), span=outer)
    stage.adds_up(agent)
    stage.always_stable()


@pytest.mark.parametrize("server", ["in the process", "remote"])
def test_framework_client_and_server_spans_are_one_tool_call(stage, server):
    script, call = stage.script, Call("run_sql", {"query": "select 1"}, error=stage.says.unavailable)
    mcp = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "run_sql",
        "mcp.method.name": "tools/call",
    }
    with stage.agent() as agent:
        for _ in range(10):
            with agent.calling(call), script.span("tools/call run_sql", mcp, error=call.error) as client:
                caller = unseen(client.context.trace_id, client.context.span_id, is_remote=True)
                served = script.start("tools/call run_sql", mcp, caller if server == "remote" else client)
                script.end(served, error=call.error)
    assert script.run["pattern"] == "retry_storm"
    assert "10 times" in script.run["evidence"]


def test_steps_whose_parent_never_arrives_are_judged(stage):
    with trace.use_span(unseen(random.getrandbits(128), 0xDEF, is_remote=False)):
        agent = Agent(stage.script, stage.says.task, voice=stage.voice)
        for _ in range(10):
            agent.call("run_sql", {"query": "select 1"}, error=stage.says.unavailable)
    last = ours(agent.steps[-1])
    assert worst(agent.steps[:2]) == "stable"
    assert (last["state"], last["pattern"], last["turn"]) == ("unstable", "retry_storm", 10)
    assert not stage.script.runs


@pytest.mark.parametrize(
    ("given", "counted"), [("1200", 1200), (1200.0, 1200), (-5, 0), (10**12, 0), ("many", 0)], ids=repr
)
def test_token_counts_are_read_as_numbers_and_absurd_ones_are_unknown(stage, given, counted):
    with stage.agent() as agent:
        stage.work(agent, 3, usage={"input_tokens": given, "output_tokens": 50})
    stage.always_stable()
    assert totals(stage.script.run) == (3, 3 * counted, 150)
