"""Transcripts of different agents in one stream, as `cat` makes it."""

import json
from itertools import permutations

import pytest

from files.traces import bare_requests
from steadyspan import analyze
from steadyspan.inputs.files import Inputs
from transcripts.writers import Atif, ClaudeCode, Codex, CopilotCli, GeminiCli, OpenAiChat


def rows(kind, seed):
    content = kind(seed=seed).work("Go on.", [[("ls", "fine", 0)]] * seed).content()
    return content if kind.name.endswith(".jsonl") else [content]


@pytest.mark.parametrize(
    ("outer", "inner"), list(permutations([ClaudeCode, Codex, CopilotCli, GeminiCli, Atif, OpenAiChat], 2))
)
def test_each_agent_keeps_its_runs(outer, inner, save):
    path = save(rows(outer, 1) + rows(inner, 2) + rows(outer, 3))
    assert sorted(run.turns for run in analyze(path).runs) == [2, 3, 4]


def test_recorded_sessions_give_the_same_runs_joined_as_apart(data, tmp_path):
    files = sorted(data.glob("transcripts/*/*.jsonl"), key=lambda file: file.name)
    (joined := tmp_path / "all.jsonl").write_bytes(b"".join(file.read_bytes() for file in files))
    assert analyze(joined).runs == analyze(files).runs


def test_lines_keep_their_numbers_and_otlp_among_them_is_reported(save):
    path, problems = save(joined := rows(Codex, 1) + rows(ClaudeCode, 2)), []
    with path.open("a") as file:
        file.write(f"{json.dumps(bare_requests()[0])}\n")
    list(Inputs([path], problems.append).spans())
    (problem,) = problems
    assert problem.startswith(f"{path}:{len(joined) + 1}: not a row of a Claude Code session, but OTLP")


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, CopilotCli, GeminiCli])
def test_an_earlier_copy_of_a_session_changes_nothing(kind, save):
    whole = save(content := kind().storm().content())
    for size in range(len(content) // 2, len(content) // 2 + 4):
        earlier = save(content[:size], "earlier.jsonl")
        assert analyze(whole, earlier) == analyze(earlier, whole) == analyze(whole)
