"""The report of many runs, as text, JSON, CSV or a page. The aggregate leads."""

import csv
import itertools
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TextIO

import msgspec

from steadyspan.analysis import terminal
from steadyspan.analysis.figures import dollars, indented_json, plural, share, short
from steadyspan.analysis.labels import Label
from steadyspan.analysis.report.summary import RUN_FIELDS, Summary, Totals
from steadyspan.analysis.report.survey import Survey
from steadyspan.analysis.terminal import printable
from steadyspan.inputs.files import Inputs
from steadyspan.output import replacing_text
from steadyspan.settings import Settings

_TOP = 5
_WASTE_COLUMNS = ("Wasted>", "of waste>", "Wasted $>", "In doubt>")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def write_report(
    inputs: Inputs,
    settings: Settings,
    labels: Mapping[int, Label],
    form: str,
    output: Path,
    *,
    content: bool = False,
) -> Summary:
    survey = Survey(inputs, settings, labels, content=content)
    with replacing_text(output) as out:
        if form == "html":
            from steadyspan.analysis.report.page import write_page

            write_page(survey, settings, out, inputs if content else None)
        else:
            {"text": _write_text, "json": _write_json, "csv": _write_csv}[form](survey, out)
    return survey.summary


def _write_text(survey: Survey, out: TextIO) -> None:
    for _ in survey:
        pass
    summary = survey.summary
    console, total = terminal.console(out), summary.total
    if total.runs:
        states = ", ".join(f"{count:,} {state}" for state, count in reversed(summary.states.items()))
        failed = f"; {total.failed_runs:,} failed" if total.failed_runs else ""
        console.print(f"{plural(total.runs, 'run')}: {states}{failed}", style="bold")
        spent = f"{total.input_tokens:,} input and {total.output_tokens:,} output tokens"
        cost = "" if total.cost_usd is None else f", {dollars(total.cost_usd)}"
        console.print(f"{plural(total.turns, 'turn')}, {spent}{cost}")
        tokens = total.input_tokens + total.output_tokens
        wasted, doubted = total.unstable_wasted_tokens, total.warning_wasted_tokens
        cost = "" if total.cost_usd is None else f", {total.wasted_dollars}"
        console.print(f"Wasted in unstable runs: {wasted:,} tokens ({share(wasted, tokens)}){cost}")
        if doubted:
            console.print(
                f"In doubt, in runs that only warned: {doubted:,} tokens ({share(doubted, tokens)})"
            )
        console.print()
        _print_groups(out, "Pattern", summary.patterns.items(), total)
    if fixes := summary.fixes:
        console.print("Fix first", style="bold")
    for rank, fix in enumerate(fixes[:_TOP], 1):
        console.print(printable(f"{rank}. {fix.title}: {summary.weight(fix)}"), soft_wrap=True)
        console.print(printable(f"   {fix.example.suggestion}"), style="cyan", soft_wrap=True)
        console.print(f"   See: steadyspan explain FILE... --trace {fix.example.trace_id}\n", style="dim")
    for title, groups in ("Top agents", summary.agents), ("Top tools", summary.tools):
        if groups:
            _print_groups(out, title, itertools.islice(groups.items(), _TOP), total)
    for caveat in summary.caveats():
        console.print(caveat, soft_wrap=True)


def _print_groups(out: TextIO, title: str, groups: Iterable[tuple[str, Totals]], total: Totals) -> None:
    failures = ["of failed>"] if total.failed_runs else []
    table = terminal.table(title, "Runs>", "of runs>", "Unstable>", *failures, *_WASTE_COLUMNS)
    for name, group in groups:
        table.add_row(
            printable(name),
            f"{group.runs:,}",
            share(group.runs, total.runs),
            f"{group.unstable_runs:,}",
            *(share(group.failed_runs, total.failed_runs) for _ in failures),
            short(group.unstable_wasted_tokens),
            share(group.unstable_wasted_tokens, total.unstable_wasted_tokens),
            group.wasted_dollars,
            short(group.warning_wasted_tokens),
        )
    terminal.console(out).print(table, "")


def _write_json(survey: Survey, out: TextIO) -> None:
    """An object with `summary` and `runs`, each run on a line of its own."""
    with tempfile.SpooledTemporaryFile(2**23, "w+", encoding="utf-8") as entries:
        for position, (run, _, _) in enumerate(survey):
            entries.write(f"{',' if position else ''}\n{msgspec.json.encode(run.to_dict()).decode()}")
        aggregate = indented_json(survey.summary.to_dict())
        out.write(f'{{"summary": {aggregate},\n"runs": [')
        entries.seek(0)
        shutil.copyfileobj(entries, out)
        out.write("\n]}\n")


def _write_csv(survey: Survey, out: TextIO) -> None:
    writer = csv.writer(out)
    writer.writerow(RUN_FIELDS)
    for run, _, _ in survey:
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
