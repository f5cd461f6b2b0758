"""Recorded spans through a tracer provider with the span processor, beside the same through the bare SDK.

No span goes to an exporter.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from harness import Row, data_folder, race, show
from recorded import Trace, read_traces, with_histories, without_content, without_genai
from steadyspan import StabilityProcessor
from steadyspan.inputs.raw import RawSpan

RUNS_PER_FILE = 12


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


def compare(name: str, work: Callable[[TracerProvider], Callable[[], None]], spans: int, rounds: int) -> Row:
    ours, bare = (TracerProvider(shutdown_on_exit=False) for _ in range(2))
    ours.add_span_processor(processor := StabilityProcessor())
    times = race(work(ours), work(bare), units=spans, rounds=rounds)
    assert not processor.errors
    ours.shutdown()
    return Row("span processor", name, "bare SDK span", *times)


def rows(data: Path) -> Iterator[Row]:
    runs = read_traces([*data.glob("runs/*.zst"), *data.glob("recent/*.zst")], RUNS_PER_FILE)
    captures = read_traces([*data.glob("captures/*/*.zst"), *data.glob("stacks/*/*.zst")])
    for name, traces in {
        "recorded runs, no content": without_content(runs),
        "recorded runs, each turn's new messages": runs,
        "recorded runs, whole histories": with_histories(runs),
        "captures of every stack, no content": without_content(captures),
        "captures of every stack, with content": captures,
        "their spans that are not GenAI": without_genai(captures),
    }.items():
        yield compare(name, partial(recorded_spans, traces=traces), sum(map(len, traces)), rounds=5)


if __name__ == "__main__":
    show(rows(data_folder()))
