"""A run as model calls, each with the tool calls that it asked for and the call that it follows."""

from collections.abc import Container, Sequence

from msgspec import Struct, structs

from steadyspan.dialects.step import COMPACTED, FAILED, MODEL, PENDING, Step
from steadyspan.kernels.digests import word_count
from steadyspan.runs.duplicates import additions
from steadyspan.runs.replay import JudgedStep

_AMENDED = (
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("user_input", "complaint", "inferred_calls"),
)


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
    span: JudgedStep  # Of the model call or, if that was not recorded, of the run's first step.
    step: Step
    began_ns: int  # When its agent's first turn began.
    previous: "Turn | None" = None  # Its agent's last turn that did not fail, if the spans show which.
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
    # Those not yet continued, by agent and number, and then by parent span. The latest is last.
    ends: dict[tuple[str | None, int], dict[int, Turn]] = {}
    traced = {span.step.tool for span in steps if span.step.kind != MODEL and span.step.outcome}
    for span in steps:
        step, parent, number = span.step, span.record.parent_id, span.attributes["steadyspan.turn"]
        assert isinstance(number, int)
        peers = ends.setdefault((span.agent, number), {})
        last = turns[-1] if turns else None
        if step.kind == MODEL and not (span.is_duplicate and peers):
            turn = Turn(span, step, span.record.start_ns)
            _follow(turn, ends.get((span.agent, number - 1), {}))
            peers.pop(parent, None)
            peers[parent] = turn
            if last is None and step.inferred_calls:  # They were asked for before this run's first span.
                turns.append(last := Turn(span, Step(MODEL), turn.began_ns))
            _infer(turn, turn.previous or last, traced)
            turns.append(turn)
        elif step.kind == MODEL:
            turn = _among(peers, parent)
            _amend(turn, step)
            _infer(turn, turn.previous, traced)
        else:
            if last is None:
                turns.append(last := Turn(span, Step(MODEL), span.record.start_ns))
            turn = _among(peers, parent) if peers else last  # One agent may run what another asked for.
            if not span.is_duplicate:
                turn.calls.append(Call(step, span))
        turn.is_flagged |= span.attributes["steadyspan.state"] != "stable"
    return turns


def _among(turns: dict[int, Turn], parent: int) -> Turn:
    """Instances of one agent have turns of the same number. Take the one under `parent`, or the latest."""
    return turns.get(parent) or next(reversed(turns.values()))


def _follow(turn: Turn, earlier: dict[int, Turn]) -> None:
    """Link a turn to the one before it, unless that would be a guess among instances side by side."""
    if not earlier:
        return
    parent = turn.span.record.parent_id
    before = earlier.pop(_among(earlier, parent).span.record.parent_id)
    turn.began_ns = before.began_ns
    is_alone = not earlier or _among(earlier, parent).span.record.end_ns <= before.began_ns
    is_sure = is_alone or before.span.record.parent_id == parent
    if is_sure and turn.step.parent_node in (None, before.step.node):
        turn.previous = before.previous if before.step.has_failed() else before


def _infer(turn: Turn, asker: Turn | None, traced: Container[str | None]) -> None:
    """Calls show in the next input. That counts for tools whose own spans never say how a call went."""
    calls = [Call(call, turn.span) for call in turn.step.inferred_calls if call.tool not in traced]
    if calls and asker:
        is_resent = asker.step.has_failed() or 0 < asker.step.input_tokens == turn.step.input_tokens
        if not (is_resent or any(call.step.outcome for call in asker.calls)):
            asker.calls = calls


def _amend(turn: Turn, outer: Step) -> None:
    """Take from a duplicate span what the first one lacked."""
    if added := additions(turn.step, outer):
        lacked = {name: value for name in _AMENDED if (value := getattr(added, name))}
        turn.step = structs.replace(turn.step, **lacked)
