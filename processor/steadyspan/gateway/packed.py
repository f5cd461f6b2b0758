"""A run's report, packed small. It is all that is kept of steps that can no longer be judged again."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct, field, structs

from steadyspan.runs.calls import Calls
from steadyspan.runs.report import Model, RunReport, Usage
from steadyspan.verdict import State, Verdict


class _Packed(Struct, array_like=True):
    """State files hold this, so fields are only ever added, at the end."""

    service: str | None
    agent: str | None
    start_ns: int
    end_ns: int
    verdict: Verdict
    usage: Sequence[tuple[Model | str | None, Usage]]  # Version 1 has a model's name alone.
    agents: list[tuple[tuple[str | None, State, str], int]]
    root_id: int | None = None
    failed: bool = False
    calls: Calls = field(default_factory=Calls)


_decode = msgspec.msgpack.Decoder(_Packed).decode


def pack(report: RunReport) -> bytes:
    times, counts = (report.start_ns, report.end_ns), ([*report.usage.items()], [*report.agents.items()])
    root = report.root_id, report.failed
    packed = _Packed(report.service, report.agent, *times, report.verdict, *counts, *root, report.calls)
    return msgspec.msgpack.encode(packed)


def unpack(trace_id: bytes, packed: bytes | None) -> RunReport | None:
    if packed is None:
        return None
    fields: dict[str, Any] = structs.asdict(found := _decode(packed)) | {
        "usage": {(None, key, 0) if isinstance(key, str) else key: usage for key, usage in found.usage},
        "agents": dict(found.agents),
    }
    return RunReport(trace_id=int.from_bytes(trace_id), **fields)
