"""Plain lists of OpenAI's or Anthropic's messages.

A conversation is an array, or an object with `messages`. A file has one, an array of them, or one on each
line. Or else it is one conversation, with a message on each line.

Each user message begins a run, unless it opens as a tool's result does, such as with `Observation:`. Tokens
come from a reply's `usage`, if it has one.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from steadyspan.inputs import format
from steadyspan.inputs.format import BadRecord, Part
from steadyspan.inputs.raw import BadRequest
from steadyspan.inputs.transcripts.reading import elements, has_keys, key_of, one_of
from steadyspan.inputs.transcripts.session import Session
from steadyspan.inputs.transcripts.source import Kind, Source
from steadyspan.inputs.transcripts.vendors import Item, result_text, take_item, take_output, take_results

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_MAX_REMEMBERED = 250_000  # Conversations of one file, at about 80 bytes each.


class _Function(Struct):
    name: str | None = None
    arguments: Any = None
    input: Any = None


class _Call(Struct):
    id: str | None = None
    function: _Function | None = None
    custom: _Function | None = None


class _Message(Item):
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None
    reasoning_content: str | None = None


class _Result(Struct):
    """A message in the role of a tool, whose content people also store as any JSON."""

    role: str | None = None
    content: Any = None
    tool_call_id: str | None = None
    is_error: bool | None = None


class _Conversation(Struct):
    messages: list[Raw] | None = None  # An object without them is itself a message.
    model: Any = None


_decode_value = msgspec.json.Decoder(_Conversation | list[Raw]).decode
_decode_message = msgspec.json.Decoder(_Message, strict=False).decode
_decode_result = msgspec.json.Decoder(_Result, strict=False).decode


def _conversation(text: bytes) -> _Conversation | Raw:
    """Or the text itself, if it is one message."""
    if isinstance(value := _decode_value(text), list):
        return _Conversation(value)
    return Raw(text) if value.messages is None else value


def _is_own(found: _Conversation | Raw) -> bool:
    """A lone message has a role, unless it is an item of the Responses API."""
    return not isinstance(found, Raw) or has_keys(bytes(found), b"role")


def _decode(text: bytes) -> _Message | _Result:
    result = _decode_result(text)
    role = result.role and one_of(result.role, "role", _ROLES)
    if role in ("tool", "function"):
        return result
    message = _decode_message(text)
    message.role = role
    return message


class _Reader:
    def __init__(self, key: str, model: str | None) -> None:
        self.session = Session("agent")
        self.session.main.model = model
        self._key, self._count = key, 0

    def take(self, message: _Message | _Result) -> None:
        self._count += 1
        agent, key = self.session.main, f"{self._key} {self._count}"
        if isinstance(message, _Result):
            agent.answer(message.tool_call_id, 0, result_text(message.content), bool(message.is_error))
        elif message.is_from_model:
            # The Responses API lists a reply's reasoning, text and calls apart, in that order.
            last = None if agent.has_news else agent.turn
            goes_on = last and not (message.role and (last.texts or last.calls))
            turn = agent.reply(last.key if last and goes_on else key, 0)
            turn.thoughts.append(message.reasoning_content or "")
            take_item(agent, turn, message)
            for call in message.tool_calls or [_Call(None, message.function_call)]:
                if function := call.function or call.custom:
                    agent.call(call.id, function.name, function.arguments or function.input)
        elif message.is_result:
            take_output(agent, 0, message)
        elif message.role == "user":
            has_results = take_results(agent, 0, message)
            agent.hear(key, 0, message.text(), can_request=not has_results)


def _conversations(source: Source) -> Iterator[tuple[int, _Conversation] | BadRecord]:
    """Each with the line on which its document begins."""
    loose: list[Raw] = []
    size = 0
    for document in source.documents(_conversation, "a list of messages", _is_own):
        if isinstance(document, BadRecord):
            yield document
            continue
        line, found = document
        if isinstance(found, Raw):
            loose.append(found)
            if (size := size + len(found)) > format.MAX_RECORD_BYTES:
                raise BadRequest(format.too_large())
        elif found.messages and _is_conversation(bytes(found.messages[0])):
            for inner in elements(line, found.messages, _conversation, "conversation"):
                if not isinstance(inner, Raw):
                    yield inner if isinstance(inner, BadRecord) else (line, inner)
        else:
            yield line, found
    if loose:
        yield 1, _Conversation(loose)


def _is_conversation(text: bytes) -> bool:
    return text.startswith(b"[") or has_keys(text, b"messages")


def _read(file: Path, source: Source) -> Iterator[Part]:
    seen = Counter[int]()
    for place, found in enumerate(_conversations(source)):
        if isinstance(found, BadRecord):
            yield found
            continue
        line, messages, model = found[0], found[1].messages or [], found[1].model
        # Messages have no ids. Those of a file that are alike are numbered, so another export's match them.
        key, number = key_of(messages), place
        if len(seen) < _MAX_REMEMBERED:
            number = seen[hash(key)]
            seen[hash(key)] += 1
        reader = _Reader(f"{number} {key}", model if isinstance(model, str) else None)
        session = reader.session
        yield from session.finish(session.play(elements(line, messages, _decode, "message"), reader.take))


def _recognises(head: bytes) -> bool:
    if b'"role"' not in head or b'"content"' not in head:
        return False
    return has_keys(head, b"messages") or has_keys(head, b"role", b"content")


KIND = Kind("OpenAI or Anthropic messages", _recognises, _read)
