"""Reads the content in log records, by the tables in semconv/logs/, and frees it of its text."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from typing import Any, Final, Literal, TypeAlias

from msgspec import Struct, structs

from steadyspan.dialects.history import Message
from steadyspan.dialects.messages import REPLY, read_call, read_message, read_result
from steadyspan.dialects.names import function_name, short_name
from steadyspan.dialects.payload import MALFORMED, parse
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import MODEL, TOOL, Step
from steadyspan.dialects.table import parse_table, shipped_files
from steadyspan.inputs.raw import RawSpan
from steadyspan.inputs.raw_log import RawLog
from steadyspan.interrupts import raise_if_interrupt
from steadyspan.kernels.text import Digest, utf8

Join: TypeAlias = Literal["span", "call", "next_turn", "last_turn"]
Key: TypeAlias = tuple[Join, int | str]  # With a span's id, a call's id, or a time.

MAX_MESSAGES: Final = 256  # That are kept of one turn. Older ones are dropped.

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"


class Event(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One kind of log record."""

    name: str
    scope: str = ""  # What the name of its instrumentation scope starts with.
    unless: dict[str, str] = {}  # A record with one of these attributes' values adds nothing.
    joins: Join  # To its span: by span id, by call id, or by time to the next or last model call.
    call_id: str = ""  # The record's attribute with the call's id.
    conversation: tuple[str, ...] = ()  # Those that place a record which has no trace id.
    success: str = ""  # The one that is `false` if the call failed.
    text: str = ""  # The one with a prompt or a reply as plain text.
    attributes: dict[str, str] = {}  # By the standard attribute of a span that each stands for.
    role: Literal["system", "user", "assistant", "tool", "choice"] | None = None  # If it is one message.
    reply_role: str = ""  # Its word for "assistant", in messages that are compact JSON.
    withheld: tuple[str, ...] = ()  # Values that stand for text that was left out.


class Content(Struct, gc=False, array_like=True):
    """What log records add to one model or tool span. Like a step, it holds no text."""

    owner: bytes  # Its trace's id or, if it has none, `owner_of` its conversation.
    key: Key
    time_ns: int
    step: Step
    # For a model call whose messages come one by one, while more may follow: the tool calls to be answered.
    awaited: list[tuple[str | None, str | None, Digest | None]] | None = None
    amends: bool = False  # It takes the place of what earlier messages showed.


@cache
def events() -> dict[str, list[Event]]:
    """By name, and those for the narrowest scope first."""
    tables = (parse_table(file, list[Event], "log table", shipped=True) for file in shipped_files("logs"))
    found: dict[str, list[Event]] = {}
    for event in sorted(chain(*tables), key=lambda event: -len(event.scope)):
        found.setdefault(event.name, []).append(event)
    return found


def _event(log: RawLog) -> Event | None:
    for event in events()[log.event]:
        if log.scope.startswith(event.scope):
            return event
    return None


def _role(log: RawLog) -> str | None:
    return event.role if (event := _event(log)) else None


def owner_of(conversation: str) -> bytes:
    return b"conversation:" * 2 + utf8(conversation)  # Longer than any trace id.


def is_message(log: RawLog) -> bool:
    """Whether it must be read together with the other records of its span."""
    return _role(log) is not None


def add_newest(held: list[RawLog], log: RawLog) -> None:
    """Add a record to those of its span. Each call repeats the history, of which only the end is needed."""
    if held and _role(log) == "assistant" and _role(held[-1]) != "assistant":
        held.clear()
    held.append(log)
    del held[:-MAX_MESSAGES]


def by_span(logs: Iterable[RawLog]) -> list[list[RawLog]]:
    """The records in groups that `read_content` takes: one span's messages, or any other record alone."""
    groups: dict[object, list[RawLog]] = {}
    for number, log in enumerate(logs):
        add_newest(groups.setdefault((log.trace_id, log.span_id) if is_message(log) else number, []), log)
    return list(groups.values())


def read_content(reader: Reader, logs: list[RawLog], earlier: Content | None = None) -> Content | None:
    """None if the records add nothing, or cannot be placed. `earlier` has a span's earlier messages."""
    log = logs[-1]
    if not (event := _event(log)) or not (place := _place(event, log)):
        return None
    if any(log.attributes.get(key) == value for key, value in event.unless.items()):
        return None
    try:
        if event.role:
            return _read_messages(reader, logs, place, earlier)
        values = {key: value for key, value in log.attributes.items() if value not in event.withheld}
        attributes = {
            key: values[own] for key, own in event.attributes.items() if values.get(own) is not None
        }
        if event.reply_role and isinstance(history := attributes.get(_INPUT), str):
            attributes[_INPUT] = history.replace(f'"role":"{event.reply_role}"', '"role":"assistant"')
        if text := values.get(event.text):
            key, role = (_INPUT, "user") if event.joins == "next_turn" else (_OUTPUT, "assistant")
            attributes[key] = [{"role": role, "content": text}]
        error = "" if values.get(event.success) in (False, "false") else None
        step = _read(reader, log, TOOL if event.joins == "call" else MODEL, attributes, error)
    except MALFORMED as fault:
        raise_if_interrupt(fault)
        return None
    return Content(*place, log.time_ns, step) if step and attributes else None


def _place(event: Event, log: RawLog) -> tuple[bytes, Key] | None:
    conversation = next(
        filter(None, (short_name(log.attributes.get(key)) for key in event.conversation)), None
    )
    if not (owner := log.trace_id or (conversation and owner_of(conversation))):
        return None
    if event.joins == "call":
        return (owner, ("call", call)) if (call := short_name(log.attributes.get(event.call_id))) else None
    if event.joins != "span":
        return owner, (event.joins, log.time_ns)
    if log.span_id:
        return owner, ("span", log.span_id)
    return (owner, ("last_turn", log.time_ns)) if log.attributes.get(_OUTPUT) else None


def _read(
    reader: Reader, log: RawLog, kind: int, attributes: Mapping[str, Any], error: str | None
) -> Step | None:
    """As if the content were on a standard span, so that it means just what it would mean there."""
    operation = {"gen_ai.operation.name": "execute_tool" if kind == TOOL else "chat"}
    span = RawSpan("", log.scope, {**operation, **attributes}, (), error, 0, log.trace_id, log.span_id)
    return reader.read(span)


def _read_messages(
    reader: Reader, logs: list[RawLog], place: tuple[bytes, Key], earlier: Content | None
) -> Content | None:
    inputs = [_message(log) for log in logs if _role(log) != "choice"]
    choices = [_message(log) for log in logs if _role(log) == "choice"]
    if any(read_message(message)[0] == REPLY for message in inputs):
        before, awaited = None, []
    else:
        before, awaited = earlier and earlier.step, (earlier and earlier.awaited) or []
    if awaited and inputs:  # These messages may answer calls that an earlier request had.
        calls = [{"id": call_id, "name": name} for call_id, name, _ in awaited]
        inputs.insert(0, {"role": "assistant", "tool_calls": calls})
    attributes: dict[str, Any] = {_INPUT: inputs} if inputs else {}
    attributes["gen_ai.response.finish_reasons"] = [choice.get("finish_reason") for choice in choices]
    if shown := [choice for choice in choices if _shows_content(choice)]:
        attributes[_OUTPUT] = shown
    if not (step := _read(reader, logs[-1], MODEL, attributes, None)):
        return None
    if before:
        arguments = {call_id: digest for call_id, _, digest in awaited}
        answered = [read_result(result)[0] for message in inputs for result in read_message(message)[3]]
        for call, call_id in zip(step.inferred_calls, answered, strict=False):
            call.arguments = arguments.get(short_name(call_id))
        step = structs.replace(
            step,
            flags=step.flags | before.flags,
            inferred_calls=(before.inferred_calls + step.inferred_calls)[-MAX_MESSAGES:],
            user_input=step.user_input or before.user_input,
            complaint=before.complaint or step.complaint,
            instructions=before.instructions or step.instructions,
            prompt=before.prompt or step.prompt,
        )
    elif not choices:
        awaited = [
            _awaited(reader, logs[-1], call) for message in inputs for call in read_message(message)[2]
        ]
    return Content(
        *place, logs[-1].time_ns, step, None if choices else awaited[-MAX_MESSAGES:], bool(earlier)
    )


def _awaited(
    reader: Reader, log: RawLog, call: dict[str, Any]
) -> tuple[str | None, str | None, Digest | None]:
    call_id, name, arguments = read_call(call)
    step = _read(reader, log, TOOL, {"gen_ai.tool.call.arguments": arguments}, None)
    return short_name(call_id), function_name(name), step.arguments if step else None


def _message(log: RawLog) -> Message:
    """The fields are in the body, as a map or as JSON, or else among the attributes."""
    event, body = _event(log), parse(log.body or log.attributes.get("gen_ai.event.content"))
    assert event
    fields = body if isinstance(body, dict) else {"content": log.body, **log.attributes}
    # A choice wraps its message, and Google's libraries put a whole message in place of the content.
    inner = parse(fields["message"]) if "message" in fields else fields.get("content")
    if isinstance(inner, dict) and ("message" in fields or "parts" in inner):
        fields = {**fields, "content": None, **inner}
    content = fields.get("content")
    return {
        "role": fields.get("role") or ("assistant" if event.role == "choice" else event.role),
        "content": None if content in event.withheld else content,
        "parts": fields.get("parts"),
        "tool_calls": parse(fields.get("tool_calls")),
        "tool_call_id": fields.get("id"),
        "finish_reason": fields.get("finish_reason"),
    }


def _shows_content(choice: Message) -> bool:
    """With content capture off, the records still come, and must not pass for empty replies."""
    _, blocks, calls, _ = read_message(choice)
    return bool(blocks) or any(read_call(call)[2] is not None for call in calls)
