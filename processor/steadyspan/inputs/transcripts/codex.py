"""Codex's sessions: ~/.codex/sessions/YYYY/MM/DD/rollout-*.jsonl. A sub-agent has a file like any other."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
from msgspec import Raw, Struct

from steadyspan.inputs.format import BadRecord, Part
from steadyspan.inputs.transcripts.reading import has_row
from steadyspan.inputs.transcripts.session import Session
from steadyspan.inputs.transcripts.source import Kind, Source
from steadyspan.inputs.transcripts.spans import Turn, Usage, time_ns
from steadyspan.inputs.transcripts.vendors import Item, result_text, take_item, take_output

_EVENTS = ("task_started", "task_complete", "token_count", "item_completed", "error")
_NO_PAYLOAD = Raw(b"{}")
_COPYING_NS = 10**9  # Rows that are copied into a fork follow each other sooner than this.


class _Row(Struct):
    type: str = ""
    timestamp: str | None = None
    payload: Raw = _NO_PAYLOAD


class _Counts(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None


class _Info(Struct):
    total_token_usage: _Counts | None = None
    last_token_usage: _Counts | None = None


class _Done(Struct):
    type: str = ""
    id: str | None = None
    status: Any = None


class _Event(Struct):
    """The payload of any row but an item."""

    type: str = ""
    id: str | None = None
    model_provider: str | None = None
    parent_thread_id: str | None = None
    agent_role: str | None = None
    model: str | None = None
    turn_id: str | None = None
    root_turn_id: str | None = None
    response_id: str | None = None
    usage: _Counts | None = None
    info: _Info | None = None
    item: _Done | None = None
    error: Any = None
    message: Any = None


class _Origin(Struct):
    content_item_kinds: list[str] | None = None


class _Item(Item):
    internal_chat_message_metadata_passthrough: _Origin | None = None


_Decoded: TypeAlias = tuple[_Row, _Item | _Event | None]

_decode_row = msgspec.json.Decoder(_Row).decode
_decode_event = msgspec.json.Decoder(_Event, strict=False).decode
_DECODERS: dict[str, Any] = {
    "response_item": msgspec.json.Decoder(_Item, strict=False).decode,
    **dict.fromkeys(("session_meta", "turn_context", "event_msg", "token_usage_record"), _decode_event),
}


def _decode(line: bytes) -> _Decoded:
    row = _decode_row(line)
    decode = _DECODERS.get(row.type)
    try:
        return row, decode and decode(row.payload)
    except msgspec.ValidationError:
        if row.type == "event_msg" and _decode_row(row.payload).type not in _EVENTS:
            return row, None  # Other events use the same keys for other things.
        raise


def _is_own(decoded: _Decoded) -> bool:
    return decoded[0].payload is not _NO_PAYLOAD


class _Reader:
    def __init__(self) -> None:
        self.session = Session("codex")
        self._agent = self.session.main
        self.next_header: _Decoded | None = None
        self._thread, self._start_ns = _Event(), 0
        self._task: str | None = None  # Codex calls the work on one request a turn.
        self._is_asked = False  # The task has had its request.
        self._copied_ns: int | None = None  # The last row's time, while rows are copies from another session.
        self._has_records = False  # Newer versions give each call's usage twice.
        self._total: _Counts | None = None
        self._is_whole = False  # The last turn has its reply and then its usage.
        self._failed: set[str | None] = set()

    def own(self, found: Iterable[_Decoded | BadRecord]) -> Iterator[_Decoded | BadRecord]:
        """The rows up to the next session's header, as files may be joined with `cat`."""
        for decoded in found:
            if not isinstance(decoded, BadRecord) and self._begins_another(*decoded):
                self.next_header = decoded
                return
            yield decoded

    def _begins_another(self, row: _Row, payload: _Item | _Event | None) -> bool:
        """A header that a fork has copied comes before its own work, and has a new time."""
        if row.type != "session_meta" or not payload or self.session.id in (None, payload.id):
            return False
        return bool(self.session.runs) or 0 < time_ns(row.timestamp) < self._start_ns

    def take(self, decoded: _Decoded) -> None:
        row, payload = decoded
        if self._copied_ns is not None and self._is_copy(time_ns(row.timestamp), payload):
            return
        if isinstance(payload, _Item):
            self._item(row, payload)
        elif row.type == "compacted":
            self._agent.compact()
        elif payload is None:
            pass
        elif row.type == "event_msg":
            self._event(row, payload)
        elif row.type == "token_usage_record":
            self._has_records = True
            self._usage(row, payload.usage, payload.response_id)
        elif row.type == "turn_context":
            self._agent.model = payload.model
        elif self.session.id is None:
            self._thread, self.session.id, self.session.provider = payload, payload.id, payload.model_provider
            self._start_ns = time_ns(row.timestamp)
        elif payload.id != self.session.id:
            self._copied_ns = time_ns(row.timestamp)

    def _is_copy(self, ns: int, payload: _Item | _Event | None) -> bool:
        """A fork begins with its parent's rows, under new times. Ids sort by when they were made."""
        if isinstance(payload, _Event) and payload.type == "task_started" and payload.turn_id:
            self._task = payload.turn_id
        if isinstance(payload, _Event) and payload.info:
            self._total = payload.info.total_token_usage
        is_copy = (
            self._task < (self.session.id or "") if self._task else ns < (self._copied_ns or 0) + _COPYING_NS
        )
        self._copied_ns = ns if is_copy else None
        return is_copy

    def _event(self, row: _Row, event: _Event) -> None:
        if event.type == "token_count" and event.info and not self._has_records:
            if event.info.total_token_usage != self._total or self._total is None:  # It is often repeated.
                self._total = event.info.total_token_usage
                self._usage(row, event.info.last_token_usage, None)
        elif event.type == "task_started":
            self._begin_task(time_ns(row.timestamp), event)
        elif event.type == "error" or (event.type == "task_complete" and event.error):
            error = event.error.get("message") if isinstance(event.error, dict) else event.message
            self._agent.fail(self._new_key(), time_ns(row.timestamp), result_text(error))
            self._is_whole = True
        # A command's exit code is in its output, and says more than this does.
        elif (
            event.item
            and event.item.status in ("failed", "declined")
            and event.item.type != "CommandExecution"
        ):
            self._failed.add(event.item.id)

    def _begin_task(self, ns: int, event: _Event) -> None:
        self._task, self._is_asked, self._is_whole = event.turn_id, False, True
        if self._thread.parent_thread_id and event.root_turn_id not in (None, event.turn_id):
            self.session.begin_run(event.root_turn_id or "", ns, is_elsewhere=True)
            if self._agent is self.session.main:
                self._agent = self.session.sub_agent(self._thread.agent_role)
            self._agent.hear(event.turn_id or "", ns, "")  # Its task need not come as a user's message.
        self._agent.wait(ns)

    def _item(self, row: _Row, item: _Item) -> None:
        agent, ns = self._agent, time_ns(row.timestamp)
        if item.is_from_model:
            turn = self._turn(ns, is_new=self._is_whole or agent.has_news)
            take_item(agent, turn, item)
        elif item.is_result:
            take_output(agent, ns, item, item.call_id in self._failed)
        elif item.role == "user":
            kinds = (item.internal_chat_message_metadata_passthrough or _Origin()).content_item_kinds
            is_users = not kinds or any(kind.startswith(("user.", "unknown")) for kind in kinds)
            can_request = is_users and not (self._task and self._is_asked)
            self._is_asked |= agent.hear(self._task or self._new_key(), ns, item.text(), can_request)

    def _usage(self, row: _Row, counts: _Counts | None, response_id: str | None) -> None:
        """It comes after the reply or, in early versions, before it."""
        if counts and (counts.input_tokens or counts.output_tokens):
            turn = self._agent.turn
            if turn is None or turn.usage or self._is_whole:
                turn = self._turn(time_ns(row.timestamp), is_new=True)
            turn.usage, turn.response_id = Usage(*msgspec.structs.astuple(counts)), response_id
            self._is_whole = self._has_records or bool(turn.texts or turn.calls or turn.thoughts)

    def _turn(self, ns: int, is_new: bool) -> Turn:
        last, self._is_whole = self._agent.turn, False
        return self._agent.reply(last.key if last and not is_new else self._new_key(), ns)

    def _new_key(self) -> str:
        return f"{self.session.id} {self._agent.clock}"


def _recognises(head: bytes) -> bool:
    return any(has_row(head, kind, b"type", b"payload") for kind in (b"session_meta", b"response_item"))


def _read(file: Path, source: Source) -> Iterator[Part]:
    rest, header = source.rows(_decode, "a row of a Codex session", _is_own), list[_Decoded]()
    while True:
        reader = _Reader()
        yield from reader.session.finish(reader.session.play(reader.own(chain(header, rest)), reader.take))
        if not reader.next_header:
            return
        header = [reader.next_header]


KIND = Kind("Codex", _recognises, _read)
