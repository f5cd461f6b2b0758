"""Who, when and what for failed runs, through the real SDK and again through the files."""

import json
import random
import string
import tracemalloc
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blame.commands import scores, steadyspan
from scripted import Agent, Call, Script, ours

TASK = "Find what order 48213 costs with shipping, and refund at most 500 dollars to the customer."
FAILED = {"error": "The answer was rejected."}
SECRET = "hunter2secret991"


@contextmanager
def failing(script, name="clerk"):
    named = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    with script.span(f"invoke_agent {name}", named, **FAILED) as span:
        yield Agent(script, TASK, span, window=4)


def words(seed, count=12):
    choose = random.Random(seed).choices
    return " ".join("".join(choose(string.ascii_lowercase, k=7)) for _ in range(count))


def work(agent, turns):
    for _ in range(turns):
        seed = len(agent.models)
        agent.call(
            "read", {"page": words(-seed, 1)}, words(seed), say="Reading more about the order and its refund."
        )


def look_up(agent):
    agent.call("get_order", {"order": 48213}, {"price": 1250, "fee": 135}, say="Looking up the order.")


def answer(agent, text="The order has a price of 1250 and a fee of 135."):
    return agent.think(text)


def invents_a_value(agent):
    agent.call(
        "read", {"page": "terms"}, "Refunds take a week.", say="The customer's credit is 7731 dollars."
    )
    culprit = agent.models[-1]
    work(agent, 3)
    answer(agent, "The order has a price of 1250, and the credit of 7731 covers it.")
    return culprit, "reasoning.hallucination"


def miscalculates(agent):
    agent.call(
        "read", {"page": "terms"}, "Refunds take a week.", say="The total is $1,250 + $135 = **$1,485**."
    )
    culprit = agent.models[-1]
    work(agent, 3)
    answer(agent)
    return culprit, "reasoning.calculation"


def meets_an_outage(agent):
    agent.call("refund", {"order": 48213}, error="503 Service Unavailable")
    culprit = agent.steps[-1]
    work(agent, 2)
    answer(agent)
    return culprit, "environment.tool_failure"


def recovers_from_one_error_but_not_the_next(agent):
    agent.call("stock", {"order": 48213}, error="timeout")
    agent.call("stock", {"order": 48213}, "in stock")
    agent.call("refund", {"order": 48213}, error="amount is required")
    culprit = agent.models[-1]
    answer(agent, "I could not make the refund.")
    return culprit, "action.tool_parameters"


def mistypes_an_argument(agent):
    agent.call("refund", {"order": 48231}, {"error": "there is no order 48231"})
    culprit = agent.models[-1]
    work(agent, 2)
    answer(agent)
    return culprit, "action.tool_parameters"


def hides_an_error(agent):
    agent.call("refund", {"order": 48213}, error="declined")
    return answer(agent, "All done, the customer has the money."), "verification.inadequate_check"


def ignores_a_result(agent):
    agent.call("policy", {}, "Refunds need the approval of a manager.")
    return answer(agent, "That is everything from me."), "action.premature_termination"


def retries_in_vain(agent):
    for _ in range(12):
        agent.call("refund", {"order": 48213}, {"error": "the ledger is unavailable"})
    return agent.steps[-23], "environment.tool_failure"


def goes_in_circles(agent):
    for _ in range(5):
        agent.call("policy", {}, "Refunds need the approval of a manager.")
    return agent.models[-4], "action.repetition"


def waits_and_then_invents(agent):
    for status in ["pending"] * 5 + ["done"]:
        agent.call("job", {}, status)
    return invents_a_value(agent)


def misreads_an_image(agent):
    agent.call("scan", {}, [{"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo" * 40}])
    return answer(agent, "The receipt shows a total of 9917 dollars."), "perception.misidentification"


def leaves_the_task(agent):
    texts = [
        "Sourdough needs flour, water, salt and patience.",
        "Knead gently, cover, proof overnight somewhere warm.",
        "Bake inside cast iron until golden, crusty, hollow.",
        "Slice, butter, serve alongside tomato soup.",
    ]
    return next(iter([agent.think(text) for text in texts])), "planning.goal_drift"


FAULTS = [
    invents_a_value, miscalculates, meets_an_outage, recovers_from_one_error_but_not_the_next,
    mistypes_an_argument, hides_an_error, ignores_a_result, goes_in_circles, waits_and_then_invents,
    misreads_an_image, leaves_the_task, retries_in_vain,
]  # fmt: skip


def span_id(span):
    return f"{span.context.span_id:016x}"


def explain(script, tmp_path, *options):
    (path := tmp_path / "run.jsonl").write_bytes(script.otlp())
    return json.loads(steadyspan("explain", path, "--format=json", *options).stdout)["suspects"]


def suspect_of(attributes):
    return {key.removeprefix("suspect."): value for key, value in attributes.items() if "suspect." in key}


@pytest.mark.parametrize("place", ["message", "attribute"])
@pytest.mark.parametrize(("credit", "is_invented"), [(7731, False), (2204, True)])
def test_a_value_from_the_system_prompt_is_no_hallucination(place, credit, is_invented):
    script, prompt = Script(), f"You are a clerk.\n{credit} dollars is the customer's credit."
    with script.span("invoke_agent clerk", {"gen_ai.operation.name": "invoke_agent"}, **FAILED) as span:
        agent = Agent(script, TASK, span, window=4, system=prompt if place == "message" else None)
        given = {"gen_ai.system_instructions": json.dumps([{"type": "text", "content": prompt}])}
        agent.call(
            "get_order",
            {"order": 48213},
            "It has a price of 1250.",
            attributes=given if place == "attribute" else None,
        )
        invents_a_value(agent)
    assert (script.run["suspect.error_type"] == "reasoning.hallucination") == is_invented


@pytest.mark.parametrize("before", [0, 70])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_process_and_the_files_name_the_step_and_the_type(fault, before, tmp_path):
    script = Script()
    with failing(script) as agent:
        work(agent, before)
        look_up(agent)
        culprit, error_type = fault(agent)
    named = suspect_of(script.run)
    assert (named["agent"], named["span_id"], named["error_type"]) == ("clerk", span_id(culprit), error_type)
    assert named["turn"] == ours(culprit)["turn"]
    leads = explain(script, tmp_path)
    assert {key: value for key, value in leads[0]["suspect"].items() if value is not None} == named
    assert len({lead["suspect"]["span_id"] for lead in leads}) == len(leads) == min(3, len(agent.models))
    assert 0 < sum(lead["confidence"] for lead in leads) < 1


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        *((text, False) for text in (
            "1250 + 135 = 1385", "2 + 3 * 4 = 14", "10 / 3 = 3.33", "2 / 3 = 0.66", "20 - 5 - 3 = 12",
            "1,250.50 + 0.50 = 1,251", "12 × 12 = 144", "x = 5", "a + 2 = 7", "2^3 + 1 = 9",
            "(1 + 2) * 3 = 9",
            "1 + 2 = 1 + 2", "1/4 = 25%", "- 3 + 4 = 7", "assert 1 + 1 == 3", "5 / 0 = 1", "3/6 = 1/2",
            "2 ** 3 = 8",
            "1,5 + 1,5 = 3", "n - 1 + 2 = 9", "20% of 50 + 5 = 15", "60 * 60 = 1 hour",
            "600 + 900 = 1.5 million", "17 mod 5 + 1 = 3", "on 2024-05-11 = 3 items", "3 - 5 = -2",
        )),
        *((text, True) for text in (
            "1250 + 135 = 1485", "so 2 + 3 * 4 = 20.", "12 x 12 = 124", "12 ÷ 4 = 4",
            "Total: $5.10+$2.20=$7.40", "\n- 3 + 4 = 8", "(17 * 3 = 41)", "合计 12 + 30 = 43",
        )),
    ],
)  # fmt: skip
def test_only_a_plain_sum_that_is_wrong_is_a_miscalculation(text, wrong):
    script = Script()
    with failing(script) as agent:
        look_up(agent)
        agent.think(text)
    assert (script.run["suspect.error_type"] == "reasoning.calculation") == wrong


@pytest.mark.parametrize(
    "text", ["It costs $1,250.00.", "It costs 1250 + 135 = 1385.", "The order is #48213."]
)
def test_a_value_in_another_form_or_rightly_worked_out_has_a_source(text):
    script = Script()
    with failing(script) as agent:
        look_up(agent)
        agent.think(text)
    assert script.run["suspect.error_type"] == "unknown"


@pytest.mark.parametrize(
    "result", ["Error: Function failed.", list(range(7000, 9000))], ids=["withheld", "too many values"]
)
def test_a_source_that_was_not_seen_whole_accuses_no_one(result):
    script = Script()
    with failing(script) as agent:
        agent.call("get_order", {"order": 48213}, result)
        agent.think("The order costs 8999 dollars with its shipping.")
    assert script.run["suspect.error_type"] == "unknown"


def test_a_handoff_that_drops_a_value_blames_the_sender():
    script = Script()
    with failing(script, "manager") as manager:
        request = "Find what order 48213 costs with shipping, and refund the customer."
        with manager.calling(Call("ask", request, "Refunded 1250.")), script.agent("clerk", request) as clerk:
            look_up(clerk)
            answer(clerk)
        answer(manager, "The clerk refunded 1250 to the customer.")
    assert suspect_of(script.run) == {
        "agent": "manager",
        "tool": "ask",
        "turn": 1,
        "span_id": span_id(manager.models[0]),
        "error_type": "coordination.communication",
        "source": "rules",
    }


def test_a_failed_agent_is_blamed_for_its_own_steps_alone():
    script = Script()
    with script.span("worker"):
        with script.agent("clerk", TASK) as first:
            look_up(first)
            miscalculates(first)
        with failing(script) as second:
            culprit, _ = meets_an_outage(second)
    assert ours(second.span)["suspect.span_id"] == span_id(culprit)
    assert not suspect_of(ours(first.span)) | suspect_of(script.run)


def test_without_content_the_suspect_is_the_error_that_stayed():
    script = Script("none")
    with failing(script) as agent:
        agent.call("stock", error="x")
        agent.call("stock")
        agent.call("refund", error="x")
        culprit = agent.steps[-1]
        agent.call("read")
    assert suspect_of(script.run)["span_id"] == span_id(culprit)


def test_of_two_errors_that_stay_the_one_that_blames_the_call_comes_first():
    script = Script("tools")
    with failing(script) as agent:
        look_up(agent)
        agent.call("stock", {"order": 48213}, error="something went wrong")
        agent.call("refund", {"order": 48213}, error="400 Bad Request: amount is required")
        agent.call("read")
    assert suspect_of(script.run)["tool"] == "refund"


def test_with_nothing_to_go_on_the_type_is_unknown(tmp_path):
    script = Script("none")
    with failing(script) as agent:
        work(agent, 4)
    assert script.run["suspect.error_type"] == "unknown"
    assert explain(script, tmp_path)[0]["confidence"] <= 0.25


def test_a_tool_seen_only_in_the_next_input_goes_by_the_span_that_asked():
    script = Script("messages")
    with failing(script) as agent:
        look_up(agent)
        culprit, error_type = mistypes_an_argument(agent)
    assert suspect_of(script.run).items() >= {
        ("span_id", span_id(culprit)),
        ("tool", "refund"),
        ("error_type", error_type),
    }


def test_explain_can_be_told_of_a_quiet_failure(tmp_path):
    script = Script()
    with script.agent("clerk", TASK) as agent:
        look_up(agent)
        culprit, _ = invents_a_value(agent)
    assert not suspect_of(script.run) and not explain(script, tmp_path)
    assert explain(script, tmp_path, "--failed")[0]["suspect"]["span_id"] == span_id(culprit)


def test_an_unstable_run_keeps_its_onset_however_it_ends(tmp_path):
    script = Script()
    with failing(script) as agent:
        look_up(agent)
        for attempt in range(12):
            agent.call("search", {"query": words(attempt, 3)}, words("same hits", 60))
        answer(agent, "That is everything from me.")
    assert (script.run["pattern"], script.run["suspect.tool"]) == ("tool_loop", "search")
    assert script.run["suspect.turn"] <= 4
    assert explain(script, tmp_path)[0]["suspect"]["span_id"] == script.run["suspect.span_id"]


def test_no_text_reaches_the_suspects(tmp_path):
    script = Script()
    with failing(script) as agent:
        look_up(agent)
        agent.call("refund", {"key": SECRET}, error=f"bad key {SECRET}", say=f"The key is {SECRET}.")
        answer(agent, f"I could not use {SECRET} for the refund.")
    assert SECRET not in f"{script.run}{explain(script, tmp_path)}"


def test_a_long_run_invents_no_loop_and_its_trail_stays_small():
    script = Script()
    tracemalloc.start()
    try:
        with failing(script) as agent:
            work(agent, 400)
            culprit, _ = meets_an_outage(agent)
            files = [
                tracemalloc.Filter(True, f"*/steadyspan/{name}")
                for name in ("attribution/*", "kernels/trail.py")
            ]
            held = sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces(files).traces)
    finally:
        tracemalloc.stop()
    assert script.run["suspect.span_id"] == span_id(culprit)
    assert 0 < held < 8000


_texts = st.lists(
    st.sampled_from(["1250", "7731", "+", "=", "Error", "order", "Paris", "timeout", "é"]), max_size=8
).map(" ".join)


@given(
    st.lists(
        st.tuples(
            _texts,
            st.none()
            | st.builds(
                Call, st.sampled_from("ab"), _texts, _texts, st.none() | _texts, st.just("E"), st.just(1)
            ),
        ),
        min_size=1,
        max_size=30,
    )
)
def test_any_failed_run_names_one_of_its_own_steps(turns):
    script = Script()
    with failing(script) as agent:
        for said, call in turns:
            agent.turn(*filter(None, [call]), say=said)
    steps = {span_id(span): ours(span)["turn"] for span in agent.steps}
    assert steps[script.run["suspect.span_id"]] == script.run["suspect.turn"]


@pytest.mark.slow
def test_on_real_failures_it_beats_every_baseline(data):
    found = {
        name: by_length["all"]
        for name, by_length in scores(data / "blame", data / "blame/labels.csv").items()
    }
    mine = found.pop("steadyspan")
    assert mine["runs"] == 177
    assert mine["who"] > max(baseline["who"] for baseline in found.values())
    assert mine["step"] > 2 * max(baseline["step"] for baseline in found.values())


def test_a_failed_call_that_the_instrumentation_cut_short_is_no_fault_of_format():
    def error_type(cut):
        script = Script(cut=cut)
        with failing(script) as agent:
            look_up(agent)
            agent.call("refund", {"order": 48213, "note": words(1, 200)}, error="amount is required")
            answer(agent, "I could not make the refund.")
        return script.run["suspect.error_type"]

    assert error_type(1000) == error_type(None) == "action.tool_parameters"
