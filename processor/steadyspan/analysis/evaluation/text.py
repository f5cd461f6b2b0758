"""An evaluation, for a terminal or as JSON."""

from typing import TextIO

import msgspec
from rich.table import Table

from steadyspan.analysis import terminal
from steadyspan.analysis.evaluation.blame import BlameScores
from steadyspan.analysis.evaluation.evaluate import Evaluation
from steadyspan.analysis.evaluation.labelled import LEVELS
from steadyspan.analysis.figures import indented_json, plural, short
from steadyspan.verdict import State

_MEASURES = ("False alarms>", "Caught>", "Saved>")
_KEY = """\
False alarms: solved runs flagged. Caught: failed runs flagged. Saved: failed runs' tokens after the alarm.
In brackets: 95% intervals. Each cap is the lowest with no more false alarms than steadyspan in that set."""


def write_evaluation(evaluation: Evaluation, blame: BlameScores | None, form: str, out: TextIO) -> None:
    if form == "json":
        document = msgspec.to_builtins(evaluation) | ({"blame": blame.to_dict()} if blame else {})
        out.write(indented_json(document) + "\n")
        return
    console, everything = terminal.console(out), evaluation.all
    console.print(f"{plural(everything.solved, 'solved run')} and {everything.failed:,} failed", style="bold")
    if evaluation.runs_without_label:
        console.print(f"Left out: {plural(evaluation.runs_without_label, 'run')} without a label.")
    if evaluation.labels_without_run:
        console.print(f"Not found: the run of {plural(evaluation.labels_without_run, 'label')}.")
    sections = {f"Alarm on {LEVELS[level]}": _sets(evaluation, level) for level in LEVELS}
    sections["What each kernel adds"] = _ablation(evaluation)
    if evaluation.calibration:
        sections["Confidence against outcomes, as if half of all runs failed"] = _calibration(evaluation)
    console.print(_KEY)
    for title, table in sections.items():
        console.print(f"\n{title}", style="bold")
        console.print(table)
    if blame:
        console.print()
        blame.show(console)


def _sets(evaluation: Evaluation, level: State) -> Table:
    table = terminal.table("Set", "Solved>", "Failed>", "Detector", *_MEASURES)
    for name, group in [("all", evaluation.all), *evaluation.sets.items()]:
        found = group.levels[level]
        sizes = f"{group.solved:,}", f"{group.failed:,}"
        table.add_row(terminal.printable(name), *sizes, "steadyspan", *found.score.cells())
        for unit, cap in ("turns", found.turn_cap), ("tokens", found.token_cap):
            if cap:
                table.add_row(
                    "", "", "", f"cap of {short(cap.limit)} {unit}", *cap.score.cells(), style="dim"
                )
    return table


def _ablation(evaluation: Evaluation) -> Table:
    table = terminal.table("Alarm on", "Kernels", *_MEASURES)
    for level in LEVELS:
        for row, (name, scores) in enumerate(evaluation.ablation.items()):
            table.add_row("" if row else LEVELS[level], name, *scores[level].cells())
    return table


def _calibration(evaluation: Evaluation) -> Table:
    table = terminal.table("Confidence", "Solved>", "Failed>", "Stated>", "Observed>")
    for band in evaluation.calibration:
        counts = f"{band.solved:,}", f"{band.failed:,}"
        table.add_row(
            f"{band.low:.1f} to {band.high:.1f}", *counts, f"{band.confidence:.2f}", f"{band.observed:.2f}"
        )
    return table
