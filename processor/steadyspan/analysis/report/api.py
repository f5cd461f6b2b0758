"""The report for programs: `steadyspan.analyze`."""

import io
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from opentelemetry.sdk.trace import ReadableSpan

from steadyspan.analysis.labels import read_labels
from steadyspan.analysis.problems.problem import Problem
from steadyspan.analysis.report.summary import Run, Summary
from steadyspan.analysis.report.survey import Survey
from steadyspan.analysis.report.text import write_text
from steadyspan.inputs.files import Inputs
from steadyspan.settings import Settings, settings_from

__all__ = ["Problem", "Report", "Run", "analyze"]

_Path: TypeAlias = str | os.PathLike[str]

_SPANS_A_REQUEST = 128


@dataclass(frozen=True, repr=False)
class Report:
    """Its `str` is the text report."""

    runs: list[Run]
    problems: list[Problem]  # In rank order.
    _summary: Summary = field(compare=False)
    _sources: list[Path] = field(compare=False)
    _options: list[str] = field(compare=False)

    def __repr__(self) -> str:
        return f"<Report of {self._summary.headline()}>"

    def __str__(self) -> str:
        write_text(self._summary, self._sources, self._options, out := io.StringIO())
        return out.getvalue()


def analyze(
    *sources: _Path | Iterable[_Path | ReadableSpan],
    labels: _Path | None = None,
    content: bool = False,
    settings: Settings | None = None,
    **keywords: Any,
) -> Report:
    """Judge the runs in trace files, folders of them or the SDK's finished spans, and rank their problems.

    `labels` and `content` are as for `steadyspan report`, and `keywords` are settings.
    Raises `ValueError` if any part of the input cannot be read.
    """
    if not sources:
        raise TypeError("analyze() needs a trace file, a folder, or a list of finished spans")
    options = ["--config", "SETTINGS.toml"] if settings or keywords else []  # For the reader to write.
    options += ["--labels", os.fspath(labels)] if labels else []
    settings = settings_from(settings, keywords)
    items = [item for one in sources for item in ([one] if isinstance(one, str | os.PathLike) else one)]
    paths = [Path(item) for item in items if not isinstance(item, ReadableSpan)]
    spans = [item for item in items if isinstance(item, ReadableSpan)]
    with Inputs(paths, requests=_requests(spans) if spans else ()) as inputs:
        survey = Survey(inputs, settings, read_labels(labels) if labels else {}, content=content)
        runs = list(survey)
    return Report(runs, survey.summary.problems, survey.summary, [] if spans else paths, options)


def _requests(spans: list[ReadableSpan]) -> list[bytes]:
    from steadyspan.analysis.demo import to_otlp

    return [to_otlp(spans[at : at + _SPANS_A_REQUEST]) for at in range(0, len(spans), _SPANS_A_REQUEST)]
