"""Plain lists of OpenAI's or Anthropic's messages.

A conversation is an array, or an object with `messages`. A file has one, an array of them, or one on each
line. Or else it is one conversation, with a message on each line.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from steadyspan.inputs import format
from steadyspan.inputs.compression import Stream
from steadyspan.inputs.format import BadRecord, Format, Part
from steadyspan.inputs.raw import BadRequest
from steadyspan.inputs.transcripts.reading import documents, elements, has_keys, key_of
from steadyspan.inputs.transcripts.session import Session
from steadyspan.inputs.transcripts.vendors import Item, result_text, take_item, take_output, take_results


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


class _Object(Struct):
    messages: list[Raw] | None = None
    model: Any = None


class _Conversation(NamedTuple):
    messages: list[Raw]
    model: str | None = None


_decode_value = msgspec.json.Decoder(_Object | list[Raw]).decode
_decode_message = msgspec.json.Decoder(_Message, strict=False).decode
_decode_result = msgspec.json.Decoder(_Result, strict=False).decode


def _decode(text: bytes) -> _Message | _Result:
    result = _decode_result(text)
    return result if result.role in ("tool", "function") else _decode_message(text)


def _conversations(text: bytes) -> list[_Conversation] | Raw:
    """Those in a document, or the document itself if it is a message."""
    value = _decode_value(text)
    if isinstance(value, _Object):
        model = value.model if isinstance(value.model, str) else None
        return Raw(text) if value.messages is None else [_Conversation(value.messages, model)]
    first = bytes(value[0]) if value else b""
    if not first.startswith(b"[") and not has_keys(first, b"messages"):
        return [_Conversation(value)]
    found = (_conversations(bytes(element)) for element in value)
    return [conversation for some in found if isinstance(some, list) for conversation in some]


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


def _play(line: int, place: int, conversation: _Conversation) -> Iterator[Part]:
    """Messages have no ids. Two conversations in a file that are alike differ in their `place`."""
    reader = _Reader(f"{place} {key_of(conversation.messages)}", conversation.model)
    messages = elements(line, conversation.messages, _decode, "message")
    return reader.session.finish(reader.session.play(messages, reader.take))


def _read(file: Path, stream: Stream) -> Iterator[Part]:
    loose: list[Raw] = []
    place = size = 0
    for document in documents(stream, _conversations, "a list of messages"):
        if isinstance(document, BadRecord):
            yield document
        elif isinstance(found := document[1], Raw):
            loose.append(found)
            if (size := size + len(found)) > format.MAX_RECORD_BYTES:
                raise BadRequest(format.too_large())
        else:
            for conversation in found:
                yield from _play(document[0], place := place + 1, conversation)
    if loose:
        yield from _play(1, 1, _Conversation(loose))


def _recognises(head: bytes) -> bool:
    if b'"role"' not in head or b'"content"' not in head:
        return False
    return has_keys(head, b"messages") or has_keys(head, b"role", b"content")


FORMAT = Format("OpenAI or Anthropic messages", _recognises, _read)
