import importlib
import os
from pathlib import Path
from unittest import mock

import pytest

from files.conftest import report, run

__all__ = ["report", "run"]


@pytest.fixture
def installed():
    """The folder in which make/agents.mk keeps the programs."""
    if "STEADYSPAN_TEST_AGENTS" not in os.environ:
        pytest.skip("the coding agents are installed by `make test-agents`")
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert all(route.split()[0] == "lo" for route in routes), "the agents must have no network but loopback"
    return Path(os.environ["STEADYSPAN_TEST_AGENTS"])


@pytest.fixture
def models(monkeypatch):
    """streaming_model.py, with the variables that the scripted model sets kept from other tests."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    with mock.patch.dict(os.environ):
        yield importlib.import_module("coding_agents.streaming_model")
