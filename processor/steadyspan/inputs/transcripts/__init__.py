"""Reads the session files of coding agents, and other records of a conversation that hold no spans.

Each request that the model took up is a run, which has failed if its last model call has. Reminders, local
commands, compaction summaries and what is typed while the agent works begin no run. What a resumed or forked
session repeats counts once, and a last line that is still being written is passed over.
"""

from collections.abc import Iterable
from pathlib import Path

from steadyspan.inputs.format import Format
from steadyspan.inputs.transcripts import atif, claude_code, codex, copilot_cli, gemini_cli, messages

FORMATS: tuple[Format, ...] = (
    codex.FORMAT,
    copilot_cli.FORMAT,
    claude_code.FORMAT,
    gemini_cli.FORMAT,
    atif.FORMAT,
    messages.FORMAT,
)

_FINDERS = claude_code.sub_agent_files, gemini_cli.sub_agent_files, atif.referred_files


def without_results(files: list[Path]) -> list[Path]:
    """The files of a folder, but for those in which a session among them keeps what its tools returned."""
    finders = claude_code.saved_results, gemini_cli.saved_results
    folders = {folder for file in files for find in finders for folder in find(file)}
    return [file for file in files if folders.isdisjoint(file.parents)]


def without_included(files: Iterable[Path]) -> list[Path]:
    """The files, but for those that are read as a part of another of them, such as a sub-agent's."""
    kept = {file.resolve(): file for file in files}
    for place, file in list(kept.items()):
        for find in _FINDERS if place in kept and file.is_file() else ():
            for other in find(file):
                kept.pop(other.resolve(), None)
    return list(kept.values())
