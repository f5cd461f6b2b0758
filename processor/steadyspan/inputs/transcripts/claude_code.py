"""Claude Code's sessions: ~/.claude/projects/PROJECT/SESSION.jsonl, and SESSION/subagents/ beside it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from steadyspan.inputs.format import Part
from steadyspan.inputs.transcripts.reading import has_keys, has_row, one_of
from steadyspan.inputs.transcripts.session import Agent, Session, included
from steadyspan.inputs.transcripts.source import Kind, Source
from steadyspan.inputs.transcripts.spans import time_ns
from steadyspan.inputs.transcripts.vendors import Message, result_text, take_reply, take_results

_NOUN = "a row of a Claude Code session"
_UNMARKED = ("summary", "file-history-snapshot")  # Rows with neither their own id nor the session's.
_SPEAKERS = ("user", "assistant")


class _Attachment(Struct):
    type: str = ""
    prompt: Any = None


class _Row(Struct, rename="camel"):
    type: str = ""
    subtype: str | None = None
    uuid: str = ""
    parent_uuid: str | None = None
    timestamp: str | float | None = None
    session_id: str | None = None
    request_session_id: str | None = None  # In a fork, the session in which this reply was made.
    is_sidechain: bool | None = None
    agent_id: str | None = None
    attribution_agent: str | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    prompt_source: str | None = None
    is_api_error_message: bool | None = None
    api_block_index: int | None = None
    message: Raw = Raw(b"{}")
    attachment: _Attachment | None = None
    error: Any = None


class _Meta(Struct, rename="camel"):
    agent_type: str | None = None
    tool_use_id: str | None = None
    spawn_depth: int = 0


_decode_row = msgspec.json.Decoder(_Row, strict=False).decode
_decode_message = msgspec.json.Decoder(Message, strict=False).decode
_NO_MESSAGE = Message()


def _decode(line: bytes) -> tuple[_Row, Message]:
    """Other rows hold copies of whole requests, which are not worth decoding."""
    row = _decode_row(line)
    if row.type not in _SPEAKERS and row.uuid and has_keys(bytes(row.message), b"role", b"content"):
        row.type = one_of(row.type, "type", _SPEAKERS)
    return row, _decode_message(row.message) if row.type in _SPEAKERS else _NO_MESSAGE


def _is_own(decoded: tuple[_Row, Message]) -> object:
    row = decoded[0]
    return row.uuid or (row.type and row.session_id) or row.type in _UNMARKED


def _sub_agent_files(file: Path) -> list[Path]:
    folder = f"{_folder(file)}/subagents"
    # Unlike `Path.is_dir`, this does not raise at a folder that is locked.
    return sorted(Path(folder).rglob("agent-*.jsonl*")) if os.path.isdir(folder) else []  # noqa: PTH112


def _saved_results(file: Path) -> list[Path]:
    return [Path(folder)] if os.path.isdir(folder := f"{_folder(file)}/tool-results") else []  # noqa: PTH112


def _folder(file: Path) -> str:
    return str(file).removesuffix(file.name) + file.name.partition(".jsonl")[0]


def _meta(file: Path) -> _Meta:
    """Without it, a sub-agent only lacks its name and its tool call."""
    try:
        return msgspec.json.decode(file.with_name(f"{_stem(file)}.meta.json").read_bytes(), type=_Meta)
    except (OSError, ValueError, RecursionError):
        return _Meta()


def _stem(file: Path) -> str:
    return file.name.partition(".")[0]


class _Reader:
    def __init__(self, file: Path) -> None:
        self.session = Session("claude-code", "anthropic")
        self._files = {other: _meta(other) for other in _sub_agent_files(file)}
        self._by_call = {meta.tool_use_id: other for other, meta in self._files.items() if meta.tool_use_id}
        self._by_file: dict[Path, Agent] = {}
        self._inline: dict[str | None, Agent] = {}  # By agent id or, in early versions, by row.
        self._agent = self.session.main  # Whose file is being read.
        self._is_copy = False  # The last reply was one that a fork repeats.
        # Failed calls wait for the next reply, as only that shows whether they are copies too.
        self._retries: list[tuple[Agent, str, int, str]] = []

    def parts(self, source: Source) -> Iterator[Part]:
        yield from self._play(source)
        self.session.main.close()
        for file, meta in sorted(self._files.items(), key=lambda item: item[1].spawn_depth):
            self._agent = self._by_file.get(file) or self.session.sub_agent(meta.agent_type)
            yield from included(file, self._play)
            self._agent.close()

    def _play(self, source: Source) -> Iterator[Part]:
        yield from self.session.play(source.rows(_decode, _NOUN, _is_own), self._take)
        self._take_retries()

    def _take(self, decoded: tuple[_Row, Message]) -> None:
        (row, message), agent = decoded, self._agent
        if row.is_sidechain and agent is self.session.main:
            agent = self._inline_agent(row)
        if row.attachment and row.attachment.type == "queued_command":  # Typed while the agent worked.
            agent.note(time_ns(row.timestamp), result_text(row.attachment.prompt))
        if row.type not in ("user", "assistant", "system") or (
            row.uuid and not self.session.is_new(row.uuid)
        ):
            return
        self.session.id = row.session_id or self.session.id
        key, ns = row.uuid or f"{row.session_id} {row.timestamp} {agent.clock}", time_ns(row.timestamp)
        if row.type == "assistant":
            self._reply(agent, key, ns, row, message)
        elif row.subtype == "compact_boundary" or row.is_compact_summary:
            agent.compact()
        elif row.subtype == "api_error" and not self._is_copy:
            self._retries.append((agent, key, ns, _error_text(row.error)))
        elif row.type == "user" and not take_results(agent, ns, message):
            self._take_retries()
            if agent.hear(key, ns, message.text(), not row.is_meta and row.prompt_source != "system"):
                self._is_copy = False

    def _reply(self, agent: Agent, key: str, ns: int, row: _Row, message: Message) -> None:
        self._is_copy = row.request_session_id not in (None, row.session_id)
        self._take_retries()
        if self._is_copy:
            agent.withdraw()
        elif row.is_api_error_message:
            agent.fail(key, ns, message.text())
        elif message.model != "<synthetic>":
            last = agent.turn  # A reply has a row for each of its blocks.
            if last and message.id and last.response_id == message.id and row.api_block_index != 0:
                key = last.key
            turn = agent.reply(key, ns)
            turn.response_id = message.id
            take_reply(agent, turn, message)
            for block in message.blocks() if self._by_call else ():
                if file := self._by_call.pop(block.id or "", None):
                    self._by_file[file] = agent.delegate(block.id, self._files[file].agent_type)

    def _take_retries(self) -> None:
        for agent, key, ns, error in () if self._is_copy else self._retries:
            agent.fail(key, ns, error)
        self._retries.clear()

    def _inline_agent(self, row: _Row) -> Agent:
        agent = self._inline.get(row.agent_id or row.parent_uuid) or self.session.sub_agent(None)
        agent.name = row.attribution_agent or agent.name
        self._inline[row.agent_id or row.uuid] = agent
        return agent


def _error_text(error: Any) -> str:
    return result_text(error.get("formatted") or error if isinstance(error, dict) else error)


def _recognises(head: bytes) -> bool:
    """Many rows of other kinds may come first, and a queued request or snapshots can fill the head."""
    return (
        has_row(head, b"queue-operation", b"operation")
        or has_row(head, b"file-history-snapshot", b"snapshot")
        or has_row(head, b"parentUuid", b"parentUuid", within=len(head))
    )


def _read(file: Path, source: Source) -> Iterator[Part]:
    reader = _Reader(file)
    return reader.session.finish(reader.parts(source))


KIND = Kind("Claude Code", _recognises, _read, _sub_agent_files, _saved_results)
