"""The report as one HTML page that needs no network."""

import base64
import hashlib
import shlex
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TextIO

import jinja2
from markupsafe import Markup

from steadyspan.analysis import figures
from steadyspan.analysis.problems import words
from steadyspan.analysis.report.listing import Listing, embeddable
from steadyspan.analysis.report.survey import Survey
from steadyspan.analysis.report.timeline import Timeline
from steadyspan.analysis.report.trace_url import checked_trace_url
from steadyspan.dialects.table import parse_table, shipped_files
from steadyspan.inputs.files import Inputs
from steadyspan.settings import Settings

_PROBLEMS = 50
# They are joined into one script, in this order.
_SCRIPTS = ("elements.js", "data.js", "address.js", "chart.js", "run.js", "table.js", "front.js")


def write_page(
    survey: Survey,
    settings: Settings,
    out: TextIO,
    quote_from: Inputs | None,
    trace_url: str | None = None,
    options: Sequence[str | Path] = (),
) -> None:
    """`options` are for `explain`. The page is made to be shared, so it leaves out their files' folders."""
    trace_url = trace_url and checked_trace_url(trace_url)
    summary, timeline = survey.summary, Timeline()
    with closing(Listing(settings)) as listing:
        for run, entry in survey.with_more(listing.entry):
            if run.start:
                timeline.add(run.start, run.pattern)
            listing.add(entry)
        problems = summary.to_fix[:_PROBLEMS]
        listing.put_first([problem.example_trace_id for problem in problems])
        table = listing.table(problems, survey.caps)
        blocks, block_runs, opened = listing.details(table)
        quoted = list(listing.quoted(quote_from, opened)) if quote_from else []
    templates = files("steadyspan.analysis.report") / "templates"
    script = "\n".join(['"use strict";', *((templates / name).read_text("utf-8") for name in _SCRIPTS)])
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("steadyspan.analysis.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    names = [f"{rank}. {words.headline(problem)}" for rank, problem in enumerate(problems, 1)]
    about = {
        "total": summary.total.runs,
        "opened": opened,
        "blockRuns": block_runs,
        "hasContent": summary.has_content,
        "options": shlex.join(
            [*(one.name if isinstance(one, Path) else one for one in options), "--content"]
        ),
        "traceUrl": trace_url,
        "problems": [
            {"name": name, "suggestion": one.suggestion} for name, one in zip(names, problems, strict=True)
        ],
        "meanings": _meanings(),
    }
    page = environment.get_template("report.html").generate(
        summary=summary,
        problems=problems,
        names=names,
        timeline=timeline,
        meanings=_meanings(),
        listed=len(table.rows),
        opened=opened,
        quoted=len(quoted),
        about=Markup(embeddable(about)),
        lists={"kinds": table.kinds, "rows": table.rows, "quoted": quoted, "blocks": map(embeddable, blocks)},
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        figures=figures,
        words=words,
    )
    out.writelines(page)


@cache
def _meanings() -> dict[str, str]:
    """Of each state, pattern and cause, as the registry of attributes gives them."""
    (file,) = (file for file in shipped_files("registry") if file.stem == "attributes")
    registry = parse_table(file, dict[str, Any], "registry", shipped=True)
    kinds = {attribute["key"]: attribute["type"] for attribute in registry["attributes"]}
    members = (kinds[f"steadyspan.{name}"]["members"] for name in ("state", "pattern", "error.cause"))
    return {member["value"]: member["brief"] for own in members for member in own}
