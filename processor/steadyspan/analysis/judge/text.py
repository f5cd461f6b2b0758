"""The judge's findings, for a terminal."""

from collections import Counter
from typing import TextIO

from steadyspan.analysis import terminal
from steadyspan.analysis.figures import plural
from steadyspan.analysis.findings import Judgement, JudgeOutput
from steadyspan.analysis.terminal import printable


def write_findings(findings: JudgeOutput, out: TextIO) -> None:
    console = terminal.console(out)
    for run in findings.runs:
        console.print(f"Trace {run.trace_id}: {_headline(run)}", style="bold", soft_wrap=True)
        for rank, lead in enumerate(run.suspects, 1):
            console.print(printable(f"  {rank}. {lead.suspect}"), soft_wrap=True)
            if lead.reason:
                console.print(printable(f"     {lead.reason}"), style="dim", soft_wrap=True)
        console.print()
    console.print(summary(findings), soft_wrap=True)
    if any(
        run.source == "model" and run.suspects and run.suspects[0].reason is None for run in findings.runs
    ):
        console.print("--content shows the model's reasons.", style="dim")


def summary(findings: JudgeOutput) -> str:
    problems = Counter(run.problem for run in findings.runs if run.problem)
    lines = [
        f"The model judged {len(findings.runs) - problems.total():,} of {plural(len(findings.runs), 'run')}."
    ]
    lines += [f"The rules stand for {count:,}: {problem}." for problem, count in problems.most_common()]
    return "\n".join(lines)


def _headline(run: Judgement) -> str:
    if run.problem:
        return f"by the rules, as {run.problem}" if run.suspects else f"not judged, as {run.problem}"
    if not run.suspects:
        return "the model holds that it did its task"
    return "failed" if run.failed else "got stuck"
