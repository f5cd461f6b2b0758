"""Links ended spans into trees, and orders them as the span processor would have seen them."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Final

from steadyspan.dialects.step import MODEL, TOOL, Record
from steadyspan.runs.tree import Node

MAX_DEPTH: Final = 1000  # Deeper spans, and spans that are their own ancestors, are judged as orphans.
_SKEW_NS: Final = 250_000_000  # A child that ends later than this after its parent is background work.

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
    children: dict[int, list[Record]] = {}
    for record in unique.values():
        is_root = record.remote and record.parent_id not in unique and top is None
        children.setdefault(0 if is_root else record.parent_id, []).append(record)
    if len(children.get(0, ())) > 1:
        _adopt(children)
    missing = {} if missing is None else missing
    nodes: dict[int, Node] = {}  # Ancestors first.

    def grow(parent_id: int, parent: Node | None) -> None:
        level = [(parent, children.pop(parent_id))]
        for _ in range(MAX_DEPTH):
            below: list[tuple[Node | None, list[Record]]] = []
            for above, siblings in level:
                for record in siblings:
                    span_id = record.span_id
                    if span_id in missing and missing[span_id] is not parent:
                        node = missing.pop(span_id)
                        node.name, node.start_ns = record.name, record.start_ns
                        node.parent, node.step = above, record.step
                    else:
                        node = Node(
                            span_id,
                            record.name,
                            record.start_ns,
                            above,
                            trace_id,
                            record.step,
                            record.service,
                        )
                    nodes[span_id] = node
                    if span_id in children:
                        below.append((node, children.pop(span_id)))
            if not (level := below):
                return
        children.update((siblings[0].parent_id, siblings) for _, siblings in level)

    if roots := children.get(0):
        grow(0, top)
    if children and top is None:
        first = min((siblings[0] for siblings in children.values()), key=lambda record: record.start_ns)
        is_alone = roots and len(roots) == 1
        top = nodes[roots[0].span_id] if roots and is_alone else stand_in(0, None, trace_id, first)
    absent = [parent_id for parent_id in children if parent_id not in unique]
    while children:
        parent_id = absent.pop() if absent else next(iter(children))
        if parent_id not in missing:
            missing[parent_id] = stand_in(parent_id, top, trace_id, children[parent_id][0])
        grow(parent_id, missing[parent_id])
    return [(record, nodes[record.span_id]) for record in _in_order(unique, nodes)]


def _adopt(children: dict[int, list[Record]]) -> None:
    """If the trace's true root is here, a span that began during it is its work, though its parent is not."""
    roots = [record for record in children[0] if not record.parent_id]
    for record in children.pop(0):
        is_within = len(roots) == 1 and roots[0].start_ns <= record.start_ns <= roots[0].end_ns
        children.setdefault(record.parent_id if is_within else 0, []).append(record)


def stand_in(span_id: int, parent: Node | None, trace_id: int, child: Record) -> Node:
    return Node(span_id, "", child.start_ns, parent, trace_id, None, child.service, is_missing=True)


def _in_order(records: dict[int, Record], top_down: dict[int, Node]) -> list[Record]:
    """By end time, but a span waits for children that seem to end just after it, and for queued work."""
    waits: dict[int, tuple[int, int, int]] = {}  # The sort keys of spans that wait.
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
    if not waits:
        return sorted(records.values(), key=by_end)
    return sorted(records.values(), key=lambda r: waits.get(r.span_id) or (r.end_ns, 0, r.start_ns))
