"""Real coding agents get the right verdict, from the transcripts that they leave and from their telemetry."""

import pytest

from coding_agents.programs import ClaudeCode, Codex, CopilotCli, GeminiCli
from gateway.servers import Server

pytestmark = pytest.mark.slow

REPORTS = {
    "north.txt": "Snow closed the pass, and 4 lorries waited overnight.",
    "south.txt": "A strike at the port held 11 containers.",
    "east.txt": "Every parcel left on schedule.",
    "west.txt": "The sorting belt broke on Tuesday: 9 orders slipped.",
    "airport.txt": "Fog grounded two flights with 6 shipments aboard.",
    "river.txt": "Low water slowed the barges, which delayed 3 deliveries.",
    "market.txt": "Roadworks cost the vans an hour, but nothing was overdue.",
    "hill.txt": "Wrong labels sent 9 boxes abroad.",
}
SCRIPTS = {"healthy": list(REPORTS), "retry_storm": ["missing.txt"] * len(REPORTS)}


@pytest.mark.parametrize("program", [ClaudeCode, Codex, GeminiCli, CopilotCli])
def test_a_healthy_run_and_a_stuck_one(program, installed, models, report, tmp_path):
    from scripted_model import Reply

    home, recording, expected = tmp_path / "home", tmp_path / "telemetry.jsonl", []
    with Server("--output", recording) as gateway:
        for pattern, files in SCRIPTS.items():
            calls = [{program.shell: program.call(f"cat {file}")} for file in files]
            script = [*(Reply("Let me look.", call) for call in calls), Reply("42 orders were late.")]
            with models.StreamingModel(script) as model:
                agent = program(installed, home, model.origin, f"http://127.0.0.1:{gateway.http_port}")
                for name, text in REPORTS.items():
                    (agent.project / name).write_text(text)
                done = agent.ask("How many orders were late? Go through the depot reports.")
            assert done.returncode == 0, done.stderr
            tool = None if pattern == "healthy" else program.shell
            expected.append((pattern, tool, len(script), model.input_tokens, model.output_tokens))
        gateway.stop()

    for source in home / program.folder, recording:
        found = [
            (
                r["pattern"],
                (r["suspect"] or {}).get("tool"),
                r["turns"],
                r["input_tokens"],
                r["output_tokens"],
            )
            for r in report(source)["runs"]
        ]
        assert sorted(found) == expected, source
