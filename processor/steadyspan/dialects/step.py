"""A span freed of its dialect and of its text."""

from typing import Final

from msgspec import Struct

from steadyspan.kernels.text import Digest

# Kinds of step. Plain integers, as an enum member costs a hot path three times as much to look up.
OTHER: Final = 0  # A GenAI span that is none of the below: a chain, a workflow, an embedding.
MODEL: Final = 1
TOOL: Final = 2
AGENT: Final = 3

# Flags.
LENGTH_LIMIT: Final = 1  # The reply stopped at the output limit.
COMPACTED: Final = 2  # The history was compacted for this call.
FOLLOW_UP: Final = 4  # The input already holds replies of the model.
HANDOFF: Final = 8  # This tool passes the work to another agent.
CUT: Final = 16  # A call's arguments or result, or a turn's input, were cut short.
MCP: Final = 32  # A protocol span, which may record the same call as the tool span above it.
CONTROL_FLOW: Final = 64  # The span's error is a pause or a handoff, not a failure.
TOKENS_LOST: Final = 128  # The span lacks a token count, and has dropped attributes at its limit.
PRESUMED: Final = 256  # Only its usage suggests that it is a model call.
FAILURE: Final = 512  # The span is no call, but says how the tool call above it failed.
OVERWRITTEN: Final = 1024  # Any number of model calls were written to this span, and only the last is left.
DETACHED: Final = 2048  # Its instrumentation starts a new trace for each call.
QUEUED: Final = 4096  # In its dialect, an agent works on after its parent span has ended.
UNTIMED: Final = 8192  # In its dialect, a model span does not cover the time of its call.
NO_OUTPUT: Final = 16384  # The result is only an envelope, as after `rm`.
GENERIC_ERROR: Final = 32768  # The failure has no message that could tell it from another.
# The bits from 16 up are the kernel's.

# Outcomes.
UNKNOWN: Final = 0
OK: Final = 1
FAILED: Final = 2
PENDING: Final = 3  # The work goes on, and the call only says so.
OUTCOMES: Final = ("unknown", "ok", "failed", "pending")


class Step(Struct, gc=False, array_like=True, omit_defaults=True):
    """What the engine needs of one span. Zero tokens and None mean unknown. It holds names, never text."""

    kind: int
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    model: str | None = None
    response_id: str | None = None
    agent: str | None = None  # The agent that this span names. For a tool span, the caller.
    flags: int = 0
    tool: str | None = None
    delegate: str | None = None  # The agent that works under this tool span without a span of its own.
    error: Digest | None = None  # Of the most specific text that says what went wrong. None on success.
    user_input: Digest | None = None  # User messages that are new at this turn.
    output: Digest | None = None  # The reply's text. Empty, not None, if the reply was seen but had none.
    arguments: Digest | None = None
    result: Digest | None = None
    inferred_calls: "tuple[Step, ...]" = ()  # The last turn's tool calls, as this turn's input shows them.
    node: str | None = None  # In a search tree: this turn's node,
    parent_node: str | None = None  # and the node that it grows from.
    provider: str | None = None  # As the span names it, then "@" and the server's host if it shows one.
    conversation: str | None = None  # An id that several traces may share.
    outcome: int = UNKNOWN  # Of a tool call, or of a model call that failed.
    cause: str | None = None  # Why it failed.
    fingerprint: int = 0  # 64 bits of the tool and the error's message without its varying parts.
    instructions: int = 0  # A hash of the system prompt, if the input holds no reply yet.
    complaint: tuple[str, int] | None = (
        None  # The cause and fingerprint, if the user input reads as an error.
    )
    # The tool calls that the reply asks for, if the next input may hold their results without them.
    asked_calls: "tuple[Step, ...]" = ()
    call_id: int = 0  # A hash of the id that joins one of those to an inferred call that has no name.
    instrumentor: int = 0  # For a model call, a hash of its instrumentation scope.
    request: int = 0  # For a model call, a hash of the id of the user's request that it serves.
    prompt: Digest | None = None  # The system prompt, if the input holds a user message and no reply yet.

    def has_failed(self) -> bool:
        """A step from the state file of an earlier release has no outcome, but only its error."""
        return self.outcome == FAILED if self.outcome else self.error is not None


class Record(Struct, gc=False, array_like=True):
    """An ended span from a file or from the wire: its step, and its place in the trace."""

    span_id: int
    parent_id: int  # 0 if it has none.
    name: str
    start_ns: int
    end_ns: int
    step: Step | None  # None if it is not a GenAI span.
    failed: bool = False  # Its status is ERROR, or the user's `failure_attribute` says so.
    service: str | None = None
    remote: bool = False  # Its parent is, or may be, in another process.
