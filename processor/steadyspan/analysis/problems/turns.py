"""A run as model calls, each with the tool calls that it asked for and the call that it follows."""

from collections.abc import Sequence

from msgspec import Struct, structs

from steadyspan.dialects.step import COMPACTED, FAILED, MODEL, PENDING, Step
from steadyspan.kernels.digests import word_count
from steadyspan.runs.duplicates import additions
from steadyspan.runs.replay import JudgedStep

_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_CONTENT = ("user_input", "complaint", "inferred_calls")


class Call(Struct):
    """A tool call, and the span that shows it: its own, or else the next model call's."""

    step: Step
    shown_by: JudgedStep

    @property
    def has_worked(self) -> bool:
        return self.step.outcome not in (FAILED, PENDING)

    @property
    def words(self) -> int | None:
        """Of its result, if that was recorded."""
        result = self.step.result or self.step.error
        return word_count(result) if result else None


class Turn(Struct, eq=False):
    span: JudgedStep  # Of the model call, or of the first tool call if no model call was recorded.
    step: Step
    began_ns: int  # When its agent's first turn began.
    previous: "Turn | None" = None  # Its agent's last turn that did not fail, if the spans show which.
    next: "Turn | None" = None  # The last turn that has this one as its `previous`.
    calls: list[Call] = []
    is_flagged: bool = False  # The agent was not stable at one of its steps.
    is_charged: bool = False  # A problem has been charged for it.

    @property
    def tokens(self) -> int:
        return self.step.input_tokens + self.step.output_tokens

    def has_span(self, span_id: str | None) -> bool:
        spans = self.span, *(call.shown_by for call in self.calls)
        return any(f"{span.record.span_id:016x}" == span_id for span in spans)

    def grown_from(self) -> "Turn | None":
        """The previous turn, if the token counts show that the context has only grown since then."""
        before, step = self.previous, self.step
        if not (before and before.step.input_tokens) or step.flags & COMPACTED:
            return None
        # A word is about a token or more. If the results did not fit in the growth, something made room.
        words = sum(call.words or 0 for call in before.calls)
        has_grown = step.input_tokens - before.step.input_tokens >= words / 2
        return before if has_grown and step.model == before.step.model else None


def turns_of(steps: Sequence[JudgedStep]) -> list[Turn]:
    """In the order in which they were judged. Each call is in one of them, once."""
    turns: list[Turn] = []
    latest: dict[tuple[str | None, object], list[Turn]] = {}  # Not yet continued, by agent and number.
    for span in steps:
        step, number = span.step, span.attributes["steadyspan.turn"]
        assert isinstance(number, int)
        peers = latest.setdefault((span.agent, number), [])
        turn = _among(peers, span) if step.kind != MODEL or span.is_duplicate else None
        if turn is None:
            turn = Turn(span, step if step.kind == MODEL else Step(MODEL), span.record.start_ns)
            if step.kind == MODEL:
                _follow(turn, latest.get((span.agent, number - 1), []))
                _infer(turn, turn.previous or (turns[-1] if turns else None), turns)
            peers.append(turn)
            turns.append(turn)
        elif step.kind == MODEL:
            _amend(turn, span, turns)
        if step.kind != MODEL and not span.is_duplicate:
            turn.calls.append(Call(step, span))
        turn.is_flagged |= span.attributes["steadyspan.state"] != "stable"
    return turns


def _among(turns: list[Turn], span: JudgedStep) -> Turn | None:
    """Instances of one agent have turns of the same number. Take the span's sibling, or else the latest."""
    if len(turns) < 2:
        return turns[0] if turns else None
    parent = span.record.parent_id
    return next((turn for turn in turns[:-65:-1] if turn.span.record.parent_id == parent), turns[-1])


def _follow(turn: Turn, earlier: list[Turn]) -> None:
    """Link a turn to the one before it, among those of that number."""
    if (before := _among(earlier, turn.span)) is None:
        return
    earlier.pop() if before is earlier[-1] else earlier.remove(before)
    turn.began_ns = before.began_ns
    is_sibling = before.span.record.parent_id == turn.span.record.parent_id
    is_alone = not earlier or earlier[-1].span.record.end_ns <= before.began_ns
    if (is_sibling or is_alone) and turn.step.parent_node in (None, before.step.node):
        turn.previous = before.previous if before.step.has_failed() else before
        if turn.previous:
            turn.previous.next = turn


def _infer(turn: Turn, asker: Turn | None, turns: list[Turn]) -> None:
    """Calls that have no span, or a span that does not say how they went, show in the next input."""
    if not (calls := [Call(call, turn.span) for call in turn.step.inferred_calls]):
        return
    if asker is None:
        turns.append(Turn(turn.span, Step(MODEL), turn.began_ns, calls=calls))
    elif not any(call.step.outcome for call in asker.calls) and not asker.step.has_failed():
        if asker.step.input_tokens != turn.step.input_tokens or not asker.step.input_tokens:  # Not resent.
            asker.calls = calls


def _amend(turn: Turn, outer: JudgedStep, turns: list[Turn]) -> None:
    """Take from a duplicate span what the first one lacked."""
    if (added := additions(turn.step, outer.step)) is None:
        return
    if added.input_tokens or added.output_tokens:
        turn.step = structs.replace(turn.step, **{name: getattr(added, name) for name in _COUNTS})
    if added.output or added.user_input:
        turn.step = structs.replace(turn.step, **{name: getattr(added, name) for name in _CONTENT})
        if turn.previous:
            _infer(turn, turn.previous, turns)
