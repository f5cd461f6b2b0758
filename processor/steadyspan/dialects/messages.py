"""What a message means, whichever vendor's shape it has, and what is new in a model call's messages."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Final, TypeAlias, TypeVar

from steadyspan.dialects.history import Message
from steadyspan.dialects.nudges import is_nudge
from steadyspan.dialects.payload import SEQUENCES, Payloads, media_of
from steadyspan.kernels.text import Digest

Block: TypeAlias = dict[str, Any]
Exchange: TypeAlias = tuple[Any, Any, Any, Any, bool]  # A call's id, name, arguments, result and error flag.
_Call = TypeVar("_Call")

# Kinds of message. An item has no role: it is a part of a reply that the Responses API lists on its own.
SYSTEM, USER, REPLY, ITEM, RESULT, OTHER = range(6)
KINDS: Final[dict[Any, int]] = {
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("user", "human"), USER),
    **dict.fromkeys(("assistant", "model", "ai", "tool-call"), REPLY),
    **dict.fromkeys(("tool", "function", "tool-response"), RESULT),
}

TEXT_TYPES = frozenset({"text", "reasoning", "thinking", "input_text", "output_text", "refusal"})
_CALL_TYPES = frozenset({"tool_call", "tool-call", "tool_use", "function_call"})
_RESULT_TYPES = frozenset({"tool_call_response", "tool-result", "tool_result", "function_call_output"})
# Gemini and Bedrock name a block by its one key.
_KEYED_TYPES = {
    "text": "text",
    "function_call": "tool_call",
    "functionCall": "tool_call",
    "toolUse": "tool_call",
    "function_response": "tool_call_response",
    "functionResponse": "tool_call_response",
    "toolResult": "tool_call_response",
}
OWN_ID_KEYS = ("call_id", "id")
_ID_KEYS = (*OWN_ID_KEYS, "toolCallId", "toolUseId", "tool_use_id")
_NAME_KEYS = ("name", "toolName")
_ARGUMENT_KEYS = ("arguments", "args", "input")
_RESULT_KEYS = ("response", "result", "output", "content")
_TEXT_KEYS = ("content", "text", "thinking", "refusal")


def read_message(message: Message) -> tuple[int, list[tuple[Any, Block]], list[Block], list[Block]]:
    """A message's kind, its other blocks with their types, its tool calls and its tool results."""
    kind = KINDS.get(role, OTHER) if (role := message.get("role")) else ITEM
    parts = message.get("parts") or message.get("content")
    blocks: list[tuple[Any, Block]] = []
    calls = listed_calls(message) if "tool_calls" in message or "function_call" in message else []
    results = []
    if isinstance(parts, str):
        blocks.append(("text", {"content": parts}))
    else:
        for part in parts if isinstance(parts, SEQUENCES) else () if "role" in message else (message,):
            if isinstance(part, str):
                part = {"type": "text", "content": part}
            block_type = part.get("type")
            if not block_type:
                for key in _KEYED_TYPES:
                    if (inner := part.get(key)) is not None:
                        block_type, part = _KEYED_TYPES[key], part if key == "text" else inner
                        break
            if block_type in _CALL_TYPES:
                calls.append(part)
            elif block_type in _RESULT_TYPES:
                results.append(part)
            else:
                blocks.append((block_type, part))
    if kind == RESULT and not results:
        result = {"id": message.get("tool_call_id"), "content": first_of(message, ("parts", "content"))}
        return kind, [], calls, [result]
    return kind, blocks, calls, results


def listed_calls(message: Message) -> list[Block]:
    """The tool calls that a message lists beside its content."""
    calls = [*(message.get("tool_calls") or ())]
    return calls or ([legacy] if (legacy := message.get("function_call")) else [])


def read_call(call: Block) -> tuple[Any, Any, Any]:
    """A tool call's id, name and arguments."""
    function = call.get("function") or call.get("custom") or call
    return first_of(call, _ID_KEYS), first_of(function, _NAME_KEYS), first_of(function, _ARGUMENT_KEYS)


def read_result(result: Block) -> tuple[Any, Any]:
    """The id of the call that a result answers, and its content."""
    return first_of(result, _ID_KEYS), first_of(result, _RESULT_KEYS) or result.get("tools")


def text_of(block: Block) -> Any:
    """The text of a block of one of the `TEXT_TYPES`."""
    return first_of(block, _TEXT_KEYS) or block.get("summary")


def unwrapped(block: Block) -> Block:
    """LangChain wraps the blocks that it does not know."""
    inner = block.get("value")
    return inner if block.get("type") == "non_standard" and isinstance(inner, dict) else block


def named_ids(block: Block) -> Iterator[str]:
    """Such as a `tool_use_id`, an `approval_request_id`, or the id of the program that made a call."""
    extras = block.get("extras")  # LangChain's place for a provider's own fields.
    for fields in block, block.get("caller"), extras, isinstance(extras, dict) and extras.get("caller"):
        for key, value in fields.items() if isinstance(fields, dict) else ():
            if key.endswith("_id") and key not in OWN_ID_KEYS and isinstance(value, str):
                yield value


class Tail:
    """The input after the model's last turn, and the tool calls of that turn. It reads no further back."""

    __slots__ = ("calls", "compacted", "follow_up", "found", "instructions", "note", "results", "user_input")

    def __init__(self, newest_first: Iterable[Message], payloads: Payloads) -> None:
        self.found = self.follow_up = self.compacted = False
        self.instructions: list[Any] = []
        self.calls: list[Block] = []
        self.results: list[Block] = []
        texts: list[str | None] = []
        for message in newest_first:
            self.found = True
            kind, blocks, calls, results = read_message(message)
            if kind == REPLY or (kind == ITEM and message.get("type") in ("function_call", "reasoning")):
                self.follow_up = True
                self.calls[:0] = calls
                # One turn can be several messages, each with one of its calls.
                if len(self.calls) >= len(self.results):
                    break
            elif self.follow_up:
                break
            else:
                self.results[:0] = results
                for block_type, block in blocks[::-1]:
                    if block_type == "compaction":
                        self.compacted = True
                    elif kind == USER and not is_nudge(text_of(block)):
                        texts[:0] = _texts(block_type, block, payloads)
                    elif kind == SYSTEM:
                        self.instructions.append(text_of(block))
        self.user_input = _joined(texts, payloads) if texts else None
        self.note = texts[0] if texts else None  # What the user input begins with.

    def exchanges(self) -> list[Exchange]:
        """Each tool call that was answered."""
        calls, call_ids, ids, exchanges = [], [], [], []
        for block in self.calls:
            calls.append(call := read_call(block))
            call_ids.append(call[0])
        for result in self.results:
            ids.append(first_of(result, _ID_KEYS))
        for index, found in enumerate(paired(ids, call_ids, calls)):
            result, (_, name, arguments) = self.results[index], found or (None, None, None)
            name = name or first_of(result, _NAME_KEYS)
            is_marked = result.get("status") == "error" or result.get("is_error") is True
            exchanges.append((ids[index], name, arguments, first_of(result, _RESULT_KEYS), is_marked))
        return exchanges


def paired(result_ids: list[Any], call_ids: list[Any], calls: Sequence[_Call]) -> Sequence[_Call | None]:
    """The call that each result answers: by id or else, as ids may be missing or of two kinds, by order."""
    if result_ids == call_ids:
        return calls
    by_id = dict(zip(call_ids, calls, strict=True))
    found = [by_id.get(call_id) if call_id else None for call_id in result_ids]
    return calls if len(calls) == len(found) and not any(found) else found


def reply(
    newest_first: Iterable[Message], payloads: Payloads
) -> tuple[Digest | None, bool, Any, list[Block]]:
    """The digest of the model's output, whether it compacted the history, why it stopped, and its calls."""
    texts: list[str | None] = []
    asked: list[Block] = []
    found, compacted, finish_reason = False, False, None
    for message in newest_first:
        found = found or "role" in message or "parts" in message or "content" in message
        finish_reason = finish_reason or message.get("finish_reason")
        _, blocks, calls, _ = read_message(message)
        asked[:0] = calls
        for block_type, block in blocks[::-1]:
            if block_type == "compaction":
                compacted = True
            else:
                texts[:0] = _texts(block_type, block, payloads)
    return _joined(texts, payloads) if found or asked else None, compacted, finish_reason, asked


def _texts(kind: Any, part: Block, payloads: Payloads) -> tuple[str | None, ...]:
    """A block's text or its medium's word, None if that was withheld, and nothing for other blocks."""
    if kind in TEXT_TYPES:
        text = first_of(part, _TEXT_KEYS)
        return (payloads.text(text) if isinstance(text, str) and not payloads.is_placeholder(text) else None,)
    return () if (media := media_of(part)) is None else (payloads.media_word(media),)


def _joined(texts: list[str | None], payloads: Payloads) -> Digest | None:
    """Unknown if something was withheld and nothing is left."""
    text = (texts[0] or "") if len(texts) == 1 else "\n".join(filter(None, texts))
    return payloads.digest(text) if text or None not in texts else None


def first_of(values: dict[str, Any], keys: tuple[str, ...]) -> Any:
    """The value at the first of these keys that has one."""
    for key in keys:
        if (value := values.get(key)) is not None:
            return value
    return None
