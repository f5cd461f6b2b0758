"""Judges a whole trace at once, as the span processor would have while it ran."""

from collections.abc import Iterable
from typing import Final, NamedTuple

from steadyspan.dialects.step import Record
from steadyspan.runs.engine import Engine
from steadyspan.runs.tree import Node
from steadyspan.settings import Settings
from steadyspan.verdict import Attributes, RunReport

_SKEW_NS: Final = 250_000_000  # A child that ends later than this after its parent is background work.
MAX_DEPTH: Final = 1000  # Deeper spans, and spans that are their own ancestors, are judged as orphans.


class JudgedStep(NamedTuple):
    record: Record
    run: RunReport
    agent: str | None
    attributes: Attributes


class Replay(NamedTuple):
    attributes: dict[int, Attributes]  # By span id.
    runs: list[RunReport]
    steps: list[JudgedStep]  # Model and tool spans, in the order judged.


def replay(settings: Settings, trace_id: int, records: Iterable[Record]) -> Replay:
    """Judge one trace's records. They may come in any order, twice, or without their parents."""
    unique = {record.span_id: record for record in records}
    if not any(record.step for record in unique.values()):
        return Replay({}, [], [])
    nodes, top_down = _link(trace_id, unique)
    reports: list[RunReport] = []
    engine = Engine(settings, reports.append, clock=float)  # A clock that stands still: nothing expires.
    attributes, steps = {}, []
    for record in in_order(top_down, unique):
        node = nodes[record.span_id]
        if record.step is None and not node.busy:
            continue
        if judged := engine.end(node, record.step, record.failed, record.end_ns):
            attributes[record.span_id] = judged
            if "steadyspan.turn" in judged and (owner := (node.parent or node).owner):
                steps.append((record, owner, judged))
    engine.flush()
    judged_steps = [
        JudgedStep(record, owner.run.report, owner.agent, got)
        for record, owner, got in steps
        if owner.run.report
    ]
    return Replay(attributes, reports, judged_steps)


def _link(trace_id: int, records: dict[int, Record]) -> tuple[dict[int, Node], list[Record]]:
    """Each record's node, and the records with ancestors before descendants."""
    children: dict[int, list[Record]] = {}
    for record in records.values():
        children.setdefault(record.parent_id, []).append(record)
    nodes: dict[int, Node] = {}
    top_down: list[Record] = []

    def grow(parent_id: int, parent: Node | None) -> None:
        level = [(record, parent) for record in children.pop(parent_id)]
        for _ in range(MAX_DEPTH):
            below: list[tuple[Record, Node | None]] = []
            for record, above in level:
                span_id = record.span_id
                node = Node(
                    span_id, record.name, record.start_ns, above, trace_id, record.step, False, record.service
                )
                nodes[span_id] = node
                top_down.append(record)
                if span_id in children:
                    below += [(child, node) for child in children.pop(span_id)]
            level = below
            if not level:
                return
        for record, _above in level:
            children.setdefault(record.parent_id, []).append(record)

    roots = children.get(0, [])
    if roots:
        grow(0, None)
    if children:
        # Orphans belong to the trace's root if it has just one, and otherwise to a run of their own.
        first = min((record for group in children.values() for record in group), key=lambda r: r.start_ns)
        shelter = Node(0, "", first.start_ns, None, trace_id, missing=True, service=first.service)
        shelter = nodes[roots[0].span_id] if len(roots) == 1 else shelter
        lost = [parent_id for parent_id in children if parent_id not in records]
        while children:
            parent_id = lost.pop() if lost else next(iter(children))
            grow(parent_id, Node(parent_id, "", first.start_ns, shelter, trace_id, missing=True))
    return nodes, top_down


def in_order(top_down: list[Record], records: dict[int, Record]) -> list[Record]:
    """By end time, except that a span waits for children that seem to end just after it."""
    keys = {record.span_id: (record.end_ns, 0, record.start_ns) for record in top_down}
    for record in reversed(top_down):
        if parent := records.get(record.parent_id):
            end_ns, waits, _ = keys[record.span_id]
            if parent.end_ns <= end_ns <= parent.end_ns + _SKEW_NS and record.start_ns <= parent.end_ns:
                keys[parent.span_id] = max(keys[parent.span_id], (end_ns, waits + 1, parent.start_ns))
    return sorted(records.values(), key=lambda record: keys[record.span_id])
