"""Runs in flight across a restart."""

import gzip
from pathlib import Path

import msgspec
import pytest

from gateway.runs import ROOT, SECRET, Gateway, Script, expected
from steadyspan.gateway import state

# Written by the first release from `before_the_restart`, with 40,000 bytes of room.
# Users keep such files, so never write it again.
VERSION_1 = Path(__file__).with_name("state-v1.msgpack")
STUCK, DONE, LONG = (
    Script(1).work(2).storm().agent().spans,
    Script(2).work(1).plain().spans,
    Script(3).work(90),
)


def before_the_restart(path):
    gateway = Gateway()
    for spans in STUCK[:-1], DONE, LONG.spans[:180]:
        gateway.send(spans)
    gateway.now += 100
    state.save(path, gateway.annotator)


@pytest.mark.parametrize("written_by", ["this release", "the first release"])
def test_runs_go_on_after_a_restart(tmp_path, written_by):
    path, gateway = tmp_path / "state", Gateway()
    before_the_restart(path) if written_by == "this release" else path.write_bytes(VERSION_1.read_bytes())
    assert SECRET.encode() not in path.read_bytes()
    state.restore(path, gateway.annotator)

    assert gateway.send(DONE[-1:])[ROOT]["turns"] == 1
    found, wanted = gateway.send(STUCK[-6:])[ROOT], expected(STUCK)[ROOT]
    if written_by == "the first release":  # Its steps say that they failed, and not why.
        assert found.pop("evidence") == "fetch failed 12 times with the same error."
        by_cause = {"evidence", "suggestion", "suspect.error_type", "error.cause", "error.fingerprint"}
        found, wanted = ({key: marks[key] for key in marks.keys() - by_cause} for marks in (found, wanted))
    assert found == wanted
    gateway.now += gateway.settings.idle_seconds - 99
    gateway.annotator.expire(10)
    assert [(run.trace_id, run.verdict.turns) for run in gateway.runs] == [(1, 14), (3, 90)]
    assert [file.name for file in tmp_path.iterdir()] == ["state"]


def test_a_root_that_overtakes_its_last_steps_over_a_restart_is_partial(tmp_path):
    spans, old, new = Script().work(20).agent().spans, Gateway(), Gateway()
    old.send(spans[:20])
    state.save(tmp_path / "state", old.annotator)
    state.restore(tmp_path / "state", new.annotator)
    marks = new.send(spans[-1:])
    assert (marks, marks[ROOT]["signals"][-1]) == (old.send(spans[-1:]), "partial")


def test_version_2_comes_back_as_it_was_saved(tmp_path):
    first, second, gateway = tmp_path / "first", tmp_path / "second", Gateway()
    before_the_restart(first)
    state.restore(first, gateway.annotator)
    state.save(second, gateway.annotator)
    saved = msgspec.msgpack.decode(first.read_bytes())
    assert (saved["version"], len(saved["body"]["traces"]), len(saved["body"]["ended"])) == (2, 3, 0)
    assert (msgspec.msgpack.decode(second.read_bytes()), gateway.runs) == (saved, [])


@pytest.mark.parametrize("name", ["state.gz", "state.zst"])
def test_a_file_named_for_compression_is_read_back(tmp_path, name):
    gateway = Gateway()
    before_the_restart(tmp_path / name)
    state.restore(tmp_path / name, gateway.annotator)
    assert gateway.send(STUCK[-6:])[ROOT] == expected(STUCK)[ROOT]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[:-9], "damaged"),
        (lambda data: gzip.compress(data)[:-9], "damaged"),
        (lambda data: data.replace(b"fetch", b"fetcH"), "checksum"),
        (lambda data: b'{"some": "other file"}', "not a state file"),
        (lambda data: data.replace(b"version\x01", b"version\x63"), "format version 99"),
        (lambda data: msgspec.msgpack.encode({"format": 1}), "not a state file"),
    ],
)
def test_a_file_that_cannot_be_used_is_reported_and_set_aside(tmp_path, caplog, spoil, cause):
    path, gateway, spoilt = tmp_path / "state", Gateway(), spoil(VERSION_1.read_bytes())
    path.write_bytes(spoilt)
    state.restore(path, gateway.annotator)
    (aside,) = tmp_path.iterdir()
    assert (aside != path, aside.read_bytes(), gateway.annotator.open) == (True, spoilt, {})
    assert cause in caplog.text and str(aside) in caplog.text
