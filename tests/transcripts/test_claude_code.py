import json

import pytest

from transcripts.writers import ClaudeCode


def test_the_trace_id_is_the_requests_and_the_cache_is_part_of_the_input(save, spans):
    session = ClaudeCode().healthy()
    first, second, *_ = spans(save(session.rows), "chat")
    assert first.trace_id.hex() == session.rows[0]["uuid"].replace("-", "")
    usage = {key.split(".", 2)[2]: count for key, count in first.attributes.items() if "usage" in key}
    assert usage == {
        "input_tokens": 100,
        "output_tokens": 5,
        "cache_read.input_tokens": 60,
        "cache_write.input_tokens": 30,
    }
    assert "Read the reports." in first.attributes["gen_ai.input.messages"]
    assert "gen_ai.input.messages" not in second.attributes


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("<system-reminder>\nBe brief.\n</system-reminder>", {}),
        ("<task-notification>It is done.</task-notification>", {}),
        ("Base directory for this skill: /skills/pdf", {"isMeta": True}),
        ("<command-name>/model</command-name>", {}),
        ("<local-command-stdout>Set the model</local-command-stdout>", {}),
        ("[Request interrupted by user for tool use]", {}),
        ("This session is being continued from a previous conversation.", {"isCompactSummary": True}),
    ],
)
def test_what_the_program_says_is_no_request(text, fields, save, counts):
    session = ClaudeCode()
    session.user("Read the report.")
    session.turn("Looking.", [("a", "ls", "north.txt", 0)])
    session.user(text, **fields)
    session.turn("Done.", [])
    assert counts(save(session.rows)) == [(2, 200, 10)]


def test_a_command_is_a_request_only_if_the_model_answers_it(save, counts):
    session = ClaudeCode().healthy()
    session.user("<command-name>/cost</command-name>")
    session.healthy("<command-message>init</command-message>\n<command-name>/init</command-name>", turns=1)
    session.user("<command-name>/exit</command-name>")
    assert [turns for turns, *_ in counts(save(session.rows))] == [4, 2]


def test_a_result_within_a_reply_does_not_split_it(save, counts, spans):
    session = ClaudeCode()
    session.user("Read both.")
    for call in "ab":
        session.use("reply", call, command=f"cat {call}")
        session.result(call, call)
    path = save(session.rows)
    assert counts(path) == [(1, 100, 5)]
    assert [call.attributes["gen_ai.tool.call.result"] for call in spans(path, "execute_tool")] == ["a", "b"]


def test_a_rejected_edit_is_a_failure_whatever_reminder_follows_it(save, report):
    session = ClaudeCode()
    session.user("Fix it.")
    for attempt in range(10):
        session.use(f"reply {attempt}", f"call {attempt}", "Edit", file_path="a.py", old_string="x")
        reminder = f"<system-reminder>{session.new_id()}</system-reminder>"
        text = f"<tool_use_error>String to replace not found in file.</tool_use_error>\n\n{reminder}"
        session.result(f"call {attempt}", text, is_error=True)
    (found,) = report(save(session.rows))["runs"]
    assert (found["pattern"], found["suspect"]["tool"]) == ("retry_storm", "Edit")


def test_a_call_that_was_interrupted_has_no_result(save, spans, counts):
    session = ClaudeCode()
    session.user("Build it.")
    session.use("reply", "call", command="make")
    path = save(session.healthy().rows)
    assert [turns for turns, *_ in counts(path)] == [1, 4]
    assert "gen_ai.tool.call.result" not in spans(path, "execute_tool")[0].attributes


def test_api_errors_are_failed_calls_and_only_the_last_fails_the_run(save, report, spans):
    session = ClaudeCode()
    session.user("Hello.")
    session.row("system", subtype="api_error", error={"status": 529, "formatted": "529 Overloaded"})
    session.turn("Hello.", [])
    session.user("And now?")
    session.row(
        "assistant", message={"model": "<synthetic>", "content": "API Error: 401"}, isApiErrorMessage=True
    )
    session.row("assistant", message={"model": "<synthetic>", "content": "No response requested."})
    path = save(session.rows)
    assert [(run["turns"], run["failed"]) for run in report(path)["runs"]] == [(2, False), (1, True)]
    assert [call.error for call in spans(path, "chat")] == ["529 Overloaded", None, "API Error: 401"]


def test_the_turn_after_a_compaction_says_so(save, spans):
    session = ClaudeCode().healthy(turns=0)
    session.row("system", subtype="compact_boundary")
    session.turn("Going on.", [])
    flags = [
        call.attributes.get("gen_ai.conversation.compacted") for call in spans(save(session.rows), "chat")
    ]
    assert flags == [None, True]


@pytest.mark.parametrize(("start", "is_marked"), [(0, False), (0, True), (7, True)])
def test_a_fork_counts_only_what_it_adds(start, is_marked, save, counts, tmp_path):
    original, fork = ClaudeCode().storm(), ClaudeCode(seed=1)
    mark = {"requestSessionId": original.id} if is_marked else {}
    fork.rows = [row | {"sessionId": fork.id} | mark for row in original.rows[start:]]
    fork.seconds = original.seconds
    save(fork.healthy().rows, "a.jsonl")
    save(original.rows, "b.jsonl")
    assert sorted(counts(tmp_path)) == [(4, 400, 20), (11, 1100, 55)]


def test_rows_that_a_file_repeats_count_once(save, counts):
    rows = ClaudeCode().healthy().rows
    assert counts(save(rows[:7] + rows[1:7] + rows[7:])) == [(4, 400, 20)]


@pytest.fixture
def delegated(save):
    """A session whose sub-agent works in the background, and is still stuck after the next request."""
    session, sub_agent = ClaudeCode(), ClaudeCode(seed=1)
    session.user("Have it looked into.")
    session.use("reply", "call", "Agent", prompt="Look.")
    sub_agent.seconds = session.seconds
    session.result("call", "Launched.")
    rows = [row | {"isSidechain": True, "agentId": "a1"} for row in sub_agent.storm().rows]
    save({"agentType": "Explore", "toolUseId": "call"}, "s/subagents/agent-a1.meta.json")
    return save(session.healthy(turns=0).rows, "s.jsonl"), save(rows, "s/subagents/agent-a1.jsonl")


def test_a_sub_agent_belongs_to_the_request_that_started_it(delegated, report, lineage, tmp_path):
    for path in delegated[0], tmp_path:
        runs = {run["turns"]: run for run in report(path)["runs"]}
        assert sorted(runs) == [1, 12]
        assert (runs[12]["pattern"], runs[12]["suspect"]["agent"]) == ("retry_storm", "Explore")
        assert lineage(path)[-1] == "claude-code > Agent > Explore"


def test_a_sub_agent_without_its_description_is_placed_by_time(delegated, lineage, counts, tmp_path):
    delegated[1].with_suffix(".meta.json").write_text("{")
    assert sorted(turns for turns, *_ in counts(tmp_path)) == [1, 12]
    assert lineage(tmp_path)[-1] == "claude-code > sub-agent"


def test_a_sub_agents_file_can_be_read_alone(delegated, counts):
    assert counts(delegated[1]) == [(11, 1100, 55)]


def test_a_problem_in_a_sub_agents_file_names_that_file(delegated, run):
    delegated[1].write_text("{\n" + delegated[1].read_text())
    result = run("report", delegated[0], "--format=json", status=1)
    assert str(delegated[1]) in result.stderr
    assert sum(found["turns"] for found in json.loads(result.stdout)["runs"]) == 13


def test_early_versions_have_sub_agents_among_the_sessions_rows(save, lineage):
    session, sub_agent = ClaudeCode(), ClaudeCode(seed=1)
    session.user("Have it looked into.")
    session.use("reply", "call", "Task", prompt="Look.")
    sub_agent.seconds = session.seconds
    session.rows += [row | {"isSidechain": True} for row in sub_agent.healthy(turns=1).rows]
    session.seconds = sub_agent.seconds
    session.result("call", "Found.")
    session.turn("Done.", [])
    assert lineage(save(session.rows)) == ["claude-code", *["claude-code > sub-agent"] * 2, "claude-code"]


def test_a_fork_does_not_repeat_the_calls_that_failed(save, counts, tmp_path):
    original, fork = ClaudeCode(), ClaudeCode(seed=1)
    original.user("Hello.")
    for text in "Hello.", "Anything else?":
        original.row("system", subtype="api_error", error="529 Overloaded")
        original.turn(text, [])
    mark = {"assistant": {"requestSessionId": original.id}}
    fork.rows = [row | {"sessionId": fork.id} | mark.get(row["type"], {}) for row in original.rows]
    fork.seconds = original.seconds
    save(original.rows, "a.jsonl")
    save(fork.healthy(turns=0).rows, "b.jsonl")
    assert counts(tmp_path) == [(4, 200, 10), (1, 100, 5)]


def test_sessions_whose_ids_only_count_up_are_kept_apart(save, counts, tmp_path):
    for seed in range(2):
        rows = ClaudeCode(seed).healthy().rows
        save([row | {"uuid": str(number)} for number, row in enumerate(rows)], f"{seed}.jsonl")
    assert counts(tmp_path) == [(4, 400, 20)] * 2
