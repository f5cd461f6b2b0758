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

from steadyspan.dialects.failure import has_failed
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import AGENT, MODEL, OTHER, Step
from steadyspan.runs.engine import Engine
from steadyspan.runs.run import Invocation
from steadyspan.runs.tree import Node
from steadyspan.sdk.lane import Lane, Lanes
from steadyspan.verdict import STATES, Attributes, Verdict

_ERROR: Final = StatusCode.ERROR
_UNKNOWN: Final = Step(OTHER)
_LEAST_SWEEP: Final = 200


class _LiveNode(Node):
    """A span in this process. Each Hooks has a subclass of its own, by which it knows its spans."""

    hooks: ClassVar["Hooks"]
    span: Callable[[], Any] | None = None  # While it is open, and weakly: one that is never ended is freed.
    lane: Lane | None = None

    def is_over(self) -> bool:
        return self.span is None

    def role(self) -> Step | None:
        if self.span is None or (span := self.span()) is None:
            return self.step
        return self.hooks.role(span, self.parent.name if self.parent else "")


class Hooks:
    """Links each span to its parent as it starts, and has the engine judge it as it ends. Never raises.

    Every span of the application pays for `on_start` and the head of `on_ending`, operation by operation.
    """

    def __init__(
        self,
        engine: Engine,
        on_fault: Callable[[BaseException], None],
        on_verdict: Callable[[Verdict, SpanContext], object] | None,
    ) -> None:
        self._on_fault = on_fault
        self.use(engine, on_verdict)
        self._open: dict[int, _LiveNode] = {}  # Changed only by single operations, which need no lock.
        self._abandoned = 0
        self._on_abandon = self._abandon

        class OwnNode(_LiveNode):
            hooks = self

        self._node = OwnNode

    def use(self, engine: Engine, on_verdict: Callable[[Verdict, SpanContext], object] | None) -> None:
        """Judge with this engine from now on. Spans that are open stay linked."""
        self._engine, self._on_verdict = engine, on_verdict
        self._reader = Reader(engine.settings)
        self._lanes = Lanes(self._reader)
        self._is_unmarked = self._reader.markers.isdisjoint
        self._failure_key = engine.settings.failure_attribute

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        try:
            if hasattr(span, "_steadyspan"):
                return  # Another StabilityProcessor has it.
            # A SpanContext is a tuple of the trace id, the span id, and whether it is remote.
            context, above = span._context, span._parent
            if above is not None:
                parent = self._open.get(above[1])
                if parent is None or parent.trace_id != above[0] or above[2]:
                    parent = self._find(span, parent_context)
            else:
                parent = None
            node = self._node(context[1], span._name, span._start_time, parent, context[0])
            span._steadyspan = self._open[context[1]] = node
            node.span = ref(span, self._on_abandon)
        except BaseException as error:
            self._on_fault(error)

    def _find(self, span: Any, parent_context: Context | None) -> _LiveNode | None:
        """A parent that has ended is still in the context. One that was never seen gets a stand-in."""
        parent: SpanContext = span._parent
        if parent.is_remote:
            return None
        current = trace.get_current_span(parent_context)
        node: _LiveNode | None = getattr(current, "_steadyspan", None)
        if node is None or (node.trace_id, node.span_id) != (parent.trace_id, parent.span_id):
            self._abandon()  # Nothing will end a stand-in.
            around = getattr(trace.get_current_span(), "_steadyspan", None)
            root = around.root() if around is not None and around.trace_id == parent.trace_id else None
            node = self._node(parent.span_id, "", span._start_time, root, parent.trace_id, missing=True)
            self._open[parent.span_id] = node
        return node

    def _abandon(self, _: object = None) -> None:
        """Note a span that will never end. When those outnumber the rest, forget the older half of them."""
        self._abandoned += 1
        if self._abandoned > max(_LEAST_SWEEP, len(self._open) // 2):
            gone = [key for key, node in self._open.copy().items() if not (node.span and node.span())]
            self._abandoned = len(gone) // 2
            for key in gone[: len(gone) - self._abandoned]:
                self._open.pop(key, None)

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
            values = span._attributes._dict
            if not node.busy:
                parent: Any = node.parent
                if parent is not None and (lane := parent.lane) is not None:
                    keys, fixed, last, scope, input_key, output_key, cache_keys, invocation, usage = lane
                    if (
                        tuple(values) == keys
                        and fixed(values) == last
                        and span._instrumentation_scope is scope
                        and span._status._status_code is not _ERROR
                        and not span._events._dq
                        and self._engine.turn(
                            values, invocation, usage, node, span._end_time,
                            values[input_key], values[output_key],
                            cache_keys and (values.get(cache_keys[0], 0), values.get(cache_keys[1], 0)),
                        )
                    ):  # fmt: skip
                        if self._on_verdict is not None:
                            self._announce(node, values, span._context)
                        return
                if self._is_unmarked(values):
                    return
            self._judge(span, node, values)
        except BaseException as error:
            self._on_fault(error)

    def _judge(self, span: Any, node: _LiveNode, values: dict[str, Any]) -> None:
        status, scope, events = span._status, span._instrumentation_scope, span._events._dq
        failed = status._status_code is _ERROR
        node.step = step = self._reader.read(
            span._name,
            scope._name if scope else "",
            values,
            [(event.name, event.attributes or {}) for event in events] if events else (),
            (status.description or "") if failed else None,
        )
        parent: Any = node.parent
        if parent is None:
            service = span._resource.attributes.get("service.name")
            node.service = service if isinstance(service, str) else None
        if self._failure_key:
            failed = has_failed(failed, values.get(self._failure_key))
        attributes = self._engine.end(node, step, failed, span._end_time)
        node.lane = None
        if not attributes:
            return
        if parent and step and step.kind == MODEL:
            # Only straight under the agent's own span, where no model span above can record the same call.
            direct = parent.owner.holder is parent and not events and not node.busy
            direct = direct and (parent.lane is not None or (parent.role() or _UNKNOWN).kind != MODEL)
            parent.lane = self._lanes.open(scope, values, step, parent.owner) if direct else None
        elif parent and step and step.agent and parent.lane and parent.lane[-2] is not parent.owner:
            parent.lane = None
        # Straight into the mapping: ours neither count against the limit nor push any others out.
        values.update(attributes)
        if self._on_verdict is not None:
            self._announce(node, attributes, span._context)

    def _announce(self, node: Node, attributes: Attributes, context: SpanContext) -> None:
        invocation = (node.parent or node).owner
        if invocation is not None and self._on_verdict is not None and "steadyspan.turn" in attributes:
            before, invocation.announced = invocation.announced, STATES.index(attributes["steadyspan.state"])
            if invocation.announced > before:
                self._on_verdict(self._engine.verdict(invocation, present=True), context)

    def role(self, span: Any, parent_name: str) -> Step | None:
        scope = span._instrumentation_scope
        return self._reader.role(
            span._name, scope._name if scope else "", span._attributes._dict, parent_name
        )

    def invocation(self, span: trace.Span) -> Invocation | None:
        """The agent that last worked in `span` or, failing that, in the nearest span around it."""
        node: Node | None = getattr(span, "_steadyspan", None)
        while node is not None:
            if held := list((node.invocations or {}).values()):
                return held[-1]
            if node.owner is not None:
                return node.owner
            if (role := node.role()) and role.kind == AGENT:
                break  # It has yet to take a step, and its caller's trouble is not its own.
            node = node.parent
        return None
