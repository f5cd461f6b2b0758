"""Keeps runs in flight across a clean restart. The format is described in docs/gateway.md."""

import os
import time
import zlib
from pathlib import Path
from typing import Final

import msgspec
from msgspec import Raw, Struct

from steadyspan.gateway import packing
from steadyspan.gateway.annotator import Judge
from steadyspan.gateway.log import logger
from steadyspan.gateway.remains import unpack
from steadyspan.gateway.trace import Trace, decode_records
from steadyspan.output import replacing

FORMAT: Final = "steadyspan-state"
VERSION: Final = 1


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
    remains: bytes | None


class _Body(Struct):
    traces: list[_Trace]
    marked: list[tuple[bytes, list[bytes]]]  # A request's marks, and the keys of its spans.
    ended: dict[bytes, int]


def save(path: Path, judge: Judge) -> None:
    """Write the file, whole or not at all."""
    marked: dict[bytes, list[bytes]] = {}
    for key, marks in judge.marked.entries().items():
        marked.setdefault(marks, []).append(key)
    traces = [_saved(trace, judge) for trace in judge.open.values()]
    body = msgspec.msgpack.encode(_Body(traces, [*marked.items()], judge.ended.entries()))
    with replacing(path) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(msgspec.msgpack.encode(_Envelope(FORMAT, VERSION, zlib.crc32(body), Raw(body))))
    logger.info("saved %d trace(s) in flight to %s", len(traces), path)


def _saved(trace: Trace, judge: Judge) -> _Trace:
    trace.park(judge.context)
    records = trace.parked_records()
    idle_seconds = judge.clock() - trace.touched
    return _Trace(
        trace.id, idle_seconds, trace.disordered, Raw(msgspec.msgpack.encode(records)), trace.remains
    )


def restore(path: Path, judge: Judge) -> None:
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
    for marks, keys in body.marked:
        judge.marked.add(dict.fromkeys(keys, marks), len(keys))
    judge.ended.add(body.ended, len(body.ended))
    judge.context = judge.context._replace(blind_until_ns=0)
    now = judge.clock()
    for saved in body.traces:
        trace = Trace(saved.id)
        trace.disordered, trace.remains = saved.disordered, saved.remains
        judge.take(trace, decode_records(saved.records), [], now - saved.idle_seconds)
    judge.renew_watch()
    logger.info("restored %d trace(s) in flight from %s", len(body.traces), path)


def _checked(data: bytes) -> _Body:
    if encoding := packing.encoding_of(data):  # A file named .gz or .zst is written compressed.
        data = packing.unpack(data, encoding)
    try:
        envelope = msgspec.msgpack.decode(data, type=_Envelope)
        if envelope.format != FORMAT or zlib.crc32(envelope.body) != envelope.crc32:
            raise ValueError("it is damaged: its checksum is wrong")
        if envelope.version != VERSION:
            raise ValueError(f"it has format version {envelope.version}, and this release reads {VERSION}")
        body = msgspec.msgpack.decode(envelope.body, type=_Body)
        for trace in body.traces:
            decode_records(trace.records)
            unpack(trace.id, trace.remains)
    except msgspec.DecodeError as error:
        raise ValueError(f"it is damaged, or not a state file: {error}") from None
    return body
