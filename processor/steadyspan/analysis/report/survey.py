"""Reads files into the runs and the summary that every format shows."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import TypeVar

from steadyspan.analysis import load
from steadyspan.analysis.findings import Findings, Judgement
from steadyspan.analysis.labels import Label
from steadyspan.analysis.problems.charges import Charge, charges
from steadyspan.analysis.problems.messages import with_messages
from steadyspan.analysis.problems.problem import Key
from steadyspan.analysis.problems.table import ProblemTable, Row, rows_of
from steadyspan.analysis.report.summary import Run, Summary
from steadyspan.analysis.traces import of_run
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.files import Inputs
from steadyspan.metrics.prices import Prices
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings

_T = TypeVar("_T")


class Survey:
    """Iterate over it once, for each run. After that, `summary` is whole."""

    def __init__(
        self,
        inputs: Inputs,
        settings: Settings,
        labels: Mapping[int, Label],
        *,
        content: bool = False,
        findings: Findings | None = None,
    ) -> None:
        self.summary = Summary(has_content=content, findings=findings)
        self.caps: list[Key] = []  # The runs with one of these charges make up the `turn_cap` problems.
        self._inputs, self._settings, self._labels = inputs, settings, labels

    def __iter__(self) -> Iterator[Run]:
        return (run for run, _ in self.with_more(lambda *_: None))

    def finish(self) -> Summary:
        """For when only the summary is wanted."""
        for _ in self:
            pass
        return self.summary

    def with_more(
        self, more: Callable[[Run, RunReport, list[JudgedStep], dict[Key, Charge]], _T]
    ) -> Iterator[tuple[Run, _T]]:
        """Each run, and what `more` makes of it, its steps and its charges. That may run in a worker."""
        summary, settings, labels = self.summary, self._settings, self._labels
        prices, reader = Prices(settings), Reader(settings)

        def look(
            report: RunReport, steps: list[JudgedStep]
        ) -> tuple[Run, Judgement | None, list[Row], bool | None, _T]:
            judgement = summary.findings.apply(report, steps)
            run, failed = Run.of(report, prices), has_failed(report, steps, labels)
            # A root without an error does not show that the task was done.
            found = charges(report, steps, prices, is_solved=bool(labels) and failed is False)
            return run, judgement, rows_of(found, failed), failed, more(run, report, steps, found)

        with (
            closing(load.Traces(self._inputs, reader, meanwhile=load.price_list)) as traces,
            closing(ProblemTable()) as table,
        ):
            for run, judgement, rows, failed, result in load.each_run(traces, settings, look, labels):
                summary.findings.count(judgement)
                summary.add(run)
                table.add(rows, failed)
                yield run, result
            summary.problems, summary.problem_count = table.ranked()
            self.caps = table.caps
        summary.findings.check_applied(self._inputs)
        if summary.has_content:
            summary.problems = with_messages(summary.problems, self._inputs, reader)


def has_failed(report: RunReport, steps: list[JudgedStep], labels: Mapping[int, Label]) -> bool | None:
    """None if the outcome is unknown: the run has no label or, if there are no labels, no root."""
    is_known = of_run(labels, report, steps) is not None if labels else report.root_id is not None
    return report.failed if is_known else None
