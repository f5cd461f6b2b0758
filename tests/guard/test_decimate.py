import copy
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard.agents import fresh
from steadyspan import BudgetTooSmall, decimate
from steadyspan.guard import estimate_tokens


def openai(calls):
    asked = [{"id": id, "type": "function", "function": {"name": "read", "arguments": "{}"}} for id in calls]
    results = [{"role": "tool", "tool_call_id": id, "content": text} for id, text in calls.items()]
    return [{"role": "assistant", "content": None, "tool_calls": asked}, *results]


def responses(calls):
    asked = [{"type": "function_call", "call_id": id, "name": "read", "arguments": "{}"} for id in calls]
    results = [{"type": "function_call_output", "call_id": id, "output": text} for id, text in calls.items()]
    return [{"type": "reasoning", "summary": []}, {"role": "assistant", "content": "Hm."}, *asked, *results]


def anthropic(calls):
    asked = [SimpleNamespace(type="tool_use", id=id, name="read", input={}) for id in calls]
    results = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in calls.items()]
    return [{"role": "assistant", "content": asked}, {"role": "user", "content": results}]


def genai(calls):
    asked = [{"type": "tool_call", "id": id, "name": "read", "arguments": {}} for id in calls]
    results = [[{"type": "tool_call_response", "id": id, "response": text}] for id, text in calls.items()]
    return [{"role": "assistant", "parts": asked}, *({"role": "tool", "parts": parts} for parts in results)]


def langchain(calls):
    asked = [{"id": id, "name": "read", "args": {}} for id in calls]
    results = [SimpleNamespace(type="tool", tool_call_id=id, content=text) for id, text in calls.items()]
    return [SimpleNamespace(type="ai", content="", tool_calls=asked), *results]


def answered_late(calls):
    """Each call in a message of its own, an interruption, then the results backwards."""
    pairs = [openai({id: text}) for id, text in calls.items()]
    return [
        *(pair[0] for pair in pairs),
        {"role": "user", "content": "Well?"},
        *(pair[1] for pair in pairs[::-1]),
    ]


SHAPES = [openai, responses, anthropic, genai, langchain, answered_late]
OPENING = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Fix the export."}]
TEXTS = st.one_of(
    st.text(), st.builds(fresh, st.integers(0, 5), st.integers(0, 200)), st.just("a_b/c.d \ud800")
)


def cost(messages):
    return sum(map(estimate_tokens, messages))


def flat(turns):
    return [message for turn in turns for message in turn]


@pytest.mark.parametrize("shape", SHAPES)
@given(
    results=st.lists(st.lists(TEXTS, min_size=1, max_size=3), min_size=1, max_size=8), share=st.floats(0, 1)
)
def test_what_is_kept_is_a_valid_history_within_the_budget(shape, results, share):
    turns = [shape({f"{n}.{i}": text for i, text in enumerate(texts)}) for n, texts in enumerate(results)]
    messages = OPENING + flat(turns)
    original, least = copy.deepcopy(messages), cost(OPENING + turns[-1])
    budget = least + int(share * (cost(messages) - least))

    kept = decimate(messages, token_budget=budget)
    ids = set(map(id, kept))
    whole = [turn for turn in turns if id(turn[0]) in ids]
    assert list(map(id, kept)) == list(map(id, OPENING + flat(whole))) and whole[-1] is turns[-1]
    assert cost(kept) <= budget and messages == original and kept is not messages
    assert all(cost(turn) > budget - cost(kept) for turn in turns if id(turn[0]) not in ids)
    assert decimate(kept, budget) == kept
    with pytest.raises(BudgetTooSmall, match=f"take {least} tokens"):
        decimate(messages, least - 1)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("fact", ["It is set in conf/export_job.yaml", "预订编号 是 ZFA04Y"])
def test_an_old_identifier_outlasts_newer_repeats(shape, fact):
    turns = [
        shape({"first": fact}),
        *(shape({str(n): "still busy, please try again later"}) for n in range(30)),
    ]
    messages = OPENING + flat(turns)
    kept = decimate(messages, cost(messages) // 4)
    assert kept[2 : 2 + len(turns[0])] == turns[0]


def test_old_chinese_prose_outlasts_newer_repeats_however_they_begin():
    fact = "客户要求把发票寄到上海的仓库，并且在周五以前退还多收的运费。"
    busy = "系统仍然繁忙暂时无法处理您的请求请稍后再试或者联系值班人员"
    turns = [openai({"first": fact}), *(openai({str(n): "对不起"[n % 3 :] + busy}) for n in range(30))]
    messages = OPENING + flat(turns)
    assert decimate(messages, cost(messages) // 4)[2:4] == turns[0]


def test_of_two_old_files_the_one_being_worked_on_stays():
    files = {name: " ".join(f"{name}_{part}" for part in fresh(name, 50).split()) for name in ("aaa", "bbb")}
    for name, text in files.items():
        latest = [{"role": "assistant", "content": f"I will change {text[:35]} now."}]
        messages = OPENING + flat(openai({key: value}) for key, value in files.items()) + latest
        assert decimate(messages, cost(messages) - 1) == OPENING + openai({name: text}) + latest


def test_examples_before_the_task_and_the_latest_request_are_kept():
    opening = [("developer", "Be brief."), ("human", "An example."), "The task."]
    request = ("user", "Now do the other one, please.")
    work = [openai({str(n): f"found item_{n}"}) for n in range(20)]
    messages = [*opening, *flat(work[:5]), request, *flat(work[5:])]
    wanted = [*opening, request, *work[-1]]
    assert decimate(messages, cost(wanted)) == wanted
    assert decimate(messages, cost(wanted) - 1) == [*opening, *work[-1]]


def test_the_users_counter_sees_the_messages_themselves():
    messages = OPENING + flat(langchain({str(n): fresh(n)}) for n in range(10))
    counted = []
    assert len(decimate(iter(messages), 8, count_tokens=lambda message: counted.append(message) or 1)) == 8
    assert list(map(id, counted)) == list(map(id, messages))


def test_estimates_count_arguments_and_media_but_not_encoded_bytes():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 100_000}}
    assert 1000 < estimate_tokens({"role": "user", "content": [image]}) < 1020
    call = {"name": "write", "arguments": json.dumps({"text": "word " * 800})}
    assert 1000 < estimate_tokens({"role": "assistant", "function_call": call}) < 1020


@given(st.text(st.characters() | st.sampled_from("a汉\ud800\udc00😀"), max_size=300))
def test_the_estimate_is_a_token_for_four_bytes_of_utf8(text):
    size = len(text.encode("utf-8", "surrogatepass"))
    assert estimate_tokens({"role": "user", "content": text * 4}) == 4 + size


@pytest.mark.parametrize("name", ["v2x", "a.b", "größe_2", "файл.txt", "ひら", "𝐚𝐛_c"])
def test_a_term_between_han_counts_wherever_it_lies(name):
    for offset in range(58, 68):  # The kernel reads 64 characters at a time.
        texts = ["汉" * offset + middle + "汉" * 70 for middle in (name, " " * len(name.encode()))]
        old, new, latest = ({"role": "assistant", "content": text} for text in (*texts, "汉汉"))
        messages = [*OPENING, old, new, latest]
        assert decimate(messages, cost(messages) - 1) == [*OPENING, old, latest]


def test_a_history_that_fits_or_is_empty_comes_back_whole():
    assert decimate([], 1) == []
    assert decimate(OPENING, float("inf")) == OPENING


def test_more_distinct_terms_than_the_index_holds():
    messages = [
        {"role": "user", "content": " ".join(map(str, range(n, n + 100)))} for n in range(100, 999, 100)
    ]
    assert len(decimate(messages, cost(messages) // 2)) == 4


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"messages": "hello"}, TypeError, "list of messages"),
        ({"messages": None}, TypeError, "list of messages"),
        ({"messages": [*OPENING, {"content": "secret"}]}, TypeError, r"messages\[2\].*needs a role"),
        ({"messages": [5]}, TypeError, r"messages\[0\]"),
        ({"messages": [{"role": "user", "content": [5]}]}, TypeError, r"messages\[0\]"),
        ({"token_budget": "100"}, TypeError, "token_budget"),
        ({"token_budget": 0}, ValueError, "above 0"),
        ({"token_budget": float("nan")}, ValueError, "above 0"),
        ({"count_tokens": lambda message: [1, 2]}, ValueError, "count_tokens"),
        ({"count_tokens": lambda message: -1}, ValueError, "count_tokens"),
    ],
)
def test_mistakes_get_clear_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        decimate(**{"messages": OPENING, "token_budget": 100, **arguments})


def test_the_estimate_is_reached_from_a_bare_import():
    program = "import steadyspan; print(steadyspan.guard.estimate_tokens('four'))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "5\n"
