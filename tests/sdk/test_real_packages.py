"""The recipes for recording from Python, with the real file exporter and the real OpenAI instrumentor."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from steadyspan.cli import main

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
RECIPE = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs/reference/frameworks.md").read_text())
AGENT = "import runpy; runpy.run_module('trace_openai', run_name='__main__')"


def play(folder, recipe, content):
    """What the example printed, and the one run that was recorded."""
    if "STEADYSPAN_TEST_CACHE" not in os.environ:
        pytest.skip("the packages are installed by `make test-logs`")
    command = [Path(os.environ["STEADYSPAN_TEST_CACHE"], "venv-logs/bin/python"), "-c", recipe + AGENT]
    environment = os.environ | {
        "PYTHONPATH": str(ROOT / "examples"),
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": content,
    }
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    report = CliRunner().invoke(main, ["report", str(folder), "--format", "json"])
    assert report.exit_code == 0, report.output
    (run,) = json.loads(report.stdout)["runs"]
    return done.stdout, run


def test_report_reads_what_the_file_exporter_writes(tmp_path):
    assert play(tmp_path, RECIPE[0], "SPAN_ONLY")[1]["pattern"] == "retry_storm"


def test_content_in_log_records_is_read_in_the_process_and_from_the_file(tmp_path):
    printed, run = play(tmp_path, "".join(RECIPE), "EVENT_ONLY")
    assert "unstable: retry_storm" in printed
    assert (run["pattern"], run["suspect"]["tool"]) == ("retry_storm", "run_sql")
    spans = (tmp_path / "traces.jsonl").read_text()
    assert "retry_storm" in spans and "SELECT" not in spans
