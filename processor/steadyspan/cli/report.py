from pathlib import Path

import click

from steadyspan.analysis.labels import read_labels
from steadyspan.cli import options
from steadyspan.settings import Settings

_FORMATS = ("text", "json", "csv", "html")


@click.command()
@options.files
@click.option(
    "--format",
    "form",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="By default text, or what the output's name ends in.",
)
@options.output
@options.labels
@click.option("--content", is_flag=True, help="In HTML, quote the spans where trouble began and was flagged.")
@options.settings
def command(
    files: tuple[Path, ...],
    form: str | None,
    output: Path,
    labels: Path | None,
    content: bool,
    settings: Settings,
) -> None:
    """Sum up many runs, and rank what to fix.

    FILE is an OTLP file, a folder of them, or - for standard input.
    """
    from steadyspan.analysis.report.formats import write_report

    form = form or next((name for name in _FORMATS if f".{name}" in output.suffixes), "text")
    if content and form != "html":
        raise click.UsageError("--content needs --format html.")
    options.prepare_to_write(output, settings)
    with options.reading(files) as inputs:
        write_report(inputs, settings, read_labels(labels) if labels else {}, form, output, content=content)
