"""Each step goes to the right agent's sequence however spans are arranged."""

import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace

from cases.stage import NO_CONTENT, played
from scripted import Agent, Call, ours, unseen, worst

pytestmark = played(["english-full-fresh", "chinese-tools-silent"], NO_CONTENT)


def turns(agent):
    return [ours(step)["turn"] for step in agent.models]


def counts_from_one(*agents):
    return all(turns(agent) == list(range(1, len(agent.models) + 1)) for agent in agents)


def fail(stage, agent, times=1):
    for _ in range(times):
        agent.call("run_sql", {"query": "select 1"}, error=stage.says.unavailable)


def test_a_stuck_helper_is_blamed_and_its_manager_is_not(stage):
    with stage.agent("manager") as manager:
        stage.work(manager, 2)
        job = Call("ask_analyst", {"task": stage.write.sentence()}, stage.write.prose(3))
        with manager.calling(job), stage.agent("analyst") as analyst:
            fail(stage, analyst, 10)
        stage.work(manager, 2)
    stage.adds_up(manager, analyst)
    assert counts_from_one(manager, analyst)
    assert worst(manager.steps) == "stable"
    assert (ours(analyst.span)["scope"], ours(analyst.span)["state"]) == ("agent", "unstable")
    assert ours(analyst.span)["turns"] == 10
    run = stage.script.run
    assert (run["pattern"], run["suspect.agent"], run["suspect.tool"]) == (
        "retry_storm",
        "analyst",
        "run_sql",
    )
    assert 0 < run["tokens.wasted"] <= analyst.tokens()


def test_a_helpers_progress_does_not_hide_its_managers_storm(stage):
    helpers = []
    with stage.agent("manager") as manager:
        for _ in range(10):
            fail(stage, manager)
            with stage.agent("reader", stage.says.task + stage.write.prose(2)) as helper:
                stage.work(helper, 3)
            helpers.append(helper)
    stage.adds_up(manager, *helpers)
    assert counts_from_one(manager, *helpers)
    assert {ours(helper.span)["state"] for helper in helpers} == {"stable"}
    assert (stage.script.run["state"], stage.script.run["suspect.agent"]) == ("unstable", "manager")


@pytest.mark.parametrize("then", ["a retry works", "another tool works", "it answers unaided"])
@pytest.mark.parametrize("handed", ["in a tool call", "between turns"])
def test_a_planner_hands_a_worker_twelve_items_and_each_has_one_failed_call(stage, handed, then):
    workers = []

    def work_on(item):
        with stage.agent("worker", item) as worker:
            worker.call("look_up", {"name": item}, error=stage.says.unavailable)
            if then != "it answers unaided":
                tool = "read_archive" if then == "another tool works" else "look_up"
                worker.call(tool, {"name": item}, stage.write.prose(4))
            worker.think(stage.write.prose(2))
        workers.append(worker)

    with stage.agent("planner") as planner:
        for _ in range(12):
            item = stage.write.sentence()
            if handed == "in a tool call":
                with planner.calling(Call("ask_worker", {"item": item}, stage.write.prose(2))):
                    work_on(item)
            else:
                planner.think(item)
                work_on(item)
    stage.adds_up(planner, *workers)
    assert counts_from_one(planner, *workers)
    stage.always_stable()


def test_a_workers_items_differ_only_in_a_number_after_id(stage):
    rules, workers = stage.write.prose(8), []
    with stage.script.span("consume queue"):
        for n in range(20):
            with stage.agent("triage", f"{stage.says.task} id {70000 + n}") as worker:
                worker.call("get_rules", {}, rules)
                worker.think(stage.says.done)
            workers.append(worker)
    stage.adds_up(*workers)
    assert counts_from_one(*workers)
    stage.always_stable()


def test_an_agent_that_calls_itself_has_a_sequence_at_each_depth(stage):
    agents = []

    def solve(depth):
        with stage.agent("solver", stage.says.task + stage.write.prose(2)) as agent:
            agents.append(agent)
            stage.work(agent, 2)
            if depth:
                with agent.calling(Call("solve", {"part": stage.write.sentence()}, stage.write.prose(3))):
                    solve(depth - 1)
            stage.work(agent, 1)

    solve(5)
    stage.adds_up(*agents)
    assert counts_from_one(*agents)
    stage.never_unstable()


def test_an_agent_that_speaks_again_after_a_handoff_continues_its_sequence(stage):
    agents = []
    with stage.script.span("conversation"):
        for name, following in ("triage", "billing"), ("billing", "triage"), ("triage", None):
            with stage.agent(name) as agent:
                if agents:
                    agent.history, agent.context = agents[-1].history, agents[-1].context
                stage.work(agent, 2)
                agent.call(f"transfer_to_{following}", {}, "") if following else agent.think()
            agents.append(agent)
    stage.adds_up(*agents)
    assert [turns(agent) for agent in agents] == [[1, 2, 3], [1, 2, 3], [4, 5, 6]]
    stage.always_stable()


def test_agents_named_only_on_their_model_spans_interleave(stage):
    with stage.script.span("group chat"):
        coder, tester = (
            Agent(stage.script, stage.says.task, voice=stage.voice, name=name) for name in ("coder", "tester")
        )
        for _ in range(10):
            stage.work(coder, 1, attributes={"gen_ai.agent.name": "coder"})
            tester.call("run_sql", error=stage.says.unavailable, attributes={"gen_ai.agent.name": "tester"})
    stage.adds_up(coder, tester)
    assert counts_from_one(coder, tester)
    assert (worst(coder.steps), worst(tester.steps)) == ("stable", "unstable")
    assert stage.script.run["suspect.agent"] == "tester"


def test_parallel_tools_share_their_turn(stage):
    with stage.agent() as agent:
        for _ in range(4):
            agent.turn(*(Call("fetch", {"url": stage.write.name()}, stage.write.prose(4)) for _ in range(12)))
    stage.adds_up(agent)
    assert [ours(step)["turn"] for step in agent.steps] == [turn for turn in (1, 2, 3, 4) for _ in range(13)]
    stage.always_stable()


def test_one_outage_that_fails_a_whole_batch_of_parallel_calls_is_no_storm(stage):
    with stage.agent() as agent:
        stage.work(agent, 2)
        agent.turn(*(Call("fetch", {"page": n}, error=stage.says.unavailable) for n in range(12)))
        agent.turn(*(Call("fetch", {"page": n}, stage.write.prose(4)) for n in range(12)))
    stage.adds_up(agent)
    stage.never_unstable()


def test_tools_that_run_on_a_thread_pool(stage):
    with stage.agent() as agent, ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            calls = [Call("fetch", {"page": n}, error=stage.says.unavailable) for n in range(3)]
            agent.think(calls=calls)
            opened = [agent.begin(call, index) for index, call in enumerate(calls)]
            list(pool.map(agent.finish, opened, calls, range(3)))
    stage.adds_up(agent)
    assert sorted(ours(step)["turn"] for step in agent.steps) == [n for n in range(1, 11) for _ in range(4)]
    assert stage.script.run["pattern"] == "retry_storm"


def side_by_side(stage, index, shared):
    """One of several instances that all read the same page first. Instance 2 then gets stuck."""
    for turn in range(11):
        if turn == 0:
            yield lambda agent: agent.call("read_file", {"path": "README"}, shared)
        elif index == 2:
            yield lambda agent: fail(stage, agent)
        else:
            yield lambda agent: stage.work(agent, 1)


def only_the_third_is_stuck(stage, agents):
    assert counts_from_one(*agents)
    states = [ours(agent.span)["state"] for agent in agents]
    assert states == ["unstable" if index == 2 else "stable" for index in range(len(agents))]
    stuck = {f"{step.context.span_id:016x}" for step in agents[2].steps}
    assert [run["suspect.span_id"] in stuck for run in stage.script.runs if run["state"] != "stable"] == [
        True
    ]


@pytest.mark.parametrize("one_run", [True, False], ids=["one run", "a run each"])
def test_instances_of_one_agent_in_threads(stage, one_run):
    """The threads take turns. They share a clock, so one that fell behind would seem to have lost steps."""
    shared, batons = stage.write.prose(8), [threading.Semaphore(index == 0) for index in range(8)]
    root = stage.script.start("fan out") if one_run else None

    def instance(index):
        own, following = batons[index], batons[(index + 1) % 8]
        assert own.acquire(timeout=60)
        with stage.agent("worker", parent=root) as agent:
            for act in side_by_side(stage, index, shared):
                act(agent)
                following.release()
                assert own.acquire(timeout=60)
            agent.think()
        following.release()
        return agent

    with ThreadPoolExecutor(8) as pool:
        agents = list(pool.map(instance, range(8)))
    if root:
        stage.script.end(root)
    stage.adds_up(*agents)
    only_the_third_is_stuck(stage, agents)


def test_instances_of_one_agent_in_asyncio_tasks(stage):
    shared = stage.write.prose(8)

    async def instance(index):
        with stage.agent("worker") as agent:
            for act in side_by_side(stage, index, shared):
                await asyncio.sleep(0)
                act(agent)
        return agent

    async def fan_out():
        with stage.script.span("fan out"):
            return await asyncio.gather(*map(instance, range(12)))

    agents = asyncio.run(fan_out())
    stage.adds_up(*agents)
    only_the_third_is_stuck(stage, agents)


def test_other_spans_in_between_neither_split_a_sequence_nor_get_attributes(stage):
    script = stage.script
    with script.span("POST /chat"), script.span("middleware"), stage.agent() as agent:
        for n in range(10):
            call = Call("run_sql", {"query": "select 1"}, error=stage.says.unavailable)
            with script.span(f"step {n}"):
                with script.span("node model"), script.span("retry wrapper"):
                    agent.think(calls=[call])
                with script.span("node tools"):
                    span = agent.begin(call)
                    script.end(script.start("SELECT", {"db.system.name": "postgresql"}, span), error="down")
                    agent.finish(span, call)
    with script.span("GET /health"), script.span("SELECT"):
        pass
    stage.adds_up(agent)
    assert counts_from_one(agent)
    assert (script.run["pattern"], script.run["suspect.agent"]) == ("retry_storm", "assistant")
    marked = {span.name for span in script.spans if ours(span)}
    assert marked == {"POST /chat", "invoke_agent assistant", "chat gpt-4o", "execute_tool run_sql"}


def test_owners_that_all_end_last(stage):
    script, named = stage.script, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "worker"}
    root = script.start("batch")
    owners = [script.start("invoke_agent worker", named, root) for _ in range(4)]
    agents = [Agent(script, stage.says.task, owner, stage.voice, name="worker") for owner in owners]
    shared = stage.write.prose(8)
    for acts in zip(*(side_by_side(stage, index, shared) for index in range(4)), strict=True):
        for agent, act in zip(agents, acts, strict=True):
            with trace.use_span(agent.span):
                act(agent)
    for span in *reversed(owners), root:
        script.end(span)
    stage.adds_up(*agents)
    only_the_third_is_stuck(stage, agents)


def test_a_remote_parent_starts_a_run_of_its_own(stage):
    caller = unseen(random.getrandbits(128), 0xDEF, is_remote=True)
    agents = []
    for _ in range(10):
        with stage.agent(parent=caller) as agent:
            fail(stage, agent)
        agents.append(agent)
    stage.adds_up(*agents)
    assert [(run["turns"], run["state"]) for run in stage.script.runs] == [(1, "stable")] * 10


def test_background_work_that_outlives_its_root_is_still_judged(stage):
    with stage.script.span("POST /jobs") as root, stage.agent("planner") as planner:
        stage.work(planner, 2)
    with stage.agent("worker", parent=root) as worker:
        fail(stage, worker, 10)
    assert counts_from_one(worker)
    assert ours(worker.steps[-1])["state"] == ours(worker.span)["state"] == "unstable"
    assert stage.script.run["turns"] == 2
