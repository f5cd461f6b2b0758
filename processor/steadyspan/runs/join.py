"""Joins the content of log records to the steps that it belongs to. Files, gateway and processor share it."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Final, TypeAlias

from msgspec import structs

from steadyspan.dialects.logs import Content, Key, owner_of
from steadyspan.dialects.step import CUT, FOLLOW_UP, GENERIC_ERROR, MODEL, TOOL, Record, Step
from steadyspan.runs.duplicates import merge
from steadyspan.runs.link import by_end

Contents: TypeAlias = dict[Key, Content]  # Those of one owner.

LAG_NS: Final = 20_000_000  # A reply's record is written as its call ends, or at most this much later.

_INPUT: Final = ("user_input", "inferred_calls", "complaint", "instructions", "prompt")
_USAGE: Final = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def owners(trace_id: bytes, records: Iterable[Record]) -> list[bytes]:
    """Whose content may belong to these spans of a trace."""
    conversations = {record.step.conversation: None for record in records if record.step}
    return [trace_id, *map(owner_of, filter(None, conversations))]


def add(contents: Contents, content: Content) -> None:
    """Two records may tell of one call, as of its request and of its reply."""
    if (held := contents.get(content.key)) and not content.amends:
        content = structs.replace(content, step=completed(held.step, content))
    contents[content.key] = content


def join(records: list[Record], contents: Contents) -> list[Key]:
    """Complete the steps of these records, and give the keys of the contents that found theirs."""
    found: list[tuple[Record, Key]] = []
    unique = {}  # A span may have been sent twice.
    for record in records:
        if (step := record.step) is not None and step.kind == MODEL:
            found.append((record, ("span", record.span_id)))
            unique[record.span_id] = record
        elif step is not None and step.kind == TOOL and step.response_id:
            found.append((record, ("call", step.response_id)))
    turns = sorted(unique.values(), key=by_end)
    timed = [content for content in contents.values() if content.key[0] in ("next_turn", "last_turn")]
    found += [(turn, content.key) for content in timed if (turn := _turn_at(turns, content))]

    found = [(record, key) for record, key in found if key in contents]
    for record, key in found:
        assert record.step
        record.step = completed(record.step, contents[key])
    return [key for _, key in found]


def _turn_at(turns: list[Record], content: Content) -> Record | None:
    """For a prompt, the first model call to end after it. For a reply, the one that ended nearest to it."""
    time_ns = content.time_ns
    at = bisect_left(turns, time_ns, key=lambda turn: turn.end_ns)
    if content.key[0] == "next_turn":
        return turns[at] if at < len(turns) else None
    around = (
        turn for turn in turns[max(at - 1, 0) : at + 1] if turn.start_ns <= time_ns <= turn.end_ns + LAG_NS
    )
    return min(around, key=lambda turn: abs(turn.end_ns - time_ns), default=None)


def completed(step: Step, content: Content) -> Step:
    """A step with what it lacks. But a record's arguments win, as a span may show only some of them."""
    more = content.step
    if step.kind != more.kind:
        return step
    if step.kind == TOOL:
        flags = 0 if step.result else more.flags & ~GENERIC_ERROR  # They tell of the record's result.
        step = merge(step, more)
        return structs.replace(step, arguments=more.arguments or step.arguments, flags=step.flags | flags)
    step = structs.replace(
        step, output=step.output or more.output, asked_calls=step.asked_calls or more.asked_calls
    )
    takes_input = _has_input(more) and (content.amends or not _has_input(step))
    for name in _INPUT if takes_input else ():
        setattr(step, name, getattr(more, name))
    for name in _USAGE if not (step.input_tokens or step.output_tokens) else ():
        setattr(step, name, getattr(more, name))
    step.flags = (
        step.flags & ~CUT | more.flags if takes_input else step.flags | more.flags & ~(CUT | FOLLOW_UP)
    )
    return step


def _has_input(step: Step) -> bool:
    return bool(step.user_input or step.inferred_calls or step.flags & FOLLOW_UP)
