"""The report of many runs, in each format."""

import csv
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TextIO

import msgspec

from steadyspan.analysis.figures import indented_json
from steadyspan.analysis.findings import Findings
from steadyspan.analysis.labels import Label
from steadyspan.analysis.report.markdown import write_markdown
from steadyspan.analysis.report.summary import RUN_FIELDS, Summary
from steadyspan.analysis.report.survey import Survey
from steadyspan.analysis.terminal import printable
from steadyspan.inputs.files import Inputs
from steadyspan.output import replacing_text
from steadyspan.settings import Settings

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def write_report(
    inputs: Inputs,
    settings: Settings,
    labels: Mapping[int, Label],
    form: str,
    output: Path,
    *,
    content: bool = False,
    trace_url: str | None = None,
    findings: Findings | None = None,
    options: Sequence[str | Path] = (),
) -> Summary:
    """`options` go into the `explain` commands that it suggests."""
    survey = Survey(inputs, settings, labels, content=content, findings=findings)
    with replacing_text(output) as out:
        if form == "html":
            from steadyspan.analysis.report.page import write_page

            write_page(survey, settings, out, inputs if content else None, trace_url, options)
        elif form == "text":
            from steadyspan.analysis.report.text import write_text  # rich is slow to load.

            write_text(survey.finish(), inputs.named, options, out)
        elif form == "markdown":
            write_markdown(survey.finish(), out)
        else:
            {"json": _write_json, "csv": _write_csv}[form](survey, out)
    return survey.summary


def _write_json(survey: Survey, out: TextIO) -> None:
    """An object with `summary` and `runs`, each run on a line of its own."""
    with tempfile.SpooledTemporaryFile(2**20, "w+", encoding="utf-8") as entries:
        for position, run in enumerate(survey):
            entries.write(f"{',' if position else ''}\n{msgspec.json.encode(run.to_dict()).decode()}")
        aggregate = indented_json(survey.summary.to_dict())
        out.write(f'{{"summary": {aggregate},\n"runs": [')
        entries.seek(0)
        shutil.copyfileobj(entries, out)
        out.write("\n]}\n")


def _write_csv(survey: Survey, out: TextIO) -> None:
    writer = csv.writer(out)
    writer.writerow(RUN_FIELDS)
    for run in survey:
        values = msgspec.to_builtins(run)
        writer.writerow([_cell(values[name]) for name in RUN_FIELDS])


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return " ".join(value)
    if isinstance(value, str):
        # A spreadsheet would run a name that looks like a formula, and this may be printed to a terminal.
        return "'" * value.lstrip(" ").startswith(_FORMULA_STARTS) + printable(value)
    return value
