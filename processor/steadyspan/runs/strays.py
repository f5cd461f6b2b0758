"""Strays: model calls that make a trace of their own, while a second instrumentor records them in the run.

That happens when a framework's instrumentor does not make its spans current, as with OpenInference's for
LangChain beside its one for OpenAI. A stray is no run, and its tokens must not count again.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import Final

from steadyspan.dialects.step import MODEL, Record
from steadyspan.runs.duplicates import is_same_call
from steadyspan.runs.sequence import CLOCK_SKEW_NS

MAX_ALIKE: Final = 64  # Lone calls of one size that are held against one call.


def size_of(call: Record) -> int | None:
    """A model call's two token counts as one number, by which its other span can be looked up."""
    step = call.step
    return step.input_tokens << 32 | step.output_tokens if step and step.kind == MODEL else None


def lone_call(trace: list[Record]) -> Record | None:
    """The only step among these spans, if it is a root and a model call."""
    steps = (record for record in trace if record.step)
    first = next(steps, None)
    return first if first and not first.parent_id and size_of(first) is not None and not any(steps) else None


def is_stray(lone: Record, call: Record) -> bool:
    """Whether a lone call only repeats `call`, which is in another trace and has the same size."""
    assert lone.step and call.step
    return (
        call.start_ns - CLOCK_SKEW_NS <= lone.start_ns
        and lone.end_ns <= call.end_ns + CLOCK_SKEW_NS
        and lone.service == call.service
        and lone.step.instrumentor != call.step.instrumentor
        and is_same_call(lone.step, call.step)
        # In an outage all calls fail together, with no tokens to tell them apart.
        and (lone.step.input_tokens > 0 or _may_be_one_model(lone.step.model or "", call.step.model or ""))
    )


def _may_be_one_model(one: str, other: str) -> bool:
    """An instrumentor may add the provider or the date to a model's name, or leave the name out."""
    return one in other or other in one


def strays_among(traces: dict[bytes, list[Record]]) -> Iterator[bytes]:
    """The ids of the traces that only repeat a call of another."""
    lone: dict[int | None, dict[bytes, Record]] = defaultdict(dict)  # By size, and then by trace.
    others = []
    for trace_id, records in traces.items():
        if call := lone_call(records):
            lone[size_of(call)][trace_id] = call
        else:
            others.append(records)
    for call in chain.from_iterable(others) if lone else ():
        alike = lone.get(size_of(call), {})
        if found := next((key for key in islice(alike, MAX_ALIKE) if is_stray(alike[key], call)), None):
            del alike[found]
            yield found
