"""One run, turn by turn."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from steadyspan.analysis import load, terminal
from steadyspan.analysis.figures import dollars, indented_json, plural
from steadyspan.analysis.report.quotes import places_of, quotes
from steadyspan.analysis.report.summary import Run
from steadyspan.analysis.report.turns import Turn, turns
from steadyspan.analysis.terminal import STATE_STYLES, printable
from steadyspan.analysis.traces import trace_ids
from steadyspan.attribution.candidates import suspects
from steadyspan.inputs.files import InputError, Inputs
from steadyspan.metrics.prices import Prices
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings

_BARS = "▁▂▃▄▅▆▇█"
_SPARK_WIDTH = 60


def explain(
    inputs: Inputs,
    settings: Settings,
    trace: str,
    form: str,
    out: TextIO,
    *,
    failed: bool = False,
    content: bool = False,
) -> None:
    """Explain the worst of the runs whose trace id begins with `trace`. `failed`: suppose that it failed."""
    worst, count, prices = None, 0, Prices(settings)
    for found in load.runs(inputs, settings, trace=trace):
        if trace and worst and worst[0].trace_id != found[0].trace_id:
            raise InputError(f"more than one trace id begins with {trace}: give more of it")
        worst = max(worst or found, found, key=lambda run: Run.of(run[0], prices).severity)
        count += 1
    if worst is None:
        which = f" with a trace id that begins with {trace}" if trace else ""
        raise InputError(f"{inputs} holds no agent run{which}")
    worst[0].failed |= failed
    rows = write_run(*worst, settings, form, out)
    if form != "text":
        return
    console = terminal.console(out)
    if content:
        _print_quotes(console, inputs, worst[1], rows)
    if count > 1:
        hint = " in this trace." if trace else ". Choose another with --trace ID."
        console.print(f"\nThis is the worst of {count:,} runs{hint}", style="dim")


def write_run(
    report: RunReport, steps: Sequence[JudgedStep], settings: Settings, form: str, out: TextIO
) -> list[Turn]:
    run, rows = Run.of(report, Prices(settings)), turns(steps, report.verdict)
    leads = suspects(report.verdict, report.candidates) if run.failed or run.state == "unstable" else []
    if form == "json":
        ranked = [lead._asdict() for lead in leads]
        document = {**run.to_dict(), "suspects": ranked, "turn_table": rows}
        out.write(indented_json(document) + "\n")
        return rows
    console = terminal.console(out)
    if report.trace_id:
        count = len(trace_ids(report, steps))
        facts = [
            f"Trace {run.trace_id}" + (f" (the last of {count:,})" if count > 1 else ""),
            run.service,
            f"{run.start:%Y-%m-%d %H:%M:%S} UTC",
        ]
        facts += ["failed" if run.failed else None, None if run.root_span_id else "root span missing"]
        console.print(printable(", ".join(filter(None, facts))) + "\n", style="bold", soft_wrap=True)
    console.print(_turn_table(rows), "")
    console.print(_verdict_table(run, rows, settings))
    if leads and (run.failed or len(leads) > 1):
        table = terminal.table("Likeliest causes", "Confidence>", "Evidence")
        for lead in leads:
            table.add_row(printable(str(lead.suspect)), f"{lead.confidence:.0%}", printable(lead.evidence))
        console.print("", table)
    return rows


def _turn_table(rows: Sequence[Turn]) -> Table:
    def figures(name: str, spec: str) -> list[str]:
        return ["" if (value := getattr(row, name)) is None else format(value, spec) for row in rows]

    several = len({row.agent for row in rows}) > 1
    columns: dict[str, Sequence[str | Text]] = {
        "Agent": [printable(row.agent or "") for row in rows] if several else [],
        "Turn>": figures("turn", "d"),
        "Input>": figures("input_tokens", ","),
        "Output>": figures("output_tokens", ","),
        "Growth>": figures("growth_ratio", ".2f"),
        "Energy>": figures("energy", ".1f"),
        "Tools": [_tools(row) for row in rows],
        "State": [_state(row) for row in rows],
    }
    known = {header: cells for header, cells in columns.items() if any(cells)}
    table = terminal.table(*known)
    for cells in zip(*known.values(), strict=True):
        table.add_row(*cells)
    return table


def _tools(row: Turn) -> Text:
    names = ", ".join(name if n == 1 else f"{name} ×{n}" for name, n in Counter(row.tools).items())
    return Text.assemble(printable(names), (" ✗" if row.errors else "", "red"))


def _state(row: Turn) -> Text:
    milestones = " and ".join(row.milestones())
    return Text.assemble((row.state, STATE_STYLES[row.state]), (milestones and f" ◀ {milestones}", "bold"))


def _verdict_table(run: Run, rows: Sequence[Turn], settings: Settings) -> Table:
    verdict = Text(f"{run.state}: {run.pattern}", STATE_STYLES[run.state])
    if run.state == "stable":
        verdict.append(" (no instability seen)")
    else:
        verdict.append(f" (confidence {run.confidence:.2f}{', since recovered' if run.recovered else ''})")
    spend = f"{plural(run.turns, 'turn')}, {run.input_tokens + run.output_tokens:,} tokens"
    cost = f"; {dollars(run.cost_usd)} spent, {dollars(run.wasted_usd)} wasted" if run.cost_usd else ""
    lines: dict[str, str | Text | None] = {
        "Energy": _sparkline(rows, settings.unstable_energy),
        "Verdict": verdict,
        "Spend": f"{spend}, {run.wasted_tokens:,} wasted{cost}",
        "Signals": ", ".join(run.signals),
        "Suspect": str(run.suspect) if run.suspect else None,
        "Evidence": run.evidence,
        "Advice": run.suggestion and Text(printable(run.suggestion), "cyan"),
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in lines.items():
        if text:
            table.add_row(label, printable(text) if isinstance(text, str) else text)
    return table


def _sparkline(rows: Sequence[Turn], full_scale: float) -> Text | None:
    """A long run is drawn as the peaks of equal stretches."""
    known = [(row.energy, row.state) for row in rows if row.energy is not None]
    if not known:
        return None
    peak, line = max(known)[0], Text()
    for _, stretch in itertools.groupby(range(len(known)), lambda at: at * _SPARK_WIDTH // len(known)):
        energy, state = max(known[at] for at in stretch)
        line.append(_BARS[round(energy / max(peak, full_scale) * (len(_BARS) - 1))], STATE_STYLES[state])
    return line.append(f"  peak {peak:.1f}")


def _print_quotes(
    console: Console, inputs: Inputs, steps: Sequence[JudgedStep], rows: Sequence[Turn]
) -> None:
    spans = {name: span for row in rows for name, span in row.milestones().items()}
    places = places_of(steps, spans.values())
    found = quotes(inputs, set(places.values()))
    for name, span in spans.items():
        console.print(f"\nAt the {name} (span {span})", style="bold")
        for field, text in found.get(places[span], {}).items():
            console.print(Text.assemble((f"{printable(field)}: ", "dim"), printable(text)))
