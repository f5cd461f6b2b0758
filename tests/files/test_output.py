"""Writing a result never costs an input, and leaves nothing half-written behind."""

import gzip
import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from files.traces import spans_of
from gateway.servers import until
from steadyspan.output import replacing

COMMAND = [sys.executable, "-c", "from steadyspan.cli import main; main()"]


@pytest.fixture
def contents(requests, save, tmp_path, monkeypatch):
    """Fills the working directory with an input of each kind. Calling it reads every file there."""
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{spans_of([r])[0]['traceId']},{n == 0},planner\n" for n, r in enumerate(requests))
    for name in "labels.csv", "more.labels.csv":
        save(f"trace_id,outcome,agent\n{rows}".encode(), name)
    save(requests, "a.jsonl")
    Path("soft").symlink_to(inside := save(requests, "runs/b.json"))
    Path("hard").hardlink_to(inside)
    save(b"name: mine\nextends: genai\n", "mine.yaml")
    save(b'dialects = ["mine.yaml"]\n', "settings.toml")
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize("output", ["a.jsonl", "runs/b.json", "soft", "hard", "labels.csv", "mine.yaml"])
@pytest.mark.parametrize("command", ["report", "eval", "calibrate", "compare", "inject"])
def test_no_command_replaces_what_it_reads(command, output, contents, run):
    before, inputs = contents(), ["a.jsonl", "runs", "--labels=labels.csv", "--config=settings.toml"]
    assert f"{output} is already an input" in run(command, *inputs, "-o", output, status=1).stderr
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        "demo -o settings.toml",
        "enrich a.jsonl -o settings.toml",
        "enrich a.jsonl -o mine.yaml",
        "eval a.jsonl --labels labels.csv --predictions more.labels.csv -o more.labels.csv",
        "compare a.jsonl runs --labels labels.csv --labels more.labels.csv -o more.labels.csv",
        "inject a.jsonl --labels more.labels.csv -o more.jsonl",
        "inject a.jsonl --faults-like runs -o runs/b.json",
    ],
)
def test_every_option_that_names_an_input_counts(line, contents, run, monkeypatch):
    monkeypatch.setenv("STEADYSPAN_CONFIG", "settings.toml")
    before = contents()
    assert "already an input" in run(*line.split(), status=1).stderr
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "said"), [("report", b"already an input"), ("enrich", b"left as it was")]
)
def test_redirected_standard_input_counts(command, said, requests, save):
    path = save(damaged := gzip.compress(save(requests).read_bytes())[:-99], "cut.gz")
    with path.open("rb") as stdin:
        result = subprocess.run(
            [*COMMAND, command, "-o", path], stdin=stdin, capture_output=True, check=False
        )
    assert said in result.stderr
    assert path.read_bytes() == damaged


def test_an_earlier_result_and_calibrates_own_settings_may_be_replaced(contents, run):
    for _ in range(2):
        run("report", "runs", "-o", "runs/report.json")
    run("calibrate", "runs", "--labels=labels.csv", "--config=settings.toml", "-o", "settings.toml")
    assert "unstable_energy" in Path("settings.toml").read_text()


def writing(command, output):
    """A command that has begun its output, and waits for input."""
    process = subprocess.Popen([*command, "-o", output], stdin=subprocess.PIPE)

    def has_begun():
        with suppress(FileNotFoundError):  # A file was closed meanwhile.
            return output.parent in (
                file.readlink().parent for file in Path(f"/proc/{process.pid}/fd").iterdir()
            )

    until(lambda: process.poll() is not None or has_begun())
    return process


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", ["enrich", "report"])
def test_a_stopped_command_leaves_only_the_old_output(command, stop, save, tmp_path):
    output = save(b"old")
    with writing(["env", "--default-signal", *COMMAND, command], output) as process:
        process.send_signal(stop)
    assert process.returncode == 128 + stop
    assert (list(tmp_path.iterdir()), output.read_bytes()) == ([output], b"old")


def test_a_killed_command_leaves_no_file(save, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with writing([*COMMAND, "enrich"], output := save(b"old")) as process:
        process.stdin.write(bytes(2**20))  # More than a pipe holds, so some has been copied.
        process.stdin.flush()
        process.kill()
    assert (list(tmp_path.iterdir()), output.read_bytes()) == ([output], b"old")


@pytest.mark.parametrize("flag", [os.O_TMPFILE, os.O_DIRECTORY], ids=["unnamed", "refused"])
def test_an_output_is_whole_and_keeps_its_mode_on_any_file_system(flag, save, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "O_TMPFILE", flag)
    (output := save(b"old")).chmod(0o640)
    with pytest.raises(ZeroDivisionError), replacing(output) as stream:
        stream.write(b"half" * (1 // 0))
    assert output.read_bytes() == b"old"
    with replacing(output) as stream:
        stream.write(b"new")
    assert (list(tmp_path.iterdir()), output.read_bytes()) == ([output], b"new")
    assert output.stat().st_mode & 0o777 == 0o640


def test_a_stop_that_comes_inside_a_finalizer_still_keeps_the_old_output(save):
    program = """
import signal, sys
from pathlib import Path
from steadyspan.output import replacing, unwind_when_stopped
class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
unwind_when_stopped()
with replacing(Path(sys.argv[1])):
    Garbage()
"""
    output = save(b"old")
    done = subprocess.run([sys.executable, "-c", program, output], capture_output=True, check=False)
    assert (done.returncode, output.read_bytes()) == (128 + signal.SIGTERM, b"old")


@pytest.mark.parametrize("command", ["enrich", "report"])
def test_an_output_that_cannot_be_written_is_refused_before_a_pipe_ends(command, tmp_path):
    arguments = [*COMMAND, command, "-o", tmp_path / "missing/out.json"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.wait(60) == 1
        assert b"cannot write" in process.stderr.read()


def test_nohup_still_keeps_a_command_going(requests, save):
    traces, output = save(requests).read_bytes(), save(b"old")
    with writing(["nohup", *COMMAND, "report"], output) as process:
        process.send_signal(signal.SIGHUP)
        process.communicate(traces)
    assert output.read_text().startswith("5 runs")


@pytest.mark.parametrize("arguments", ["report a.jsonl", "report -", "enrich a.jsonl -o out.jsonl"])
def test_a_full_disk_is_a_message(arguments, contents):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    spill = "from steadyspan.analysis import load; load._MEMORY_KIB = 16; "
    before, command = contents(), [*COMMAND[:2], spill + COMMAND[2], *arguments.split()]
    traces = Path("a.jsonl").read_bytes()
    result = subprocess.run(command, input=traces, preexec_fn=limit, capture_output=True, check=False)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 1 and b"TMPDIR" in message
    assert contents() == before


def test_a_full_disk_behind_standard_output_is_one_message(requests, save, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path("/dev/full").open("wb") as full:
        result = subprocess.run([*COMMAND, "report", save(requests[:1])], stdout=full, stderr=subprocess.PIPE)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 1 and b"No space left" in message
