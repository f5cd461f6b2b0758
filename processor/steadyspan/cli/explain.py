import re
import sys
from pathlib import Path

import click

from steadyspan.analysis.labels import read_labels
from steadyspan.cli import options
from steadyspan.settings import Settings


@click.command()
@options.files
@click.option(
    "--trace",
    metavar="ID",
    default="",
    help="The trace id, its start or a traceparent. By default the worst run.",
)
@click.option(
    "--failed", is_flag=True, help="The run failed, whatever its spans say: name up to three suspects."
)
@click.option("--content", is_flag=True, help="Show each call and the telling part of its result.")
@click.option("--all", "whole", is_flag=True, help="List every step, with nothing folded or summed up.")
@options.labels
@options.findings
@options.text_or_json
@options.settings
def command(
    files: tuple[Path, ...],
    trace: str,
    failed: bool,
    content: bool,
    whole: bool,
    labels: Path | None,
    findings: Path | None,
    form: str,
    settings: Settings,
) -> None:
    """Show one run's verdict and fix, then what the agent did.

    FILE is a file of traces, a folder of them, or - for standard input.

    Each agent counts its own turns. Repeats are folded, and dull stretches are summed up. A call that begins
    with an ellipsis opens as many others do, such as with a `cd`.

    JSON has the run's entry as in a report, its `suspects`, and a `turn_table` with each turn's tokens,
    growth ratio, energy, tools and state. With --findings, the model's answer is in `judgement`.
    """
    from steadyspan.analysis.findings import Findings
    from steadyspan.analysis.report.explain import explain

    if content and form != "text":
        raise click.UsageError("--content needs --format text.")
    with options.reading(files) as inputs:
        explain(
            inputs,
            settings,
            _trace_id(trace),
            form,
            sys.stdout,
            failed=failed,
            content=content,
            whole=whole,
            labels=read_labels(labels) if labels else {},
            findings=Findings.read(findings, content),
        )


def _trace_id(pasted: str) -> str:
    """Without `0x`, dashes, or the rest of a traceparent."""
    text = pasted.strip().lower()
    header = re.search(r"\b[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}\b", text)
    return header[1] if header else text.removeprefix("0x").replace("-", "")
