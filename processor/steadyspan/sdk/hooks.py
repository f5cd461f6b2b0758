"""The SDK's start and end hooks, and the use of its private fields.

Public accessors would cost more than the engine does. A self-test at start-up checks the fields, and on
an SDK where they have moved, these hooks get stand-ins from sdk/fallback.py instead of spans.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Final
from weakref import ref

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanContext, StatusCode

from steadyspan.dialects.names import short_name
from steadyspan.dialects.step import AGENT, Step
from steadyspan.inputs.raw import RawSpan
from steadyspan.runs.tree import Node
from steadyspan.sdk.shared import SharedEngine

_ERROR: Final = StatusCode.ERROR
_LEAST_SWEEP: Final = 200


class _LiveNode(Node):
    """A span in this process. Each Hooks has a subclass of its own, by which it knows its spans."""

    hooks: ClassVar["Hooks"]
    span: Callable[[], Any] | None = None  # While it is open, and weakly: one that is never ended is freed.

    def is_over(self) -> bool:
        return self.span is None

    def role(self) -> Step | None:
        if self.span is None or (span := self.span()) is None:
            return self.step
        scope, parent = span._instrumentation_scope, self.parent.name if self.parent else ""
        attributes = span._attributes._dict.copy()  # Another thread may be changing them.
        return self.hooks.engine.reader.role(span._name, scope._name if scope else "", attributes, parent)


class Hooks:
    """Links each span to its parent as it starts, and has the engine judge it as it ends. Never raises.

    Every span of the application pays for `on_start` and the head of `on_ending`, operation by operation.
    """

    def __init__(self, engine: SharedEngine, on_fault: Callable[[BaseException], None]) -> None:
        self._on_fault = on_fault
        self.use(engine)
        # These two are changed only by single operations, which need no lock.
        self._open: dict[int, _LiveNode] = {}  # By span id.
        self._roots: dict[int, _LiveNode] = {}  # The latest open one, by trace id.
        self._abandoned = 0
        # Python drops an exception that strikes in a weak reference's callback, so that runs no Python code.
        self._freed: list[object] = []
        self._on_freed = self._freed.append

        class OwnNode(_LiveNode):
            hooks = self

        self._node = OwnNode

    def use(self, engine: SharedEngine) -> None:
        """Judge with this engine from now on. Spans that are open stay linked."""
        self.engine, self._is_unmarked = engine, engine.reader.markers.isdisjoint

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        try:
            if hasattr(span, "_steadyspan"):
                return  # Another StabilityProcessor has it.
            # A SpanContext is a tuple of the trace id, the span id, and whether it is remote.
            context, above = span._context, span._parent
            if above is None or above[2]:
                node = self._roots[context[0]] = self._node(
                    context[1], span._name, span._start_time, None, context[0]
                )
            else:
                parent = self._open.get(above[1])
                if parent is None or parent.trace_id != above[0]:
                    parent = self._find(span, parent_context)
                node = self._node(context[1], span._name, span._start_time, parent, context[0])
            span._steadyspan = self._open[context[1]] = node
            node.span = ref(span, self._on_freed)
            if self._freed:
                self._abandon(len(self._freed))
                self._freed.clear()
        except BaseException as error:
            self._on_fault(error)

    def _find(self, span: Any, parent_context: Context | None) -> _LiveNode:
        """A parent that has ended is still in the context. One that a sampler dropped gets a stand-in."""
        parent: SpanContext = span._parent
        node: _LiveNode | None = getattr(trace.get_current_span(parent_context), "_steadyspan", None)
        if node is None or (node.trace_id, node.span_id) != (parent.trace_id, parent.span_id):
            self._abandon(1)  # Nothing will end a stand-in.
            root = self._roots.get(parent.trace_id)
            node = self._node(parent.span_id, "", span._start_time, root, parent.trace_id, is_missing=True)
            self._open[parent.span_id] = node
        return node

    def _abandon(self, count: int) -> None:
        """Note spans that will never end. When those outnumber the rest, forget the older half of them."""
        self._abandoned += count
        if self._abandoned > max(_LEAST_SWEEP, len(self._open) // 2):
            gone = [node for node in self._open.copy().values() if not (node.span and node.span())]
            self._abandoned = len(gone) // 2
            for node in gone[: len(gone) - self._abandoned]:
                self._open.pop(node.span_id, None)
                self._forget_root(node)

    def _forget_root(self, node: _LiveNode) -> None:
        if self._roots.get(node.trace_id) is node:
            self._roots.pop(node.trace_id, None)

    def on_ending(self, span: Any) -> None:
        try:
            try:
                node: Any = span._steadyspan
            except AttributeError:
                return  # It began before the processor was added.
            if node.__class__ is not self._node or node.span is None:
                return  # Another processor's, or this hook has been called for it already.
            node.span = None
            self._open.pop(node.span_id, None)
            if node.parent is None:
                self._forget_root(node)
            if node.is_needed or not self._is_unmarked(span._attributes._dict):
                self._judge(span, node)
            parent: Any = node.parent
            if parent is not None and parent.span is None and parent.parent is not None:
                _skip_ended(node, parent)
        except BaseException as error:
            self._on_fault(error)

    def _judge(self, span: Any, node: _LiveNode) -> None:
        held, events = span._attributes, span._events._dq
        status, scope = span._status, span._instrumentation_scope
        raw = RawSpan(
            span._name,
            scope._name if scope else "",
            held._dict,
            [(event.name, event.attributes or {}) for event in events] if events else (),
            (status.description or "") if status._status_code is _ERROR else None,
            held.dropped,
        )
        if node.parent is None:
            node.service = short_name(span._resource.attributes.get("service.name"))
        # Straight into the mapping: ours neither count against the limit nor push any others out.
        self.engine.judge(node, raw, span._end_time, span._context, into=held._dict)


def _skip_ended(node: Node, parent: Node) -> None:
    """A task that schedules the next would keep all its ancestors alive, so link past needless ones."""
    if not parent.is_missing and (parent.step is None or (node.step and node.step.kind == AGENT)):
        node.parent = parent.parent
