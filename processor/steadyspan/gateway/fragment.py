"""The spans that have arrived below one span that has not, judged as if that span were their root."""

from collections.abc import Iterator
from itertools import chain
from operator import attrgetter
from typing import Final, TypeAlias

import msgspec

from steadyspan.dialects.step import AGENT, OTHER, Record
from steadyspan.gateway.doubt import Timeline, is_step
from steadyspan.runs.engine import Engine
from steadyspan.runs.replay import MAX_DEPTH, in_order
from steadyspan.runs.tree import Node
from steadyspan.settings import Settings
from steadyspan.verdict import Attributes, RunReport

Marks: TypeAlias = dict[int, Attributes]  # By span id.

_encode_into = msgspec.msgpack.Encoder().encode_into
_decode_chunks = msgspec.msgpack.Decoder(list[list[Record]]).decode
_ARRAY32: Final = b"\xdd"
by_time = attrgetter("end_ns", "start_ns")


class Bench(Engine):
    """The engine that all fragments share. The gateway does its own expiry and its own reporting."""

    def __init__(self, settings: Settings) -> None:
        self._finished: list[RunReport] = []
        super().__init__(msgspec.structs.replace(settings, max_runs=10**12), self._finished.append, float)

    def judge(self, subtree: list[Record], nodes: dict[int, Node]) -> tuple[Marks, list[Record]]:
        """End the records' nodes in the order of a replay, which is given too."""
        marks, end = {}, self.end
        first, ordered = subtree[0], sorted(subtree, key=by_time)
        # No child can have ended after its parent if there is only one parent, and it ended last.
        if ordered[-1] is not first or {record.parent_id for record in subtree[1:]} - {first.span_id}:
            ordered = in_order(subtree, {record.span_id: record for record in subtree})
        for record in ordered:
            if found := end(nodes[record.span_id], record.step, record.failed, record.end_ns):
                marks[record.span_id] = found
        return marks, ordered

    def finish(self, root: Node, end_ns: int) -> list[RunReport]:
        """The reports of the runs under `root`. The last has no root id if it was still open."""
        if root.run is not None and root.run.open:
            self.end(root, None, False, end_ns)
            self._finished[-1].root_id = None
        # These point back at it, so sketches would wait for the cycle collector.
        root.run = root.owner = root.inner = root.invocations = None
        reports = self._finished.copy()
        self._finished.clear()
        return reports


def subtrees(records: list[Record]) -> Iterator[tuple[int, list[Record]]]:
    """Records, ancestors first, by the absent parent that they hang from. Roots come last, each under 0."""
    children: dict[int, list[Record]] = {}
    for record in records:
        if record.parent_id in children:
            children[record.parent_id].append(record)
        else:
            children[record.parent_id] = [record]

    def grown(level: list[Record]) -> list[Record]:
        subtree = level
        for _ in range(MAX_DEPTH):
            parents = [record.span_id for record in level if record.span_id in children] if children else ()
            if not parents:
                break
            level = [child for span_id in parents for child in children.pop(span_id, ())]
            subtree += level
        return subtree

    roots = [grown([root]) for root in children.pop(0, ())]
    present = {record.span_id for record in records} if len(children) > 1 else ()
    # Any that are present and still not reached are too deep, or their own ancestors.
    for parent_id in sorted(children, key=present.__contains__):
        if parent_id in children:
            yield parent_id, grown(children.pop(parent_id))
    for subtree in roots:
        yield 0, subtree


def top_down(records: list[Record]) -> list[Record]:
    """A log is in the order of arrival, but linking needs ancestors first."""
    return [record for _, subtree in subtrees(records) for record in subtree]


class Fragment:
    """The log is the truth, and the engine's state under `top` follows from it."""

    __slots__ = (
        "_checked",
        "_timeline",
        "attached",
        "chunks",
        "end_ns",
        "exact",
        "first_end_ns",
        "log",
        "moves",
        "top",
    )

    def __init__(self, trace_id: int, parent_id: int, first: Record) -> None:
        self.top = Node(parent_id, "", first.start_ns, None, trace_id, None, False, first.service)
        self.log: bytearray | None = bytearray()  # Lists of records, packed. None once it has been given up.
        self.chunks = 0
        self.first_end_ns, self.end_ns = first.end_ns, -1
        self.exact = True  # The engine has seen the steps in the order of a replay.
        self.attached = True  # False if a root has claimed it, although `top` did not come with that root.
        self.moves = 0  # How often the same steps have been judged again.
        self._timeline: Timeline | None = None
        self._checked = (0, 0)  # The bytes and chunks of the log that the timeline has seen.

    def records(self, skip: tuple[int, int] = (0, 0)) -> list[Record]:
        if not self.log:
            return []
        chunks = _decode_chunks(_ARRAY32 + (self.chunks - skip[1]).to_bytes(4) + self.log[skip[0] :])
        return list(chain.from_iterable(chunks))

    def feed(self, bench: Bench, subtree: list[Record], nodes: dict[int, Node] | None = None) -> Marks:
        """Log and judge records that hang from `top`, or from `nodes` if they have been linked already."""
        if self.log is not None:  # First, as the engine adds to some steps.
            _encode_into(subtree, self.log, -1)
            self.chunks += 1
        top = self.top
        if nodes is None and subtree[-1].parent_id == top.span_id:  # All are siblings, and so in order.
            marks, end, trace_id = {}, bench.end, top.trace_id
            for record in subtree:
                span_id, step = record.span_id, record.step
                node = Node(span_id, record.name, record.start_ns, top, trace_id, step)
                if found := end(node, step, record.failed, record.end_ns):
                    marks[span_id] = found
        else:
            marks, subtree = bench.judge(subtree, nodes or link(subtree, top, top.trace_id))
        if top.run is not None and self.log is not None:
            top.run.trail = top.inner = (
                None  # Only for an owner whose steps `adopt` leaves to be judged again.
            )
        if subtree[0].end_ns <= self.end_ns:
            self.exact = False
        if subtree[-1].end_ns > self.end_ns:
            self.end_ns = subtree[-1].end_ns
        return marks

    def adopt(self, bench: Bench, subtree: list[Record], above: int) -> dict[int, Node] | None:
        """Put `top`, which has come in `subtree`, in its real place, if that changes no judgement so far.

        Gives the subtree's nodes for `feed`. `above` is the subtree's absent parent, or 0 if it has a root.
        """
        old, run = self.top, self.top.run
        if run is None or not self.attached:
            return None
        new_top = Node(above, "", old.start_ns, None, old.trace_id, service=old.service) if above else None
        nodes = link(subtree, new_top, old.trace_id)
        real = root = nodes[old.span_id]
        kinds = {real.step.kind if real.step else OTHER}
        while root.parent is not None:
            root = root.parent
            kinds.add(root.step.kind if root.step else OTHER)

        if real is not root or kinds != {OTHER}:
            # Only one agent at work can move, and only until something has been said in its name.
            if not kinds <= {OTHER, AGENT} or run.agents or len(run.invocations) != 1 or not old.invocations:
                return None
            (invocation,) = run.invocations
            holder, agent = real.holder(invocation.agent)
            unnamed_holder, unnamed = real.holder(None)
            if unnamed_holder is not holder or unnamed not in (agent, None):
                return None
            has_own_settings = agent != invocation.agent and agent in bench.settings.agents
            if self.log is not None and (run.tally.worst or has_failure(subtree) or has_own_settings):
                return None
            if agent != invocation.agent:
                run.first_agent = invocation.agent = invocation.sequence.agent = agent
            invocation.holder = holder
            holder.invocations, holder.busy, old.invocations = {agent: invocation}, True, None
        else:
            real.invocations, old.invocations = old.invocations, None
            for invocation in (real.invocations or {}).values():
                invocation.holder = real
        real.delegates, real.usage_below = old.delegates, old.usage_below
        run.root, root.run, old.run, old.owner = root, run, None, None
        self.top = root
        return nodes

    def unsure_steps(self, subtree: list[Record]) -> set[int]:
        """The steps of the last feed that come too soon after a gap. Work is done only when this is asked."""
        timeline = self._timeline = self._timeline or Timeline()
        unsure = set()
        for record in sorted(filter(is_step, self.records(self._checked) or subtree), key=by_time):
            timeline.add(record)
            if not timeline.is_trusted:
                unsure.add(record.span_id)
        self._checked = (len(self.log or b""), self.chunks)
        return unsure

    def close(self, bench: Bench) -> RunReport | None:
        """End the provisional run, and give what it came to."""
        return next(iter(bench.finish(self.top, self.end_ns)), None)


def has_failure(records: list[Record]) -> bool:
    """Whether one of them will be given a suspect, who must be named."""
    return any(record.failed and not is_step(record) for record in records)


def link(subtree: list[Record], top: Node | None, trace_id: int) -> dict[int, Node]:
    nodes: dict[int, Node] = {}
    for record in subtree:
        parent = nodes.get(record.parent_id, top)
        nodes[record.span_id] = Node(
            record.span_id, record.name, record.start_ns, parent, trace_id, record.step, False, record.service
        )
    return nodes
