"""What happened in a run, in order: each user message, tool call and reply."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from steadyspan.analysis.report.excerpts import without_preambles
from steadyspan.analysis.report.quotes import Quotes
from steadyspan.analysis.turns import Call, Turn
from steadyspan.dialects.step import GENERIC_ERROR, OUTCOMES

Kind: TypeAlias = Literal["user", "call", "reply"]


class Action(Struct, gc=False):
    """The texts are one line each. They are None without `Quotes`, or where the spans do not hold them."""

    kind: Kind  # A `reply` is a model call that asked for no tool, or that failed.
    turn: Turn
    span_id: int
    tool: str | None = None
    outcome: str = "unknown"  # Or ok, failed or pending.
    cause: str | None = None
    fingerprint: int = 0
    text: str | None = None  # The message, the arguments or the reply.
    result: str | None = None  # Of a failure, the error.
    said: str | None = None  # What the model wrote beside its calls. The first of them has it.
    like: Turn | None = None  # Its agent's first turn with the same error, or the same text and result.
    # Equal numbers mean the same text, and the same result or error. None is unknown.
    text_id: int | None = None
    result_id: int | None = None
    tokens: int = 0  # Those of its turn, on the turn's first call or reply.
    marks: tuple[str, ...] = ()  # A flagged run has an "onset", and an "alarm" or a "warning".

    @property
    def name(self) -> str:
        if self.kind == "call":
            return self.tool or "tool"
        if self.kind == "user":
            return "user message"
        # Without a text, it failed, or the spans do not show what it replied.
        return "model call" if self.text_id is None else "reply"

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"


def actions(turns: Sequence[Turn], quotes: Quotes | None = None) -> list[Action]:
    """Every turn has at least one."""
    found: list[Action] = []
    is_alarmed = False
    for turn in turns:
        own = list(_of_turn(turn, quotes))
        done = [action for action in own if action.kind != "user"]
        done[0].tokens = turn.tokens
        if turn.onset:  # The suspect of a failed run can also be a step after the alarm.
            _mark(done, turn.onset, "suspect" if is_alarmed else "onset")
        if turn.alarm:
            _mark(done, turn.alarm, "alarm" if turn.state == "unstable" else "warning")
            is_alarmed = True
        found += own
    _link_repeats(found)
    calls = [action for action in found if action.text and action.kind == "call"]
    for call, text in zip(calls, without_preambles([call.text or "" for call in calls]), strict=True):
        call.text = text
    return found


def _mark(of_turn: Sequence[Action], span_id: str, mark: str) -> None:
    next((action for action in of_turn if action.span_id == int(span_id, 16)), of_turn[0]).marks += (mark,)


def _link_repeats(found: Sequence[Action]) -> None:
    first: dict[object, Turn] = {}
    for action in found:
        if action.failed:
            same: tuple[int | None, ...] = (action.result_id,)
        else:
            same = (action.text_id, action.result_id) if action.kind == "call" else (action.text_id,)
        if None not in same:
            turn = first.setdefault((action.turn.agent, action.kind, action.tool, same), action.turn)
            # A lower number, as another invocation counts from 1 again.
            action.like = turn if turn.turn < action.turn.turn else None


def _of_turn(turn: Turn, quotes: Quotes | None) -> Iterator[Action]:
    said = None
    if turn.model:
        step, span_id = turn.step, turn.model.span_id
        said = quotes.message(step.output) if quotes else None
        if step.user_input is not None:
            text = quotes.message(step.user_input) if quotes else None
            message = Action("user", turn, span_id, text=text, text_id=hash(step.user_input))
            if step.complaint:  # A validator or a harness has refused the last reply.
                message.outcome, message.cause = "failed", step.complaint[0]
            yield message
        if step.has_failed():
            yield _of_call("reply", turn, turn.model, quotes)
        elif not turn.calls:
            yield Action(
                "reply", turn, span_id, text=said, text_id=hash(step.output) if step.output else None
            )
    for call in turn.calls:
        action = _of_call("call", turn, call, quotes)
        action.said, said = said or None, None
        yield action


def _of_call(kind: Kind, turn: Turn, call: Call, quotes: Quotes | None) -> Action:
    step = call.step
    action = Action(kind, turn, call.span_id, step.tool, OUTCOMES[step.outcome], step.cause, step.fingerprint)
    if step.arguments is not None:
        action.text_id = hash(step.arguments)
    if step.fingerprint and not step.flags & GENERIC_ERROR:
        action.result_id = step.fingerprint
    elif step.result is not None:
        action.result_id = hash(step.result)
    if quotes:
        action.text, action.result = quotes.arguments(step), quotes.result(step)
    return action
