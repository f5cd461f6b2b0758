from pathlib import Path

import click

from steadyspan.cli import options
from steadyspan.settings import Settings


@click.command()
@options.files
@options.output
@options.findings
@options.settings
def command(files: tuple[Path, ...], output: Path, findings: Path | None, settings: Settings) -> None:
    """Copy traces, adding steadyspan's attributes.

    FILE is a file of traces in any format that steadyspan reads, a folder of them, or - for standard input.
    The output is OTLP/JSON, one request a line, compressed if its name ends in .gz or .zst. It may replace an
    input that is OTLP.

    Only steadyspan's attributes are added or replaced, so enriching twice equals enriching once. OTLP/JSON
    keeps its unknown fields and its spelling. Other formats become standard OTLP, with any prompts and
    results in them, and protobuf loses the fields that the installed opentelemetry-proto does not know. If
    damage keeps part of the input from being copied, no input is replaced.
    """
    from steadyspan.analysis.enrich import enrich
    from steadyspan.analysis.findings import Findings

    options.prepare_to_write(output, settings, may_replace="files")
    with options.reading(files) as inputs:
        enrich(inputs, settings, output, Findings.read(findings))
