"""Checks the guard's arguments, and has the span reader read them as a span in the standard conventions."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Final

from steadyspan.dialects.dialect import Dialect
from steadyspan.dialects.history import Events, Message
from steadyspan.dialects.messages import ASSISTANT_ROLES, role_of
from steadyspan.dialects.payload import SEQUENCES, Payloads
from steadyspan.dialects.step import Step
from steadyspan.dialects.table import built_in
from steadyspan.guard.messages import plain

Failure = bool | str | BaseException | None
Content = str | Sequence[Any]

MAX_SECONDS: Final = 1e11  # Today's time in milliseconds is above this.


def model_step(
    tokens: dict[str, Any],
    model: str | None,
    provider: str | None,
    prompt: list[Message],
    text: Content | None,
    finish_reason: str | None,
    error: Failure,
    compacted: bool,
) -> Step:
    """`tokens` goes by the guard's parameter names."""
    values: dict[str, Any] = {"gen_ai.operation.name": "chat"}
    for name, count in tokens.items():
        if count is not None:
            if not (hasattr(count, "__float__") or isinstance(count, str)):
                raise _wrong(name, "a number", count)
            values[_TOKEN_KEYS[name]] = count
    if model is not None:
        values["gen_ai.request.model"] = checked_name("model", model)
    if provider is not None:
        values["gen_ai.provider.name"] = checked_name("provider", provider)
    if prompt:
        values["gen_ai.input.messages"] = prompt
    if text is not None:
        values["gen_ai.output.messages"] = [message("assistant", text)]
    if finish_reason is not None:
        values["gen_ai.response.finish_reasons"] = (checked_name("finish_reason", finish_reason),)
    if compacted:
        values["gen_ai.conversation.compacted"] = True
    return standard().read("chat", values, *_failure(error))


_TOKEN_KEYS: Final = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cache_read_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_write.input_tokens",
}


def tool_step(name: str, arguments: Any, result: Any, error: Failure) -> Step:
    values = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": checked_name("the tool's name", name),
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": _dumped(result),
    }
    return standard().read("execute_tool", values, *_failure(error))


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
        return [("exception", {"exception.type": kind, "exception.message": str(error)})], kind
    if error is not None and not isinstance(error, int | str):
        raise _wrong("error", "True, a message or an exception", error)
    return (), (error if isinstance(error, str) else "") if error else None


def _wrong(what: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{what} must be {wanted}, not {type(value).__name__}")


@cache
def standard() -> Dialect:
    return Dialect(built_in()[0], Payloads)
