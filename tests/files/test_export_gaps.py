"""What exports lose, and what real traces in them have, does not change a verdict."""

import itertools

import pytest

from steadyspan.inputs import otlp_writer
from steadyspan.inputs.raw import RawSpan

_ids = itertools.count(1)


def span(parent, start, end, scope="", remote=False, **attributes):
    values = {key.replace("__", "."): value for key, value in attributes.items()}
    made = RawSpan("span", scope, values, trace_id=b"t" * 16, span_id=next(_ids), remote=remote)
    made.parent_id, made.start_ns, made.end_ns = parent.span_id if parent else 0, start * 10**9, end * 10**9
    return made


def step(operation, *place, **more):
    return span(*place, gen_ai__operation__name=operation, **more)


@pytest.fixture
def runs(report):
    return lambda *spans: report(stdin=otlp_writer.request(spans))["runs"]


@pytest.mark.parametrize(("start", "count"), [(2, 1), (20, 2)])
def test_a_service_whose_caller_is_missing_joins_the_root_that_it_ran_under(start, count, runs):
    root, missing = step("invoke_agent", None, 1, 10), span(None, 0, 0)
    served = span(missing, start, start + 3, remote=True)
    assert len(runs(root, served, step("chat", served, start + 1, start + 2))) == count


def test_a_call_counts_once_though_the_clients_span_is_outside_the_frameworks_tree(runs):
    root, usage = span(None, 1, 10), {"gen_ai__usage__input_tokens": 50}
    chain = span(root, 2, 9)
    (run,) = runs(
        root,
        chain,
        step("chat", chain, 3, 8, "framework", **usage),
        step("chat", root, 4, 7, "client", **usage),
    )
    assert (run["turns"], run["input_tokens"]) == (1, 50)


@pytest.mark.parametrize(("seconds", "pattern"), [(1, "tool_loop"), (20, "healthy")])
def test_calls_at_once_are_no_loop_even_before_a_model_call_has_ended(seconds, pattern, runs):
    root = step("invoke_agent", None, 1, 50)
    call = {
        "gen_ai__tool__name": "list",
        "gen_ai__tool__call__arguments": "a",
        "gen_ai__tool__call__result": "b",
    }
    calls = [step("execute_tool", root, n, n + seconds, **call) for n in range(2, 10)]
    assert runs(root, *calls)[0]["pattern"] == pattern


def test_a_dialect_is_told_from_its_keys_where_the_scope_is_lost(runs):
    root = step("invoke_agent", None, 1, 50)
    call = {"gcp__vertex__agent__tool_call_args": "a", "gcp__vertex__agent__tool_response": "b"}
    calls = [step("execute_tool", root, n, n + 1, **call) for n in range(2, 10)]
    assert runs(root, *calls)[0]["pattern"] == "tool_loop"
