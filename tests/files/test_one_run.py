"""explain, simulate and demo, and the command line itself."""

import json
import re
import subprocess
import sys

import pytest

from files.traces import PATTERNS, renumbered, spans_of
from steadyspan import Settings
from steadyspan.analysis import load
from steadyspan.analysis.turns import turns
from steadyspan.inputs.files import Inputs
from steadyspan.kernels import VECTOR_PATH


def test_explain_marks_the_onset_before_the_alarm(requests, save, run):
    path, trace = save(requests), spans_of(requests[1:2])[0]["traceId"]
    text = run("explain", path, "--trace", trace[:12].upper()).stdout
    assert re.search(r"run_sql ✗.*\n +▲ onset at turn 4, alarm at turn 9\n", text)
    assert re.search(r"Energy +▁+[▂-█]+", text)
    assert "unstable: retry_storm" in text and "backoff to run_sql" in text
    rows = json.loads(run("explain", path, "--trace", trace, "--format", "json").stdout)["turn_table"]
    assert [row["tools"] for row in rows] == [["read_page"]] * 3 + [["run_sql"]] * 12
    assert next(row for row in rows if row["alarm"]) == next(
        row for row in rows if row["state"] == "unstable"
    )


def test_every_captured_run_has_a_row_for_each_turn(data):
    for report, steps in load.runs(Inputs([data / "captures"]), Settings()):
        rows = turns(steps, report.verdict)
        assert len(rows) == report.verdict.turns
        assert sum(row.step.input_tokens for row in rows) <= report.verdict.input_tokens


def test_explain_chooses_the_worst_run(requests, save, run):
    text = run("explain", save(requests[:2])).stdout
    assert "retry_storm" in text and "worst of 2 runs" in text


def test_explain_names_each_agent(requests, save, run):
    assert re.search(r"billing +3 .*\nshipping +3 ", run("explain", save(requests[4:]), "--all").stdout)


def test_explain_names_suspects_if_told_that_the_run_failed(requests, save, run):
    path = save(requests[:1])
    assert "Likeliest causes" not in run("explain", path).stdout
    assert "Likeliest causes" in run("explain", path, "--failed").stdout
    suspects = json.loads(run("explain", path, "--failed", "--format", "json").stdout)["suspects"]
    assert [lead["suspect"]["agent"] for lead in suspects] == ["researcher"] * 3


def test_explain_does_not_guess_at_a_trace(requests, save, run):
    path = save([renumbered(requests[0], 1), renumbered(requests[1], 2)])
    assert "more than one" in run("explain", path, "--trace", "000", status=1).stderr
    assert "no agent run" in run("explain", path, "--trace", "f", status=1).stderr


def test_simulate_tells_steady_growth_from_a_spiral(run):
    assert "stable: healthy" in run("simulate", *range(1000, 60_000, 400)).stdout
    assert "unstable: context_spiral" in run("simulate", *(1000 * 2**n for n in range(10))).stdout
    assert "budget_exhaustion" in run("simulate", 900, 950, "--token-budget", 1000).stdout
    assert "budget_exhaustion" in run("simulate", 900, 950, "--turn-budget", 1).stdout


@pytest.mark.parametrize("text", ["900:5 950", "900:5,950", "[900:5, 950]", "\ufeff900:5\r\n\r\n950\r\n"])
def test_simulate_reads_counts_however_they_are_parted(text, run):
    verdict = json.loads(run("simulate", "--format", "json", stdin=text.encode()).stdout)
    assert (verdict["turns"], verdict["input_tokens"], verdict["output_tokens"]) == (2, 1850, 5)


@pytest.mark.parametrize(
    ("text", "message"), [("1,200 2,400", "one count or several"), ("900 1.5k", "turn 2"), ("", "give each")]
)
def test_simulate_refuses_what_is_unclear(text, message, run):
    assert message in run("simulate", stdin=text, status=1).stderr


def test_the_demo_shows_each_scripted_pattern_and_saves_its_spans(run, report, tmp_path):
    text = run("demo", "-o", tmp_path / "demo.jsonl").stdout
    assert re.findall(r"stable: (\w+)", text) == PATTERNS
    assert text.count("unstable") == len(PATTERNS) - 1
    assert [entry["pattern"] for entry in report(tmp_path / "demo.jsonl")["runs"]] == PATTERNS


def test_the_version_names_the_vector_path(run):
    assert VECTOR_PATH in run("--version").stdout


def test_a_bad_setting_is_a_plain_message(run):
    assert "token_budget" in run("simulate", 1, "--token-budget", 0, status=1).stderr


def test_help_lists_every_command_without_loading_the_heavy_libraries():
    probe = "import sys, steadyspan.cli as c; c.main(['--help'], standalone_mode=False); print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", probe], text=True).split())
    assert {"demo", "enrich", "report", "explain", "simulate", "compare", "serve", "eval"} <= words
    assert not {"numpy", "rich", "grpc", "aiohttp", "jinja2", "google.protobuf"} & words
