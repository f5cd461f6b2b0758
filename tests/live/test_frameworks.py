"""Each example, with its real framework and StabilityProcessor in one process. See make/frameworks.mk."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from steadyspan import Settings
from steadyspan.analysis import load
from steadyspan.cli import main
from steadyspan.inputs.files import Inputs

pytestmark = pytest.mark.slow

STACKS = {
    "pydantic-ai": ("trace_pydantic_ai", {}),
    "langgraph-openinference": ("trace_langgraph", {}),
    "langgraph-openllmetry": ("trace_langgraph", {"INSTRUMENTOR": "openllmetry"}),
    "langgraph-otel": ("trace_langgraph", {"INSTRUMENTOR": "otel"}),
    "openai": ("trace_openai", {}),
    "openai-with-mcp": ("trace_mcp", {}),
    "crewai": ("trace_crewai", {}),
    "openai-agents-openinference": ("trace_openai_agents", {}),
    "openai-agents-otel": ("trace_openai_agents", {"INSTRUMENTOR": "otel"}),
    "smolagents": ("trace_smolagents", {}),
    "agent-framework": ("trace_agent_framework", {"ENABLE_SENSITIVE_DATA": "true"}),
    "agent-framework-without-content": ("trace_agent_framework", {}),
    "anthropic": ("trace_anthropic", {}),
    "anthropic-openllmetry": ("trace_anthropic", {"INSTRUMENTOR": "openllmetry"}),
    "anthropic-openinference": ("trace_anthropic", {"INSTRUMENTOR": "openinference"}),
    "langfuse": ("trace_langfuse", {}),
    "mlflow": ("trace_mlflow", {}),
    "llamaindex": ("trace_llamaindex", {}),
}
LIBRARIES = ("trace_anthropic", "trace_langfuse", "trace_mlflow", "trace_llamaindex")
VENVS = {"trace_crewai": "venv-crewai"} | dict.fromkeys(LIBRARIES, "venv-libraries")
SUSPECTS = {
    "healthy": None,
    "retry_storm": ("retry_storm", "analyst", "run_sql"),
    "tool_loop": ("tool_loop", "analyst", "read_page"),
    "delegation": ("retry_storm", "researcher", "run_sql"),
}
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module", params=STACKS)
def recorded(request, tmp_path_factory, installed):
    example, environment = STACKS[request.param]
    folder = tmp_path_factory.mktemp(request.param, numbered=False)
    venv = installed / VENVS.get(example, "venv-frameworks")
    command = [venv / "bin/python", Path(__file__).with_name("record.py"), example, folder]
    subprocess.run(command, env=os.environ | environment, cwd=folder, check=True, timeout=300)
    return folder


def ours(path):
    """Our attributes on each span."""
    with Inputs([path]) as inputs:
        return {
            (span.name, span.span_id): {
                key.removeprefix("steadyspan."): value
                for key, value in span.attributes.items()
                if key.startswith("steadyspan.")
            }
            for span in inputs.spans()
        }


@pytest.mark.parametrize("run", SUSPECTS)
def test_the_verdict_is_the_scripted_one(recorded, run):
    (verdict,) = [found for found in ours(recorded / f"{run}.jsonl").values() if found.get("scope") == "run"]
    counted = json.loads((recorded / f"{run}.counts").read_text())
    assert verdict["turns"] == counted["turns"]
    if "openinference" in recorded.name or recorded.name == "smolagents":  # The attribute limit drops usage.
        assert 0 < verdict["tokens.input"] <= counted["input"]
    else:
        assert (verdict["tokens.input"], verdict["tokens.output"]) == (counted["input"], counted["output"])

    has_content = not recorded.name.endswith("without-content")
    assert ("content" in verdict["signals"]) == has_content
    if run == "healthy" or (run == "tool_loop" and not has_content):
        assert verdict["state"] != "unstable"
    else:
        assert verdict["state"] == "unstable"
        pattern, agent, tool = SUSPECTS[run]
        agent = "FunctionAgent" if recorded.name == "llamaindex" else agent  # Its spans name only the class.
        assert (verdict["pattern"], verdict["suspect.agent"], verdict["suspect.tool"]) == (
            pattern,
            agent,
            tool,
        )


@pytest.mark.parametrize("run", SUSPECTS)
def test_enrich_gives_every_span_what_the_processor_gave_it(recorded, run):
    exported, stripped, enriched = (recorded / f"{run}{end}.jsonl" for end in ("", "-stripped", "-enriched"))
    stripped.write_text(exported.read_text().replace('"steadyspan.', '"earlier.'))
    result = CliRunner().invoke(main, ["enrich", str(stripped), "-o", str(enriched)])
    assert result.exit_code == 0, result.output
    assert ours(enriched) == ours(exported)


def test_an_example_runs_by_itself(installed):
    command = [installed / "venv-frameworks/bin/python", EXAMPLES / "trace_openai.py"]
    assert "unstable: retry_storm" in subprocess.check_output(command, text=True, timeout=120)


@pytest.mark.parametrize("run", SUSPECTS)
def test_the_vercel_ai_sdk_is_judged_from_its_exported_spans(installed, incident, tmp_path, run):
    command = ["node", installed / "node-vercel/agent.js", incident.TASK, json.dumps(incident.PAGES)]
    with incident.ScriptedModel(incident.script(run)) as model:
        (tmp_path / "spans.json").write_bytes(subprocess.check_output(command, timeout=120))
    with Inputs([tmp_path / "spans.json"]) as inputs:
        (verdict,) = [run.verdict for run, _ in load.runs(inputs, Settings())]
    assert (verdict.turns, verdict.input_tokens) == (len(model.requests), model.input_tokens)
    unstable = verdict.state == "unstable"
    assert ((verdict.pattern, verdict.suspect.agent, verdict.suspect.tool) if unstable else None) == SUSPECTS[
        run
    ]
