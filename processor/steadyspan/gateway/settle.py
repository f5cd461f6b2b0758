"""Turns the fragments of a run into its one verdict, when its root arrives or it expires."""

from collections import Counter

from msgspec import structs

from steadyspan.dialects.step import Record
from steadyspan.gateway import doubt
from steadyspan.gateway.fragment import Bench, Fragment, Marks, has_failure, link, subtrees
from steadyspan.gateway.remains import joined
from steadyspan.runs.replay import replay
from steadyspan.verdict import RunReport, Verdict


def settle(
    bench: Bench,
    trace_id: bytes,
    root: Record | None,
    records: list[Record],
    fragments: list[Fragment],
    remains: RunReport | None,
    disordered: bool,
) -> tuple[Marks, list[RunReport]]:
    """The marks for the run's spans, and its report. `records` are those that are in no fragment."""
    if root and not (fragments or remains or disordered):
        nodes = link(records, None, int.from_bytes(trace_id))
        marks, ordered = bench.judge(records, nodes)
        return marks, bench.finish(nodes[root.span_id], ordered[-1].end_ns)
    if len(fragments) == 1 and not remains:
        (fragment,) = fragments
        if (not disordered or fragment.log is None) and (done := _finish(bench, root, records, fragment)):
            marks, report = done
            if root and fragment.exact and not disordered:
                return marks, [report]
            report = unconfirmed(report, disordered) or report
            for found in marks.values() if disordered else ():
                doubt.calm(found)
            return _marked(marks, root, [report]), [report]
    for fragment in fragments:
        records += fragment.records()
        report_so_far = fragment.close(bench)
        if fragment.log is None:
            remains = joined(remains, unconfirmed(report_so_far, disordered))

    marks, reports = _replay(bench, int.from_bytes(trace_id), root, records, disordered)
    if remains:
        if root and not reports:
            remains = structs.replace(remains, root_id=root.span_id, end_ns=root.end_ns, failed=root.failed)
        reports[:1] = filter(None, [joined(reports[0] if reports else None, remains)])
    if not root:
        reports = [structs.replace(report, verdict=doubt.as_partial(report.verdict)) for report in reports]
    return _marked(marks, root, reports), reports


def _marked(marks: Marks, root: Record | None, reports: list[RunReport]) -> Marks:
    """The marks, with the root's brought up to date: a verdict that has been changed here is partial."""
    for report in reports:
        if root and report.root_id == root.span_id and "partial" in report.verdict.signals:
            own = marks.get(root.span_id, {}) if doubt.is_step(root) else {}
            marks[root.span_id] = own | report.verdict.to_attributes("run")
    return marks


def _finish(
    bench: Bench, root: Record | None, records: list[Record], fragment: Fragment
) -> tuple[Marks, RunReport] | None:
    """End the provisional run itself, if a replay would come to the same or there is no log to replay."""
    must = fragment.log is None
    if not must and not (fragment.exact and fragment.top.run and not fragment.top.run.tally.worst):
        return None
    if root is None:
        report = None if records and not must else fragment.close(bench)
        return ({}, report) if report else None
    if has_failure(records) and not must:
        return None
    if not (nodes := fragment.adopt(bench, records, 0)):
        return None
    size, chunks = len(fragment.log or b""), fragment.chunks
    marks = fragment.feed(bench, records, nodes)
    report, *background = bench.finish(fragment.top, fragment.end_ns)
    if must or (fragment.exact and report.verdict.state == "stable" and not background):
        return marks, report
    if fragment.log is not None:
        del fragment.log[size:]
        fragment.chunks = chunks
    return None


def _replay(
    bench: Bench, trace_id: int, root: Record | None, records: list[Record], disordered: bool
) -> tuple[Marks, list[RunReport]]:
    result = replay(bench.settings, trace_id, records)
    marks, reports = result.attributes, result.runs
    if not disordered and not any(
        "partial" in r.verdict.signals and doubt.severity(r.verdict) for r in reports
    ):
        return marks, reports

    by_id = {record.span_id: record for record in records}
    tops = {
        r.span_id: above or part[0].span_id for above, part in subtrees(list(by_id.values())) for r in part
    }
    stretches, open_ended = doubt.stretches(by_id.values(), tops, root, disordered)
    if len(stretches) <= 1 and not open_ended:
        return marks, reports
    for index, report in enumerate(reports):
        verdict = doubt.as_partial(report.verdict)
        if doubt.severity(verdict) and len(stretches) > 1:
            alarms = (s.record for s in result.steps if s.attributes["steadyspan.state"] == verdict.state)
            alarm = next(alarms, None)
            stretch = next((steps for steps in stretches if any(step is alarm for step in steps)), [])
            verdict = doubt.confirmed(bench.settings, verdict, stretch, by_id)
        if verdict.state != report.verdict.state:
            report = _calmed(report)
            for found in marks.values():
                doubt.calm(found)
        reports[index] = structs.replace(report, verdict=verdict)
    return marks, reports


def unconfirmed(report: RunReport | None, disordered: bool) -> RunReport | None:
    """A provisional run's report, where nothing better can be had."""
    if report is None:
        return None
    report = _calmed(report) if disordered else report
    return structs.replace(report, verdict=doubt.as_partial(report.verdict), trail=None)


def _calmed(report: RunReport) -> RunReport:
    agents = Counter[str | None]()
    for (agent, _, _), count in report.agents.items():
        agents[agent] += count
    return structs.replace(
        report,
        verdict=doubt.with_counts(Verdict(), report.verdict),
        agents={(agent, "stable", "healthy"): count for agent, count in agents.items()},
    )
