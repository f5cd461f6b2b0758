"""The report for a terminal. What to fix comes first."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from steadyspan.analysis import terminal
from steadyspan.analysis.figures import share, short
from steadyspan.analysis.findings_text import print_groups
from steadyspan.analysis.problems import words
from steadyspan.analysis.report.summary import TOP, Summary, Totals
from steadyspan.analysis.terminal import for_shell, printable
from steadyspan.inputs.files import STDIN

_WASTE_COLUMNS = ("Wasted>", "of waste>", "Wasted $>", "In doubt>")
_MAX_SOURCES = 100  # Characters of file names in a suggested command.


def write_text(summary: Summary, sources: Sequence[Path], options: Sequence[str | Path], out: TextIO) -> None:
    """`sources` are the files and folders that were read. With `options`, `explain` judges them alike."""
    console, total = terminal.console(out), summary.total
    if total.runs:
        console.print(summary.headline(), style="bold")
        console.print(summary.spending(), "", sep="\n")
        if summary.problems:
            _print_problems(summary, sources, options, out)
        for line in summary.problem_notes():
            console.print(line, soft_wrap=True)
        console.print("", *summary.waste(), "", sep="\n")
        _print_groups(out, "Pattern", summary.patterns.items(), total)
    for title, groups in ("Top agents", summary.agents), ("Top tools", summary.tools):
        if groups:
            _print_groups(out, title, itertools.islice(groups.items(), TOP), total)
    print_groups(console, summary.findings)
    for caveat in summary.caveats():
        console.print(caveat, soft_wrap=True)


def _print_problems(
    summary: Summary, sources: Sequence[Path], options: Sequence[str | Path], out: TextIO
) -> None:
    """A line for each, which is never folded so that it can be searched for, and then what to do."""
    console, total, top = terminal.console(out), summary.total, list(enumerate(summary.to_fix[:TOP], 1))
    width = max(len("Cost"), *(len(words.cost(problem)) for _, problem in top))
    console.print(f"   {'Runs':>6} {'Tokens':>6} {'Cost':>{width}}  Fix first", style="bold")
    for rank, problem in top:
        shares = f"{share(problem.runs, total.runs):>6} {share(problem.tokens, total.tokens):>6}"
        console.print(
            printable(f"{rank}. {shares} {words.cost(problem):>{width}}  {words.headline(problem)}"),
            soft_wrap=True,
        )
    files = for_shell(*sources)
    if not files or STDIN in sources or len(files) > _MAX_SOURCES:
        files = "FILE..."
    flags = [*options, *["--content"] * summary.has_content]
    for rank, problem in top:
        console.print()
        console.print(printable(f"{rank}. {problem.suggestion}"), style="cyan", soft_wrap=True)
        console.print(f"   {words.weight(problem, total.runs, total.tokens)}.", soft_wrap=True)
        if course := words.course(problem):
            console.print(f"   {course}", soft_wrap=True)
        command = f"steadyspan explain {files} {for_shell('--trace', problem.example_trace_id, *flags)}"
        console.print(f"   For an example, see {words.place(problem)}:", style="dim")
        console.print(f"   {command}", style="dim", soft_wrap=True)
    console.print()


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
