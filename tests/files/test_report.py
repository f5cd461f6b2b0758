import csv
import dataclasses
import io
import re
import shlex

import msgspec
import pytest

from files.traces import PATTERNS, pair, renumbered, request_of, rewritten, spans_of, with_secret
from steadyspan.analysis import terminal
from steadyspan.analysis.labels import read_labels
from steadyspan.analysis.report.summary import Run, Summary
from steadyspan.inputs.files import InputError, Inputs

OUTPUTS = [["report", "--format", form] for form in ("text", "markdown", "json", "csv", "html")]
OUTPUTS += [["explain", "--failed"], ["explain", "--format", "json"]]
TRACE = "0af7651916cd43dd8448eb211c80319c"


def own_totals(path):
    chats = [s.attributes for s in Inputs([path]).spans() if s.attributes["gen_ai.operation.name"] == "chat"]
    tokens = (
        sum(chat.get(f"gen_ai.usage.{side}_tokens", 0) for chat in chats) for side in ("input", "output")
    )
    return [len(chats), *tokens]


def test_totals_are_the_spans_own(requests, save, report):
    path = save(requests)
    summary = report(path)["summary"]
    turns, read, written = own_totals(path)
    assert [summary["turns"], summary["input_tokens"], summary["output_tokens"]] == [turns, read, written]
    assert summary["cost_usd"] == pytest.approx((read * 2.5 + written * 10) / 1e6)
    assert sum(fix["wasted_tokens"] for fix in summary["fixes"]) == summary["wasted_tokens"] > 0


@pytest.mark.slow
def test_totals_of_the_recorded_runs_are_the_spans_own(data, report):
    summary = report(data / "runs")["summary"]
    assert summary["runs"] == len(read_labels(data / "runs" / "labels.csv"))
    assert [summary["turns"], summary["input_tokens"], summary["output_tokens"]] == own_totals(data / "runs")


def test_text_leads_with_the_aggregate_and_the_costliest_fix(requests, save, run):
    storms = [renumbered(requests[1], number) for number in range(1, 20)]
    text = run("report", save(requests + storms)).stdout
    assert text.startswith("24 runs: 23 unstable, 0 warning, 1 stable; 21 failed")
    assert re.match(
        r"1\. +83.3% .* Stuck in retry_storm on run_sql: the service is unav", text.splitlines()[4]
    )
    assert "backoff to run_sql" in text


@pytest.mark.parametrize("options", [[], ["--content"]])
def test_the_suggested_command_shows_text_only_if_the_report_does(options, requests, save, run):
    text = run("report", save(requests[1:2]), *options).stdout
    command = shlex.split(re.search("steadyspan (explain .*)", text)[1], comments=True)
    assert ("connection refused" in run(*command).stdout) == bool(options)


def test_token_counts_that_the_spans_lack_are_not_given_as_zero(requests, save, run):
    def totals(key):
        return run("report", save(rewritten(requests[:1], key, "unread"))).stdout.splitlines()[1]

    assert re.match(r"\d+ turns, [\d,]+ input tokens", totals("gen_ai.usage.output_tokens"))
    assert re.fullmatch(r"\d+ turns, with no token counts", totals("gen_ai.usage"))


def test_storms_with_different_causes_get_their_own_advice(requests, save, report):
    storm = msgspec.convert(report(save(requests[1:2]))["runs"][0], Run)
    other = dataclasses.replace(storm, cause="missing_dependency", suggestion="Install it.", wasted_tokens=1)
    summary = Summary()
    for entry in storm, other, other:
        summary.add(entry)
    advice = [(fix.runs, fix.cause, "backoff" in fix.example.suggestion) for fix in summary.fixes]
    assert advice == [(1, "unavailable", True), (2, "missing_dependency", False)]


def test_warnings_rank_last_and_their_waste_stands_apart(requests, save, report):
    path = save(requests[1:2])
    storm = msgspec.convert(report(path)["runs"][0], Run)
    warned = dataclasses.replace(storm, state="warning", pattern="policy_drift", wasted_tokens=10**9)
    summary = Summary()
    for entry in warned, warned, storm:
        summary.add(entry)
    assert [fix.pattern for fix in summary.fixes] == list(summary.patterns) == ["retry_storm", "policy_drift"]
    assert summary.total.unstable_wasted_tokens == storm.wasted_tokens > 0
    assert summary.total.unstable_wasted_usd == storm.wasted_usd > 0
    assert summary.total.warning_wasted_tokens == 2 * 10**9


def test_names_past_the_limit_are_counted_together(requests, save, report):
    storm, summary = msgspec.convert(report(save(requests[1:2]))["runs"][0], Run), Summary()
    for number in range(1500):
        summary.add(dataclasses.replace(storm, suspect_tool=f"tool {number}", suspect_error_type="x"))
    assert (len(summary.tools), len(summary.fixes), summary.tools["(others)"].runs) == (1001, 1001, 500)


def test_labels_or_an_attribute_say_which_runs_failed(requests, save, report, run):
    root = spans_of(requests[:1])[-1]
    root["attributes"].append(pair("app.failed", "True"))
    path, labels = save(requests), save(f"trace_id,outcome\n{root['traceId']},failure".encode(), "labels.csv")
    assert report(path)["summary"]["unexplained_failed_runs"] == 0
    assert report(path, "--failure-attribute", "app.failed")["summary"]["unexplained_failed_runs"] == 1
    assert "33.3% of failed runs (1 of 3) are unexplained" in run("report", path, "--labels", labels).stdout
    others = save(f"trace_id,outcome\n{TRACE},failure".encode(), "others.csv")
    assert "has a label" in run("report", path, "--labels", others, status=1).stderr


def test_a_run_without_its_root_is_reported(requests, save, report):
    (entry,) = report(save([request_of(spans_of(requests[1:2])[:-1])]))["runs"]
    assert (entry["root_span_id"], entry["turns"], entry["failed"]) == (None, 15, False)
    assert "partial" in entry["signals"]


def test_an_unknown_model_has_no_cost(requests, save, report):
    found = report(save(rewritten(requests, "gpt-4o", "our-own-model")))
    assert found["summary"]["cost_usd"] is found["runs"][0]["cost_usd"] is None


def test_csv_has_a_row_for_each_run(requests, save, run, tmp_path):
    run("report", save(requests), "-o", tmp_path / "runs.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "runs.csv").read_text())))
    assert [row["pattern"] for row in rows] == PATTERNS
    assert (rows[1]["suspect_tool"], rows[1]["failed"], rows[0]["suspect_tool"]) == ("run_sql", "true", "")


@pytest.mark.parametrize("command", OUTPUTS[:5])
def test_no_runs_is_an_empty_report(command, run):
    assert run(*command, stdin=b"").stdout


def test_a_report_never_replaces_its_traces(requests, save, run):
    path = save(requests)
    assert "would replace" in run("report", path, "-o", path, status=1).stderr


@pytest.mark.parametrize("command", OUTPUTS)
def test_content_stays_out(command, requests, save, run):
    assert "hunter2" not in run(*command, save(with_secret(requests, "hunter2"))).output


@pytest.mark.parametrize("command", [["report", "--format", "html"], ["explain"]])
def test_content_is_quoted_when_asked_for(command, requests, save, run):
    assert "hunter2" in run(*command, "--content", save(with_secret(requests, "hunter2"))).stdout


def test_names_stay_text(requests, save, run):
    path = save(rewritten(requests[1:2], "analyst", "=[red]x[/]\x1b[2J\x9b</script>:smile:"))
    for command in "report", "explain":
        text = run(command, path).stdout
        assert "=[red]x[/]" in text and ":smile:" in text
        assert not re.search("[\x1b\x9b]", text)
    _, row = csv.reader(io.StringIO(run("report", path, "--format", "csv").stdout))
    assert any(cell.startswith("'=") for cell in row) and not any(cell.startswith("=") for cell in row)
    assert run("report", path, "--format", "html").stdout.count("</script>") == 2


def test_long_work_shows_progress_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr", screen := Terminal())
    bar = terminal.ProgressBar()
    bar.update("Reading", 0.4)
    bar.close()
    assert "Reading" in screen.getvalue() and "40%" in screen.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        f"trace_id,task_id,outcome\n{TRACE},t 1,failure\n",
        f"\ufeffTrace ID;Task-ID;Outcome\r\n\r\n{TRACE.upper()};t 1;FAILED\r\n;;\r\n",
        f'Results, week 3\n\noutcome\t"traceId"\ttask_id\t\n0\t0x{TRACE}\t t 1 \t\n',
        f'trace_id, task_id, outcome\r{TRACE}, "t 1", false\r' * 2,
        f"trace_id,outcome,task_id\n{TRACE},0.0,t 1\n{TRACE},0E+00,T\xa01\n{TRACE},ＦＡＩＬ,NA",
    ],
)
def test_labels_as_people_save_them(text, save):
    (trace_id, label), *others = read_labels(save(text.encode())).items()
    assert (trace_id, label.failed, label.task_id, label.set, others) == (
        int(TRACE, 16),
        True,
        "t 1",
        None,
        [],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "`trace_id` column"),
        (f"trace_id,result\n{TRACE},failure", "`outcome` column"),
        ("trace_id,outcome\n", "no rows"),
        ("Title\ntrace_id,outcome\n1.2E+31,failure", ":3: the trace id '1.2E"),
        (f"trace_id,outcome\n{TRACE},maybe", ":2: the outcome 'maybe'"),
        (f"trace_id,outcome\n{TRACE},success\n{TRACE},failure", ":3: trace"),
        (f"trace_id,outcome\n{TRACE},0.5", "the outcome '0.5'"),
        (f"trace_id,outcome,set\n{TRACE},1,north\n{TRACE},1,south", ":3: .* another `set`"),
        (f"trace_id,outcome,set,Set\n{TRACE},1,north,south", "one `set` column"),
        (f"trace_id,outcome\n{TRACE},success,x", "more cells"),
        (f'trace_id,outcome,note\n{TRACE},success,"open\n{TRACE},failure,', "cannot read"),
    ],
)
def test_unclear_labels_are_refused(text, message, save):
    with pytest.raises(InputError, match=message):
        read_labels(save(text.encode()))
