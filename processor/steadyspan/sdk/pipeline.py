"""Finds a processor among those of a provider, and gets it the ending hook that a wrapper withholds."""

from collections.abc import Iterator
from typing import Any

from opentelemetry.sdk.trace import Span, SpanProcessor


class _EndingRelay(SpanProcessor):
    def __init__(self, processor: SpanProcessor) -> None:
        self.processor = processor

    def _on_ending(self, span: Span) -> None:
        self.processor._on_ending(span)


def processors_in(pipeline: object) -> Iterator[object]:
    """A processor and all within it, through the SDK's groups and through wrappers such as Logfire's."""
    yield pipeline
    for inner in getattr(pipeline, "_span_processors", None) or [getattr(pipeline, "processor", None)]:
        if isinstance(inner, SpanProcessor):
            yield from processors_in(inner)


def relay_endings(pipeline: Any, processor: SpanProcessor) -> None:
    """The SDK calls `_on_ending` only on its own processors, and few wrappers pass it on."""
    members = getattr(pipeline, "_span_processors", None)
    if members and not any(member is processor for member in members):
        pipeline.add_span_processor(_EndingRelay(processor))
