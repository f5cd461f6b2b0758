import sys
from pathlib import Path

import click

from steadyspan.cli import options
from steadyspan.settings import Settings


@click.command()
@click.option("-o", "--output", type=options.NEW_FILE, help="Save the spans as OTLP/JSON.")
@options.settings
def command(output: Path | None, settings: Settings) -> None:
    """Watch scripted agents get stuck. Needs no network or key."""
    from steadyspan.analysis.demo import demo

    if output:
        options.prepare_to_write(output, settings)
    demo(settings, output, sys.stderr if output == Path("-") else sys.stdout, options.for_explain())
