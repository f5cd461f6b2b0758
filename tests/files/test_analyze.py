"""The report for programs: `analyze`, data frames, and gates."""

import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pandas
import polars
import pytest

import steadyspan
from scripted import Script
from steadyspan.analysis.demo import SCRIPTS, play


def test_it_has_the_json_reports_fields_and_values(requests, save, report, run):
    found, document = steadyspan.analyze(path := save(requests), content=True), report(path, "--content")
    for objects, entries in (found.runs, document["runs"]), (found.problems, document["summary"]["problems"]):
        assert len(objects) == len(entries) > 0
        for one, entry in zip(objects, entries, strict=True):
            assert {name: msgspec.to_builtins(getattr(one, name)) for name in entry} == entry
    assert isinstance(found.runs[0], steadyspan.Run) and isinstance(found.problems[0], steadyspan.Problem)
    assert str(found) == run("report", path, "--content").stdout


def test_it_takes_paths_in_any_form_and_settings(requests, save):
    a, b = save(requests[:1], "a.jsonl"), save(requests[1:], "b.jsonl")
    assert steadyspan.analyze(str(a), b) == steadyspan.analyze([a, b]) == steadyspan.analyze(a.parent)
    assert steadyspan.analyze(a, token_budget=100).runs[0].pattern == "budget_exhaustion"
    assert steadyspan.analyze([]).runs == []


def test_bad_input_raises(save, tmp_path):
    with pytest.raises(ValueError, match=r"traces\.jsonl:1: not valid JSON"):
        steadyspan.analyze(save(b'{"resourceSpans": [}\n'))
    with pytest.raises(ValueError, match="no such file"):
        steadyspan.analyze(tmp_path / "absent")


@pytest.mark.parametrize("frame", [pandas.DataFrame, polars.DataFrame])
def test_runs_and_problems_go_into_a_frame(frame, requests, save):
    found = steadyspan.analyze(save(requests))
    # Polars guesses types from the first hundred rows, in which these leave many columns empty.
    runs = frame([found.runs[0]] * 150 + found.runs)
    problems = frame([found.problems[-1]] * 150 + found.problems)
    assert list(runs["suspect_tool"])[151] == "run_sql" and runs["turns"].sum() > 150
    assert list(problems["tokens"])[150:] == [problem.tokens for problem in found.problems]
    if frame is polars.DataFrame:
        assert not any(kind.is_object() for kind in runs.dtypes + problems.dtypes)


def test_fail_on_gates_on_the_worst_state_and_still_writes_the_report(requests, save, run, report, tmp_path):
    script = Script()
    with script.agent() as agent:
        for _ in range(5):
            agent.call("sql", error="connection refused")
    warned, healthy = save(script.otlp(), "warned.jsonl"), save(requests[:1], "healthy.jsonl")
    assert report(warned)["runs"][0]["state"] == "warning"
    run("report", healthy, "--fail-on", "warning")
    run("report", warned, "--fail-on", "unstable")
    run("report", warned, "--fail-on", "warning", status=3)
    for state in "warning", "unstable":
        result = run("report", save(requests), "--fail-on", state, "-o", tmp_path / "report.md", status=3)
        assert f"4 of 5 runs reached `{state}`" in result.stderr
        assert (tmp_path / "report.md").read_text().startswith("## steadyspan: 5 runs")
    assert "no agent runs" in run("report", "--fail-on", "unstable", stdin=b"", status=1).stderr


AGENT = """
from opentelemetry import trace


def test_the_agent_finds_the_runbook(no_stuck_agent):
    span = trace.get_tracer("agent").start_as_current_span
    with span("invoke_agent support", attributes={"gen_ai.operation.name": "invoke_agent"}):
        for _ in range(SEARCHES):
            with span("chat", attributes={"gen_ai.operation.name": "chat"}):
                pass
            with span("execute_tool search", attributes={"gen_ai.operation.name": "execute_tool"}) as call:
                call.set_attribute("gen_ai.tool.name", "search")
                call.set_attribute("gen_ai.tool.call.arguments", '{"query": "runbook"}')
                call.set_attribute("gen_ai.tool.call.result", "Three pages mention the runbook.")
"""


@pytest.mark.parametrize(("searches", "status"), [("1", 0), ("12", 1)])
def test_the_pytest_recipe_passes_and_catches_a_loop(searches, status, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "ci.md").read_text()
    recipe = re.findall(r"(?ms)^```python\n(.*?)^```", page.partition("## In pytest")[2])[0]
    (tmp_path / "conftest.py").write_text(recipe)
    (tmp_path / "test_agent.py").write_text(AGENT.replace("SEARCHES", searches))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout
    assert ("Stuck in tool_loop on search" in done.stdout) == bool(status)


def test_the_sdks_spans_are_never_written_to_disk(requests, save, tmp_path, monkeypatch):
    spans, path = play(SCRIPTS[1:2], steadyspan.Settings()), save(requests[:1])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert [run.pattern for run in steadyspan.analyze(spans, path).runs] == ["healthy", "retry_storm"]


def test_threads_may_analyze_at_once(requests, save):
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(steadyspan.analyze, [path := save(requests)] * 4))
    assert found == [steadyspan.analyze(path)] * 4
