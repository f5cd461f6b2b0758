"""A run's judged steps as a row for each turn."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from msgspec import Struct

from steadyspan.dialects.step import MODEL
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

    def milestones(self) -> dict[str, str]:
        """Those of `onset` and `alarm` that fall on this turn."""
        return {name: span for name, span in (("onset", self.onset), ("alarm", self.alarm)) if span}


def turns(steps: Iterable[JudgedStep], verdict: Verdict) -> list[Turn]:
    """In the order in which they were judged."""
    rows: list[Turn] = []
    latest: dict[_Key, Turn] = {}
    called: set[_Key] = set()  # The turns whose model call has been seen.
    alarmed = verdict.state == "stable"
    onset = verdict.suspect.span_id if verdict.suspect and not alarmed else None
    for judged in steps:
        ours: dict[str, Any] = judged.attributes
        step, span_id = judged.step, f"{judged.record.span_id:016x}"
        key = (judged.agent, ours.get("steadyspan.turn"))
        # Each invocation of an agent counts its turns from 1, so a number can recur.
        if key not in latest or (step.kind == MODEL and key in called and not judged.is_duplicate):
            latest[key] = Turn(*key)
            rows.append(latest[key])
        row = latest[key]
        if step.kind == MODEL:
            called.add(key)
            row.input_tokens = row.input_tokens or step.input_tokens or None
            row.output_tokens = row.output_tokens or step.output_tokens or None
            for name in "growth_ratio", "energy", "drift", "redundancy":
                setattr(row, name, ours.get(f"steadyspan.{name}", getattr(row, name)))
        else:
            row.tools.append(step.tool or "tool")
        row.errors += step.error is not None and not judged.is_duplicate
        state = ours.get("steadyspan.state", "stable")
        if STATES.index(state) >= STATES.index(row.state):
            row.state, row.pattern = state, ours.get("steadyspan.pattern")
        if span_id == onset:
            row.onset = span_id
        if not alarmed and (state, ours.get("steadyspan.pattern")) == (verdict.state, verdict.pattern):
            row.alarm, alarmed = span_id, True
    return rows
