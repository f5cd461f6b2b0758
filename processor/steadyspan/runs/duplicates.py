"""Duplicate spans: two spans, one inside the other or side by side, that record the same call."""

from msgspec import structs

from steadyspan.dialects.step import FAILED, FAILURE, GENERIC_ERROR, MCP, MODEL, OK, TOOL, Step


def is_same_call(inner: Step, outer: Step) -> bool:
    """Nesting alone proves nothing: one call can be made from within another."""
    if inner.kind != outer.kind:
        return bool(inner.flags & FAILURE) and outer.kind == TOOL
    if inner.kind == TOOL:
        # A framework may put the server's name before that of an MCP tool.
        return inner.tool == outer.tool or bool(
            inner.flags & MCP and (outer.tool or "").endswith(inner.tool or "")
        )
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


def is_twin(one: Step, other: Step) -> bool:
    """Whether two model spans that overlap in time, side by side, record one call."""
    if one.instrumentor != other.instrumentor:
        return is_same_call(one, other)
    # One instrumentor's calls are often alike, and a cache or a test server gives many of them one id.
    is_same_size = one.input_tokens == other.input_tokens or not (one.input_tokens and other.input_tokens)
    return bool(one.response_id) and one.response_id == other.response_id and is_same_size


def merge(call: Step, inner: Step | None) -> Step:
    """A tool call, completed with what a span inside it recorded of the same call."""
    if inner is None or not (inner.kind == TOOL or inner.flags & FAILURE):
        return call
    # A framework may pass an error on as a plain result, or as a failure without its message.
    is_vague = call.flags & GENERIC_ERROR or (call.outcome == OK and call.error is None)
    witness = inner if not call.outcome or (is_vague and inner.outcome == FAILED) else call
    return structs.replace(
        call,
        outcome=witness.outcome,
        cause=witness.cause,
        fingerprint=witness.fingerprint,
        flags=call.flags & ~GENERIC_ERROR | witness.flags & GENERIC_ERROR,
        error=call.error or inner.error,
        arguments=call.arguments or inner.arguments,
        result=call.result or inner.result,
    )


def additions(inner: Step, outer: Step) -> Step | None:
    """What the outer span of a call adds to the inner one, which has been counted. None if nothing."""
    added = structs.replace(outer)
    if inner.input_tokens or inner.output_tokens:
        added.input_tokens = added.output_tokens = added.cache_read_tokens = added.cache_write_tokens = 0
    if inner.output or inner.user_input:
        added.output = added.user_input = added.complaint = None
        added.inferred_calls = added.asked_calls = ()
    is_new = (
        added.output or added.user_input or added.inferred_calls or added.input_tokens or added.output_tokens
    )
    return added if is_new and outer.kind == MODEL else None
