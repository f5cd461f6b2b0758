"""Lays a list of messages out as turns, which are kept or dropped whole."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, compress, pairwise
from typing import Any, Final

from steadyspan.dialects.history import Message
from steadyspan.dialects.messages import (
    ITEM,
    KINDS,
    OTHER,
    OWN_ID_KEYS,
    REPLY,
    RESULT,
    SYSTEM,
    TEXT_TYPES,
    USER,
    Block,
    listed_calls,
    named_ids,
    read_call,
    read_message,
    read_result,
    text_of,
    unwrapped,
)
from steadyspan.dialects.payload import SEQUENCES, Payloads, media_of
from steadyspan.guard.messages import fields_of, plain
from steadyspan.kernels.selection import FROM_CALL, FROM_SPEAKER, FROM_TOOL, KEPT, PREFERRED, Texts

BYTES_A_TOKEN: Final = 4
MESSAGE_TOKENS: Final = 4
CALL_TOKENS: Final = 8  # For its name and its id.
MEDIUM_TOKENS: Final = 1000
_MAX_COUNT: Final = 10**12

# By the kinds of two messages in a row. A result stays with what went before, and a reply's items together.
_JOINS: Final = [
    [kind == RESULT or (ITEM in (last, kind) and {last, kind} <= {REPLY, ITEM}) for kind in range(5)]
    for last in range(5)
]
_AT_FIRST: Final = [False] * 5
_IS_KEPT: Final = bytes(claim == KEPT for claim in range(256))
_IF_SYSTEM: Final = bytes(KEPT * (kind == SYSTEM) for kind in range(256))
_LINKING_KEYS: Final = frozenset({"caller", "extras", "async", "async_"})  # Most calls have none.
_as_text: Final = Payloads((), ()).text


class _Parts:
    """What a message holds, whatever its shape."""

    __slots__ = ("calls", "kind", "may_think", "others", "results", "written")

    def __init__(self, message: Message) -> None:
        kind, blocks, self.calls, self.results = read_message(message)
        self.written: list[tuple[int, Any]] = []  # Each with its source.
        self.others = [call for call in self.calls if not _LINKING_KEYS.isdisjoint(call)]
        self.may_think = False
        for block_type, block in blocks:
            if block_type in TEXT_TYPES:
                self.written.append((FROM_TOOL if kind == RESULT else FROM_SPEAKER, text_of(block)))
                self.may_think |= block_type in ("thinking", "reasoning")
            elif (block_type or "").endswith("_output"):  # Of a built-in tool.
                self.results.append(block)
            else:
                self.written.append((FROM_TOOL, block))
                self.others.append(unwrapped(block))
                self.may_think = True
        if isinstance(content := message.get("content"), dict) and kind != RESULT:
            self.written.append((FROM_TOOL, content))
        # What the provider ran itself comes in the middle of a reply.
        is_served = kind == ITEM and (
            message.get("execution") == "server" or message["type"] == "program_output"
        )
        if self.results and kind != REPLY and not is_served:
            kind = RESULT
        self.kind: int = USER if kind == OTHER else kind


class History:
    """`turns` gives each message's turn, and `costs` each turn's tokens. The kernel takes `layout`."""

    def __init__(self, messages: Sequence[Any], count_tokens: Callable[[Any], int] | None = None) -> None:
        self.turns: list[int] = []
        self.layout: list[int] = []
        self.thoughts: list[int] = []  # The messages that may hold thinking, by index.
        self._texts: list[str] = []
        self._kinds = bytearray()  # Of each turn: SYSTEM, USER or REPLY.
        self._last_kinds = [OTHER] * len(messages)  # Of each turn's last message.
        self._asked: dict[Any, int] = {}  # The turn of each call or other part of a reply, by its id.
        self._ties: dict[int, int] = {}  # Turns that refer to an earlier one, and that turn.
        self._in_force: dict[Any, int] = {}  # Turns that later requests depend on, by the reason.
        self._must_alternate = False
        self._may_be_claudes, self._is_claudes = True, False
        self.costs = self._read(messages, count_tokens)
        self.texts = Texts(self._texts)
        if count_tokens is None:
            costs = self.costs
            for turn, size in zip(self.layout[::2], self.texts.sizes, strict=True):
                costs[turn] += size // BYTES_A_TOKEN

    def _read(self, messages: Sequence[Any], count_tokens: Callable[[Any], int] | None) -> list[int]:
        """Take in the messages, and give each turn's tokens. An estimate is as yet without the texts."""
        turns, kinds, last_kinds = self.turns, self._kinds, self._last_kinds
        texts, layout = self._texts, self.layout
        costs, turn, joins = [0] * len(messages), -1, _AT_FIRST
        for index, message in enumerate(messages):
            try:
                fields = message if type(message) is dict and "role" in message else plain(message)
                text, kind, parts = fields.get("content"), KINDS.get(fields.get("role")), None
                if kind is None or not (type(text) is str or (text is None and "parts" not in fields)):
                    parts = _Parts(fields := plain(fields))
                    kind = parts.kind
                if not joins[kind]:
                    kinds.append(kind if kind < REPLY else REPLY)
                    turn += 1
                turns.append(turn)
                last_kinds[turn], joins, tokens = kind, _JOINS[kind], MESSAGE_TOKENS
                if parts:
                    tokens += self._add_parts(turn, fields, parts)
                else:
                    texts.append(text or "")
                    layout.append(turn)
                    layout.append(FROM_TOOL if kind == RESULT else FROM_SPEAKER)
                    if kind == RESULT:
                        self._answer(turn, fields.get("tool_call_id"))
                    elif kind == REPLY and ("tool_calls" in fields or "function_call" in fields):
                        tokens += self._add_calls(turn, listed_calls(fields))
                if kind == REPLY:
                    if fields["role"] == "model":  # Gemini wants the two sides to take turns.
                        self._must_alternate = True
                    if "thinking_blocks" in fields or (parts and parts.may_think):
                        self.thoughts.append(index)
                elif kind != USER and (kind == ITEM or fields.get("role") == "developer"):
                    self._may_be_claudes = False
            except (AttributeError, TypeError, RecursionError) as error:
                raise TypeError(f"messages[{index}] cannot be read: {error}") from None
            costs[turn] += tokens if count_tokens is None else _checked(count_tokens(message), index)
        return costs[: turn + 1]

    def settle(self, preferred: int | None, budget: float, keeps_first_reply: bool) -> bytearray:
        """Join the turns that cannot part, and give each turn's claim to stay. `preferred` is a message."""
        kinds = self._kinds
        claims = kinds.translate(_IF_SYSTEM)
        last_request, last_reply = kinds.rfind(USER), kinds.rfind(REPLY)
        task, first_reply = kinds.find(USER), kinds.find(REPLY)
        # Examples or context can come first, and then the task is the last thing said before the first reply.
        after_examples = kinds.rfind(USER, 0, max(0, first_reply))
        wanted = last_request, last_reply, -1 if preferred is None else self.turns[preferred]
        needed = task, after_examples, max(last_request, last_reply), *self._in_force.values()
        if keeps_first_reply:
            needed += (first_reply,)
        for claim, turns in (PREFERRED, wanted), (KEPT, needed):
            for turn in turns:
                if turn >= 0 and claims[turn] < claim:
                    claims[turn] = claim
        if self._must_alternate:
            for turn in range(1, len(kinds)):
                if kinds[turn] == USER and kinds[turn - 1] == REPLY:
                    self._ties.setdefault(turn, turn - 1)
        if self._may_be_claudes and 0 <= task < kinds.rfind(SYSTEM):
            ties, stricter = self._around_late_system_messages(task, claims)
            # Plain strings may as well be for a provider without this rule, so it must not refuse them.
            if self._is_claudes or cost_of_kept(*self._joined(ties, stricter)[1:]) <= budget:
                self._ties, claims = ties, stricter
        if self._ties:
            joined, self.costs, claims = self._joined(self._ties, claims)
            self.layout[::2] = [joined[turn] for turn in self.layout[::2]]
            self.turns = [joined[turn] for turn in self.turns]
        return claims

    def _around_late_system_messages(self, task: int, claims: bytearray) -> tuple[dict[int, int], bytearray]:
        """Claude takes them only between a request and a reply. Gives ties and claims that keep them so."""
        kinds, last_kinds, ties = self._kinds, self._last_kinds, dict(self._ties)
        first, last = kinds.find(SYSTEM, task), kinds.rfind(SYSTEM)
        neighbours = pairwise(zip(kinds[task:], last_kinds[task : len(kinds)], strict=True))
        if any((end, kind) in ((REPLY, SYSTEM), (SYSTEM, USER)) for (_, end), (kind, _) in neighbours):
            return ties, claims  # Claude would refuse the history as it is, so it is for another provider.
        # Once one reply stays after the last of them, any request can follow.
        replies = [turn for turn in range(last, len(kinds)) if kinds[turn] == REPLY]
        opening = min(replies, key=lambda turn: (claims[turn] != KEPT, self.costs[turn]), default=last)
        claims = claims.copy()
        claims[opening] = KEPT
        for turn in range(task + 1, opening):
            is_unanswered = turn < last and last_kinds[turn - 1] == REPLY
            if is_unanswered or (turn > first and kinds[turn] == USER):
                ties.setdefault(turn, turn - 1)
        return ties, claims

    def _add_parts(self, turn: int, message: Message, parts: _Parts) -> int:
        """Take in a message of any shape, and give the tokens of its calls and media."""
        tokens = sum([self._write(turn, source, value) for source, value in parts.written if value])
        tokens += self._add_calls(turn, parts.calls)
        for block in parts.others:
            self._link(turn, block)
        for call_id, value in map(read_result, parts.results):
            self._answer(turn, call_id)
            tokens += self._write(turn, FROM_TOOL, value) if value else 0
        content = message.get("content")
        if (
            parts.kind == REPLY
            and content
            and isinstance(content, SEQUENCES)
            and isinstance(content[0], dict)
        ):
            self._is_claudes = True
            self._must_alternate |= "type" not in content[0]  # Bedrock's, which has Gemini's rule.
        return tokens

    def _link(self, turn: int, block: Block) -> None:
        """Whatever a block's type, tie it to the blocks whose ids it names, and note if it lasts."""
        for named in named_ids(block):
            self._answer(turn, named)
        for own in filter(None, map(block.get, OWN_ID_KEYS)):
            self._asked[own] = turn
        if block.get("async") or block.get("async_"):  # Its result may be yet to come.
            self._in_force[block.get("call_id")] = turn
        elif (block_type := block.get("type")) in ("compaction", "configuration_update"):
            # Each field holds until a later block has it. A compaction that failed has no summary.
            self._in_force |= {(block_type, key): turn for key, value in block.items() if value}

    def _add_calls(self, turn: int, calls: Iterable[Any]) -> int:
        tokens = 0
        for call in calls:
            call_id, _, arguments = read_call(call if type(call) is dict else fields_of(call))
            # LangChain repeats Anthropic's blocks under `tool_calls`.
            if call_id is None or self._asked.get(call_id) != turn:
                self._asked[call_id] = turn
                tokens += CALL_TOKENS + self._write(turn, FROM_CALL, arguments or "")
        return tokens

    def _answer(self, turn: int, call_id: Any) -> None:
        if self._in_force:
            self._in_force.pop(call_id, None)
        if call_id is not None and (asked := self._asked.get(call_id, turn)) < self._ties.get(turn, turn):
            self._ties[turn] = asked

    def _write(self, turn: int, source: int, value: Any) -> int:
        """Take in a text or any other value, and give the tokens of its media."""
        media = 0
        if not isinstance(value, str):
            blocks = value if isinstance(value, SEQUENCES) else (value,)
            media = sum(media_of(block) is not None for block in blocks)
            value = _as_text(value) or ""
        self._texts.append(value)
        self.layout += turn, source
        return media * MEDIUM_TOKENS

    def _joined(self, ties: dict[int, int], claims: bytearray) -> tuple[list[int], list[int], bytearray]:
        """All between two tied turns becomes one. Gives the turns' new numbers, costs and claims."""
        opens, earliest = [False] * len(claims), len(claims)
        for turn in reversed(range(len(opens))):
            earliest = min(earliest, ties.get(turn, turn))
            opens[turn] = earliest == turn
        joined = [count - 1 for count in accumulate(opens)]
        strongest, costs = bytearray(sum(opens)), [0] * sum(opens)
        for turn, claim, cost in zip(joined, claims, self.costs, strict=True):
            strongest[turn] = max(strongest[turn], claim)
            costs[turn] += cost
        return joined, costs, strongest


def cost_of_kept(costs: list[int], claims: bytearray) -> int:
    return sum(compress(costs, claims.translate(_IS_KEPT)))


def _checked(tokens: Any, index: int) -> int:
    if not (hasattr(tokens, "__float__") and 0 <= tokens <= _MAX_COUNT):
        raise ValueError(
            f"count_tokens must give a number from 0 to 10**12, and did not for messages[{index}]"
        )
    return -int(-tokens // 1)
