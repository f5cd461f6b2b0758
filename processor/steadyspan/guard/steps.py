"""Checks the guard's arguments, and has the span reader read them as a span in the standard conventions."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Final

from steadyspan.dialects.dialect import token_count
from steadyspan.dialects.history import Message
from steadyspan.dialects.messages import ASSISTANT_ROLES, role_of
from steadyspan.dialects.nesting import shallow_value
from steadyspan.dialects.payload import SEQUENCES
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import MODEL, Step
from steadyspan.guard.messages import plain
from steadyspan.inputs.raw import Events, RawSpan
from steadyspan.settings import Settings

Failure = bool | str | BaseException | None
Content = str | Sequence[Any]

MAX_SECONDS: Final = 1e11  # Today's time in milliseconds is above this.


def model_step(
    reader: Reader,
    prompt: list[Message],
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
        values["gen_ai.response.finish_reasons"] = (checked_name("finish_reason", finish_reason),)
    if compacted:
        values["gen_ai.conversation.compacted"] = True
    return _read(reader, "chat", values, error) if values or error is not None else Step(MODEL)


def checked_count(what: str, count: Any) -> int:
    if not (type(count) is int or count is None or hasattr(count, "__float__") or isinstance(count, str)):
        raise _wrong(what, "a number", count)
    return token_count(count)


def tool_step(reader: Reader, name: str, arguments: Any, result: Any, error: Failure) -> Step:
    values = {
        "gen_ai.tool.name": checked_name("the tool's name", name),
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": _dumped(shallow_value(result)),
    }
    return _read(reader, "execute_tool", values, error)


def message(role: str, text: Content) -> Message:
    if isinstance(text, str):
        return {"role": role, "content": text}
    if not isinstance(text, SEQUENCES):
        raise _wrong("text", "a string or a list of content blocks", text)
    return plain({"role": role, "content": text})


def newest(messages: Sequence[Any]) -> list[Message]:
    """The model's last reply and all that follows it, which is all of a prompt that can be new."""
    if not isinstance(messages, SEQUENCES):
        raise _wrong("messages", "a list of messages", messages)
    return list(_back_to_last_reply(messages))[::-1]


def _back_to_last_reply(messages: Sequence[Any]) -> Iterator[Message]:
    in_reply = False
    for found in map(plain, reversed(messages)):
        was_in_reply, in_reply = in_reply, role_of(found) in ASSISTANT_ROLES
        if was_in_reply and not in_reply:
            return
        yield found
        if in_reply and found.get("role"):  # Only a reply in separate items goes back further.
            return


def checked_name(what: str, name: Any) -> str:
    if not isinstance(name, str):
        raise _wrong(what, "a string", name)
    return name


def checked_seconds(what: str, seconds: Any) -> float:
    if not hasattr(seconds, "__float__"):
        raise _wrong(what, "a number of seconds", seconds)
    if not 0 <= seconds < MAX_SECONDS:
        raise ValueError(f"{what} must be in seconds, from 0 to {MAX_SECONDS:.0e}, not {seconds}")
    return float(seconds)


def _dumped(result: Any) -> Any:
    """An MCP result or a LangChain message is an object, and its error flag is one of its fields."""
    return result.model_dump(by_alias=True, exclude_none=True) if hasattr(result, "model_dump") else result


def _failure(error: Failure) -> tuple[Events, str | None]:
    """The events and the status message of a span that ended so."""
    if isinstance(error, BaseException):
        kind = type(error).__name__
        return [("exception", {"exception.type": kind, "exception.message": str(shallow_value(error))})], kind
    if error is not None and not isinstance(error, int | str):
        raise _wrong("error", "True, a message or an exception", error)
    return (), (error if isinstance(error, str) else "") if error else None


def _wrong(what: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{what} must be {wanted}, not {type(value).__name__}")


def _read(reader: Reader, operation: str, values: dict[str, Any], error: Failure) -> Step:
    values["gen_ai.operation.name"] = operation
    step = reader.read(RawSpan(operation, "", values, *_failure(error)))
    assert step is not None
    return step


@lru_cache(16)
def standard(outcomes: tuple[str, ...]) -> Reader:
    """A reader with the user's outcome tables. Their dialects are for spans, and have no part here."""
    return Reader(Settings(outcomes=outcomes))
