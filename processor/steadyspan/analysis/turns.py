"""A run's judged steps, grouped into turns."""

from collections.abc import Container, Sequence
from typing import Any, Final

from msgspec import Struct, structs

from steadyspan.dialects.step import HANDOFF, MODEL, Step
from steadyspan.runs.duplicates import additions, merge
from steadyspan.runs.replay import JudgedStep
from steadyspan.verdict import STATES, State, Verdict

_AMENDED: Final = (
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("user_input", "output", "complaint", "inferred_calls"),
)
_FIGURES: Final = ("growth_ratio", "energy", "drift", "redundancy", "state", "pattern", "onset", "alarm")

NO_CALL: Final = Step(MODEL)


class Call(Struct, gc=False):
    step: Step
    span_id: int  # That of its model call, if it has no span of its own.
    shown_by: JudgedStep  # The span that says how it went: its own, or else the next model call's.


class Turn(Struct, eq=False):
    """A model call and the tool calls that it asked for. None is unknown."""

    agent: str | None
    turn: int  # As the verdict counts them: each agent has its own.
    span: JudgedStep  # Its first.
    began_ns: int  # When its agent's first turn began.
    step: Step  # That of its model call, or `NO_CALL` if that was not recorded.
    previous: "Turn | None" = None  # Its agent's last turn that did not fail, if the spans show which.
    model: Call | None = None
    calls: list[Call] = []
    growth_ratio: float | None = None
    energy: float | None = None
    drift: float | None = None
    redundancy: float | None = None
    state: State = "stable"
    pattern: str | None = None
    onset: str | None = None  # The id of the span at which the trouble began,
    alarm: str | None = None  # and of the one at which the run reached its worst state.

    @property
    def tokens(self) -> int:
        return self.step.input_tokens + self.step.output_tokens

    def to_dict(self) -> dict[str, Any]:
        """Its figures and names, ready for JSON."""
        return {
            "agent": self.agent,
            "turn": self.turn,
            "input_tokens": self.step.input_tokens or None,
            "output_tokens": self.step.output_tokens or None,
            **{name: getattr(self, name) for name in _FIGURES},
            "tools": [call.step.tool or "tool" for call in self.calls],
            "errors": sum(call.step.has_failed() for call in (self.model, *self.calls) if call),
        }


class _Peers(Struct, gc=False):
    """An agent's turns of one number, by parent span, with the latest last."""

    every: dict[int, Turn]
    ends: dict[int, Turn]  # Those that no later turn continues yet.

    def add(self, parent: int, row: Turn) -> None:
        for found in self.every, self.ends:
            found.pop(parent, None)
            found[parent] = row


def alarm_of(steps: Sequence[JudgedStep], verdict: Verdict) -> JudgedStep | None:
    """The step at which a run reached its worst state."""
    for span in steps if verdict.state != "stable" else ():
        ours = span.attributes
        if (ours["steadyspan.state"], ours.get("steadyspan.pattern")) == (verdict.state, verdict.pattern):
            return span
    return None


def turns(steps: Sequence[JudgedStep], verdict: Verdict) -> list[Turn]:
    """In the order in which they were judged. Each call is in one of them, once."""
    rows: list[Turn] = []
    known: dict[tuple[str | None, int], _Peers] = {}  # By agent and number.
    alarm = alarm_of(steps, verdict)
    onset = verdict.suspect.span_id if verdict.suspect and verdict.state != "stable" else None
    onset_id = onset and int(onset, 16)
    for span in steps:
        ours: dict[str, Any] = span.attributes
        step, record, agent, number = span.step, span.record, span.agent, ours["steadyspan.turn"]
        parent, row = record.parent_id, None
        if peers := known.get((agent, number)):
            row = _among(peers.every, None if span.is_duplicate else parent)
        # Each invocation of an agent counts its turns from 1, so a number can recur.
        if row is None or (step.kind == MODEL and row.model and not span.is_duplicate):
            rows.append(row := Turn(agent, number, span, record.start_ns, NO_CALL))
            if (earlier := known.get((agent, number - 1))) and earlier.ends:
                _follow(row, earlier.ends, parent)
            if peers:
                peers.add(parent, row)
            else:
                known[agent, number] = _Peers({parent: row}, {parent: row})
        call = Call(step, record.span_id, span)
        if step.kind == MODEL:
            _add_model_call(row, call, ours)
        elif span.is_duplicate and row.calls:
            row.calls[-1] = call
        else:
            row.calls.append(call)
        if (energy := ours.get("energy_after", 0)) > (row.energy or 0):  # A turn's calls raise it too.
            row.energy = energy
        state = ours["steadyspan.state"]
        if state != "stable" and STATES.index(state) >= STATES.index(row.state):
            row.state, row.pattern = state, ours["steadyspan.pattern"]
        if record.span_id == onset_id:
            row.onset = onset
        if span is alarm:
            row.alarm = f"{record.span_id:016x}"
    if any(row.step.inferred_calls for row in rows):
        _add_inferred_calls(rows)
    return rows


def _among(peers: dict[int, Turn], parent: int | None) -> Turn:
    """Instances of one agent have turns of the same number. Take the one under `parent`, or the latest."""
    return peers[parent] if parent in peers else next(reversed(peers.values()))


def _follow(row: Turn, earlier: dict[int, Turn], parent: int) -> None:
    """Link a turn to the one before it, unless that would be a guess among instances side by side."""
    if before := earlier.pop(parent, None):
        is_sure = True
    else:
        _, before = earlier.popitem()
        is_sure = not earlier or _among(earlier, None).span.record.end_ns <= before.began_ns
    row.began_ns = before.began_ns
    if is_sure and before.model and row.span.step.parent_node in (None, before.step.node):
        row.previous = before.previous if before.step.has_failed() else before


def _add_model_call(row: Turn, call: Call, ours: dict[str, Any]) -> None:
    """A duplicate span adds only what the first lacks. The one with the text stands for the call."""
    if row.model is None:
        row.model, row.step = call, call.step
    elif added := additions(row.step, call.step):
        lacked = {name: value for name in _AMENDED if (value := getattr(added, name))}
        source = call if added.output or added.user_input else row.model
        row.step = structs.replace(row.step, **lacked)
        row.model = Call(row.step, source.span_id, source.shown_by)
    row.growth_ratio = ours.get("steadyspan.growth_ratio", row.growth_ratio)
    row.energy = ours.get("steadyspan.energy", row.energy)
    row.drift = ours.get("steadyspan.drift", row.drift)
    row.redundancy = ours.get("steadyspan.redundancy", row.redundancy)


def _add_inferred_calls(rows: Sequence[Turn]) -> None:
    """A model call's input shows the tool calls of the turn before, which may have no span or no content."""
    first: dict[str | None, Turn] = {}
    last: dict[str | None, Turn] = {}
    latest = None
    # One agent may run what another asked for. Those calls have a turn of their own.
    elsewhere = {call.step.tool for row in rows if row.model is None for call in row.calls}
    for row in rows:
        if row.model is None:
            continue
        shown, own = row.step.inferred_calls, row.previous or last.get(row.agent)
        if shown and latest and _is_taken_over(shown, latest, own):
            _complete(latest, row.model, elsewhere)
        elif shown and own and not _is_resent(row, own, first.get(row.agent, own)):
            _complete(own, row.model, elsewhere)
        if not row.step.has_failed():
            latest = last[row.agent] = row
            first.setdefault(row.agent, row)


def _is_taken_over(shown: Sequence[Step], other: Turn, own: Turn | None) -> bool:
    """An agent that shares a history with another sees that one's calls."""
    if own is other or (own and {step.tool for step in shown} <= {call.step.tool for call in own.calls}):
        return False
    made = {(call.step.tool, call.step.result) for call in other.calls}
    return any(step.flags & HANDOFF or (step.tool, step.result) in made for step in shown)


def _is_resent(row: Turn, last: Turn, first: Turn) -> bool:
    """A context that has grown before, and is now just the last one's size, is that request again."""
    return first.step.input_tokens != last.step.input_tokens == row.step.input_tokens


def _complete(row: Turn, reader: Call, elsewhere: Container[str | None]) -> None:
    """Fill in what the turn's tool spans lack, and add the calls that have none."""
    assert row.model
    shown = reader.step.inferred_calls
    unmatched: dict[str | None, list[int]] = {}
    for at, call in reversed(list(enumerate(row.calls))):
        unmatched.setdefault(call.step.tool, []).append(at)
    for step in shown:
        if places := unmatched.get(step.tool):
            call = row.calls[at := places.pop()]
            if call.step.arguments is None or call.step.result is None:
                merged = merge(call.step, step)
                is_told = merged.fingerprint != call.step.fingerprint
                row.calls[at] = Call(merged, call.span_id, reader.shown_by if is_told else call.shown_by)
        elif len(row.calls) < len(shown) and step.tool not in elsewhere:  # Or its span has another name.
            row.calls.append(Call(step, row.model.span_id, reader.shown_by))
