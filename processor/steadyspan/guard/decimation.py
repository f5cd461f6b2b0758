"""Shortens a history to a token budget."""

from collections.abc import Callable, Iterable, Mapping
from operator import is_
from typing import Any, TypeVar

from steadyspan.guard.history import History, cost_of_kept
from steadyspan.guard.thinking import has_signed_thinking, without_signed_thinking
from steadyspan.kernels.selection import KEPT

_Message = TypeVar("_Message")


class BudgetTooSmall(ValueError):
    """The messages that must stay do not fit. `needed` is the least budget that would do."""

    def __init__(self, budget: int, needed: int) -> None:
        super().__init__(budget, needed)
        self.budget, self.needed = budget, needed

    def __str__(self) -> str:
        return (
            f"token_budget={self.budget} is too small: the system prompt, the task and the latest turn "
            f"are always kept, and take {self.needed} tokens"
        )


def decimate(
    messages: Iterable[_Message], token_budget: int, *, count_tokens: Callable[[_Message], int] | None = None
) -> list[_Message]:
    """The messages that are most worth keeping within `token_budget`, in their order.

    System messages, the task, the latest compaction and the latest turn always stay. If they do not fit, it
    raises `BudgetTooSmall`: no message is cut, so trim very large results first. The latest user message and
    reply stay if they fit. A tool call stays or goes with its result, the items of one response stay
    together, and sides that took turns still do. `count_tokens` gives one message's tokens; without it they
    are estimated, so leave a margin.

    Messages may be dicts or the SDKs' own objects: OpenAI's (with Responses items), Anthropic's (`tool_use`,
    `tool_result`), Gemini's, Bedrock's, LangChain's, or the GenAI conventions' (`tool_call`,
    `tool_call_response`). One that cannot be read raises `TypeError`.

    The result has the same objects, except for copies without the signed thinking that Claude would now
    refuse. If you decimate the whole history for each request, never raise the budget, or thinking that was
    signed for a short history is sent after a long one. Pass Claude's replies as content blocks: with plain
    strings the provider is unknown, and its rule on the place of system messages is kept only if there is
    room.
    """
    return cut(messages, token_budget, count_tokens)


def cut(
    messages: Iterable[_Message],
    token_budget: int,
    count_tokens: Callable[[_Message], int] | None = None,
    *,
    keeps_first_reply: bool = False,
) -> list[_Message]:
    """`decimate`. If the result will be cut again, its first reply shows which messages are the task."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise TypeError(f"messages must be a list of messages, not {type(messages).__name__}")
    if isinstance(token_budget, bool) or not hasattr(token_budget, "__float__"):
        raise TypeError(f"token_budget must be a number, not {type(token_budget).__name__}")
    if not token_budget > 0:
        raise ValueError(f"token_budget must be above 0, not {token_budget}")
    given = list(messages)
    history = History(given, count_tokens)
    if sum(history.costs) <= token_budget:
        return given

    # Only the first thinking has a chance of keeping all that came before it. It is worth that chance,
    # because with a fixed thinking budget Claude wants a tool loop to open with thinking.
    first = next((index for index in history.thoughts if has_signed_thinking(given[index])), None)
    if first is not None and first != history.thoughts[-1]:
        given[first + 1 :] = without_signed_thinking(given[first + 1 :])
        history = History(given, count_tokens)

    claims = history.settle(first, token_budget, keeps_first_reply)
    needed = cost_of_kept(history.costs, claims)
    if needed > token_budget:
        raise BudgetTooSmall(token_budget, needed)
    history.texts.select(history.layout, history.costs, claims, int(token_budget) - needed)
    kept = [message for message, turn in zip(given, history.turns, strict=True) if claims[turn] == KEPT]
    is_intact = first is None or (first < len(kept) and all(map(is_, kept, given[: first + 1])))
    return kept if is_intact else without_signed_thinking(kept)


def estimate_tokens(message: Any) -> int:
    """The count that `decimate` uses for a message when it is given no counter.

    It is a token for four bytes, plus 4 for a message, 8 for a tool call and 1,000 for an image or the like.
    """
    return History([message]).costs[0]
