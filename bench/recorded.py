"""Recorded traces for the benchmarks: as they are, without content, or with whole histories."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from steadyspan import Settings
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.table import built_in
from steadyspan.inputs.files import Inputs
from steadyspan.inputs.raw import RawSpan

Trace = dict[int, RawSpan]  # By span id, in the order that they ended.

_CONTENT_FIELDS = ("input", "output", "arguments", "result", "instructions")
_INPUT, _OUTPUT, _INSTRUCTIONS = (
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.system_instructions",
)
_dumps = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))


def read_traces(files: Iterable[Path], per_file: int | None = None) -> list[Trace]:
    found = []
    for file in sorted(files):
        traces = defaultdict(list)
        with Inputs([file]) as inputs:
            for span in inputs.spans():
                traces[span.trace_id].append(span)
        for spans in islice(traces.values(), per_file):
            found.append({span.span_id: span for span in sorted(spans, key=lambda span: span.end_ns)})
    return found


def without_content(traces: list[Trace]) -> list[Trace]:
    """As if content capture had been off."""
    keys = {s.key for table in built_in() for field in _CONTENT_FIELDS for s in table.sources(field)}
    prefixes = tuple(key.partition("*")[0] for key in keys if "*" in key)

    def strip(span: RawSpan) -> RawSpan:
        kept = {k: v for k, v in span.attributes.items() if k not in keys and not k.startswith(prefixes)}
        return replace(span, attributes=kept, events=[e for e in span.events if e[0] == "exception"])

    return [{span_id: strip(span) for span_id, span in spans.items()} for spans in traces]


def without_genai(traces: list[Trace]) -> list[Trace]:
    """The HTTP, queue and other spans among them, each under the nearest of those above it."""
    markers = Reader(Settings()).markers

    def others(spans: Trace) -> Iterator[RawSpan]:
        for span in spans.values():
            if markers.isdisjoint(span.attributes):
                above = spans.get(span.parent_id)
                while above and not markers.isdisjoint(above.attributes):
                    above = spans.get(above.parent_id)
                yield replace(span, parent_id=above.span_id if above else 0)

    return [{span.span_id: span for span in others(spans)} for spans in traces]


def with_histories(traces: list[Trace]) -> list[Trace]:
    """The recorded runs hold only each turn's new messages, but instrumentors send all so far."""
    return [{span.span_id: span for span in _repeating(spans.values())} for spans in traces]


def _repeating(spans: Iterable[RawSpan]) -> Iterator[RawSpan]:
    histories, prompts = defaultdict(list), {}  # By agent span. Each message is in JSON.
    for span in spans:
        values, history = span.attributes, histories[span.parent_id]
        operation = values.get("gen_ai.operation.name")
        if operation == "chat":
            history += map(_dumps, json.loads(values.get(_INPUT, "[]")))
            repeated = {_INPUT: f"[{','.join(history)}]"}
            if prompt := prompts.setdefault(span.parent_id, values.get(_INSTRUCTIONS)):
                repeated[_INSTRUCTIONS] = prompt
            yield replace(span, attributes={**values, **repeated})
            history += map(_dumps, json.loads(values.get(_OUTPUT, "[]")))
            continue
        if operation == "execute_tool":
            call_id, result = values.get("gen_ai.tool.call.id"), values.get("gen_ai.tool.call.result", "")
            part = {"type": "tool_call_response", "id": call_id, "response": result}
            history.append(_dumps({"role": "tool", "parts": [part]}))
        yield span
