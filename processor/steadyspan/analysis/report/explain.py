"""One run: its verdict and its fix, then what the agent did."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import TextIO

from rich.table import Table
from rich.text import Text

from steadyspan.analysis import load, terminal
from steadyspan.analysis.figures import dollars, indented_json, plural
from steadyspan.analysis.findings import Findings
from steadyspan.analysis.findings_text import print_judgement
from steadyspan.analysis.labels import Label
from steadyspan.analysis.problems import words
from steadyspan.analysis.problems.charges import charges
from steadyspan.analysis.report.actions import actions
from steadyspan.analysis.report.quotes import Quotes
from steadyspan.analysis.report.story import print_story
from steadyspan.analysis.report.summary import Run, Severity, severity
from steadyspan.analysis.terminal import STATE_STYLES, printable
from steadyspan.analysis.traces import trace_ids
from steadyspan.analysis.turns import Turn, turns
from steadyspan.attribution.candidates import RankedSuspect, suspects
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.files import InputError, Inputs
from steadyspan.metrics.prices import Prices
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings

_BARS = "▁▂▃▄▅▆▇█"
_SPARK_WIDTH = 60
_PROBLEMS = 3
_QUOTE_WIDTH = 400


def explain(
    inputs: Inputs,
    settings: Settings,
    trace: str,
    form: str,
    out: TextIO,
    *,
    failed: bool = False,
    content: bool = False,
    whole: bool = False,
    labels: Mapping[int, Label] | None = None,
    findings: Findings | None = None,
) -> None:
    """Explain the worst of the runs whose trace id begins with `trace`.

    `failed` supposes that it failed. `whole` lists every step, with nothing folded.
    """
    worst, count = _worst(inputs, settings, labels or {}, trace)
    worst[0].failed |= failed
    quotes = Quotes(inputs, settings, set(trace_ids(*worst)), _QUOTE_WIDTH) if content else None
    write_run(*worst, settings, form, out, quotes, whole, findings)
    if form == "text" and count > 1:
        hint = " in this trace." if trace else ". Choose another with --trace ID."
        terminal.console(out).print(f"\nThis is the worst of {count:,} runs{hint}", style="dim")


def _worst(
    inputs: Inputs, settings: Settings, labels: Mapping[int, Label], trace: str
) -> tuple[tuple[RunReport, list[JudgedStep]], int]:
    """The worst run, and how many there are. Workers only rank them, so that one is judged again here."""

    def rank(report: RunReport, _: object) -> tuple[Severity, int]:
        return severity(report.verdict, report.failed), report.trace_id

    best, count = None, 0
    with closing(load.Traces(inputs, Reader(settings), meanwhile=load.price_list)) as traces:
        # A chosen trace need not have a label.
        for found in load.each_run(traces, settings, rank, None if trace else labels, trace):
            if trace and best and best[1] != found[1]:
                raise InputError(f"more than one trace id begins with {trace}: give more of it")
            best, count = max(best or found, found, key=lambda ranked: ranked[0]), count + 1
        if best is None:
            which = f" with a trace id that begins with {trace}" if trace else ""
            raise InputError(f"{inputs} holds no agent run{which}")
        runs = (run for one in traces.replays(settings, best[1].__eq__) for run in load.labelled(one, labels))
        return max(runs, key=lambda run: rank(*run)[0]), count


def write_run(
    report: RunReport,
    steps: Sequence[JudgedStep],
    settings: Settings,
    form: str,
    out: TextIO,
    quotes: Quotes | None = None,
    whole: bool = False,
    findings: Findings | None = None,
) -> None:
    prices = Prices(settings)
    judged = {"judgement": findings.apply(report, steps)} if findings else {}
    run, rows = Run.of(report, prices), turns(steps, report.verdict)
    leads = suspects(report.verdict, report.candidates) if run.failed or run.state == "unstable" else []
    if form == "json":
        ranked, table = [lead._asdict() for lead in leads], [row.to_dict() for row in rows]
        out.write(indented_json({**run.to_dict(), "suspects": ranked, "turn_table": table, **judged}) + "\n")
        return
    console, done = terminal.console(out), actions(rows, quotes)
    console.print(_headline(run))
    facts: list[tuple[str, str | Text | None]] = [
        ("Evidence", run.evidence),
        ("Fix", _advice(run.suggestion)),
        *_problems(report, steps, prices),
        ("Suspect", str(run.suspect) if run.suspect else None),
        ("Spend", _spend(run)),
        ("Energy", _sparkline(rows, settings.for_agent(run.suspect_agent or run.agent).unstable_energy)),
        ("Signals", ", ".join(run.signals)),
        ("Trace", _place(run, len(trace_ids(report, steps))) if report.trace_id else None),
    ]
    console.print(_facts(facts), "")
    print_story(console, done, is_quoted=quotes is not None, whole=whole)
    if leads := _worth_showing(leads, run.failed):
        causes = terminal.table("Likeliest causes, by the rules", "Confidence>", "Evidence")
        for lead in leads:
            causes.add_row(
                printable(str(lead.suspect)),
                f"{lead.confidence:.0%}" if round(lead.confidence, 2) else "<1%",
                printable(lead.evidence),
            )
        console.print("", causes)
    if judged:
        console.print()
        print_judgement(console, "The judge", judged["judgement"])


def _worth_showing(leads: list[RankedSuspect], failed: bool) -> list[RankedSuspect]:
    """Unless the run failed, they are worth a table only if they show several kinds of fault."""
    likely = [lead for lead in leads if round(lead.confidence, 2)]
    if failed:
        return likely or leads[:1]
    faults = [lead for lead in likely if lead.suspect.error_type != "unknown"]
    return faults if len({lead.suspect.error_type for lead in faults}) > 1 else []


def _headline(run: Run) -> Text:
    if run.state == "stable":
        notes = ["no instability seen"]
    else:
        notes = [f"confidence {run.confidence:.2f}", *["since recovered"] * run.recovered]
    notes += ["the run failed"] * run.failed
    return Text.assemble((f"{run.state}: {run.pattern}", STATE_STYLES[run.state]), f" ({', '.join(notes)})")


def _problems(
    report: RunReport, steps: Sequence[JudgedStep], prices: Prices
) -> Iterator[tuple[str, str | Text | None]]:
    """What cost the run most, beside being stuck. A stable run can have plenty to fix."""
    found = [
        (key, charge)
        for key, charge in charges(report, steps, prices).items()
        if key.kind not in ("stuck", "turn_cap") and charge.tokens
        if key.fingerprint is None or key.fingerprint != report.verdict.fingerprint
    ]
    found.sort(key=lambda pair: -pair[1].tokens)
    for key, charge in found[: _PROBLEMS - (report.verdict.state != "stable")]:
        times = "once" if charge.calls == 1 else f"{charge.calls:,} times, first"
        where = f"{times} in turn {charge.first.attributes['steadyspan.turn']}"
        yield "Problem", f"{words.title(key, charge.form)} ({where}; {charge.tokens:,} tokens)"
        yield "Fix", _advice(words.suggestion(key, charge.form))


def _advice(suggestion: str | None) -> Text | None:
    return Text(printable(suggestion), "cyan") if suggestion else None


def _spend(run: Run) -> str:
    parts = [plural(run.turns, "turn")]
    if tokens := run.input_tokens + run.output_tokens:
        parts.append(f"{tokens:,} tokens" + (f" ({dollars(run.cost_usd)})" if run.cost_usd else ""))
    if run.wasted_tokens:
        cost = f" ({dollars(run.wasted_usd)})" if run.wasted_usd else ""
        parts.append(f"{run.wasted_tokens:,} {'wasted' if run.state == 'unstable' else 'in doubt'}{cost}")
    return ", ".join(parts)


def _place(run: Run, traces: int) -> str:
    parts = [
        run.trace_id + (f" (the last of {traces:,})" if traces > 1 else ""),
        run.service,
        f"{run.start:%Y-%m-%d %H:%M:%S} UTC" if run.start else None,
        None if run.root_span_id else "root span missing",
    ]
    return ", ".join(filter(None, parts))


def _facts(facts: Sequence[tuple[str, str | Text | None]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in facts:
        if text:
            table.add_row(label, printable(text) if isinstance(text, str) else text)
    return table


def _sparkline(rows: Sequence[Turn], full_scale: float) -> Text | None:
    """A long run is drawn as the peaks of equal stretches."""
    known = [(row.energy, row.state) for row in rows if row.energy is not None]
    if not any(energy for energy, _ in known):
        return None
    peak, line = max(known)[0], Text()
    for _, stretch in itertools.groupby(range(len(known)), lambda at: at * _SPARK_WIDTH // len(known)):
        energy, state = max(known[at] for at in stretch)
        line.append(_BARS[round(energy / max(peak, full_scale) * (len(_BARS) - 1))], STATE_STYLES[state])
    return line.append(f"  peak {peak:.1f}; unstable from {full_scale:g}")
