"""Copilot CLI's sessions: ~/.copilot/session-state/SESSION/events.jsonl, sub-agents included."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from steadyspan.inputs.format import Part
from steadyspan.inputs.transcripts.reading import has_row
from steadyspan.inputs.transcripts.session import Agent, Session
from steadyspan.inputs.transcripts.source import Kind, Source
from steadyspan.inputs.transcripts.spans import Turn, Usage, time_ns
from steadyspan.inputs.transcripts.vendors import result_text

_NO_DATA = Raw(b"{}")
_TYPES = frozenset({
    "session.start", "session.model_change", "session.usage_record", "session.error",
    "session.compaction_start", "session.compaction_complete", "user.message", "assistant.turn_start",
    "assistant.message", "tool.execution_complete", "subagent.started",
})  # fmt: skip


class _Event(Struct, rename="camel"):
    type: str = ""
    id: str = ""
    timestamp: str | None = None
    agent_id: str | None = None
    data: Raw = _NO_DATA


class _Counts(Struct, rename="camel"):
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    api_call_id: str | None = None
    finish_reason: str | None = None


class _Request(Struct, rename="camel"):
    tool_call_id: str | None = None
    name: str | None = None
    arguments: Any = None


class _Outcome(Struct):
    content: Any = None
    message: str | None = None


class _Data(Struct, rename="camel"):
    session_id: str | None = None
    selected_model: str | None = None
    new_model: str | None = None
    model: str | None = None
    content: Any = None
    source: Any = None
    delivery: str | None = None
    is_autopilot_continuation: bool | None = None
    reasoning_text: str | None = None
    api_call_id: str | None = None
    output_tokens: int | None = None
    usage: _Counts | None = None
    compaction_tokens_used: _Counts | None = None
    tool_requests: list[_Request] | None = None
    tool_call_id: str | None = None
    parent_tool_call_id: str | None = None
    agent_name: str | None = None
    success: bool | None = None
    result: _Outcome | str | None = None
    error: _Outcome | str | None = None
    message: str | None = None


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_data = msgspec.json.Decoder(_Data, strict=False).decode


def _decode(line: bytes) -> tuple[_Event, _Data | None]:
    event = _decode_event(line)
    return event, _decode_data(event.data) if event.type in _TYPES else None


def _is_own(decoded: tuple[_Event, _Data | None]) -> object:
    return decoded[0].id and decoded[0].data is not _NO_DATA


class _Reader:
    def __init__(self) -> None:
        self.session = Session("copilot-cli")
        self._sub_agents: dict[str | None, Agent] = {}  # By their ids, and by those of their tool calls.

    def take(self, decoded: tuple[_Event, _Data | None]) -> None:
        event, data = decoded
        if data is None or (event.id and not self.session.is_new(event.id)):
            return
        kind, ns = event.type, time_ns(event.timestamp)
        if kind == "subagent.started":
            callers = (self.session.main, *reversed(self.session.sub_agents))
            caller = next((agent for agent in callers if agent.awaits(data.tool_call_id)), self.session.main)
            started = caller.delegate(data.tool_call_id, data.agent_name)
            self._sub_agents[event.agent_id] = self._sub_agents[data.tool_call_id] = started
            return
        agent = self._agent(event.agent_id or data.parent_tool_call_id)
        key = event.id or f"{self.session.id} {event.timestamp} {agent.clock}"
        if kind == "assistant.message":
            _take_reply(agent, agent.reply(data.api_call_id or key, ns), data)
        elif counts := data.usage:
            _take_usage(agent.reply(counts.api_call_id or key, ns), counts)
        elif kind == "tool.execution_complete":
            outcome = data.error or data.result
            content = outcome.content or outcome.message if isinstance(outcome, _Outcome) else outcome
            agent.answer(data.tool_call_id, ns, result_text(content), data.success is False)
        elif kind == "user.message":
            is_users = data.source in (None, "user") and not data.is_autopilot_continuation
            agent.hear(key, ns, result_text(data.content), is_users and data.delivery != "steering")
        elif kind == "session.error":
            agent.fail(key, ns, data.message)
        elif kind == "session.compaction_complete" and data.success:
            if counts := data.compaction_tokens_used:
                _take_usage(agent.reply(key, ns), counts)
            agent.compact()
        else:
            self.session.id = self.session.id or data.session_id
            agent.model = data.selected_model or data.new_model or agent.model
            agent.wait(ns)

    def _agent(self, sub_agent: str | None) -> Agent:
        if sub_agent and sub_agent not in self._sub_agents:
            self._sub_agents[sub_agent] = self.session.sub_agent(None)
        return self._sub_agents[sub_agent] if sub_agent else self.session.main


def _take_reply(agent: Agent, turn: Turn, data: _Data) -> None:
    turn.model, turn.response_id = data.model or turn.model, data.api_call_id
    turn.usage = turn.usage or Usage(output=data.output_tokens)  # Early versions record no more.
    turn.thoughts.append(data.reasoning_text or "")
    turn.texts.append(result_text(data.content))
    for request in data.tool_requests or ():
        agent.call(request.tool_call_id, request.name, request.arguments)


def _take_usage(turn: Turn, counts: _Counts) -> None:
    turn.model, turn.finish_reason = counts.model or turn.model, counts.finish_reason
    turn.usage = Usage(
        counts.input_tokens, counts.output_tokens, counts.cache_read_tokens, counts.cache_write_tokens
    )


def _recognises(head: bytes) -> bool:
    return any(has_row(head, kind, b"data", b"parentId") for kind in (b"session.start", b"assistant.message"))


def _read(file: Path, source: Source) -> Iterator[Part]:
    reader = _Reader()
    session = reader.session
    return session.finish(
        session.play(source.rows(_decode, "an event of a Copilot CLI session", _is_own), reader.take)
    )


KIND = Kind("Copilot CLI", _recognises, _read)
