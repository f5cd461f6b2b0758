"""Two spans, one inside the other, that record the same call."""

from steadyspan.dialects.step import MODEL, TOOL, Step


def is_same_call(inner: Step, outer: Step) -> bool:
    """Nesting alone proves nothing: one model call can be made from within another."""
    if inner.kind != MODEL:
        return False
    if inner.response_id and outer.response_id:
        return inner.response_id == outer.response_id
    if inner.error and outer.error:
        return True
    if outer.input_tokens and inner.input_tokens:
        return (inner.input_tokens, inner.output_tokens) == (outer.input_tokens, outer.output_tokens)
    if inner.output and outer.output:
        return inner.output == outer.output
    # Only one of the two has usage, as when one instrumentor cannot read a stream.
    return inner.model == outer.model and bool(inner.input_tokens or outer.input_tokens)


def merged(step: Step, inner: Step | None) -> Step:
    """A tool call, completed with what a span inside it recorded of the same call."""
    if inner is not None and inner.kind == TOOL:
        step.error = step.error or inner.error
        step.arguments = step.arguments or inner.arguments
        step.result = step.result or inner.result
    return step
