"""Keeps strays out of the metrics. Their spans end first, and so have left before they are known."""

from typing import Final

from steadyspan.dialects.step import Record
from steadyspan.runs.report import RunReport
from steadyspan.runs.strays import is_stray, size_of
from steadyspan.runs.tree import Node

_MAX_HELD: Final = 256  # The span around a stray ends a moment later.


class LoneCalls(dict[int | None, tuple[Record, RunReport]]):
    """The latest runs that are a single model call, by its size."""

    def add(self, root: Node, end_ns: int, report: RunReport) -> None:
        """If a run is such a call, its report waits for the next export of metrics."""
        if (size := size_of(call := _record(root, end_ns))) is not None and report.wait_seconds is None:
            report.wait_seconds = 0
            self.pop(size, None)
            self[size] = call, report
            if len(self) > _MAX_HELD:
                del self[next(iter(self))]

    def take_stray(self, node: Node, end_ns: int) -> RunReport | None:
        """The report of the lone call that only repeats this span."""
        size = size_of(call := _record(node, end_ns))
        if size not in self:
            return None
        lone, report = self[size]
        return self.pop(size)[1] if report.trace_id != node.trace_id and is_stray(lone, call) else None


def _record(node: Node, end_ns: int) -> Record:
    return Record(node.span_id, 0, "", node.start_ns, end_ns, node.step)
