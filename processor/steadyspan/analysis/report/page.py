"""The report as one HTML page that needs no network."""

import base64
import hashlib
import heapq
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import NamedTuple, TextIO

import jinja2
import msgspec
from markupsafe import Markup

from steadyspan.analysis import figures
from steadyspan.analysis.report.actions import actions
from steadyspan.analysis.report.quotes import Quotes
from steadyspan.analysis.report.summary import Run, Summary
from steadyspan.analysis.report.timeline import Timeline
from steadyspan.analysis.report.turns import turns
from steadyspan.analysis.traces import trace_ids
from steadyspan.inputs.files import Inputs
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings
from steadyspan.verdict import STATES

MAX_DATA_BYTES = 14_000_000  # Past this, the runs that matter least stay out of the table.
_QUOTED_RUNS = 200


class _Entry(NamedTuple):
    importance: tuple[int, int, bool, int]
    position: int
    row: bytes
    quotable: tuple[RunReport, Sequence[JudgedStep]] | None


def write_page(
    judged: Iterable[tuple[Run, RunReport, Sequence[JudgedStep]]],
    settings: Settings,
    out: TextIO,
    quote_from: Inputs | None,
) -> None:
    summary, timeline = Summary(), Timeline()
    kept: list[_Entry] = []
    size = 0
    for position, (run, report, steps) in enumerate(judged):
        summary.add(run)
        timeline.add(run.start, run.pattern)
        entry = _entry(position, run, report, steps, settings)
        if quote_from and run.state != "stable":
            entry = entry._replace(quotable=(report, steps))
        heapq.heappush(kept, entry)
        size += len(entry.row) + 1
        while size > MAX_DATA_BYTES:
            size -= len(heapq.heappop(kept).row) + 1
    kept.sort(key=lambda entry: (entry.importance, -entry.position), reverse=True)
    quoted = {}
    if quote_from:
        wanted = [entry.quotable for entry in kept[:_QUOTED_RUNS] if entry.quotable]
        quotes = Quotes(quote_from, settings, {trace for found in wanted for trace in trace_ids(*found)})
        for report, steps in wanted:
            for one in actions(turns(steps, report.verdict), quotes):
                if one.marks:
                    quoted[f"{report.trace_id:032x}{one.span_id:016x}"] = {
                        one.name: one.text,
                        "result": one.result,
                    }
    templates = files("steadyspan.analysis.report") / "templates"
    script = (templates / "report.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("steadyspan.analysis.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("report.html").generate(
        summary=summary,
        timeline=timeline,
        listed=len(kept),
        rows=Markup(b",".join(entry.row for entry in kept).decode()),
        quotes=Markup(_embeddable(quoted).decode()),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        figures=figures,
    )
    out.writelines(page)


def _entry(
    position: int, run: Run, report: RunReport, steps: Sequence[JudgedStep], settings: Settings
) -> _Entry:
    """A row is a bare list, to keep the page small. report.js names its fields."""
    suspect, detail = run.suspect, None
    agent = (suspect and suspect.agent) or run.agent
    if run.state != "stable":
        rows = turns(steps, report.verdict)
        agents = {name: at for at, name in enumerate(dict.fromkeys(row.agent for row in rows))}
        onset = next(([at, row.onset] for at, row in enumerate(rows) if row.onset), None)
        alarm = next(([at, row.alarm] for at, row in enumerate(rows) if row.alarm), None)
        detail = [
            run.evidence,
            run.suggestion,
            round(run.confidence, 2),
            run.recovered,
            onset,
            alarm,
            settings.for_agent(agent).unstable_energy,
            list(agents),
            [agents[row.agent] for row in rows] if len(agents) > 1 else [],
            [] if all(row.turn == at for at, row in enumerate(rows, 1)) else [row.turn for row in rows],
            [(row.input_tokens or 0) + (row.output_tokens or 0) for row in rows],
            [-1 if row.energy is None else round(row.energy * 10) for row in rows],
        ]
    row = [
        run.trace_id,
        int(run.start.timestamp()),
        run.service,
        agent,
        suspect and suspect.tool,
        STATES.index(run.state),
        run.pattern,
        int(run.failed),
        run.turns,
        run.input_tokens + run.output_tokens,
        run.wasted_tokens,
        run.cost_usd and round(run.cost_usd, 4),
        run.wasted_usd and round(run.wasted_usd, 4),
        ", ".join(run.signals),
        run.storm_cause,
        suspect and str(suspect),
        detail,
        " ".join(f"{trace_id:032x}" for trace_id in trace_ids(report, steps)[1:]),
    ]
    return _Entry(run.severity, position, _embeddable(row), None)


def _embeddable(value: object) -> bytes:
    """JSON that cannot end the script element that holds it."""
    return msgspec.json.encode(value).replace(b"<", b"\\u003c")
