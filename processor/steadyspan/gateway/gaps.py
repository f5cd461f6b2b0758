"""Tells from times and token counts whether some of a run's steps may still be on their way.

Part of a healthy run, such as its tests without its edits, can look like a loop. So a step that comes soon
after such a gap is at most `warning`, and a verdict on a run with one is `partial`.
"""

from itertools import pairwise
from statistics import median
from typing import Final

from msgspec import Struct

from steadyspan.dialects.step import AGENT, FOLLOW_UP, MODEL, TOOL, UNTIMED, Record
from steadyspan.runs.tree import Node

_LEAST_GAP_NS: Final = 50_000_000  # A framework's own work between two steps takes less.
_LEAST_BATCH_NS: Final = 10**9  # A batch of spans seldom covers less.
_STEPS_TO_TRUST: Final = 12  # After a gap, so that an alarm rests on steps that came after it.
_NEVER: Final = 2**64
_CALLS: Final = (MODEL, TOOL)


def is_step(record: Record) -> bool:
    return record.step is not None and record.step.kind in _CALLS


def _steps_in(records: list[Record]) -> list[Record]:
    return [record for record in records if record.step is not None and record.step.kind in _CALLS]


def _is_turn(record: Record) -> bool:
    return record.step is not None and record.step.kind == MODEL


class Timeline:
    """Follows steps in the order that they ended, and finds the gaps that could hide a turn."""

    __slots__ = ("_end_ns", "_shortest_ns", "_unbroken", "has_gap")

    def __init__(self) -> None:
        self.has_gap = False
        self._end_ns, self._unbroken = _NEVER, _STEPS_TO_TRUST
        self._shortest_ns = [_NEVER] * (TOOL + 1)  # By kind of step.

    def cap(self, linked: list[tuple[Record, Node]], *, allows_backoff: bool = False) -> None:
        """Cap the steps that come soon after a gap, unless that can be a wait between failed tries."""
        shortest, last_ns, unbroken = self._shortest_ns, self._end_ns, self._unbroken
        is_failing = was_failing = False
        for record, node in linked:
            step = record.step
            # With UNTIMED, each model call lies in a pause, so pauses show nothing.
            if step is None or step.kind not in _CALLS or step.flags & UNTIMED:
                continue
            start_ns, end_ns = record.start_ns, record.end_ns
            if end_ns - start_ns < shortest[step.kind]:
                shortest[step.kind] = end_ns - start_ns
            if allows_backoff:
                was_failing, is_failing = is_failing, any(call.error for call in (step, *step.inferred_calls))
            unbroken += 1
            if start_ns - last_ns >= _LEAST_GAP_NS and self.could_hide_a_turn(start_ns - last_ns):
                self.has_gap = True
                unbroken *= was_failing or is_failing
            if end_ns > last_ns or last_ns == _NEVER:
                last_ns = end_ns
            if unbroken < _STEPS_TO_TRUST:
                node.is_capped = True
        self._end_ns, self._unbroken = last_ns, unbroken

    def could_hide_a_turn(self, gap_ns: int) -> bool:
        shortest = self._shortest_ns
        return gap_ns >= _LEAST_GAP_NS and gap_ns >= shortest[TOOL if shortest[MODEL] == _NEVER else MODEL]


class Arrivals(Struct, gc=False):
    """How a trace's steps were spread over requests. State files hold this, by the names of its fields."""

    is_disordered: bool = False
    root_came_alone: bool = False  # The latest request had no step.
    top_has_left: bool = False  # The span without a parent has passed, so what follows is background work.
    pause: tuple[int, int] = (0, 0)  # The start and the end of the longest pause between two requests' steps.
    last_step: tuple[int, int, str | None] | None = None  # The latest one's start, end and service.
    last_turn_ns: int = 0  # When the latest model call ended.

    def note(self, records: list[Record]) -> None:
        """Take in one request's records, which are in the order that they ended."""
        self.top_has_left |= not records[-1].parent_id
        steps = _steps_in(records)
        self.root_came_alone = not steps
        if not steps:
            return
        first, last = steps[0], steps[-1]
        if self.last_step:
            start_ns, end_ns, service = self.last_step
            # Two services' clocks may differ.
            if first.end_ns < start_ns and first.service == service:
                # Some agents export each model call after the tool calls that it asked for.
                self.is_disordered |= not (_is_turn(first) and first.start_ns >= self.last_turn_ns)
            if first.start_ns - end_ns > self.pause[1] - self.pause[0]:
                self.pause = end_ns, first.start_ns
        for step in reversed(steps):
            if step.end_ns > self.last_turn_ns and _is_turn(step):
                self.last_turn_ns = step.end_ns
        if not self.last_step or last.end_ns > self.last_step[1]:
            self.last_step = last.start_ns, last.end_ns, last.service

    def review(self, top: Record, linked: list[tuple[Record, Node]], was_away: bool = False) -> bool:
        """Whether steps may be missing under `top`. It caps those whose alarm could rest on that.

        `was_away`: the gateway was not running for all of that span's time. Agents also sleep and wait for
        people, so a gap counts only if spans came out of order, or if it looks like one overtaken batch.
        """
        spans = [record for record, _ in linked]
        steps = [step for step in _steps_in(spans) if step.start_ns <= top.end_ns]
        if not steps:
            # An agent that took time and shows no usage may have overtaken all of its steps.
            is_hollow = top.step is not None and top.step.kind == AGENT and not top.step.input_tokens
            return (
                self.is_disordered or was_away or (is_hollow and top.end_ns - top.start_ns >= _LEAST_BATCH_NS)
            )
        is_overtaken = self._is_overtaken(steps, spans)
        if not (self.is_disordered or was_away or is_overtaken):
            return False
        timeline = Timeline()
        timeline.cap(linked, allows_backoff=True)
        ends_ns = max(steps[0].start_ns - top.start_ns, top.end_ns - steps[-1].end_ns)
        return is_overtaken or timeline.has_gap or timeline.could_hide_a_turn(ends_ns)

    def _is_overtaken(self, steps: list[Record], spans: list[Record]) -> bool:
        """Whether there is room for a whole batch at the start of the steps, at their end, or between two."""
        first, last, (paused_ns, resumed_ns) = steps[0], steps[-1], self.pause
        assert first.step and last.step
        agents = [span for span in spans if span.step is not None and span.step.kind == AGENT]
        head_ns = min(
            (first.start_ns - a.start_ns for a in agents if a.start_ns <= first.start_ns), default=0
        )
        # An agent may wait before it begins, but few begin with a tool call or in the middle of a history.
        head_ns, tail_ns = head_ns // (1 if first.step.kind == TOOL or first.step.flags & FOLLOW_UP else 3), 0
        if self.root_came_alone and self.last_step:
            # An agent's span ends soon after its last step, and few runs end with a tool call.
            closers = agents or spans[-1:] * (last.step.kind == TOOL)
            tail_ns = min(
                (a.end_ns - self.last_step[1] for a in closers if a.end_ns >= last.end_ns), default=0
            )
            tail_ns //= 1 if last.step.kind == TOOL else 2
        if max(head_ns, tail_ns, resumed_ns - paused_ns) < _LEAST_BATCH_NS or first.step.flags & UNTIMED:
            return False

        # From each model call to the next: the time, and the growth of the context.
        usual: list[tuple[int, int]] = []
        over_pause: list[tuple[int, int]] = []
        for a, b in pairwise(step for step in steps if step.step and step.step.input_tokens):
            assert a.step and b.step
            change = b.start_ns - a.start_ns, b.step.input_tokens - a.step.input_tokens
            (over_pause if a.start_ns < resumed_ns <= b.start_ns else usual).append(change)
        turn_ns, growth = map(median, zip(*usual, strict=True)) if usual else (last.end_ns - last.start_ns, 0)
        turn_ns = max(turn_ns, _LEAST_BATCH_NS)
        if max(head_ns, tail_ns) >= turn_ns:
            return True
        # Over a pause, the context must also have grown by about as many turns as there was time for.
        return resumed_ns - paused_ns >= turn_ns and any(
            tokens >= max(2, ns / turn_ns / 2) * growth > 0 for ns, tokens in over_pause
        )
