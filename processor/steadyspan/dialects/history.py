"""The ways in which a span stores messages. Each yields them newest first, and only as far as it is asked.

A model span repeats the whole history, so reading it all would make a run cost the square of its turns.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import count, islice
from typing import Any, TypeAlias

from msgspec import Struct

from steadyspan.dialects.payload import SEQUENCES, Parsed, parse, parse_once
from steadyspan.inputs.raw import Events

Message: TypeAlias = dict[str, Any]

EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("user", "assistant", "tool")}

_GUESSES = range(24)
_FIRST_REACH = 1 << 14  # Characters from the end. Most turns are shorter.
_ENDS = ("]", "}")


class _Mark(Struct, frozen=True):
    """A key and a value that show a message from which JSON text can be parsed."""

    key: str
    value: str
    quoted: str
    openings: tuple[str, str]  # What comes before `quoted`.


def _mark(key: str, value: str) -> _Mark:
    return _Mark(key, value, f'"{value}"', (f'"{key}":', f'"{key}": '))


# In the Responses API, calls and their results have no role. A call is no mark, as replies also nest them.
_TURNS = _mark("role", "assistant"), _mark("type", "function_call_output")
_GEMINI_TURNS = (_mark("role", "model"),)


def from_json(value: Any, path: str, parsed: Parsed) -> Iterator[Message]:
    """Messages in a list, or in JSON text. `path` leads from an enclosing object to the list."""
    seen = 0
    if isinstance(value, str):
        if value[-1:] not in _ENDS and value.rstrip()[-1:] not in _ENDS:
            return  # Cut short, so its last messages are not the newest.
        end = len(value)
        # Gemini calls the assistant "model". Its parts have no type.
        is_gemini = path == "contents" or value.startswith('[{"role":"user","parts":[{"text"')
        marks = _GEMINI_TURNS if is_gemini else _TURNS
        while found := _last_turn(value, end, marks, path != ""):
            end, messages = found
            seen += len(messages)
            yield from reversed(messages)
            if end == 1:
                return
    yield from islice(from_value(follow(parse_once(value, parsed), path)), seen, None)


def from_value(value: Any) -> Iterator[Message]:
    """A list of messages, or one message."""
    return reversed(value if isinstance(value, SEQUENCES) else [value] if isinstance(value, dict) else [])


def follow(value: Any, path: str) -> Any:
    """What lies at a dotted path of keys and list indexes, or None."""
    for step in path.split(".") if path else ():
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, SEQUENCES) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def _last_turn(
    text: str, end: int, marks: tuple[_Mark, ...], enclosed: bool
) -> tuple[int, list[Message]] | None:
    """Parse only from the last message with one of these marks up to `end`. Gives its offset too."""
    start, reach = end, _FIRST_REACH
    while start > 0:
        start, reach = end - reach if end > reach else 0, 4 * reach
        for mark in marks:
            at = end
            while (at := text.rfind(mark.quoted, start, at)) > 0:
                if text.endswith(mark.openings, 0, at):
                    return _messages_from(text, at, end, mark, enclosed)
    return None


def _messages_from(
    text: str, at: int, end: int, mark: _Mark, enclosed: bool
) -> tuple[int, list[Message]] | None:
    """The same, given that the mark is at `at`."""
    # Quotes inside strings are escaped, so `{` here nearly always opens an object. Which one is the
    # message's depends on the order of its keys; a wrong guess fails to parse or lacks the mark.
    for _ in _GUESSES:
        if (at := text.rfind('{"', 0, at)) < 0:
            return None
        if end < len(text):
            messages = parse(f"[{text[at:end].rstrip(', ')}]")
        else:
            messages = parse("[" + text[at:], enclosed)
        if messages and messages[0].get(mark.key) == mark.value:
            return at, messages
    return None


def from_flattened(attributes: Mapping[str, Any], template: str) -> Iterator[Message]:
    """Messages spread over keys such as `llm.input_messages.*.message.role`, where `*` counts up."""
    before, _, after = template.partition("*")
    first = 0
    if f"{before}0{after}.role" not in attributes:  # Older SDKs evict the first keys at the attribute limit.
        indexes = (key[len(before) :].partition(".")[0] for key in attributes if key.startswith(before))
        first = max((int(index) for index in indexes if index.isdecimal()), default=0)
    indexes_left = range(first, first + len(attributes))
    held = bisect_left(indexes_left, True, key=lambda index: f"{before}{index}{after}.role" not in attributes)
    for index in range(first + held - 1, -1, -1):
        stem = f"{before}{index}{after}."
        if (role := attributes.get(stem + "role")) is None:
            return
        yield {
            "role": role,
            "content": _flattened_parts(attributes, stem) or attributes.get(stem + "content"),
            "tool_call_id": attributes.get(stem + "tool_call_id"),
            "tool_calls": _flattened_calls(attributes, stem),
        }


def _flattened_parts(attributes: Mapping[str, Any], stem: str) -> list[dict[str, Any]]:
    parts = []
    for index in count():
        part = f"{stem}contents.{index}.message_content."
        if (text := attributes.get(part + "text")) is not None:
            parts.append({"type": "text", "text": text})
        elif (kind := attributes.get(part + "type")) is not None:
            parts.append({"type": kind, "modality": kind, "url": attributes.get(f"{part}{kind}.{kind}.url")})
        else:
            break
    return parts


def _flattened_calls(attributes: Mapping[str, Any], stem: str) -> list[dict[str, Any]]:
    calls = []
    for index in count():
        call = function = f"{stem}tool_calls.{index}."
        if call + "name" not in attributes:  # OpenInference nests deeper than OpenLLMetry.
            call, function = call + "tool_call.", call + "tool_call.function."
        if (name := attributes.get(function + "name")) is None:
            break
        arguments = attributes.get(function + "arguments")
        calls.append({"id": attributes.get(call + "id"), "name": name, "arguments": arguments})
    return calls


def from_events(events: Events) -> Iterator[Message]:
    """One span event a message, as in the conventions before version 1.37."""
    for name, attributes in reversed(events):
        if role := EVENT_ROLES.get(name):
            yield {
                "role": role,
                "content": blocks_or_text(attributes.get("content")),
                "tool_call_id": attributes.get("id"),
                "tool_calls": parse(attributes.get("tool_calls")),
            }


def blocks_or_text(content: Any) -> Any:
    """Content that may be prose or a JSON list of blocks. None if it is such a list, cut short."""
    return parse(content) if isinstance(content, str) and content.startswith('[{"') else content
