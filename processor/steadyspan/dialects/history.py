"""The ways in which a span stores messages. Each yields them newest first, and only as far as it is asked.

A model span repeats the whole history, so reading it all would make a run cost the square of its turns.
"""

import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import count, islice
from typing import Any, TypeAlias

from steadyspan.dialects.nesting import shallow_json
from steadyspan.dialects.payload import SEQUENCES, parse
from steadyspan.inputs.raw import Events
from steadyspan.interrupts import raise_if_interrupt

Message: TypeAlias = dict[str, Any]

EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("user", "assistant", "tool")}

_MAX_GUESSES = 24
_decode_prefix = json.JSONDecoder().raw_decode


def from_json(value: Any, path: str = "") -> Iterator[Message]:
    """Messages in a list, or in JSON text. `path` leads from an enclosing object to the list."""
    seen = 0
    if isinstance(value, str):
        if not value.rstrip().endswith(("]", "}")):
            return  # Cut short, so its last messages are not the newest.
        end = len(value)
        # Gemini calls the assistant "model". Its parts have no type.
        is_gemini = path == "contents" or value.startswith('[{"role":"user","parts":[{"text"')
        role = "model" if is_gemini else "assistant"
        while found := _last_turn(value, end, role, enclosed=bool(path)):
            end, messages = found
            seen += len(messages)
            yield from reversed(messages)
            if end == 1:
                return
    yield from islice(from_whole_json(value, path), seen, None)


def from_whole_json(value: Any, path: str) -> Iterator[Message]:
    """The same, parsed at once. That is quicker for a reply, all of which is new."""
    value = follow(parse(value), path) if path else parse(value)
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


def _last_turn(text: str, end: int, role: str, enclosed: bool) -> tuple[int, list[Message]] | None:
    """Parse only from the last message in this role up to `end`. Gives that message's offset too."""
    quoted, at = f'"{role}"', end
    while (at := text.rfind(quoted, 0, at)) > 0:
        if text.endswith(('"role":', '"role": '), 0, at):
            break
    else:
        return None
    # Quotes inside strings are escaped, so `{` here nearly always opens an object. Which one is the
    # message's depends on the order of its keys; a wrong guess fails to parse or has no role.
    for _ in range(_MAX_GUESSES):
        if (at := text.rfind('{"', 0, at)) < 0:
            return None
        if end < len(text):
            messages = parse(f"[{text[at:end].rstrip(', ')}]")
        elif enclosed:
            try:
                messages = _decode_prefix(shallow_json("[" + text[at:]))[0]
            except ValueError as error:
                raise_if_interrupt(error)
                continue
        else:
            messages = parse("[" + text[at:])
        if messages and messages[0].get("role") == role:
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
