"""steadyspan doctor"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from steadyspan.cli import options

if TYPE_CHECKING:
    from steadyspan.settings import Settings


@click.command("doctor")
@options.files
@options.settings
def command(files: tuple[Path, ...], settings: "Settings") -> None:
    """Say what your spans lack, and which setting supplies it."""
    from steadyspan.analysis.doctor import Checkup

    with options.reading(files) as inputs:
        checkup = Checkup(inputs.spans(), settings)
    click.echo(checkup)
