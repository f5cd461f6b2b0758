"""What happened in a run, in order: each user message, tool call and reply."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from steadyspan.analysis.report.excerpts import without_preambles
from steadyspan.analysis.report.quotes import Quotes
from steadyspan.analysis.report.turns import Call, Turn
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
    # Equal numbers mean the same text, and the same result or error. None is unknown.
    text_id: int | None = None
    result_id: int | None = None
    tokens: int = 0  # Those of its turn, on the turn's first call or reply.
    marks: tuple[str, ...] = ()  # A flagged run has an "onset", and an "alarm" or a "warning".

    @property
    def name(self) -> str:
        if self.kind == "reply" and self.text_id is None:
            return "model call"  # It failed, or the spans do not show what it replied.
        return {"user": "user message", "call": self.tool or "tool", "reply": "reply"}[self.kind]

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"


def actions(turns: Sequence[Turn], quotes: Quotes | None = None) -> list[Action]:
    """Every turn has at least one."""
    found: list[Action] = []
    for turn in turns:
        own = list(_of_turn(turn, quotes))
        done = [action for action in own if action.kind != "user"]
        done[0].tokens = turn.tokens
        worst = "alarm" if turn.state == "unstable" else "warning"
        for mark, span in ("onset", turn.onset), (worst, turn.alarm):
            if span:
                next((one for one in done if one.span_id == int(span, 16)), done[0]).marks += (mark,)
        found += own
    if quotes:
        _drop_preambles([action for action in found if action.kind == "call"])
    return found


def _drop_preambles(calls: Sequence[Action]) -> None:
    shorter = without_preambles({call.text for call in calls if call.text})
    for call in calls[1:]:  # The first shows what is left out of the rest.
        call.text = call.text and shorter.get(call.text, call.text)


def _of_turn(turn: Turn, quotes: Quotes | None) -> Iterator[Action]:
    said = None
    if turn.model:
        step, span_id = turn.model
        said = quotes.message(step.output) if quotes else None
        if step.user_input is not None:
            text = quotes.message(step.user_input) if quotes else None
            yield Action("user", turn, span_id, text=text, text_id=hash(step.user_input))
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
