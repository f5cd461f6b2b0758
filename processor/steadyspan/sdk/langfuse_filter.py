"""Langfuse exports only spans that look like GenAI ones, and a run's root, with its verdict, may not."""

import sys
from functools import cache
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def let_verdicts_through() -> None:
    """Called before each run's root is exported, as Langfuse may be set up at any time."""
    module = sys.modules.get("langfuse._client.span_processor")
    if hasattr(module, "LangfuseSpanProcessor") and hasattr(module, "is_default_export_span"):
        _widen(module)


@cache
def _widen(module: Any) -> None:
    on_end, default = module.LangfuseSpanProcessor.on_end, module.is_default_export_span

    def on_end_with_verdict(processor: Any, span: Any) -> None:
        on_end(processor, span)
        # A filter of the application's own has the last word.
        if (
            "steadyspan.scope" in span.attributes
            and processor._should_export_span is default
            and not default(span)
        ):
            BatchSpanProcessor.on_end(processor, _verdict_only(span))

    module.LangfuseSpanProcessor.on_end = on_end_with_verdict


def _verdict_only(span: Any) -> ReadableSpan:
    """The rest was never meant for Langfuse: a name, an attribute, an event or a status may hold a secret."""
    return ReadableSpan(
        f"steadyspan {span.attributes['steadyspan.scope']}",
        span.context,
        span.parent,
        span.resource,
        {
            key: value
            for key, value in span.attributes.items()
            if key.startswith(("steadyspan.", "langfuse."))
        },
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
