from pathlib import Path

import click

from steadyspan.analysis.figures import plural
from steadyspan.analysis.labels import read_labels
from steadyspan.analysis.report.trace_url import checked_trace_url
from steadyspan.cli import options
from steadyspan.settings import Settings
from steadyspan.verdict import STATES

_FORMATS = ("text", "markdown", "json", "csv", "html")
_SUFFIXES = {".md": "markdown"} | {f".{name}": name for name in _FORMATS}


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
@options.findings
@click.option("--content", is_flag=True, help="Show errors' messages and, in HTML, quote from the spans.")
@click.option(
    "--fail-on",
    type=click.Choice(STATES[1:], case_sensitive=False),
    help="Exit with status 3 if a run reached this state, or a worse one.",
)
@click.option(
    "--trace-url",
    type=checked_trace_url,
    metavar="TEMPLATE",
    help="In HTML, link each run to your tracing tool, as in http://localhost:16686/trace/{trace_id}.",
)
@options.settings
def command(
    files: tuple[Path, ...],
    form: str | None,
    output: Path,
    labels: Path | None,
    findings: Path | None,
    content: bool,
    fail_on: str | None,
    trace_url: str | None,
    settings: Settings,
) -> None:
    """Sum up many runs, and rank what to fix.

    FILE is a file of traces, a folder of them, or - for standard input.

    Problems are ranked by tokens x runs / (runs + 2), so one bad run counts for a third. Below them, each run
    counts once, under the pattern of its worst state. Tokens are "wasted" in unstable runs, and "in doubt" in
    runs that only warned. A failed run is "unexplained" if no instability was seen.

    The HTML page holds up to 25 MB of runs and 5 MB of their text, and says what it left out. Its totals
    always count every run.
    """
    from steadyspan.analysis.findings import Findings
    from steadyspan.analysis.report.formats import write_report

    form = form or next(
        filter(None, (_SUFFIXES.get(end.lower()) for end in reversed(output.suffixes))), "text"
    )
    if content and form == "csv":
        raise click.UsageError("CSV has no place for content: leave out --content, or use another format.")
    if trace_url and form != "html":
        raise click.UsageError("--trace-url needs --format html.")
    options.prepare_to_write(output, settings)
    with options.reading(files) as inputs:
        known = read_labels(labels) if labels else {}
        summary = write_report(
            inputs,
            settings,
            known,
            form,
            output,
            content=content,
            trace_url=trace_url,
            findings=Findings.read(findings),
            options=options.for_explain(),
        )
    if not fail_on:
        return
    if not summary.total.runs:  # A gate must not pass because the tracing broke.
        raise click.ClickException("--fail-on found no agent runs to judge.")
    if reached := summary.states["unstable"] + summary.states["warning"] * (fail_on == "warning"):
        click.echo(f"{reached:,} of {plural(summary.total.runs, 'run')} reached `{fail_on}`.", err=True)
        raise SystemExit(3)
