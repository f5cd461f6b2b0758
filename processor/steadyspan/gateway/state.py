"""Keeps runs in flight across a clean restart.

The file is a MessagePack map, `_Envelope`, whose `format` is `steadyspan-state` and whose `crc32` is that of
the bytes of its `body`, a `_Body`. Each `Record` is an array of its fields, and packed.py packs the reports.
Version 1 lacks the fields that have defaults. Every release reads all earlier versions. A name that ends in
`.gz` or `.zst` compresses the file.
"""

import os
import time
import zlib
from pathlib import Path
from typing import Final

import msgspec
from msgspec import Raw, Struct, structs

from steadyspan.dialects.logs import Content
from steadyspan.dialects.step import Record
from steadyspan.gateway.annotator import Annotator
from steadyspan.gateway.gaps import Arrivals
from steadyspan.gateway.log import logger
from steadyspan.gateway.packed import pack, unpack
from steadyspan.gateway.trace import Root, Trace
from steadyspan.inputs import files
from steadyspan.kernels.wire import Place
from steadyspan.output import replacing
from steadyspan.runs.report import RunReport
from steadyspan.runs.totals import MAX_NAMES
from steadyspan.runs.tree import bears_name
from steadyspan.verdict import Verdict

FORMAT: Final = "steadyspan-state"
VERSION: Final = 2

_decode_records = msgspec.msgpack.Decoder(list[Record]).decode


class _Envelope(Struct):
    """The same in every version, so that any release can tell what it has been given."""

    format: str
    version: int
    crc32: int
    body: Raw


class _Trace(Struct):
    id: bytes
    idle_seconds: float
    disordered: bool
    records: Raw  # A list of Record, decoded one trace at a time.
    remains: bytes | None  # The packed report on its earlier spans.
    counted: bool = False  # Whether metrics have had that report.
    roots: dict[int, tuple[bytes | None, bytes | None, int, int]] = {}  # The fields of Root, but its record.
    arrivals: Arrivals | None = None


class _Body(Struct):
    traces: list[_Trace]
    marked: list[tuple[bytes, list[bytes]]]  # A request's packed attributes, and the keys of its spans.
    ended: dict[bytes, bytes | int]  # Packed reports. Version 1 has only an end time, negative if it expired.
    waiting: list[Content] = []
    alarmed: list[bytes] = []  # The ids of traces that the webhook knows of.
    others: dict[bytes, Place] = {}  # Recent spans that are not GenAI spans. Steps may yet come below them.


def save(path: Path, annotator: Annotator) -> None:
    """Write the file, whole or not at all."""
    requests: dict[bytes, list[bytes]] = {}
    for key, attributes in annotator.annotated.entries().items():
        requests.setdefault(attributes, []).append(key)
    traces = [
        _saved(trace, annotator.clock()) for trace in (*annotator.done.values(), *annotator.open.values())
    ]
    ended, alarmed = (
        annotator.last_reports.entries(),
        annotator.alarms.traces.entries() if annotator.alarms else {},
    )
    others = annotator.scanner.all_recent()
    body = msgspec.msgpack.encode(
        _Body(traces, [*requests.items()], {**ended}, [*annotator.waiting], [*alarmed], others)
    )
    with replacing(path) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(msgspec.msgpack.encode(_Envelope(FORMAT, VERSION, zlib.crc32(body), Raw(body))))
    logger.info("saved %d trace(s) in flight to %s", len(annotator.open), path)


def _saved(trace: Trace, now: float) -> _Trace:
    records = list(trace.buffer)
    agents = [*{record.step.agent: None for record in records if record.step}][:MAX_NAMES]

    def nameless(record: Record) -> Record:
        """A span's name can hold any text. All that matters of it is whether it is named after an agent."""
        return structs.replace(record, name=next((a for a in agents if a and bears_name(record.name, a)), ""))

    def packed(report: RunReport | None) -> bytes | None:
        return pack(report) if report else None

    return _Trace(
        trace.id,
        now - trace.touched,
        trace.arrivals.is_disordered,
        Raw(msgspec.msgpack.encode([*map(nameless, records)])),
        packed(trace.earlier),
        trace.is_counted,
        {
            key: (packed(r.report), packed(r.earlier), r.span_count, r.step_count)
            for key, r in trace.roots.items()
        },
        trace.arrivals,
    )


def _restored(saved: _Trace, records: list[Record]) -> Trace:
    earlier = unpack(saved.id, saved.remains)
    trace = Trace(saved.id, earlier, saved.counted or earlier is None)
    trace.arrivals = saved.arrivals or Arrivals(saved.disordered)
    for record in records:
        if record.span_id in saved.roots and record.span_id not in trace.roots:
            report, part, *counts = saved.roots[record.span_id]
            trace.put(Root(record, unpack(saved.id, report), unpack(saved.id, part), *counts))
    return trace


def _ended_at(end_ns: int) -> bytes:
    """A report that says only when a run ended, and whether it had a root."""
    report = RunReport(
        trace_id=0, root_id=1 if end_ns > 0 else None, service=None, agent=None, start_ns=abs(end_ns),
        end_ns=abs(end_ns), failed=False, verdict=Verdict(), usage={}, agents={},
    )  # fmt: skip
    return pack(report)


def restore(path: Path, annotator: Annotator) -> None:
    """Take up where the file left off, if there is one. One that cannot be used is reported and set aside."""
    probe = path.with_name(f"{path.name}.probe")
    with replacing(probe):  # Find out now, not at shutdown, if the folder cannot be written.
        pass
    probe.unlink()
    if not path.exists():
        return
    try:
        body = _checked(path.read_bytes())
    except (ValueError, RecursionError) as error:
        aside = path.rename(path.with_name(f"{path.name}.unusable-{time.strftime('%Y%m%d-%H%M%S')}"))
        logger.warning("starting without the state file, which is now %s: %s", aside, error)
        return
    for attributes, keys in body.marked:
        annotator.annotated.add(dict.fromkeys(keys, attributes), len(keys))
    for trace_id, last in body.ended.items():
        annotator.remember(trace_id, last if isinstance(last, bytes) else _ended_at(last))
    for content in body.waiting:
        annotator.waiting.add(content)
    if annotator.alarms:
        annotator.alarms.traces.add(dict.fromkeys(body.alarmed, True), len(body.alarmed))
    annotator.trust_earlier_start()
    for saved in body.traces:
        records = _decode_records(saved.records)
        annotator.restore(_restored(saved, records), records, saved.idle_seconds)
    annotator.scanner.remember(body.others)
    annotator.renew_watch()
    logger.info("restored %d trace(s) in flight from %s", len(annotator.open), path)


def _checked(data: bytes) -> _Body:
    if encoding := files.encoding_of(data):  # A file named .gz or .zst is written compressed.
        data = files.unpack(data, encoding)
    try:
        envelope = msgspec.msgpack.decode(data, type=_Envelope)
        if envelope.format != FORMAT or zlib.crc32(envelope.body) != envelope.crc32:
            raise ValueError("it is damaged: its checksum is wrong")
        if not 1 <= envelope.version <= VERSION:
            raise ValueError(
                f"it has format version {envelope.version}, and this release reads 1 to {VERSION}"
            )
        body = msgspec.msgpack.decode(envelope.body, type=_Body)
        for trace in body.traces:
            _decode_records(trace.records)
            unpack(trace.id, trace.remains)
    except msgspec.DecodeError as error:
        raise ValueError(f"it is damaged, or not a state file: {error}") from None
    return body
