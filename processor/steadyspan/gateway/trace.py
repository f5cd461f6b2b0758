"""One trace in the gateway: its buffer, its live run, and the replays that give its runs their verdicts."""

from collections.abc import Callable, Container
from functools import partial, reduce
from typing import Final, NamedTuple

from msgspec import Struct, structs

from steadyspan.dialects.step import Record
from steadyspan.gateway.alarms import Alarms
from steadyspan.gateway.buffer import Buffer
from steadyspan.gateway.gaps import Arrivals, is_step
from steadyspan.gateway.live import LiveRun
from steadyspan.gateway.waiting import Waiting
from steadyspan.runs.engine import Engine
from steadyspan.runs.link import by_end, link, stand_in
from steadyspan.runs.replay import judge_all
from steadyspan.runs.report import RunReport, Update
from steadyspan.runs.totals import PARTIAL, merged_report, merged_verdict
from steadyspan.runs.tree import Node
from steadyspan.verdict import Attributes

_TRACE_BYTES: Final = 1300  # Its Python objects, as measured,
_ROOT_BYTES: Final = 1000  # and those of a root.
_MAX_REPLAYS: Final = 16  # Of each span on average, so that no shape of trace takes quadratic time.
_FREE_SPANS: Final = 200
_REST_SECONDS: Final = 20  # Metrics wait this long for a run whose other spans may be on their way.


class Context(NamedTuple):
    """What a trace needs of the gateway."""

    live: Engine
    arrival: Engine  # Replays a root as it arrives, and holds the runs that later traces may continue.
    correction: Engine  # For every later replay, which must not continue those a second time.
    recall: Callable[[bytes, int], Record | None]  # A span that passed not long ago, and is not a GenAI span.
    publish: Callable[[Update, bool], None]  # With whether a span carries the verdict.
    started_ns: int  # What was sent before this time may have gone to a process that has died.
    waiting: Waiting
    alarms: Alarms | None


class Root(Struct):
    record: Record
    report: RunReport | None = None  # The last that was published.
    earlier: RunReport | None = None  # Of the part of its run that is not in the buffer.
    span_count: int = 0  # That its last replay had,
    step_count: int = 0  # and the GenAI spans among them that its report covers.


class Trace:
    __slots__ = (
        "_covered", "_live", "_number", "_rejoined", "_replayed", "_root_bytes", "arrivals", "buffer",
        "earlier", "id", "is_behind", "is_changed", "is_counted", "roots", "touched",
    )  # fmt: skip

    def __init__(self, trace_id: bytes, earlier: RunReport | None, is_counted: bool = True) -> None:
        """`earlier` is its last report, if it has been here before. Metrics have that if `is_counted`."""
        self.id, self.earlier, self.is_counted = trace_id, earlier, is_counted
        self.buffer, self.arrivals = Buffer(), Arrivals()
        self.roots: dict[int, Root] = {}  # By span id. `put` and `_pop` keep the two sums below.
        self._covered, self._root_bytes = 0, earlier.size() if earlier else 0
        self.is_changed = False  # Spans have come since its roots were replayed.
        self.is_behind = False  # Content has come that may belong to spans in the buffer.
        self.touched = 0.0
        self._number, self._replayed, self._rejoined = int.from_bytes(trace_id), 0, 0
        self._live: LiveRun | None = None

    @property
    def size(self) -> int:
        """The bytes that it holds beside those on the engines' meters."""
        live = self._live.size(self.buffer.size // self.buffer.count) if self._live else 0
        return _TRACE_BYTES + self.buffer.size + self._root_bytes + live

    @property
    def is_open(self) -> bool:
        """Whether it has steps that no report covers."""
        return self._covered < self.buffer.step_count or not self.is_counted

    @property
    def is_live(self) -> bool:
        return self._live is not None

    def put(self, root: Root, sign: int = 1) -> Root:
        self.roots[root.record.span_id] = root
        self._covered += sign * root.step_count
        self._root_bytes += sign * (_ROOT_BYTES + sum(r.size() for r in (root.report, root.earlier) if r))
        return root

    def _pop(self, span_id: int) -> Root:
        self.put(self.roots[span_id], -1)
        return self.roots.pop(span_id)

    def add(self, context: Context, records: list[Record]) -> None:
        """Put records in the buffer, with the ancestors that passed before them."""
        recall = partial(context.recall, self.id)
        while records:
            recalled = self.buffer.add(records, recall)
            for record in records:
                is_root = not record.parent_id or (record.remote and record.parent_id in self.buffer.awaited)
                if is_root and record.span_id not in self.roots:
                    self.put(Root(record))
            records = recalled
        self.is_changed = bool(self.roots)

    def take(self, context: Context, records: list[Record]) -> dict[int, Attributes]:
        """Judge one request's records, in the order that they ended. Gives attributes by span id."""
        if self.is_behind:
            self.catch_up(context, is_urgent=any(not record.parent_id for record in records))
        if context.waiting.size:
            context.waiting.join(self.id, records)
        was_changed, had_spans = self.is_changed, self.buffer.count > 0
        self.arrivals.note(records)
        parent_ids = self.buffer.awaited & {record.span_id for record in records} if self.roots else None
        self.add(context, records)
        attributes: dict[int, Attributes] = {}
        if self.roots:
            # If a root has left, the span of a task that it queued carries the verdict so far.
            ends = [record for record in records if record.remote or not record.parent_id]
            carriers = {self.buffer.top_of(record): record for record in ends}
            carriers |= {record.span_id: record for record in ends if record.span_id in carriers}
            covered, present = set[int](), {record.span_id for record in records}
            for root_id, carrier in carriers.items():
                if root_id in self.roots and (self._may_replay() or not carrier.parent_id):
                    attributes |= self._judge(context, root_id, covered, carrier, present)
            records = [record for record in records if record.span_id not in covered]
            self.is_changed = was_changed or bool(records)
            if parent_ids:
                self._put_off_counting(context, parent_ids)
        if not self.is_open:
            self.sleep()
        elif records:
            if self._live is None:
                self._live = LiveRun(context.live, self._number, records[0], context.arrival, context.alarms)
                if had_spans and self._may_replay():
                    records = self._count_replay(list(self.buffer))
            attributes = self._live.judge(records, self.arrivals, self._subtree_of) | attributes
        return attributes

    def _put_off_counting(self, context: Context, parent_ids: set[int]) -> None:
        """Roots whose remote parents have come are parts of a larger run, which may take long to end."""
        for root in self.roots.values():
            if root.record.parent_id in parent_ids and (report := root.report) and report.wait_seconds:
                report.wait_seconds = context.live.settings.idle_seconds
                context.publish((report, (report,)), True)

    def catch_up(self, context: Context, is_urgent: bool = False) -> None:
        """Complete the buffer's steps with content that came after them, and judge them again.

        That goes through the whole buffer. So if it has been done often, it waits until it `is_urgent`.
        """
        if not is_urgent and self._rejoined > _MAX_REPLAYS * (self.buffer.count + _FREE_SPANS):
            self.is_behind = True
            self.is_changed |= bool(self.roots)
            return
        self.is_behind = False
        self._rejoined += self.buffer.count
        if not (records := self.buffer.complete(partial(context.waiting.join, self.id))):
            return
        for record in records:
            # A run that began in another trace cannot be judged again from this one alone.
            if (root := self.roots.get(record.span_id)) and not root.earlier:
                root.record, root.span_count, self.is_changed = record, 0, True
        if self._live:
            self.sleep()
            first = min(records, key=by_end)
            self._live = LiveRun(context.live, self._number, first, context.arrival, context.alarms)
            self._live.judge(records, self.arrivals, self._subtree_of)

    def correct(self, context: Context) -> None:
        """Publish new verdicts for the roots that spans or content have come after."""
        if self.is_behind:
            self.catch_up(context, is_urgent=True)
        for root_id in list(self.roots):
            if root_id in self.roots and self._may_replay():
                self._judge(context, root_id, set())
        self.is_changed = not self._may_replay()
        if not self.is_open:
            self.sleep()

    def close(self, context: Context) -> RunReport | None:
        """Publish whatever has not been, as no more spans are expected. Gives the trace's last report."""
        self.sleep()
        if self.is_behind:
            self.catch_up(context, is_urgent=True)
        last = None
        if self.is_open or self.is_changed:
            covered: set[int] = set()
            for root_id in list(self.roots):
                if root_id in self.roots:
                    self._judge(context, root_id, covered, is_last=True)
            last = self._judge_rest(context, [r for r in self.buffer if r.span_id not in covered])
        reports = (root.report for root in reversed(self.roots.values()))
        return last or next(filter(None, reports), self.earlier)

    def resume_conversation(self, context: Context) -> None:
        """After a restart, build again the runs that a later trace may continue. They have been published."""
        for root in self.roots.values():
            if root.report and any(record.step and record.step.conversation for record in self.buffer):
                _replay(context.arrival, link(self._number, self._run_of(root.record)[0]))

    def sleep(self) -> None:
        """Free the live run. If more steps come, it is built again from the buffer."""
        if self._live:
            self._live.close()
        self._live = None

    def _run_of(self, top: Record) -> tuple[list[Record], bool]:
        """The records of a root's run, and whether there are orphans that may belong to it too."""
        orphans = self.buffer.orphans_between(top.start_ns if top.parent_id else 0, top.end_ns)
        # The top of a whole trace takes the orphans. Under another root, they may be its caller's.
        if top.parent_id:
            return [top, *self.buffer.below([top.span_id])], any(orphans)
        return [top, *self.buffer.below([top.span_id, *orphans])], False

    def _judge(
        self,
        context: Context,
        root_id: int,
        covered: set[int],
        carrier: Record | None = None,
        present: Container[int] = (),
        is_last: bool = False,
    ) -> dict[int, Attributes]:
        """Replay a root's run, publish its report, and add its spans' ids to `covered`.

        The verdict goes on `carrier`, or else in a log record. `present` has the ids in the request at hand.
        """
        top = self.roots[root_id].record
        records, is_partial = self._run_of(top)
        covered.update(record.span_id for record in self._count_replay(records))
        is_new = len(records) != self.roots[root_id].span_count
        if not (is_new or is_last):
            return {}
        # Spans that passed for roots, until their remote parents came, are now part of this run.
        parts = [self._pop(r.span_id) for r in records if (r is top or r.remote) and r.span_id in self.roots]
        replaced = [part.report for part in parts if part.report]
        outside = [part.earlier for part in parts if part.earlier]

        linked = link(self._number, records)
        for record, node in linked:
            node.has_left = record.span_id not in present and node.parent is not None
        is_partial |= self.arrivals.review(top, linked, top.start_ns < context.started_ns <= top.end_ns)
        if replaced:
            self._forget_last_replay(context.correction, root_id, records)
        attributes, updates = _replay(context.correction if replaced else context.arrival, linked)
        background = [report for report, _ in updates if report.root_id != root_id]
        report, continued = next((update for update in updates if update[0].root_id == root_id), (None, ()))
        if (earlier := self.earlier) and (not top.parent_id or earlier.root_id in (None, root_id)):
            outside.append(earlier)
            replaced += self._take_earlier()
        if outside:
            whole = reduce(merged_report, filter(None, [*outside, report]))
            report = structs.replace(whole, trace_id=self._number, root_id=root_id, failed=top.failed)
            report.end_ns = max(report.end_ns, top.end_ns)

        if not is_new:
            report = parts[0].report
        elif report:
            if is_partial:
                report.verdict = merged_verdict(
                    report.verdict, signals=PARTIAL, suspect=report.verdict.suspect
                )
            may_go_on = top.remote or carrier not in (None, top) or is_partial or not report.verdict.turns
            may_go_on |= context.waiting.has_seen_any  # Its content may be on its way.
            waits = may_go_on and report.verdict.state != "unstable"
            report.wait_seconds = max(report.wait_seconds or 0, _REST_SECONDS * waits)
            is_same = parts[0].report is not None and parts[0].report.verdict == report.verdict
            context.publish((report, (*replaced, *continued)), carrier is not None or is_same)
        outside += continued
        step_count = 0 if background else sum(record.step is not None for record in records)
        self.put(
            Root(top, report, reduce(merged_report, outside) if outside else None, len(records), step_count)
        )

        if report and carrier:
            own = attributes.get(carrier.span_id, {}) if is_step(carrier) else {}
            attributes[carrier.span_id] = own | report.verdict.to_attributes("run")
        for rootless in background if is_last else ():
            context.publish((rootless, ()), False)
        return attributes

    def _forget_last_replay(self, engine: Engine, root_id: int, records: list[Record]) -> None:
        """The engine keeps a conversation's last run, which must not be continued by its own steps."""
        for conversation in {record.step.conversation for record in records if record.step}:
            run = engine.conversations.get(conversation or "")
            if run and (run.trace_id, run.root_id) == (self._number, root_id):
                engine.drop(run)

    def _judge_rest(self, context: Context, records: list[Record]) -> RunReport | None:
        """Publish one partial report for the spans that are under no root."""
        report, earlier, replaced = None, self.earlier, []
        if records:
            first, last = min(records, key=lambda r: r.start_ns), max(records, key=lambda r: r.end_ns)
            linked = link(self._number, records, stand_in(0, None, self._number, first))
            self.arrivals.review(structs.replace(first, end_ns=last.end_ns), linked)
            report = next((found for found, _ in _replay(context.correction, linked)[1]), None)
        is_background = report and earlier and earlier.root_id and report.end_ns > earlier.end_ns
        if earlier and not is_background and (report or not self.is_counted):
            report, replaced = merged_report(earlier, report) if report else earlier, self._take_earlier()
        if report:
            context.publish((report, tuple(replaced)), False)
        return report

    def _take_earlier(self) -> list[RunReport]:
        """The reports that one which takes in `earlier` replaces."""
        replaced = [self.earlier] if self.earlier and self.is_counted else []
        self.earlier, self.is_counted = None, True
        return replaced

    def _subtree_of(self, span: Record) -> list[Record] | None:
        return self._count_replay([span, *self.buffer.below([span.span_id])]) if self._may_replay() else None

    def _may_replay(self) -> bool:
        return self._replayed <= _MAX_REPLAYS * (self.buffer.count + _FREE_SPANS)

    def _count_replay(self, records: list[Record]) -> list[Record]:
        self._replayed += len(records)
        return records


def _replay(engine: Engine, linked: list[tuple[Record, Node]]) -> tuple[dict[int, Attributes], list[Update]]:
    # Attribution takes time, and only a failure needs it: now, or later in the conversation.
    linked[0][1].root().needs_suspects = any(
        (record.failed and not is_step(record)) or (record.step is not None and record.step.conversation)
        for record, _ in linked
    )
    try:
        attributes = judge_all(engine, linked)
    finally:
        engine.flush(conversations=False)
        updates = list(engine.updates)
        engine.updates.clear()
    return attributes, updates
