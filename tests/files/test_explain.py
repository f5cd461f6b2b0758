"""What `explain` says that an agent did."""

import json
import random
import re

import pytest

from files.traces import bare_requests, pair, request_of, spans_of
from steadyspan import Settings
from steadyspan.analysis import load
from steadyspan.analysis.report.actions import actions
from steadyspan.analysis.report.folding import fold, shorten
from steadyspan.analysis.report.quotes import Quotes
from steadyspan.analysis.traces import trace_ids
from steadyspan.analysis.turns import turns
from steadyspan.inputs.files import Inputs

PYTEST = """<returncode>1</returncode>
<output>
============================= test session starts ==============================
collected 2 items

=================================== FAILURES ===================================
___________________________________ test_sum ___________________________________
E       assert 3 == 4
=========================== 1 failed, 1 passed in 0.1s =========================
</output>"""


def playing(calls):
    """One run, with a turn for each (tool, command, result)."""

    def act(script):
        with script.agent("coder", "Fix the sum."):
            for tool, command, result in calls:
                script.say("")
                script.call(tool, {"command": command}, result)
            script.say("I am done.")

    return bare_requests([act])


@pytest.fixture
def explain(save, run):
    return lambda requests, *options: run("explain", save(requests), *options).stdout


def reads(count):
    return [("read", f"cat part_{n}.py", f"def part_{n}(): return {'word' * n}") for n in range(count)]


def test_the_verdict_and_the_fix_lead(requests, explain):
    lines = explain(requests[1:2]).splitlines()
    assert lines[0].startswith("unstable: retry_storm")
    assert [line.split()[0] for line in lines[1:3]] == ["Evidence", "Fix"]


def test_one_call_that_repeats_is_one_row(requests, explain):
    text = explain(requests[1:2])
    assert re.search(r"\n4-15 .* run_sql ✗ unavailable: the same call, the same error, 12 times\n", text)
    assert re.search(r"\n 1-3 .* read_page ×3\n", text)
    assert "--content shows" in text and "SELECT" not in text
    quoted = explain(requests[1:2], "--content")
    assert quoted.count("SELECT count(*) FROM orders") == 1
    assert "→ connection refused by orders-db:5432 (request 48620)" in quoted
    assert explain(requests[1:2], "--content", "--all").count("SELECT count(*) FROM orders") == 12


def test_a_cycle_is_one_row(explain):
    rounds = [[("edit", f"try fix {n}", f"Saved draft {n}"), ("bash", "pytest", PYTEST)] for n in range(7)]
    text = explain(playing([call for calls in rounds for call in calls]), "--content")
    assert re.search(r"\n1-14 .* a cycle of 2 steps, 7 times\n", text)
    assert "edit: 7 different calls, 7 different results" in text
    assert "bash ✗ check_failed: the same call, the same error" in text
    assert "try fix 0" in text and "… 4 more" in text and "try fix 6" in text


def test_drafts_that_a_validator_refuses_are_one_cycle(explain):
    requests = playing([("unused", str(n), "") for n in range(9)])
    spans = [span for span in spans_of(requests) if not span["name"].startswith("execute_tool")]
    for number, span in enumerate(spans[1:-1]):
        refusal = [{"role": "user", "content": f"Validation failed: field_{'abcdefghi'[number]} is empty"}]
        draft = [{"role": "assistant", "content": f"Draft {number}"}]
        span["attributes"] = [one for one in span["attributes"] if "messages" not in one["key"]]
        span["attributes"] += [pair("gen_ai.input.messages", json.dumps(refusal))]
        span["attributes"] += [pair("gen_ai.output.messages", json.dumps(draft))]
    text = explain([request_of(spans)])
    assert (
        "a cycle of 2 steps, 9 times" in text and "user message ✗ invalid_input: 9 different messages" in text
    )


def test_agents_that_take_turns_are_one_cycle(requests, explain):
    text = explain(requests[4:])
    assert re.search(r"a cycle of \d steps, 10 times", text)
    assert "billing, turns 1-10: transfer_to_shipping" in text


@pytest.mark.parametrize(
    ("result", "told"),
    [
        (PYTEST, "test_sum ⏎ E assert 3 == 4"),
        ("=" * 80 + "\n\n\x1b[32m2 passed\x1b[0m\n" + "=" * 80, "2 passed"),
        ("<returncode>0</returncode>\n<output>\n</output>", "(no output)"),
        (
            "Compiling\n" * 900 + "bash: line 9: javac: command not found",
            "bash: line 9: javac: command not found",
        ),
        (
            json.dumps({"exit_code": 1, "stderr": "cat: a.txt: Permission denied"}),
            "cat: a.txt: Permission denied",
        ),
        (
            "Traceback (most recent call last):\n"
            + '  File "a.py", line 1\n    f()\n' * 40
            + "KeyError: 'id'",
            "KeyError: 'id'",
        ),
        (json.dumps([{"type": "image", "data": "aGVsbG8=", "mimeType": "image/png"}]), "[media]"),
    ],
    ids=range(7),
)
def test_the_telling_part_of_a_result_is_shown(result, told, explain):
    assert f"→ {told}\n" in explain(playing([("bash", "make", result)]), "--content")


def test_a_long_run_fits_two_screens_and_keeps_its_error(explain):
    calls = reads(200)
    calls[120] = ("bash", "javac Sum.java", "bash: javac: command not found")
    requests = playing(calls)
    for options in (), ("--content",):
        text = explain(requests, *options)
        assert len(text.splitlines()) <= 105 and max(map(len, text.splitlines())) <= 120
        assert re.search(r"\n +121 .* bash ✗ missing_dependency", text)
    assert "javac: command not found" in text and "I am done." in text
    assert explain(requests, "--content", "--all").count("cat part_") == 199


def test_an_opening_that_most_calls_share_is_shown_once(explain):
    folder = "/home/agent/workspace/checkouts/payments-service"
    text = explain(playing([(t, f"cd {folder} && {c}", r) for t, c, r in reads(8)]), "--content")
    assert text.count(folder) == 1 and "…cat part_7.py" in text


def test_a_call_without_a_span_is_read_from_the_next_input(explain):
    spans = spans_of(playing([("lookup", "order 7", "unused")]))
    first, _, second, root = spans
    history = [
        {
            "role": "assistant",
            "parts": [{"type": "tool_call", "id": "a", "name": "lookup", "arguments": "A7"}],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": "Error: no order"}]},
    ]
    second["attributes"].append(pair("gen_ai.input.messages", json.dumps(history)))
    requests = [request_of([first, second, root])]
    assert re.search(r"\n +1 .*lookup ✗ \w+  A7\n +→ Error: no order\n +2 ", explain(requests, "--content"))
    rows = json.loads(explain(requests, "--format=json"))["turn_table"]
    assert [(row["tools"], row["errors"]) for row in rows] == [(["lookup"], 1), ([], 0)]


def test_a_handoff_that_returns_stays_with_the_agent_that_made_it(explain):
    def act(script):
        with script.agent("lead", "Refund the order."):
            script.say("")
            script.call("transfer_to_billing", {}, "Refunded.")
            with script.agent("billing", "Refund it."):
                script.say("Refunded.")
            script.say("It is done.")

    requests = bare_requests([act])
    history = [
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "a", "name": "transfer_to_billing"}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": "Refunded."}]},
    ]
    spans_of(requests)[-2]["attributes"].append(pair("gen_ai.input.messages", json.dumps(history)))
    rows = json.loads(explain(requests, "--format=json"))["turn_table"]
    assert [row["tools"] for row in rows] == [["transfer_to_billing"], [], []]


def test_content_stays_text(explain):
    text = explain(
        playing([("bash", "echo [red]x[/] \x1b]0;title\x07", "\x1b[2J\x9b\u202e[b]y")]), "--content"
    )
    assert "[red]x[/]" in text and "[b]y" in text and not re.search("[\x1b\x07\x9b\u202e]", text)


@pytest.mark.parametrize("seed", range(8))
def test_rows_hold_every_action_once_and_claim_only_what_is_so(seed, save):
    chance = random.Random(seed)
    choices = [
        (t, c, r) for t in "ab" for c in "xy" for r in ("Error: no such order", "Error: too late", "ok")
    ]
    calls = [
        c for _ in range(25) for c in chance.choices(choices, k=chance.randint(1, 3)) * chance.randint(1, 4)
    ]
    inputs = Inputs([save(playing(calls))])
    ((report, steps),) = load.runs(inputs, Settings())
    done = actions(turns(steps, report.verdict), Quotes(inputs, Settings(), {report.trace_id}))
    assert [(one.tool, one.text, one.result) for one in done[1:-1]] == calls
    rows = shorten(fold(done), 15)
    assert len(rows) <= 15 < len(fold(done))
    assert [id(action) for row in rows for action in row.actions] == list(map(id, done))
    for row in fold(done):
        assert all(len({(one.name, one.failed) for one in repeats}) == 1 for repeats in row.cycle)
        assert "the same call" not in row.summary or len({one.text for one in row.actions}) == 1
        assert (
            not re.search("the same (error|result)", row.summary) or len({a.result for a in row.actions}) == 1
        )


def test_every_dialect_shows_the_storm(data, run):
    expected = json.loads((data / "captures" / "expected.json").read_text())
    names = [
        n
        for n, case in expected.items()
        if n.endswith("/retry_storm") and case["content"] and case["visible"]
    ]
    assert len(names) > 15
    for name in names:
        text = run("explain", data / "captures" / f"{name}.jsonl.zst", "--content").stdout
        assert re.search(r"\n3-11 .* run_sql ✗ \w+: the same call.* 9 times\n +SELECT region", text), name
        # The OpenAI Agents SDK withholds the error's message.
        assert ("(no message)" if "openai-agents" in name else "could not connect") in text, name


def test_every_captured_text_is_found_again(data):
    inputs = Inputs([data / "captures"])
    runs = list(load.runs(inputs, Settings()))
    quotes = Quotes(inputs, Settings(), {trace for run in runs for trace in trace_ids(*run)})
    for report, steps in runs:
        for action in actions(turns(steps, report.verdict), quotes):
            assert (action.text_id is None) == (action.text is None)
            assert action.result_id is None or action.result is not None


def test_a_stable_run_is_told_what_to_fix(explain):
    calls = [*reads(3), ("bash", "javac Sum.java", "bash: javac: command not found"), *reads(6)[3:]]
    lines = explain(playing(calls)).splitlines()
    assert lines[0].startswith("stable: healthy")
    assert re.match(r"Problem +bash .*once in turn 4", lines[1]) and re.match(r"Fix +Install", lines[2])


def test_an_error_that_comes_back_later_points_to_its_first_turn(explain):
    failing = ("bash", "javac Sum.java", "bash: javac: command not found")
    text = explain(playing([*reads(2), failing, *reads(9)[2:], failing]))
    assert re.search(r"\n +11 .*missing_dependency: the same error as in turn 3\n", text)


@pytest.mark.parametrize(
    "form", ["0x{}", " {:.8}-{:.0} ", "00-{}-b7ad6b7169203331-01", "traceparent: 00-{}-b7ad6b7169203331-01"]
)
def test_a_trace_id_is_taken_as_it_is_pasted(form, requests, explain):
    trace = spans_of(requests[2:3])[0]["traceId"]
    assert explain(requests, "--trace", form.format(trace, "").upper()).startswith("unstable: tool_loop")
