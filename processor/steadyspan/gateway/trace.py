"""One trace in flight: fragments that join up as their ancestors arrive, until a root settles them."""

from collections.abc import Callable, Collection
from typing import Final, NamedTuple

import msgspec
from isal import isal_zlib

from steadyspan.dialects.step import AGENT, MODEL, TOOL, Record
from steadyspan.gateway.doubt import calm, is_step
from steadyspan.gateway.fragment import Bench, Fragment, Marks, by_time, subtrees, top_down
from steadyspan.gateway.remains import joined, pack, unpack
from steadyspan.gateway.settle import settle, unconfirmed
from steadyspan.kernels.wire import WireSpan
from steadyspan.runs.tree import Node
from steadyspan.verdict import RunReport

MAX_FRAGMENTS: Final = 1024  # In one trace.
_MAX_MOVES: Final = 32  # Steps are judged anew under at most this many ancestors, before their root.
_MAX_CLAIMS: Final = 16  # Roots of one trace in one request that look through its other fragments.
_MAX_SERVICES: Final = 16

decode_records = msgspec.msgpack.Decoder(list[Record]).decode


class Context(NamedTuple):
    """What a trace needs of the gateway."""

    bench: Bench
    earlier: Callable[[bytes, int], Record | None]  # A recent span that is not a GenAI span, by its ids.
    report: Callable[[bytes, RunReport], None]
    blind_until_ns: int  # What was sent before this time may have gone to a process that has died.


class Trace:
    __slots__ = (
        "_awaited",
        "_parked",
        "_starts",
        "disordered",
        "fragments",
        "id",
        "log_bytes",
        "remains",
        "touched",
    )

    def __init__(self, trace_id: bytes) -> None:
        self.id = trace_id
        self.fragments: dict[int, Fragment] = {}  # By the span that each waits for.
        self.remains: bytes | None = None  # Of fragments that can no longer be judged again.
        self.disordered = False
        self.touched = 0.0
        self.log_bytes = 0
        self._starts: dict[str | None, int] = {}  # Each service's latest step. Their clocks may differ.
        self._parked = b""  # In place of the fragments until more spans come: their records,
        self._awaited: tuple[int, ...] = ()  # and their keys.

    @property
    def awaited(self) -> Collection[int]:
        """The absent spans that steps hang from."""
        return self._awaited or self.fragments

    def take(self, context: Context, records: list[Record], spans: list[WireSpan]) -> Marks:
        """Judge new records. `spans` tell which roots have a parent in another process."""
        fragments, bench = self.fragments, context.bench
        if self._parked:
            self._wake(context)
        records.sort(key=by_time)
        above = self._survey(records)
        if fragment := fragments.get(above):  # Most often, some more steps of an agent at work.
            marks = self._feed(bench, fragment, records, None)
            if self.disordered or ((run := fragment.top.run) and run.tally.worst):
                self._temper(bench, fragment, records, marks)
            return marks

        marks, grown, roots = {}, [], 0
        for top, subtree in [(above, records)] if above else subtrees(records):
            below = [self._pop(r.span_id) for r in subtree if r.span_id in fragments] if fragments else []
            if top:
                grown.append(self._grow(bench, top, subtree, below))
                if len(fragments) > MAX_FRAGMENTS:
                    self._give_up(bench, self._pop(next(iter(fragments))))
            else:
                roots += 1
                marks |= self._settle(context, subtree, below, spans if roots <= _MAX_CLAIMS else None)
        provisional: Marks = {}
        for fragment, subtree, found in grown:
            if self.disordered or ((run := fragment.top.run) and run.tally.worst):
                self._temper(bench, fragment, subtree, found)
            provisional |= found
        return provisional | marks if provisional else marks

    def _survey(self, records: list[Record]) -> int:
        """Note steps out of order: ones that ended before a known one began.

        Gives the records' parent if they share one and no fragment awaits any of them, and otherwise 0.
        """
        above, fragments = records[0].parent_id, self.fragments
        first = last = None
        for record in records:
            if record.parent_id != above or record.span_id in fragments:
                above = 0
            if (step := record.step) and MODEL <= step.kind <= TOOL:
                first, last = first or record, record
        if first and last:
            starts = self._starts
            if first.end_ns < starts.get(first.service, 0):
                self.disordered = True
            elif len(starts) < _MAX_SERVICES or last.service in starts:
                starts[last.service] = last.start_ns
        return above

    def _feed(
        self, bench: Bench, fragment: Fragment, subtree: list[Record], nodes: dict[int, Node] | None
    ) -> Marks:
        size = len(fragment.log or b"")
        try:
            return fragment.feed(bench, subtree, nodes)
        finally:
            self.log_bytes += len(fragment.log or b"") - size

    def _grow(
        self, bench: Bench, above: int, subtree: list[Record], below: list[Fragment]
    ) -> tuple[Fragment, list[Record], Marks]:
        """Hang a subtree, and the fragments that waited for its spans, from the absent span `above`."""
        fragment, nodes, lost = self.fragments.get(above), None, {}
        if fragment is None and len(below) == 1 and (nodes := below[0].adopt(bench, subtree, above)):
            fragment = self.fragments[above] = below.pop()
            self.log_bytes += len(fragment.log or b"")
        elif fragment is None:
            fragment = self.fragments[above] = Fragment(int.from_bytes(self.id), above, subtree[0])
        for child in below:
            if child.log is None or child.moves >= _MAX_MOVES:
                lost[child.top.span_id] = self._give_up(bench, child)
            else:
                subtree += top_down(child.records())
                fragment.moves = max(fragment.moves, child.moves + 1)
                fragment.first_end_ns = min(fragment.first_end_ns, child.first_end_ns)
                child.close(bench)
        marks = self._feed(bench, fragment, subtree, nodes)
        for record in subtree if lost else ():
            if (report := lost.get(record.span_id)) and record.step and record.step.kind == AGENT:
                marks[record.span_id] = report.verdict.to_attributes("agent")
        return fragment, subtree, marks

    def _temper(self, bench: Bench, fragment: Fragment, subtree: list[Record], marks: Marks) -> None:
        """A step is `unstable` only if its agent cannot have taken steps that are not in the fragment."""
        if self.disordered:
            for attributes in marks.values():
                calm(attributes)
            return
        unsure = fragment.unsure_steps(subtree)
        interleaved = any(
            other is not fragment
            and other.end_ns > fragment.first_end_ns
            and other.first_end_ns < fragment.end_ns
            for other in self.fragments.values()
        )
        for record in filter(is_step, subtree):
            # An agent that is not named yet may turn out to have more lenient settings.
            unnamed = bench.settings.agents and record.step and record.step.agent is None
            found = marks.get(record.span_id, {})
            if found.get("steadyspan.state") == "unstable" and (
                interleaved or unnamed or record.span_id in unsure
            ):
                found["steadyspan.state"] = "warning"

    def _settle(
        self, context: Context, subtree: list[Record], below: list[Fragment], spans: list[WireSpan] | None
    ) -> Marks:
        """Give a root its run's verdict. The top of the whole trace also takes the orphans."""
        root = subtree[0]
        is_top, remains = False, None
        if self.fragments and spans is not None:
            is_top = not any(span.remote_parent and span.span_id == root.span_id for span in spans)
            subtree = self._claim(context, subtree, below, is_top)
        if self.remains and (is_top or not self.fragments):
            remains, self.remains = unpack(self.id, self.remains), None
        blind = root.start_ns < context.blind_until_ns <= root.end_ns
        marks, reports = settle(
            context.bench, self.id, root, subtree, below, remains, self.disordered or blind
        )
        for report in reports:
            context.report(self.id, report)
        return marks

    def _claim(
        self, context: Context, subtree: list[Record], below: list[Fragment], is_top: bool
    ) -> list[Record]:
        """Move to `below` the fragments that belong to this root, though their parents came before them."""
        found = []
        known = {record.span_id for record in subtree}
        known.update(record.span_id for fragment in below for record in fragment.records())
        ancestors = {above: self._ancestors(context, above) for above in self.fragments}
        while claimed := [
            above
            for above in self.fragments
            if above in known
            or any(record.parent_id in known for record in ancestors[above])
            or (is_top and not _ends_in_a_root(ancestors[above]))
        ]:
            for above in claimed:
                below.append(self._pop(above))
                below[-1].attached = False
                found += ancestors[above]
                known.update(record.span_id for record in below[-1].records() + ancestors[above])
        return subtree + found

    def _ancestors(self, context: Context, span_id: int) -> list[Record]:
        found: dict[int, Record] = {}
        while (
            len(found) < _MAX_MOVES and span_id not in found and (record := context.earlier(self.id, span_id))
        ):
            found[span_id], span_id = record, record.parent_id
        return list(found.values())

    def expire(self, context: Context) -> list[RunReport]:
        """What the fragments come to, now that no root is expected."""
        records = [record for above in self.awaited for record in self._ancestors(context, above)]
        records += self.parked_records()
        below, remains = list(self.fragments.values()), unpack(self.id, self.remains)
        return settle(context.bench, self.id, None, records, below, remains, self.disordered)[1]

    def park(self, context: Context) -> None:
        """Keep only the records, compressed. A fragment that has no log to be rebuilt from is given up."""
        if self._parked:
            return
        records, awaited = [], []
        for above, fragment in list(self.fragments.items()):
            if self._pop(above).log is None:
                self._give_up(context.bench, fragment)
            else:
                records += fragment.records()
                awaited.append(above)
                fragment.close(context.bench)
        self.fragments.clear()
        self._starts.clear()
        if records:
            self._parked, self._awaited = (
                isal_zlib.compress(msgspec.msgpack.encode(records), 1),
                tuple(awaited),
            )
            self.log_bytes = len(self._parked)

    def end_ns(self) -> int:
        """When the last of the spans that are held ended."""
        ends = [fragment.end_ns for fragment in self.fragments.values()]
        return max(ends or [record.end_ns for record in self.parked_records()], default=0)

    def parked_records(self) -> list[Record]:
        return decode_records(isal_zlib.decompress(self._parked)) if self._parked else []

    def _wake(self, context: Context) -> None:
        records = self.parked_records()
        self._parked, self._awaited, self.log_bytes = b"", (), 0
        self.take(context, records, [])

    def drop_log(self, context: Context) -> None:
        """Go on with only the engine's state or, if parked, with only its report."""
        if parked := self._parked:
            self._wake(context)
        for fragment in self.fragments.values():
            fragment.log = None
        self.log_bytes = 0
        if parked:
            self.park(context)

    def _pop(self, above: int) -> Fragment:
        fragment = self.fragments.pop(above)
        self.log_bytes -= len(fragment.log or b"")
        return fragment

    def _give_up(self, bench: Bench, fragment: Fragment) -> RunReport | None:
        report = unconfirmed(fragment.close(bench), self.disordered)
        if total := joined(unpack(self.id, self.remains), report):
            self.remains = pack(total)
        return report


def _ends_in_a_root(ancestors: list[Record]) -> bool:
    return bool(ancestors) and not ancestors[-1].parent_id
