"""Gives an end to spans that have none.

Some backends store a span as it starts, so the root of an agent that is stuck or was killed has no end. If it
ended where it began, its steps would look like background work.
"""

from collections import OrderedDict

from steadyspan.inputs.raw import FullSpan

_MAX_HELD, _MAX_PARENTS = 1_000, 50_000


class Unfinished:
    """Holds such spans back, until it can end each with its last child."""

    def __init__(self) -> None:
        self._held: dict[tuple[bytes, int], FullSpan] = {}
        self._last_ends: OrderedDict[tuple[bytes, int], int] = OrderedDict()  # By parent.

    def pass_on(self, span: FullSpan) -> list[FullSpan]:
        """The spans that are ready, now that this one has come."""
        key = span.trace_id, span.span_id
        if span.end_ns:
            self._held.pop(key, None)
            self._note(span)
            return [span]
        first = self._held.setdefault(key, span)
        first.start_ns = min(first.start_ns, span.start_ns)
        return self._release(list(self._held)[: _MAX_HELD // 2]) if len(self._held) > _MAX_HELD else []

    def rest(self) -> list[FullSpan]:
        return self._release(list(self._held))

    def _release(self, keys: list[tuple[bytes, int]]) -> list[FullSpan]:
        spans = sorted(map(self._held.pop, keys), key=lambda span: (-span.start_ns, not span.parent_id))
        for span in spans:  # Children first.
            span.end_ns = max(span.start_ns, self._last_ends.get((span.trace_id, span.span_id), 0))
            self._note(span)
        return spans

    def _note(self, span: FullSpan) -> None:
        parent = span.trace_id, span.parent_id
        self._last_ends[parent] = max(span.end_ns, self._last_ends.pop(parent, 0))
        if len(self._last_ends) > _MAX_PARENTS:
            self._last_ends.popitem(last=False)
