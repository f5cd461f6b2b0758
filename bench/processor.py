"""Recorded spans through a tracer provider with the span processor, beside the same through the bare SDK.

No span goes to an exporter.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path

from msgspec.structs import replace
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from harness import Row, data_folder, race, show
from steadyspan import StabilityProcessor
from steadyspan.dialects.table import built_in
from steadyspan.inputs.files import Inputs
from steadyspan.inputs.raw import RawSpan

RUNS_PER_FILE = 25
CONTENT_FIELDS = ("input", "output", "arguments", "result")

Trace = dict[int, RawSpan]  # By span id, in the order that they ended.


def read_traces(files: Iterable[Path]) -> Iterator[Trace]:
    for file in sorted(files):
        traces = defaultdict(list)
        with Inputs([file]) as inputs:
            for span in inputs.spans():
                traces[span.trace_id].append(span)
        for spans in islice(traces.values(), RUNS_PER_FILE):
            yield {span.span_id: span for span in sorted(spans, key=lambda span: span.end_ns)}


def without_content(traces: list[Trace]) -> list[Trace]:
    """As if content capture had been off."""
    keys = {s.key for table in built_in() for field in CONTENT_FIELDS for s in table.sources(field)}
    prefixes = tuple(key.partition("*")[0] for key in keys if "*" in key)

    def strip(span: RawSpan) -> RawSpan:
        kept = {k: v for k, v in span.attributes.items() if k not in keys and not k.startswith(prefixes)}
        return replace(span, attributes=kept, events=[e for e in span.events if e[0] == "exception"])

    return [{span_id: strip(span) for span_id, span in spans.items()} for spans in traces]


def recorded_spans(provider: TracerProvider, traces: list[Trace]) -> Callable[[], None]:
    tracer = cache(provider.get_tracer)

    def start(span: RawSpan, spans: Trace, started: dict[int, trace.Span]) -> trace.Span:
        if span.span_id not in started:
            parent = spans.get(span.parent_id)
            context = parent and trace.set_span_in_context(start(parent, spans, started))
            started[span.span_id] = tracer(span.scope).start_span(
                span.name, context, attributes=span.attributes, start_time=span.start_ns
            )
        return started[span.span_id]

    def run() -> None:
        for spans in traces:
            started = {}
            for span in spans.values():
                live = start(span, spans, started)
                for name, attributes in span.events:
                    live.add_event(name, attributes)
                if span.error is not None:
                    live.set_status(trace.StatusCode.ERROR, span.error)
                live.end(span.end_ns)

    return run


def other_spans(provider: TracerProvider, count: int) -> Callable[[], None]:
    """Spans that are not GenAI spans: a root and its children, with 10 attributes each."""
    start = provider.get_tracer("bench").start_as_current_span
    attributes = {f"app.field_{n}": f"value {n}" for n in range(10)}

    def run() -> None:
        with start("parent", attributes=attributes):
            for _ in range(count - 1):
                with start("step", attributes=attributes):
                    pass

    return run


def compare(name: str, work: Callable[[TracerProvider], Callable[[], None]], spans: int, rounds: int) -> Row:
    ours, bare = (TracerProvider(shutdown_on_exit=False) for _ in range(2))
    ours.add_span_processor(processor := StabilityProcessor())
    times = race(work(ours), work(bare), units=spans, rounds=rounds)
    assert not processor.errors
    ours.shutdown()
    return Row("span processor", name, "bare SDK span", *times)


def rows(data: Path) -> Iterator[Row]:
    for name, pattern in ("recorded runs", "runs/*.zst"), ("captures, every dialect", "captures/*/*.zst"):
        whole = list(read_traces(data.glob(pattern)))
        for content, traces in ("with content", whole), ("no content", without_content(whole)):
            work = partial(recorded_spans, traces=traces)
            yield compare(f"{name}, {content}", work, sum(map(len, traces)), rounds=5)
    yield compare("span that is not GenAI", partial(other_spans, count=200), 200, rounds=151)


if __name__ == "__main__":
    show(rows(data_folder()))
