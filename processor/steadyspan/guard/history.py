"""Lays a list of messages out as turns, which are kept or dropped whole."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, Final

from steadyspan.dialects.history import Message
from steadyspan.dialects.messages import (
    ARGUMENT_KEYS,
    ASSISTANT_ROLES,
    CALL_TYPES,
    ID_KEYS,
    RESULT_KEYS,
    RESULT_TYPES,
    TEXT_KEYS,
    TEXT_TYPES,
    TOOL_ROLES,
    USER_ROLES,
    calls_of,
    first_of,
    parts_of,
)
from steadyspan.dialects.payload import SEQUENCES, Payloads, media_of
from steadyspan.guard.messages import fields_of, plain
from steadyspan.kernels.selection import FROM_CALL, FROM_SPEAKER, FROM_TOOL, KEPT, PREFERRED
from steadyspan.kernels.text import utf8

# Kinds of message, of which the first three are also kinds of turn.
# An item is a part of the model's reply that the Responses API lists on its own.
SYSTEM, USER, MODEL, _ITEM, _RESULT = range(5)

BYTES_A_TOKEN: Final = 4
MESSAGE_TOKENS: Final = 4
CALL_TOKENS: Final = 8  # For its name and its id.
MEDIUM_TOKENS: Final = 1000
_MAX_COUNT: Final = 10**12

_KINDS: Final[dict[Any, int]] = {
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(USER_ROLES, USER),
    **dict.fromkeys(ASSISTANT_ROLES, MODEL),
    **dict.fromkeys(TOOL_ROLES, _RESULT),
}
# By the kinds of two messages in a row. A result stays with what went before, and a reply's items together.
_JOINS: Final = [
    [kind == _RESULT or (_ITEM in (last, kind) and {last, kind} <= {MODEL, _ITEM}) for kind in range(5)]
    for last in range(5)
]
_IF_SYSTEM: Final = bytes(KEPT * (kind == SYSTEM) for kind in range(256))
_OWN_IDS: Final = ("id", "call_id")
_LINKING_KEYS: Final = frozenset({"caller", "extras", "async", "async_"})  # Most calls have none.
_as_text: Final = Payloads((), ()).text


class History:
    """`starts` and `costs` go by turn. `texts` and `layout` are for the selection kernel."""

    def __init__(self, messages: Sequence[Any], count_tokens: Callable[[Any], int] | None = None) -> None:
        self.starts: list[int] = []
        self.costs: list[int] = []
        self.texts: list[bytes] = []
        self.layout: list[int] = []
        self.thoughts: list[int] = []  # The messages that may hold thinking, by index.
        self._kinds = bytearray()
        self._asked: dict[Any, int] = {}  # The turn of each call or other part of a reply, by its id.
        self._ties: dict[int, int] = {}  # Turns that refer to an earlier one, and that turn.
        self._in_force: dict[Any, int] = {}  # Turns that later requests depend on, by the reason.
        self._must_alternate = False
        self._last_kind: int | None = None
        for index, message in enumerate(messages):
            try:
                fields = message if type(message) is dict and "role" in message else plain(message)
                tokens = self._add_text(index, fields) or self._add_blocks(index, plain(fields))
            except (AttributeError, TypeError, RecursionError) as error:
                raise TypeError(f"messages[{index}] cannot be read: {error}") from None
            self.costs[-1] += tokens if count_tokens is None else _checked(count_tokens(message), index)

    def settle(self, preferred: int | None) -> bytearray:
        """Join the turns that cannot part, and give each turn's claim to stay. `preferred` is a message."""
        kinds = self._kinds
        claims = kinds.translate(_IF_SYSTEM)
        last_request, last_reply = kinds.rfind(USER), kinds.rfind(MODEL)
        task = kinds.find(USER)
        # Examples or context can come first, and then the task is the last thing said before the first reply.
        after_examples = kinds.rfind(USER, 0, max(0, kinds.find(MODEL)))
        wanted = last_request, last_reply, -1 if preferred is None else bisect(self.starts, preferred) - 1
        needed = task, after_examples, max(last_request, last_reply), *self._in_force.values()
        for claim, turns in (PREFERRED, wanted), (KEPT, needed):
            for turn in turns:
                if turn >= 0:
                    claims[turn] = max(claims[turn], claim)
        # Claude takes a later system message only between a request and a reply, which alternation ensures.
        if self._must_alternate or 0 <= task < kinds.rfind(SYSTEM):
            for turn in range(1, len(kinds)):
                if kinds[turn] == USER and kinds[turn - 1] == MODEL:
                    self._ties.setdefault(turn, turn - 1)
        return self._join_tied_turns(claims) if self._ties else claims

    def _add_text(self, index: int, message: Message) -> int:
        """Take in a message whose content is a string, and estimate its tokens. 0 for any other."""
        text, kind = message.get("content"), _KINDS.get(message.get("role"))
        if kind is None or not (type(text) is str or (text is None and "parts" not in message)):
            return 0
        turn, data = self._turn_of(index, kind), text.encode("utf-8", "surrogatepass") if text else b""
        self.texts.append(data)
        self.layout += turn, FROM_TOOL if kind == _RESULT else FROM_SPEAKER, len(data)
        tokens = MESSAGE_TOKENS + len(data) // BYTES_A_TOKEN
        if kind == _RESULT:
            self._answer(turn, message.get("tool_call_id"))
        elif "tool_calls" in message or "function_call" in message:
            tokens += self._add_calls(turn, message, message.get("tool_calls") or ())
        if kind == MODEL:
            self._must_alternate |= message["role"] == "model"
            if "thinking_blocks" in message:
                self.thoughts.append(index)
        return tokens

    def _add_blocks(self, index: int, message: Message) -> int:
        """Take in a message of any shape, and estimate its tokens."""
        role = message.get("role")
        kind = _KINDS.get(role, USER) if role else _ITEM
        answers = [message.get("tool_call_id")] if kind == _RESULT else []
        written: list[tuple[int, Any]] = []
        others: list[Message] = []
        may_think = "thinking_blocks" in message
        for block_type, block in parts_of(message):
            if block_type in TEXT_TYPES:
                text = first_of(block, TEXT_KEYS) or block.get("summary")
                written.append((FROM_TOOL if kind == _RESULT else FROM_SPEAKER, text))
                may_think |= block_type in ("thinking", "reasoning")
            elif block_type in RESULT_TYPES or (block_type or "").endswith("_output"):
                answers.append(first_of(block, ID_KEYS))
                written.append((FROM_TOOL, first_of(block, RESULT_KEYS) or block.get("tools")))
            elif block_type not in CALL_TYPES:
                written.append((FROM_TOOL, block))
                others.append(block.get("value") or block if block_type == "non_standard" else block)
                may_think = True
            elif not _LINKING_KEYS.isdisjoint(block):
                others.append(block)
        if isinstance(content := message.get("content"), dict):
            written.append((FROM_TOOL, content))
        # What the provider ran itself comes in the middle of a reply.
        is_served = not role and (message.get("execution") == "server" or message["type"] == "program_output")
        if answers and kind != MODEL and not is_served:
            kind = _RESULT

        turn = self._turn_of(index, kind)
        tokens = MESSAGE_TOKENS + sum(
            [self._write(turn, source, value) for source, value in written if value]
        )
        tokens += self._add_calls(turn, message, calls_of(message))
        for block in others:
            self._link(turn, block)
        for call_id in answers:
            self._answer(turn, call_id)
        if kind == MODEL:
            # Gemini, and Bedrock with its blocks that have no type, want the two sides to take turns.
            first = content[0] if content and isinstance(content, SEQUENCES) else None
            self._must_alternate |= role == "model" or (isinstance(first, dict) and "type" not in first)
            if may_think:
                self.thoughts.append(index)
        return tokens

    def _link(self, turn: int, block: Message) -> None:
        """Whatever a block's type, tie it to the blocks whose ids it names, and note if it lasts."""
        for named in _named_ids(block):
            self._answer(turn, named)
        for own in filter(None, map(block.get, _OWN_IDS)):
            self._asked[own] = turn
        if block.get("async") or block.get("async_"):  # Its result may be yet to come.
            self._in_force[block.get("call_id")] = turn
        elif (block_type := block.get("type")) in ("compaction", "configuration_update"):
            # Each field holds until a later block has it. A compaction that failed has no summary.
            self._in_force |= {(block_type, key): turn for key, value in block.items() if value}

    def _add_calls(self, turn: int, message: Message, calls: Iterable[Any]) -> int:
        tokens, legacy = 0, message.get("function_call")
        for call in (*calls, legacy) if legacy else calls:
            if type(call) is not dict:
                call = fields_of(call)
            call_id = first_of(call, ID_KEYS)
            # LangChain repeats Anthropic's blocks under `tool_calls`.
            if call_id is None or self._asked.get(call_id) != turn:
                self._asked[call_id] = turn
                function = call.get("function") or call.get("custom") or call
                tokens += CALL_TOKENS + self._write(turn, FROM_CALL, first_of(function, ARGUMENT_KEYS) or "")
        return tokens

    def _answer(self, turn: int, call_id: Any) -> None:
        if self._in_force:
            self._in_force.pop(call_id, None)
        if call_id is not None and (asked := self._asked.get(call_id, turn)) < self._ties.get(turn, turn):
            self._ties[turn] = asked

    def _turn_of(self, index: int, kind: int) -> int:
        last, self._last_kind = self._last_kind, kind
        if last is None or not _JOINS[last][kind]:
            self.starts.append(index)
            self._kinds.append(kind if kind < MODEL else MODEL)
            self.costs.append(0)
        return len(self.starts) - 1

    def _write(self, turn: int, source: int, value: Any) -> int:
        media = 0
        if not isinstance(value, str):
            blocks = value if isinstance(value, SEQUENCES) else (value,)
            media = sum(media_of(block) is not None for block in blocks)
            value = _as_text(value) or ""
        self.texts.append(data := utf8(value))
        self.layout += turn, source, len(data)
        return len(data) // BYTES_A_TOKEN + media * MEDIUM_TOKENS

    def _join_tied_turns(self, claims: bytearray) -> bytearray:
        """Make one turn of everything between two that are tied, with the strongest of their claims."""
        opens, earliest = [False] * len(self.starts), len(self.starts)
        for turn in reversed(range(len(opens))):
            earliest = min(earliest, self._ties.get(turn, turn))
            opens[turn] = earliest == turn
        joined = [count - 1 for count in accumulate(opens)]
        self.layout[::3] = [joined[turn] for turn in self.layout[::3]]
        self.starts = [start for start, is_first in zip(self.starts, opens, strict=True) if is_first]
        strongest, costs = bytearray(len(self.starts)), [0] * len(self.starts)
        for turn, claim, cost in zip(joined, claims, self.costs, strict=True):
            strongest[turn] = max(strongest[turn], claim)
            costs[turn] += cost
        self.costs = costs
        return strongest


def _named_ids(block: Message) -> Iterator[str]:
    """Such as a `tool_use_id`, an `approval_request_id`, or the id of the program that made a call."""
    for key, value in block.items():
        if key in ("caller", "extras") and isinstance(value, dict):
            yield from _named_ids(value)
        elif key.endswith("_id") and key not in _OWN_IDS and isinstance(value, str):
            yield value


def _checked(tokens: Any, index: int) -> int:
    if not (hasattr(tokens, "__float__") and 0 <= tokens <= _MAX_COUNT):
        raise ValueError(
            f"count_tokens must give a number from 0 to 10**12, and did not for messages[{index}]"
        )
    return -int(-tokens // 1)
