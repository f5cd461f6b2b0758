"""Links ended spans into trees, and orders them as the span processor would have seen them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import filterfalse
from operator import attrgetter
from typing import Final, TypeAlias

from steadyspan.dialects.step import MODEL, TOOL, Record
from steadyspan.runs.tree import Node

MAX_DEPTH: Final = 1000  # Deeper spans, and spans that are their own ancestors, are judged as orphans.
_SKEW_NS: Final = 250_000_000  # A child that ends later than this after its parent is background work.

_Families: TypeAlias = defaultdict[int, list[Record]]  # By parent id.

by_end = attrgetter("end_ns", "start_ns")


def link(
    trace_id: int, records: Iterable[Record], top: Node | None = None, missing: dict[int, Node] | None = None
) -> list[tuple[Record, Node]]:
    """Each record of one trace with its node, in order. They may come twice, or without their parents.

    A parent that is absent gets a stand-in under `top`: by default the trace's root, if it has just one.
    To link a trace bit by bit, pass the same `top` and `missing` each time. Stand-ins wait in `missing`, by
    span id, and each becomes its span's node when that span comes.
    """
    unique = {record.span_id: record for record in records}
    children: _Families = defaultdict(list)
    may_wait = False  # Whether a span's end may be out of place.
    for record in unique.values():
        parent_id = record.parent_id
        if parent_id in unique:
            may_wait = may_wait or record.remote or record.end_ns >= unique[parent_id].end_ns
        elif record.remote and top is None:
            parent_id = 0
        children[parent_id].append(record)
    if len(children.get(0, ())) > 1:
        _adopt(children)

    missing = {} if missing is None else missing
    nodes: dict[int, Node] = {}  # Ancestors first.
    if roots := children.get(0):
        _grow(nodes, trace_id, 0, top, children, missing)
    if children and top is None:
        first = min((siblings[0] for siblings in children.values()), key=lambda record: record.start_ns)
        is_alone = roots and len(roots) == 1
        top = nodes[roots[0].span_id] if roots and is_alone else stand_in(0, None, trace_id, first)
        may_wait = True  # For an orphan.
    absent = [*filterfalse(unique.__contains__, children)]
    while children:
        parent_id = absent.pop() if absent else next(iter(children))
        if parent_id not in missing:
            missing[parent_id] = stand_in(parent_id, top, trace_id, children[parent_id][0])
        _grow(nodes, trace_id, parent_id, missing[parent_id], children, missing)

    waits = _waits(unique, nodes) if may_wait else None
    key = (lambda r: waits.get(r.span_id) or (r.end_ns, 0, r.start_ns)) if waits else by_end
    return [(record, nodes[record.span_id]) for record in sorted(unique.values(), key=key)]


def _grow(
    nodes: dict[int, Node],
    trace_id: int,
    parent_id: int,
    parent: Node | None,
    children: _Families,
    missing: dict[int, Node],
) -> None:
    """Take the descendants of one span out of `children`, and make their nodes."""
    families = [(1, parent, children.pop(parent_id))]
    for depth, above, siblings in families:
        if depth > MAX_DEPTH:
            children[siblings[0].parent_id] = siblings
            continue
        for record in siblings:
            span_id = record.span_id
            if span_id in missing and missing[span_id] is not parent:
                node = missing.pop(span_id)
                node.name, node.start_ns = record.name, record.start_ns
                node.parent, node.step = above, record.step
            else:
                node = Node(
                    span_id, record.name, record.start_ns, above, trace_id, record.step, record.service
                )
            nodes[span_id] = node
            if span_id in children:
                families.append((depth + 1, node, children.pop(span_id)))


def _adopt(children: _Families) -> None:
    """If the trace's true root is here, a span that began during it is its work, though its parent is not."""
    roots = [record for record in children[0] if not record.parent_id]
    for record in children.pop(0):
        is_within = len(roots) == 1 and roots[0].start_ns <= record.start_ns <= roots[0].end_ns
        children[record.parent_id if is_within else 0].append(record)


def stand_in(span_id: int, parent: Node | None, trace_id: int, child: Record) -> Node:
    return Node(span_id, "", child.start_ns, parent, trace_id, None, child.service, is_missing=True)


def _waits(records: dict[int, Record], top_down: dict[int, Node]) -> dict[int, tuple[int, int, int]]:
    """The sort keys of the spans that wait: for children that seem to end just after them, or queued work."""
    waits: dict[int, tuple[int, int, int]] = {}
    queued: dict[int, tuple[int, int]] = {}  # When the work ended that was queued from below each span.
    above_steps: set[int] = set()
    for span_id in reversed(top_down):
        record = records[span_id]
        if (parent := records.get(record.parent_id)) is None:
            above = top_down[span_id].parent  # An orphan's stand-in may be under the root.
            if not (above and above.parent and (parent := records.get(above.parent.span_id))):
                continue
        if has_steps := record.step is not None or span_id in above_steps:
            above_steps.add(parent.span_id)
        is_queued = (record.remote and has_steps) or span_id in queued
        if record.end_ns < parent.end_ns and not is_queued and span_id not in waits:
            continue
        end_ns, depth, _ = waits.get(span_id) or (record.end_ns, 0, 0)
        until = (0, 0)
        if end_ns <= parent.end_ns + _SKEW_NS and record.start_ns <= parent.end_ns:
            until = end_ns, depth + 1
        if is_queued:
            last_ns, depth = max(queued.get(span_id, until), (end_ns, depth))
            work = queued[parent.span_id] = max(queued.get(parent.span_id, until), (last_ns, depth + 1))
            if not (parent.step and parent.step.kind in (MODEL, TOOL)):  # A call keeps its place in its turn.
                until = max(until, work)
        if until[0] >= parent.end_ns:
            waits[parent.span_id] = max(waits.get(parent.span_id, (0, 0, 0)), (*until, parent.start_ns))
    return waits
