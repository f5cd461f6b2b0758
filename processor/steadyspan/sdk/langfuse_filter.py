"""Langfuse exports only spans that look like GenAI ones, and a run's root, with its verdict, may not."""

import sys
from functools import cache
from typing import Any


def let_verdicts_through() -> None:
    """Called before each run's root is exported, as Langfuse may be set up at any time."""
    module = sys.modules.get("langfuse._client.span_filter")
    if hasattr(module, "is_genai_span"):
        _widen(module)


@cache
def _widen(module: Any) -> None:
    # The default filter looks this name up for each span. A filter of the application's own is left alone.
    is_genai = module.is_genai_span
    module.is_genai_span = lambda span: is_genai(span) or "steadyspan.scope" in (span.attributes or ())
