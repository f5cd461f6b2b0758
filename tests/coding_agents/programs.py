"""How to run each coding agent offline: in an empty home, against a model and a gateway on loopback.

The settings under `telemetry` are those that docs/reference/frameworks.md gives.
"""

import json
import os
import subprocess
from pathlib import Path


class Agent:
    folder: str  # Where it leaves its transcripts, from its home.
    shell: str  # Its name for the tool that runs a command.

    def __init__(self, installed: Path, home: Path, model: str, gateway: str) -> None:
        self.installed, self.home, self.model, self.gateway = installed, home, model, gateway
        self.project = home / "project"
        self.project.mkdir(parents=True, exist_ok=True)

    @staticmethod
    def call(command):
        """The arguments with which the model runs a shell command."""
        return {"command": command, "description": "Read a report"}

    def _write(self, name, text):
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_text(text)

    def _run(self, program, *arguments, **variables):
        return subprocess.run(
            # Unlike Python's own time limit, this also ends the processes that the program has started.
            ["timeout", "--kill-after=10", "300", self.installed / program, *arguments],
            cwd=self.project,
            env={"PATH": os.environ["PATH"], "HOME": str(self.home), "DO_NOT_TRACK": "1", **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=330,
            check=False,
        )


class ClaudeCode(Agent):
    folder, shell = ".claude", "Bash"

    def ask(self, prompt, *options):
        telemetry = {
            "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
            "CLAUDE_CODE_ENHANCED_TELEMETRY_BETA": "1",
            "OTEL_TRACES_EXPORTER": "otlp",
            "OTEL_LOGS_EXPORTER": "otlp",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.gateway,
            "OTEL_LOG_TOOL_DETAILS": "1",
            "OTEL_LOG_TOOL_CONTENT": "1",
        }
        return self._run(
            "python/claude_agent_sdk/_bundled/claude",
            *("-p", prompt, "--allowedTools", "Bash(cat:*)", "--model", "claude-sonnet-4-5", *options),
            ANTHROPIC_BASE_URL=self.model,
            ANTHROPIC_API_KEY="unused",
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
            **telemetry,
        )


class Codex(Agent):
    folder, shell = ".codex", "exec_command"

    @staticmethod
    def call(command):
        return {"cmd": command}

    def ask(self, prompt, *options):
        offline = f"""
            model = "gpt-5.1"
            model_provider = "mock"
            check_for_update_on_startup = false
            analytics.enabled = false
            features = {{ plugins = false, remote_plugin = false, apps = false }}
            [model_providers.mock]
            name = "mock"
            base_url = "{self.model}/v1"
            env_key = "MOCK_KEY"
            wire_api = "responses"
            [otel]
            metrics_exporter = "none"
        """
        telemetry = f"""
            trace_exporter.otlp-http = {{ endpoint = "{self.gateway}/v1/traces", protocol = "binary" }}
            exporter.otlp-http = {{ endpoint = "{self.gateway}/v1/logs", protocol = "binary" }}
        """
        self._write(".codex/config.toml", offline + telemetry)
        arguments = "exec", "--skip-git-repo-check", *options, prompt
        return self._run("node_modules/.bin/codex", *arguments, MOCK_KEY="unused")


class GeminiCli(Agent):
    folder, shell = ".gemini", "run_shell_command"

    def ask(self, prompt, *options):
        offline = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "model": {"disableLoopDetection": True},
        }
        telemetry = {"enabled": True, "traces": True, "otlpProtocol": "http", "otlpEndpoint": self.gateway}
        self._write(".gemini/settings.json", json.dumps(offline | {"telemetry": telemetry}))
        return self._run(
            "node_modules/.bin/gemini",
            *("-m", "gemini-2.5-pro", "--allowed-tools", self.shell, "-p", prompt, *options),
            GOOGLE_GEMINI_BASE_URL=self.model,
            GEMINI_API_KEY="unused",
            GEMINI_CLI_TRUST_WORKSPACE="true",
            NO_GCE_CHECK="true",
            METADATA_SERVER_DETECTION="none",
        )


class CopilotCli(Agent):
    folder, shell = ".copilot", "bash"

    def ask(self, prompt, *options):
        telemetry = {
            "COPILOT_OTEL_ENABLED": "true",
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.gateway,
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
        }
        return self._run(
            "node_modules/.bin/copilot",
            *("-p", prompt, "--allow-tool", "shell(cat)", *options),
            COPILOT_OFFLINE="true",
            COPILOT_AUTO_UPDATE="false",
            COPILOT_PROVIDER_BASE_URL=f"{self.model}/v1",
            COPILOT_PROVIDER_API_KEY="unused",
            COPILOT_MODEL="gpt-4o",
            **telemetry,
        )
