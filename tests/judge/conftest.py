import json
import os
import threading

import pytest

from files.conftest import run as run
from judge.server import Server


@pytest.fixture(autouse=True)
def private(monkeypatch, tmp_path):
    """No test may find a real key, endpoint, proxy or cache."""
    for name in list(os.environ):
        if name.startswith("OPENAI_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def save(tmp_path):
    """Writes the spans of some scripts to a file."""

    def write(*scripts):
        path = tmp_path / "traces.jsonl"
        path.write_bytes(b"".join(script.otlp() for script in scripts))
        return path

    return write


@pytest.fixture
def requests(run, tmp_path):
    """The lines that --write-requests writes."""

    def write(*arguments):
        path = tmp_path / "requests.jsonl"
        run("judge", *arguments, "--model=m", "--write-requests", path)
        return [json.loads(line) for line in path.read_bytes().splitlines()]

    return write


@pytest.fixture
def server():
    with Server() as scripted:
        threading.Thread(target=scripted.serve_forever, args=(0.01,), daemon=True).start()
        yield scripted
        scripted.closing.set()
        scripted.shutdown()
