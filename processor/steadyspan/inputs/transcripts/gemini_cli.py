"""Gemini CLI's sessions: ~/.gemini/tmp/PROJECT/chats/session-*.jsonl, or one JSON object in early versions.

Sub-agents' files are beside them, in a folder that has the session's id as its name.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from steadyspan.inputs.format import BadRecord, Part
from steadyspan.inputs.transcripts.reading import elements, has_keys, has_row, one_of
from steadyspan.inputs.transcripts.session import Agent, Session, included
from steadyspan.inputs.transcripts.source import Kind, Source
from steadyspan.inputs.transcripts.spans import Usage, time_ns
from steadyspan.inputs.transcripts.vendors import result_text


class _Response(Struct):
    id: str | None = None
    response: Any = None


class _Part(Struct, rename="camel"):
    text: str | None = None
    function_response: _Response | None = None


_Content = str | _Part | list[_Part | str] | None


class _Call(Struct, rename="camel"):
    id: str | None = None
    name: str | None = None
    args: Any = None
    status: str | None = None
    timestamp: str | None = None
    result: _Content = None
    agent_id: str | None = None


class _Tokens(Struct):
    input: int = 0
    output: int = 0
    cached: int = 0
    thoughts: int = 0
    tool: int = 0


class _Thought(Struct):
    description: str = ""


class _Update(Struct):
    messages: list[Raw] = field(default_factory=list)


class _Row(Struct, rename="camel"):
    """A message, which is written again whenever it changes. Or the session's header, or its update."""

    id: str | None = None
    type: str | None = None
    timestamp: str | None = None
    content: _Content = None
    model: str | None = None
    tokens: _Tokens | None = None
    thoughts: list[_Thought] | None = None
    tool_calls: list[_Call] | None = None
    session_id: str | None = None
    messages: list[Raw] | None = None
    update: _Update | None = field(default=None, name="$set")

    def __post_init__(self) -> None:
        if self.id and (self.type or self.content is not None):
            self.type = one_of(self.type or "", "type", ("user", "gemini", "error", "warning", "info"))


_decode = msgspec.json.Decoder(_Row, strict=False).decode


def _is_own(row: _Row) -> object:
    return row.id or row.update


def _sub_agent_files(file: Path) -> list[Path]:
    """A session's file has the start of its id at the end of its name."""
    start = file.name.partition(".")[0].rpartition("-")[2]
    if not (file.name.startswith("session-") and len(start) == 8 and start.isalnum()):
        return []
    return sorted(file.parent.glob(f"{start}*/*.jsonl*"))


def _saved_results(file: Path) -> list[Path]:
    is_session = file.parent.name == "chats" and file.name.startswith("session-")
    return [file.parent.parent / "tool-outputs"] if is_session else []


def _rows(source: Source) -> Iterator[_Row | BadRecord]:
    for document in source.documents(_decode, "a row of a Gemini CLI session", _is_own):
        if isinstance(document, BadRecord):
            yield document
            continue
        line, row = document
        yield row
        if messages := row.messages or (row.update and row.update.messages):
            yield from elements(line, messages, _decode, "message")


def _parts(content: _Content) -> list[_Part]:
    parts = content if isinstance(content, list) else [content] if content else []
    return [_Part(part) if isinstance(part, str) else part for part in parts]


def _text(content: _Content) -> str:
    if isinstance(content, str):
        return content
    return "\n".join([part.text for part in _parts(content) if part.text])


class _Reader:
    def __init__(self) -> None:
        self.session = Session("gemini-cli", "gcp.gemini")
        self._agent = self.session.main  # Whose file is being read.
        self._sub_agents: dict[str, Agent] = {}

    def parts(self, file: Path, source: Source) -> Iterator[Part]:
        yield from self._play(source)
        self.session.main.close()
        for other in _sub_agent_files(file):
            self._agent = self._sub_agents.get(other.name.partition(".")[0]) or self.session.sub_agent(None)
            yield from included(other, self._play)
            self._agent.close()

    def _play(self, source: Source) -> Iterator[Part]:
        return self.session.play(_rows(source), self._take)

    def _take(self, row: _Row) -> None:
        agent = self._agent
        self.session.id = self.session.id or row.session_id
        if not row.id or not (self.session.is_new(row.id) or (agent.turn and agent.turn.key == row.id)):
            return
        ns, text = time_ns(row.timestamp), _text(row.content)
        if row.type == "user":
            responses = [part.function_response for part in _parts(row.content) if part.function_response]
            for response in responses:
                _answer(agent, response.id, ns, response.response, False)
            if not responses:
                agent.hear(row.id, ns, text)
        elif row.type == "gemini" and (row.model or row.tokens or row.tool_calls):
            self._reply(agent, row.id, ns, text, row)
        elif row.type == "gemini":  # Made up by the program, or written again after a compaction.
            agent.withdraw()
        elif row.type == "error" and "API Error" in text:
            agent.fail(row.id, ns, text)

    def _reply(self, agent: Agent, key: str, ns: int, text: str, row: _Row) -> None:
        turn = agent.reply(key, ns)
        turn.model, turn.texts = row.model, [text]
        turn.thoughts = [thought.description for thought in row.thoughts or ()]
        if tokens := row.tokens:
            turn.usage = Usage(tokens.input + tokens.tool, tokens.output + tokens.thoughts, tokens.cached)
        for call in row.tool_calls or ():
            agent.call(call.id, call.name, call.args)
            if call.agent_id and call.agent_id not in self._sub_agents:
                name = call.args.get("agent_name") if isinstance(call.args, dict) else None
                self._sub_agents[call.agent_id] = agent.delegate(call.id, result_text(name or call.name))
            if parts := _parts(call.result):
                responses = (part.function_response.response for part in parts if part.function_response)
                response = next(responses, _text(call.result))
                _answer(agent, call.id, time_ns(call.timestamp), response, call.status == "error")


def _answer(agent: Agent, call_id: str | None, ns: int, response: Any, has_failed: bool) -> None:
    if isinstance(response, dict) and len(response) == 1 and ("output" in response or "error" in response):
        has_failed, (response,) = has_failed or "error" in response, response.values()
    agent.answer(call_id, ns, result_text(response), has_failed)


def _recognises(head: bytes) -> bool:
    is_session = has_keys(head, b"projectHash", b"sessionId")
    return is_session or has_row(head, b"thoughts", b"id", b"timestamp", b"thoughts", b"tokens")


def _read(file: Path, source: Source) -> Iterator[Part]:
    reader = _Reader()
    return reader.session.finish(reader.parts(file, source))


KIND = Kind("Gemini CLI", _recognises, _read, _sub_agent_files, _saved_results)
