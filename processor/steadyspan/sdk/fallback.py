"""The self-test of the SDK's private fields, and the slow, safe way for an SDK that fails it."""

import inspect
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

from opentelemetry.context import Context
from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from steadyspan.sdk.hooks import Hooks
from steadyspan.verdict import OUR_KEYS


class _StandIn:
    """The private fields that the hooks read, filled through the span's public interface."""

    def __init__(self, span: Any) -> None:
        self._span = span
        self._context, self._parent, self._resource = span.get_span_context(), span.parent, span.resource
        self._start_time = span.start_time
        scope = span.instrumentation_scope
        self._instrumentation_scope = scope and SimpleNamespace(_name=scope.name, name=scope.name)
        self.values: dict[str, Any] | None = None  # Fixed once the span ends.

    def __getattr__(self, field: str) -> Any:
        span = self._span
        match field:
            case "_name" | "_end_time":
                return getattr(span, field[1:])
            case "_attributes":
                values = dict(span.attributes) if self.values is None else self.values
                return SimpleNamespace(_dict=values, dropped=span.dropped_attributes)
            case "_events":
                return SimpleNamespace(_dq=span.events)
            case "_status":
                return SimpleNamespace(
                    _status_code=span.status.status_code, description=span.status.description
                )
        raise AttributeError(field)


class PublicHooks:
    """`Hooks`, through public accessors alone."""

    def __init__(self, hooks: Hooks, on_fault: Callable[[BaseException], None]) -> None:
        self._hooks, self._on_fault = hooks, on_fault

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        try:
            if not hasattr(span, "_steadyspan"):
                span._steadyspan_stand_in = stand_in = _StandIn(span)
                self._hooks.on_start(stand_in, parent_context)
                span._steadyspan = stand_in._steadyspan
        except BaseException as error:
            self._on_fault(error)

    def on_ending(self, span: Any) -> None:
        try:
            if (stand_in := getattr(span, "_steadyspan_stand_in", None)) and stand_in.values is None:
                stand_in.values = dict(span.attributes)
                self._hooks.on_ending(stand_in)
                # From SDK 1.46 a span takes attributes while it ends, and drops new ones when it is full.
                span.set_attributes({key: stand_in.values[key] for key in OUR_KEYS & stand_in.values.keys()})
        except BaseException as error:
            self._on_fault(error)


@cache
def fields_are_known() -> bool:
    """Whether a span's private fields agree with its public ones, and a value written there is exported."""
    agreed = []

    class Probe(SpanProcessor):
        def _on_ending(self, span: Any) -> None:
            try:
                agreed.append(_fields(span) == _fields(_StandIn(span)))
                span._attributes._dict["written"] = True
            except (AttributeError, LookupError, TypeError):
                agreed.append(False)

        def on_end(self, span: Any) -> None:
            agreed.append("written" in span.attributes)

    # The self-test's span stays out of the SDK's own metrics, on versions that have them.
    has_metrics = "meter_provider" in inspect.signature(TracerProvider).parameters
    quiet: dict[str, Any] = {"meter_provider": NoOpMeterProvider()} if has_metrics else {}
    provider = TracerProvider(
        ALWAYS_ON, Resource({}), False, span_limits=SpanLimits(max_span_attributes=8), **quiet
    )
    provider.add_span_processor(Probe())
    provider.get_tracer("steadyspan").start_span("self-test", attributes={"key": 1}).end()
    return all(agreed)


def _fields(span: Any) -> tuple[object, ...]:
    context = span._context
    return (
        span._name, span._start_time, span._end_time, span._parent, span._resource, span._attributes._dict,
        span._attributes.dropped,
        list(span._events._dq), span._status._status_code, span._instrumentation_scope._name,
        context[:3] == (context.trace_id, context.span_id, context.is_remote) or object(),
    )  # fmt: skip
