"""Keeps missing steps from raising alarms. Part of a healthy run, such as its tests without its edits, can
look like a loop."""

from collections.abc import Iterable
from typing import Final

from msgspec import structs

from steadyspan.dialects.step import MODEL, TOOL, Record
from steadyspan.runs.replay import replay
from steadyspan.settings import Settings
from steadyspan.verdict import STATES, Attributes, Verdict

_MIN_GAP_NS: Final = 50_000_000  # A framework's own work between two steps takes less.
_STEPS_TO_TRUST: Final = 12  # After a gap, so that an alarm rests on steps that came after it.
_NEVER: Final = 2**64
_TROUBLE: Final = ("steadyspan.evidence", "steadyspan.suggestion", "steadyspan.suspect.")


def is_step(record: Record) -> bool:
    return record.step is not None and record.step.kind in (MODEL, TOOL)


class Timeline:
    """Follows steps in the order that they ended, and finds the gaps that could hide a turn."""

    def __init__(self) -> None:
        self._shortest_ns = {MODEL: _NEVER, TOOL: _NEVER}
        self._end_ns: int | None = None
        self._unbroken = _STEPS_TO_TRUST

    @property
    def is_trusted(self) -> bool:
        return self._unbroken >= _STEPS_TO_TRUST

    def add(self, record: Record) -> bool:
        """Whether a gap comes before this step."""
        assert record.step
        kind = record.step.kind
        self._shortest_ns[kind] = min(self._shortest_ns[kind], record.end_ns - record.start_ns)
        gap = self._end_ns is not None and self.could_hide_a_turn(record.start_ns - self._end_ns)
        self._end_ns = max(self._end_ns or 0, record.end_ns)
        self._unbroken = 0 if gap else self._unbroken + 1
        return gap

    def could_hide_a_turn(self, gap_ns: int) -> bool:
        model_ns, tool_ns = self._shortest_ns.values()
        return gap_ns >= max(tool_ns if model_ns == _NEVER else model_ns, _MIN_GAP_NS)


def stretches(
    records: Iterable[Record], tops: dict[int, int], root: Record | None, disordered: bool
) -> tuple[list[list[Record]], bool]:
    """The steps, cut wherever some may be missing, and whether any may be missing at either end.

    `tops` gives each record's highest known ancestor. Gaps count only if spans came out of order: agents
    also sleep, and wait for people.
    """
    timeline = Timeline()
    cut: list[list[Record]] = []
    for step in sorted(filter(is_step, records), key=lambda record: record.end_ns):
        gap = timeline.add(step)
        if not cut or (gap and disordered) or tops.get(step.span_id) != tops.get(cut[-1][-1].span_id):
            cut.append([])
        cut[-1].append(step)
    if root is None or not disordered:
        return cut, False
    ends = (cut[0][0].start_ns - root.start_ns, root.end_ns - cut[-1][-1].end_ns) if cut else (_NEVER,)
    return cut, timeline.could_hide_a_turn(max(ends))


def confirmed(
    settings: Settings, verdict: Verdict, stretch: list[Record], records: dict[int, Record]
) -> Verdict:
    """The verdict, with only as much trouble as one unbroken stretch of the run shows by itself."""
    chosen: dict[int, Record] = {}
    for step in stretch:
        record: Record | None = step
        while record and record.span_id not in chosen:
            chosen[record.span_id] = record
            record = records.get(record.parent_id)
    found = (run.verdict for run in replay(settings, 0, chosen.values()).runs)
    worst = max(found, key=severity, default=Verdict())
    return with_counts(worst, verdict) if severity(worst) < severity(verdict) else verdict


def severity(verdict: Verdict) -> int:
    return STATES.index(verdict.state)


def with_counts(verdict: Verdict, counted: Verdict) -> Verdict:
    return structs.replace(
        verdict,
        turns=counted.turns,
        input_tokens=counted.input_tokens,
        output_tokens=counted.output_tokens,
        signals=counted.signals,
    )


def as_partial(verdict: Verdict) -> Verdict:
    return structs.replace(verdict, signals=tuple(dict.fromkeys((*verdict.signals, "partial"))))


def calm(marks: Attributes) -> None:
    """Take back what a span's marks say of trouble, as they were made from steps out of order."""
    troubled, marks["steadyspan.state"] = marks["steadyspan.state"] != "stable", "stable"
    if isinstance(signals := marks.get("steadyspan.signals"), tuple):
        marks["steadyspan.signals"] = as_partial(Verdict(signals=signals)).signals
        healthy = Verdict().to_attributes()
        for name in "pattern", "confidence", "recovered", "tokens.wasted":
            marks[f"steadyspan.{name}"] = healthy[f"steadyspan.{name}"]
        for key in [key for key in marks if troubled and key.startswith(_TROUBLE)]:
            del marks[key]
    elif troubled:
        del marks["steadyspan.pattern"], marks["steadyspan.confidence"]
