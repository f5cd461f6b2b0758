"""Keeps the content of the log records in files until their traces are judged."""

import sqlite3
from itertools import groupby
from typing import NamedTuple

import msgspec

from steadyspan.dialects.logs import Content, by_span, events, is_message, read_content
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import Record
from steadyspan.inputs.batch import Batch
from steadyspan.inputs.otlp_logs import read_logs
from steadyspan.inputs.raw import BadRequest
from steadyspan.inputs.raw_log import RawLog
from steadyspan.runs.join import LAG_NS, Contents, add, join, owners

_decode_content = msgspec.msgpack.Decoder(Content).decode
_decode_log = msgspec.json.Decoder(RawLog).decode
_LAST_NS = 2**63 - 1


class Rows(NamedTuple):
    """What is kept of some log records."""

    contents: list[tuple[bytes, int, bytes]]
    messages: list[tuple[bytes, int, bytes]]  # The rest of their span's messages may be in another batch.

    def read(self, batch: Batch, reader: Reader) -> None:
        """Add those of a batch. Raises `BadRequest`, once it has added what can be read."""
        found, damaged = read_logs(batch.json(), True, events())
        for logs in by_span(found):
            if not is_message(logs[0]):
                self.contents.extend(_content(reader, logs))
                continue
            for log in logs:
                span = log.trace_id + log.span_id.to_bytes(8)
                self.messages.append((span, log.time_ns, msgspec.json.encode(log)))
        if damaged:
            raise BadRequest(
                f"{damaged:,} log record(s) have a field of the wrong type, or an id that is not hex"
            )


def _content(reader: Reader, logs: list[RawLog]) -> list[tuple[bytes, int, bytes]]:
    content = read_content(reader, logs)
    return [(content.owner, content.time_ns, msgspec.msgpack.encode(content))] if content else []


class Logged:
    """Records may be anywhere in any file. `add` all rows, and `finish`, before the first `join`."""

    def __init__(self, database: sqlite3.Connection, reader: Reader) -> None:
        self._execute, self._insert, self._reader = database.execute, database.executemany, reader
        self.is_empty = True
        database.executescript(
            "CREATE TABLE contents (owner, time, content); CREATE INDEX by_owner ON contents (owner, time);"
            "CREATE TABLE messages (span, time, log);"
        )

    def add(self, rows: Rows) -> None:
        if rows.contents:
            self._insert("INSERT INTO contents VALUES (?, ?, ?)", rows.contents)
            self.is_empty = False
        if rows.messages:
            self._insert("INSERT INTO messages VALUES (?, ?, ?)", rows.messages)

    def finish(self) -> None:
        rows = self._execute(
            "SELECT span, log FROM messages GROUP BY span, time, log ORDER BY span, time, min(rowid)"
        )
        for _, same in groupby(rows, lambda row: row[0]):
            (logs,) = by_span(_decode_log(log) for _, log in same)
            self.add(Rows(_content(self._reader, logs), []))
        self._execute("DELETE FROM messages")

    def join(self, trace_id: bytes, records: list[Record]) -> None:
        """Complete the steps of all of a trace's records."""
        for owner in owners(trace_id, records):
            times = 0, _LAST_NS
            if owner != trace_id:  # A conversation can have thousands of traces.
                times = (
                    min(r.start_ns for r in records),
                    min(max(r.end_ns for r in records) + LAG_NS, _LAST_NS),
                )
            contents: Contents = {}
            query = "SELECT content FROM contents WHERE owner = ? AND time BETWEEN ? AND ? ORDER BY time"
            for (packed,) in self._execute(query, (owner, *times)):
                add(contents, _decode_content(packed))
            join(records, contents)
