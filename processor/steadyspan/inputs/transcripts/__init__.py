"""Reads the session files of coding agents, and other records of a conversation that hold no spans."""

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
