"""The adapter, with the real CrewAI and a scripted model on loopback."""

from scripted_model import Reply, ScriptedModel  # isort: skip (it turns off the framework's calls home)

import asyncio
import importlib
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Lock, Thread

import incident
import pytest
from crewai import LLM, Agent, Crew, Task
from crewai.events import crewai_event_bus
from crewai.events.types.llm_events import LLMCallCompletedEvent, LLMCallType
from crewai.tools import tool

from cases.writing import Writer
from steadyspan import Tripped
from steadyspan.guard import estimate_tokens
from steadyspan.guard.crewai import guarded


def agent(role="analyst", **options):
    tools = [tool(incident.read_page), tool(incident.run_sql)]
    return Agent(role=role, goal="Explain.", backstory="On call.", llm=incident.MODEL, tools=tools, **options)


def crew(task=incident.TASK, *colleagues):
    analyst = agent(allow_delegation=bool(colleagues))
    work = Task(description=task, expected_output="A short answer.", agent=analyst)
    return Crew(agents=[analyst, *colleagues], tasks=[work])


def delegate(task):
    return {"delegate_work_to_coworker": {"task": task, "coworker": "researcher", "context": "It is late."}}


WAYS = {
    "kickoff": lambda: crew().kickoff(),
    "kickoff_async": lambda: asyncio.run(crew().kickoff_async()),
    "akickoff": lambda: asyncio.run(crew().akickoff()),
    "an agent alone": lambda: agent().kickoff(incident.TASK),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("pattern", ["retry_storm", "tool_loop"])
def test_a_stuck_crew_is_stopped_with_the_servers_own_token_counts(pattern, way):
    script = incident.script(pattern)
    with ScriptedModel(script) as model, guarded(), pytest.raises(Tripped) as stopped:
        WAYS[way]()
    verdict = stopped.value.verdict
    assert (verdict.pattern, verdict.suspect.agent) == (pattern, "analyst")
    assert verdict.turns == len(model.requests) < len(script)
    assert (verdict.input_tokens, verdict.output_tokens) == (model.input_tokens, model.output_tokens)


def test_a_healthy_crew_is_untouched():
    with ScriptedModel(incident.script("healthy")) as watched, guarded(nudge=True) as run:
        answer = crew().kickoff().raw
    with ScriptedModel(incident.script("healthy")) as bare:
        assert crew().kickoff().raw == answer
    prompts = [[[m["content"] for m in r["messages"]] for r in model.requests] for model in (watched, bare)]
    assert prompts[0] == prompts[1]
    assert (run.verdict.pattern, run.verdict.turns) == ("healthy", 6)
    assert run.verdict.input_tokens == watched.input_tokens


def test_a_stuck_coworker_stops_the_crew():
    with ScriptedModel(incident.script("delegation", delegate)), guarded(), pytest.raises(Tripped) as stopped:
        crew(incident.TASK, agent("researcher")).kickoff()
    assert (stopped.value.verdict.pattern, stopped.value.verdict.suspect.agent) == (
        "retry_storm",
        "researcher",
    )


def test_delegating_the_same_task_again_and_again_is_a_delegation_loop():
    script = [Reply("", delegate("Time each export.")), Reply("I have no way to time the exports.")] * 5
    warnings = []  # CrewAI itself asks for a final answer after five such rounds.
    with (
        ScriptedModel([*script, Reply("No luck.")]),
        guarded(on_warning=warnings.append, on_trip=warnings.append),
    ):
        crew(incident.TASK, agent("researcher")).kickoff()
    assert {verdict.pattern for verdict in warnings if verdict.suspect.agent == "analyst"} == {
        "delegation_loop"
    }


def by_task(request):
    run = next(run for run in incident.RUNS if run in request["messages"][1]["content"])
    return incident.script(run)[sum(message["role"] == "assistant" for message in request["messages"])]


def test_only_the_crews_in_the_block_are_guarded():
    def outcome(run, is_guarded):
        if not is_guarded:
            return crew(run).kickoff().raw
        with guarded(on_trip=lambda verdict: None) as watch:
            crew(run).kickoff()
        return watch.verdict.pattern, watch.verdict.turns

    with ScriptedModel(by_task), ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(outcome, ["healthy", "retry_storm", "tool_loop"], [True, True, False]))
    assert outcomes == [("healthy", 6), ("retry_storm", 13), "The wiki does not say."]


@pytest.mark.parametrize("side_by_side", [False, True])
def test_similar_tasks_are_not_a_loop(side_by_side):
    with ScriptedModel(by_task), guarded() as run:
        agents = [agent() for _ in range(4)]
        tasks = [
            Task(
                description=f"A healthy look at {day}",
                expected_output="Why.",
                agent=one,
                async_execution=later,
            )
            for day, one, later in zip("MTWF", agents, [side_by_side] * 3 + [False], strict=True)
        ]
        Crew(agents=agents, tasks=tasks).kickoff()
    assert (run.verdict.pattern, run.verdict.turns) == ("healthy", 24)


def test_a_stuck_task_that_runs_beside_another_stops_the_crew():
    with ScriptedModel(by_task), guarded(), pytest.raises(Tripped, match="retry_storm"):
        agents = [agent(), agent()]
        tasks = [
            Task(description=run, expected_output="Why.", agent=one, async_execution=run != "healthy")
            for run, one in zip(["retry_storm", "healthy"], agents, strict=True)
        ]
        Crew(agents=agents, tasks=tasks).kickoff()


def test_a_nudge_rescues_a_crew_that_heeds_it():
    def script(request):
        nudged = "try another way" in request["messages"][-1]["content"]
        return Reply("The database is down.") if nudged else incident.script("retry_storm")[2]

    with ScriptedModel(script), guarded(nudge=True):
        assert crew().kickoff().raw == "The database is down."


def test_a_crew_that_ignores_its_nudges_is_stopped_and_its_history_stays_short():
    script = incident.script("retry_storm")
    with ScriptedModel(script) as model, guarded(nudge=True, history_budget=300), pytest.raises(Tripped):
        crew().kickoff()
    last = model.requests[-1]["messages"]
    assert sum("try another way" in (message["content"] or "") for message in last) == 1
    assert sum(map(estimate_tokens, last[:-1])) <= 300


def test_budgets_stop_a_healthy_crew():
    for budget in ({"token_budget": 1000}, {"cost_budget": 0.0002}):
        with (
            ScriptedModel(incident.script("healthy")),
            guarded(**budget),
            pytest.raises(Tripped, match="budget"),
        ):
            crew().kickoff()


@pytest.mark.parametrize("example", ["guard_crewai"])
@pytest.mark.parametrize(
    ("run", "printed"), [("healthy", "The backup"), ("tool_loop", "unstable: tool_loop")]
)
def test_the_examples(example, run, printed, capsys):
    with ScriptedModel(incident.script(run)):
        importlib.import_module(example).investigate()
    assert printed in capsys.readouterr().out


def report(llm, response="So", **fields):
    """Send the event that CrewAI's class for that provider sends."""
    event = LLMCallCompletedEvent(
        response=response, call_type=LLMCallType.LLM_CALL, call_id="1", model=llm.model, **fields
    )
    crewai_event_bus.emit(llm, event).result()


def test_bedrocks_tokens_are_counted_with_its_cache():
    usage = {"inputTokens": 900, "outputTokens": 5, "cacheReadInputTokens": 80, "cacheWriteInputTokens": 20}
    with guarded() as run:
        report(LLM(incident.MODEL, api_key="none"), usage=usage)
    assert (run.verdict.input_tokens, run.verdict.output_tokens) == (1000, 5)


def test_a_price_follows_the_provider():
    def evidence(provider):
        llm = LLM(incident.MODEL, api_key="none")
        llm.model, llm.provider = "openai/gpt-oss-120b", provider
        with guarded(cost_budget=0.001) as run:
            report(llm, usage={"prompt_tokens": 10**6, "completion_tokens": 1})
        return run.verdict.evidence

    assert evidence("groq") != evidence("openrouter")


def test_an_incomplete_response_is_cut_only_if_it_reached_the_limit():
    def pattern(finish_reason, tokens):
        with guarded() as run:
            for text in map(Writer().prose, [2] * 9):
                llm = LLM(incident.MODEL, api_key="none", api="responses", max_tokens=50)
                report(
                    llm,
                    text,
                    usage={"prompt_tokens": 900, "completion_tokens": tokens},
                    finish_reason=finish_reason,
                )
        return run.verdict.pattern

    assert pattern("incomplete", 50) == pattern("length", 50) != pattern("incomplete", 10)


def test_a_listener_may_wait_for_another_task_of_the_block():
    first, finished = Lock(), []

    def listener(verdict):
        if not first.acquire(blocking=False):
            return
        other = Thread(target=copy_context().run, args=(crew("healthy").kickoff,), daemon=True)
        other.start()
        other.join(30)
        finished.append(not other.is_alive())

    with ScriptedModel(by_task), guarded(token_budget=1, on_trip=listener):
        crew("healthy").kickoff()
    assert finished == [True]
