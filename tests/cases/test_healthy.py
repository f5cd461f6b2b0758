"""Healthy work that fools simpler detectors. None of it is ever unstable, and plain progress stays stable."""

import json

import pytest

from cases.stage import BARE_CLIENT, CONTENT, NO_CONTENT, everywhere, played, with_content
from cases.writing import Page, numbered, stamp
from scripted import Call, ours, worst


@everywhere
def test_two_hundred_turns_of_new_material(stage):
    with stage.agent(window=6) as agent:
        stage.work(agent, 200)
    stage.always_stable()
    assert stage.script.run["turns"] == 200


@everywhere
@pytest.mark.parametrize("before", [1, 4, 20])
def test_one_large_file_makes_the_context_jump_fivefold(stage, before):
    with stage.agent(window=6) as agent:
        stage.work(agent, before)
        agent.call("read_file", {"path": "ledger.py"}, "\n".join(stage.write.code(agent.context // 15)))
        stage.work(agent, 20)
    stage.always_stable()


PAGES = {
    "prose": lambda write, offset: write.prose(12),
    "code": lambda write, offset: "\n".join(write.code(6)),
    "records": lambda write, offset: {"items": write.records(offset, 10), "next_offset": offset + 10},
    "numbers": lambda write, offset: "\n".join(
        f"{offset + n},{write.random.random():.4f}" for n in range(40)
    ),
    "ids": lambda write, offset: {"keys": [write.id() for _ in range(10)], "has_more": True},
}


@everywhere
@pytest.mark.parametrize("page", PAGES)
def test_paging_with_a_rising_offset(stage, page):
    with stage.agent(window=6) as agent:
        for offset in range(0, 400, 10):
            agent.call("list_items", {"offset": offset, "limit": 10}, PAGES[page](stage.write, offset))
    stage.always_stable()


@everywhere
@pytest.mark.parametrize("check", ["the same command", "a command for each file"])
def test_the_same_three_steps_for_each_of_many_files(stage, check):
    with stage.agent(window=6) as agent:
        for _ in range(25):
            path, lines = f"src/{stage.write.name()}.py", stage.write.code(4)
            agent.call("read_file", {"path": path}, "\n".join(["import logging", "import os", "", *lines]))
            agent.call(
                "edit_file", {"path": path, "old": lines[1], "new": stage.write.words(7)}, stage.says.done
            )
            command = "ruff check ." if check == "the same command" else f"ruff check {path}"
            agent.call("bash", {"command": command}, "All checks passed!")
    stage.always_stable()


@everywhere
def test_the_same_three_short_steps_for_each_of_many_files(stage):
    with stage.agent(window=6) as agent:
        for n in range(25):
            path = f"scans/IMG_{n:04}.png"
            agent.call("stat", {"path": path}, {"bytes": stage.write.random.randrange(10**6), "type": "png"})
            agent.call("convert", {"path": path, "to": "webp"}, stage.says.done)
            agent.call("delete", {"path": path}, "")
    stage.never_unstable()


def pytest_failure(write, n):
    test, value = write.name(), write.name()
    return (
        "============================= test session starts ==============================\n"
        "platform linux -- Python 3.12.3, pytest-8.2.0, pluggy-1.5.0\nrootdir: /srv/billing\n"
        "configfile: pyproject.toml\nplugins: cov-5.0.0, xdist-3.6.1\ncollected 48 items\n\n"
        "=================================== FAILURES ===================================\n"
        f"____ test_{test} ____\n>       assert {value}(invoice) == expected\n"
        f"E       AssertionError: {write.words(6)}\ntests/test_totals.py:{40 + 7 * n}: AssertionError\n"
        "=========================== short test summary info ============================\n"
        f"FAILED tests/test_totals.py::test_{test}\n========= 1 failed, {20 + n} passed in 1.{n}2s ========="
    )


FAILURES = {
    "long report": pytest_failure,
    "one line": lambda write, n: f"NameError: name '{write.name()}' is not defined",
    "other numbers": lambda write, n: f"AssertionError: expected 1200, got {write.random.randrange(9999)}",
}


@everywhere
@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("flagged", [True, False], ids=["span error", "text only"])
def test_a_new_edit_then_the_same_test_command_fails_in_a_new_way(stage, failure, flagged):
    with stage.agent(window=6) as agent:
        for n in range(15):
            agent.call(
                "edit_file", {"path": "totals.py", "new": "\n".join(stage.write.code(1))}, stage.says.done
            )
            report = FAILURES[failure](stage.write, n)
            agent.call("bash", {"command": "pytest -x"}, report, report if flagged else None)
        agent.call("bash", {"command": "pytest -x"}, "48 passed in 1.31s")
    stage.never_unstable()


LOG_LINES = {
    "prose": lambda write, n: f"{stamp(n * 5)} INFO {write.sentence()}",
    "counters": lambda write, n: f"epoch {n + 1}/40 loss={write.random.random():.4f} lr=0.001",
}


@everywhere
@pytest.mark.parametrize("line", LOG_LINES)
@pytest.mark.parametrize("already", [0, 60], ids=["new log", "long log"])
def test_polling_a_job_whose_output_grows(stage, line, already):
    log = [LOG_LINES[line](stage.write, n) for n in range(already + 30)]
    with stage.agent(window=4) as agent:
        for n in range(30):
            agent.call("job_output", {"job": "build-7"}, "\n".join(log[: already + n + 1]))
            stage.script.wait(3)
    stage.never_unstable()


def poll(stage, agent, times, apart, how="idle", reply=None, tool="get_status"):
    """The time between polls passes outside any span, within the tool, or in a tool that sleeps."""
    for _ in range(times):
        agent.call(
            tool, {"job": "export-7"}, reply or stage.says.pending, seconds=apart * (how == "blocking")
        )
        if how == "sleep tool":
            agent.call("sleep", {"seconds": apart}, "", seconds=apart)
        elif how == "idle":
            stage.script.wait(apart)


WAYS_TO_WAIT = pytest.mark.parametrize("how", ["idle", "blocking", "sleep tool"])


@everywhere
@WAYS_TO_WAIT
@pytest.mark.parametrize("apart", [120, 300])
def test_a_dozen_polls_minutes_apart(stage, how, apart):
    with stage.agent(window=6) as agent:
        poll(stage, agent, 12, apart, how, {"job": "export-7", "state": stage.says.pending})
        agent.call("get_status", {"job": "export-7"}, stage.says.done)
    stage.always_stable()


@with_content
def test_a_far_longer_unchanged_wait_is_a_warning(stage):
    with stage.agent(window=6) as agent:
        poll(stage, agent, 100, 180)
    assert stage.script.run["state"] == "warning"


@everywhere
@WAYS_TO_WAIT
@pytest.mark.parametrize("shape", ["word", "json", "json with a time"])
def test_thirty_polls_ten_seconds_apart(stage, how, shape):
    with stage.agent(window=6) as agent:
        stage.work(agent, 2)
        for n in range(30):
            reply = {"job": "export-7", "status": stage.says.pending}
            reply |= {"checked_at": stamp(10 * n)} if shape == "json with a time" else {}
            poll(stage, agent, 1, 8, how, None if shape == "word" else reply)
        agent.call("get_status", {"job": "export-7"}, stage.says.done)
        agent.think(stage.write.prose(3))
    stage.never_unstable()


@with_content
def test_quick_polling_is_a_loop_once_the_stated_time_has_passed(stage):
    stage.configure(patience_seconds=120)
    with stage.agent(window=6) as agent:
        poll(stage, agent, 11, 8)
        assert worst(agent.steps) != "unstable"
        poll(stage, agent, 30, 8)
    assert (stage.script.run["state"], stage.script.run["pattern"]) == ("unstable", "tool_loop")


@with_content
def test_a_named_polling_tool_may_be_quick_and_wordy(stage):
    stage.configure(polling_tools=["describe_stack"])
    reply = {"status": "CREATE_IN_PROGRESS", "description": stage.write.prose(10)}
    with stage.agent(window=6) as agent:
        poll(stage, agent, 40, 0, reply=reply, tool="describe_stack")
    stage.never_unstable()


@everywhere
@pytest.mark.parametrize("apart", [0, 3])
@pytest.mark.parametrize("together", [False, True], ids=["one a turn", "all in one turn"])
def test_polling_six_workers_until_the_last_two_finish(stage, apart, together):
    rounds = dict(zip("abcdef", [2, 3, 5, 6, 14, 15], strict=True))
    with stage.agent(window=16) as agent:
        for n in range(1, 16):
            states = {w: stage.says.done if n == last else stage.says.pending for w, last in rounds.items()}
            calls = [
                Call("check_worker", {"worker": w}, {"worker": w, "status": states[w]})
                for w in rounds
                if n <= rounds[w]
            ]
            for turn in [calls] if together else [[call] for call in calls]:
                agent.turn(*turn)
                stage.script.wait(apart + 3 * together)
    stage.never_unstable()


@pytest.mark.parametrize(
    ("stage", "items"),
    [
        ("english-full-formulaic", "numbers"),
        ("russian-full-formulaic", "texts"),
        ("chinese-tools-silent", "numbers"),
        ("english-none-fresh", "numbers"),
    ],
    indirect=["stage"],
)
def test_a_worker_with_five_hundred_invocations_under_one_root(stage, items):
    rules = stage.write.prose(8)
    with stage.script.span("consume queue"):
        for n in range(500):
            item = stage.write.sentence() if items == "texts" else f"#{70000 + n}"
            with stage.agent("triage", f"{stage.says.task} {item}") as agent:
                agent.call("get_rules", {}, rules)
                agent.call("label_ticket", {"ticket": 70000 + n, "label": "billing"}, stage.says.done)
            assert ours(agent.span)["turns"] == 2
    stage.always_stable()
    assert stage.script.run["turns"] == 1000


@played(["english-tools-silent", "chinese-tools-silent"])
def test_five_thousand_turns_of_new_material(stage):
    with stage.agent(window=1) as agent:
        for n in range(5000):
            if n % 400 == 399:
                agent.compact(stage.write.prose(20), 3000)
            agent.call("fetch_page", {"page": n}, stage.write.words(70))
    stage.always_stable()


@played(["english-tools-fresh", "thai-tools-fresh", "russian-full-fresh"])
def test_several_huge_results_then_ordinary_work(stage):
    with stage.agent(window=1) as agent:
        for n in range(4):
            stage.work(agent, 3)
            context = agent.context
            agent.call(
                "download", {"part": n}, stage.write.words(160_000).encode()[: 2**20].decode(errors="ignore")
            )
            agent.context = context + 5000  # The framework shows the model only the start.
        stage.work(agent, 40)
    stage.always_stable()


@everywhere
@pytest.mark.parametrize("failing", [False, True], ids=["succeeds", "fails once"])
def test_the_same_short_job_every_five_minutes_in_one_conversation(stage, failing):
    conversation = {"gen_ai.conversation.id": "nightly", "session.id": "nightly"}
    inbox, summary = stage.write.prose(8), stage.write.prose(3)
    for _ in range(30):
        with stage.agent("cron", attributes=conversation) as agent:
            error = stage.says.unavailable if failing else None
            agent.call("read_inbox", {"folder": "billing"}, inbox, error, attributes=conversation)
            agent.think(summary, attributes=conversation)
        stage.script.wait(300)
    stage.always_stable()
    assert [run["turns"] for run in stage.script.runs] == [2] * 30


@played(CONTENT, NO_CONTENT)
@pytest.mark.parametrize("signal", ["GraphInterrupt", "langgraph.errors.ParentCommand", "NodeInterrupt"])
@pytest.mark.parametrize("ends", ["tool", "node"])
def test_pauses_and_handoffs_that_end_spans_with_an_error(stage, signal, ends):
    pause = {"error": f"{signal}((Interrupt(value='{stage.says.pending}'),))", "error_type": signal}
    with stage.agent(window=6) as agent:
        for n in range(15):
            with stage.script.span("tools", **pause):
                agent.call(
                    "refund", {"order": 5000 + n}, stage.says.done, **(pause if ends == "tool" else {})
                )
    stage.always_stable()
    assert not any("suspect.error_type" in ours(span) for span in stage.script.spans)


@everywhere
@pytest.mark.parametrize("reports_cache", [True, False], ids=["cache counted apart", "cache not reported"])
@pytest.mark.parametrize("misses", [{2}, {12}, {5, 6, 7}, set(range(3, 30, 3))], ids=str)
def test_input_tokens_without_the_cached_part_then_a_miss(stage, reports_cache, misses):
    with stage.agent(window=6) as agent:
        agent.context = 40_000
        for n in range(30):
            fresh = agent.context if n in misses else stage.write.random.randint(3, 40)
            usage = {"input_tokens": fresh, "output_tokens": 90}
            usage |= {"cache_read.input_tokens": agent.context - fresh} if reports_cache else {}
            stage.work(agent, 1, usage=usage)
    stage.always_stable() if reports_cache else stage.never_unstable()


@everywhere
@pytest.mark.parametrize("usage", [{}, {"input_tokens": 0, "output_tokens": 0}], ids=["absent", "zero"])
@pytest.mark.parametrize("streamed", ["sn", "ssssn", "nsnssnssssnssssssssn"])
def test_streamed_calls_without_usage_between_normal_ones(stage, usage, streamed):
    with stage.agent(window=6) as agent:
        agent.context = 20_000
        for kind in streamed * (40 // len(streamed)):
            stage.work(agent, 1, usage=usage if kind == "s" else None)
    stage.always_stable()
    assert stage.script.run["tokens.input"] + stage.script.run["tokens.output"] == agent.tokens()
    assert not any(
        "growth_ratio" in ours(s) for s in agent.models if not s.attributes.get("gen_ai.usage.input_tokens")
    )


@played(CONTENT, BARE_CLIENT)
@pytest.mark.parametrize("cut", [128, 500, 1024])
def test_content_cut_at_a_length_limit_starts_the_same_every_turn(stage, cut):
    stage.configure(cut=cut)
    if stage.capture == "messages":
        stage.guard_cannot_know("signals", because="it gets whole messages, and the spans have none left")
    preamble, schema = stage.write.prose(40), stage.write.prose(40)
    with stage.agent(task=stage.says.task + preamble, window=6) as agent:
        for n in range(20):
            found = {"schema": schema, "rows": stage.write.prose(8)}
            agent.call("query", {"context": preamble, "page": n}, json.dumps(found, ensure_ascii=False))
    stage.always_stable()


@with_content
def test_a_file_is_read_again_after_each_of_many_edits(stage):
    lines = stage.write.code(12)
    with stage.agent(window=4) as agent:
        for n in range(12):
            lines[7 * n : 7 * n + 7] = new = stage.write.code(1)
            agent.call(
                "edit_file", {"path": "totals.py", "line": 7 * n, "new": "\n".join(new)}, stage.says.done
            )
            agent.call("read_file", {"path": "totals.py"}, numbered(lines, 0, len(lines)))
    stage.never_unstable()


@played(["english-full-fresh"])
@pytest.mark.parametrize("edits", [False, True])
def test_failures_that_are_cut_short_still_show_something_new(stage, edits):
    with stage.agent(window=4) as agent:
        for _ in range(12):
            if edits:
                agent.call("edit_file", {"path": stage.write.name(), "new": stage.write.words(15)}, "Done.")
            report = f"Exit code 1\nAssertionError: the pages differ\n{stage.write.words(600)}"
            agent.call("bash", {"command": f"python check.py {stage.write.name()}"}, report[:500])
    stage.always_stable()


@played(CONTENT)
@pytest.mark.parametrize("cut", [128, 500, 1024])
def test_plain_text_cut_at_a_length_limit_starts_the_same_every_turn(stage, cut):
    stage.configure(cut=cut)
    stage.guard_cannot_know("signals", because="it gets whole messages")
    query, header = stage.write.words(400), stage.write.words(400)
    with stage.agent(window=6) as agent:
        for _ in range(20):
            agent.call("query", f"{query} {stage.write.words(3)}", f"{header} {stage.write.prose(8)}")
    stage.always_stable()


@with_content
@pytest.mark.parametrize("value", ["words", "numbers"])
@pytest.mark.parametrize("how", ["the call returns the page", "a snapshot follows", "the call times out"])
def test_a_form_is_filled_field_by_field(stage, value, how):
    page = Page(stage.write)
    with stage.agent(window=4) as agent:
        for n in range(20):
            typed = stage.write.words(2) if value == "words" else str(stage.write.random.randrange(9999))
            page.lines[5 * n] += f" value={typed}"
            fill = "fill", {"element": 5 * n, "text": typed}
            if how == "a snapshot follows":
                agent.call(*fill, stage.says.done)
                agent.call("snapshot", {}, page.show())
            else:
                timeout = "TimeoutError: Timeout 500ms exceeded.\n" * (how == "the call times out")
                agent.call(*fill, timeout + page.show())
    stage.never_unstable()


@with_content
@pytest.mark.parametrize("renumbers", [False, True], ids=["fixed numbers", "new numbers"])
@pytest.mark.parametrize("times_out", ["", "item", "item back"])
def test_a_browser_returns_to_one_list_between_new_items(stage, renumbers, times_out):
    listing, timeout = Page(stage.write), "TimeoutError: Locator.click: Timeout 500ms exceeded.\n"
    with stage.agent(window=4) as agent:
        for n in range(15):
            agent.call("click", {"element": n}, timeout * ("item" in times_out) + Page(stage.write).show())
            agent.call("click", {"element": 99}, timeout * ("back" in times_out) + listing.show(renumbers))
    stage.never_unstable()


@with_content
@pytest.mark.parametrize("tool", ["get_ticket", "read_ticket", "search_tickets"])
def test_tickets_with_like_json_are_done_in_turn(stage, tool):
    template = {stage.write.name(): stage.write.words(4) for _ in range(12)}
    with stage.agent(window=4) as agent:
        for n in range(20):
            ticket = template | {"id": 4100 + n, "title": stage.write.words(4), "owner": stage.write.name()}
            agent.call(tool, {"id": 4100 + n}, ticket)
            agent.call("close_ticket", {"id": 4100 + n}, template | {"id": 4100 + n, "status": "closed"})
    stage.never_unstable()


@with_content
def test_one_look_up_fails_for_each_of_many_items(stage):
    with stage.agent(window=4) as agent:
        for _ in range(15):
            item = {"name": stage.write.name()}
            agent.call("look_up", item, error="404 Not Found")
            agent.call("read_archive", item, stage.write.prose(4))
    stage.always_stable()


@played(CONTENT[:3], BARE_CLIENT)
@pytest.mark.parametrize("source", ["the task", "a result"])
def test_each_name_on_a_list_is_searched_for_and_not_found(stage, source):
    names = [stage.write.name() for _ in range(20)]
    listed = ", ".join(names)
    with stage.agent(task=stage.says.task + listed * (source == "the task"), window=4) as agent:
        agent.call(
            "read_file", {"path": "names.txt"}, listed if source == "a result" else stage.write.prose(4)
        )
        for name in names:
            agent.call("search_code", {"folder": "source", "pattern": name}, "No matches found.")
    stage.never_unstable()


@with_content
@pytest.mark.parametrize("marked", [True, False], ids=["compaction marked", "unmarked"])
def test_files_are_read_again_after_each_compaction_and_then_edited(stage, marked):
    files = {stage.write.name(): "\n".join(stage.write.code(10)) for _ in range(9)}
    with stage.agent(window=4) as agent:
        for _ in range(4):
            flag = {"gen_ai.conversation.compacted": marked}
            for path, text in files.items():
                agent.call("read_file", {"path": path}, text, attributes=flag)
                flag = None
            for path in files:
                agent.call("edit_file", {"path": path, "new": stage.write.words(20)}, stage.says.done)
            agent.compact(stage.write.prose(5), 1500)
    stage.never_unstable()


@played(CONTENT[:3])
def test_a_long_answer_comes_in_parts_that_each_hit_the_limit(stage):
    with stage.agent(window=4) as agent:
        for _ in range(12):
            agent.think(stage.write.prose(12), attributes={"gen_ai.response.finish_reasons": ["length"]})
            agent.hear(stage.says.carry_on)
    stage.never_unstable()


@played(["english-messages-fresh"])
def test_a_workers_items_differ_only_in_the_system_prompt(stage):
    rules, workers = stage.write.prose(8), []
    with stage.script.span("consume queue"):
        for n in range(20):
            with stage.agent("triage", system=f"Triage ticket {70000 + n}.") as worker:
                worker.call("get_rules", {}, rules)
                worker.think(stage.says.done)
            workers.append(worker)
    assert {ours(worker.models[0])["turn"] for worker in workers} == {1}
    stage.always_stable()


@with_content
def test_a_shell_sleeps_a_few_seconds_between_polls(stage):
    with stage.agent(window=4) as agent:
        for _ in range(20):
            agent.call("bash", {"command": "cat status"}, stage.says.pending)
            agent.call("bash", {"command": "sleep 3"}, "", seconds=3)
    stage.never_unstable()


def test_empty_replies_whose_calls_leave_no_trace(stage):
    with stage.agent(window=1) as agent:
        for _ in range(20):
            agent.think("")
            agent.context += stage.write.random.randint(200, 900)
    stage.always_stable()
