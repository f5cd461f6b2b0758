"""What a span can lack, how that is told, and what it hides."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Final, NamedTuple

from steadyspan.dialects.dialect import Dialect
from steadyspan.dialects.payload import parse
from steadyspan.dialects.plan import value_at
from steadyspan.dialects.step import CONTROL_FLOW, HANDOFF, MCP, MODEL, OVERWRITTEN, TOOL, Step
from steadyspan.dialects.table import Field, Gap
from steadyspan.inputs.raw import RawSpan
from steadyspan.kernels.text import digest

_ATTRIBUTE_LIMIT: Final = 128  # The SDK's default.
_NO_TEXT: Final = digest("")
_CONTENT: Final[tuple[Field, ...]] = ("input", "output", "arguments", "result")


class _Words(NamedTuple):
    among: str  # The spans that can have the gap.
    problem: str  # What is said of those that do.
    hides: str
    advice: Gap


_NEEDS_RESULTS: Final = "tool_loop, thrashing, and retry_storm where a failure shows only in the result"
GAPS: Final = {
    "overwritten": _Words(
        "model",
        "were open while LiteLLM made calls, and show only the last of them",
        "every pattern, and the turns and tokens of the other calls",
        "overwritten",
    ),
    "root": _Words(
        "model", "are traces of their own", "every pattern, as each such run has one turn", "root"
    ),
    "orphans": _Words(
        "model and tool",
        "are under a span that is not in these files",
        "whose steps they are, and any that were lost with it; their runs are partial",
        "orphans",
    ),
    "limit": _Words(
        "model", "are at the attribute limit", "whatever was dropped: often tokens, then messages", "limit"
    ),
    "tokens": _Words(
        "model",
        "have no token counts",
        "context_spiral, early_explosion and budget_exhaustion; totals are too low",
        "tokens",
    ),
    "cut": _Words(
        "model and tool", "have content that is cut short", "tool_loop and output_loop at those steps", "cut"
    ),
    "content": _Words(
        "model",
        "have no messages, or none from the model",
        "output_loop (but for length limits), policy_drift and gradual_degradation",
        "content",
    ),
    "tools": _Words(
        "model", "show no tool call, nor is there a tool span", "tool_loop, and retry_storm of tools", "tools"
    ),
    "answers": _Words(
        "model", "show tool calls without their results, and there is no tool span", _NEEDS_RESULTS, "content"
    ),
    "result": _Words("tool", "have no result", _NEEDS_RESULTS, "tool_content"),
    "arguments": _Words(
        "tool", "have a result but no arguments", "tool_loop with a short result", "tool_content"
    ),
    "errors": _Words(
        "failed", "do not say what went wrong", "whether failures differ, which retry_storm needs", "errors"
    ),
}
# If two spans record one call, it is enough that either has these.
SHARED: Final = frozenset({"tokens", "content", "result", "arguments"})


def examine(span: RawSpan, dialect: Dialect, step: Step) -> tuple[list[str], int]:
    """The gaps of a model or tool span, and the length of its longest text."""
    texts = [text for text in map(span.attributes.get, _content_keys(dialect)) if isinstance(text, str)]
    is_cut = any(map(_is_cut_json, texts)) or _says_cut(span, dialect)
    return list(_gaps_of(span, step, is_cut)), max(map(len, texts), default=0)


def _gaps_of(span: RawSpan, step: Step, is_cut: bool) -> Iterator[str]:
    if step.error == _NO_TEXT:
        yield "errors"
    if is_cut:
        yield "cut"
    # A call that failed or paused has no result, and a protocol span leaves it to the span above.
    is_excused = is_cut or step.error is not None or step.flags & (MCP | CONTROL_FLOW | HANDOFF)
    if step.kind == TOOL and not is_excused:
        if step.result is None:
            yield "result"
        elif step.arguments is None:
            yield "arguments"
    if step.kind != MODEL:
        return
    if step.flags & OVERWRITTEN:
        yield "overwritten"
    elif span.is_local_root and not step.conversation:
        yield "root"
    if not step.inferred_calls:
        yield "tools"
    elif all(call.result is None for call in step.inferred_calls):
        yield "answers"
    if step.error is None and not step.input_tokens:
        yield "tokens"
    keys = span.attributes if len(span.attributes) >= _ATTRIBUTE_LIMIT else ()
    if sum(not key.startswith("steadyspan.") for key in keys) == _ATTRIBUTE_LIMIT:
        yield "limit"  # Which explains any messages that it lacks.
    elif not is_excused and (
        step.output is None or not (step.output or step.user_input or step.inferred_calls)
    ):
        yield "content"


@lru_cache(maxsize=64)
def _content_keys(dialect: Dialect) -> set[str]:
    return {source.key for field in _CONTENT for source in dialect.table.sources(field)}


def _is_cut_json(text: str) -> bool:
    """Lines of JSON, or JSON with words after it, are whole: they begin with a whole value."""
    return text.startswith(('[{"', '{"')) and parse(text, may_go_on=True) is None


def _says_cut(span: RawSpan, dialect: Dialect) -> bool:
    return bool(value_at(span.attributes, span.events, list(dialect.table.sources("cut"))))
