"""A run's judged steps, grouped into turns."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct, structs

from steadyspan.dialects.step import HANDOFF, MODEL, Step
from steadyspan.runs.duplicates import merge
from steadyspan.runs.replay import JudgedStep
from steadyspan.verdict import STATES, State, Verdict

_Key: TypeAlias = tuple[str | None, int | None]


class Call(NamedTuple):
    step: Step
    span_id: int  # That of its model call, if it has no span of its own.


class Turn(Struct):
    """A model call and the tool calls that it asked for. None is unknown."""

    agent: str | None
    turn: int | None  # As the verdict counts them: each agent has its own.
    input_tokens: int | None = None
    output_tokens: int | None = None
    growth_ratio: float | None = None
    energy: float | None = None
    drift: float | None = None
    redundancy: float | None = None
    state: State = "stable"
    pattern: str | None = None
    onset: str | None = None  # The id of the span at which the trouble began,
    alarm: str | None = None  # and of the one at which the run reached its worst state.
    model: Call | None = None
    calls: list[Call] = []

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    def to_dict(self) -> dict[str, Any]:
        """Its figures and names, ready for JSON."""
        values = structs.asdict(self)
        del values["model"], values["calls"]
        errors = sum(call.step.has_failed() for call in (self.model, *self.calls) if call)
        return values | {"tools": [call.step.tool or "tool" for call in self.calls], "errors": errors}


def turns(steps: Iterable[JudgedStep], verdict: Verdict) -> list[Turn]:
    """In the order in which they were judged."""
    rows: list[Turn] = []
    latest: dict[_Key, Turn] = {}
    by_parent: dict[tuple[str | None, int | None, int], Turn] = {}
    before: list[Turn | None] = []  # For each turn, the last one under the same span.
    alarmed = verdict.state == "stable"
    onset = verdict.suspect.span_id if verdict.suspect and not alarmed else None
    onset_id = onset and int(onset, 16)
    for judged in steps:
        ours: dict[str, Any] = judged.attributes
        step, span_id = judged.step, judged.record.span_id
        key = (judged.agent, ours.get("steadyspan.turn"))
        # Instances of one agent that work side by side have turns of the same number.
        sibling = (*key, judged.record.parent_id)
        row = (None if judged.is_duplicate else by_parent.get(sibling)) or latest.get(key)
        # Each invocation of an agent counts its turns from 1, so a number can recur.
        if row is None or (step.kind == MODEL and row.model and not judged.is_duplicate):
            row = latest[key] = by_parent[sibling] = Turn(*key)
            before.append(by_parent.get((key[0], (key[1] or 0) - 1, sibling[2])))
            rows.append(row)
        if step.kind == MODEL:
            _add_model_call(row, Call(step, span_id), ours)
        elif judged.is_duplicate and row.calls:
            row.calls[-1] = Call(step, span_id)
        else:
            row.calls.append(Call(step, span_id))
        if (energy := ours.get("energy_after", 0)) > (row.energy or 0):  # A turn's calls raise it too.
            row.energy = energy
        state = ours.get("steadyspan.state", "stable")
        if state != "stable" and STATES.index(state) >= STATES.index(row.state):
            row.state, row.pattern = state, ours.get("steadyspan.pattern")
        if span_id == onset_id:
            row.onset = onset
        if not alarmed and (state, ours.get("steadyspan.pattern")) == (verdict.state, verdict.pattern):
            row.alarm, alarmed = f"{span_id:016x}", True
    _add_inferred_calls(rows, before)
    return rows


def _add_model_call(row: Turn, call: Call, ours: dict[str, Any]) -> None:
    """A duplicate span adds only what the first lacks."""
    step = call.step
    if row.model is None or not (row.model.step.output or row.model.step.user_input):
        row.model = call
    row.input_tokens = row.input_tokens or step.input_tokens or None
    row.output_tokens = row.output_tokens or step.output_tokens or None
    row.growth_ratio = ours.get("steadyspan.growth_ratio", row.growth_ratio)
    row.energy = ours.get("steadyspan.energy", row.energy)
    row.drift = ours.get("steadyspan.drift", row.drift)
    row.redundancy = ours.get("steadyspan.redundancy", row.redundancy)


def _add_inferred_calls(rows: Sequence[Turn], before: Sequence[Turn | None]) -> None:
    """A model call's input shows the tool calls of the turn before, which may have no span or no content."""
    first: dict[str | None, Turn] = {}
    last: dict[str | None, Turn] = {}
    previous = None
    for row, sibling in zip(rows, before, strict=True):
        if row.model is None:
            continue
        is_answered = sibling and sibling.model and not sibling.model.step.has_failed()
        shown, own = row.model.step.inferred_calls, sibling if is_answered else last.get(row.agent)
        if shown and previous and _is_taken_over(shown, previous, own):
            _complete(previous, shown)
        elif shown and own and not _is_resent(row, own, first.get(row.agent, own)):
            _complete(own, shown)
        if not row.model.step.has_failed():
            previous = last[row.agent] = row
            first.setdefault(row.agent, row)


def _is_taken_over(shown: Sequence[Step], other: Turn, own: Turn | None) -> bool:
    """An agent that shares a history with another sees that one's calls."""
    if own is other or (own and {step.tool for step in shown} <= {call.step.tool for call in own.calls}):
        return False
    made = {(call.step.tool, call.step.result) for call in other.calls}
    return any(step.flags & HANDOFF or (step.tool, step.result) in made for step in shown)


def _is_resent(row: Turn, last: Turn, first: Turn) -> bool:
    """A context that has grown before, and is now just the last one's size, is that request again."""
    return first.input_tokens != last.input_tokens == row.input_tokens


def _complete(row: Turn, shown: Sequence[Step]) -> None:
    """Fill in what the turn's tool spans lack, and add the calls that have none."""
    assert row.model
    unmatched: dict[str | None, list[int]] = {}
    for at, call in reversed(list(enumerate(row.calls))):
        unmatched.setdefault(call.step.tool, []).append(at)
    for step in shown:
        if places := unmatched.get(step.tool):
            call = row.calls[at := places.pop()]
            if call.step.arguments is None or call.step.result is None:
                row.calls[at] = Call(merge(call.step, step), call.span_id)
        elif len(row.calls) < len(shown):  # Otherwise its span only goes by another name.
            row.calls.append(Call(step, row.model.span_id))
