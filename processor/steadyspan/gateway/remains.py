"""What is left of steps that can no longer be judged again: a partial report, packed small."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct, structs

from steadyspan.gateway.doubt import as_partial, severity
from steadyspan.runs.run import MAX_NAMES, Tally
from steadyspan.runs.usage import Model, Usage
from steadyspan.verdict import RunReport, State, Verdict

_SIGNALS = ("tokens", "tools", "content")


class _Packed(Struct, array_like=True):
    """State files hold this, so fields are only ever added, at the end."""

    service: str | None
    agent: str | None
    start_ns: int
    end_ns: int
    verdict: Verdict
    usage: Sequence[tuple[Model | str | None, Usage]]  # Older files have a model's name alone.
    agents: list[tuple[tuple[str | None, State, str], int]]


def pack(report: RunReport) -> bytes:
    times, counts = (report.start_ns, report.end_ns), ([*report.usage.items()], [*report.agents.items()])
    return msgspec.msgpack.encode(_Packed(report.service, report.agent, *times, report.verdict, *counts))


def unpack(trace_id: bytes, remains: bytes | None) -> RunReport | None:
    if remains is None:
        return None
    packed = msgspec.msgpack.decode(remains, type=_Packed)
    fields: dict[str, Any] = structs.asdict(packed) | {
        "usage": {(None, key) if isinstance(key, str) else key: usage for key, usage in packed.usage},
        "agents": dict(packed.agents),
    }
    return RunReport(trace_id=int.from_bytes(trace_id), root_id=None, failed=False, **fields)


def joined(first: RunReport | None, second: RunReport | None) -> RunReport | None:
    """One partial report for two parts of a run: their sums, and the worse verdict."""
    if first is None or second is None:
        return first or second
    parts = (first.verdict, second.verdict)
    verdict = structs.replace(
        max(parts, key=severity),
        turns=sum(part.turns for part in parts),
        input_tokens=sum(part.input_tokens for part in parts),
        output_tokens=sum(part.output_tokens for part in parts),
        wasted_tokens=sum(part.wasted_tokens for part in parts),
        signals=tuple(name for name in _SIGNALS if any(name in part.signals for part in parts)),
    )
    tally = Tally(first.usage)
    tally.add(Tally(second.usage))
    agents = dict((Counter(first.agents) + Counter(second.agents)).most_common(MAX_NAMES))
    return structs.replace(
        first,
        agent=first.agent or second.agent,
        end_ns=max(first.end_ns, second.end_ns),
        verdict=as_partial(verdict),
        usage=tally.usage,
        agents=agents,
    )
