"""A run's judged steps as a row for each turn."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from msgspec import Struct

from steadyspan.dialects.step import MODEL, Record
from steadyspan.runs.replay import JudgedStep
from steadyspan.verdict import STATES, State, Verdict

_Key: TypeAlias = tuple[str | None, int | None]


class Turn(Struct):
    """A model call and the tool calls that it asked for. None is unknown."""

    agent: str | None
    turn: int | None
    input_tokens: int | None = None
    output_tokens: int | None = None
    growth_ratio: float | None = None
    energy: float | None = None
    drift: float | None = None
    redundancy: float | None = None
    tools: list[str] = []
    errors: int = 0
    state: State = "stable"
    pattern: str | None = None
    onset: str | None = None  # The id of the span at which the trouble began,
    alarm: str | None = None  # and of the one at which the run reached its worst state.

    def marks(self) -> dict[str, str]:
        """Those of `onset` and `alarm` that fall on this turn."""
        return {name: span for name, span in (("onset", self.onset), ("alarm", self.alarm)) if span}


def turns(steps: Iterable[JudgedStep], verdict: Verdict) -> list[Turn]:
    """In the order in which they were judged."""
    rows: list[Turn] = []
    latest: dict[_Key, Turn] = {}
    last_seen: dict[tuple[_Key, int], Record] = {}  # By kind of step.
    alarmed = verdict.state == "stable"
    onset = verdict.suspect.span_id if verdict.suspect and not alarmed else None
    for judged in steps:
        ours: dict[str, Any] = judged.attributes
        step, span_id = judged.record.step, f"{judged.record.span_id:016x}"
        if step is None:
            continue
        key = (judged.agent, ours.get("steadyspan.turn"))
        before, last_seen[key, step.kind] = last_seen.get((key, step.kind)), judged.record
        again = before is not None and _same_call(before, judged.record)
        # Each invocation of an agent counts its turns from 1, so a number can recur.
        if key not in latest or (step.kind == MODEL and before and not again):
            latest[key] = Turn(*key)
            rows.append(latest[key])
        row = latest[key]
        if step.kind == MODEL:
            row.input_tokens = row.input_tokens or step.input_tokens or None
            row.output_tokens = row.output_tokens or step.output_tokens or None
            for name in "growth_ratio", "energy", "drift", "redundancy":
                setattr(row, name, ours.get(f"steadyspan.{name}", getattr(row, name)))
        elif not again:
            row.tools.append(step.tool or judged.record.name)
        row.errors += step.error is not None and not again
        state = ours.get("steadyspan.state", "stable")
        if STATES.index(state) >= STATES.index(row.state):
            row.state, row.pattern = state, ours.get("steadyspan.pattern")
        if span_id == onset:
            row.onset = span_id
        if not alarmed and (state, ours.get("steadyspan.pattern")) == (verdict.state, verdict.pattern):
            row.alarm, alarmed = span_id, True
    return rows


def _same_call(inner: Record, outer: Record) -> bool:
    """Whether two spans of one turn are two instrumentors' records of one call."""
    if not (inner.step and outer.step) or inner.step.tool != outer.step.tool:
        return False
    alike = 0 < inner.step.input_tokens == outer.step.input_tokens
    return inner.parent_id == outer.span_id or (
        alike and inner.parent_id != outer.parent_id and outer.start_ns <= inner.start_ns
    )
