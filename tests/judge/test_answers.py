"""Which answers count, as read from Batch files."""

import json

import pytest

from judge.runs import booking, prose, question, span_id, survey
from judge.server import REASON, answer, completion, respond


@pytest.fixture
def judged(run, requests, save, tmp_path):
    """The judgement of one run, given the text of the model's answer."""

    def judge(content, script=None, *options):
        file = save(script or booking())
        responses = respond(tmp_path / "responses.jsonl", requests(file, "--all"), content)
        result = run("judge", file, "--read-responses", responses, "--format=json", *options)
        (only,) = json.loads(result.stdout)["runs"]
        return only

    return judge


def turns(judgement):
    return [(lead["suspect"]["turn"], lead["suspect"]["source"]) for lead in judgement["suspects"]]


def test_an_answer_names_who_when_and_what(judged):
    script = booking()
    judgement = judged(answer(2, 3, 1), script, "--content")
    assert turns(judgement) == [(2, "model"), (3, "model"), (1, "model")]
    suspect = {"agent": "booker", "tool": "pay", "turn": 2, "error_type": "reasoning.hallucination"}
    suspect |= {"span_id": span_id(script.spans[2]), "source": "model"}
    assert judgement["suspects"][0] == {"suspect": suspect, "reason": REASON}


def test_reasons_need_content(judged):
    assert [lead["reason"] for lead in judged(answer(2, 3, 1))["suspects"]] == [None] * 3


def test_a_fault_of_the_environment_is_the_tools_span(judged):
    script = booking()
    suspect = judged(answer(1, error_type="Tool failure"), script)["suspects"][0]["suspect"]
    assert suspect["span_id"] == span_id(script.spans[1])
    assert suspect["error_type"] == "environment.tool_failure"


@pytest.mark.parametrize(
    "content",
    [
        f"```json\n{answer(2)}\n```",
        f"<think>Perhaps {answer(1)}?</think>Here it is: {answer(2)}",
        answer("#2"),
        answer(99, 2, 2),
        answer(2, error_type="<b>pwned</b>", reason="\ud800"),
        answer(2, failed=False),
        json.dumps({"summary": "Wrong fare.", "suspects": [{"step": 2}]}),
        [{"type": "text", "text": answer(2)}],
    ],
    ids=range(8),
)
def test_an_untidy_answer_counts_and_the_rules_fill_it_up(judged, content):
    judgement = judged(content, None, "--content")
    assert turns(judgement)[0] == (2, "model") and judgement["failed"]
    assert sorted(turns(judgement)[1:]) == [(1, "rules"), (3, "rules")]
    assert judgement["suspects"][0]["suspect"]["error_type"] in ("reasoning.hallucination", "unknown")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        *((text, "could not be read") for text in ("", None, "Step 2.", answer(2)[:-3], '{"a":' * 3000)),
        (f"The trace says {answer(1)}, but I say {answer(2)}", "could not be read"),
        *((answer(step), "named no real step") for step in (0, 4, -1, True, 1.5, None, "two", [2], 10**30)),
        ('{"suspects": 2}', "named no real step"),
        (answer(failed=False), "named no real step"),
    ],
    ids=range(17),
)
def test_the_rules_stand_after_a_bad_answer(judged, content, problem):
    judgement = judged(content)
    assert (judgement["source"], judgement["problem"]) == ("rules", f"the answer {problem}")
    assert {source for _, source in turns(judgement)} == {"rules"}


def test_a_run_that_looks_healthy_may_have_done_its_task(judged):
    contents = answer(failed=False), answer(2), answer(2, failed=None)
    good, bad, vague = (judged(content, booking(failed=False)) for content in contents)
    assert (good["source"], good["failed"], good["suspects"]) == ("model", False, [])
    assert (bad["source"], bad["failed"], turns(bad)[0]) == ("model", True, (2, "model"))
    assert (vague["source"], vague["failed"], vague["suspects"]) == ("rules", False, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_batch_with_errors_and_gaps_in_any_order(run, requests, save, tmp_path, encoding):
    file = save(*map(booking, range(5)), booking(capture="none"))
    ids = [request["custom_id"] for request in requests(file)]
    lines = [
        {"custom_id": ids[3], "response": {"status_code": 200, "body": completion(answer(2))}},
        {"custom_id": ids[3], "response": None, "error": {"code": "batch_expired"}},
        {"custom_id": ids[2], "response": {"status_code": 200, "body": {"choices": []}}},
        {"custom_id": ids[1], "response": {"status_code": 400, "body": {}}},
        {"custom_id": ids[0], "response": None, "error": {"code": "batch_expired"}},
    ]
    (responses := tmp_path / "out.jsonl").write_text("\r\n\r\n".join(map(json.dumps, lines)), encoding)
    found = json.loads(run("judge", file, "--read-responses", responses, "--format=json").stdout)
    assert [judgement["problem"] for judgement in found["runs"]] == [
        "the batch did not run the request",
        "the server answered with status 400",
        "the response was not a chat completion",
        None,
        "there is no response",
        "the spans hold no content",
    ]
    assert (found["model"], found["input_tokens"]) == ("scripted", 1000)


def test_files_that_do_not_belong_are_refused(run, requests, save, tmp_path):
    script = booking()
    file = save(script)
    responses = respond(tmp_path / "out.jsonl", requests(file), answer(2))
    refusal = run("judge", file, "--read-responses", tmp_path / "requests.jsonl", status=1).stderr
    assert "requests.jsonl:1: not a line of a batch's output" in refusal
    file.write_bytes(script.otlp(script.spans[:2] + script.spans[4:]))  # Step 2 would now be another.
    assert "no response is about a run" in run("judge", file, "--read-responses", responses, status=1).stderr


def test_a_second_pass_shows_more_of_a_long_runs_suspects_and_decides(run, requests, save, tmp_path):
    file = save(booking(), survey(80, sentences=30))
    first = requests(file)
    one = respond(tmp_path / "one.jsonl", first, answer(2), answer(40, 10, 70))
    (second,) = requests(file, "--second-pass", "--read-responses", one)
    sentences = [sentence.rstrip(".") for sentence in prose(40, 30).split(". ")]
    before, after = (sum(s in question(request) for s in sentences) for request in (first[1], second))
    assert after > 3 * before and "suspected #10, #40, #70" in question(second)
    for content, turn in (answer(41), 41), ("Hmm.", 40):
        two = respond(tmp_path / "two.jsonl", [second], content)
        found = run("judge", file, "--read-responses", one, "--read-responses", two, "--format=json").stdout
        assert [turns(judgement)[0][0] for judgement in json.loads(found)["runs"]] == [2, turn]
