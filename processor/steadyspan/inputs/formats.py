"""The kinds of file that can be read."""

from steadyspan.inputs import exports, otlp_files, otlp_variants, transcripts
from steadyspan.inputs.format import Format

# A file is of the first format that recognises it. A transcript may quote any export, so those come later.
FORMATS: tuple[Format, ...] = (
    otlp_files.BARE_PROTOBUF,
    *transcripts.FORMATS,
    otlp_variants.FORMAT,
    otlp_files.FORMAT,
    *exports.FORMATS,
)


def format_of(head: bytes) -> Format | None:
    return next((format for format in FORMATS if format.recognises(head)), None)


def readable() -> str:
    """A sentence that lists the formats."""
    names = dict.fromkeys(format.name for format in (otlp_files.FORMAT, *exports.FORMATS, *FORMATS))
    return f"steadyspan reads: {'; '.join(names)}."
