"""Commands use every core, give what one core would, and leave nothing behind."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from files.traces import bare_requests, request_of, spans_of
from gateway import otlp
from steadyspan.inputs import workers
from steadyspan.inputs.convert import to_json
from steadyspan.inputs.shares import shares
from transcripts.writers import ClaudeCode


def save(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Traces and a conversation that are strewn over files, a large file, and log records apart."""
    folder = tmp_path_factory.mktemp("cores")
    (traces := folder / "traces").mkdir()
    random.Random(0).shuffle(spans := spans_of(requests := bare_requests()))
    for number, own in enumerate([spans[:5], spans[5:20], spans[20:]]):
        save(traces / f"{number}.jsonl", [request_of([span]) for span in own])
    save(traces / "session.jsonl", ClaudeCode().healthy().storm().content())
    for turn in range(1, 4):
        call = {"gen_ai.operation.name": "llm_call", "gen_ai.conversation.id": "one"}
        request = otlp.request_of(
            [otlp.span(turn, turn, 0, "call", call, turn, turn + 0.5)], scope="gemini-cli"
        )
        (traces / f"{turn}.pb").write_bytes(request)
    calls = [otlp.span(9, 9, 0, "chat", {"gen_ai.operation.name": "chat"})]
    (traces / "call.pb").write_bytes(otlp.request_of(calls))
    reply = otlp.record("gen_ai.choice", body={"message": {"content": "Done."}}, of=calls[0])
    (traces / "0.logs.jsonl").write_bytes(to_json(otlp.logs_of([reply])))
    rows = (f"{spans_of([one])[0]['traceId']},{at == 0},planner\n" for at, one in enumerate(requests))
    (folder / "labels.csv").write_text("trace_id,outcome,agent\n" + "".join(rows))
    return folder


@pytest.fixture(scope="module")
def run(folder):
    command = [sys.executable, Path(__file__).with_name("forking.py"), "traces"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=folder
    ) as program:

        def ask(line, **more):
            print(json.dumps({"arguments": line.split(), **more}), file=program.stdin, flush=True)
            return json.loads(program.stdout.readline())

        yield ask


@pytest.mark.parametrize(
    "line",
    [
        "report traces --format html",
        "enrich traces",
        "explain traces",
        "doctor traces",
        "eval traces --labels labels.csv --format json",
    ],
)
def test_workers_give_what_one_core_does(line, run):
    alone, together = run(line, cores=1), run(line)
    assert (alone.pop("forks"), alone["status"]) == (0, 0)
    assert together.pop("forks") >= 6
    assert together == alone


def test_runs_are_whole_and_each_bad_part_is_reported_once_in_order(run, folder):
    (folder / "notes").write_text("Nothing.")
    (folder / "more").write_text("Nothing.")
    (folder / "bad.jsonl").write_text('{"resourceSpans": 1}\n{"resourceSpans": []}\n{"resourceSpans": 2}\n')
    alone, together = (run("report notes traces bad.jsonl more --format json", cores=n) for n in (1, 3))
    assert together | {"forks": 0} == alone
    places = [line.partition(": ")[0] for line in together["err"].splitlines()]
    assert places == ["notes", "bad.jsonl:1", "bad.jsonl:3", "more", "Error"]
    runs = {one["trace_id"].lstrip("0"): one for one in json.loads(together["out"])["runs"]}
    assert (len(runs), runs["3"]["turns"]) == (9, 3)
    assert "content" in runs["9"]["signals"]
    assert not any("partial" in one["signals"] for one in runs.values())


@pytest.mark.parametrize(
    ("trouble", "status", "said"),
    [
        ("Ctrl-C", 1, "\nAborted!\n"),
        ("Ctrl-C while ending", 1, "\nAborted!\n"),
        ("SIGTERM", 143, ""),
        ("worker killed", 1, "Error: a worker process was ended by signal 9. "),
        ("a bug", 70, "ZeroDivisionError('division by zero') In a worker process:"),
    ],
)
def test_trouble_leaves_the_old_output_and_no_process(trouble, status, said, run, tmp_path):
    (output := tmp_path / "report.json").write_text("old")
    result = run(f"report traces -o {output}", trouble=trouble)
    assert (result["status"], result["left"]) == (status, False)
    assert result["err"].startswith(said) and (trouble == "a bug" or "Traceback" not in result["err"])
    assert (list(tmp_path.iterdir()), output.read_text()) == ([output], "old")


def test_workers_end_quietly_when_their_parent_is_killed(run):
    result = run("report traces", trouble="parent killed")  # It waits for them.
    assert (result["status"], result["err"]) == (-9, "")


@pytest.mark.parametrize(
    ("command", "circumstances"),
    [
        ("report", {"is_eager": False}),
        ("report", {"trouble": "a thread"}),
        ("report", {"trouble": "no processes"}),
        pytest.param(
            "report",
            {"trouble": "one core", "cores": None},
            marks=pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity"),
        ),
        ("analyze", {}),
    ],
)
def test_nothing_forks_where_that_would_not_pay_or_be_safe(command, circumstances, run):
    result = run(f"{command} traces", **circumstances)
    assert (result["status"], result["forks"], result["out"][:6]) == (0, 0, "9 runs")


@pytest.mark.parametrize(("quota", "most"), [("50000 100000", 1), ("max 100000", None)])
def test_a_containers_quota_limits_the_cores(quota, most, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHON_CPU_COUNT", raising=False)
    monkeypatch.setattr(workers, "_QUOTA", tmp_path / "cpu.max")
    unlimited = workers.usable_cores()
    (tmp_path / "cpu.max").write_text(quota)
    assert workers.usable_cores() == (most or unlimited)


def test_only_a_file_that_would_be_waited_for_is_cut():
    def cut(*megabytes):
        found = list(shares([size << 20 for size in megabytes], 2))
        assert [at for share in found for at in share.files] == list(range(len(megabytes)))
        return [share.files[0] for share in found if share.is_cut]

    assert (cut(9), cut(9, 9), cut(9, 9, 9), cut(1, 20, 1), cut(*[1] * 100)) == ([0], [], [2], [1], [])
