"""Turns files into judged runs, in memory that does not grow with the files."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from copy import copy
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import NamedTuple, TypeAlias, TypeVar

import msgspec

from steadyspan.analysis.copies import without_copies
from steadyspan.analysis.labels import Label
from steadyspan.analysis.logged import Logged, Rows
from steadyspan.analysis.shelf import Shelf
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import Record
from steadyspan.inputs.files import Bundle, InputError, Inputs, Report
from steadyspan.inputs.raw import BadRequest, RawSpan
from steadyspan.runs.replay import JudgedStep, Replay, replay
from steadyspan.runs.report import RunReport
from steadyspan.runs.sequence import CLOCK_SKEW_NS
from steadyspan.runs.strays import MAX_ALIKE, is_stray, lone_call, size_of
from steadyspan.settings import Settings

_T = TypeVar("_T")
Wanted: TypeAlias = Callable[[int], bool]  # Of a trace id.

_MEMORY_KIB = 16 * 1024
_TASK_BYTES = 2**19  # Of records.
_TASKS_A_WORKER = 2  # Fewer do not pay for starting one.
_encode = msgspec.msgpack.Encoder().encode
_decode_records = msgspec.msgpack.Decoder(list[Record]).decode
_decode_names = msgspec.msgpack.Decoder(list[str]).decode
_SCHEMA = """
    CREATE TABLE parts (
        bundle, trace, has_steps, conversation, conversations, ended, lone_call, start, size
    );
    CREATE INDEX lone_calls ON parts (lone_call, ended) WHERE lone_call NOT NULL;
    CREATE INDEX by_trace ON parts (trace);
    CREATE TABLE bundles (key PRIMARY KEY, readable);
"""
# Traces in their order of appearance, but those of one conversation together and by time.
_IN_ORDER = """
    CREATE TABLE in_order AS SELECT coalesce(conversation, trace) AS talk, trace FROM (
        SELECT trace, min(rowid) AS place, min(conversation) AS conversation, max(ended) AS ended
        FROM parts GROUP BY trace HAVING max(has_steps)
    ) ORDER BY min(place) OVER (PARTITION BY coalesce(conversation, trace)), ended, place
"""
_LONE_CALLS = f"""
    SELECT trace, start, size FROM parts WHERE lone_call = ? AND ended BETWEEN ? AND ?
    ORDER BY ended DESC LIMIT {MAX_ALIKE}
"""
# Overlapping exports may each have a copy.
_PASS_OVER = "UPDATE parts SET has_steps = 0, lone_call = NULL WHERE trace = ? AND lone_call NOT NULL"
_PARTS_IN_ORDER = """
    SELECT in_order.rowid, talk, trace, conversations, bundle, start, size
    FROM in_order CROSS JOIN parts USING (trace) ORDER BY in_order.rowid, parts.rowid
"""


class Part(NamedTuple):
    """What one bundle holds of one trace."""

    bundle: int  # Its row.
    start: int  # On the shelf.
    size: int


class _Shelved(NamedTuple):
    trace_id: int
    parts: list[Part]
    share: float  # Of all traces, those up to this one.


class Traces:
    """The text-free records of all spans, by trace. A trace's spans may be anywhere in any file.

    A private SQLite database lists them. It moves to temporary disk when it outgrows its memory.
    A `reader` that keeps something of what it reads must work `alone`, rather than in workers.
    `meanwhile` is for this process to do while workers read.
    """

    def __init__(
        self,
        inputs: Inputs,
        reader: Reader,
        *,
        alone: bool = False,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> None:
        self.inputs, self._reader, self._shelf = inputs, reader, Shelf()
        self.database = database = sqlite3.connect("")
        database.executescript(f"PRAGMA cache_size = -{_MEMORY_KIB}; PRAGMA journal_mode = OFF; {_SCHEMA}")
        self.logged = Logged(database, reader)
        try:
            self._read(alone, meanwhile)
        except BaseException:  # A notebook keeps the traceback, which would keep the temporary files.
            self.close()
            raise

    def _read(self, alone: bool, meanwhile: Callable[[], object]) -> None:
        database = self.database
        read = self.inputs.bundles(
            self._shelve, alone=alone, before_forking=self._shelf.share, meanwhile=meanwhile
        )
        for bundle, parts, logs in read:
            row = database.execute("INSERT INTO bundles VALUES (?, ?)", bundle).lastrowid
            database.executemany(
                "INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", [(row, *part) for part in parts]
            )
            self.logged.add(logs)
        self._pass_over_strays()
        database.execute(_IN_ORDER)
        self.logged.finish()
        if not self.logged.is_empty:
            self._join_logs()

    def close(self) -> None:
        self.database.close()
        self._shelf.close()

    def _shelve(
        self, bundle: Bundle, report: Report
    ) -> tuple[tuple[bytes, bytes], list[tuple[object, ...]], Rows]:
        """The rows for each table."""
        traces: dict[bytes, list[Record]] = defaultdict(list)
        read, readable, logs = self._reader.record, [], Rows([], [])
        for batch in bundle:
            try:
                found = [(span.trace_id, read(span)) for span in batch.spans()]
                readable.append(batch.number)
                if not found:
                    logs.read(batch, self._reader)
            except BadRequest as error:
                report(f"{batch.place}: {error}")
                continue
            for trace_id, record in found:
                traces[trace_id].append(record)
        packed = list(map(_encode, traces.values()))
        parts, start = list[tuple[object, ...]](), self._shelf.put(b"".join(packed))
        for (trace_id, records), size in zip(traces.items(), map(len, packed), strict=True):
            names = {record.step.conversation for record in records if record.step}
            talks = sorted(filter(None, names))
            ended = max([record.end_ns for record in records]) // 1000
            lone = lone_call(records)
            about = bool(names), min(talks, default=None), _encode(talks), ended, lone and size_of(lone)
            parts.append((trace_id, *about, start, size))
            start += size
        return (bundle[0].key, _encode(readable)), parts, logs

    def _pass_over_strays(self) -> None:
        execute = self.database.execute
        if not execute("SELECT 1 FROM parts WHERE lone_call NOT NULL").fetchone():
            return
        for place in execute("SELECT start, size FROM parts WHERE has_steps AND lone_call IS NULL"):
            for call in self.part(*place):
                if (size := size_of(call)) is None:
                    continue
                during = call.start_ns // 1000, (call.end_ns + CLOCK_SKEW_NS) // 1000
                for trace, *other in execute(_LONE_CALLS, (size, *during)).fetchall():
                    if (lone := lone_call(self.part(*other))) and is_stray(lone, call):
                        execute(_PASS_OVER, (trace,))
                        break

    def _join_logs(self) -> None:
        """Shelve each trace again, with the content that log records add."""
        execute = self.database.execute
        for (trace,) in execute("SELECT trace FROM in_order"):
            rows = execute("SELECT rowid, start, size FROM parts WHERE trace = ? ORDER BY rowid", (trace,))
            parts = {row: self.part(start, size) for row, start, size in rows}
            self.logged.join(trace, [record for records in parts.values() for record in records])
            for row, records in parts.items():
                data = _encode(records)
                execute(
                    "UPDATE parts SET start = ?, size = ? WHERE rowid = ?",
                    (self._shelf.put(data), len(data), row),
                )

    def part(self, start: int, size: int) -> list[Record]:
        return _decode_records(self._shelf.get(start, size))

    def bundle(self, key: bytes) -> tuple[int, list[int]]:
        """The row of the bundle whose first batch has this key, and the numbers of its readable batches."""
        found = self.database.execute("SELECT rowid, readable FROM bundles WHERE key = ?", (key,)).fetchone()
        return (found[0], msgspec.msgpack.decode(found[1])) if found else (0, [])

    def records(self, trace_id: int) -> list[Record]:
        query = "SELECT start, size FROM parts WHERE trace = ? ORDER BY rowid"
        places = self.database.execute(query, (trace_id.to_bytes(16),))
        return [record for place in places for record in self.part(*place)]

    def replays(self, settings: Settings, wanted: Wanted = lambda trace_id: True) -> Iterator[Replay]:
        """The wanted traces that have a GenAI span, judged. A run comes whole if any of it is wanted."""
        return self.judged(settings, lambda judged, _: [judged], wanted, alone=True)

    def judged(
        self,
        settings: Settings,
        reduce: Callable[[Replay, list[list[Part]]], Iterable[_T]],
        wanted: Wanted = lambda trace_id: True,
        *,
        alone: bool = False,
    ) -> Iterator[_T]:
        """What `reduce` makes of each of the `replays`, and of the parts that each of its traces came in.

        It runs in workers, unless this process works `alone`.
        """

        def records(trace: _Shelved) -> list[Record]:
            return without_copies(chain.from_iterable(self.part(one.start, one.size) for one in trace.parts))

        def work(task: list[_Shelved]) -> Iterator[tuple[float, list[_T]]]:
            shelved = iter(task)
            for judged in replay(settings, ((trace.trace_id, records(trace)) for trace in task)):
                own = list(islice(shelved, len(judged.traces)))
                if any(map(wanted, judged.attributes)):
                    yield own[-1].share, list(reduce(judged, [trace.parts for trace in own]))

        tasks = self._tasks(wanted)
        first = [] if alone else list(islice(tasks, self.inputs.cores * _TASKS_A_WORKER))
        for share, results in self.inputs.spread(work, chain(first, tasks), len(first) // _TASKS_A_WORKER):
            self.inputs.on_progress("Judging", share)
            yield from results

    def _tasks(self, wanted: Wanted) -> Iterator[list[_Shelved]]:
        """They are the same for any number of workers."""
        task, size = list[_Shelved](), 0
        for group in self._groups():
            if any(wanted(trace.trace_id) for trace in group):
                task += group
                size += sum(part.size for trace in group for part in trace.parts)
            if size >= _TASK_BYTES:
                yield task
                task, size = [], 0
        if task:
            yield task

    def _groups(self) -> Iterator[list[_Shelved]]:
        """A trace stays with the one before it if they share a conversation, as its run may go on."""
        (total,) = self.database.execute("SELECT count(*) FROM in_order").fetchone()
        group, last = list[_Shelved](), set[object]()
        for (done, talk, trace), same in groupby(self.database.execute(_PARTS_IN_ORDER), itemgetter(0, 1, 2)):
            talks, parts = {talk}, []
            for _, _, _, conversations, *part in same:
                talks.update(_decode_names(conversations))
                parts.append(Part(*part))
            if group and last.isdisjoint(talks):
                yield group
                group = []
            group.append(_Shelved(int.from_bytes(trace), parts, done / total))
            last = talks
        if group:
            yield group


def visit(inputs: Inputs, reader: Reader, on_span: Callable[[RawSpan], None]) -> None:
    """Show `on_span` every span, and the content of log records in the form of standard spans."""
    visitor = copy(reader)
    vars(visitor).update(read=on_span)
    Traces(inputs, visitor, alone=True).close()


def price_list() -> None:
    """Load it while workers read, rather than in each of those that judge."""
    import steadyspan.metrics.providers  # noqa: F401


def label_of(judged: Replay, labels: Mapping[int, Label]) -> Label | None:
    """The label of the last of its traces that has one."""
    return next(filter(None, map(labels.get, reversed(judged.attributes))), None)


def labelled(
    judged: Replay, labels: Mapping[int, Label] | None
) -> Iterator[tuple[RunReport, list[JudgedStep]]]:
    """Its runs, which have failed if their label says so."""
    label = label_of(judged, labels) if labels else None
    for run, steps in judged.runs:
        if label:
            run.failed = label.failed
        yield run, steps


def runs(
    inputs: Inputs,
    settings: Settings,
    labels: Mapping[int, Label] | None = None,
    trace: str = "",
    reader: Reader | None = None,
) -> Iterator[tuple[RunReport, list[JudgedStep]]]:
    """Each run whose hex trace id begins with `trace`, and its steps. A label says whether it failed."""
    with closing(Traces(inputs, reader or Reader(settings))) as traces:
        yield from each_run(traces, settings, lambda *run: run, labels, trace, alone=True)


def each_run(
    traces: Traces,
    settings: Settings,
    reduce: Callable[[RunReport, list[JudgedStep]], _T],
    labels: Mapping[int, Label] | None = None,
    trace: str = "",
    *,
    alone: bool = False,
) -> Iterator[_T]:
    """What `reduce` makes of each of the `runs`. It runs in workers, unless this process works `alone`."""

    def reduce_runs(judged: Replay, _: object) -> Iterator[tuple[bool, _T]]:
        has_label = bool(labels and label_of(judged, labels))
        for run in labelled(judged, labels):
            yield has_label, reduce(*run)

    def wanted(trace_id: int) -> bool:
        return not trace or f"{trace_id:032x}".startswith(trace)

    count = known = 0
    for has_label, result in traces.judged(settings, reduce_runs, wanted, alone=alone):
        count, known = count + 1, known + has_label
        yield result
    if labels and count and not known:
        raise InputError(f"none of the {count:,} runs in {traces.inputs} has a label: the trace ids differ")
