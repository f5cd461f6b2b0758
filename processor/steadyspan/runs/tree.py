"""Where a span sits among its ancestors, and so whose work it is."""

from typing import TYPE_CHECKING

from msgspec import Struct

from steadyspan.dialects.step import AGENT, MCP, TOOL, Step

if TYPE_CHECKING:
    from steadyspan.runs.run import Invocation, Run


class Node(Struct, eq=False):
    """A span's place in its run. Children point to parents only, so a finished subtree is freed."""

    span_id: int
    name: str
    start_ns: int
    parent: "Node | None"  # None for a local root.
    trace_id: int
    step: Step | None = None  # What the span is, if that is known ahead of its end.
    missing: bool = False  # It stands in for a span that has not been seen.
    service: str | None = None

    # Set by the engine. `busy` means that the engine must hear of this span's end, whatever its kind.
    busy: bool = False
    run: "Run | None" = None  # On a root.
    invocations: "dict[str | None, Invocation] | None" = None  # The agents that work directly under it.
    owner: "Invocation | None" = None  # Of the last step among its children.
    inner: Step | None = None  # The last model call or doubled tool call below it.
    delegates: bool = False  # A model was called below it.
    usage_below: bool = False

    def role(self) -> Step | None:
        """What the span is known to be while its descendants end."""
        return self.step

    def is_over(self) -> bool:
        """Whether the span is known to have ended, or never to end here."""
        return False

    def root(self) -> "Node":
        node = self
        while node.parent is not None:
            node = node.parent
        return node

    def holder(self, named: str | None) -> "tuple[Node, str | None]":
        """The span, from this one upwards, that holds the agent of a step below it, and that agent's name."""
        node = self
        while True:
            known = node.owner
            if known is not None and known.open and named in (None, known.agent):
                return known.holder, known.agent
            role = node.role()
            if role is not None and role.kind == AGENT:
                return node, named or role.agent
            if role is not None and role.kind == TOOL:
                return node, named or role.delegate
            # Some stacks give an agent only a plain span that bears its name.
            bears_name = named is not None and (node.name == named or node.name.endswith(f" {named}"))
            if bears_name or node.missing or node.parent is None:
                return node, named
            node = node.parent

    def doubled_tool(self, step: Step) -> "Node | None":
        """The span above this one that records the same tool call, as a framework and MCP both do."""
        node = self.parent
        while node is not None and not node.delegates and node.owner is None:
            role = node.role()
            if role is not None and role.kind == TOOL:
                same = role.tool == step.tool or (
                    step.flags & MCP and (role.tool or "").endswith(step.tool or "")
                )
                return node if same else None
            if role is not None and role.kind == AGENT:
                break
            node = node.parent
        return None
