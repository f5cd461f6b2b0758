"""Checks the guard's arguments, and has the span reader read them as a span in the standard conventions."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Final

from steadyspan.dialects.dialect import MAX_TOKENS, token_count
from steadyspan.dialects.history import Message
from steadyspan.dialects.messages import Tail
from steadyspan.dialects.names import short_name
from steadyspan.dialects.nesting import shallow_value
from steadyspan.dialects.payload import SEQUENCES, Payloads
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import Step
from steadyspan.guard.messages import fields_of, plain
from steadyspan.inputs.raw import Events, RawSpan
from steadyspan.settings import Settings

Failure = bool | str | BaseException | None
Content = str | Sequence[Any]

MAX_SECONDS: Final = 1e11  # Today's time in milliseconds is above this.


class _Skimming(Payloads):
    """For finding where the reader will stop, which does not depend on what the texts say."""

    digest = staticmethod(lambda text: b"")

    def media_word(self, media: str | bytes) -> None:
        return None


_SKIMMING: Final = _Skimming((), ())


def model_step(
    reader: Reader,
    prompt: list[Message] | None,
    text: Content | None,
    finish_reason: str | None,
    error: Failure,
    compacted: bool,
) -> Step:
    """A model call, as yet without its model and its tokens."""
    values: dict[str, Any] = {}
    if prompt:
        values["gen_ai.input.messages"] = prompt
    if text is not None:
        values["gen_ai.output.messages"] = [message("assistant", text)]
    if finish_reason is not None:
        values["gen_ai.response.finish_reasons"] = (_checked_text("finish_reason", finish_reason),)
    if compacted:
        values["gen_ai.conversation.compacted"] = True
    return _read(reader, "chat", values, error)


def checked_count(what: str, count: Any) -> int:
    if type(count) is int and 0 <= count <= MAX_TOKENS:
        return count
    if not (count is None or hasattr(count, "__float__") or isinstance(count, str)):
        raise _wrong(what, "a number", count)
    return token_count(count)


def tool_step(reader: Reader, name: str, arguments: Any, result: Any, error: Failure) -> Step:
    values = {
        "gen_ai.tool.name": _checked_text("the tool's name", name),
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": result if type(result) is str else _dumped(shallow_value(result)),
    }
    return _read(reader, "execute_tool", values, error)


def message(role: str, text: Content) -> Message:
    if isinstance(text, str):
        return {"role": role, "content": text}
    if not isinstance(text, SEQUENCES):
        raise _wrong("text", "a string or a list of content blocks", text)
    return plain({"role": role, "content": text})


def newest(messages: Sequence[Any]) -> list[Message]:
    """As much of a prompt as the reader will ask for, so that a turn costs the same early and late."""
    if not isinstance(messages, SEQUENCES):
        raise _wrong("messages", "a list of messages", messages)
    newest_first: list[Message] = []

    def noted(message: Any) -> Message:
        newest_first.append(plain(message))
        return newest_first[-1]

    with suppress(AttributeError):  # A block of the wrong shape costs the prompt, as it does on a span.
        Tail(map(noted, reversed(messages)), _SKIMMING)
    return newest_first[::-1]


def checked_name(what: str, name: Any) -> str | None:
    return short_name(_checked_text(what, name))


def _checked_text(what: str, text: Any) -> str:
    if not isinstance(text, str):
        raise _wrong(what, "a string", text)
    return text


def checked_ns(what: str, seconds: Any) -> int:
    if not hasattr(seconds, "__float__"):
        raise _wrong(what, "a number of seconds", seconds)
    if not 0 <= seconds < MAX_SECONDS:
        raise ValueError(f"{what} must be in seconds, from 0 to {MAX_SECONDS:.0e}, not {seconds}")
    return round(float(seconds) * 1e9)


def _dumped(result: Any) -> Any:
    """An MCP result or a LangChain message is an object, and its error flag is one of its fields."""
    if not hasattr(result, "model_dump"):
        return result
    aliases = {name: field.alias for name, field in getattr(type(result), "model_fields", {}).items()}
    return {aliases.get(name) or name: value for name, value in fields_of(result).items()}


def _failure(error: Failure) -> tuple[Events, str | None]:
    """The events and the status message of a span that ended so."""
    if isinstance(error, BaseException):
        kind = type(error).__name__
        return [("exception", {"exception.type": kind, "exception.message": str(shallow_value(error))})], kind
    if not isinstance(error, int | str):
        raise _wrong("error", "True, a message or an exception", error)
    return (), (error if isinstance(error, str) else "") if error else None


def _wrong(what: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{what} must be {wanted}, not {type(value).__name__}")


def _read(reader: Reader, operation: str, values: dict[str, Any], error: Failure) -> Step:
    values["gen_ai.operation.name"] = operation
    step = reader.read(RawSpan(operation, "", values, *(() if error is None else _failure(error))))
    assert step is not None
    return step


@lru_cache(16)
def standard(outcomes: tuple[str, ...]) -> Reader:
    """A reader with the user's outcome tables. Their dialects are for spans, and have no part here."""
    return Reader(Settings(outcomes=outcomes))
