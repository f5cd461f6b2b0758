"""The judge's findings, for a terminal."""

from collections import Counter

from rich.console import Console

from steadyspan.analysis import terminal
from steadyspan.analysis.figures import plural
from steadyspan.analysis.findings import Findings, Judgement, JudgeOutput
from steadyspan.analysis.terminal import printable


def print_output(console: Console, output: JudgeOutput) -> None:
    for run in output.runs:
        print_judgement(console, f"Trace {run.trace_id}", run)
        console.print()
    console.print(summary(output), soft_wrap=True)
    if any(run.suspect and run.suspects[0].reason is None for run in output.runs):
        console.print("--content shows the model's reasons.", style="dim")


def summary(output: JudgeOutput) -> str:
    problems = Counter(run.problem for run in output.runs if run.problem)
    judged = len(output.runs) - problems.total()
    lines = [f"The model judged {judged:,} of {plural(len(output.runs), 'run')}."]
    lines += [f"The rules stand for {count:,}: {problem}." for problem, count in problems.most_common()]
    return "\n".join(lines)


def print_judgement(console: Console, title: str, run: Judgement | None) -> None:
    headline = _headline(run) if run else "it has not seen this run, or not with these spans"
    console.print(printable(f"{title}: {headline}"), style="bold", soft_wrap=True)
    for rank, lead in enumerate(run.suspects if run else (), 1):
        source = " (by the rules)" if lead.suspect.source == "rules" else ""
        console.print(printable(f"  {rank}. {lead.suspect}{source}"), soft_wrap=True)
        if lead.reason:
            console.print(printable(f"     {lead.reason}"), style="dim", soft_wrap=True)


def _headline(run: Judgement) -> str:
    if run.problem:
        return f"the rules stand, as {run.problem}" if run.suspects else f"not judged, as {run.problem}"
    if not run.suspects:
        return "the model holds that it did its task"
    return "where it failed" if run.failed else "why it got stuck"


def print_groups(console: Console, findings: Findings) -> None:
    """A report's tables of the model's first suspects."""
    if findings:
        console.print(findings.headline(), style="bold")
    for title, groups in findings.tables():
        table = terminal.table(title, "Runs>", "Example")
        for name, runs, trace_id in groups:
            table.add_row(printable(name), f"{runs:,}", printable(trace_id))
        console.print(table, "")
