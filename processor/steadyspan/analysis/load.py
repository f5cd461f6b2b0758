"""Turns OTLP files into judged runs, in memory that does not grow with the files."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

import msgspec

from steadyspan.analysis.labels import Label
from steadyspan.dialects.failure import has_failed
from steadyspan.dialects.payload import Payloads
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import Record
from steadyspan.inputs.files import Batch, InputError, Inputs
from steadyspan.inputs.otlp_json import BadRequest, Span, plain, read_spans, refusing
from steadyspan.runs.replay import JudgedStep, Replay, replay
from steadyspan.settings import Settings
from steadyspan.verdict import RunReport

_T = TypeVar("_T")
_MEMORY_KIB = 48 * 1024
_decode_records = msgspec.msgpack.Decoder(list[Record]).decode


class PlainSpan(NamedTuple):
    """A span with its text, for commands that need more than a verdict."""

    trace_id: int
    span_id: int
    parent_id: int  # 0 for a local root.
    name: str
    start_ns: int
    end_ns: int
    scope: str
    resource: dict[str, Any]
    attributes: dict[str, Any]
    events: list[tuple[str, dict[str, Any]]]
    error: str | None  # The status message, if the status is ERROR.


def spans(inputs: Inputs) -> Iterator[PlainSpan]:
    """Every span, in the order of the files."""
    for _, found in each_request(inputs, _plain_spans):
        yield from found


def _plain_spans(request: bytes) -> list[PlainSpan]:
    return [_plain_span(resource, scope, s) for resource, scope, found in read_spans(request) for s in found]


def _plain_span(resource: dict[str, Any], scope: str, span: Span) -> PlainSpan:
    trace_id, span_id, parent_id = span.ids()
    return PlainSpan(
        int.from_bytes(trace_id),
        span_id,
        parent_id,
        span.name or "",
        span.start_time_unix_nano or 0,
        span.end_time_unix_nano or 0,
        scope,
        resource,
        plain(span.attributes),
        span.plain_events(),
        span.error(),
    )


def each_request(inputs: Inputs, read: Callable[[bytes], _T]) -> Iterator[tuple[Batch, _T]]:
    """What `read` makes of each request's OTLP/JSON. One that it cannot decode goes to `on_problem`."""
    for batch in inputs.batches():
        try:
            with refusing():
                result = read(batch.json())
        except BadRequest as error:
            inputs.on_problem(f"{batch.place}: {error}")
        else:
            yield batch, result


class Traces:
    """The text-free records of all spans, by trace. A trace's spans may be anywhere in any file.

    They are kept in a private SQLite database, which moves to temporary disk when it outgrows its memory.
    """

    def __init__(self, inputs: Inputs, settings: Settings, payloads: type[Payloads] = Payloads) -> None:
        self._inputs, self._settings = inputs, settings
        self._reader = Reader(settings, payloads)
        self.database = sqlite3.connect("")
        self.database.executescript(
            # The page size comes first, as the cache's size is kept in pages.
            f"PRAGMA page_size = 16384; PRAGMA cache_size = -{_MEMORY_KIB}; PRAGMA journal_mode = OFF;"
            "CREATE TABLE parts (trace BLOB, place BLOB, steps INTEGER, records BLOB);"
            "CREATE INDEX by_trace ON parts (trace, steps);"
        )

    def close(self) -> None:
        self.database.close()

    def read(self) -> Iterator[Batch]:
        """Take in the files, yielding each batch that was readable."""
        for batch, traces in each_request(self._inputs, self._reduce):
            for trace_id, records in traces.items():
                steps = any(record.step for record in records)
                row = (trace_id, batch.key, steps, msgspec.msgpack.encode(records))
                self.database.execute("INSERT INTO parts VALUES (?, ?, ?, ?)", row)
            yield batch

    def __iter__(self) -> Iterator[tuple[int, dict[bytes, list[Record]]]]:
        """Each trace that has a GenAI span, in order of appearance, with its records by `Batch.key`."""
        execute = self.database.execute
        chosen = "SELECT trace FROM parts GROUP BY trace HAVING max(steps) ORDER BY min(rowid)"
        (total,) = execute(f"SELECT count(*) FROM ({chosen})").fetchone()
        for done, (trace,) in enumerate(execute(chosen), 1):
            self._inputs.on_progress("Judging", done / total)
            parts = execute("SELECT place, records FROM parts WHERE trace = ? ORDER BY rowid", (trace,))
            yield int.from_bytes(trace), {place: _decode_records(records) for place, records in parts}

    def _reduce(self, request: bytes) -> dict[bytes, list[Record]]:
        traces: dict[bytes, list[Record]] = defaultdict(list)
        read, failure = self._reader.read, self._settings.failure_attribute
        is_unmarked = self._reader.markers.isdisjoint
        for resource, scope, found in read_spans(request):
            service = name if isinstance(name := resource.get("service.name"), str) else None
            for span in found:
                trace_id, span_id, parent_id = span.ids()
                name, error, attributes = span.name or "", span.error(), plain(span.attributes)
                step = None
                if not is_unmarked(attributes):
                    step = read(name, scope, attributes, span.plain_events() if span.events else (), error)
                failed = (
                    has_failed(error is not None, attributes.get(failure)) if failure else error is not None
                )
                start, end = span.start_time_unix_nano or 0, span.end_time_unix_nano or 0
                traces[trace_id].append(Record(span_id, parent_id, name, start, end, step, failed, service))
        return traces


def records(
    inputs: Inputs, settings: Settings, payloads: type[Payloads] = Payloads
) -> Iterator[tuple[int, list[Record]]]:
    """The id and the records of each trace that has a GenAI span, in order of appearance."""
    with closing(Traces(inputs, settings, payloads)) as traces:
        for _ in traces.read():
            pass
        for trace_id, parts in traces:
            yield trace_id, [record for part in parts.values() for record in part]


def replays(inputs: Inputs, settings: Settings) -> Iterator[Replay]:
    """Each trace that has a GenAI span, judged."""
    for trace_id, found in records(inputs, settings):
        yield replay(settings, trace_id, found)


def runs(
    inputs: Inputs, settings: Settings, labels: Mapping[int, Label] | None = None, trace: str = ""
) -> Iterator[tuple[RunReport, list[JudgedStep]]]:
    """Each run whose hex trace id begins with `trace`, with its steps. A label says whether it failed."""
    count = labelled = 0
    for trace_id, found in records(inputs, settings):
        if not f"{trace_id:032x}".startswith(trace):
            continue
        judged = replay(settings, trace_id, found)
        steps = defaultdict(list)
        for step in judged.steps:
            steps[id(step.run)].append(step)
        for run in judged.runs:
            count += 1
            if labels and (label := labels.get(run.trace_id)):
                labelled += 1
                run.failed = label.failed
            yield run, steps[id(run)]
    if labels and count and not labelled:
        raise InputError(f"none of the {count:,} runs in {inputs} has a label: the trace ids differ")
