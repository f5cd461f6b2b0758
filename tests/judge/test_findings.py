"""The other commands, with --findings."""

import csv
import io
import json

import pytest

from judge.runs import booking, failing, span_id, storm, trace_id
from judge.server import answer, respond
from scripted import Script

REASON = "It paid <script>250</script> \x1b[2J[bold]euros."


@pytest.fixture
def scripts():
    return [booking(1), booking(2), booking(3), storm(), booking(failed=False)]


@pytest.fixture
def judge(run, requests, save, tmp_path):
    """Gives the arguments that name the traces and the findings."""

    def write(scripts, *contents):
        file, findings = save(*scripts), tmp_path / "findings.json"
        responses = respond(tmp_path / "responses.jsonl", requests(file, "--all"), *contents)
        run("judge", file, "--read-responses", responses, "--content", "-o", findings)
        return file, "--findings", findings

    return write


@pytest.fixture
def judged(judge, scripts):
    plan = answer(1, error_type="planning.ineffective_plan")
    return judge(scripts, answer(2, reason=REASON), answer(2), "Hmm.", plan, answer(failed=False))


def test_explain_lists_the_models_suspects_and_its_reasons_only_as_content(run, judged, scripts):
    command = "explain", *judged, "--trace", trace_id(scripts[0])
    plain, quoted = run(*command).stdout, run(*command, "--content").stdout
    assert f"1. agent booker, tool pay, turn 2, span {span_id(scripts[0].spans[2])}" in plain
    assert "reasoning.hallucination (by a model)" in plain and "It paid" not in plain
    assert "It paid <script>250</script> \\x1b[2J[bold]euros." in quoted
    found = json.loads(run(*command, "--format=json").stdout)
    assert found["suspect"] == found["judgement"]["suspects"][0]["suspect"]
    assert found["judgement"]["suspects"][0]["reason"] is None
    assert "the rules stand" in run("explain", *judged, "--trace", trace_id(scripts[2])).stdout


def test_a_report_groups_the_findings_and_leaves_its_own_conclusions(run, judged):
    before, after = (
        json.loads(run("report", *given, "--format=json").stdout) for given in (judged[:1], judged)
    )
    assert after["summary"].pop("findings") == {
        "runs": 4,
        "runs_with_suspect": 3,
        "error_types": {"reasoning.hallucination": 2, "planning.ineffective_plan": 1},
        "agents": {"booker": 2, "analyst": 1},
        "tools": {"pay": 2, "list_tables": 1},
    }
    assert after["summary"] == before["summary"]
    rows = csv.DictReader(io.StringIO(run("report", *judged, "--format=csv").stdout))
    assert [row["suspect_source"] for row in rows] == ["model", "model", "rules", "rules", ""]


@pytest.mark.parametrize(
    ("form", "name"),
    [("text", "<b>\\x1b@x"), ("markdown", "`<b>\\x1b@x` (1)"), ("html", "<td>&lt;b&gt;\x1b@x</td>")],
)
def test_every_report_shows_the_groups_with_names_as_text(run, judge, form, name):
    script = Script()
    with failing(script, name="<b>\x1b@x") as agent:
        agent.think("Done.")
    shown = run("report", *judge([script], answer(1, reason=REASON)), "--format", form).stdout
    assert "A model judged 1 run, and named a decisive step in 1" in shown
    assert name in shown and "It paid" not in shown


def test_enrich_says_where_each_suspect_came_from(run, judged):
    written = run("enrich", *judged).stdout
    spans = (
        span
        for line in written.splitlines()
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    )
    roots = [
        {
            one["key"].removeprefix("steadyspan.suspect."): next(iter(one["value"].values()))
            for one in span["attributes"]
        }
        for span in spans
        if not span.get("parentSpanId")
    ]
    assert [root.get("source") for root in roots] == ["model", "model", "rules", "model", None]
    assert (roots[3]["tool"], roots[3]["steadyspan.pattern"]) == ("list_tables", "retry_storm")
    assert "It paid" not in written


def test_eval_scores_the_judge_beside_the_rules(run, judge, tmp_path):
    scripts, labels = [booking(number) for number in range(4)], tmp_path / "labels.csv"
    rows = (f"{trace_id(script)},failure,{span_id(script.spans[4])}\n" for script in scripts)
    labels.write_text("trace_id,outcome,span_ids\n" + "".join(rows))
    given = judge(scripts, answer(3), answer(3), answer(3), answer(1))
    before, after = (
        json.loads(run("eval", *some, "--labels", labels, "--format=json").stdout)["blame"]
        for some in (given[:1], given)
    )
    assert after.pop("judge")["all"]["step"] == 0.75 and after == before


@pytest.mark.parametrize("name", ["FOUND.JSON", "found.json.gz", "found.json.zst"])
def test_findings_are_read_under_any_name_that_says_json(run, judged, tmp_path, name):
    run("judge", judged[0], "--read-responses", tmp_path / "responses.jsonl", "-o", tmp_path / name)
    expected = run("report", *judged).stdout.replace("findings.json", name)
    assert run("report", *judged[:2], tmp_path / name).stdout == expected
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
    assert "not the output of" in run("report", *judged[:2], tmp_path / name, status=1).stderr


@pytest.mark.parametrize("command", ["report", "enrich"])
def test_findings_about_other_runs_or_of_another_kind_are_refused(run, judged, save, command):
    file = save(booking())
    assert "no finding is about a run" in run(command, *judged, status=1).stderr
    assert "not the output of `steadyspan judge" in run(command, file, "--findings", file, status=1).stderr
