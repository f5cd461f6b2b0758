"""A comparison, for a terminal or as JSON."""

from typing import TextIO

from msgspec import structs
from rich.text import Text

from steadyspan.analysis import terminal
from steadyspan.analysis.figures import indented_json, plural
from steadyspan.analysis.problems import words
from steadyspan.analysis.report.compare import Comparison, Measure
from steadyspan.analysis.terminal import printable

_STYLES = {"better": "green", "worse": "bold red", "may be worse": "yellow", "too few tasks": "yellow"}
_CHANGE_STYLES = {"new": "bold red", "worse": "bold red", "better": "green", "gone": "green"}
_TITLES = {"tokens": "tokens a run", "wasted_tokens": "wasted tokens a run", "success": "success rate"}


def write_comparison(comparison: Comparison, form: str, out: TextIO) -> None:
    if form == "json":
        problems = [change.to_dict() for change in comparison.problems]
        out.write(indented_json(structs.asdict(comparison) | {"problems": problems}) + "\n")
        return
    console, confidence = terminal.console(out), f"{(1 - comparison.error_rate) * 100:g}%"
    tasks = comparison.paired_tasks
    pairing = f"paired on {plural(tasks, 'task')}" if tasks else "not paired, as few or no tasks are shared"
    sizes = f"A: {plural(comparison.runs_a, 'run')}, B: {plural(comparison.runs_b, 'run')}"
    console.print(f"{sizes}; {pairing}\n", style="bold")
    table = terminal.table("Measure", "A>", "B>", "B - A>", f"{confidence} interval>", "Noise>", "Finding")
    for measure in comparison.measures:
        table.add_row(
            _TITLES.get(measure.name, measure.name),
            *(_figure(measure, level, "") + "%" * measure.is_rate for level in (measure.a, measure.b)),
            _figure(measure, measure.difference, "+"),
            f"{_figure(measure, measure.low, '+')} to {_figure(measure, measure.high, '+')}",
            "-" if measure.noise is None else "±" + _figure(measure, measure.noise, ""),
            Text(measure.finding, _STYLES.get(measure.finding, "")),
        )
    notes = [f"Rates differ by percentage points. The intervals hold together {confidence} of the time."]
    if any(measure.noise is not None for measure in comparison.measures):
        notes.append("Noise: how far two reruns of one system differ, from the repeated trials of a task.")
    if comparison.runs_left_out:
        notes.append(f"Left out: {plural(comparison.runs_left_out, 'run')} of tasks not run on both sides.")
    console.print(table, "", *notes, sep="\n")
    for warning in comparison.warnings:
        console.print(warning, style="yellow", soft_wrap=True)
    if comparison.problems:
        _print_problems(comparison, out)


def _print_problems(comparison: Comparison, out: TextIO) -> None:
    console = terminal.console(out)
    changed = [change for change in comparison.problems if change.finding in _CHANGE_STYLES]
    console.print()
    if changed:
        console.print(f"{'':6} {'A':>6} {'B':>6}  Problem, by share of runs", style="bold")
    for change in changed:
        finding = Text(f"{change.finding:6}", _CHANGE_STYLES[change.finding])
        told = printable(words.headline(change.problem))
        console.print(Text.assemble(finding, f" {change.a:6.1%} {change.b:6.1%}  {told}"), soft_wrap=True)
    if rest := comparison.problems[len(changed) :]:
        count = plural(len(rest), "other problem" if changed else "problem")
        console.print(f"{rest[0].finding.capitalize()}: {count}, which `--format json` lists.")
    if any(change.problem.fingerprint and change.problem.message is None for change in changed):
        console.print(words.CONTENT_HINT)


def _figure(measure: Measure, value: float, sign: str) -> str:
    return f"{value * 100:{sign}z.1f}" if measure.is_rate else f"{value:{sign}z,.0f}"
