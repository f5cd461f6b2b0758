"""A reader sees each thing to fix once, and can follow it up."""

import html
import json
import re
import shlex
import subprocess

import pytest

from files.test_page import data_of
from files.test_problems import NO_JAVAC, work
from files.traces import spans_of
from scripted import Script
from steadyspan import analyze
from steadyspan.analysis.figures import short

FAILING_TEST = "FAILED tests/test_cart.py::test_total - AssertionError: assert 3 == 4\n1 failed in 0.2s"


def failing(*times, error=NO_JAVAC):
    script = Script()
    for count in times:
        with script.agent() as agent:
            work(agent, 2)
            for _ in range(count):
                agent.call("bash", {"command": "make"}, error=error)
    return script.otlp()


def titles(run, path, form):
    pattern = {
        "text": r"(?m)^\d\. .*%.*?  (\w.*)",
        "markdown": r"\*\*(.*)\*\*",
        "html": "<h3><bdi>(.*)</bdi>",
    }
    found = re.findall(pattern[form], run("report", path, "--format", form).stdout)
    return [html.unescape(title).replace("`", "") for title in found]


def suggested(text):
    return shlex.split(re.search(r"steadyspan (explain .*)", text)[1])


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
@pytest.mark.parametrize(
    ("times", "error", "title"),
    [
        ((12,), NO_JAVAC, "Stuck in retry_storm on bash: a program or package is missing"),
        ((12, 1, 12), NO_JAVAC, "a program or package is missing (stuck in retry_storm in 2 of 3 runs)"),
        ((12, 12), FAILING_TEST, "on bash: the code that it ran failed"),
    ],
)
def test_an_error_that_runs_got_stuck_on_is_listed_once(times, error, title, form, save, run, report):
    path = save(failing(*times, error=error))
    (listed,) = titles(run, path, form)
    assert title in listed
    assert sorted(problem["kind"] for problem in report(path)["summary"]["problems"]) == ["error", "stuck"]


def test_the_one_entry_counts_each_run_call_and_token_once(save, run):
    path = save(failing(12, 1, 12, 0))
    stuck, error = analyze(path).problems
    text = run("report", path).stdout
    assert (
        error.tokens
        and f"3 runs (75.0%), 25 failed calls, {short(stuck.tokens + error.tokens)} tokens" in text
    )
    assert "counted apart" not in text and stuck.example_trace_id in text
    page = run("report", path, "--format=html").stdout
    assert "1 problem took" in page
    assert sorted(row[-1] for row in data_of(page)["rows"]) == [[], [0], [0], [0]]


def test_the_suggested_command_comes_to_the_same_verdict(requests, save, run, report):
    path, config = save(requests[:1]), save(b"token_budget = 2000\n", "my settings.toml")
    labels = save(f"trace_id,outcome\n{spans_of(requests[:1])[0]['traceId']},failure".encode(), "labels.csv")
    for options in ("--turn-budget", 2), ("--config", config, "--labels", labels):
        (reported,) = report(path, *options)["runs"]
        command = suggested(run("report", path, *options).stdout)
        explained = json.loads(run(*command, "--format=json").stdout)
        assert reported["pattern"] == "budget_exhaustion"
        assert {key: explained[key] for key in reported} == reported


def test_every_suggested_command_has_the_options(requests, save, run):
    path, config = save(requests[1:2]), save(b"", "own.toml")
    options = "--token-budget", "90000", "--polling-tool", "a b", "--polling-tool", "c"
    assert suggested(run("report", path, *options).stdout)[-6:] == list(options)
    assert suggested(run("demo", *options).stdout)[-6:] == list(options)
    assert "--config" in suggested(str(analyze(path, turn_budget=50)))
    page = run("report", path, "--format=html", "--config", config).stdout
    assert data_of(page)["options"] == "--config own.toml --content"


def test_explain_takes_a_trace_that_has_no_label(requests, save, run):
    other, labelled = (spans_of([request])[0]["traceId"] for request in requests[:2])
    labels = save(f"trace_id,outcome\n{labelled},failure".encode(), "labels.csv")
    assert "the run failed" not in run("explain", save(requests), "--labels", labels, "--trace", other).stdout


def test_explain_lists_no_suspect_at_zero(save, run):
    script = Script()
    with script.agent() as agent:
        for _ in range(14):
            agent.call("bash", {"command": "ls"}, "reports")
        agent.think("There were 4217 late orders.")
    path = save(script.otlp())
    leads = json.loads(run("explain", path, "--format=json").stdout)["suspects"]
    assert min(lead["confidence"] for lead in leads) < 0.005
    plain, failed = (run("explain", path, *more).stdout for more in ((), ("--failed",)))
    assert "No fault shows" not in plain and "Likeliest causes" in failed
    assert " 0% " not in plain + failed


def test_without_token_counts_no_waste_is_claimed(requests, save, run):
    path = save(json.dumps(requests[1]).replace("gen_ai.usage", "other").encode())
    text = run("report", path).stdout
    assert "Waste is unknown" in text and "0 tokens" not in text


@pytest.mark.parametrize("name", ["-runs.jsonl", "it's $HOME [red] *.jsonl", "a\tb\x1b'é\n.jsonl"])
def test_a_pasted_command_opens_the_file_whatever_its_name(name, save, run, monkeypatch):
    monkeypatch.chdir(save(failing(12), name).parent)
    tool = "wait for " * 20
    for command in ("report", f"./{name}"), ("demo", "-o", name):
        text = run(*command, "--polling-tool", tool).stdout
        line = re.search(r"steadyspan (explain .*)", text)[1]
        assert line.isprintable() and "#" not in line  # At zsh's prompt, that starts no comment.
        shell = subprocess.run(["bash", "-c", rf"printf '%s\0' {line}"], capture_output=True, check=True)
        words = shell.stdout.decode().split("\0")[:-1]
        assert words[-1] == tool and "unstable" in run(*words).stdout


def test_waste_that_has_no_price_is_not_called_free(requests, save, run):
    healthy, stuck = (json.dumps(request) for request in requests[:2])
    text = run("report", save(f"{healthy}\n{stuck.replace('gpt-4o', 'our-own')}".encode())).stdout
    assert re.search(r"Wasted in unstable runs: [1-9].*, \$0\.00\+\n", text)
