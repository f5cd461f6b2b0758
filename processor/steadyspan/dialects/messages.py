"""Finds what is new in a model call's messages, whichever vendor's shape they have."""

from collections.abc import Iterable, Iterator
from typing import Any

from steadyspan.dialects.history import Message
from steadyspan.dialects.payload import SEQUENCES, Payloads, media_of
from steadyspan.kernels.text import Digest

ASSISTANT_ROLES = frozenset({"assistant", "model", "ai", "tool-call"})
USER_ROLES = frozenset({"user", "human"})
TOOL_ROLES = frozenset({"tool", "function", "tool-response"})

TEXT_TYPES = frozenset({"text", "reasoning", "thinking", "input_text", "output_text", "refusal"})
CALL_TYPES = frozenset({"tool_call", "tool-call", "tool_use", "function_call"})
RESULT_TYPES = frozenset({"tool_call_response", "tool-result", "tool_result", "function_call_output"})
# Gemini and Bedrock name a block by its one key.
_KEYED_TYPES = {
    "text": "text",
    "function_call": "tool_call",
    "toolUse": "tool_call",
    "function_response": "tool_call_response",
    "toolResult": "tool_call_response",
}
ID_KEYS = ("call_id", "id", "toolCallId", "toolUseId", "tool_use_id")
NAME_KEYS = ("name", "toolName")
ARGUMENT_KEYS = ("arguments", "args", "input")
RESULT_KEYS = ("response", "result", "output", "content")
TEXT_KEYS = ("content", "text", "thinking", "refusal")


class Tail:
    """The input after the model's last turn, and the tool calls of that turn."""

    __slots__ = ("calls", "compacted", "follow_up", "found", "note", "results", "user_input")

    def __init__(self, newest_first: Iterable[Message], payloads: Payloads) -> None:
        self.found = self.follow_up = self.compacted = False
        self.calls: list[dict[str, Any]] = []
        self.results: list[dict[str, Any]] = []
        texts: list[str | None] = []
        for message in newest_first:
            self.found = True
            role = role_of(message)
            if role in ASSISTANT_ROLES:
                self.follow_up = True
                self.calls[:0] = calls_of(message)
                # One turn can be several messages, each with one of its calls.
                if len(self.calls) >= len(self.results):
                    break
            elif self.follow_up:
                break
            else:
                texts[:0] = self._take(message, role, payloads)
        self.user_input = _joined(texts, payloads) if texts else None
        self.note = texts[0] if texts and self.follow_up else None  # The first answer to the last reply.

    def exchanges(self) -> Iterator[tuple[Any, Any, Any, bool]]:
        """Name, arguments, result and error mark of each tool call that was answered."""
        by_id = {first_of(call, ID_KEYS): call for call in self.calls}
        for index, result in enumerate(self.results):
            if (call_id := first_of(result, ID_KEYS)) is not None:
                call = by_id.get(call_id, {})
            else:
                call = self.calls[index] if len(self.calls) == len(self.results) else {}
            function = call.get("function") or call
            yield (
                first_of(function, NAME_KEYS) or first_of(result, NAME_KEYS),
                first_of(function, ARGUMENT_KEYS),
                first_of(result, RESULT_KEYS),
                result.get("status") == "error" or result.get("is_error") is True,
            )

    def _take(self, message: Message, role: Any, payloads: Payloads) -> list[str | None]:
        """Keep a message's tool results, and return what a user says in it."""
        texts: list[str | None] = []
        results = []
        for kind, part in parts_of(message):
            if kind in RESULT_TYPES:
                results.append(part)
            elif kind == "compaction":
                self.compacted = True
            elif role in USER_ROLES:
                texts += _spoken(kind, part, payloads)
        if role in TOOL_ROLES and not results:
            results = [
                {"id": message.get("tool_call_id"), "content": first_of(message, ("parts", "content"))}
            ]
        self.results[:0] = results
        return texts


def reply(newest_first: Iterable[Message], payloads: Payloads) -> tuple[Digest | None, bool, Any]:
    """The digest of what the model said, whether it compacted the history, and why it stopped."""
    texts: list[str | None] = []
    found, compacted, finish_reason = False, False, None
    for message in newest_first:
        found = found or "role" in message or "parts" in message or "content" in message
        finish_reason = finish_reason or message.get("finish_reason")
        spoken: list[str | None] = []
        for kind, part in parts_of(message):
            if kind == "compaction":
                compacted = True
            elif kind not in CALL_TYPES:
                spoken += _spoken(kind, part, payloads)
        texts = spoken + texts
    return _joined(texts, payloads) if found else None, compacted, finish_reason


def role_of(message: Message) -> Any:
    """Items of the Responses API that belong to the model's turn have a type and no role."""
    if role := message.get("role"):
        return role
    return "assistant" if message.get("type") in ("function_call", "reasoning") else None


def parts_of(message: Message) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each block of a message, with its type."""
    parts = message.get("parts") or message.get("content")
    if isinstance(parts, str):
        yield "text", {"content": parts}
    elif isinstance(parts, SEQUENCES):
        for part in parts:
            if isinstance(part, str):
                yield "text", {"content": part}
            elif kind := part.get("type"):
                yield kind, part
            elif key := next((key for key in _KEYED_TYPES if part.get(key) is not None), None):
                yield _KEYED_TYPES[key], part if key == "text" else part[key]
            else:
                yield None, part
    elif "role" not in message:
        yield message.get("type"), message


def calls_of(message: Message) -> list[dict[str, Any]]:
    """The tool calls that a message makes."""
    return [
        *(message.get("tool_calls") or ()),
        *(part for kind, part in parts_of(message) if kind in CALL_TYPES),
    ]


def _spoken(kind: Any, part: dict[str, Any], payloads: Payloads) -> tuple[str | None, ...]:
    """A block's text or its medium's word, None if that was withheld, and nothing for other blocks."""
    if kind in TEXT_TYPES:
        text = first_of(part, TEXT_KEYS)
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
