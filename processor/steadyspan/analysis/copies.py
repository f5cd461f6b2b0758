"""Counts each span of a trace once, where exports overlap or are in two formats."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from steadyspan.dialects.step import Record

_ROUNDING_NS = 10**6  # Some formats keep only milliseconds.


def without_copies(records: Iterable[Record]) -> list[Record]:
    """One trace's spans, each in its best copy."""
    spans: dict[int, Record] = {}
    for record in records:
        if record.span_id not in spans or _replaces(record, spans[record.span_id]):
            spans[record.span_id] = record
    if len(roots := [record for record in spans.values() if not record.parent_id]) > 1:
        for record in list(_renumbered(roots, spans.values())):
            del spans[record.span_id]
    return list(spans.values())


def _replaces(record: Record, earlier: Record) -> bool:
    """A copy that ends sooner, or shows less, was exported before its span was over, or has lost fields."""
    if abs(later_ns := record.end_ns - earlier.end_ns) > _ROUNDING_NS:
        return later_ns > 0
    return _shown(record) >= _shown(earlier)


def _shown(record: Record) -> int:
    if (step := record.step) is None:
        return -1
    return sum(map(bool, (step.input_tokens, step.output, step.arguments, step.result, step.error)))


def _renumbered(roots: list[Record], records: Iterable[Record]) -> Iterator[Record]:
    """The copies that have span ids of their own, as LangSmith's runs have beside its OTLP spans.

    Two roots of one trace are the same if they start and end together. The one with more spans counts.
    """
    children = defaultdict(list)
    for record in records:
        if record.parent_id:
            children[record.parent_id].append(record)

    def tree(root: Record) -> list[Record]:
        found = [root]
        for record in found:
            found += children[record.span_id]
        return found

    kept, *others = sorted(roots, key=lambda root: root.start_ns)
    for root in others:
        if _are_simultaneous(kept, root):
            copy, (kept, *_) = sorted(map(tree, (root, kept)), key=len)
            yield from copy
        else:
            kept = root


def _are_simultaneous(one: Record, other: Record) -> bool:
    """Spans that are shorter than the rounding, or have no times, would be so by chance."""
    gap = max(abs(one.start_ns - other.start_ns), abs(one.end_ns - other.end_ns))
    return gap <= _ROUNDING_NS < one.end_ns - one.start_ns
