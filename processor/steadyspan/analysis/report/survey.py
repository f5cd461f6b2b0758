"""Reads files into the runs and the summary that every format shows."""

from collections.abc import Iterator, Mapping
from contextlib import closing

from steadyspan.analysis import load
from steadyspan.analysis.findings import Findings
from steadyspan.analysis.labels import Label
from steadyspan.analysis.problems.charges import Charge, charges
from steadyspan.analysis.problems.messages import with_messages
from steadyspan.analysis.problems.problem import Key
from steadyspan.analysis.problems.table import ProblemTable
from steadyspan.analysis.report.summary import Run, Summary
from steadyspan.analysis.traces import of_run
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.files import Inputs
from steadyspan.metrics.prices import Prices
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings


class Survey:
    """Iterate over it once, for each run and its steps. After that, `summary` is whole."""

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

    def __iter__(self) -> Iterator[tuple[Run, RunReport, list[JudgedStep]]]:
        return (judged[:3] for judged in self.with_charges())

    def finish(self) -> Summary:
        """For when only the summary is wanted."""
        for _ in self:
            pass
        return self.summary

    def with_charges(self) -> Iterator[tuple[Run, RunReport, list[JudgedStep], dict[Key, Charge]]]:
        summary, prices, reader = self.summary, Prices(self._settings), Reader(self._settings)
        with closing(ProblemTable()) as table:
            for report, steps in load.runs(self._inputs, self._settings, self._labels, reader=reader):
                summary.findings.apply(report, steps)
                summary.add(run := Run.of(report, prices))
                failed = has_failed(report, steps, self._labels)
                # A root without an error does not show that the task was done.
                found = charges(report, steps, prices, is_solved=bool(self._labels) and failed is False)
                table.add(found, failed)
                yield run, report, steps, found
            summary.problems, summary.problem_count = table.ranked()
            self.caps = table.caps
        summary.findings.check_applied(self._inputs)
        if summary.has_content:
            summary.problems = with_messages(summary.problems, self._inputs, reader)


def has_failed(report: RunReport, steps: list[JudgedStep], labels: Mapping[int, Label]) -> bool | None:
    """None if the outcome is unknown: the run has no label or, if there are no labels, no root."""
    is_known = of_run(labels, report, steps) is not None if labels else report.root_id is not None
    return report.failed if is_known else None
