"""The kinds of file that can be read."""

from steadyspan.inputs import otlp_files, transcripts
from steadyspan.inputs.format import Format

# A file is of the first format that recognises it.
FORMATS: tuple[Format, ...] = (otlp_files.FORMAT, *transcripts.FORMATS)


def format_of(head: bytes) -> Format | None:
    return next((format for format in FORMATS if format.recognises(head)), None)
