import os
import subprocess
import sys

import pytest

from pipeline.programs import CONFIG

ALONE = {"hop.yaml", "kafka-front.yaml"}
NOT_PIPELINES = {"builder.yaml", "compose.yaml"}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({path.name for path in CONFIG.glob("*.yaml")} - NOT_PIPELINES))
def test_the_collector_accepts_each_pipeline(name, tmp_path):
    configs = [f"--config={CONFIG / file}" for file in ([name] if name in ALONE else ["hop.yaml", name])]
    environment = os.environ | {"BACKEND_ENDPOINT": "localhost:4317"}
    command = [os.environ["OTELCOL"], "validate", *configs]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", ["check config prometheus.yml", "test rules rules_test.yml"])
def test_promtool_passes(command):
    subprocess.run(["promtool", *command.split()], cwd=CONFIG / "prometheus", check=True)


def test_the_dashboard_is_what_its_generator_prints():
    printed = subprocess.check_output([sys.executable, CONFIG / "grafana/dashboard.py"], text=True)
    assert printed == (CONFIG / "grafana/dashboard.json").read_text(), "run `make dashboard`"
