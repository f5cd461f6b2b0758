"""The adapter, with the real LangGraph and a scripted model on loopback."""

from scripted_model import Reply, ScriptedModel  # isort: skip (it turns off the framework's calls home)

import asyncio
import importlib
import operator
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, ClassVar

import incident
import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt

from guard.providers import signature
from steadyspan import SettingsError, Tripped, decimate
from steadyspan.guard import estimate_tokens, watch
from steadyspan.guard.langgraph import GuardCallback, Steering, guarded, steer

TOOLS = [incident.read_page, incident.run_sql]
QUESTION = {"messages": [("user", incident.TASK)]}


def chat():
    return ChatOpenAI(model=incident.MODEL, stream_usage=True, max_retries=0)


def hand_written(tools=TOOLS, prompt=lambda messages: messages, **options):
    model = chat().bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("analyst", lambda state: {"messages": model.invoke(prompt(state["messages"]))})
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    graph.add_edge(START, "analyst").add_edge("tools", "analyst")
    return graph.add_conditional_edges("analyst", tools_condition).compile(**options)


async def drained(stream):
    return [item async for item in stream]


WAYS = {
    "invoke": lambda graph: graph.invoke(QUESTION),
    "stream": lambda graph: list(graph.stream(QUESTION)),
    "stream tokens": lambda graph: list(graph.stream(QUESTION, stream_mode="messages")),
    "ainvoke": lambda graph: asyncio.run(graph.ainvoke(QUESTION)),
    "astream": lambda graph: asyncio.run(drained(graph.astream(QUESTION))),
    "astream_events": lambda graph: asyncio.run(drained(graph.astream_events(QUESTION))),
    "with other callbacks": lambda graph: graph.invoke(QUESTION, {"callbacks": [BaseCallbackHandler()]}),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("pattern", ["retry_storm", "tool_loop"])
def test_a_stuck_graph_is_stopped_with_the_servers_own_token_counts(pattern, way):
    script = incident.script(pattern)
    with ScriptedModel(script) as model, pytest.raises(Tripped) as stopped:
        WAYS[way](guarded(hand_written()))
    verdict = stopped.value.verdict
    assert (verdict.pattern, verdict.suspect.agent) == (pattern, "analyst")
    assert verdict.turns == len(model.requests) < len(script)
    assert (verdict.input_tokens, verdict.output_tokens) == (model.input_tokens, model.output_tokens)


@pytest.mark.parametrize("way", WAYS)
def test_a_healthy_agent_is_untouched(way):
    def prompts(prepare, middleware):
        with ScriptedModel(incident.script("healthy")) as model:
            WAYS[way](prepare(create_agent(chat(), TOOLS, middleware=middleware)))
        return [[message["content"] for message in request["messages"]] for request in model.requests]

    verdicts = []
    assert prompts(lambda g: guarded(g, on_finish=verdicts.append), [Steering()]) == prompts(lambda g: g, [])
    assert [(verdict.pattern, verdict.turns) for verdict in verdicts] == [("healthy", 6)]


def test_runs_keep_their_own_state_and_leave_none():
    def script(request):
        return incident.script(request["messages"][0]["content"])[len(request["messages"]) // 2]

    def outcome(run):
        try:
            return graph.invoke({"messages": [("user", run)]}, {"callbacks": [handler]}) and "healthy"
        except Tripped as tripped:
            return tripped.verdict.pattern

    runs, handler = ["healthy", "retry_storm", "healthy", "tool_loop"] * 3, GuardCallback()
    with ScriptedModel(script), ThreadPoolExecutor(4) as pool:
        graph = hand_written()
        assert list(pool.map(outcome, runs)) == runs
        abandoned = graph.stream({"messages": [("user", "healthy")]}, {"callbacks": [handler]})
        next(abandoned), abandoned.close()
    assert not handler.scopes


def test_a_stuck_agent_inside_a_tool_stops_the_run_although_tool_errors_are_handled():
    def ask_researcher(question: str) -> str:
        """Pass a question to a colleague."""
        return hand_written().invoke({"messages": [("user", question)]})["messages"][-1].text

    with ScriptedModel(incident.script("delegation")), pytest.raises(Tripped) as stopped:
        guarded(hand_written([*TOOLS, ask_researcher])).invoke(QUESTION)
    assert stopped.value.verdict.pattern == "retry_storm"
    assert stopped.value.verdict.suspect.agent == "tools/analyst"


def test_asking_a_colleague_the_same_thing_again_and_again_is_a_delegation_loop():
    def ask_researcher(question: str) -> str:
        """Pass a question to a colleague."""
        return create_agent(chat(), name="researcher").invoke({"messages": question})["messages"][-1].text

    asking = Reply("", {"ask_researcher": {"question": "How long did each export take?"}})
    script = [asking, Reply("I have no way to see how long the exports took.")] * 20
    with ScriptedModel(script), pytest.raises(Tripped, match="delegation_loop"):
        guarded(create_agent(chat(), [ask_researcher], name="analyst")).invoke(QUESTION)


def test_calls_to_a_tool_that_does_not_exist_are_a_retry_storm():
    with ScriptedModel([Reply("", {"drop_table": {}})]), pytest.raises(Tripped, match="retry_storm"):
        guarded(create_agent(chat(), TOOLS)).invoke(QUESTION, {"recursion_limit": 60})


def test_workers_that_do_the_same_thing_are_not_a_loop_and_share_the_budget():
    class Votes(MessagesState):
        votes: Annotated[list, operator.add]

    def script(request):
        return incident.script("healthy")[0 if len(request["messages"]) == 1 else -1]

    with ScriptedModel(script) as model:
        worker, graph, verdicts = hand_written(), StateGraph(Votes), []
        graph.add_node("vote", lambda state: {"votes": [worker.invoke(state)]})
        graph = graph.add_conditional_edges(START, lambda state: [Send("vote", QUESTION)] * 15).compile()
        assert len(guarded(graph, on_finish=verdicts.append).invoke(QUESTION)["votes"]) == 15
        assert (verdicts[0].pattern, verdicts[0].input_tokens) == ("healthy", model.input_tokens)
        with pytest.raises(Tripped, match="budget_exhaustion"):
            guarded(graph, token_budget=model.input_tokens // 4).invoke(QUESTION)


def test_pauses_for_approval_are_not_failures():
    def deploy(region: int) -> str:
        """Deploy once a person agrees."""
        return f"{interrupt('Deploy?')} for {region}"

    verdicts, config = [], {"configurable": {"thread_id": "1"}}
    with ScriptedModel([Reply("", {"deploy": {"region": 1}}), Reply("Done.")]):
        graph = guarded(hand_written([deploy], checkpointer=InMemorySaver()), on_finish=verdicts.append)
        assert "__interrupt__" in graph.invoke(QUESTION, config)
        assert graph.invoke(Command(resume="yes"), config)["messages"][-1].text == "Done."
    assert "tools" not in verdicts[0].signals


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
@pytest.mark.parametrize("heeds", [True, False])
def test_a_nudge_reaches_the_model_but_not_the_state_and_does_not_hide_the_loop(way, heeds):
    def script(request):
        nudged = "got the same result" in request["messages"][-1]["content"]
        return Reply("I give up.") if nudged and heeds else incident.script("healthy")[0]

    with ScriptedModel(script) as model:
        graph = guarded(create_agent(chat(), TOOLS, middleware=[Steering()]))
        if heeds:
            messages = WAYS[way](graph)["messages"]
            assert messages[-1].text == "I give up."
            assert sum(isinstance(message, HumanMessage) for message in messages) == 1
        else:
            with pytest.raises(Tripped, match="tool_loop"):
                WAYS[way](graph)
    assert len(model.requests) <= 10


def test_a_node_can_steer_its_own_prompt():
    trips = []
    with ScriptedModel(incident.script("retry_storm")) as model:
        graph = hand_written(prompt=lambda messages: steer(messages, history_budget=250))
        assert len(guarded(graph, on_trip=trips.append).invoke(QUESTION)["messages"]) == 26
    last = model.requests[-1]["messages"]
    assert last[0]["content"] == incident.TASK and "run_sql has failed" in last[-1]["content"]
    assert sum(map(estimate_tokens, last[:-1])) <= 250
    assert [verdict.pattern for verdict in trips] == ["retry_storm"]


def steered(histories):
    """The prompt for each history, in one node of a guarded graph."""
    prompts = []

    def node(_):
        prompts.extend(steer(history, history_budget=60) for history in histories)

    guarded(StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()).invoke(QUESTION)
    return prompts


def test_a_late_prompt_is_chosen_from_no_more_messages_than_an_early_one(monkeypatch):
    sizes, cut = [], watch.cut
    monkeypatch.setattr(watch, "cut", lambda *given, **how: sizes.append(len(given[0])) or cut(*given, **how))
    fact = AIMessage("It is set in conf/export_job.yaml")
    history = [HumanMessage(incident.TASK[:20]), fact, *(AIMessage("still busy " * 5) for _ in range(200))]
    last = steered(history[:end] for end in range(1, len(history) + 1))[-1]
    assert max(sizes) < 60 and last[:2] == history[:2] and last[-1] is history[-1]


def test_a_history_that_was_edited_is_steered_afresh():
    before = [HumanMessage("Go."), AIMessage("A secret."), AIMessage("More.")]
    after = [before[0], AIMessage("Removed."), before[2], AIMessage("Done.")]
    assert steered([before, after, after[:2]]) == [before, after, after[:2]]


def test_a_long_message_from_the_user_does_not_come_to_pass_for_the_task():
    paths = HumanMessage(" ".join(f"conf/job_{number}.yaml" for number in range(30)))
    replies = [AIMessage(f"Reading part_{number} of it now.") for number in range(100)]
    history = [HumanMessage("Go."), AIMessage("ok " * 200), paths, *replies]
    prompts = steered(history[:end] for end in range(4, len(history)))
    assert max(sum(map(estimate_tokens, prompt)) for prompt in prompts) <= 60


def test_a_copied_history_may_hold_values_that_cannot_be_compared():
    class Table:
        def __eq__(self, other):
            raise ValueError("the truth value of a table is ambiguous")

    def history():
        return [HumanMessage("Go."), ToolMessage("2 rows", tool_call_id="1", artifact=Table())]

    assert [len(prompt) for prompt in steered([history(), history()])] == [2, 2]


def test_a_cost_budget_uses_the_models_price():
    with ScriptedModel(incident.script("healthy")), pytest.raises(Tripped, match=r"budget of \$0.0001"):
        guarded(hand_written(), cost_budget=0.0001).invoke(QUESTION)


def test_mistakes_get_clear_errors():
    with pytest.raises(TypeError, match="compiled graph"):
        guarded(StateGraph(MessagesState))
    with pytest.raises(SettingsError, match="token_bugdet"):
        GuardCallback(token_bugdet=5)
    with ScriptedModel([Reply("Hello.")]), pytest.raises(LookupError, match="needs a guard"):
        create_agent(chat(), middleware=[Steering()]).invoke(QUESTION)


def test_a_tool_that_returns_a_command_is_judged_by_its_message():
    @tool
    def read_page(title: str, runtime: ToolRuntime) -> Command:
        """Read a page."""
        answer = ToolMessage(incident.PAGES[title], tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [answer]})

    with ScriptedModel(incident.script("tool_loop")), pytest.raises(Tripped, match="tool_loop"):
        guarded(create_agent(chat(), [read_page])).invoke(QUESTION)


def test_decimate_takes_langchain_messages():
    messages = [SystemMessage("Be brief."), HumanMessage(incident.TASK)]
    for title, page in incident.PAGES.items():
        call = {"id": title, "name": "read_page", "args": {"title": title}}
        messages += [AIMessage("", tool_calls=[call]), ToolMessage(page, tool_call_id=title)]
    kept = decimate(messages, 150)
    assert kept[:2] == messages[:2] and kept[-2:] == messages[-2:] and len(kept) == 6
    assert kept[2].tool_calls[0]["id"] == kept[3].tool_call_id


@pytest.mark.parametrize("example", ["guard_langgraph", "guard_loop"])
@pytest.mark.parametrize(
    ("run", "printed"), [("healthy", "The backup"), ("tool_loop", "unstable: tool_loop")]
)
def test_the_examples(example, run, printed, capsys):
    with ScriptedModel(incident.script(run)):
        importlib.import_module(example).investigate()
    assert printed in capsys.readouterr().out


class Canned(BaseChatModel):
    """Gives replies as other providers' packages word them."""

    answer: Callable
    provider: str = "anthropic"
    model: str = "ours"
    _llm_type: ClassVar = "canned"

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=self.answer(messages))])

    def _get_ls_params(self, **_):
        return {"ls_provider": self.provider, "ls_model_name": self.model}

    def bind_tools(self, tools, **_):
        return self


def spending(details, **model):
    usage = {"input_tokens": 10**6, "output_tokens": 0, "total_tokens": 10**6, "input_token_details": details}
    graph = create_agent(Canned(answer=lambda _: AIMessage("Hello.", usage_metadata=usage), **model))
    prices, trips = {"ours": {"input": 1, "output": 1, "cache_read": 0.1, "cache_write": 2}}, []
    guarded(graph, cost_budget=0.001, prices=prices, on_trip=trips.append).invoke(QUESTION)
    return float(re.search(r"\$([\d.]+) spent", trips[0].evidence)[1])


@pytest.mark.parametrize(
    "details",
    [
        {"cache_read": 500_000, "cache_creation": 200_000},
        {"priority_cache_read": 500_000, "priority_cache_creation": 200_000, "priority": 500_000},
        {
            "cache_read": 500_000,
            "cache_creation": 0,
            "ephemeral_5m_input_tokens": 150_000,
            "ephemeral_1h_input_tokens": 50_000,
        },
    ],
)
def test_cached_tokens_are_priced_under_any_of_their_names(details):
    assert spending(details) == 0.75


def test_a_price_follows_the_provider():
    assert (
        len({spending({}, model="openai/gpt-oss-120b", provider=name) for name in ("groq", "openrouter")})
        == 2
    )


@pytest.mark.parametrize(
    "about",
    [
        {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
        {"stopReason": "max_tokens"},
        {"done_reason": "length"},
    ],
)
def test_replies_cut_at_the_length_limit_are_seen_however_that_is_said(about):
    def state(about):
        model, verdicts = Canned(answer=lambda _: AIMessage("and so on " * 300, response_metadata=about)), []
        graph = StateGraph(MessagesState).add_node("writer", lambda _: model.invoke("Go") and {})
        guarded(graph.add_edge(START, "writer").compile(), on_trip=id, on_finish=verdicts.append).invoke(
            QUESTION
        )
        return verdicts[0].state

    assert (state(about), state({})) == ("unstable", "warning")


@pytest.mark.parametrize("history_budget", [None, 1, 15, 30, 200, 400])
@pytest.mark.parametrize("way", ["invoke", "astream"])
def test_steering_never_sends_thinking_after_a_history_that_it_was_not_signed_for(history_budget, way):
    prompts = []

    def answer(messages):
        prompts.append(contents := [message.content for message in messages])
        for index, content in enumerate(contents):
            if isinstance(content, list) and content:
                assert content[0]["signature"] == signature(contents[:index])
        thinking = {"type": "thinking", "thinking": "Once more.", "signature": signature(contents)}
        call = {"id": str(len(prompts)), "name": "read_page", "args": {"title": next(iter(incident.PAGES))}}
        return AIMessage([thinking], tool_calls=[call] * (len(prompts) < 12))

    agent = create_agent(Canned(answer=answer), TOOLS, middleware=[Steering(history_budget=history_budget)])
    WAYS[way](guarded(agent, on_trip=id))
    assert len(prompts) == 12 and "got the same result" in prompts[-2][-1]
