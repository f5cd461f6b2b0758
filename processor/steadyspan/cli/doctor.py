from pathlib import Path

import click

from steadyspan.cli import options
from steadyspan.settings import Settings


@click.command()
@options.files
@options.settings
def command(files: tuple[Path, ...], settings: Settings) -> None:
    """Say what your spans lack, and which setting supplies it.

    It names the dialect of each instrumentation scope, and the patterns that each gap hides. It prints no
    content.
    """
    from steadyspan.analysis.doctor import Checkup

    with options.reading(files) as inputs:
        checkup = Checkup(inputs, settings)
    click.echo(checkup)
