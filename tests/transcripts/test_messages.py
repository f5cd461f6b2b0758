import re

import pytest

from transcripts.writers import ERROR, Anthropic, ClaudeCode, OpenAiChat

STORM = OpenAiChat().storm().rows


@pytest.mark.parametrize(
    ("content", "name", "runs"),
    [
        ({"id": 7, "messages": STORM}, "a.json", 1),
        (STORM, "a.jsonl", 1),
        ([STORM, STORM], "a.jsonl", 2),
        ([STORM, STORM], "a.json", 2),
        ([{"messages": STORM}, Anthropic().storm().content()], "a.jsonl", 2),
        ([{"messages": STORM}, Anthropic().storm().content()], "a.json", 2),
    ],
)
def test_a_file_has_one_conversation_or_many(content, name, runs, save, report):
    found = report(save(content, name))["runs"]
    assert [(run["turns"], run["pattern"]) for run in found] == [(11, "retry_storm")] * runs


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 40, "output_tokens": 5, "cache_read_input_tokens": 60},
    ],
)
def test_a_replys_usage_is_read_in_each_convention(usage, save, counts, spans):
    path = save([STORM[0], {"role": "assistant", "content": "Hello.", "usage": usage}], "a.json")
    assert counts(path) == [(1, 100, 5)]
    assert spans(path, "chat")[0].attributes["gen_ai.usage.cache_read.input_tokens"] == 60


@pytest.mark.parametrize(
    "turn",
    [
        [
            {"role": "assistant", "content": None, "function_call": {"name": "read", "arguments": "{}"}},
            {"role": "function", "name": "read", "content": f"Error: {ERROR}"},
        ],
        [
            {
                "role": "assistant",
                "tool_calls": [{"id": "call_0", "function": {"name": "read", "arguments": {}}}],
            },
            {"role": "tool", "tool_call_id": "call_0", "content": {"error": ERROR}},
        ],
    ],
    ids=["no ids", "the same id"],
)
def test_calls_need_no_ids_of_their_own(turn, save, report):
    (found,) = report(save([STORM[0], *turn * 10], "a.json"))["runs"]
    assert (found["turns"], found["pattern"], found["suspect"]["tool"]) == (10, "retry_storm", "read")


def test_results_in_the_users_role_are_no_requests(save, counts):
    turn = [{"role": "assistant", "content": "cat a"}, {"role": "user", "content": f"Observation: {ERROR}"}]
    assert counts(save([STORM[0], *turn * 3], "a.json")) == [(3, 0, 0)]


def test_a_role_is_read_in_any_case_and_an_unknown_one_is_reported(save, run, counts):
    assert counts(save([STORM[0], {"role": "Assistant", "content": "Hello."}], "a.json")) == [(1, 0, 0)]
    result = run("report", save([*STORM, {"role": "bot", "content": "Hello."}], "a.json"), status=1)
    assert "its role is none of" in result.stderr


def test_steps_without_times_have_no_date(save, report, run):
    found = report(path := save(STORM, "a.json"))
    assert [(one["start"], one["seconds"]) for one in found["runs"]] == [(None, None)]
    assert {(one["first_seen"], one["last_seen"]) for one in found["summary"]["problems"]} == {(None, None)}
    for form in "text", "markdown", "csv", "html":
        assert not re.search(r"1970-01|Jan 1970|Seen \.", run("report", path, "--format", form).stdout)


def test_a_problem_is_dated_by_the_runs_that_have_times(save, report):
    rows = ClaudeCode().storm().content()
    timed, untimed = save(rows), save([row["message"] for row in rows if "message" in row], "a.json")
    for paths in (timed, untimed), (untimed, timed):
        (shared,) = (one for one in report(*paths)["summary"]["problems"] if one["kind"] == "error")
        assert shared["runs"] == 2 and "2000" < shared["first_seen"] <= shared["last_seen"]


def test_a_conversation_that_two_exports_have_counts_once(save, counts):
    healthy = OpenAiChat().healthy().rows
    assert counts(save([healthy, STORM], "a.jsonl"), save([STORM], "b.jsonl")) == counts(
        save([healthy, STORM])
    )
