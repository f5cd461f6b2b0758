"""Keeps the content of the log records in files until their traces are judged."""

import sqlite3
from itertools import groupby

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


class Logged:
    """Records may be anywhere in any file. `add` each batch, and `finish`, before the first `join`."""

    def __init__(self, database: sqlite3.Connection, reader: Reader) -> None:
        self._execute, self._reader = database.execute, reader
        self.is_empty = True
        database.executescript(
            "CREATE TABLE contents (owner, time, content); CREATE INDEX by_owner ON contents (owner, time);"
            "CREATE TABLE messages (span, time, log);"
        )

    def add(self, batch: Batch) -> None:
        """Raises `BadRequest`, once it has kept what can be read."""
        found, damaged = read_logs(batch.json(), True, events())
        for logs in by_span(found):
            if not is_message(logs[0]):
                self._keep(logs)
                continue
            for log in logs:  # The rest of their span's messages may be in another batch.
                row = log.trace_id + log.span_id.to_bytes(8), log.time_ns, msgspec.json.encode(log)
                self._execute("INSERT INTO messages VALUES (?, ?, ?)", row)
        if damaged:
            raise BadRequest(
                f"{damaged:,} log record(s) have a field of the wrong type, or an id that is not hex"
            )

    def finish(self) -> None:
        rows = self._execute(
            "SELECT span, log FROM messages GROUP BY span, time, log ORDER BY span, time, min(rowid)"
        )
        for _, same in groupby(rows, lambda row: row[0]):
            self._keep(*by_span(_decode_log(log) for _, log in same))
        self._execute("DELETE FROM messages")

    def _keep(self, logs: list[RawLog]) -> None:
        if content := read_content(self._reader, logs):
            row = content.owner, content.time_ns, msgspec.msgpack.encode(content)
            self._execute("INSERT INTO contents VALUES (?, ?, ?)", row)
            self.is_empty = False

    def join(self, trace_id: bytes, records: list[Record]) -> list[Record]:
        """All of a trace's records, with their steps completed."""
        for owner in () if self.is_empty or not records else owners(trace_id, records):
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
        return records
