"""An evaluation, for a terminal or as JSON."""

from typing import TextIO

import msgspec
from msgspec.structs import astuple
from rich.console import Console
from rich.table import Table

from steadyspan.analysis import terminal
from steadyspan.analysis.evaluation.blame import BlameScores
from steadyspan.analysis.evaluation.evaluate import Evaluation
from steadyspan.analysis.evaluation.labelled import LEVELS
from steadyspan.analysis.evaluation.scores import cells
from steadyspan.analysis.evaluation.stuck import StuckEvaluation
from steadyspan.analysis.figures import indented_json, plural, short
from steadyspan.verdict import State

_MEASURES = ("False alarms>", "Caught>", "Saved>")
_KEY = """\
False alarms: solved runs flagged. Caught: failed runs flagged. Saved: failed runs' tokens after the alarm.
In brackets: 95% intervals. Each cap is the lowest with no more false alarms than steadyspan in that set."""
_STUCK_KEY = """\
Precision: flagged runs that were stuck. Recall: stuck runs flagged. In brackets: 95% intervals.
Named right: true alarms with the pattern and the tool of their label."""
_SHOWN = 5


def write_evaluation(
    evaluation: Evaluation | None,
    stuck: StuckEvaluation | None,
    blame: BlameScores | None,
    form: str,
    out: TextIO,
) -> None:
    if form == "json":
        parts = {"stuck": msgspec.to_builtins(stuck), "blame": blame and blame.to_dict()}
        document = (msgspec.to_builtins(evaluation) or {}) | {key: one for key, one in parts.items() if one}
        out.write(indented_json(document) + "\n")
        return
    console = terminal.console(out)
    if stuck:
        _show_stuck(stuck, console)
    if evaluation:
        console.line(bool(stuck))
        _show_outcomes(evaluation, console)
    if blame:
        console.print()
        blame.show(console)


def _show_counts(heading: str, found: Evaluation | StuckEvaluation, console: Console) -> None:
    console.print(heading, style="bold")
    if found.runs_without_label:
        console.print(f"Left out: {plural(found.runs_without_label, 'run')} without a label.")
    if found.labels_without_run:
        console.print(f"Not found: the run of {plural(found.labels_without_run, 'label')}.")


def _show_stuck(found: StuckEvaluation, console: Console) -> None:
    _show_counts(f"{plural(found.all.working, 'working run')} and {found.all.stuck:,} stuck", found, console)
    console.print(_STUCK_KEY)
    for level in LEVELS:
        table = terminal.table("Set", "Working>", "Stuck>", "Precision>", "Recall>", "Named right>")
        for name, group in [("all", found.all), *found.sets.items()]:
            shares = cells(*astuple(group.levels[level]))
            table.add_row(terminal.printable(name), f"{group.working:,}", f"{group.stuck:,}", *shares)
        console.print(f"\nAlarm on {LEVELS[level]}", style="bold")
        console.print(table)
    for title, ids in ("Unstable, but working", found.false_alarms), ("Stuck, but missed", found.missed):
        if ids:
            more = f", and {len(ids) - _SHOWN:,} more in the JSON" if len(ids) > _SHOWN else ""
            console.print(f"\n{title}: {', '.join(ids[:_SHOWN])}{more}")


def _show_outcomes(evaluation: Evaluation, console: Console) -> None:
    everything = evaluation.all
    _show_counts(
        f"{plural(everything.solved, 'solved run')} and {everything.failed:,} failed", evaluation, console
    )
    sections = {f"Alarm on {LEVELS[level]}": _sets(evaluation, level) for level in LEVELS}
    sections["What each kernel adds"] = _ablation(evaluation)
    if evaluation.calibration:
        sections["Confidence against outcomes, as if half of all runs failed"] = _calibration(evaluation)
    console.print(_KEY)
    for title, table in sections.items():
        console.print(f"\n{title}", style="bold")
        console.print(table)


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
