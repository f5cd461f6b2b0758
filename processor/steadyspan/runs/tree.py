"""Where a span sits among its ancestors, and so whose work it is."""

from collections.abc import Iterator
from typing import Final

from msgspec import Struct

from steadyspan.dialects.step import AGENT, MODEL, TOOL, Step
from steadyspan.runs.duplicates import is_same_call, is_twin
from steadyspan.runs.run import Invocation
from steadyspan.runs.table import TracedRun

_MAX_OVERLAPPING: Final = 8


class Node(Struct, eq=False):
    """A span's place in its run. Children point to parents only, so a finished subtree is freed."""

    span_id: int
    name: str
    start_ns: int
    parent: "Node | None"  # None for a root.
    trace_id: int
    step: Step | None = None  # What the span is, once that is known.
    service: str | None = None
    is_missing: bool = False  # It stands in for a span that had not been seen when steps below it were.
    is_capped: bool = False  # Steps just before this one may be missing, so it is at most `warning`.
    has_left: bool = False  # A step that has been sent on already, so that its attributes are of no use.
    needs_suspects: bool = True  # On a root: whether a span of its run may turn out to have failed.

    # The rest is the engine's.
    is_needed: bool = False  # The engine must hear of this span's end, even if it is not a GenAI span.
    is_duplicate: bool = False  # A span inside it has recorded the same call.
    run: TracedRun | None = None  # On a root, and on the parent of a step.
    invocations: list[Invocation] | None = None  # Of the agents that work under it, the latest last.
    invocation: Invocation | None = None  # Of the last step among its children.
    agent_span: "Node | None" = None  # The span that has that invocation, if it is not this one.
    inner: Step | None = None  # The last call below it that it may be a duplicate of.
    delegates: bool = False  # A model was called below it.
    has_usage_below: bool = False
    call_ended_ns: int = 0  # When the last model call among its children ended.
    overlapping: list[tuple[int, Step]] | None = None  # Such calls that others overlapped, with their ends.

    def role(self) -> Step | None:
        """What the span is known to be while its descendants end."""
        return self.step

    def is_over(self) -> bool:
        """Whether the span is known to have ended, or never to end here."""
        return False

    def upwards(self) -> "Iterator[Node]":
        """This span and its ancestors."""
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent

    def root(self) -> "Node":
        node = self
        while node.parent is not None:
            node = node.parent
        return node

    def find_agent(self, named: str | None) -> "tuple[Node, str | None]":
        """The agent span of a step below this span, and the agent's name. `named` is the step's own word."""
        node = self
        while True:
            known = node.invocation
            if known is not None and known.sequence and named in (None, known.agent):
                return node.agent_span or node, known.agent
            role = node.role()
            if role is not None and role.kind == AGENT:
                return node, named or role.agent or node._name_from_above()
            if role is not None and role.kind == TOOL:
                return node, role.delegate or named
            if node.parent is None or node.is_missing or (named and bears_name(node.name, named)):
                return node, named
            node = node.parent

    def _name_from_above(self) -> str | None:
        """An application names a library's agent by putting an agent span right around it."""
        role = self.parent.role() if self.parent else None
        return role.agent if role is not None and role.kind == AGENT else None

    def find_duplicate(self, call: Step) -> "Node | None":
        """The span above this one that records the same tool call, as a framework and MCP both do."""
        node = self.parent
        while node is not None and not node.delegates and node.invocation is None:
            role = node.role()
            if role is not None and role.kind in (TOOL, AGENT):
                return node if is_same_call(call, role) else None
            node = node.parent
        return None

    def take_twin(self, call: Step, start_ns: int) -> Step | None:
        """The child that has recorded this model call already, as when two instrumentors wrap one client."""
        earlier = self.overlapping or []
        if self.inner is not None and self.inner.kind == MODEL:
            earlier = self.overlapping = [(self.call_ended_ns, self.inner), *earlier[: _MAX_OVERLAPPING - 1]]
        for index, (end_ns, step) in enumerate(earlier):
            if start_ns < end_ns and is_twin(step, call):
                return earlier.pop(index)[1]
        return None


def bears_name(span_name: str, agent: str) -> bool:
    """Some stacks give an agent only a plain span, which is named after it."""
    return span_name == agent or span_name.endswith(f" {agent}")
