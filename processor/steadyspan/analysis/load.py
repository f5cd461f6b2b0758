"""Turns files into judged runs, in memory that does not grow with the files."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import lru_cache
from itertools import groupby
from typing import TypeAlias

import msgspec

from steadyspan.analysis.labels import Label
from steadyspan.analysis.logged import Logged
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import Record, Step
from steadyspan.inputs.files import InputError, Inputs
from steadyspan.inputs.raw import BadRequest, RawSpan
from steadyspan.runs.replay import JudgedStep, Replay, replay
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings

Wanted: TypeAlias = Callable[[int], bool]  # Of a trace id.

_MEMORY_KIB = 48 * 1024
_TRACES_AT_HAND = 1024
_decode_records = msgspec.msgpack.Decoder(list[Record]).decode
# Traces in their order of appearance, but those of one conversation together and by time.
_IN_ORDER = """
    SELECT coalesce(conversation, trace) AS talk, trace, count(*) OVER () FROM (
        SELECT trace, min(rowid) AS place, min(conversation) AS conversation, max(ended) AS ended
        FROM parts GROUP BY trace HAVING max(has_steps)
    ) ORDER BY min(place) OVER (PARTITION BY coalesce(conversation, trace)), ended, place
"""


class Traces:
    """The text-free records of all spans, by trace. A trace's spans may be anywhere in any file.

    They are kept in a private SQLite database, which moves to temporary disk when it outgrows its memory.
    """

    def __init__(self, inputs: Inputs, reader: Reader) -> None:
        self.inputs, self._reader = inputs, reader
        self.database = sqlite3.connect("")
        self.database.executescript(
            # The page size comes first, as the cache's size is kept in pages.
            f"PRAGMA page_size = 16384; PRAGMA cache_size = -{_MEMORY_KIB}; PRAGMA journal_mode = OFF;"
            "CREATE TABLE parts (trace, batch, has_steps, conversation, ended, records);"
            "CREATE INDEX by_trace ON parts (trace, has_steps, conversation, ended);"
            "CREATE TABLE readable (batch PRIMARY KEY);"
        )
        self.logged = Logged(self.database, reader)
        for batch, traces in inputs.read(self._reduce):
            try:
                if not traces:
                    self.logged.add(batch)
            except BadRequest as error:
                inputs.on_problem(f"{batch.place}: {error}")
            self.database.execute("INSERT INTO readable VALUES (?)", (batch.key,))
            for trace_id, records in traces.items():
                steps = [record.step for record in records if record.step]
                conversation = min(filter(None, (step.conversation for step in steps)), default=None)
                ended = max(record.end_ns for record in records) // 1000
                row = (trace_id, batch.key, bool(steps), conversation, ended, msgspec.msgpack.encode(records))
                self.database.execute("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?)", row)
        self.logged.finish()

    def close(self) -> None:
        self.database.close()

    def _reduce(self, spans: Iterable[RawSpan]) -> dict[bytes, list[Record]]:
        traces, read = defaultdict(list), self._reader.record
        for span in spans:
            traces[span.trace_id].append(read(span))
        return traces

    def parts(self, trace_id: int) -> Iterator[tuple[bytes, list[Record]]]:
        """A trace's records, by `Batch.key`."""
        query = "SELECT batch, records FROM parts WHERE trace = ? ORDER BY rowid"
        for batch, records in self.database.execute(query, (trace_id.to_bytes(16),)):
            yield batch, _decode_records(records)

    def records(self, trace_id: int) -> list[Record]:
        """A trace's records, with the content that log records add."""
        records = [record for _, part in self.parts(trace_id) for record in part]
        return self.logged.join(trace_id.to_bytes(16), records)

    def replays(self, settings: Settings, wanted: Wanted = lambda trace_id: True) -> Iterator[Replay]:
        """The wanted traces that have a GenAI span, judged. A run comes whole if any of it is wanted."""

        def traces() -> Iterator[tuple[int, list[Record]]]:
            for _, group in groupby(enumerate(self.database.execute(_IN_ORDER), 1), lambda row: row[1][0]):
                rows = [(int.from_bytes(trace), done / total) for done, (_, trace, total) in group]
                for trace_id, share in rows if any(wanted(trace_id) for trace_id, _ in rows) else ():
                    self.inputs.on_progress("Judging", share)
                    yield trace_id, self.records(trace_id)

        return (judged for judged in replay(settings, traces()) if any(map(wanted, judged.attributes)))


def spans_with_steps(inputs: Inputs, reader: Reader) -> Iterator[tuple[RawSpan, Step | None]]:
    """Every span, and its step with the content that log records add. It reads the files twice."""
    with closing(Traces(inputs, reader)) as traces:

        @lru_cache(_TRACES_AT_HAND)
        def steps_of(trace_id: bytes) -> dict[int, Step | None]:
            return {record.span_id: record.step for record in traces.records(int.from_bytes(trace_id))}

        for span in inputs.spans():
            yield (
                span,
                reader.read(span) if traces.logged.is_empty else steps_of(span.trace_id).get(span.span_id),
            )


def label_of(judged: Replay, labels: Mapping[int, Label]) -> Label | None:
    """The label of the last of its traces that has one."""
    return next(filter(None, map(labels.get, reversed(judged.attributes))), None)


def runs(
    inputs: Inputs,
    settings: Settings,
    labels: Mapping[int, Label] | None = None,
    trace: str = "",
    reader: Reader | None = None,
) -> Iterator[tuple[RunReport, list[JudgedStep]]]:
    """Each run whose hex trace id begins with `trace`, and its steps. A label says whether it failed."""
    count = labelled = 0
    with closing(Traces(inputs, reader or Reader(settings))) as traces:
        for judged in traces.replays(settings, lambda trace_id: f"{trace_id:032x}".startswith(trace)):
            label = label_of(judged, labels or {})
            for run, steps in judged.runs:
                count += 1
                if label:
                    labelled += 1
                    run.failed = label.failed
                yield run, steps
    if labels and count and not labelled:
        raise InputError(f"none of the {count:,} runs in {inputs} has a label: the trace ids differ")
