"""Reads what a span says: its messages, or a tool call's arguments and result."""

import re
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final

from steadyspan.dialects import history
from steadyspan.dialects.envelopes import UNWRAPPERS
from steadyspan.dialects.history import Message
from steadyspan.dialects.messages import Block, Tail, read_call, reply
from steadyspan.dialects.names import function_name, short_name
from steadyspan.dialects.outcome import Classifier
from steadyspan.dialects.payload import MALFORMED, Parsed, Payload, Payloads, Unwrapped, any_of, parse_once
from steadyspan.dialects.plan import Getter, Plan, Values, stored_at
from steadyspan.dialects.recent_calls import RecentCalls
from steadyspan.dialects.step import (
    COMPACTED,
    CUT,
    FOLLOW_UP,
    HANDOFF,
    TOOL,
    Step,
)
from steadyspan.dialects.table import Source, Table
from steadyspan.inputs.raw import Events
from steadyspan.interrupts import raise_if_interrupt
from steadyspan.kernels.text import utf8

MAX_ASKED_CALLS: Final = 16  # Of one reply, that are kept for the next turn.
_NOISE_AT_ENDS: Final = 200  # Characters.


class Content:
    """Reduces texts to digests, by one table. Threads can share it."""

    def __init__(self, table: Table, payloads: type[Payloads]) -> None:
        self.payloads = payloads([UNWRAPPERS[name] for name in table.unwrap], table.placeholders)
        self.is_handoff = lru_cache(256)(any_of(table.handoffs).fullmatch)
        self._noise = any_of(table.noise) if table.noise else None
        self.recent = RecentCalls(table, payloads)

    def turn(
        self, step: Step, plan: Plan, get: Getter, attributes: Values, events: Events, classifier: Classifier
    ) -> Any:
        """Read a model call's input and reply. Gives the finish reason, if the reply has one."""
        at = plan.places
        may_chain = False
        parsed: Parsed = {}
        for source in plan.inputs:
            try:
                tail = Tail(messages_at(source, attributes, events, "user", parsed), self.payloads)
                if tail.found:
                    self._read_input(step, tail, classifier)
                    # Where the server keeps the history, an input never holds a reply.
                    may_chain = not tail.follow_up
                    break
            except MALFORMED as error:
                raise_if_interrupt(error)
                continue
        else:
            for source in plan.inputs:
                if source.layout == "json" and stored_at(source, attributes, events) is not None:
                    step.flags |= CUT
        if "instructions" in at and not step.flags & FOLLOW_UP:
            self._read_prompt(step, get(at["instructions"]))
        reasons = None
        for source in plan.outputs:
            try:
                messages = messages_at(source, attributes, events, "assistant", parsed)
                step.output, compacted, reason, calls = reply(messages, self.payloads)
                if may_chain and calls:
                    step.asked_calls = self._asked_calls(step, calls)
            except MALFORMED as error:
                raise_if_interrupt(error)
                continue
            step.flags |= COMPACTED if compacted else 0
            reasons = reasons or reason
            if step.output is not None:
                break
        return reasons

    def _read_input(self, step: Step, tail: Tail, classifier: Classifier) -> None:
        step.user_input = tail.user_input
        if tail.instructions and not tail.follow_up:
            self._read_prompt(step, tail.instructions)
        if tail.note:
            step.complaint = classifier.complaint(tail.note)
        if tail.follow_up or tail.results:
            step.flags |= FOLLOW_UP
        if tail.compacted:
            step.flags |= COMPACTED
        if tail.results:
            step.inferred_calls = self._inferred_calls(step, tail, classifier)

    def _read_prompt(self, step: Step, prompt: Any) -> None:
        step.instructions = zlib.crc32(utf8(str(prompt)), step.instructions)
        if step.user_input and (text := self.payloads.open(prompt)[0]):
            step.prompt = self.payloads.digest(text)

    def _named_call(self, name: Any) -> Step:
        call = Step(TOOL)
        call.tool = tool = function_name(name)
        if tool and self.is_handoff(tool):
            call.flags = HANDOFF
        return call

    def _asked_calls(self, turn: Step, blocks: list[Block]) -> tuple[Step, ...]:
        calls = []
        for block in blocks[:MAX_ASKED_CALLS]:
            call_id, name, arguments = read_call(block)
            calls.append(call := self._named_call(name))
            call.call_id = id_hash(call_id)
            # Arguments are dear to read, and a turn with neither of these is seldom in a chain.
            if turn.response_id or turn.inferred_calls:
                self.exchange(call, name, arguments, None)
        return tuple(calls)

    def _inferred_calls(self, turn: Step, tail: Tail, classifier: Classifier) -> tuple[Step, ...]:
        calls, payloads = [], self.payloads
        for call_id, name, arguments, result, marked in tail.exchanges():
            calls.append(call := self._named_call(name))
            call.agent = turn.agent
            if arguments is None:
                call.call_id = id_hash(call_id)
            asked, answer = payloads.unwrap(arguments), payloads.unwrap(result)
            if asked[2] or answer[2]:
                call.flags |= CUT
            is_ordinary = name == call.tool and not (marked or answer[1])
            if not (is_ordinary and self.recent.complete(call, classifier, asked, answer)):
                value, opened = self._digest(call, name, asked, answer)
                if opened[1] or marked:
                    call.error = payloads.digest(self.first_told(opened[0]))
                classifier.tool_call(call, value, opened, "" if marked else None, "", None)
        return tuple(calls)

    def exchange(self, step: Step, called: Any, arguments: Any, result: Any) -> tuple[Any, Payload]:
        """Digest a tool's arguments and result. Gives the arguments' value, and the result."""
        asked, answer = self.payloads.unwrap(arguments), self.payloads.unwrap(result)
        if asked[2] or answer[2]:
            step.flags |= CUT
        return self._digest(step, called, asked, answer)

    def _digest(self, call: Step, name: Any, arguments: Unwrapped, result: Unwrapped) -> tuple[Any, Payload]:
        payloads = self.payloads
        asked, _, _, value = payloads.with_text(arguments)
        if name != call.tool and isinstance(name, str) and short_name(name) != call.tool:
            # What was cut from the name tells one call from another, as arguments do.
            asked = f"{name} {asked or ''}"
        answer, _, _, _ = opened = payloads.with_text(result)
        call.arguments = None if asked is None else payloads.digest(asked)
        if self._noise and answer:
            answer = _without(self._noise, answer)
        call.result = None if answer is None else payloads.digest(answer)
        return value, opened

    def first_told(self, *texts: Any) -> str:
        """The first text that says something."""
        for text in texts:
            if text and isinstance(text, str) and not self.payloads.is_placeholder(text):
                return text
        return ""


def id_hash(call_id: Any) -> int:
    return 0 if call_id is None else zlib.crc32(utf8(str(call_id)))


def _without(noise: re.Pattern[str], text: str) -> str:
    """Noise is in a result's header or trailer, so the middle of a long one is not searched."""
    if len(text) <= 2 * _NOISE_AT_ENDS:
        return noise.sub("", text)
    head, middle, tail = text[:_NOISE_AT_ENDS], text[_NOISE_AT_ENDS:-_NOISE_AT_ENDS], text[-_NOISE_AT_ENDS:]
    return noise.sub("", head) + middle + noise.sub("", tail)


def messages_at(
    source: Source, attributes: Values, events: Events, role: str, parsed: Parsed
) -> Iterator[Message]:
    """The messages at a source, newest first. Bare text is one message in the given role."""
    layout, path = source.layout, source.path
    if layout == "events":
        return history.from_events(events)
    if layout == "flattened":
        return history.from_flattened(attributes, source.key)
    value = stored_at(source, attributes, events)
    if layout == "json" and role == "user":
        return history.from_json(value, path, parsed)
    if layout == "json" or path:  # All of a reply is new, so it is parsed at once.
        value = history.follow(parse_once(value, parsed), path)
    if layout == "json":
        return history.from_value(value)
    content = history.blocks_or_text(value)
    return iter(() if content is None else [{"role": role, "content": content}])
