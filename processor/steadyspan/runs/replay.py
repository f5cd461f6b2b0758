"""Judges recorded traces, as the span processor would have while they ran."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from steadyspan.dialects.step import Record, Step
from steadyspan.runs.engine import Engine
from steadyspan.runs.link import link
from steadyspan.runs.report import RunReport
from steadyspan.runs.table import TracedRun
from steadyspan.runs.tree import Node
from steadyspan.settings import Settings
from steadyspan.verdict import Attributes

Trace: TypeAlias = tuple[int, list[Record]]  # Its id and its spans.


class JudgedStep(NamedTuple):
    """A model or tool span."""

    trace_id: int
    record: Record
    step: Step  # For a tool call, with what its duplicate spans add.
    agent: str | None
    attributes: Attributes  # The span's, and `energy_after` unless that is 0: a tool span has no energy.
    is_duplicate: bool  # An earlier step has recorded the same call.


class Replay(NamedTuple):
    """One trace, or the traces of a run that went on from one to the next."""

    traces: list[Trace]
    attributes: dict[int, dict[int, Attributes]]  # By trace id and span id.
    runs: list[tuple[RunReport, list[JudgedStep]]]  # Steps are in the order judged.


def judge_all(engine: Engine, linked: Iterable[tuple[Record, Node]]) -> dict[int, Attributes]:
    """End the spans that `link` gave, and return their attributes by span id."""
    judge, attributes = engine.judge, {}
    for record, node in linked:
        if (node.step or node.is_needed) and (found := judge(node, record.failed, record.end_ns)):
            attributes[record.span_id] = found
    return attributes


def replay(settings: Settings, traces: Iterable[Trace]) -> Iterator[Replay]:
    """Judge traces one after another. Those of one conversation must come together, and in order."""
    engine = Engine(settings, float, reports_candidates=True)  # Its clock stands still, so nothing is idle.
    held, steps = Replay([], {}, []), dict[TracedRun, list[JudgedStep]]()
    for trace in traces:
        trace_id, linked = trace[0], link(*trace)
        attributes, own = {}, dict[TracedRun, list[JudgedStep]]()
        for record, node in linked:
            if (node.step or node.is_needed) and (found := engine.judge(node, record.failed, record.end_ns)):
                attributes[record.span_id], above = found, node.parent or node
                run = (above if "steadyspan.turn" in found else node.root()).run
                assert run is not None
                taken = own.setdefault(run, [])
                if "steadyspan.turn" in found and node.step and above.invocation:
                    agent, sequence = above.invocation.agent, above.invocation.sequence
                    if sequence and sequence.readings.energy:
                        found = found | {"energy_after": sequence.readings.energy}
                    taken.append(JudgedStep(trace_id, record, node.step, agent, found, node.is_duplicate))
        engine.flush(conversations=False)
        engine.updates.clear()
        while len(engine.conversations) > len(own):  # The next trace can continue only this one's.
            engine.free_conversation()
        if held.traces and steps.keys().isdisjoint(own):
            yield _finished(held, steps)
            held, steps = Replay([], {}, []), {}
        held.traces.append(trace)
        held.attributes[trace_id] = attributes
        for run, taken in own.items():
            steps.setdefault(run, []).extend(taken)
    if held.traces:
        yield _finished(held, steps)


def _finished(held: Replay, steps: dict[TracedRun, list[JudgedStep]]) -> Replay:
    runs = [(run.reported, taken) for run, taken in steps.items() if run.reported]
    return held._replace(runs=sorted(runs, key=lambda run: (run[0].root_id is None, run[0].end_ns)))
