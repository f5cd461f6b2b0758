"""What a transcript comes to: runs, turns and tool calls, and the GenAI span of each."""

from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from steadyspan.inputs.exports.values import KINDS, nanoseconds
from steadyspan.inputs.raw import BadRequest, FullSpan, RawSpan

TICK_NS = 1000  # Keeps steps in order where the transcript's own times do not.

_SCOPE = "steadyspan.transcripts"
_LAST_NS = 2**62  # Leaves room for the steps after it.
_encode = msgspec.json.Encoder().encode


class Usage(NamedTuple):
    """Token counts. The input is the whole prompt, cache included, and the output includes reasoning."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None


_USAGE_KEYS = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
)


class Call(Struct, gc=False):
    """A tool call. Its times are zero until it has ended."""

    span_id: int
    id: str | None
    name: str
    arguments: Any
    asked_ns: int
    end_ns: int = 0


class Turn(Struct):
    """A model call."""

    key: str
    start_ns: int
    end_ns: int
    inputs: list[str]  # The user messages that are new at this turn.
    is_compacted: bool = False
    is_model_call: bool = True  # Otherwise a program made its tool calls, and it gets no span.
    is_answered: bool = False  # One of its tool calls has ended.
    model: str | None = None
    response_id: str | None = None
    finish_reason: str | None = None
    error: str | None = None
    usage: Usage | None = None
    thoughts: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)


class Run(Struct, gc=False):
    """The work on one request, which is one trace. Its ids follow from the request's, whatever the file."""

    trace_id: bytes
    service: str
    start_ns: int
    end_ns: int = 0
    error: str | None = None
    is_elsewhere: bool = False  # Another file has its root.

    def span_id(self, key: str = "") -> int:
        """By default, the root's."""
        return int.from_bytes(blake2b(key.encode(), digest_size=8, salt=self.trace_id).digest()) or 1

    def agent_span(
        self, span_id: int, parent_id: int, name: str, conversation: str | None, start_ns: int, end_ns: int,
        error: str | None,
    ) -> RawSpan:  # fmt: skip
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        if conversation:
            attributes["gen_ai.conversation.id"] = conversation
        return self._span(f"invoke_agent {name}", attributes, error, span_id, parent_id, start_ns, end_ns)

    def model_span(self, turn: Turn, parent_id: int, provider: str | None) -> RawSpan:
        attributes: dict[str, Any] = {"gen_ai.operation.name": "chat"}
        if provider:
            attributes["gen_ai.provider.name"] = provider
        if turn.model:
            attributes["gen_ai.request.model"] = turn.model
        if turn.response_id:
            attributes["gen_ai.response.id"] = turn.response_id
        if turn.is_compacted:
            attributes["gen_ai.conversation.compacted"] = True
        for key, count in zip(_USAGE_KEYS, turn.usage or (), strict=False):
            if count is not None:
                attributes[key] = count
        if turn.inputs:
            asked = [{"role": "user", "parts": [{"type": "text", "content": text}]} for text in turn.inputs]
            attributes["gen_ai.input.messages"] = as_json(asked)
        if turn.error is None:
            attributes["gen_ai.output.messages"] = as_json([_reply(turn)])
        name, span_id = f"chat {turn.model}" if turn.model else "chat", self.span_id(f"chat {turn.key}")
        span = self._span(name, attributes, turn.error, span_id, parent_id, turn.start_ns, turn.end_ns)
        span.kind = KINDS["client"]
        return span

    def tool_span(self, call: Call, parent_id: int, result: str | None, has_failed: bool) -> RawSpan:
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name}
        if call.id:
            attributes["gen_ai.tool.call.id"] = call.id
        if (arguments := call.arguments) is not None:
            attributes["gen_ai.tool.call.arguments"] = (
                arguments if type(arguments) is str else as_json(arguments)
            )
        if result is not None:
            attributes["gen_ai.tool.call.result"] = result
        name, error = f"execute_tool {call.name}", "" if has_failed else None
        return self._span(name, attributes, error, call.span_id, parent_id, call.asked_ns, call.end_ns)

    def _span(
        self, name: str, attributes: dict[str, Any], error: str | None, span_id: int, parent_id: int,
        start_ns: int, end_ns: int,
    ) -> FullSpan:  # fmt: skip
        if end_ns > self.end_ns:
            self.end_ns = end_ns
        return FullSpan(
            name, _SCOPE, attributes, (), error, 0, self.trace_id, span_id, parent_id, False,
            start_ns, end_ns, self.service,
        )  # fmt: skip


def _reply(turn: Turn) -> dict[str, Any]:
    parts: list[dict[str, Any]] = [{"type": "reasoning", "content": text} for text in turn.thoughts if text]
    parts += [{"type": "text", "content": text} for text in turn.texts if text]
    parts += [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        for call in turn.calls.values()
    ]
    reason = turn.finish_reason or ("tool_call" if turn.calls else "stop")
    return {"role": "assistant", "parts": parts, "finish_reason": reason}


def as_json(value: Any) -> str:
    try:
        return _encode(value).decode()
    except RecursionError:  # It was only just shallow enough to be read.
        return ""


def time_ns(time: str | float | None) -> int:
    """Zero if it is no time that a span could have. The step then takes its time from those before it."""
    try:
        return ns if (ns := nanoseconds(time)) < _LAST_NS else _LAST_NS
    except BadRequest:
        return 0
