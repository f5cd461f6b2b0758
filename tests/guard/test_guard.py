import asyncio
import json
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from guard.agents import fail, fresh, quiet, work
from steadyspan import Guard, Settings, SettingsError, Tripped


def test_a_healthy_agent_is_left_alone():
    guard = Guard(on_warning=pytest.fail)
    guard.record_user("Read the book.")
    work(guard, range(200))
    verdict = guard.verdict
    assert (verdict.pattern, verdict.turns, verdict.input_tokens) == ("healthy", 200, 200_000)
    assert (guard.state, guard.nudge(), guard.tokens_spent) == ("stable", None, 210_000)


def test_asking_a_colleague_the_same_thing_is_a_delegation_loop():
    guard, question, answer = Guard(), "How long did each export take?", "I have no way to see that."
    with pytest.raises(Tripped, match="delegation_loop"):
        for turn in range(7):
            guard.record_turn(100 + 30 * turn, 10, "", agent="analyst")
            guard.record_user(question, agent="researcher")
            guard.record_turn(50, 10, answer, agent="researcher")
            guard.record_tool("ask", {"question": question}, answer, agent="analyst")


def test_a_retry_storm_raises_with_a_verdict_that_can_be_printed_and_stored():
    guard = Guard()
    with pytest.raises(Tripped) as stopped:
        fail(guard, 10, agent="analyst")
    verdict = stopped.value.verdict
    assert verdict == guard.verdict == pickle.loads(pickle.dumps(stopped.value)).verdict
    assert (verdict.suspect.agent, verdict.suspect.tool, verdict.suspect.turn) == ("analyst", "run_sql", 1)
    assert verdict.nudge == (
        f"run_sql has failed {verdict.turns} times with the same error (the service is unavailable); "
        "try another way, or report that. (Automatic note from steadyspan.)"
    )
    assert str(stopped.value).startswith("unstable: retry_storm\n")
    assert json.loads(json.dumps(verdict.to_dict()))["pattern"] == "retry_storm"
    assert verdict.to_attributes()["steadyspan.suspect.tool"] == "run_sql"
    with pytest.raises(Tripped):  # Swallowing it does not disarm the guard.
        fail(guard)


def test_callbacks_hear_of_each_rise_once_and_an_agent_can_recover():
    heard = []
    guard = Guard(on_trip=heard.append, on_warning=heard.append)
    assert fail(guard, 20) == "unstable"
    assert [verdict.state for verdict in heard] == ["warning", "unstable"]
    assert work(guard, range(30)) == "stable"
    assert (guard.verdict.state, guard.verdict.recovered, guard.nudge()) == ("unstable", True, None)
    while len(heard) < 3:
        work(guard, [99])
    assert (heard[2].pattern, guard.verdict.pattern) == ("tool_loop", "retry_storm")


def test_tokens_alone_show_a_spiral():
    guard = Guard()
    with pytest.raises(Tripped, match="context_spiral"):
        for turn in range(12):
            guard.record_turn(input_tokens=1000 + 200 * 2**turn, output_tokens=50)


class McpResult(BaseModel):
    is_error: bool = Field(True, alias="isError")
    content: list = Field([{"type": "text", "text": "no seats"}])


@pytest.mark.parametrize(
    "outcome",
    [
        lambda: {"result": {"isError": True, "content": [{"type": "text", "text": "no seats"}]}},
        lambda: {"result": '{"status": "error", "detail": "no seats"}'},
        lambda: {"result": McpResult()},
        lambda: {"error": TimeoutError(f"request {uuid.uuid4()} took too long")},
        lambda: {"error": "no seats"},
        lambda: {"error": True},
    ],
)
def test_every_way_of_failing_is_a_retry_storm(outcome):
    guard = Guard()
    with pytest.raises(Tripped, match="retry_storm"):
        for _ in range(10):
            guard.record_tool("book", ["JFK", 2], **outcome())


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda n: ({"a": 1, "b": 2} if n % 2 else '{"b": 2, "a": 1}', fresh(0)), "tool_loop"),
        (lambda n: ('{"path": "a", "rows": [1, ', '{"rows": ["' + fresh(0)), "healthy"),  # Cut short.
        (lambda n: ({}, [{"type": "image", "mimeType": "image/png", "data": "QUJD" * 200}]), "tool_loop"),
        (lambda n: ({}, [{"type": "image", "mimeType": "image/png", "data": f"QUJD{n}" * 200}]), "healthy"),
        (lambda n: (object, {1: b"\xff", "\ud800": {n}}), "healthy"),
    ],
)
def test_payloads_are_read_as_on_spans(call, pattern):
    guard = quiet()
    for number in range(12):
        guard.record_turn(1000, 50)
        guard.record_tool("look", *call(number))
    assert guard.verdict.pattern == pattern


def test_slow_polling_is_not_a_loop():
    guard = Guard()
    for poll in range(12):
        guard.record_turn(1000, 50, at=120 * poll)
        guard.record_tool("look", {"name": "export"}, fresh(0), at=120 * poll + 1)
    assert guard.verdict.state != "unstable"


def test_the_prompt_alone_shows_tool_results_and_a_nudge_in_it_is_not_progress():
    guard, messages = Guard(), [{"role": "user", "content": "Count the orders."}]
    with pytest.raises(Tripped, match="retry_storm"):
        for turn in range(11):
            guard.record_turn(1000, 50, messages=messages)
            call = {"id": str(turn), "function": {"name": "run_sql", "arguments": "{}"}}
            messages += [
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": str(turn), "content": '{"error": "refused"}'},
            ]
            if nudge := guard.nudge():
                messages.append({"role": "user", "content": nudge})
    assert messages[-1]["role"] == "user"


def test_agents_that_take_turns_are_judged_apart():
    guard = quiet()
    for page in range(12):
        assert work(guard, [page], agent="reader") == "stable"
        state = fail(guard, agent="analyst")
    assert (state, guard.verdict.suspect.agent, guard.verdict.turns) == ("unstable", "analyst", 24)
    assert guard.nudge("analyst") and guard.nudge("reader") is guard.nudge("nobody") is None


def test_invocations_on_new_tasks_start_afresh_and_are_all_counted():
    guard = Guard(on_warning=pytest.fail)
    for item in range(300):
        guard.new_invocation()
        guard.record_user(f"Handle item {item}")
        fail(guard, 2, agent="worker" if item < 100 else f"worker {item}")
    assert guard.verdict.turns == 600


def test_budgets():
    with pytest.raises(Tripped, match="budget_exhaustion") as stopped:
        work(Guard(token_budget=5250), range(10))
    assert stopped.value.verdict.turns == 6

    guard = Guard(agents={"intern": {"token_budget": 2000}})
    work(guard, range(5), agent="lead")
    with pytest.raises(Tripped, match="budget_exhaustion"):
        work(guard, range(2), agent="intern")

    guard = Guard(cost_budget=2.5, prices={"ours": {"input": 10, "output": 0, "cache_read": 0}})
    for branch in (guard, guard.fork()):
        branch.record_turn(300_000, 10, model="ours", cache_read_tokens=200_000)
    with pytest.raises(Tripped, match=r"budget of \$2.5 ran out with \$3 spent"):
        guard.record_turn(100_000, 10, model="ours")
    assert guard.dollars_spent == 3


@pytest.mark.parametrize(("model", "cause"), [(None, "`model=`"), ("unheard-of", "price for 'unheard-of'")])
def test_a_cost_budget_that_cannot_be_kept_says_so(model, cause):
    with pytest.raises(SettingsError, match=cause):
        Guard(cost_budget=1).record_turn(1000, 50, model=model)


@pytest.mark.parametrize("count", [None, 0, -5, 10**12, 2**70, float("nan"), float("inf"), True, "many"])
def test_impossible_token_counts_are_unknown(count):
    guard = Guard(token_budget=5000)
    guard.record_turn("1200", 80.0)
    guard.record_turn(count, count, cache_read_tokens=count)
    assert (guard.verdict.turns, guard.tokens_spent, guard.state) == (2, 1280, "stable")


@given(st.lists(st.tuples(st.integers(0, 200_000), st.integers(0, 5000), st.sampled_from([None, "a", "b"]))))
def test_the_quick_path_and_the_general_one_agree(turns):
    quick, general = quiet(token_budget=10**6), quiet(token_budget=10**6)
    for read, written, agent in turns:
        assert quick.record_turn(read, written, agent=agent) == general.record_turn(
            str(read), written, agent=agent
        )
    assert quick.verdict == general.verdict


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: Guard(200_000), TypeError, "token_budget="),
        (lambda: Guard(Settings(), token_budget=5), TypeError, "either"),
        (lambda: Guard(token_budget=-1), SettingsError, "token_budget"),
        (lambda: Guard(budget=5), SettingsError, "budget"),
        (lambda: Guard(on_trip="stop"), TypeError, "on_trip"),
        (lambda: Guard(on_warning=asyncio.sleep), TypeError, "on_warning"),
        (lambda: Guard().record_turn({"prompt_tokens": 5}), TypeError, "input_tokens must be a number"),
        (lambda: Guard().record_turn(text=5), TypeError, "text must be"),
        (lambda: Guard().record_turn(5, 5, agent=5), TypeError, "agent must be"),
        (lambda: Guard().record_turn(5, 5, at=1.7e18), ValueError, "at must be in seconds"),
        (lambda: Guard().record_turn(messages="hello"), TypeError, "messages must be"),
        (lambda: Guard().record_tool(print), TypeError, "name must be"),
        (lambda: Guard().record_tool("a", error={}), TypeError, "error must be"),
        (lambda: Guard().record_user(None), TypeError, "text must be"),
        (lambda: Guard()(lambda: (yield)), TypeError, "generator"),
        (Guard.current, LookupError, "no guard is active"),
    ],
)
def test_mistakes_get_clear_errors(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_blocks_nest_and_let_the_trip_out():
    with Guard() as outer:
        with pytest.raises(Tripped), Guard():
            fail(Guard.current(), 10)
        assert Guard.current() is outer and not outer.verdict.turns


def test_a_decorator_gives_each_call_its_own_guard():
    @Guard(token_budget=4000)
    def agent(pages):
        work(Guard.current(), range(pages))
        return Guard.current().verdict.turns

    @Guard(token_budget=4000)
    async def async_agent(pages):
        for page in range(pages):
            await asyncio.sleep(0)
            work(Guard.current(), [page])
        return Guard.current().verdict.turns

    async def together():
        async with Guard() as outer:
            results = await asyncio.gather(*map(async_agent, [3, 9, 2]), return_exceptions=True)
            assert Guard.current() is outer
            return results

    assert [agent(3), agent(3)] == [3, 3]
    first, second, third = asyncio.run(together())
    assert (first, second.verdict.pattern, third) == (3, "budget_exhaustion", 2)


def test_threads_lose_no_step():
    guard = quiet()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: work(guard, range(200 * n, 200 * n + 200), agent=f"agent {n}"), range(8)))
    assert (guard.verdict.turns, guard.tokens_spent, guard.verdict.pattern) == (1600, 1600 * 1050, "healthy")


def test_a_branch_inherits_its_path_and_trips_alone():
    root = Guard()
    fail(root, 3)
    stuck, healthy = root.fork(), root.fork()
    with pytest.raises(Tripped) as stopped:
        fail(stuck, 10)
    with pytest.raises(Tripped) as unforked:
        fail(Guard(), 10)
    assert stopped.value.verdict == unforked.value.verdict
    assert work(healthy, range(20)) == "stable"
    assert (root.verdict.turns, healthy.verdict.turns) == (3, 23)


def test_a_branch_recovers_alone_with_every_agents_history():
    root = quiet()
    fail(root, 10, agent="analyst")
    work(root, [0], agent="reader")
    branch = root.fork()
    work(branch, range(1, 30), agent="analyst")
    assert branch.verdict.recovered and not root.verdict.recovered
    assert root.nudge("analyst")


def test_siblings_that_try_the_same_thing_are_not_a_loop_but_share_the_budget():
    root = Guard(token_budget=50 * 1050, on_warning=pytest.fail)
    for _ in range(50):
        fail(root.fork())
    with pytest.raises(Tripped, match="budget_exhaustion"):
        root.fork().record_turn(1, 1)
    assert (root.verdict.turns, root.tokens_spent) == (0, 50 * 1050 + 2)


def test_no_text_reaches_the_verdict():
    guard = quiet()
    guard.record_user("hunter2")
    for _ in range(10):
        guard.record_turn(1000, 50, "hunter2 is the password")
        guard.record_tool("log_in", "hunter2", "hunter2", error=ValueError("hunter2"))
    assert guard.state == "unstable" and "hunter2" not in repr(guard.verdict)


def test_a_price_follows_the_provider():
    def cost(provider):
        guard = Guard(cost_budget=100)
        guard.record_turn(100_000, 1000, model="openai/gpt-oss-120b", provider=provider)
        return guard.dollars_spent

    assert 0 < cost("groq") != cost("openrouter") > 0


def test_a_reply_in_several_messages_names_all_of_its_calls():
    def call(name):
        return {
            "role": "assistant",
            "tool_calls": [{"id": name, "function": {"name": name, "arguments": "{}"}}],
        }

    guard, messages = Guard(on_trip=id), [{"role": "user", "content": "Count the orders."}]
    for _ in range(12):
        guard.record_turn(1200, 80, messages=messages)
        messages += [
            call("run_sql"),
            call("note"),
            {"role": "tool", "tool_call_id": "run_sql", "content": '{"error": "connection refused"}'},
            {"role": "tool", "tool_call_id": "note", "content": "noted"},
        ]
    assert guard.verdict.suspect.tool == "run_sql"
