"""Successes that read like failures, and trouble that hides behind something new."""

import pytest

from cases.stage import CONTENT, NO_CONTENT, played
from cases.writing import stamp

RECEIPTS = {
    "an empty list of errors": lambda n: {"success": True, "errors": [], "id": n},
    "an empty error": lambda n: {"exit_code": 0, "output": "", "error": ""},
    "a flag that is off": lambda n: {"took": n, "timed_out": False, "count": 7 * n},
    "a path": lambda n: "The file src/errors.py has been updated.",
    "a setting": lambda n: "Updated timeout to 30 seconds",
}


@pytest.mark.parametrize("receipt", RECEIPTS)
def test_a_receipt_that_holds_a_word_for_failure_is_no_storm(stage, receipt):
    with stage.agent(window=4) as agent:
        for n in range(20):
            agent.call("apply", {"item": stage.write.name()}, RECEIPTS[receipt](n))
    stage.never_unstable()


def test_a_large_count_that_rises_is_progress(stage):
    with stage.agent(window=4) as agent:
        for n in range(20):
            agent.call("download", {"file": "dump.tar"}, {"bytes_done": 15_456_789 + 1_000_003 * n})
    stage.always_stable()


def test_the_same_short_answer_for_each_of_many_items_is_no_loop(stage):
    with stage.agent(window=4) as agent:
        for _ in range(20):
            answer = "No entry on any of the lists matches this name or its known aliases."
            agent.call("sanctions_search", {"name": stage.write.name()}, answer)
    stage.never_unstable()


@played(CONTENT)
@pytest.mark.parametrize("between", ["a note", "a sleep", "a thought"])
def test_a_storm_is_not_hidden_by_what_comes_between_its_calls(stage, between):
    def once(agent, n):
        if between == "a note":
            agent.hear(f"Step {n} of 50. It is {stamp(n)}.")
        elif between == "a sleep":
            agent.call("sleep", {"seconds": n}, "ok")
        else:
            agent.call("think", {"thought": stage.write.sentence()}, "")
        agent.call("run_sql", {"query": "select 1"}, error=stage.says.unavailable)

    stage.goes_on(once, "retry_storm")


@pytest.mark.parametrize(
    "result",
    [lambda n: f"12 passed in {1 + n / 13:.2f}s", lambda n: f"sent, message id aBcDeFgHiJk{chr(97 + n)}"],
    ids=["a duration", "an id of letters"],
)
def test_a_loop_is_not_hidden_by_what_always_changes(stage, result):
    stage.goes_on(lambda agent, n: agent.call("run", {"command": "go"}, result(n)), "tool_loop")


@pytest.mark.parametrize("reads", [True, False], ids=["read, edit, test", "edit, test"])
@pytest.mark.parametrize(
    "verdict", ["===== 48 passed in 1.31s =====", "Ran 48 tests\n\nOK", "Build succeeded."]
)
def test_checks_that_pass_alike_after_each_of_many_edits_are_no_loop(stage, reads, verdict):
    report = f"{stage.write.prose(8)}\n{verdict}"
    with stage.agent(window=4) as agent:
        for _ in range(40):
            stage.work(agent, reads)
            agent.call("edit_file", {"path": stage.write.name(), "new": stage.write.words(15)}, "Done.")
            agent.call("bash", {"command": "make check"}, report)
    stage.never_unstable()


def test_a_listing_that_is_looked_at_again_between_new_files_is_no_loop(stage):
    listing = stage.write.prose(8)
    with stage.agent(window=4) as agent:
        for _ in range(40):
            agent.call("read_file", {"path": stage.write.name()}, "\n".join(stage.write.code(6)))
            agent.call("edit_file", {"path": stage.write.name(), "new": stage.write.words(15)}, "Done.")
            agent.call("bash", {"command": "git status"}, listing)
    stage.never_unstable()


@played(NO_CONTENT)
def test_a_storm_without_content_is_not_hidden_by_talk_between_its_calls(stage):
    def once(agent, n):
        agent.think()
        agent.call("book_flight", error=stage.says.unavailable)

    stage.goes_on(once, "retry_storm")


@pytest.mark.parametrize(
    "result",
    ["Ticket closed as invalid", {"status": "rejected"}, "Timeout set", "Errors found: none"],
    ids=str,
)
def test_different_calls_succeed_with_a_word_for_failure(stage, result):
    with stage.agent(window=4) as agent:
        for _ in range(20):
            agent.call("review", {"item": stage.write.name()}, result)
    stage.always_stable()


START_UP = (
    'Traceback (most recent call last):\n  File "/etc/site.py", line 3, in <module>\n'
    "ModuleNotFoundError: No module named 'rich'\nRemainder of file ignored\n"
)
SOURCE = 'try:\n    run()\nexcept OSError:\n    print("Error: permission denied")\n'


@pytest.mark.parametrize("opening", [START_UP, SOURCE], ids=["a start-up traceback", "source code"])
def test_commands_exit_0_after_text_that_looks_like_an_error(stage, opening):
    with stage.agent(window=4) as agent:
        for _ in range(20):
            output = f"<returncode>0</returncode>\n<output>\n{opening}{stage.write.prose(3)}\n</output>"
            agent.call("bash", {"command": f"python {stage.write.name()}.py"}, output)
    stage.always_stable()


@pytest.mark.parametrize(
    "error", ["context deadline exceeded", "context canceled", "The request took too long"]
)
def test_model_calls_that_time_out_now_and_then_are_no_overflow(stage, error):
    with stage.agent(window=4) as agent:
        for _ in range(12):
            agent.think(error=error)
            stage.work(agent, 1)
    stage.always_stable()


def test_agents_that_debate_politely_are_no_loop(stage):
    with stage.script.span("debate"):
        for name in ["author", "critic"] * 10:
            with stage.agent(name) as agent:
                agent.think(f"Great point, I agree. {stage.write.prose(12)}")
    stage.never_unstable()


@pytest.mark.parametrize("seconds", [10, 70])
@pytest.mark.parametrize(("command", "state"), [("make report", "unstable"), ("sleep 9; ls out", "stable")])
def test_a_slow_call_is_a_wait_only_if_it_sleeps(stage, seconds, command, state):
    with stage.agent(window=4) as agent:
        for _ in range(8):
            agent.call("bash", {"command": command}, "report.txt totals.txt", seconds=seconds)
    assert stage.script.run["state"] == state


def test_a_slow_model_is_no_patient_poller(stage):
    with stage.agent(window=4) as agent:
        for _ in range(8):
            span = stage.script.start(
                "chat gpt-4o", {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
            )
            stage.script.wait(70)
            agent.call("list_files", {"path": "out"}, "report.txt totals.txt", span=span)
    assert stage.script.run["state"] == "unstable"


def test_a_new_plan_between_repeats_is_no_progress(stage):
    with stage.agent(window=4) as agent:
        for _ in range(8):
            agent.call("read_file", {"path": "notes.md"}, START_UP * 3)
            agent.call("update_plan", {"plan": stage.write.prose(2)}, "Plan updated")
    assert stage.script.run["state"] == "unstable"


def test_a_command_with_no_output_is_no_check(stage):
    script = stage.write.prose(8)
    folder = "/home/dev/work/shop/services/billing"
    trailer = f"[Current working directory: {folder}]\n[Python interpreter: {folder}/env/bin/python]"
    with stage.agent(window=4) as agent:
        for _ in range(8):
            agent.call(
                "bash", {"command": "rm try.py"}, f"[The command completed with exit code 0.]\n{trailer}"
            )
            agent.call(
                "write_file", {"path": "try.py", "text": script + stage.write.prose(1)}, "File created"
            )
            agent.call("bash", {"command": "python try.py"}, stage.write.prose(6))
    stage.never_unstable()
