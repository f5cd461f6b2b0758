"""Reads the session files of coding agents, and other records of a conversation that hold no spans.

Each request that the model took up is a run, which has failed if its last model call has. Reminders, local
commands, compaction summaries and what is typed while the agent works begin no run. What a resumed or forked
session repeats counts once, and a last line that is still being written is passed over.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from steadyspan.inputs.batch import STDIN
from steadyspan.inputs.compression import Stream
from steadyspan.inputs.format import Format, Part
from steadyspan.inputs.transcripts import atif, claude_code, codex, copilot_cli, gemini_cli, messages
from steadyspan.inputs.transcripts.source import Kind, Source

_KINDS = codex.KIND, copilot_cli.KIND, claude_code.KIND, gemini_cli.KIND, atif.KIND, messages.KIND


def _read(first: Kind, file: Path, stream: Stream) -> Iterator[Part]:
    """Each stretch of the file, by its own kind's reader. Only the first brings other files with it."""
    source, kind = Source(stream, first, _KINDS), None
    while source.kind and source.kind is not kind:
        kind = source.kind
        yield from kind.read(file, source)
        file = STDIN


FORMATS = tuple(
    Format(kind.name, kind.recognises, partial(_read, kind), kind.included, kind.results) for kind in _KINDS
)
