"""Reads what a span says: its messages, or a tool call's arguments and result."""

import re
import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import filterfalse
from typing import Any, Final

from steadyspan.dialects import history
from steadyspan.dialects.envelopes import UNWRAPPERS
from steadyspan.dialects.history import Message
from steadyspan.dialects.messages import Block, Exchange, Tail, read_call, reply
from steadyspan.dialects.names import function_name, short_name
from steadyspan.dialects.outcome import Classifier
from steadyspan.dialects.payload import MALFORMED, Payload, Payloads, any_of, parse
from steadyspan.dialects.plan import Getter, Plan, Values, stored_at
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
_LENGTH_LIMITS: Final = frozenset(
    {100, 128, 200, 250, 255, 256, 300, 500, 512, 1000, 1024, 2000, 2048, 4000, 4095, 4096}
)


class Content:
    """Reduces texts to digests, by one table. It holds no state, so threads can share it."""

    def __init__(self, table: Table, payloads: type[Payloads]) -> None:
        self.payloads = payloads([UNWRAPPERS[name] for name in table.unwrap], table.placeholders)
        self.is_handoff = lru_cache(256)(any_of(table.handoffs).fullmatch)
        self._noise = any_of(table.noise) if table.noise else None

    def turn(
        self, step: Step, plan: Plan, get: Getter, attributes: Values, events: Events, classifier: Classifier
    ) -> Any:
        """Read a model call's input and reply. Gives the finish reason, if the reply has one."""
        at = plan.places
        may_chain = False
        for source in plan.inputs:
            try:
                tail = Tail(messages_at(source, attributes, events, "user"), self.payloads)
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
                messages = messages_at(source, attributes, events, "assistant")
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
            step.inferred_calls = tuple(
                [self._inferred_call(classifier, step.agent, exchange) for exchange in tail.exchanges()]
            )

    def _read_prompt(self, step: Step, prompt: Any) -> None:
        step.instructions = zlib.crc32(utf8(str(prompt)), step.instructions)
        if step.user_input and (text := self.payloads.open(prompt)[0]):
            step.prompt = self.payloads.digest(text)

    def _named_call(self, name: Any) -> Step:
        call = Step(TOOL, tool=function_name(name))
        if call.tool and self.is_handoff(call.tool):
            call.flags = HANDOFF
        return call

    def _asked_calls(self, turn: Step, blocks: list[Block]) -> tuple[Step, ...]:
        calls = []
        for call_id, name, arguments in map(read_call, blocks[:MAX_ASKED_CALLS]):
            calls.append(call := self._named_call(name))
            call.call_id = id_hash(call_id)
            # Arguments are dear to read, and a turn with neither of these is seldom in a chain.
            if turn.response_id or turn.inferred_calls:
                self.exchange(call, name, arguments, None)
        return tuple(calls)

    def _inferred_call(self, classifier: Classifier, agent: str | None, exchange: Exchange) -> Step:
        call_id, name, arguments, result, marked = exchange
        call = self._named_call(name)
        call.agent = agent
        if arguments is None:
            call.call_id = id_hash(call_id)
        asked, answer = self.exchange(call, name, arguments, result)
        if answer[1] or marked:
            call.error = self.payloads.digest(self.first_told(answer[0]))
        classifier.tool_call(call, asked, answer, "" if marked else None, "", None)
        return call

    def exchange(self, step: Step, called: Any, arguments: Any, result: Any) -> tuple[Any, Payload]:
        """Digest a tool's arguments and result. Gives the arguments' value, and the result."""
        payloads = self.payloads
        asked, _, arguments_cut, value = payloads.open(arguments)
        if called != step.tool and isinstance(called, str) and short_name(called) != step.tool:
            # What was cut from the name tells one call from another, as arguments do.
            asked = f"{called} {asked or ''}"
        answer, _, result_cut, _ = opened = payloads.open(result)
        step.arguments = None if asked is None else payloads.digest(asked)
        if self._noise and answer:
            answer = _without(self._noise, answer)
        step.result = None if answer is None else payloads.digest(answer)
        if arguments_cut or result_cut or _is_cut(arguments) or _is_cut(result):
            step.flags |= CUT
        return value, opened

    def first_told(self, *texts: Any) -> str:
        """The first text that says something."""
        told = (text for text in texts if text and isinstance(text, str))
        return next(filterfalse(self.payloads.is_placeholder, told), "")


def id_hash(call_id: Any) -> int:
    return 0 if call_id is None else zlib.crc32(utf8(str(call_id)))


def _without(noise: re.Pattern[str], text: str) -> str:
    """Noise is in a result's header or trailer, so the middle of a long one is not searched."""
    if len(text) <= 2 * _NOISE_AT_ENDS:
        return noise.sub("", text)
    head, middle, tail = text[:_NOISE_AT_ENDS], text[_NOISE_AT_ENDS:-_NOISE_AT_ENDS], text[-_NOISE_AT_ENDS:]
    return noise.sub("", head) + middle + noise.sub("", tail)


def _is_cut(value: Any) -> bool:
    """Plain text does not show that it was cut, but length limits are round numbers, and few texts are."""
    return type(value) is str and len(value) in _LENGTH_LIMITS and value[-1] not in '.!?}]">\n'


def messages_at(source: Source, attributes: Values, events: Events, role: str) -> Iterator[Message]:
    """The messages at a source, newest first. Bare text is one message in the given role."""
    if source.layout == "events":
        return history.from_events(events)
    if source.layout == "flattened":
        return history.from_flattened(attributes, source.key)
    value = stored_at(source, attributes, events)
    if source.layout == "json":
        return (history.from_json if role == "user" else history.from_whole_json)(value, source.path)
    content = history.blocks_or_text(history.follow(parse(value), source.path) if source.path else value)
    return iter(() if content is None else [{"role": role, "content": content}])
